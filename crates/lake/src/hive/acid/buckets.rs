//! Which bucket a row belongs to. Hive skips the other buckets when a query names a value, so this
//! must agree with it to the bit, oddities included.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, Field, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, Schema,
};
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::column_type;

use crate::hive::metastore::{Buckets, Table};

/// A row's identity has twelve bits for its bucket.
pub const MOST_BUCKETS: i32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    /// Java's `hashCode`, for tables from before Hive 3.
    One,
    Two,
}

/// The hash of a value that is not null.
type Hash = fn(&ArrayRef, usize, Version) -> i32;

pub struct Bucketing {
    version: Version,
    count: i32,
    /// Each with its index among the table's columns.
    hashes: Vec<(usize, Hash)>,
}

impl Bucketing {
    pub fn new(
        table: &Table,
        Buckets { columns: names, count, is_sorted }: &Buckets,
        columns: &Schema,
    ) -> Result<Self> {
        if *is_sorted {
            return Err(Error::setup("its buckets are SORTED BY, and a stream's rows are not in order"));
        }
        if !(1..=MOST_BUCKETS).contains(count) {
            return Err(Error::setup(format_args!("there can be 1 to {MOST_BUCKETS} buckets, not {count}")));
        }
        let hash = |name: &String| {
            let index = columns.fields().iter().position(|column| column.name().eq_ignore_ascii_case(name));
            let index =
                index.ok_or_else(|| Error::setup(format_args!("`{name}` is no column, or is a partition key")))?;
            Ok((index, hash_of(columns.field(index))?))
        };
        let version = if table.has_parameter("bucketing_version", "2") { Version::Two } else { Version::One };
        Ok(Self { version, count: *count, hashes: names.iter().map(hash).collect::<Result<_>>()? })
    }

    /// For rows that have the table's columns.
    pub fn buckets(&self, rows: &RecordBatch) -> Vec<u16> {
        let bucket = |row| (self.hash(rows, row) & i32::MAX) % self.count;
        (0..rows.num_rows()).map(|row| bucket(row) as u16).collect()
    }

    fn hash(&self, rows: &RecordBatch, row: usize) -> i32 {
        polynomial(
            0,
            self.hashes.iter().map(|(index, hash)| {
                let column = rows.column(*index);
                if column.is_null(row) { 0 } else { hash(column, row, self.version) }
            }),
        )
    }
}

fn hash_of(column: &Field) -> Result<Hash> {
    let hive_type = column_type(column);
    Ok(match column.data_type() {
        DataType::Boolean => |values, row, _| values.as_boolean().value(row).into(),
        DataType::Int8 => |values, row, _| values.as_primitive::<Int8Type>().value(row).into(),
        DataType::Int16 => |values, row, version| {
            let value = values.as_primitive::<Int16Type>().value(row);
            if version == Version::One { value.into() } else { murmur3(&value.to_be_bytes()) }
        },
        DataType::Int32 => |values, row, version| int(values.as_primitive::<Int32Type>().value(row), version),
        DataType::Date32 => |values, row, version| int(values.as_primitive::<Date32Type>().value(row), version),
        DataType::Int64 => |values, row, version| long(values.as_primitive::<Int64Type>().value(row), version),
        // Version 2 takes the bits for a number, and hashes the float nearest to that.
        DataType::Float32 => |values, row, version| {
            let value = values.as_primitive::<Float32Type>().value(row);
            let bits = if value.is_nan() { 0x7fc0_0000 } else { value.to_bits() as i32 };
            if version == Version::One { bits } else { murmur3(&(bits as f32).to_be_bytes()) }
        },
        DataType::Float64 => |values, row, version| {
            let value = values.as_primitive::<Float64Type>().value(row);
            let bits = if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() as i64 };
            if version == Version::One { long(bits, version) } else { murmur3(&(bits as f64).to_be_bytes()) }
        },
        DataType::Utf8 if hive_type.starts_with("char") => {
            |values, row, version| text(values.as_string::<i32>().value(row).trim_end_matches(' '), 1, version)
        }
        DataType::Utf8 if hive_type.starts_with("varchar") => {
            |values, row, version| text(values.as_string::<i32>().value(row), 1, version)
        }
        DataType::Utf8 => |values, row, version| text(values.as_string::<i32>().value(row), 0, version),
        _ => {
            return Err(Error::setup(format_args!(
                "rows cannot be bucketed by `{} {hive_type}`, whose hash depends on Java's own objects; \
                 use a column of text, whole numbers, floats, booleans or dates",
                column.name()
            )));
        }
    })
}

fn int(value: i32, version: Version) -> i32 {
    if version == Version::One { value } else { murmur3(&value.to_be_bytes()) }
}

fn long(value: i64, version: Version) -> i32 {
    if version == Version::One { (value >> 32 ^ value) as i32 } else { murmur3(&value.to_be_bytes()) }
}

fn text(value: &str, start: i32, version: Version) -> i32 {
    if version == Version::One { polynomial(start, value.bytes().map(signed)) } else { murmur3(value.as_bytes()) }
}

fn signed(byte: u8) -> i32 {
    (byte as i8).into()
}

fn polynomial(start: i32, terms: impl Iterator<Item = i32>) -> i32 {
    terms.fold(start, |hash, term| hash.wrapping_mul(31).wrapping_add(term))
}

/// Murmur3 with Hive's seed. Unlike any crate's, it takes the last few bytes as signed.
fn murmur3(bytes: &[u8]) -> i32 {
    let mix = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(104_729, |hash: u32, word| {
        (hash ^ mix(u32::from_le_bytes(*word))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= mix(tail.iter().zip([0, 8, 16]).fold(0, |word, (&byte, shift)| word ^ signed(byte) << shift) as u32);
    hash ^= bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;
    use arrow::compute::cast;
    use landfall_core::record::schema::parse_column;

    use super::*;

    #[test]
    fn hashes_are_those_of_hive() {
        for (hive_type, value, expected) in [
            ("smallint", "-32768", [-32768, 1_342_976_838]),
            ("int", "300000", [300_000, -678_663_480]),
            ("bigint", "300000000000", [-647_710_651, -888_935_297]),
            ("float", "12.34", [1_095_069_860, -381_747_602]),
            ("double", "12.34", [986_311_098, -2_070_733_568]),
            ("string", "", [0, -965_378_730]),
            ("string", "café", [94_414_350, 1_332_717_960]),
            ("varchar(20)", "test string", [-189_841_218, -138_301_454]),
            ("char(20)", "test string  ", [-189_841_218, -138_301_454]),
            ("date", "2015-11-19", [16_758, 8_542_395]),
        ] {
            let column = parse_column("x", hive_type).unwrap();
            let values = cast(&StringArray::from(vec![value]), column.data_type()).unwrap();
            let hashes = [Version::One, Version::Two].map(|version| hash_of(&column).unwrap()(&values, 0, version));
            assert_eq!(hashes, expected, "{hive_type} {value}");
        }
    }
}
