//! One JSON object to a record, read straight into the columns.

pub(super) mod order;
mod runs;
pub mod scan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::text::excerpt;
use landfall_core::record::{Account, RawBatch, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

use self::order::Place;
use self::scan::{Scanner, Token};
use super::charset::Charset;
use super::column::Column;
use super::fault::Fault;
use super::table::{Content, Table};
use super::time::TimeFormats;
use super::{Decoder, Shape};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JsonFormat {
    /// Of the key and the value: UTF-8, or another label of the WHATWG Encoding Standard, such as `windows-1252`,
    /// `utf-16le` or `shift_jis`. Bytes that are invalid in it make a dead letter.
    encoding: Charset,
}

impl JsonFormat {
    pub(super) fn plan(&self, times: &TimeFormats, shape: &Shape<'_>) -> Result<JsonDecoder> {
        Table::new(shape.required_columns()?.fields(), times, self.encoding, shape).map(JsonDecoder)
    }
}

pub(super) struct JsonDecoder(Table);

#[async_trait(?Send)]
impl Decoder for JsonDecoder {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    async fn decode(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Rows> {
        let mut reader = JsonReader::default();
        self.0.rows_of_text(source, &records, account, |text, row| {
            if !text.trim_start().starts_with('{') {
                return Err(Fault::new(format_args!("`{}` is not a JSON object", excerpt(text))));
            }
            reader.read(text, row).map(|()| Content::Row)
        })
    }
}

/// Scratch space that outlives a record.
#[derive(Default)]
pub(super) struct JsonReader {
    unescaped: String,
    /// One for the key of each map that has been open at once.
    spare_keys: Vec<String>,
    sorted_entries: Vec<usize>,
}

impl JsonReader {
    /// Adds the one value that `text` holds.
    pub fn read(&mut self, text: &str, column: &mut Column) -> Result<(), Fault> {
        let mut json = Scanner::new(text);
        self.value(&mut json, column)?;
        json.finish()
    }

    /// Inlined, so that a plain value costs no call. The others recurse through functions of their own.
    #[inline(always)]
    fn value(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        match (json.token()?, column.data_type()) {
            (Token::Null, _) => column.push_null(),
            (Token::Literal(text), _) => column.push_literal(text)?,
            (Token::Text(quoted), _) => column.push_text(quoted.text(&mut self.unescaped)?)?,
            (Token::Object, DataType::Struct(_)) => self.members(json, column)?,
            (Token::Object, DataType::Map(..)) => self.entries(json, column)?,
            (Token::Array, DataType::List(_)) => self.items(json, column)?,
            (nested, DataType::Utf8) => column.push_text(json.whole(nested)?)?,
            (nested, _) => return Err(column.misfit(json.whole(nested)?, "")),
        }
        Ok(())
    }

    fn items(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        while json.next_item()? {
            column.item(|item| self.value(json, item))?;
        }
        column.end_array();
        Ok(())
    }

    fn members(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        let mut place = Place::default();
        loop {
            let index = if let Some(index) = column.key_order.guess(&mut place, json) {
                index
            } else if let Some((key, passed)) = json.next_spelled_key()? {
                let index = column.find(key.text(&mut self.unescaped)?);
                column.key_order.learn(&mut place, passed, index);
                index
            } else {
                break;
            };
            match index {
                Some(index) => column.member(index, |member| self.value(json, member))?,
                None => json.skip_value()?,
            }
        }
        column.end_struct();
        Ok(())
    }

    fn entries(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        let mut scratch = self.spare_keys.pop().unwrap_or_default();
        while let Some(key) = json.next_key()? {
            column.entry(key.text(&mut scratch)?, |value| self.value(json, value))?;
        }
        self.spare_keys.push(scratch);
        column.end_map(&mut self.sorted_entries)
    }
}
