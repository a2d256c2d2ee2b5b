//! Delimited text, as Storm's HDFS bolt writes it, but with a way to read every value back.

use std::cell::OnceCell;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Rows};
use memchr::memmem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Encoder;
use super::hive_serde::{Kind, LAZY_SIMPLE, OPEN_CSV, Properties, Serde, shown};
use super::line_counter::LineCounter;
use super::text::{HIVE_NULL, as_text};
use crate::block::Block;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delimited {
    /// Between fields: one character or several. By default it is a comma, or that of the Hive table.
    delimiter: Option<String>,
    /// How to write a value that would be misread. By default it is `"quote"`, or as the Hive table says. A table that
    /// `create` makes has `"backslash"`.
    escape: Option<Escape>,
    /// What stands for null; Storm's is `"null"`. By default it is nothing, or that of the Hive table. A table that
    /// `create` makes has `'\N'`.
    null: Option<String>,
    /// That of the table that the rows go into, which then spells them.
    #[serde(skip)]
    serde: Option<Box<Serde>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Escape {
    /// As in CSV, only for a value that holds the delimiter or a line break, or starts with a quote. In Hive, that is
    /// `OpenCSVSerde`.
    Quote,
    /// As in a Hive table that is `ESCAPED BY '\\'`, with `serialization.escape.crlf`.
    Backslash,
    /// As in Storm.
    None,
}

enum Column {
    Integers(Int64Array),
    /// No value of it needs escaping.
    Plain(StringArray),
    Text(StringArray),
}

pub(crate) struct DelimitedRows<'a> {
    format: &'a Delimited,
    columns: Vec<Column>,
    delimiter: &'a [u8],
}

impl DelimitedRows<'_> {
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (index, column) in self.columns.iter().enumerate() {
            match self.delimiter {
                _ if index == 0 => {}
                &[byte] => out.push(byte),
                bytes => out.extend_from_slice(bytes),
            }
            match column {
                Column::Integers(values) if values.is_valid(row) => {
                    itoa::Buffer::new().format(values.value(row)).bytes().for_each(|digit| out.push(digit))
                }
                Column::Plain(values) if values.is_valid(row) => {
                    Block::<32>::append(values.value(row).as_bytes(), values.value_data(), out)
                }
                Column::Text(values) if values.is_valid(row) => {
                    self.format.write_escaped(values.value(row).as_bytes(), out)
                }
                _ => out.extend_from_slice(self.format.null().as_bytes()),
            }
        }
    }
}

impl Delimited {
    pub fn validate(&self) -> Result<()> {
        let reserved: &[char] = match self.escape() {
            Escape::Quote => &['\n', '\r', '"'],
            Escape::Backslash => &['\n', '\r', '\\', 'n', 'r'],
            Escape::None => &['\n', '\r'],
        };
        if self.delimiter().is_empty() || self.delimiter().contains(reserved) {
            return Err(Error::setup(format_args!("delimiter: it must not be empty or hold any of {reserved:?}")));
        }
        if self.null().contains(['\n', '\r', '"']) || self.null().contains(self.delimiter()) {
            return Err(Error::setup("null: it must not hold the delimiter, a quote or a line break"));
        }
        Ok(())
    }

    pub(crate) fn null(&self) -> &str {
        self.null.as_deref().unwrap_or_default()
    }

    fn delimiter(&self) -> &str {
        self.delimiter.as_deref().unwrap_or(",")
    }

    fn escape(&self) -> Escape {
        self.escape.unwrap_or(Escape::Quote)
    }

    /// Calls `work` with an encoder of `rows`. Those for a table must have been screened by its SerDe.
    pub(crate) fn encoding<T>(&self, rows: &Rows, work: impl FnOnce(Encoder<'_>) -> T) -> Result<T> {
        let Some(serde) = &self.serde else {
            let rows = self.encoder(rows)?;
            return Ok(work(Box::new(move |row, out| rows.write(row, out))));
        };
        let (encode, first_fault) = (serde.encoder(&rows.columns)?, OnceCell::new());
        let done = work(Box::new(|row, out| encode(row, out).unwrap_or_else(|fault| drop(first_fault.set(fault)))));
        first_fault.into_inner().map_or(Ok(done), |fault| Err(Error::halt(fault)))
    }

    /// For rows that no table's SerDe spells.
    pub(crate) fn encoder(&self, rows: &Rows) -> Result<DelimitedRows<'_>> {
        let columns = rows.columns.columns().iter().map(|values| self.column(values)).collect::<Result<_>>()?;
        Ok(DelimitedRows { format: self, columns, delimiter: self.delimiter().as_bytes() })
    }

    fn column(&self, values: &ArrayRef) -> Result<Column> {
        let first = self.delimiter().as_bytes()[0];
        if values.data_type().is_integer() && !first.is_ascii_digit() && first != b'-' {
            // Arrow's casts are only lightly optimised, and INT is common.
            return Ok(Column::Integers(match values.as_primitive_opt::<Int32Type>() {
                Some(ints) => ints.unary(i64::from),
                None => cast(values, &DataType::Int64)?.as_primitive().clone(),
            }));
        }
        let texts = as_text(values)?;
        // One scan of the whole column spares one of each value.
        let offsets = texts.value_offsets();
        let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
        let marker = if self.escape() == Escape::Quote { b'"' } else { b'\\' };
        let plain = self.escape() == Escape::None
            || memchr::memchr3(first, b'\n', b'\r', bytes).or_else(|| memchr::memchr(marker, bytes)).is_none();
        Ok(if plain { Column::Plain(texts) } else { Column::Text(texts) })
    }

