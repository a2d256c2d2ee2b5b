//! The types that the schema in Kafka Connect's envelope states.

use arrow::datatypes::DataType::{self, *};
use landfall_core::record::schema::{MAX_NESTING, TIMESTAMP};
use serde_json::Value;

use super::kind::{Kind, Members, Room, STRING, plain};
use crate::decode::logical::{Logical, VARIABLE_DECIMAL};
use crate::decode::merge;
use crate::decode::time::Epoch;

impl Members {
    /// Adds the fields of a struct's schema as far as there is room, and widens those that it has.
    pub fn adopt(&mut self, schema: &Value, depth: usize, room: &mut Room, may_add: &dyn Fn(&str) -> bool) {
        for field in schema["fields"].as_array().into_iter().flatten() {
            let Some(key) = field["field"].as_str().filter(|key| !key.is_empty()) else { continue };
            match self.0.get_mut(&plain(key)) {
                Some((name, kind)) if name == key => kind.widen(field, depth, room),
                None if may_add(key) && room.take().is_some() => {
                    self.0.insert(plain(key), (key.to_owned(), Kind::stated(field, depth, room)));
                }
                _ => {}
            }
        }
    }
}

impl Kind {
    /// What has no type in Hive is its JSON.
    fn stated(schema: &Value, depth: usize, room: &mut Room) -> Self {
        match schema["type"].as_str().filter(|_| depth < MAX_NESTING && schema["name"] != VARIABLE_DECIMAL) {
            Some("struct") => {
                let mut members = Members::default();
                members.adopt(schema, depth + 1, room, &|_| true);
                if members.0.is_empty() { STRING } else { Self::Struct(members) }
            }
            Some("array") => Self::Array(Self::stated(&schema["items"], depth + 1, room).into()),
            Some("map") if !matches!(schema["keys"]["type"].as_str(), Some("struct" | "array" | "map")) => {
                Self::Map(Self::stated(&schema["values"], depth + 1, room).into())
            }
            _ => Self::Scalar(scalar(schema)),
        }
    }

    fn widen(&mut self, schema: &Value, depth: usize, room: &mut Room) {
        match self {
            Self::Struct(members) => members.adopt(schema, depth + 1, room, &|_| true),
            Self::Array(item) => item.widen(&schema["items"], depth + 1, room),
            Self::Map(value) => value.widen(&schema["values"], depth + 1, room),
            Self::Scalar(known) => *known = wider(known, scalar(schema)),
        }
    }
}

fn scalar(schema: &Value) -> DataType {
    let parameters = &schema["parameters"];
    match (Logical::of_connect(&schema["name"], parameters), schema["type"].as_str().unwrap_or_default()) {
        (Some(Logical::Instant(Epoch::Days)), _) => Date32,
        (Some(Logical::Instant(_)), _) => TIMESTAMP,
        (Some(Logical::Decimal { scale }), _) => {
            let precision = parameters["connect.decimal.precision"].as_str().and_then(|digits| digits.parse().ok());
            match precision.unwrap_or(38) {
                precision @ 1..=38 if (0..=precision).contains(&scale) => Decimal128(precision as u8, scale as i8),
                _ => Utf8,
            }
        }
        (_, "string") if schema["name"] == "io.debezium.time.ZonedTimestamp" => TIMESTAMP,
        (_, "boolean") => Boolean,
        (_, "int8") => Int8,
        (_, "int16") => Int16,
        (_, "int32") => Int32,
        (_, "int64") => Int64,
        (_, "float") => Float32,
        (_, "double") => Float64,
        (_, "bytes") => Binary,
        _ => Utf8,
    }
}

/// A type that holds all values of both, or else the known one, for which each value is then judged.
pub fn wider(known: &DataType, stated: DataType) -> DataType {
    match (known, &stated) {
        (Decimal128(..), Decimal128(..)) => merge::wider(known, &stated).unwrap_or_else(|| known.clone()),
        (Float32, Float64) => stated,
        _ if known.is_integer() && stated.is_integer() && stated.primitive_width() > known.primitive_width() => stated,
        _ => known.clone(),
    }
}
