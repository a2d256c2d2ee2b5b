//! A primary key as bytes. They are never stored.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use landfall_core::error::{Error, Result};
use landfall_core::record::Timestamp;
use landfall_core::record::schema::{TIMESTAMP, hive_type};
use landfall_core::varint::write_varint;

type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// For each row, bytes that are equal where the values of `columns` are.
///
/// They stay so when a column is widened: integers and decimals of any size agree, and so do FLOAT and DOUBLE, and STRING
/// and BINARY. A store that changes a value, as by cutting a TIMESTAMP to microseconds, must do so on both sides.
pub fn key_bytes(columns: &[ArrayRef]) -> Result<BinaryArray> {
    let encoders = columns.iter().map(encoder).collect::<Result<Vec<_>>>()?;
    let rows = columns.first().map_or(0, |column| column.len());
    let (mut keys, mut key) = (BinaryBuilder::with_capacity(rows, rows * 8), Vec::new());
    for row in 0..rows {
        key.clear();
        for (column, encode) in columns.iter().zip(&encoders) {
            if column.is_valid(row) { encode(row, &mut key) } else { key.push(0) }
        }
        keys.append_value(&key);
    }
    Ok(keys.finish())
}

/// Each value tells its own length, and none starts with 0.
fn encoder(column: &ArrayRef) -> Result<Encoder<'_>> {
    Ok(match *column.data_type() {
        DataType::Boolean => whole(|row| column.as_boolean().value(row).into()),
        DataType::Int8 => whole(|row| column.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => whole(|row| column.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int32 => whole(|row| column.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => whole(|row| column.as_primitive::<Int64Type>().value(row).into()),
        DataType::Date32 => whole(|row| column.as_primitive::<Date32Type>().value(row).into()),
        TIMESTAMP => whole(|row| Timestamp::at(column, row).into()),
        DataType::Float32 => whole(|row| bits(column.as_primitive::<Float32Type>().value(row).into())),
        DataType::Float64 => whole(|row| bits(column.as_primitive::<Float64Type>().value(row))),
        DataType::Decimal128(_, scale) => {
            Box::new(move |row, key| number(column.as_primitive::<Decimal128Type>().value(row), scale.max(0), key))
        }
        DataType::Utf8 => Box::new(|row, key| bytes(column.as_string::<i32>().value(row).as_bytes(), key)),
        DataType::Binary => Box::new(|row, key| bytes(column.as_binary::<i32>().value(row), key)),
        ref other => {
            return Err(Error::setup(format_args!("a primary key cannot have a column of type {}", hive_type(other))));
        }
    })
}

fn whole<'a>(value: impl Fn(usize) -> i128 + 'a) -> Encoder<'a> {
    Box::new(move |row, key| number(value(row), 0, key))
}

/// SQL has one zero.
fn bits(value: f64) -> i128 {
    (value + 0.0).to_bits().into()
}

fn number(mut unscaled: i128, mut scale: i8, key: &mut Vec<u8>) {
    while scale > 0 && unscaled % 10 == 0 {
        (unscaled, scale) = (unscaled / 10, scale - 1);
    }
    key.push(scale as u8 + 1);
    write_varint((unscaled << 1 ^ unscaled >> 127) as u128, key);
}

fn bytes(value: &[u8], key: &mut Vec<u8>) {
    write_varint(value.len() as u128 + 1, key);
    key.extend_from_slice(value);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, Int32Array, StringArray};

    use super::*;

    #[test]
    fn keys_are_equal_where_their_values_are() {
        let narrow: ArrayRef = Arc::new(Int32Array::from(vec![Some(-70), Some(0), None]));
        let wide = Decimal128Array::from(vec![Some(-7000), Some(0), None]).with_precision_and_scale(20, 2).unwrap();
        assert_eq!(key_bytes(&[narrow]).unwrap(), key_bytes(&[Arc::new(wide)]).unwrap());

        let texts = |texts: [Option<&str>; 4]| Arc::new(StringArray::from(texts.to_vec())) as ArrayRef;
        let columns = [texts([Some("ab"), Some("a"), Some(""), None]), texts([Some(""), Some("b"), None, Some("")])];
        let keys = key_bytes(&columns).unwrap();
        assert_eq!(std::collections::BTreeSet::from_iter(keys.iter()).len(), 4);
    }
}
