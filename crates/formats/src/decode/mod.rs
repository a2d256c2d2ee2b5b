//! Raw batches to rows, in the format that `[spout]` names.
//!
//! A typed format only finds the values in a record. [`table`] runs it over a batch, [`column`]
//! holds what it finds, and [`scalar`] decides what fits, so the rules are the same for all.

mod avro;
mod changes;
mod charset;
mod column;
pub(super) mod column_list;
pub(super) mod csv;
mod dates;
mod fault;
mod framing;
#[cfg(test)]
mod framing_tests;
mod gzip;
pub(super) mod json;
mod json_schema;
mod json_text;
mod json_values;
mod key;
pub mod letter;
mod logical;
pub(super) mod logs;
mod merge;
mod names;
mod number;
mod objects;
mod protobuf;
mod recognize;
mod reference;
mod registered;
pub(super) mod scalar;
mod several;
mod table;
#[cfg(test)]
pub(super) mod testing;
mod text;
pub(super) mod time;
mod unframed;

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::parse_columns;
use landfall_core::record::{Account, Original, RawBatch, RawBatchBuilder, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::changes::{ChangeFormat, ChangeReader, Named, TableChanges};
pub(super) use self::fault::Fault;
pub use self::framing::{CONTAINER, framed_json};
pub use self::gzip::Gzip;
pub use self::json_values::JsonValues;
use self::key::{Key, Keyed, KeyedSchemas};
use self::number::NumberDecoder;
pub use self::objects::Objects;
pub use self::recognize::settings_for;
pub use self::reference::ReferenceFormat;
use self::registered::Planned;
use self::time::ValueFormats;
use self::unframed::Unframed;
use crate::registry::RegistryConfig;

/// The largest value that a typed format reads.
const MAX_RECORD_BYTES: usize = 64 << 20;

#[async_trait(?Send)]
pub trait Decoder: Send + Sync {
    fn schema(&self) -> &SchemaRef;

    /// What it took from a file or a registry, and judges records by.
    fn outside_rules(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Learns that nothing reads its first column. If that holds the key, a key that is not text becomes null.
    fn ignore_first_column(&mut self) {}

    /// Decodes the listed records of `source`, which ascend. Each becomes rows or is entered in
    /// `account`, whatever its neighbours hold, and alike on every replay. An error is never about
    /// a record: it is an outage, after which the batch is offered again, or it says that the
    /// decoder no longer fits its registry and must be planned anew.
    async fn decode(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Rows>;
}

/// The decoders of a spout whose columns follow its records. A process's workers share it.
#[async_trait(?Send)]
pub trait Schemas: Send + Sync {
    /// Puts each listed record of `source` into the group of its type, or else enters it in `account`. The list ascends.
    ///
    /// A topic's type keeps its decoder, the same `Arc`, until a record brings a field or a wider type that the decoder
    /// lacks. The next one has the columns of the last in their order, and reads the earlier records too.
    ///
    /// After an outage the batch is offered again. A setup error says that the topic's types cannot be merged.
    async fn sort(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Vec<Group>>;

    /// If types are guessed, a whole number in one of these columns is an integer.
    fn set_primary_key(&self, _topic: String, _columns: &[String]) {}

    /// Whether all topics have one subject, so that [`InputFormat::plan`] can give one decoder for its newest version.
    fn has_one_subject(&self) -> bool {
        false
    }

    /// Whether its groups have a [`Group::record_type`].
    fn names_types(&self) -> bool {
        false
    }

    /// If it guesses the types from values, and so could guess otherwise another time.
    fn guesses(&self) -> Option<&dyn Guesses> {
        None
    }
}

/// Lets all processes, and all their starts, agree on the columns that one of them has guessed first.
pub trait Guesses {
    /// The topic's columns, unless they are all agreed.
    fn proposal(&self, topic: &str) -> Option<serde_json::Value>;

    /// How often `agree` has replaced a decoder.
    fn revisions(&self) -> u64;

    /// Takes each proposal that was ever made, in the one order that all see. An earlier one wins over a later one, and
    /// any over what is not agreed.
    fn agree(&self, topic: &Arc<str>, proposal: serde_json::Value) -> Result<()>;
}

/// The records of one type in a batch.
pub struct Group {
    /// Without its namespace. It is empty in a format that has no named types.
    pub record_type: Arc<str>,
    pub decoder: Arc<dyn Decoder>,
    /// Ascending.
    pub records: UInt32Array,
}

/// What a record's value holds.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InputFormat {
    /// Any text, unchanged, as the fields `key` and `value`.
    Text(text::TextFormat),
    /// The same, as BINARY.
    Bytes(text::BytesFormat),
    /// Objects, with the fields of `schema`.
    Json(ValueFormats, json::JsonFormat),
    /// One row, with the fields of `schema`.
    Csv(ValueFormats, csv::CsvFormat),
    /// A line of a log, whose fields are the named groups of a regular expression.
    Regex(ValueFormats, logs::RegexFormat),
    /// One record, with all its fields or those of `schema`.
    Avro(ValueFormats, avro::AvroFormat),
    /// One message, with all its fields or those of `schema`.
    Protobuf(ValueFormats, protobuf::ProtobufFormat),
    /// One object behind the id of a JSON Schema in `[registry]`, with all its properties or the fields of `schema`.
    JsonSchema(ValueFormats, json_schema::JsonSchemaFormat),
    /// What Java's `IntegerSerializer` writes, as the INT `value`.
    Int,
    /// What Java's `LongSerializer` writes, as the BIGINT `value`.
    Long,
    /// What Java's `DoubleSerializer` writes, as the DOUBLE `value`.
    Double,
}

impl Default for InputFormat {
    fn default() -> Self {
        Self::Text(text::TextFormat::default())
    }
}

/// The settings outside `spout.format` that bear on decoding.
#[derive(Clone, Copy, Default)]
pub struct Shape<'a> {
    pub schema: Option<&'a str>,
    pub key_field: Option<&'a str>,
    pub value_field: Option<&'a str>,
    pub registry: Option<&'a RegistryConfig>,
    /// For a format that has its own way to write one. The spout filters those that have no value at all.
    pub skips_tombstones: bool,
    pub key_format: Option<&'a InputFormat>,
    pub key_schema: Option<&'a str>,
    /// Whether the values are in truth keys.
    pub is_key: bool,
    /// Whether a binary format takes samples in JSON too.
    pub is_trial: bool,
    /// Whether the values are changes, of which a tombstone has the type that is usual in its topic.
    pub is_changes: bool,
}

impl InputFormat {
    /// What the values must pass through before any decoder sees them.
    pub fn gzip(&self) -> Gzip {
        match self {
            Self::Bytes(format) if !format.gunzip => Gzip::Never,
            Self::Int | Self::Long | Self::Double => Gzip::Never,
            Self::Avro(..) => Gzip::IfSound,
            _ => Gzip::Always,
        }
    }

    /// `None` if the columns are fixed, and [`Self::plan`] gives the one decoder. This connects to nothing. Errors start
    /// with the key under `[spout]`.
    pub fn open_schemas(&self, shape: &Shape<'_>) -> Result<Option<Box<dyn Schemas>>> {
        let Planned::Following(values, _) = self.plan_values(shape)? else { return Ok(None) };
        Ok(Some(match shape.key()? {
            Some(key) => Box::new(KeyedSchemas::new(key, values)),
            None => values,
        }))
    }

    /// Errors start with the key under `[spout]`. This connects only for a registry's newest
    /// schema, and only when `schema` is not given.
    pub async fn plan(&self, shape: &Shape<'_>) -> Result<Box<dyn Decoder>> {
        let values = match self.plan_values(shape)? {
            Planned::Fixed(decoder) => decoder,
            Planned::Following(_, only) => only.await?,
        };
        Ok(match shape.key()? {
            Some(key) => Box::new(Keyed::new(key, values, self.has_key())?),
            None => values,
        })
    }

    /// What the keys beside such values usually are, if they are in a registry too.
    fn like_for_keys(&self) -> Option<Self> {
        matches!(self, Self::Avro(..)).then(|| Self::Avro(ValueFormats::default(), avro::AvroFormat::default()))
    }

    /// Whether its first column is the key, with no `key_field`.
    fn has_key(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Bytes(_))
    }

    /// Leaves a key that has a format of its own to the caller.
    fn plan_values(&self, shape: &Shape<'_>) -> Result<Planned> {
        let key_name = shape.key_field.or(shape.key_format.map(|_| "key"));
        let key_field = shape.key_field.filter(|_| shape.key_format.is_none() || self.has_key());
        let shape = &Shape { key_field, ..*shape };
        let decoder: Box<dyn Decoder> = match self {
            Self::Text(format) => Box::new(format.plan(shape)?),
            Self::Bytes(_) => Box::new(text::BytesDecoder::new(shape)?),
            Self::Json(times, format) if shape.schema.is_none() => {
                let no_columns = Box::pin(async { Err(needs_columns()) });
                return Ok(Planned::Following(format.open(times, shape, key_name)?, no_columns));
            }
            Self::Json(times, format) => Box::new(format.plan(times, shape)?),
            Self::Csv(times, format) => Box::new(format.plan(times, shape)?),
            Self::Regex(times, format) => Box::new(format.plan(times, shape)?),
            Self::Int => Box::new(NumberDecoder::new(DataType::Int32, shape)?),
            Self::Long => Box::new(NumberDecoder::new(DataType::Int64, shape)?),
            Self::Double => Box::new(NumberDecoder::new(DataType::Float64, shape)?),
            Self::Avro(times, format) => return format.plan(times, shape),
            Self::Protobuf(times, format) => return format.plan(times, shape),
            Self::JsonSchema(times, format) => return format.plan(times, shape),
        };
        Ok(Planned::Fixed(Box::new(Unframed { decoder, is_json: matches!(self, Self::Json(..)) })))
    }
}

/// Reads JSON objects into the columns of a Hive column list. An error starts with the key `schema`.
pub fn json_objects(schema: &str) -> Result<Box<dyn Decoder>> {
    let shape = Shape { schema: Some(schema), ..Shape::default() };
    Ok(Box::new(json::JsonFormat::lenient().plan(&ValueFormats::default(), &shape)?))
}

/// A batch for a decoder to read instead of `source`. Each record keeps the topic that it was first read from, which
/// its subject may go by.
fn in_place_of(source: &RawBatch, records: RawBatchBuilder) -> Arc<RawBatch> {
    let mut batch = records.finish(source.partition.clone(), source.span.clone());
    batch.originals.extend(source.originals.iter().map(|original| Original {
        partition: original.partition.clone(),
        parts: Default::default(),
        ..*original
    }));
    batch.into()
}

impl Shape<'_> {
    fn key(&self) -> Result<Option<Arc<Key>>> {
        let Some(format) = self.key_format else {
            return self.key_schema.map_or(Ok(None), |_| Err(Error::setup("key_schema: set `key_format` too")));
        };
        let (schema, registry, is_trial) = (self.key_schema, self.registry, self.is_trial);
        let shape = Shape { schema, registry, is_trial, is_key: true, skips_tombstones: true, ..Shape::default() };
        // The keys that an error can start with are `format` and `schema`.
        match format.plan_values(&shape).map_err(|error| Error::setup(format_args!("key_{error}")))? {
            Planned::Fixed(decoder) => Ok(Some(Key::new(decoder, format.has_key(), self.key_field.unwrap_or("key")))),
            Planned::Following(..) => Err(Error::setup("key_schema: list the key's fields")),
        }
    }

    fn columns(&self) -> Result<Option<SchemaRef>> {
        self.schema.map(parse_columns).transpose().at("schema")
    }

    fn required_columns(&self) -> Result<SchemaRef> {
        self.columns()?.ok_or_else(needs_columns)
    }
}

fn needs_columns() -> Error {
    Error::setup("schema: JSON and CSV need a column list; `landfall infer` prints one for a sample")
}
