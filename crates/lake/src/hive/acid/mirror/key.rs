//! The primary key of a stored row, spelled as that of a change.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type, Schema};
use chrono::NaiveDateTime;
use landfall_api::changes::key_bytes;
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::{TIMESTAMP, column_type};
use landfall_core::record::{Rows, Timestamp};

use super::bucket_file::column;
use crate::hive::acid::table::AcidTable;
use crate::hive::partition_name::DEFAULT_PARTITION;

pub struct StoredKey {
    /// Those that are in the files.
    pub columns: Vec<FieldRef>,
    parts: Vec<Part>,
}

enum Part {
    /// With its index among the `columns`. Hive pads a CHAR with spaces, so they do not count in one.
    Column { index: usize, field: usize, is_padded: bool },
    /// A FLOAT or DOUBLE that a field of whole numbers fills, with its index among the `columns`.
    WholeFloat(usize),
    /// With its index among the partition keys, and the type of its field.
    PartitionKey(usize, DataType),
}

impl StoredKey {
    /// `key` are indices among the sink's `fields`. It fails if the table cannot be a mirror.
    pub fn new(table: &AcidTable, fields: &Schema, key: &[usize]) -> Result<Self> {
        if !table.format.is_full_acid() {
            return Err(Error::setup(
                "it is insert-only, so its rows cannot be updated or deleted. Write a full-ACID table, or set \
                 `insert_only = true` to keep the log of changes in this one",
            ));
        }
        let (mut columns, mut parts, stored) = (Vec::new(), Vec::new(), &table.mapping.schema);
        let partition_fields = table.partitioning.as_ref().map_or(&[][..], |partitioning| partitioning.fields());
        for &field in key {
            if let Some(index) = (0..stored.fields().len()).find(|&index| table.mapping.field_of(index) == Some(field))
            {
                let is_padded = column_type(stored.field(index)).starts_with("char(");
                if fields.field(field).data_type().is_integer() && stored.field(index).data_type().is_floating() {
                    parts.push(Part::WholeFloat(columns.len()));
                } else {
                    parts.push(Part::Column { index: columns.len(), field, is_padded });
                }
                columns.push(column(table, index));
            } else if let Some(index) = partition_fields.iter().position(|&own| own == field) {
                parts.push(Part::PartitionKey(index, fields.field(field).data_type().clone()));
            } else {
                return Err(Error::setup(format_args!(
                    "it has no column for `{}`, which is in the primary key",
                    fields.field(field).name()
                )));
            }
        }
        Ok(Self { columns, parts })
    }

    /// The changes, without what the table would not tell apart in their keys.
    pub fn normalize(&self, rows: &Rows) -> Result<Rows> {
        let mut columns = rows.columns.columns().to_vec();
        for part in &self.parts {
            if let &Part::Column { field, is_padded: true, .. } = part {
                columns[field] = unpadded(&columns[field]);
            }
        }
        rows.with_columns(rows.columns.schema(), columns)
    }

    /// The keys of so many `rows` in the partition with these values. `stored` are their [`Self::columns`].
    pub fn bytes(&self, stored: &[ArrayRef], partition: &[String], rows: usize) -> Result<BinaryArray> {
        let values = |part: &Part| match *part {
            Part::Column { index, is_padded: true, .. } => Ok(unpadded(&stored[index])),
            Part::Column { index, .. } => Ok(stored[index].clone()),
            Part::WholeFloat(index) => whole_numbers(&stored[index]),
            Part::PartitionKey(index, ref data_type) => {
                let value = parse(partition.get(index).map_or("", String::as_str), data_type)?;
                Ok(take(&value, &UInt32Array::from_value(0, rows), None)?)
            }
        };
        key_bytes(&self.parts.iter().map(values).collect::<Result<Vec<_>>>()?)
    }
}

fn unpadded(texts: &ArrayRef) -> ArrayRef {
    Arc::new(StringArray::from_iter(texts.as_string::<i32>().iter().map(|text| Some(text?.trim_end_matches(' ')))))
}

/// A value with a fraction is no change's key, and becomes null.
fn whole_numbers(floats: &ArrayRef) -> Result<ArrayRef> {
    let doubles = cast(floats, &DataType::Float64)?;
    let whole = |value: f64| (value.fract() == 0.0).then_some(value as i64);
    Ok(Arc::new(doubles.as_primitive::<Float64Type>().unary_opt::<_, Int64Type>(whole)))
}

/// No key is null, so the default partition holds the empty text. A value that no field can have becomes null.
fn parse(value: &str, data_type: &DataType) -> Result<ArrayRef> {
    if *data_type == TIMESTAMP {
        return Ok(Timestamp::column([value.replace(' ', "T").parse::<NaiveDateTime>().ok().map(Timestamp::from)]));
    }
    Ok(cast(&StringArray::from(vec![if value == DEFAULT_PARTITION { "" } else { value }]), data_type)?)
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float32Array, Int16Array};

    use super::*;

    #[test]
    fn a_whole_number_finds_its_row_in_a_column_of_floats() {
        let key = StoredKey { columns: Vec::new(), parts: vec![Part::WholeFloat(0)] };
        let stored: ArrayRef = Arc::new(Float32Array::from(vec![-7.0, 0.0, 1.5]));
        let changed: ArrayRef = Arc::new(Int16Array::from(vec![Some(-7), Some(0), None]));
        assert_eq!(key.bytes(&[stored], &[], 3).unwrap(), key_bytes(&[changed]).unwrap());
    }
}
