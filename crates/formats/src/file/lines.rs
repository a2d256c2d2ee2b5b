//! Delimited text, JSON lines and raw bytes, and the codecs that wrap such files.

use std::io::{self, Write};

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use flate2::write::GzEncoder;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Rows};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocks::{Filling, Layout};
use super::values::map_leaves;
use crate::encode::{Encoder, OutputFormat};

/// Hadoop reads Snappy through a buffer of 256 KiB, which must hold a piece that grew.
const SNAPPY_PIECE_BYTES: usize = 128 << 10;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Text {
    /// The codec of the whole file.
    pub compression: Codec,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Json {
    /// The codec of the whole file.
    pub compression: Codec,
    /// Writes decimals as strings, for readers that take every number for a double, as Hive does.
    pub quote_decimals: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Raw {
    /// The codec of the whole file.
    pub compression: Codec,
    /// How a reader finds the end of a value.
    pub framing: Framing,
    /// The line of a null in a Hive table. Elsewhere it is empty.
    #[serde(skip)]
    pub null: Option<&'static str>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    /// A line break follows each value, and one that holds a line break is a dead letter.
    #[default]
    Lines,
    /// Each value follows its length in four bytes, big-endian, which is -1 for null.
    Length,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    #[default]
    None,
    Gzip,
    /// In Hadoop's framing.
    Snappy,
    Zstd,
}

impl Codec {
    /// Hadoop knows the codec by this.
    pub fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Snappy => ".snappy",
            Self::Zstd => ".zst",
        }
    }

    /// As Hadoop's codec would. What it gives for several blocks may be joined.
    pub fn compress(self, block: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(block),
            Self::Gzip => {
                let mut member = GzEncoder::new(Vec::new(), flate2::Compression::default());
                member.write_all(&block)?;
                member.finish()
            }
            Self::Snappy => {
                let mut output = Vec::new();
                for piece in block.chunks(SNAPPY_PIECE_BYTES) {
                    let compressed = snap::raw::Encoder::new().compress_vec(piece)?;
                    output.extend([piece.len(), compressed.len()].map(|length| (length as u32).to_be_bytes()).concat());
                    output.extend(compressed);
                }
                Ok(output)
            }
            Self::Zstd => zstd::bulk::compress(&block, zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }
}

impl Json {
    pub fn spelled(&self, rows: &Rows) -> Result<Rows> {
        if !self.quote_decimals {
            return Ok(rows.clone());
        }
        let columns = map_leaves(&rows.columns, &|values| match values.data_type() {
            DataType::Decimal128(..) => Ok(cast(&values, &DataType::Utf8)?),
            _ => Ok(values),
        })?;
        Ok(Rows { columns, ..rows.clone() })
    }
}

impl Raw {
    pub fn validate(schema: &Schema) -> Result<()> {
        match &schema.fields()[..] {
            [field] if matches!(field.data_type(), DataType::Binary | DataType::Utf8) => Ok(()),
            _ => Err(Error::setup(
                "fields: the format `bytes` writes one field of BINARY or STRING, such as fields = [\"_value\"]",
            )),
        }
    }

    pub fn screen(&self, rows: Rows, account: &mut Account) -> Result<Rows> {
        if self.framing == Framing::Length {
            return Ok(rows);
        }
        let values = cast(rows.columns.column(0), &DataType::Binary)?;
        let values = values.as_binary::<i32>();
        rows.screen(account, |row| {
            let value = values.is_valid(row).then(|| values.value(row))?;
            let line = value.strip_suffix(b"\n").unwrap_or(value);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if let Some(null) = self.null.filter(|null| !null.is_empty() && line == null.as_bytes()) {
                return Some(format!("Hive would read the line `{null}` as null; write ORC, Parquet or Avro"));
            }
            memchr::memchr2(b'\n', b'\r', line)
                .map(|_| "it holds a line break; set format.framing = \"length\" to keep such values".to_owned())
        })
    }
}

/// How a row is written.
pub enum Line {
    Plain(OutputFormat),
    Json(Json),
    Raw(Raw),
}

pub struct Lines {
    pub line: Line,
    pub codec: Codec,
    /// How many empty lines end the file, for a table that skips so many.
    pub footer_lines: usize,
}

impl Layout for Lines {
    fn fill(&self, rows: &Rows, filling: Filling<'_>) -> Result<usize> {
        let (format, rows) = match &self.line {
            // The commonest, and so quick that a call for each row would count.
            Line::Plain(OutputFormat::Text(text)) if text.serde().is_none() => {
                let rows = text.encoder(rows)?;
                return Ok(filling.run(as_line(|row, out| rows.write(row, out))));
            }
            Line::Plain(format) => (format, rows),
            Line::Json(json) => (&OutputFormat::Json, &json.spelled(rows)?),
            Line::Raw(raw) => return Ok(filling.run(raw_encoder(rows, raw)?)),
        };
        format.encoding(rows, |encode| filling.run(as_line(encode)))
    }

    fn is_bare(&self) -> bool {
        self.codec == Codec::None
    }

    fn seal(&self, block: Vec<u8>, _: u64) -> io::Result<Vec<u8>> {
        self.codec.compress(block)
    }

    fn trailer(&self) -> io::Result<Vec<u8>> {
        if self.footer_lines == 0 { Ok(Vec::new()) } else { self.codec.compress(vec![b'\n'; self.footer_lines]) }
    }
}

fn as_line(mut encode: impl FnMut(usize, &mut Vec<u8>)) -> impl FnMut(usize, &mut Vec<u8>) {
    move |row, out| {
        encode(row, out);
        out.push(b'\n');
    }
}

fn raw_encoder(rows: &Rows, &Raw { framing, null, .. }: &Raw) -> Result<Encoder<'static>> {
    let values = cast(rows.columns.column(0), &DataType::Binary)?.as_binary::<i32>().clone();
    Ok(Box::new(move |row, out| {
        let value = values.is_valid(row).then(|| values.value(row));
        if framing == Framing::Length {
            out.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
        }
        let value = value.unwrap_or(null.unwrap_or_default().as_bytes());
        out.extend_from_slice(value);
        if framing == Framing::Lines && !value.ends_with(b"\n") {
            out.push(b'\n');
        }
    }))
}
