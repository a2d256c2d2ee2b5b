//! Where each value of one version of a schema goes in the columns.

use apache_avro::BigDecimal;
use apache_avro::types::Value;
use arrow::datatypes::DataType;

use super::types::AvroSchema;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::logical::Logical;
use crate::decode::time::Epoch;

/// A schema that records were written with.
pub struct Version {
    pub schema: AvroSchema,
    pub route: Route,
}

pub enum Route {
    /// Also for an array, map or record that its column cannot hold.
    Scalar,
    /// A time. A numeric column holds it in the newest version's unit, so that it does not mix several.
    Count {
        written: Logical,
        wanted: Option<Epoch>,
    },
    Decimal {
        scale: i64,
    },
    VariableDecimal,
    Union(Vec<Route>),
    Array(Box<Route>),
    Map(Box<Route>),
    Record {
        /// For each field that was written, its member, if it has one.
        fields: Vec<Option<(usize, Route)>>,
        /// For members that this version lacks.
        defaults: Vec<(usize, Value, Route)>,
    },
    /// Into the member that is named after the record's type. The others are null.
    Alternative(usize, Box<Route>),
    /// Why a record that takes this branch is rejected.
    Unfit(String),
}

impl Route {
    pub fn push(&self, value: &Value, column: &mut Column) -> Result<(), Fault> {
        match (self, value) {
            (Self::Union(routes), Value::Union(branch, value)) => routes[*branch as usize].push(value, column)?,
            (&Self::Decimal { scale }, Value::Decimal(digits)) => {
                column.push_decimal(&BigDecimal::new(digits.clone().into(), scale))?;
            }
            (&Self::Decimal { scale }, Value::Bytes(bytes)) => column.push_unscaled(bytes, scale)?,
            (Self::VariableDecimal, Value::Record(fields))
                if let [(_, Value::Int(scale)), (_, Value::Bytes(bytes))] = &fields[..] =>
            {
                column.push_unscaled(bytes, (*scale).into())?;
            }
            (&Self::Count { written, wanted }, _) if let Some(count) = count(value) => {
                column.push_count(count, written, wanted)?;
            }
            (Self::Alternative(member, route), _) => {
                column.member(*member, |member| route.push(value, member))?;
                column.end_struct();
            }
            (Self::Unfit(reason), _) => return Err(Fault::new(reason)),
            (Self::Array(route), Value::Array(items)) => {
                items.iter().try_for_each(|value| column.item(|item| route.push(value, item)))?;
                column.end_array();
            }
            (Self::Map(route), Value::Map(entries)) => {
                // A replay must give the same row, and a hash map's order is random.
                let mut entries = Vec::from_iter(entries);
                entries.sort_unstable_by_key(|(key, _)| *key);
                entries.iter().try_for_each(|(key, value)| column.entry(key, |entry| route.push(value, entry)))?;
                column.end_map(&mut Vec::new())?;
            }
            (Self::Record { fields, defaults }, Value::Record(values)) => {
                for (field, (_, value)) in fields.iter().zip(values) {
                    if let Some((member, route)) = field {
                        column.member(*member, |member| route.push(value, member))?;
                    }
                }
                for (member, value, route) in defaults {
                    column.member(*member, |member| route.push(value, member))?;
                }
                column.end_struct();
            }
            _ => push_scalar(value, column)?,
        }
        Ok(())
    }
}

fn count(value: &Value) -> Option<i64> {
    match *value {
        Value::Int(count) | Value::Date(count) | Value::TimeMillis(count) => Some(count.into()),
        Value::Long(count)
        | Value::TimeMicros(count)
        | Value::TimestampMillis(count)
        | Value::TimestampMicros(count)
        | Value::TimestampNanos(count)
        | Value::LocalTimestampMillis(count)
        | Value::LocalTimestampMicros(count)
        | Value::LocalTimestampNanos(count) => Some(count),
        _ => None,
    }
}

fn push_scalar(value: &Value, column: &mut Column) -> Result<(), Fault> {
    match *value {
        Value::Null => {
            column.push_null();
            Ok(())
        }
        Value::Boolean(value) => column.push_bool(value),
        _ if let Some(count) = count(value) => column.push_integer(count),
        Value::Float(value) => column.push_float(value, &DataType::Float32),
        Value::Double(value) => column.push_float(value, &DataType::Float64),
        Value::Bytes(ref bytes) | Value::Fixed(_, ref bytes) => column.push_opaque(bytes),
        Value::String(ref text) | Value::Enum(_, ref text) => column.push_bytes(text.as_bytes()),
        Value::Uuid(uuid) => column.push_bytes(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes()),
        Value::Duration(duration) => column.push_bytes(&<[u8; 12]>::from(duration)),
        Value::BigDecimal(ref decimal) => column.push_decimal(decimal),
        Value::Array(_) => Err(column.misfit("[…]", "it is an array")),
        Value::Map(_) => Err(column.misfit("{…}", "it is a map")),
        _ => Err(column.misfit("{…}", "it is a record")),
    }
}
