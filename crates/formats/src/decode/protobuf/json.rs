//! Messages as JSON: written for a STRING column, and read as samples in a trial.

use std::collections::HashMap;

use apache_avro::BigDecimal;
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use serde_json::Value as Json;

use super::{editions, types};
use crate::decode::fault::Fault;
use crate::decode::json_text::JsonText;
use crate::decode::time::Epoch;

/// `kind` is that of the value's field. Parsing has bounded the depth.
pub fn write(kind: &Kind, value: &Value, json: &mut JsonText) -> Result<(), Fault> {
    match (value, kind) {
        (Value::List(items), _) => json.array(|json| items.iter().try_for_each(|item| write(kind, item, json))),
        (Value::Map(entries), Kind::Message(entry)) => json.object(|json| {
            let kind = entry.map_entry_value_field().kind();
            sorted(entries).try_for_each(|(key, value)| json.key(&key).and_then(|()| write(&kind, value, json)))
        }),
        (Value::Message(message), _) => write_message(message, json),
        (Value::EnumNumber(_), Kind::Enum(names)) if names.full_name() == "google.protobuf.NullValue" => {
            json.literal("null")
        }
        (&Value::EnumNumber(number), Kind::Enum(names)) if let Some(known) = names.get_value(number) => {
            json.text(known.name())
        }
        (Value::Bool(value), _) => json.literal(value),
        (Value::I32(number) | Value::EnumNumber(number), _) => json.literal(number),
        (Value::I64(number), _) => json.literal(number),
        (Value::U32(number), _) => json.literal(number),
        (Value::U64(number), _) => json.literal(number),
        (&Value::F32(number), _) => json.float(number),
        (&Value::F64(number), _) => json.float(number),
        (Value::String(text), _) => json.text(text),
        (Value::Bytes(bytes), _) => json.bytes(bytes),
        (Value::Map(_), _) => json.literal("null"),
    }
}

pub fn write_message(message: &DynamicMessage, json: &mut JsonText) -> Result<(), Fault> {
    let descriptor = message.descriptor();
    let mut present = descriptor.fields().filter(|field| message.has_field(field) || !editions::has_presence(field));
    if types::is_timestamp(&descriptor) {
        json.time(nanos(message), Epoch::Nanos)
    } else if types::is_decimal(&descriptor) {
        json.decimal(&unscaled(message)?)
    } else if types::is_json(&descriptor) || types::wrapped(&descriptor).is_some() {
        match present.next().map(|only| (only.kind(), message.get_field(&only))) {
            // A `Struct` holds every number as a double, and a whole one was most likely written without a point.
            Some((_, value)) if let Some(whole) = value.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 1e15) => {
                json.literal(whole)
            }
            Some((kind, value)) => write(&kind, &value, json),
            None => json.literal("null"),
        }
    } else {
        json.object(|json| {
            present.try_for_each(|field| {
                json.key(field.name()).and_then(|()| write(&field.kind(), &message.get_field(&field), json))
            })
        })
    }
}

/// A replay must give the same row, and a hash map's order is random.
fn sorted(entries: &HashMap<MapKey, Value>) -> impl Iterator<Item = (String, &Value)> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries.into_iter().map(|(key, value)| (spell(key), value))
}

fn spell(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}

/// Of a `Timestamp`, since 1970.
fn nanos(time: &DynamicMessage) -> i128 {
    let seconds = time.get_field_by_number(1).and_then(|seconds| seconds.as_i64()).unwrap_or(0);
    let nanos = time.get_field_by_number(2).and_then(|nanos| nanos.as_i32()).unwrap_or(0);
    types::nanos(seconds, nanos.into())
}

/// The number in Confluent's `Decimal`.
fn unscaled(decimal: &DynamicMessage) -> Result<BigDecimal, Fault> {
    let bytes = decimal.get_field_by_number(1).and_then(|bytes| bytes.as_bytes().cloned()).unwrap_or_default();
    let scale = decimal.get_field_by_number(3).and_then(|scale| scale.as_i32()).unwrap_or(0);
    types::decimal(&bytes, scale.into())
}

/// Turns Protobuf's own JSON into the plain kind: it names fields in camel case, and leaves out those that are zero.
pub fn make_plain(message: &MessageDescriptor, sample: &mut Json) -> Result<(), Fault> {
    let Some(members) = sample.as_object_mut().filter(|_| !types::is_json(message)) else { return Ok(()) };
    for (key, mut value) in std::mem::take(members) {
        let field = message.get_field_by_name(&key).or_else(|| message.get_field_by_json_name(&key));
        let field =
            field.ok_or_else(|| Fault::new(format_args!("`{}` has no such field", message.name())).under(&key))?;
        let (kind, inner) = match (field.kind(), &mut value) {
            (Kind::Message(entry), Json::Object(entries)) if field.is_map() => {
                (entry.map_entry_value_field().kind(), Vec::from_iter(entries.values_mut()))
            }
            (kind, Json::Array(items)) => (kind, Vec::from_iter(items)),
            (kind, only) => (kind, vec![only]),
        };
        if let Kind::Message(message) = kind {
            inner.into_iter().try_for_each(|inner| make_plain(&message, inner)).map_err(|fault| fault.under(&key))?;
        }
        members.insert(field.name().to_owned(), value);
    }
    for field in message.fields().filter(|field| !editions::has_presence(field)) {
        let mut zero = JsonText::default();
        write(&field.kind(), &Value::default_value_for_field(&field), &mut zero)?;
        members.entry(field.name()).or_insert(serde_json::from_str(&zero.0).map_err(Fault::new)?);
    }
    Ok(())
}
