//! A JSON Schema of the TOML, for editors and for the reference.
//!
//! schemars describes what serde reads by its own rules. `tree` has others for enums, pairs and
//! lists, and TOML has no null, so each schema is respelled to match.

use schemars::generate::SchemaSettings;
use schemars::transform::{Transform, transform_subschemas};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

type Table = Map<String, Value>;

pub fn json_schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.with_transform(Respell).into_generator().into_root_schema_for::<T>();
    // Any section may stand in another file.
    schema.remove("required");
    schema
}

#[derive(Clone)]
struct Respell;

impl Transform for Respell {
    fn transform(&mut self, schema: &mut Schema) {
        transform_subschemas(self, schema);
        let Some(schema) = schema.as_object_mut() else { return };
        drop_null(schema);
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = text.replace('\n', " ");
        }
        match schema.remove("items") {
            Some(Value::Array(pair)) => share_table(schema, pair),
            Some(item) => {
                if item["type"] == "string" {
                    schema["type"] = json!(["array", "string"]);
                }
                schema.insert("items".to_owned(), item);
            }
            None => {}
        }
        if let Some(Value::Array(variants)) = schema.get_mut("oneOf") {
            tag_variants(variants);
        }
    }
}

fn drop_null(schema: &mut Table) {
    if let Some(Value::Array(mut options)) = schema.remove("anyOf") {
        absorb(schema, options.swap_remove(0));
    }
    if let Some(Value::Array(types)) = schema.get("type").filter(|types| types[1] == "null") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    schema.retain(|key, value| !value.is_null() && key != "format");
}

/// What `schema` says itself, such as a field's description, stays.
fn absorb(schema: &mut Table, inner: Value) {
    for (key, value) in inner.as_object().into_iter().flatten() {
        schema.entry(key).or_insert_with(|| value.clone());
    }
}

/// Both halves of a pair take their keys from one table.
fn share_table(schema: &mut Table, pair: Vec<Value>) {
    let Ok([first, mut second]) = <[Value; 2]>::try_from(pair) else { return };
    let keys = first["properties"].as_object().cloned().unwrap_or_default();
    if let Some(Value::Array(variants)) = second.get_mut("oneOf") {
        variants.retain(|variant| variant["type"] == "object");
        for variant in variants {
            keys.keys().for_each(|key| variant["properties"][key] = true.into());
        }
    }
    keys.into_iter().for_each(|(key, value)| second["properties"][key] = value);
    for key in first["required"].as_array().into_iter().flatten() {
        second["required"] = second["required"].as_array().into_iter().flatten().chain([key]).cloned().collect();
    }
    schema.retain(|key, _| key == "description");
    absorb(schema, second);
}

/// If any variant has settings, each is a table whose `type` names it, or just its name if it needs none.
fn tag_variants(variants: &mut Vec<Value>) {
    let is_wrapper = |variant: &Value| variant["type"] == "object" && variant["properties"]["type"].is_null();
    if !variants.iter().any(is_wrapper) {
        return;
    }
    let (mut tables, mut names) = (Vec::new(), Vec::new());
    for variant in variants.iter() {
        let bare = variant["enum"].as_array().into_iter().flatten().chain(variant.get("const"));
        let bare = bare.map(|name| (name.clone(), json!({ "type": "object", "additionalProperties": false })));
        let wrapped = variant["properties"].as_object().into_iter().flatten();
        for (name, mut table) in bare.chain(wrapped.map(|(name, table)| (json!(name), table.clone()))) {
            let required = table["required"].as_array().cloned().unwrap_or_default();
            names.extend(required.is_empty().then(|| name.clone()));
            table["required"] = required.into_iter().chain([json!("type")]).collect();
            table["properties"]["type"] = json!({ "const": name });
            if let Some(description) = variant.get("description") {
                table["description"] = description.clone();
            }
            tables.push(table);
        }
    }
    tables.extend((!names.is_empty()).then(|| json!({ "type": "string", "enum": names })));
    *variants = tables;
}
