//! JSON behind the id of a JSON Schema in a registry. The schema only gives the columns, and no record is held to it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use landfall_core::error::Result;
use landfall_core::record::schema::{MAX_NESTING, TIMESTAMP};
use landfall_core::record::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Shape;
use super::charset::Charset;
use super::column::Column;
use super::fault::Fault;
use super::framing::Framed;
use super::json::JsonReader;
use super::merge::{Clash, Tally, list_field, map_field, merge};
use super::registered::language::{Fit, Reader, RecordType};
use super::registered::{Planned, plan};
use super::table::distinct;
use super::time::ValueFormats;
use crate::registry::Registered;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JsonSchemaFormat {
    /// The subject in `[registry]` that the records belong to, usually `{_topic}-value`. Without it, any schema is read.
    subject: Option<String>,
}

impl JsonSchemaFormat {
    pub(super) fn plan(&self, times: &ValueFormats, shape: &Shape<'_>) -> Result<Planned> {
        plan::<JsonType>(self.subject.as_deref(), times, shape)
    }
}

#[derive(Clone)]
struct JsonType {
    title: Arc<str>,
    /// Or why there are none.
    columns: Result<Fields, String>,
}

impl RecordType for JsonType {
    const FORMAT: &str = "JSON";
    const HAS_NAMES: bool = false;

    fn parse(registered: &Registered) -> Result<Vec<Self>, Fault> {
        let parse = |text: &str| {
            serde_json::from_str(text).map_err(|error| Fault::new(format_args!("it is not a JSON Schema: {error}")))
        };
        let references = registered.references.iter().map(|(name, text)| Ok((name.as_str(), parse(text)?)));
        let (root, references): (Value, Vec<_>) = (parse(&registered.text)?, references.collect::<Result<_, Fault>>()?);
        let field = Columns { references: &references, open: Vec::new(), tally: Tally::default() }.field(&root, &root);
        let columns = field.map_err(|fault| fault.to_string()).and_then(|field| match field.data_type() {
            DataType::Struct(members) => Ok(members.clone()),
            _ => Err("the JSON Schema lists no properties".to_owned()),
        });
        Ok(vec![Self { title: root["title"].as_str().unwrap_or_default().into(), columns }])
    }

    fn select<'a>(_: &[Self], framed: Framed<'a>) -> Result<Option<(usize, &'a [u8])>, Fault> {
        Ok((framed.payload.trim_ascii() != b"null").then_some((0, framed.payload)))
    }

    fn name(&self) -> &str {
        ""
    }

    fn full_name(&self) -> &str {
        &self.title
    }

    fn columns(&self, _: &Self) -> Result<Fields, Fault> {
        self.columns.clone().map_err(Fault::new)
    }

    fn reader(&self, _: &Self, fit: Fit, _: &Column) -> Result<Reader, Fault> {
        Ok(Box::new(move |payload, row| {
            let mut scratch = String::new();
            let text = Charset::UTF_8.decode("value", payload, &mut scratch)?;
            if fit == Fit::Whole {
                row.member(0, |whole| JsonReader::default().read(text, whole)).map(|()| row.end_struct())
            } else if text.trim_start().starts_with('{') {
                JsonReader::default().read(text, row)
            } else {
                Err(Fault::new(format_args!("`{}` is not a JSON object", excerpt(text))))
            }
        }))
    }

    fn push_sample(&self, json: &str, row: &mut Column) -> Result<(), Fault> {
        JsonReader::default().read(json, row)
    }
}

struct Columns<'a> {
    references: &'a [(&'a str, Value)],
    /// The schemas that enclose the present one.
    open: Vec<&'a Value>,
    tally: Tally,
}

