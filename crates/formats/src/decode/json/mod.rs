//! One JSON object to a record, read straight into the columns.

#[cfg(test)]
mod connect_tests;
mod decimals;
mod envelope;
pub(super) mod order;
mod runs;
pub mod scan;
#[cfg(test)]
mod tests;
mod unlisted;

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::text::excerpt;
use landfall_core::record::{Account, RawBatch, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

use self::decimals::DecimalFormat;
use self::envelope::Envelopes;
use self::order::Place;
use self::scan::{Scanner, Token};
use self::unlisted::OtherObjects;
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
    /// What a string holds in a DECIMAL column, unless the record has a schema that says so.
    decimal_format: DecimalFormat,
    /// What becomes of an object that has fields, but none that `schema` lists.
    other_objects: OtherObjects,
}

impl JsonFormat {
    /// For objects that landfall puts together itself, where a value of nothing but nulls is no sign of a mistake.
    pub(super) fn lenient() -> Self {
        Self { other_objects: OtherObjects::Null, ..Self::default() }
    }

    pub(super) fn plan(&self, times: &TimeFormats, shape: &Shape<'_>) -> Result<JsonDecoder> {
        let table = Table::new(shape.required_columns()?.fields(), times, self.encoding, shape)?;
        Ok(JsonDecoder { table, format: self.clone() })
    }
}

pub(super) struct JsonDecoder {
    table: Table,
    format: JsonFormat,
}

#[async_trait(?Send)]
impl Decoder for JsonDecoder {
    fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    async fn decode(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Rows> {
        let JsonFormat { decimal_format, other_objects, .. } = self.format;
        let mut reader = JsonReader { decimal_format, ..JsonReader::default() };
        let mut envelopes = Envelopes::default();
        self.table.rows_of_text(source, &records, account, |text, row| {
            let Some(inside) = text.trim_start().strip_prefix('{') else {
                return Err(Fault::new(format_args!("`{}` is not a JSON object", excerpt(text))));
            };
            if let Some(envelope) = envelopes.open(text, inside) {
                return envelope.read(&mut reader, other_objects, row);
            }
            reader.read(text, row)?;
            other_objects.check(text, row).map(|()| Content::Row)
        })
    }
}

/// Scratch space that outlives a record.
#[derive(Default)]
pub(super) struct JsonReader {
    decimal_format: DecimalFormat,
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
        self.value_from(json.token()?, json, column)
    }

    /// As `value`, once its first token has been read.
    #[inline(always)]
    fn value_from<'a>(&mut self, token: Token<'a>, json: &mut Scanner<'a>, column: &mut Column) -> Result<(), Fault> {
        match (token, column.data_type()) {
            (Token::Null, _) => column.push_null(),
            (Token::Literal(text), _) => column.push_literal(text)?,
            (Token::Text(quoted), &DataType::Decimal128(_, scale)) => {
                self.decimal_format.push(quoted.text(&mut self.unescaped)?, scale, column)?;
            }
            (Token::Text(quoted), _) => column.push_text(quoted.text(&mut self.unescaped)?)?,
            (Token::Object, DataType::Struct(_)) => self.members(json, column)?,
            (Token::Object, DataType::Map(..)) => self.entries(json, column)?,
            (Token::Object, DataType::Decimal128(..)) => decimals::push_scaled(json.whole(token)?, column)?,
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
