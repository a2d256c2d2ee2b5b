//! Rows as JSON objects. Binary values are base64, and every field is written, null or not.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, BinaryArray, StringArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use arrow::error::ArrowError;
use arrow_json::writer::{Encoder as ValueEncoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::Result;
use landfall_core::record::schema::TIMESTAMP;
use landfall_core::record::{Rows, Timestamp};

use super::Encoder;

fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(AsInHive))
}

pub fn encoding<T>(rows: &Rows, work: impl FnOnce(Encoder<'_>) -> T) -> Result<T> {
    let objects = StructArray::from(rows.columns.clone());
    let (field, options) = (field_of(&objects), options());
    let mut encoder = make_encoder(&field, &objects, &options)?;
    Ok(work(Box::new(|row, out| encoder.encode(row, out))))
}

/// Each value as JSON text.
pub fn texts(values: &dyn Array) -> Result<StringArray> {
    let (field, options) = (field_of(values), options());
    let mut encoder = make_encoder(&field, values, &options)?;
    let texts = (0..values.len()).map(|row| {
        let mut text = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text)).map(|()| text)
    });
    Ok(StringArray::try_from_binary(texts.collect::<BinaryArray>())?)
}

/// Calls `work` with an encoder of values that are not null. As in Spark, a map keeps its nulls and a struct does not.
pub fn without_null_members<T>(values: &dyn Array, work: impl FnOnce(Encoder<'_>) -> T) -> Result<T> {
    let (field, options) = (field_of(values), options().with_explicit_nulls(false));
    let mut encoder = make_encoder(&field, values, &options)?;
    Ok(work(Box::new(|row, out| encoder.encode(row, out))))
}

fn field_of(values: &dyn Array) -> FieldRef {
    Arc::new(Field::new("", values.data_type().clone(), true))
}

/// Where Arrow differs: it writes bytes as hex and NaN as null, and knows neither our timestamps nor maps whose keys are
/// not strings.
#[derive(Debug)]
struct AsInHive;

struct FromFn<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> ValueEncoder for FromFn<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        (self.0)(row, out);
    }
}

impl EncoderFactory for AsInHive {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn ValueEncoder> = match array.data_type() {
            DataType::Binary => Box::new(FromFn(|row: usize, out: &mut Vec<u8>| {
                out.extend(format!("\"{}\"", BASE64_STANDARD.encode(array.as_binary::<i32>().value(row))).bytes());
            })),
            &TIMESTAMP => Box::new(FromFn(|row: usize, out: &mut Vec<u8>| {
                _ = write!(out, "\"{:?}\"", Timestamp::at(array, row).time());
            })),
            DataType::Float32 | DataType::Float64 => {
                static PLAIN: LazyLock<EncoderOptions> = LazyLock::new(EncoderOptions::default);
                let mut finite = make_encoder(field, array, &PLAIN)?;
                let numbers = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
                Box::new(FromFn(move |row: usize, out: &mut Vec<u8>| match numbers.value(row) {
                    f64::INFINITY => out.extend(b"\"Infinity\""),
                    f64::NEG_INFINITY => out.extend(b"\"-Infinity\""),
                    number if number.is_nan() => out.extend(b"\"NaN\""),
                    _ => finite.encode(row, out),
                }))
            }
            DataType::Map(..) if array.as_map().key_type() != &DataType::Utf8 || !options.explicit_nulls() => {
                let maps = array.as_map();
                let mut keys = make_encoder(field, maps.keys(), options)?;
                let mut values = make_encoder(field, maps.values(), options)?;
                Box::new(FromFn(move |row: usize, out: &mut Vec<u8>| {
                    let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
                    out.push(b'{');
                    for entry in entries.clone() {
                        out.extend((entry > entries.start).then_some(b','));
                        let start = out.len();
                        keys.encode(entry, out);
                        if out[start] != b'"' {
                            out.insert(start, b'"');
                            out.push(b'"');
                        }
                        out.push(b':');
                        if values.is_null(entry) { out.extend(b"null") } else { values.encode(entry, out) }
                    }
                    out.push(b'}');
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, BinaryBuilder, Float32Array, Int32Builder, MapBuilder};

    use super::*;

    #[test]
    fn numbers_that_are_not_finite_are_spelled_out() {
        let floats: ArrayRef = Arc::new(Float32Array::from(vec![0.1, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]));
        assert_eq!(
            texts(&floats).unwrap(),
            StringArray::from(vec!["0.1", r#""NaN""#, r#""Infinity""#, r#""-Infinity""#])
        );
        assert_eq!(
            super::super::as_text(&floats).unwrap(),
            StringArray::from(vec!["0.1", "NaN", "Infinity", "-Infinity"])
        );
    }

    #[test]
    fn values_are_spelled_as_documented() {
        let items = ["TRUE AS ok", "1e7 AS d", "TIMESTAMP '2024-02-29 13:05:09.25' AS ts"];
        let rows = landfall_expr::testing::select(&items, &landfall_expr::testing::texts(&[None]));
        for values in rows.columns.columns() {
            let (text, json) = (super::super::as_text(values).unwrap(), texts(values).unwrap());
            let cells = format!("| `{}` | `{}` |", text.value(0), json.value(0));
            assert!(include_str!("../../../../docs/reference/formats.md").contains(&cells), "{cells}");
        }
    }

    #[test]
    fn bytes_are_base64_and_any_key_is_a_string() {
        let mut maps = MapBuilder::new(None, Int32Builder::new(), BinaryBuilder::new());
        maps.keys().append_slice(&[1, -2]);
        maps.values().extend([Some(b"\xff\x00"), None]);
        maps.append(true).unwrap();
        maps.append(false).unwrap();
        assert_eq!(texts(&maps.finish()).unwrap(), StringArray::from(vec![Some(r#"{"1":"/wA=","-2":null}"#), None]));
    }
}
