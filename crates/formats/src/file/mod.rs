//! Rows to whole files: a file sink's `format`. No I/O.

mod acid;
mod avro;
mod blocks;
mod columnar;
mod count;
mod hive;
mod int96;
mod lines;
mod orc;
mod parquet;
mod parquet_schema;
mod screen;
mod sequence;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::acid::{ACID_STRIPE_BYTES, acid_encoder};
use self::avro::Avro;
use self::blocks::Blocks;
pub use self::columnar::{Columnar, STRIPE_BYTES, Stripes};
pub use self::hive::HiveStorage;
use self::lines::{Codec, Json, Line, Lines, Raw, Text};
use self::orc::Orc;
pub use self::orc::screen as screen_for_orc;
use self::parquet::Parquet;
use self::sequence::Sequence;
#[cfg(test)]
pub(crate) use self::values::Unit;
use crate::encode::{Delimited, OutputFormat};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    /// Delimited text.
    Text((Text, Delimited)),
    /// A JSON object on each line.
    Json(Json),
    /// The one field, as it is.
    Bytes(Raw),
    /// Apache ORC.
    Orc(Orc),
    /// Apache Parquet.
    Parquet(Parquet),
    /// Avro's object container files.
    Avro(Avro),
    /// Hadoop's SequenceFile, as Flume writes it.
    Sequence((Sequence, Delimited)),
    #[serde(skip)]
    DeadLetter,
}

impl Default for FileFormat {
    fn default() -> Self {
        Self::Text(Default::default())
    }
}

/// How much more a file takes. The record that reaches either limit is written whole.
#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: u64,
    pub records: u64,
}

impl Room {
    pub const UNLIMITED: Self = Self { bytes: u64::MAX, records: u64::MAX };
}

/// Makes the bytes of one file. After an error it must be dropped.
pub trait FileEncoder {
    /// Takes rows from the start until the room is used up, and returns how many: at least those of one source record,
    /// and never a part of one's.
    fn write(&mut self, rows: &Rows, room: Room) -> Result<usize>;

    /// The file's length if it ended now. What is not compressed yet is estimated, so this may fall.
    fn size(&self) -> u64;

    /// The bytes of memory that `flush` and `take_bytes` would free. A few KiB stay.
    fn held(&self) -> usize;

    /// Roughly the memory that it keeps for the file's footer, which only `finish` frees.
    fn footer(&self) -> usize {
        0
    }

    /// Ends the stripe, row group or block, so that `take_bytes` gives every row so far. If the format can be synced,
    /// the bytes up to there are a whole file.
    fn flush(&mut self) -> Result<()>;

    /// The bytes finished since the last call, to be appended to the file. There may be none.
    fn take_bytes(&mut self) -> Vec<u8>;

    /// The rest of the file.
    fn finish(self: Box<Self>) -> Result<Vec<u8>>;
}

impl FileFormat {
    /// Whether rows of `schema` can be written, and with `sync` if `synced`. Messages start with the key at fault.
    pub fn validate(&self, schema: &SchemaRef, synced: bool) -> Result<()> {
        match self {
            Self::Text((_, text)) => text.validate().map_err(|error| error.within("format")),
            Self::Sequence((sequence, text)) => {
                text.validate().and_then(|()| sequence.validate(schema)).map_err(|error| error.within("format"))
            }
            Self::Bytes(_) => Raw::validate(schema),
            Self::Orc(_) | Self::Parquet(_) if synced => Err(Error::setup(
                "sync: ORC and Parquet files cannot be read until they are whole; remove `sync` and shorten \
                 `rotate.age`, or write Avro, JSON or text",
            )),
            _ => self.encoder(schema).map(drop).at("format"),
        }
    }

    /// Such as `.orc` or `.jsonl.gz`.
    pub fn extension(&self) -> String {
        let own = match self {
            Self::Text(_) => ".txt",
            Self::Json(_) | Self::DeadLetter => ".jsonl",
            Self::Bytes(_) => ".bin",
            Self::Orc(_) => ".orc",
            Self::Parquet(_) => ".parquet",
            Self::Avro(_) => ".avro",
            Self::Sequence(_) => ".seq",
        };
        [own, self.codec_extension()].concat()
    }

    /// The end of that, by which Hadoop knows a compressed text file.
    pub fn codec_extension(&self) -> &'static str {
        self.outer_codec().extension()
    }

    /// Rejects the rows that the format cannot hold.
    pub fn screen(&self, rows: Rows, account: &mut Account) -> Result<Rows> {
        match self {
            Self::Bytes(raw) => raw.screen(rows, account),
            Self::Avro(avro) => avro.screen(rows, account),
            Self::Parquet(parquet) => parquet.screen(rows, account),
            Self::Orc(_) => orc::screen(rows, account),
            _ => Ok(rows),
        }
    }

    /// For a trial: the lines of a text format, or the columns of another.
    pub fn preview(&self, rows: &Rows) -> Result<Rows> {
        let lines = match self {
            Self::Text((_, text)) => OutputFormat::Text(text.clone()).column(rows)?,
            Self::Json(json) => OutputFormat::Json.column(&json.spelled(rows)?)?,
            Self::DeadLetter => OutputFormat::DeadLetter.column(rows)?,
            _ => return Ok(rows.clone()),
        };
        rows.with_columns(Arc::new(Schema::new(vec![Field::new("text", DataType::Binary, false)])), vec![lines])
    }

    /// Cheap, and small until it is written to.
    pub fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn FileEncoder>> {
        let line = match self {
            Self::Text((_, text)) => Line::Plain(OutputFormat::Text(text.clone())),
            Self::Json(json) => Line::Json(json.clone()),
            Self::Bytes(raw) => Line::Raw(raw.clone()),
            Self::DeadLetter => Line::Plain(OutputFormat::DeadLetter),
            Self::Orc(orc) => return Ok(Box::new(Columnar::new(orc.writer(schema)?, STRIPE_BYTES))),
            Self::Parquet(parquet) => return Ok(Box::new(Columnar::new(parquet.writer(schema)?, STRIPE_BYTES))),
            Self::Avro(avro) => return Ok(Box::new(avro.encoder(schema)?)),
            Self::Sequence((sequence, text)) => return Ok(Box::new(sequence.encoder(text, schema)?)),
        };
        let (codec, serde) = (self.outer_codec(), self.serde());
        let header = match serde.filter(|serde| serde.header_lines > 0) {
            Some(serde) => codec.compress(serde.header(schema)?).map_err(internal)?,
            None => Vec::new(),
        };
        let footer_lines = serde.map_or(0, |serde| serde.footer_lines);
        Ok(Box::new(Blocks::new(Lines { line, codec, footer_lines }, header)))
    }

    /// What the whole file is wrapped in. ORC, Parquet, Avro and SequenceFiles compress within.
    fn outer_codec(&self) -> Codec {
        match self {
            Self::Text((Text { compression }, _))
            | Self::Json(Json { compression, .. })
            | Self::Bytes(Raw { compression, .. }) => *compression,
            _ => Codec::None,
        }
    }
}

/// Codecs and writers that have only memory to write to fail only on a fault of ours.
fn internal(error: impl std::fmt::Display) -> Error {
    Error::halt(format_args!("internal error: {error}"))
}
