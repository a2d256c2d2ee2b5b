//! The field that a bolt reads, and the one that it adds.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use landfall_core::error::{Error, Result};
use landfall_core::record::{FieldSource, Rows};

/// An input field that is known to be a STRING.
pub struct TextField(pub FieldSource);

impl TextField {
    pub fn find(name: &str, input: &Schema) -> Result<Self> {
        match FieldSource::find(name, input)? {
            (source, field) if field.data_type() == &DataType::Utf8 => Ok(Self(source)),
            _ => Err(Error::setup(format_args!("`{name}` is not a STRING"))),
        }
    }

    pub fn values(&self, rows: &Rows) -> Result<StringArray> {
        Ok(self.0.values(rows)?.as_string().clone())
    }
}

/// A field that a bolt adds after those of its input.
pub struct NewField {
    pub schema: SchemaRef,
}

impl NewField {
    pub fn plan(name: &str, data_type: DataType, input: &Schema) -> Result<Self> {
        if FieldSource::find(name, input).is_ok() {
            return Err(Error::setup(format_args!("there is a field `{name}` already; choose another name")));
        }
        let mut fields = input.fields().to_vec();
        fields.push(Arc::new(Field::new(name, data_type, true)));
        Ok(Self { schema: Arc::new(Schema::new(fields)) })
    }

    pub fn append(&self, rows: &Rows, values: ArrayRef) -> Result<Rows> {
        let mut columns = rows.columns.columns().to_vec();
        columns.push(values);
        rows.with_columns(self.schema.clone(), columns)
    }
}