    #[inline(never)]
    fn write_escaped(&self, value: &[u8], out: &mut Vec<u8>) {
        let delimiter = self.delimiter().as_bytes();
        if self.escape() == Escape::Backslash {
            for &byte in value {
                match byte {
                    b'\n' => out.extend_from_slice(b"\\n"),
                    b'\r' => out.extend_from_slice(b"\\r"),
                    _ if byte == b'\\' || byte == delimiter[0] => out.extend_from_slice(&[b'\\', byte]),
                    _ => out.push(byte),
                }
            }
            return;
        }
        // With the delimiter after it, since `a|` before `||` would be misread too.
        let start = out.len();
        out.extend_from_slice(value);
        out.extend_from_slice(delimiter);
        let ends_early = memmem::find(&out[start..], delimiter) < Some(value.len());
        out.truncate(start + value.len());
        if ends_early || value.starts_with(b"\"") || memchr::memchr2(b'\n', b'\r', value).is_some() {
            out.truncate(start);
            out.push(b'"');
            for &byte in value {
                out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
            }
            out.push(b'"');
        }
    }

    pub fn counter(&self) -> LineCounter {
        match self.escape() {
            Escape::Quote => LineCounter::with_quotes(self.delimiter()),
            Escape::Backslash | Escape::None => LineCounter::default(),
        }
    }
}

/// In a Hive table.
impl Delimited {
    pub fn serde(&self) -> Option<&Serde> {
        self.serde.as_deref()
    }

