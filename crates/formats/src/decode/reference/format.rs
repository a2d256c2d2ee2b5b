//! The keys of a lookup's `format`: those of the spout's formats that mean something for a whole file.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::decode::charset::Charset;
use crate::decode::csv::{CsvFormat, ExtraColumns, MissingColumns, stated_delimiter};
use crate::decode::json::{DecimalFormat, JsonFormat, OtherObjects};
use crate::decode::time::ValueFormats;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceFormat {
    /// Rows below a header that names the columns.
    Csv(ValueFormats, CsvFile),
    /// An array of objects, or one object after another.
    Json(ValueFormats, JsonFile),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CsvFile {
    /// The character, or the characters, between columns. By default, the file's first line tells.
    delimiter: Option<String>,
    /// The character around text that holds a delimiter, doubled inside it. `""` turns quoting off.
    quote: String,
    /// For a row that goes on after the last column. Empty cells there never count.
    extra_columns: ExtraColumns,
    /// For a row that ends early.
    missing_columns: MissingColumns,
    /// Whether numbers are written as `1234,5` or `1.234,5`.
    decimal_comma: bool,
    /// Of the file: UTF-8, or another label of the WHATWG Encoding Standard, such as `windows-1252` or `utf-16le`.
    pub(super) encoding: Charset,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JsonFile {
    /// Of the file: UTF-8, or another label of the WHATWG Encoding Standard, such as `windows-1252` or `utf-16le`.
    pub(super) encoding: Charset,
    /// What a string holds in a DECIMAL column.
    decimal_format: DecimalFormat,
    /// What becomes of an object that has fields, but none that `schema` lists.
    other_objects: OtherObjects,
}

impl Default for CsvFile {
    fn default() -> Self {
        let CsvFormat { quote, extra_columns, missing_columns, decimal_comma, encoding, .. } = CsvFormat::default();
        Self { delimiter: None, quote, extra_columns, missing_columns, decimal_comma, encoding }
    }
}

impl CsvFile {
    pub(super) fn format(&self, first_line: &str) -> CsvFormat {
        let Self { delimiter, quote, extra_columns, missing_columns, decimal_comma, encoding } = self.clone();
        let delimiter = delimiter.unwrap_or_else(|| delimiter_of(first_line, &quote).to_owned());
        CsvFormat { delimiter, quote, extra_columns, missing_columns, decimal_comma, encoding, ..CsvFormat::default() }
    }
}

impl JsonFile {
    pub(super) fn format(&self) -> JsonFormat {
        let Self { encoding, decimal_format, other_objects } = self.clone();
        JsonFormat { encoding, decimal_format, other_objects, ..JsonFormat::default() }
    }
}

/// The one that the line states, or else the most frequent outside quotes. A tie goes to the later.
fn delimiter_of<'a>(first_line: &'a str, quote: &str) -> &'a str {
    let unquoted = String::from_iter(first_line.split(|mark| quote.contains(mark)).step_by(2));
    let usual = ["\u{1}", "|", "\t", ";", ","].into_iter().max_by_key(|delimiter| unquoted.matches(delimiter).count());
    stated_delimiter(first_line).or(usual).unwrap_or_default()
}
