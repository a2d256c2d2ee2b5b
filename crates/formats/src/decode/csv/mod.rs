//! One row of CSV to a record. A topic has no first line, so the header is part of the format.

mod decoder;
mod format;
mod header;
pub mod numbers;
pub mod split;
#[cfg(test)]
mod tests;

use landfall_core::error::{Error, Locate, Result};

use self::decoder::CsvDecoder;
pub use self::format::{CsvFormat, ExtraColumns, MissingColumns, stated_delimiter};
use self::header::Header;
use self::split::Dialect;
use super::Shape;
use super::table::Table;
use super::time::ValueFormats;
use crate::encode::HIVE_NULL;

impl CsvFormat {
    /// For values that are all whole files. One that does not start with a header is rejected.
    pub(super) fn plan_files(&self, times: &ValueFormats, shape: &Shape<'_>) -> Result<CsvDecoder> {
        Ok(CsvDecoder { takes_only_files: true, ..self.plan(times, shape)? })
    }

    pub(super) fn plan(&self, times: &ValueFormats, shape: &Shape<'_>) -> Result<CsvDecoder> {
        // Only the decoder knows whether a cell was quoted.
        let mut times = times.clone();
        let nulls = times.nulls.take().unwrap_or_else(|| vec![HIVE_NULL.to_owned()]);
        let table = Table::new(shape.required_columns()?.fields(), &times, self.encoding, shape)?;
        let (delimiter, quote) = self.marks()?;
        let dialect = Dialect { delimiter: &delimiter, quote };
        let names = match &self.header {
            Some(header) => Header::names(header, dialect).map_err(Error::setup).at("format.header")?,
            None => table.values.children().iter().map(|column| column.name().to_lowercase()).collect(),
        };
        let header = Header::new(names, &table.values).at("format.header")?;
        Ok(CsvDecoder { table, format: self.clone(), delimiter, quote, header, nulls, takes_only_files: false })
    }
}
