//! JSON objects to rows, one or several to a record.

#[cfg(test)]
mod connect_tests;
mod decimals;
pub mod envelope;
mod format;
pub mod items;
mod object;
mod open;
pub(super) mod order;
mod plain;
mod reader;
pub mod scan;
#[cfg(test)]
mod tests;
mod unlisted;
#[cfg(test)]
mod variant_tests;

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::{Account, RawBatch, Rows};

pub(super) use self::decimals::DecimalFormat;
pub use self::format::JsonFormat;
use self::object::ObjectReader;
use self::open::OpenSchemas;
pub(super) use self::reader::JsonReader;
pub(super) use self::unlisted::OtherObjects;
use super::charset::Charset;
use super::table::Table;
use super::time::ValueFormats;
use super::{Decoder, Schemas, Shape};

impl JsonFormat {
    /// For objects that landfall puts together itself, where a value of nothing but nulls is no sign of a mistake.
    pub(super) fn lenient() -> Self {
        Self { other_objects: OtherObjects::Null, decimal_format: DecimalFormat::Digits, ..Self::default() }
    }

    /// Makes it the format of the rows in changes, which are already decoded. Returns the encoding of their records.
    pub(super) fn for_changes(&mut self, has_digits: bool) -> Charset {
        if has_digits && self.decimal_format == DecimalFormat::Unstated {
            self.decimal_format = DecimalFormat::Digits;
        }
        std::mem::replace(&mut self.encoding, Charset::UTF_8)
    }

    /// `key` names the column of the record's key, if it has one.
    pub(super) fn open(&self, times: &ValueFormats, shape: &Shape<'_>, key: Option<&str>) -> Result<Box<dyn Schemas>> {
        Ok(Box::new(OpenSchemas::new(Table::new(&Fields::empty(), times, self.encoding, shape)?, self.clone(), key)))
    }

    pub(super) fn plan(&self, times: &ValueFormats, shape: &Shape<'_>) -> Result<JsonDecoder> {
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
        let mut objects = ObjectReader::new(&self.format);
        items::rows(&self.table, source, &records, account, |object, row| objects.read(object, row))
    }
}
