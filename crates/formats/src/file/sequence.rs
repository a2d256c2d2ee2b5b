//! Hadoop's SequenceFile, version 6, with the classes that Flume writes: a `LongWritable` key and a value of bytes.
//!
//! Each block starts with the file's sync marker, where a reader of a split may begin. A compressed file has Hadoop's
//! block compression: the keys' lengths, the keys, the values' lengths and the values are each compressed apart.

use std::io;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::TIMESTAMP;
use landfall_core::record::timestamp::MILLI;
use landfall_core::record::{FieldSource, Rows, Timestamp};
use landfall_core::{clock, token};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocks::{Blocks, Filling, Layout};
use super::lines::Codec;
use crate::encode::hive_serde::Serde;
use crate::encode::{Delimited, Encoder, as_bytes};

const MAGIC: &[u8] = b"SEQ\x06";
/// In place of a record's length, it says that the marker follows.
const SYNC_ESCAPE: i32 = -1;
const MARKER_BYTES: usize = 16;
const KEY_BYTES: usize = 8;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sequence {
    /// The codec of the file's blocks.
    compression: Codec,
    /// A TIMESTAMP or an integer among `fields`, which becomes the key and stays out of the value. By default the key is
    /// the time of writing, as in Flume. Times are in Unix milliseconds, and null is -1.
    key: Option<String>,
    /// The class of the values. By default it is `"bytes"`, as in Flume, and in a Hive table `"text"`.
    value_class: Option<ValueClass>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ValueClass {
    /// `BytesWritable`, which is Flume's `hdfs.writeFormat = Writable`.
    Bytes,
    /// `Text`, which Impala needs.
    Text,
}

impl Sequence {
    /// Messages start with the key at fault.
    pub fn validate(&self, schema: &Schema) -> Result<()> {
        self.key_column(schema).map(drop).at("key")
    }

    fn key_column(&self, schema: &Schema) -> Result<Option<usize>> {
        let Some(name) = &self.key else { return Ok(None) };
        match FieldSource::find(name, schema)? {
            (_, field) if !field.data_type().is_integer() && *field.data_type() != TIMESTAMP => {
                Err(Error::setup(format_args!("`{name}` must be a TIMESTAMP or an integer")))
            }
            (FieldSource::Column(_), _) if schema.fields().len() == 1 => {
                Err(Error::setup("it is the only field, which leaves none for the value"))
            }
            (FieldSource::Column(index), _) => Ok(Some(index)),
            _ => Err(Error::setup(format_args!("`{name}` is written only if `fields` lists it"))),
        }
    }

    /// `serde` is the table's, once that is known.
    pub fn check_in_table(&self, serde: Option<&Serde>) -> Result<()> {
        if self.key.is_some() {
            Err(Error::setup("Hive does not read a SequenceFile's keys; leave `format.key` out"))
        } else if self.value_class == Some(ValueClass::Bytes) && serde.is_some_and(Serde::needs_text_values) {
            Err(Error::setup(
                "`format.value_class` is \"bytes\", but OpenCSVSerde and `serialization.encoding` need \"text\"; leave the \
                 key out, and the table decides",
            ))
        } else {
            Ok(())
        }
    }

    pub fn encoder(&self, text: &Delimited, schema: &Schema) -> Result<Blocks<Records>> {
        let usual = if text.serde().is_some() { ValueClass::Text } else { ValueClass::Bytes };
        let (class, codec) = (self.value_class.unwrap_or(usual), self.compression);
        let mut header = MAGIC.to_vec();
        let name =
            |class: &str, header: &mut Vec<u8>| write_bytes(format!("org.apache.hadoop.io.{class}").as_bytes(), header);
        name("LongWritable", &mut header);
        name(if class == ValueClass::Text { "Text" } else { "BytesWritable" }, &mut header);
        // Whether it is compressed, and whether in blocks.
        header.extend([u8::from(codec != Codec::None); 2]);
        match codec {
            Codec::None => {}
            Codec::Gzip => name("compress.GzipCodec", &mut header),
            Codec::Snappy => name("compress.SnappyCodec", &mut header),
            Codec::Zstd => name("compress.ZStandardCodec", &mut header),
        }
        // No entries of metadata.
        header.extend(0_i32.to_be_bytes());
        let marker = Vec::from(&token::fresh()[..MARKER_BYTES]);
        header.extend(&marker);
        Ok(Blocks::new(Records { text: text.clone(), key: self.key_column(schema)?, class, codec, marker }, header))
    }
}

pub struct Records {
    text: Delimited,
    /// The index of its column.
    key: Option<usize>,
    class: ValueClass,
    codec: Codec,
    marker: Vec<u8>,
}

impl Records {
    /// Wraps each of `encode`'s values in a record, as a file without compression has it.
    fn records<'a>(&self, keys: Option<Int64Array>, mut encode: Encoder<'a>) -> Encoder<'a> {
        let (class, now, mut value, mut prefix) = (self.class, clock::now(), Vec::new(), Vec::new());
        Box::new(move |row, out| {
            value.clear();
            prefix.clear();
            encode(row, &mut value);
            match class {
                ValueClass::Bytes => prefix.extend((value.len() as i32).to_be_bytes()),
                ValueClass::Text => write_length(value.len(), &mut prefix),
            }
            let key = keys.as_ref().map_or(now, |keys| if keys.is_valid(row) { keys.value(row) } else { -1 });
            out.extend(((KEY_BYTES + prefix.len() + value.len()) as i32).to_be_bytes());
            out.extend((KEY_BYTES as i32).to_be_bytes());
            out.extend(key.to_be_bytes());
            out.extend_from_slice(&prefix);
            out.extend_from_slice(&value);
        })
    }
}

