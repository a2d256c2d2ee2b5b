//! Avro files with Iceberg's attributes in their schemas.

use std::collections::HashMap;

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Reader, Schema, Writer};
use landfall_core::error::{Error, Result};
use landfall_core::token;
use serde_json::{Value as Json, json};

pub fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub fn required(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

pub fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

pub fn list(element_id: i32, element: impl Into<Json>) -> Json {
    json!({"type": "array", "items": element.into(), "element-id": element_id})
}

pub fn values<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of an [`optional`] field.
pub fn maybe(value: Option<Value>) -> Value {
    value.map_or(Value::Union(0, Value::Null.into()), |value| Value::Union(1, value.into()))
}

/// The header gets the schema's own text, which the crate would respell. Values are those beneath any logical type.
pub fn write(schema: &Json, keys: &[(&str, String)], records: impl Iterator<Item = Value>) -> Result<Vec<u8>> {
    let own = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".to_owned())];
    let header = own.iter().chain(keys).map(|(key, value)| (key.to_string(), Value::Bytes(value.clone().into())));
    let header = Value::Map(HashMap::from_iter(header));
    let marker = u128::from_str_radix(&token::fresh(), 16).unwrap_or_default().to_be_bytes();
    let written = || {
        let mut file = b"Obj\x01".to_vec();
        let header_schema = Schema::parse(json!({"type": "map", "values": "bytes"}))?;
        GenericDatumWriter::builder(&header_schema).build()?.write_value_ref(&mut file, &header)?;
        file.extend(marker);
        let schema = Schema::parse_str(&schema.to_string().replace("\"logicalType\":", "\"ignoredType\":"))?;
        let mut writer = Writer::append_to_with_codec(&schema, file, Codec::Deflate(Default::default()), marker)?;
        for record in records {
            writer.unvalidated_append_value_ref(&record)?;
        }
        writer.into_inner()
    };
    written().map_err(|error| Error::halt(format_args!("internal error: {error}")))
}

pub fn read<T>(file: &[u8], convert: impl Fn(Record) -> Option<T>) -> Result<Vec<T>> {
    let damaged =
        |cause: &dyn std::fmt::Display| Error::setup(format_args!("it is not as Iceberg writes it ({cause})"));
    let records = Reader::new(file).map_err(|error| damaged(&error))?.map(|value| {
        let record = Record::of(value.map_err(|error| damaged(&error))?);
        record.and_then(&convert).ok_or_else(|| damaged(&"a field is missing"))
    });
    records.collect()
}

/// A field that is null or missing gives `None`.
pub struct Record(Vec<(String, Value)>);

impl Record {
    pub fn of(value: Value) -> Option<Self> {
        let Value::Record(fields) = value else { return None };
        Some(Self(fields))
    }

    pub fn into_values(self) -> impl Iterator<Item = Option<Value>> {
        self.0.into_iter().map(|(_, value)| present(value))
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        present(std::mem::replace(&mut self.0.iter_mut().find(|(own, _)| own == name)?.1, Value::Null))
    }

    pub fn number(&mut self, name: &str) -> Option<i64> {
        number(&self.take(name)?)
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        let Value::String(text) = self.take(name)? else { return None };
        Some(text)
    }

    pub fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        let Value::Bytes(bytes) = self.take(name)? else { return None };
        Some(bytes)
    }

    pub fn records(&mut self, name: &str) -> Option<impl Iterator<Item = Self> + use<>> {
        let Value::Array(items) = self.take(name)? else { return None };
        Some(items.into_iter().filter_map(Self::of))
    }
}

pub fn number(value: &Value) -> Option<i64> {
    match *value {
        Value::Boolean(flag) => Some(flag.into()),
        Value::Int(number) => Some(number.into()),
        Value::Long(number) => Some(number),
        _ => None,
    }
}

fn present(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Union(_, value) => present(*value),
        value => Some(value),
    }
}
