//! The Hive types that match a message's fields.

use apache_avro::{BigDecimal, Decimal};
use arrow::datatypes::{DataType, Field, Fields};
use landfall_core::record::schema::{MAX_NESTING, TIMESTAMP, map_of};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use crate::decode::fault::Fault;
use crate::decode::merge::Tally;
use crate::decode::table::distinct;
use crate::decode::time::Epoch;

pub fn is_timestamp(message: &MessageDescriptor) -> bool {
    message.full_name() == "google.protobuf.Timestamp"
}

/// Of a `Timestamp` with these fields, since 1970.
pub fn nanos(seconds: i64, nanos: i64) -> i128 {
    i128::from(seconds) * Epoch::Seconds.nanos() + i128::from(nanos)
}

pub fn decimal(unscaled: &[u8], scale: i64) -> Result<BigDecimal, Fault> {
    Ok(BigDecimal::new(Decimal::new(unscaled).map_err(Fault::new)?.into(), scale))
}

/// Its field 1 is the unscaled number, and 3 its scale.
pub fn is_decimal(message: &MessageDescriptor) -> bool {
    message.full_name() == "confluent.type.Decimal"
}

/// `Struct`, `Value` and `ListValue`, which stand for JSON.
pub fn is_json(message: &MessageDescriptor) -> bool {
    matches!(message.full_name().strip_prefix("google.protobuf."), Some("Struct" | "Value" | "ListValue"))
}

/// The one field of `Int32Value` and its like, which exist to make a scalar nullable.
pub fn wrapped(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message.get_field(1).filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto")
}

pub fn columns(message: &MessageDescriptor) -> Result<Fields, Fault> {
    Columns::default().members(message, 0)
}

#[derive(Default)]
struct Columns {
    /// The messages that enclose the present field.
    open: Vec<MessageDescriptor>,
    tally: Tally,
}

impl Columns {
    fn members(&mut self, message: &MessageDescriptor, depth: usize) -> Result<Fields, Fault> {
        self.open.push(message.clone());
        let members = message.fields().map(|field| {
            let data_type = self.field_type(&field, depth).map_err(|fault| fault.under(field.name()))?;
            Ok(Field::new(field.name(), data_type, true))
        });
        let members = members.collect::<Result<_, Fault>>();
        self.open.pop();
        distinct(members?)
    }

    /// A STRING takes any value as JSON, so it serves wherever no other type does.
    fn field_type(&mut self, field: &FieldDescriptor, depth: usize) -> Result<DataType, Fault> {
        self.tally.count()?;
        let value = match field.kind() {
            Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
            kind => kind,
        };
        let is_nested = field.is_list() || field.is_map() || value.as_message().is_some();
        Ok(match field.kind() {
            _ if is_nested && depth + 2 > MAX_NESTING => DataType::Utf8,
            _ if value.as_message().is_some_and(|message| self.open.contains(message)) => DataType::Utf8,
            Kind::Message(entry) if field.is_map() => map_of(
                self.value_type(&entry.map_entry_key_field().kind(), depth)?,
                self.value_type(&value, depth + 1)?,
            ),
            _ if field.is_list() => DataType::new_list(self.value_type(&value, depth + 1)?, true),
            _ => self.value_type(&value, depth)?,
        })
    }

    fn value_type(&mut self, kind: &Kind, depth: usize) -> Result<DataType, Fault> {
        Ok(match kind {
            Kind::Bool => DataType::Boolean,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => DataType::Int32,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => DataType::Int64,
            Kind::Uint64 | Kind::Fixed64 => DataType::Decimal128(20, 0),
            Kind::Float => DataType::Float32,
            Kind::Double => DataType::Float64,
            Kind::String | Kind::Enum(_) => DataType::Utf8,
            Kind::Bytes => DataType::Binary,
            Kind::Message(message) if is_timestamp(message) => TIMESTAMP,
            Kind::Message(message) if is_json(message) || is_decimal(message) || message.fields().len() == 0 => {
                DataType::Utf8
            }
            Kind::Message(message) if let Some(value) = wrapped(message) => self.value_type(&value.kind(), depth)?,
            Kind::Message(message) => DataType::Struct(self.members(message, depth + 1)?),
        })
    }
}
