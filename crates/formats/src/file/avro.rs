//! Avro's object container files, with the schema that Hive would give the same columns.
//!
//! Values are encoded straight from the columns: apache-avro's writer wants a tree of values for each row.

use std::io::{self, Write};

use apache_avro::{DeflateSettings, ZstandardSettings};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Fields, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, Schema,
};
use flate2::write::DeflateEncoder;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{TIMESTAMP, column_type, hive_type, max_chars};
use landfall_core::record::timestamp::{MILLI, TimestampType};
use landfall_core::record::{Account, Rows};
use landfall_core::token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::blocks::{Blocks, Filling, Layout};
use super::screen::screen_times;
use super::values::Unit;
use crate::encode::Encoder;

const MAGIC: &[u8] = b"Obj\x01";
const MARKER_BYTES: usize = 16;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Avro {
    /// The codec of the file's blocks.
    compression: Codec,
    /// The unit of timestamps; what is finer is cut off. Unless it is set, they are in `millis`, the only unit that
    /// Hive reads, and a finer one makes a dead letter.
    timestamps: Option<Unit>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Codec {
    None,
    #[default]
    Deflate,
    Snappy,
    Zstd,
}

impl Avro {
    pub fn unit(&self) -> Unit {
        self.timestamps.unwrap_or(Unit::Millis)
    }

    pub fn screen(&self, rows: Rows, account: &mut Account) -> Result<Rows> {
        if let Some(unit) = self.timestamps {
            return unit.screen(rows, account);
        }
        let fault = "finer than a millisecond; set format.timestamps to \"millis\" to cut such times, or to \"micros\" \
                     or \"nanos\"";
        screen_times(rows, account, |time| time.nanos_of_day() % MILLI != 0, fault)
    }

    pub fn encoder(&self, schema: &Schema) -> Result<Blocks<Container>> {
        let codec = match self.compression {
            Codec::None => apache_avro::Codec::Null,
            Codec::Deflate => apache_avro::Codec::Deflate(DeflateSettings::default()),
            Codec::Snappy => apache_avro::Codec::Snappy,
            Codec::Zstd => apache_avro::Codec::Zstandard(ZstandardSettings::default()),
        };
        let schema = Types { unit: self.unit(), records: 0 }.record(schema.fields())?.to_string();
        let metadata = [
            ("avro.schema", schema.as_str()),
            ("avro.codec", codec.into()),
            // Without these two, Hive shifts times to its own zone, and takes dates before 1582 for Julian ones.
            ("writer.time.zone", "UTC"),
            ("writer.proleptic", "true"),
            // Without this, Spark 3 cannot tell the calendar, and fails on those dates and on any time before 1900.
            ("org.apache.spark.version", "3.1.0"),
        ];
        let mut header = MAGIC.to_vec();
        write_long(metadata.len() as i64, &mut header);
        for text in metadata.into_iter().flat_map(|(key, value)| [key, value]) {
            write_bytes(text.as_bytes(), &mut header);
        }
        write_long(0, &mut header);
        let marker = Vec::from(&token::fresh()[..MARKER_BYTES]);
        header.extend(&marker);
        Ok(Blocks::new(Container { codec, marker, unit: self.unit() }, header))
    }
}

struct Types {
    unit: Unit,
    /// Each needs a name of its own.
    records: usize,
}

impl Types {
    fn record(&mut self, fields: &Fields) -> Result<Value> {
        let (name, is_row) = (format!("record_{}", self.records), self.records == 0);
        self.records += 1;
        let mut member = |field: &Field| {
            // Avro matches names exactly, and Hive keeps the case only of a struct's members.
            let name = if is_row { field.name().to_lowercase() } else { field.name().clone() };
            let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_word || !name.starts_with(|c: char| !c.is_ascii_digit()) {
                return Err(Error::setup(
                    "Avro's names have only ASCII letters, `_` and digits that do not come first; rename it in `fields`",
                ));
            }
            Ok(json!({ "name": name, "type": self.nullable(field)?, "default": null }))
        };
        let members = fields.iter().map(|field| member(field).at(format_args!("`{}`", field.name())));
        Ok(json!({ "type": "record", "name": name, "fields": members.collect::<Result<Vec<_>>>()? }))
    }

    fn nullable(&mut self, field: &Field) -> Result<Value> {
        let avro = match field.data_type() {
            DataType::Boolean => json!("boolean"),
            DataType::Int8 | DataType::Int16 | DataType::Int32 => json!("int"),
            DataType::Int64 => json!("long"),
            DataType::Float32 => json!("float"),
            DataType::Float64 => json!("double"),
            DataType::Binary => json!("bytes"),
            DataType::Utf8 if let Some(length) = max_chars(field) => {
                json!({ "type": "string", "logicalType": column_type(field).split('(').next(), "maxLength": length })
            }
            DataType::Utf8 => json!("string"),
            DataType::Decimal128(precision, scale) => {
                json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
            }
            DataType::Date32 => json!({ "type": "int", "logicalType": "date" }),
            DataType::List(item) => json!({ "type": "array", "items": self.nullable(item)? }),
            DataType::Map(entries, _)
                if let DataType::Struct(pair) = entries.data_type()
                    && pair[0].data_type() == &DataType::Utf8 =>
            {
                json!({ "type": "map", "values": self.nullable(&pair[1])? })
            }
            DataType::Map(..) => return Err(Error::setup("the keys of Avro's maps are strings; declare them so")),
            DataType::Struct(members) => self.record(members)?,
            other if *other == TIMESTAMP => {
                let logical = match self.unit {
                    Unit::Millis => "timestamp-millis",
                    Unit::Micros => "timestamp-micros",
                    Unit::Nanos => "timestamp-nanos",
                };
                json!({ "type": "long", "logicalType": logical })
            }
            other => return Err(Error::setup(format_args!("Avro cannot hold {}; cast it", hive_type(other)))),
        };
        Ok(json!(["null", avro]))
    }
}

pub struct Container {
    codec: apache_avro::Codec,
    marker: Vec<u8>,
    unit: Unit,
}

impl Layout for Container {
    fn fill(&self, rows: &Rows, filling: Filling<'_>) -> Result<usize> {
        Ok(filling.run(self.record(rows.columns.columns())))
    }

    fn is_bare(&self) -> bool {
        false
    }

    fn seal(&self, mut block: Vec<u8>, rows: u64) -> io::Result<Vec<u8>> {
        if let apache_avro::Codec::Deflate(_) = self.codec {
            // apache-avro's own deflate takes several times as long.
            let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&block)?;
            block = encoder.finish()?;
        } else {
            self.codec.compress(&mut block).map_err(io::Error::other)?;
        }
        let mut output = Vec::with_capacity(block.len() + 2 * MARKER_BYTES);
        write_long(rows as i64, &mut output);
        write_bytes(&block, &mut output);
        output.extend(&self.marker);
        Ok(output)
    }
}

