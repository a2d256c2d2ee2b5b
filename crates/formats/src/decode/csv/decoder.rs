//! Reads a record's one row by the format's header, or the rows of a whole file by its own.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::text::{Number, excerpt};
use landfall_core::record::{Account, RawBatch, Rows};

use super::format::{CsvFormat, ExtraColumns, MissingColumns, OtherHeaders, stated_delimiter};
use super::header::Header;
use super::numbers::with_point;
use super::split::{Cell, Dialect};
use crate::decode::Decoder;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::json::JsonReader;
use crate::decode::scalar::is_among;
use crate::decode::several::Content;
use crate::decode::table::Table;

pub struct CsvDecoder {
    pub table: Table,
    pub format: CsvFormat,
    pub delimiter: String,
    pub quote: Option<char>,
    pub header: Header,
    pub nulls: Vec<String>,
    pub takes_only_files: bool,
}

struct Scratch {
    text: String,
    json: JsonReader,
}

impl CsvDecoder {
    fn dialect(&self) -> Dialect<'_> {
        Dialect { delimiter: &self.delimiter, quote: self.quote }
    }

    /// An empty row, or the line by which Excel is told the delimiter.
    fn is_blank(&self, line: &str) -> bool {
        self.dialect().cells(line).all(|cell| cell.is_ok_and(|cell| cell.raw.is_empty()))
            || stated_delimiter(line) == Some(&self.delimiter)
    }

    /// A record that is one line. `leading` is as in [`Header::resembles`].
    fn read_line(&self, line: &str, leading: usize, row: &mut Column, scratch: &mut Scratch) -> Result<Content, Fault> {
        if self.header.is(line, self.dialect(), &mut scratch.text) || self.is_blank(line) {
            return Ok(Content::Nothing);
        }
        let outcome = self.read_row(line, &self.header, row, scratch);
        if !self.header.resembles(line, self.dialect(), if outcome.is_ok() { leading } else { usize::MAX }) {
            return outcome;
        }
        let fault = Fault::new(format_args!(
            "`{}` is a header with another order, other columns or another delimiter, so the rows of its file would land \
             in the wrong columns; if they all come next, change `format.header` and `format.delimiter` to match",
            excerpt(line)
        ));
        Err(if self.format.other_headers == OtherHeaders::Stop { fault.barrier() } else { fault })
    }

    /// `None` unless the value starts with a header and goes on with further lines.
    fn read_file(&self, text: &str, row: &mut Column, scratch: &mut Scratch) -> Result<Option<Content>, Fault> {
        let dialect = self.dialect();
        let mut lines =
            dialect.lines(text).filter(|line| !line.as_ref().is_ok_and(|line| self.is_blank(line))).peekable();
        let Some(Ok(first)) = lines.next().filter(|_| self.takes_only_files || lines.peek().is_some()) else {
            return Ok(None);
        };
        let Some(mut header) = self.own_header(first, row)? else { return Ok(None) };
        let mut several = self.table.several();
        for line in lines {
            let line = line?;
            if header.is(line, dialect, &mut scratch.text) {
                continue;
            } else if header.resembles(line, dialect, usize::MAX) {
                header = self.own_header(line, row)?.ok_or_else(|| unusable(line))?;
            } else {
                several.add(row, |row| self.read_row(line, &header, row, scratch))?;
            }
        }
        Ok(Some(Content::Several(several)))
    }

    fn own_header(&self, line: &str, row: &Column) -> Result<Option<Header>, Fault> {
        let dialect = self.dialect();
        match Header::new(Header::names(line, dialect)?, row) {
            Ok(header) => Ok(Some(header)),
            Err(error) if self.takes_only_files => {
                Err(Fault::new(format_args!("the header `{}`, split at {:?}: {error}", excerpt(line), self.delimiter)))
            }
            Err(_) if self.header.is(line, dialect, &mut String::new()) => {
                Ok(Header::new(self.header.names.clone(), row).ok())
            }
            Err(_) if self.header.resembles(line, dialect, usize::MAX) => Err(unusable(line)),
            Err(_) => Ok(None),
        }
    }

    fn read_row(&self, line: &str, header: &Header, row: &mut Column, scratch: &mut Scratch) -> Result<Content, Fault> {
        let expected = header.targets.len();
        let mut cells = self.dialect().cells(line);
        for (index, target) in header.targets.iter().enumerate() {
            let Some(cell) = cells.next() else {
                if self.format.missing_columns == MissingColumns::Null {
                    break;
                }
                return Err(Fault::new(format_args!(
                    "the row has only {index} of {expected} columns; check `format.delimiter`, or set \
                     `format.missing_columns` to \"null\""
                )));
            };
            let cell = cell.map_err(|fault| fault.under(&header.names[index]))?;
            if let Some(target) = *target {
                row.member(target, |column| self.push(cell, column, scratch))?;
            }
        }
        for cell in cells {
            let extra = cell?.raw;
            // Spreadsheets pad rows with empty cells.
            if self.format.extra_columns == ExtraColumns::Reject && !extra.is_empty() {
                return Err(Fault::new(format_args!(
                    "the row goes on with `{}` after its {expected} columns; quote text that holds the delimiter, or set \
                     `format.extra_columns = \"ignore\"`",
                    excerpt(extra)
                )));
            }
        }
        row.end_struct();
        Ok(Content::Row)
    }

    fn push(&self, cell: Cell<'_>, column: &mut Column, scratch: &mut Scratch) -> Result<(), Fault> {
        let text = cell.text(&mut scratch.text);
        let is_quoted_string = cell.quote.is_some() && *column.data_type() == DataType::Utf8;
        let bare = text.trim();
        if !is_quoted_string && (bare.is_empty() || is_among(&self.nulls, bare)) {
            column.push_null();
            Ok(())
        } else if column.data_type().is_nested() {
            scratch.json.read(text, column)
        } else if self.format.decimal_comma && column.data_type().is_numeric() {
            let why = "with `format.decimal_comma`, a point stands only between thousands";
            column.push_text(&with_point(bare).ok_or_else(|| column.misfit(text, why))?)
        } else {
            column.push_text(text).map_err(|fault| advise_on_comma(bare, column).unwrap_or(fault))
        }
    }
}

#[cold]
fn advise_on_comma(text: &str, column: &Column) -> Option<Fault> {
    let has_comma =
        column.data_type().is_numeric() && text.contains(',') && Number::parse(&with_point(text)?).is_some();
    has_comma.then(|| column.misfit(text, "it is not a number; if that is a decimal comma, set `format.decimal_comma`"))
}

fn unusable(header: &str) -> Fault {
    Fault::new(format_args!(
        "the header `{}` does not name each column once, or has another delimiter",
        excerpt(header)
    ))
}

#[async_trait(?Send)]
impl Decoder for CsvDecoder {
    fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    async fn decode(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Rows> {
        let scratch = &mut Scratch { text: String::new(), json: JsonReader::default() };
        // A name seldom fits any column but one of text.
        let is_all_text = self.table.values.children().iter().all(|column| *column.data_type() == DataType::Utf8);
        let leading = if is_all_text { usize::MAX } else { 2 };
        self.table.rows_of_text(source, &records, account, |text, row| {
            if self.takes_only_files {
                return self.read_file(text, row, scratch)?.ok_or_else(|| unusable(text));
            } else if memchr::memchr2(b'\r', b'\n', text.trim_ascii().as_bytes()).is_some()
                && let Some(content) = self.read_file(text, row, scratch)?
            {
                return Ok(content);
            }
            self.read_line(text, leading, row, scratch)
        })
    }
}
