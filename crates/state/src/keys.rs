//! Values of any plain type as bytes that are equal, and sort, as the values do.
//!
//! These are Arrow's row format, and they are stored. A test fails if a new Arrow spells them otherwise.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::hive_type;

/// What a lone text is abridged to if it is null. It is no UTF-8.
const NULL_TEXT: &[u8] = &[0xff];

pub struct Keys {
    schema: SchemaRef,
    converter: RowConverter,
}

impl Keys {
    pub fn new(fields: Vec<Field>) -> Result<Self> {
        let converter =
            RowConverter::new(fields.iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
        Ok(Self { schema: Arc::new(Schema::new(fields)), converter })
    }

    pub fn check(data_type: &DataType) -> Result<()> {
        (!data_type.is_nested()).then_some(()).ok_or_else(|| {
            Error::setup(format_args!(
                "expected a single value, but this is of type {}",
                hive_type(data_type).to_uppercase()
            ))
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn len(&self) -> usize {
        self.schema.fields().len()
    }

    pub fn encode(&self, columns: &[ArrayRef], rows: usize) -> Result<BinaryArray> {
        if columns.is_empty() {
            return Ok(BinaryArray::from_iter_values(std::iter::repeat_n([], rows)));
        }
        Ok(self.converter.convert_columns(&Vec::from_iter(columns.iter().map(with_one_zero)))?.try_into_binary()?)
    }

    /// Bytes that tell keys apart, and are never stored. A lone text stands for itself, which spares encoding each row.
    pub fn abridge(&self, columns: &[ArrayRef], rows: usize) -> Result<BinaryArray> {
        if !self.is_lone_text() {
            return self.encode(columns, rows);
        }
        let texts = BinaryArray::from(columns[0].as_string::<i32>().clone());
        Ok(match texts.null_count() {
            0 => texts,
            _ => BinaryArray::from_iter_values(texts.iter().map(|text| text.unwrap_or(NULL_TEXT))),
        })
    }

    pub fn encode_abridged<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Result<BinaryArray> {
        if !self.is_lone_text() {
            return Ok(BinaryArray::from_iter_values(keys));
        }
        let texts = StringArray::try_from_binary(keys.map(|key| (key != NULL_TEXT).then_some(key)).collect())?;
        let rows = texts.len();
        self.encode(&[Arc::new(texts)], rows)
    }

    fn is_lone_text(&self) -> bool {
        matches!(&self.schema.fields()[..], [field] if *field.data_type() == DataType::Utf8)
    }

    pub fn decode<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        Ok(self.converter.convert_rows(keys.map(|key| parser.parse(key)))?)
    }
}

/// The format tells -0.0 from 0.0, and SQL does not.
fn with_one_zero(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => {
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| value + 0.0))
        }
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0))
        }
        _ => values.clone(),
    }
}