    /// The SerDe of a new table and its properties, or why there can be none.
    pub fn new_serde(&self) -> Result<(&'static str, Vec<(&'static str, String)>)> {
        let (delimiter, null) = (self.delimiter(), self.null.as_deref().unwrap_or(HIVE_NULL));
        // Hive unescapes only strings, so the delimiter must be in no number, time or Base64.
        if delimiter.len() > 1 || delimiter.contains(|c: char| c.is_alphanumeric() || "+-./:= ".contains(c)) {
            return Err(Error::setup(
                "Hive needs a format.delimiter of one character, such as `,`, `|` or a tab; leave the key out for a \
                 table that exists",
            ));
        }
        let escape = self.escape.unwrap_or(Escape::Backslash);
        let whole = Self { escape: Some(escape), null: Some(null.to_owned()), ..self.clone() };
        whole.validate().map_err(|error| error.within("format"))?;
        let mut properties = vec![("field.delim", delimiter), ("serialization.null.format", null)];
        match escape {
            Escape::Quote => return Ok((OPEN_CSV, vec![("separatorChar", delimiter.to_owned())])),
            Escape::Backslash => properties.extend([("escape.delim", "\\"), ("serialization.escape.crlf", "true")]),
            Escape::None => {}
        }
        Ok((LAZY_SIMPLE, properties.into_iter().map(|(key, value)| (key, value.to_owned())).collect()))
    }

    /// Hands the spelling over to a table's SerDe. It fails if a key that is set says something else.
    pub fn read_by(&self, class: &str, properties: &Properties, is_lines: bool) -> Result<Self> {
        let serde = Serde::new(class, properties, is_lines, self.null.as_deref())?;
        let Some((key, stated, found)) = self.contradiction(&serde) else {
            return Ok(Self { serde: Some(Box::new(serde)), ..self.clone() });
        };
        Err(Error::setup(format_args!(
            "`format.{key}` is {stated:?}, but {found}; leave the key out, and the table decides"
        )))
    }

    /// A key, its value, and what the table says instead.
    fn contradiction(&self, serde: &Serde) -> Option<(&'static str, &str, String)> {
        let (separator, its_separator, escape, its_escape, null) = match &serde.kind {
            Kind::LazySimple(lazy) => (
                char::from(lazy.separators[0]),
                format!("its `field.delim` is {}", shown(lazy.separators[0])),
                lazy.escape.map_or(Some(Escape::None), |byte| (byte == b'\\').then_some(Escape::Backslash)),
                lazy.escape.map_or("it is read by LazySimpleSerDe, and has no `escape.delim`".to_owned(), |byte| {
                    format!("its `escape.delim` is {}", shown(byte))
                }),
                Some(&lazy.null),
            ),
            Kind::OpenCsv(csv) => (
                csv.separator,
                format!("its `separatorChar` is {:?}", csv.separator),
                Some(Escape::Quote),
                "it is read by OpenCSVSerde, which has quotes".to_owned(),
                None,
            ),
        };
        if let Some(stated) = self.delimiter.as_deref().filter(|stated| stated.chars().ne([separator])) {
            return Some(("delimiter", stated, its_separator));
        } else if let Some(stated) = self.escape.filter(|&stated| Some(stated) != escape) {
            let name = match stated {
                Escape::Quote => "quote",
                Escape::Backslash => "backslash",
                Escape::None => "none",
            };
            return Some(("escape", name, its_escape));
        }
        let (stated, found) = self.null.as_ref().zip(null).filter(|(stated, found)| stated != found)?;
        Some(("null", stated, format!("its `serialization.null.format` is {found:?}")))
    }

    /// Rejects the rows whose text in `column` no table could hold that agrees with the keys that are set. That needs no
    /// server, so a trial shows them too. The writer refuses the rest of what its table cannot hold.
    pub fn screen_for_hive(&self, rows: Rows, column: usize, is_lines: bool, account: &mut Account) -> Result<Rows> {
        let texts = rows.columns.column(column).as_string_opt::<i32>();
        let Some(texts) = texts.filter(|_| self.escape == Some(Escape::None)) else { return Ok(rows) };
        let name = rows.columns.schema_ref().field(column).name();
        rows.screen(account, |row| {
            // Who takes empty text for null means them to be one.
            let text = texts.is_valid(row).then(|| texts.value(row)).filter(|text| !text.is_empty())?;
            let fault = if self.null.as_deref() == Some(text) {
                "is the text that stands for null"
            } else if self.delimiter.as_deref().is_some_and(|delimiter| text.contains(delimiter)) {
                "holds the delimiter, with no escape character set"
            } else if is_lines && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
                "holds a line break, with no escape character set"
            } else {
                return None;
            };
            Some(format!("the table cannot hold `{name}`, which {fault}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BinaryArray, BooleanArray, Float64Array, Int32Array, RecordBatch};
    use landfall_core::record::{RawBatch, Timestamp};

    use super::*;

    fn lines(settings: &str, columns: Vec<ArrayRef>) -> (Delimited, String) {
        let format: Delimited = landfall_core::config::parse(settings).unwrap();
        let columns = RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column))).unwrap();
        let rows = Rows {
            source: RawBatch::of(&[]),
            origins: vec![0; columns.num_rows()].into(),
            parts: Vec::new(),
            columns,
            routing: None,
            changes: None,
        };
        let mut out = Vec::new();
        let encoder = format.encoder(&rows).unwrap();
        for row in 0..rows.len() {
            encoder.write(row, &mut out);
            out.push(b'\n');
        }
        (format.clone(), String::from_utf8(out).unwrap())
    }

    #[test]
    fn escapes_only_what_would_be_misread() {
        let values = ["C:\\test.txt", "a|b", "say \"hi\"", "\"hi\"", "two\r\nlines"].map(Some);
        let column: ArrayRef = Arc::new(values.into_iter().chain([None]).collect::<StringArray>());
        let cases = [
            ("", "C:\\test.txt\n\"a|b\"\nsay \"hi\"\n\"\"\"hi\"\"\"\n\"two\r\nlines\"\n\n"),
            ("escape = 'backslash'\nnull = '\\N'", "C:\\\\test.txt\na\\|b\nsay \"hi\"\n\"hi\"\ntwo\\r\\nlines\n\\N\n"),
            ("escape = 'none'\nnull = 'null'", "C:\\test.txt\na|b\nsay \"hi\"\n\"hi\"\ntwo\r\nlines\nnull\n"),
        ];
        for (settings, expected) in cases {
            assert_eq!(lines(&format!("delimiter = '|'\n{settings}"), vec![column.clone()]).1, expected);
        }
    }

    #[test]
    fn spells_other_types_as_hive_does() {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int32Array::from(vec![-4])),
            Arc::new(Float64Array::from(vec![1.0])),
            Arc::new(BooleanArray::from(vec![true])),
            Timestamp::column([Timestamp::from_nanos(1_500_000_000)]),
            Arc::new(BinaryArray::from_vec(vec![b"\xff"])),
        ];
        assert_eq!(lines("", columns).1, "-4,1.0,true,1970-01-01 00:00:01.500,/w==\n");
    }

    #[test]
    fn awkward_values_are_read_back_and_counted() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            || (0..random.usize(..5)).map(|_| random.choice(['a', '|', '"', '\n', '\r']).unwrap()).collect::<String>();
        let table: Vec<[String; 2]> = (0..2000).map(|_| [text(), text()]).collect();
        let columns = [0, 1]
            .map(|index| Arc::new(StringArray::from_iter_values(table.iter().map(|row| &row[index]))) as ArrayRef);
        for delimiter in ["|", "||", "|a|"] {
            let (format, text) = lines(&format!("delimiter = '{delimiter}'"), columns.to_vec());
            let mut counter = format.counter();
            text.as_bytes().chunks(7).for_each(|chunk| counter.feed(chunk));
            assert_eq!(counter.rows, 2000, "{delimiter}");
        }
        let text = lines("delimiter = '|'", columns.to_vec()).1;
        let reader = csv::ReaderBuilder::new().delimiter(b'|').has_headers(false).from_reader(text.as_bytes());
        assert_eq!(reader.into_deserialize().collect::<Result<Vec<[String; 2]>, _>>().unwrap(), table);
    }
}
