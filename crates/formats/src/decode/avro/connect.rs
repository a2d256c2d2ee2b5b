//! The logical types of Kafka Connect and Debezium in an Avro schema.
//!
//! They are attributes of primitive types, which apache-avro's parser drops. It keeps those of a record's fields, so
//! they are copied there first.

use apache_avro::Schema;
use apache_avro::schema::RecordField;
use serde_json::{Map, Value};

use crate::decode::logical::Logical;

/// Holds each such type within a field, by the name of its primitive.
const COPIES: &str = "landfall.connect";

/// Text that is not JSON stays as it is, for the parser to complain of.
pub fn annotate(text: &str) -> String {
    let Ok(mut schema) = serde_json::from_str(text) else { return text.to_owned() };
    copy_up(&mut schema, &mut Map::new());
    schema.to_string()
}

fn copy_up(schema: &mut Value, found: &mut Map<String, Value>) {
    if let Some(primitive @ ("int" | "long" | "bytes")) = schema["type"].as_str() {
        // Avro's own logical types need no help.
        if schema["logicalType"].is_null() && logical(schema).is_some() {
            found.insert(primitive.to_owned(), schema.clone());
        }
    } else if let Value::Array(branches) = schema {
        branches.iter_mut().for_each(|branch| copy_up(branch, found));
    } else if let Some(Value::Array(fields)) = schema.get_mut("fields") {
        for field in fields.iter_mut().filter_map(Value::as_object_mut) {
            let mut own = Map::new();
            field.get_mut("type").into_iter().for_each(|schema| copy_up(schema, &mut own));
            field.extend((!own.is_empty()).then(|| (COPIES.to_owned(), own.into())));
        }
    } else {
        for key in ["type", "items", "values"] {
            schema.get_mut(key).into_iter().for_each(|schema| copy_up(schema, found));
        }
    }
}

fn logical(schema: &Value) -> Option<Logical> {
    Logical::of_connect(&schema["connect.name"], &schema["connect.parameters"])
}

/// What a primitive within `field` stands for.
pub fn stated(field: &RecordField, primitive: &Schema) -> Option<Logical> {
    let name = match primitive {
        Schema::Int => "int",
        Schema::Long => "long",
        Schema::Bytes => "bytes",
        _ => return None,
    };
    logical(&field.custom_attributes.get(COPIES)?[name])
}