impl Container {
    fn record<'a>(&self, members: &'a [ArrayRef]) -> Encoder<'a> {
        let mut members: Vec<_> = members.iter().map(|values| self.nullable(values)).collect();
        Box::new(move |row, out| members.iter_mut().for_each(|member| member(row, out)))
    }

    /// The types are those that `Types` let pass.
    fn nullable<'a>(&self, values: &'a ArrayRef) -> Encoder<'a> {
        let unit = self.unit;
        match values.data_type() {
            DataType::Boolean => {
                let booleans = values.as_boolean();
                or_null(values, |row, out| out.push(booleans.value(row).into()))
            }
            DataType::Int8 => each::<Int8Type>(values, |value, out| write_long(value.into(), out)),
            DataType::Int16 => each::<Int16Type>(values, |value, out| write_long(value.into(), out)),
            DataType::Int32 => each::<Int32Type>(values, |value, out| write_long(value.into(), out)),
            DataType::Int64 => each::<Int64Type>(values, write_long),
            DataType::Date32 => each::<Date32Type>(values, |value, out| write_long(value.into(), out)),
            DataType::Float32 => each::<Float32Type>(values, |value, out| out.extend(value.to_le_bytes())),
            DataType::Float64 => each::<Float64Type>(values, |value, out| out.extend(value.to_le_bytes())),
            &TIMESTAMP => each::<TimestampType>(values, move |time, out| write_long(unit.count(time.into()), out)),
            DataType::Decimal128(..) => each::<Decimal128Type>(values, |value, out| {
                let spare_bytes = ((value ^ value >> 127).leading_zeros() - 1) / 8;
                write_bytes(&value.to_be_bytes()[spare_bytes as usize..], out);
            }),
            DataType::Utf8 => or_null(values, texts(values)),
            DataType::Binary => {
                let bytes = values.as_binary::<i32>();
                or_null(values, |row, out| write_bytes(bytes.value(row), out))
            }
            DataType::List(_) => {
                let lists = values.as_list::<i32>();
                or_null(values, items(lists.offsets(), self.nullable(lists.values())))
            }
            DataType::Map(..) => {
                let maps = values.as_map();
                let (key, mut value) = (texts(maps.keys()), self.nullable(maps.values()));
                let entries = items(maps.offsets(), move |entry, out| {
                    key(entry, out);
                    value(entry, out);
                });
                or_null(values, entries)
            }
            _ => or_null(values, self.record(values.as_struct().columns())),
        }
    }
}

fn or_null<'a>(values: &'a ArrayRef, mut encode: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Encoder<'a> {
    let nulls = values.nulls();
    Box::new(move |row, out| {
        let is_valid = nulls.is_none_or(|nulls| nulls.is_valid(row));
        write_long(is_valid.into(), out);
        if is_valid {
            encode(row, out);
        }
    })
}

fn each<'a, T: ArrowPrimitiveType>(values: &'a ArrayRef, write: impl Fn(T::Native, &mut Vec<u8>) + 'a) -> Encoder<'a> {
    let numbers = values.as_primitive::<T>();
    or_null(values, move |row, out| write(numbers.value(row), out))
}

fn texts(values: &ArrayRef) -> impl Fn(usize, &mut Vec<u8>) {
    let values = values.as_string::<i32>();
    |row, out| write_bytes(values.value(row).as_bytes(), out)
}

fn items<'a>(offsets: &'a [i32], mut item: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Encoder<'a> {
    Box::new(move |row, out| {
        let items = offsets[row] as usize..offsets[row + 1] as usize;
        if !items.is_empty() {
            write_long(items.len() as i64, out);
            items.for_each(|index| item(index, out));
        }
        write_long(0, out);
    })
}

#[inline]
fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Passes the header or the block that `rest` starts with, if it is whole, and returns its rows.
pub fn pass(rest: &mut &[u8], is_header: bool) -> Option<u64> {
    let count = |rest: &mut &[u8]| prost::encoding::decode_varint(rest).ok().map(|zigzag| zigzag >> 1);
    let pass_bytes = |rest: &mut &[u8]| count(rest).and_then(|length| rest.split_off(..length as usize).map(drop));
    let mut rows = 0;
    if is_header {
        *rest = rest.strip_prefix(MAGIC)?;
        (0..2 * count(rest)?).try_for_each(|_| pass_bytes(rest))?;
        count(rest)?;
    } else {
        rows = count(rest)?;
        pass_bytes(rest)?;
    }
    rest.split_off(..MARKER_BYTES).map(|_| rows)
}
