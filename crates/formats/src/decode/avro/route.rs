//! Where each value of one version of a schema goes in the columns, worked out once per version.
//!
//! This stands in for apache-avro's resolution, which ignores the aliases of fields, and would
//! read a decimal at the new scale without converting it.

use apache_avro::schema::{RecordField, RecordSchema};
use apache_avro::types::Value;
use apache_avro::{BigDecimal, Schema};
use arrow::datatypes::DataType;

use super::types::AvroSchema;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::time::Epoch;

pub enum Route {
    /// Also for an array, map or record that its column cannot hold.
    Scalar,
    Decimal {
        scale: i64,
    },
    Union(Vec<Route>),
    Array(Box<Route>),
    Map(Box<Route>),
    Record {
        /// For each field that was written, its member, if it has one.
        fields: Vec<Option<(usize, Route)>>,
        /// For members that this version lacks.
        defaults: Vec<(usize, Value, Route)>,
    },
}

#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub written: &'a AvroSchema,
    pub newest: &'a AvroSchema,
}

impl<'a> Versions<'a> {
    pub fn route(self, row: &Column) -> Result<Route, Fault> {
        self.part(&self.written.root, &self.newest.root, row)
    }

    /// `new` is what stands in the place of `old` in the newest version, or else null.
    fn part(self, old: &'a Schema, new: &'a Schema, column: &Column) -> Result<Route, Fault> {
        let mut now = self.newest.branches(new);
        Ok(match (self.written.definition(old), column.data_type()) {
            (Schema::Union(union), _) => {
                Route::Union(union.variants().iter().map(|old| self.part(old, new, column)).collect::<Result<_, _>>()?)
            }
            (Schema::Decimal(decimal), _) => Route::Decimal { scale: decimal.scale as i64 },
            (Schema::Array(old), DataType::List(_)) => {
                let new = now.find_map(|new| if let Schema::Array(new) = new { Some(&*new.items) } else { None });
                Route::Array(self.part(&old.items, new.unwrap_or(&Schema::Null), &column.children()[0])?.into())
            }
            (Schema::Map(old), DataType::Map(..)) => {
                let new = now.find_map(|new| if let Schema::Map(new) = new { Some(&*new.types) } else { None });
                Route::Map(self.part(&old.types, new.unwrap_or(&Schema::Null), &column.children()[1])?.into())
            }
            (Schema::Record(old), DataType::Struct(_)) => {
                let records = now.filter_map(|new| if let Schema::Record(new) = new { Some(new) } else { None });
                let new = records.min_by_key(|new| new.name != old.name);
                self.record(old, new.map_or(&[], |new| &new.fields), column)?
            }
            _ => Route::Scalar,
        })
    }

    fn record(self, old: &'a RecordSchema, new: &'a [RecordField], column: &Column) -> Result<Route, Fault> {
        let members = column.children();
        let mut fields = Vec::new();
        for field in &old.fields {
            let renamed = |new: &&RecordField| new.aliases.contains(&field.name) && !old.lookup.contains_key(&new.name);
            let now = new.iter().find(|new| new.name == field.name).or_else(|| new.iter().find(renamed));
            let route = |member: usize| {
                Ok((member, self.part(&field.schema, now.map_or(&Schema::Null, |now| &now.schema), &members[member])?))
            };
            fields.push(column.find(&now.unwrap_or(field).name).map(route).transpose()?);
        }
        let mut defaults = Vec::new();
        for field in new {
            if let (Some(member), Some(default)) = (column.find(&field.name), &field.default)
                && !default.is_null()
                && !fields.iter().flatten().any(|(written, _)| *written == member)
            {
                let value = Value::try_from(default.clone())
                    .and_then(|value| value.resolve_with_names(&field.schema, &self.newest.names))
                    .map_err(|error| Fault::new(format_args!("its default is invalid: {error}")).under(&field.name))?;
                let route =
                    Self { written: self.newest, ..self }.part(&field.schema, &Schema::Null, &members[member])?;
                defaults.push((member, value, route));
            }
        }
        Ok(Route::Record { fields, defaults })
    }
}

impl Route {
    pub fn push(&self, value: &Value, column: &mut Column) -> Result<(), Fault> {
        match (self, value) {
            (Self::Union(routes), Value::Union(branch, value)) => routes[*branch as usize].push(value, column)?,
            (&Self::Decimal { scale }, Value::Decimal(digits)) => {
                push_decimal(&BigDecimal::new(digits.clone().into(), scale), column)?;
            }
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

fn push_scalar(value: &Value, column: &mut Column) -> Result<(), Fault> {
    match *value {
        Value::Null => {
            column.push_null();
            Ok(())
        }
        Value::Boolean(value) => column.push_bool(value),
        Value::Int(value) | Value::TimeMillis(value) => column.push_integer(value),
        Value::Long(value) | Value::TimeMicros(value) => column.push_integer(value),
        Value::Float(value) => column.push_float(value, &DataType::Float32),
        Value::Double(value) => column.push_float(value, &DataType::Float64),
        Value::Bytes(ref bytes) | Value::Fixed(_, ref bytes) => column.push_bytes(bytes),
        Value::String(ref text) | Value::Enum(_, ref text) => column.push_bytes(text.as_bytes()),
        Value::Uuid(uuid) => column.push_bytes(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes()),
        Value::Duration(duration) => column.push_bytes(&<[u8; 12]>::from(duration)),
        Value::BigDecimal(ref decimal) => push_decimal(decimal, column),
        Value::Date(days) => column.push_time(days.into(), Epoch::Days),
        Value::TimestampMillis(n) | Value::LocalTimestampMillis(n) => column.push_time(n.into(), Epoch::Millis),
        Value::TimestampMicros(n) | Value::LocalTimestampMicros(n) => column.push_time(n.into(), Epoch::Micros),
        Value::TimestampNanos(n) | Value::LocalTimestampNanos(n) => column.push_time(n.into(), Epoch::Nanos),
        Value::Array(_) => Err(column.misfit("[…]", "it is an array")),
        Value::Map(_) => Err(column.misfit("{…}", "it is a map")),
        Value::Record(_) | Value::Union(..) | Value::Decimal(_) => Err(column.misfit("{…}", "it is a record")),
    }
}

fn push_decimal(decimal: &BigDecimal, column: &mut Column) -> Result<(), Fault> {
    // Spelling out a number takes time that grows faster than its length.
    let (digits, scale) = decimal.as_bigint_and_scale();
    if digits.bits() > 3_322 || scale.unsigned_abs() > 1_000 {
        return Err(Fault::new("the decimal has more than 1000 digits"));
    }
    column.push_literal(&decimal.to_plain_string())
}