impl Layout for Records {
    fn fill(&self, rows: &Rows, filling: Filling<'_>) -> Result<usize> {
        let mut rows = rows.clone();
        let keys = match self.key.map(|index| rows.columns.remove_column(index)) {
            Some(times) if *times.data_type() == TIMESTAMP => Some(Timestamp::map(&times, |time| time.count(MILLI))),
            Some(numbers) => Some(cast(&numbers, &DataType::Int64)?.as_primitive().clone()),
            None => None,
        };
        match rows.columns.columns() {
            [only] if self.text.serde().is_none() && matches!(only.data_type(), DataType::Binary | DataType::Utf8) => {
                let (values, null) = (as_bytes(only)?, self.text.null().as_bytes());
                let as_it_is = move |row: usize, out: &mut Vec<u8>| {
                    out.extend_from_slice(if values.is_valid(row) { values.value(row) } else { null });
                };
                Ok(filling.run(self.records(keys, Box::new(as_it_is))))
            }
            _ => self.text.encoding(&rows, |encode| filling.run(self.records(keys, encode))),
        }
    }

    fn is_bare(&self) -> bool {
        false
    }

    fn seal(&self, block: Vec<u8>, rows: u64) -> io::Result<Vec<u8>> {
        let mut sealed = [&SYNC_ESCAPE.to_be_bytes(), &self.marker[..]].concat();
        if self.codec == Codec::None {
            sealed.extend(block);
            return Ok(sealed);
        }
        let (mut rest, mut parts) = (&block[..], [const { Vec::new() }; 4]);
        while let Some((key, value)) = read_int(&mut rest).and_then(|length| read_record(&mut rest, length)) {
            for (index, bytes) in [(0, key), (2, value)] {
                write_length(bytes.len(), &mut parts[index]);
                parts[index + 1].extend_from_slice(bytes);
            }
        }
        write_length(rows as usize, &mut sealed);
        for part in parts {
            write_bytes(&self.codec.compress(part)?, &mut sealed);
        }
        Ok(sealed)
    }
}

/// Counts the rows of a file without decompressing it.
#[derive(Default)]
pub struct Counter {
    /// `None` until the header has passed.
    has_blocks: Option<bool>,
}

impl Counter {
    /// Passes over the header, a marker, a record or a block, and returns its rows. `None` if it is not all there.
    pub fn pass(&mut self, rest: &mut &[u8]) -> io::Result<Option<u64>> {
        match self.has_blocks {
            Some(has_blocks) => Ok(pass_entry(rest, has_blocks)),
            None if rest.iter().zip(MAGIC).any(|(found, wanted)| found != wanted) => {
                Err(io::Error::other("it is no SequenceFile"))
            }
            None => {
                self.has_blocks = pass_header(rest);
                Ok(self.has_blocks.map(|_| 0))
            }
        }
    }
}

/// Returns whether the file is compressed in blocks.
fn pass_header(rest: &mut &[u8]) -> Option<bool> {
    rest.split_off(..MAGIC.len())?;
    (0..2).try_for_each(|_| read_bytes(rest).map(drop))?;
    let &[is_compressed, has_blocks] = rest.split_off(..2)? else { return None };
    if is_compressed != 0 {
        read_bytes(rest)?;
    }
    (0..2 * i64::from(read_int(rest)?)).try_for_each(|_| read_bytes(rest).map(drop))?;
    rest.split_off(..MARKER_BYTES).map(|_| has_blocks != 0)
}

fn pass_entry(rest: &mut &[u8], has_blocks: bool) -> Option<u64> {
    let length = read_int(rest)?;
    if length != SYNC_ESCAPE {
        return read_record(rest, length).map(|_| 1);
    }
    rest.split_off(..MARKER_BYTES)?;
    if !has_blocks {
        return Some(0);
    }
    let rows = read_length(rest)?;
    (0..4).try_for_each(|_| read_bytes(rest).map(drop)).map(|()| rows as u64)
}

/// The key and the value, which have `length` bytes together.
fn read_record<'a>(rest: &mut &'a [u8], length: i32) -> Option<(&'a [u8], &'a [u8])> {
    let key_length = usize::try_from(read_int(rest)?).ok()?;
    rest.split_off(..usize::try_from(length).ok()?)?.split_at_checked(key_length)
}

fn read_int(rest: &mut &[u8]) -> Option<i32> {
    Some(i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}

/// Hadoop's `VInt`: a byte up to 127 is the number, and another says how many big-endian bytes follow.
fn write_length(length: usize, out: &mut Vec<u8>) {
    let bytes = (length as u64).to_be_bytes();
    let used = &bytes[((length as u64).leading_zeros() as usize / 8).min(7)..];
    out.extend((length > 127).then(|| 0x90 - used.len() as u8));
    out.extend_from_slice(used);
}

fn read_length(rest: &mut &[u8]) -> Option<usize> {
    match *rest.split_off_first()? {
        first @ ..=127 => Some(usize::from(first)),
        first @ 0x8C..=0x8F => Some(
            rest.split_off(..usize::from(0x90 - first))?.iter().fold(0, |high, &byte| high << 8 | usize::from(byte)),
        ),
        _ => None,
    }
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn read_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read_length(rest)?;
    rest.split_off(..length)
}
