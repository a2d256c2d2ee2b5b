//! The Hive types that match a message's fields.

use arrow::datatypes::{DataType, Field, Fields};
use landfall_core::record::schema::{MAX_NESTING, TIMESTAMP, map_of};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use crate::decode::fault::Fault;
use crate::decode::table::distinct;

pub fn is_timestamp(message: &MessageDescriptor) -> bool {
    message.full_name() == "google.protobuf.Timestamp"
}

/// The one field of `Int32Value` and its like, which exist to make a scalar nullable.
pub fn wrapped(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message.get_field(1).filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto")
}

pub fn members(message: &MessageDescriptor, depth: usize) -> Result<Fields, Fault> {
    let members = message.fields().map(|field| {
        let data_type = field_type(&field, depth).map_err(|fault| fault.under(field.name()))?;
        Ok(Field::new(field.name(), data_type, true))
    });
    distinct(members.collect::<Result<_, Fault>>()?)
}

fn field_type(field: &FieldDescriptor, depth: usize) -> Result<DataType, Fault> {
    Ok(match field.kind() {
        Kind::Message(entry) if field.is_map() => map_of(
            field_type(&entry.map_entry_key_field(), depth + 1)?,
            field_type(&entry.map_entry_value_field(), depth + 1)?,
        ),
        kind if field.is_list() => DataType::new_list(value_type(&kind, depth + 1)?, true),
        kind => value_type(&kind, depth)?,
    })
}

fn value_type(kind: &Kind, depth: usize) -> Result<DataType, Fault> {
    if depth > MAX_NESTING {
        return Err(Fault::new(format_args!("it holds itself, or nests more than {MAX_NESTING} deep")));
    }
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
        Kind::Message(message) if let Some(value) = wrapped(message) => field_type(&value, depth)?,
        Kind::Message(message) => DataType::Struct(members(message, depth + 1)?),
    })
}