impl<'a> Columns<'a> {
    /// Without its name. A STRING takes any JSON, so it serves wherever no other type does.
    fn field(&mut self, schema: &'a Value, document: &'a Value) -> Result<Field, Fault> {
        self.tally.count()?;
        if self.open.len() == MAX_NESTING || self.open.iter().any(|open| std::ptr::eq(*open, schema)) {
            return Ok(of(DataType::Utf8));
        }
        self.open.push(schema);
        let field = match schema["$ref"].as_str() {
            Some(target) => match self.resolve(target, document) {
                Some((schema, document)) => self.field(schema, document),
                None => Ok(of(DataType::Utf8)),
            },
            None => self.joined(schema, document),
        };
        self.open.pop();
        field
    }

    /// Only the registry's references are followed, and no URL.
    fn resolve(&self, target: &str, document: &'a Value) -> Option<(&'a Value, &'a Value)> {
        let (name, pointer) = target.split_once('#').unwrap_or((target, ""));
        let other = || self.references.iter().find(|(known, _)| *known == name).map(|(_, other)| other);
        let document = if name.is_empty() { document } else { other()? };
        Some((document.pointer(pointer)?, document))
    }

    /// One type for all that the schema lists or combines.
    fn joined(&mut self, schema: &'a Value, document: &'a Value) -> Result<Field, Fault> {
        let names = match &schema["type"] {
            Value::Array(names) => Vec::from_iter(names.iter().filter_map(Value::as_str)),
            Value::Null if schema["properties"].is_object() => vec!["object"],
            name => Vec::from_iter(name.as_str()),
        };
        let parts =
            Vec::from_iter(["allOf", "oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
        let mut options = Vec::new();
        for name in names {
            // Beside parts, a bare `object` says only what they are.
            if name != "object" || parts.is_empty() || schema["properties"].is_object() {
                options.push(self.typed(name, schema, document)?);
            }
        }
        // A part that only constrains, such as with `required`, has no type.
        let keys = ["type", "$ref", "properties", "enum", "const", "allOf", "oneOf", "anyOf"];
        for part in parts.into_iter().filter(|part| keys.iter().any(|key| part.get(key).is_some())) {
            options.push(self.field(part, document)?);
        }
        let mut options = options.into_iter().filter(|option| !option.data_type().is_null()).map(FieldRef::from);
        let first = options.next().map(|first| Fields::from([first]));
        let joined =
            first.and_then(|first| options.try_fold(first, |all, next| merge(&all, &[next], Clash::Refuse).ok()));
        let otherwise = if schema["type"] == "null" { DataType::Null } else { DataType::Utf8 };
        Ok(joined.map_or_else(|| of(otherwise), |joined| (*joined[0]).clone()))
    }

    fn typed(&mut self, name: &str, schema: &'a Value, document: &'a Value) -> Result<Field, Fault> {
        Ok(match name {
            "null" => of(DataType::Null),
            "boolean" => of(DataType::Boolean),
            "integer" => of(DataType::Int64),
            "number" => of(DataType::Float64),
            "string" if schema["format"] == "date-time" => of(TIMESTAMP),
            "string" if schema["format"] == "date" => of(DataType::Date32),
            "array" if schema["items"].is_object() => list_field(self.field(&schema["items"], document)?),
            "object" if let Some(properties) = schema["properties"].as_object().filter(|all| !all.is_empty()) => {
                let mut properties = Vec::from_iter(properties);
                properties.sort_by_key(|&(name, property)| (property["connect.index"].as_u64(), name));
                let members = properties.into_iter().map(|(name, property)| {
                    Ok(self.field(property, document).map_err(|fault| fault.under(name))?.with_name(name))
                });
                of(DataType::Struct(distinct(members.collect::<Result<_, Fault>>()?)?))
            }
            "object" if schema["additionalProperties"].is_object() => {
                map_field(DataType::Utf8, self.field(&schema["additionalProperties"], document)?)
            }
            _ => of(DataType::Utf8),
        })
    }
}

fn of(data_type: DataType) -> Field {
    Field::new("", data_type, true)
}
