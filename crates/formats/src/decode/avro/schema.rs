//! Avro schemas, read as leniently as Java and the registries read them: any name will do, a default is not checked,
//! and a logical type that makes no sense is ignored. apache-avro refuses such schemas, and drops Connect's attributes.

use std::collections::HashMap;
use std::sync::Arc;

use landfall_core::record::text::excerpt;
use serde_json::Value;

use crate::decode::fault::Fault;
use crate::decode::logical::Logical;
use crate::decode::time::Epoch;

#[derive(Clone)]
#[repr(u8)]
pub enum Type {
    Null,
    Boolean,
    Int(Option<Logical>),
    Long(Option<Logical>),
    Float,
    Double,
    String,
    Bytes(Meaning),
    Fixed(Arc<str>, usize, Meaning),
    Enum(Arc<str>, Arc<[String]>),
    Array(Arc<Type>),
    Map(Arc<Type>),
    Union(Arc<[Type]>),
    Record(Arc<Record>),
    /// The full name of a record that encloses this place.
    Enclosing(Arc<str>),
}

/// What bytes stand for.
#[derive(Clone, Copy)]
pub enum Meaning {
    Opaque,
    Decimal { precision: u64, scale: i64 },
    BigDecimal,
    Uuid,
}

pub struct Record {
    pub full_name: Arc<str>,
    /// Its name and its aliases. As in Avro's own resolution, the namespace does not count.
    pub names: Vec<String>,
    pub fields: Vec<RecordField>,
    /// How deep its types nest.
    height: usize,
}

pub struct RecordField {
    pub name: String,
    pub aliases: Vec<String>,
    pub kind: Type,
    pub default: Option<Value>,
}

impl Record {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    pub fn is_same_type(&self, other: &Self) -> bool {
        self.names.contains(&other.names[0]) || other.names.contains(&self.names[0])
    }
}

impl RecordField {
    /// What this field of `own` is among `others`, the fields of another version. Either may be the later one, and have
    /// the other's name as an alias.
    pub fn counterpart<'a>(&self, own: &Record, others: &'a [Self]) -> Option<&'a Self> {
        let is_renamed = |other: &&Self| {
            (other.aliases.contains(&self.name) || self.aliases.contains(&other.name))
                && !own.fields.iter().any(|sibling| sibling.name == other.name)
        };
        others.iter().find(|other| other.name == self.name).or_else(|| others.iter().find(is_renamed))
    }
}

/// A container file brings a schema of its own, so a schema is input too.
const MAX_HEIGHT: usize = 500;
const MAX_NAMES: usize = 5000;

/// The one field of the record that stands in for a schema of another type.
const ONLY_FIELD: &str = "value";

pub struct AvroSchema {
    /// As it was written.
    pub declared: Type,
    /// A record, or a union of records and null. Any other type is the field of a record without a name, which is
    /// encoded alike.
    pub root: Type,
    names: HashMap<Arc<str>, Type>,
}

impl AvroSchema {
    /// `references` define the types that `text` only names. Each comes after those that it refers to.
    pub fn parse<'a>(text: &'a str, references: impl IntoIterator<Item = &'a str>) -> Result<Arc<Self>, Fault> {
        let mut schema = Self { declared: Type::Null, root: Type::Null, names: HashMap::new() };
        for text in references.into_iter().chain([text]) {
            let json =
                serde_json::from_slice(&without_comments(text.trim_start_matches('\u{feff}'))).map_err(Fault::new);
            let parsed = json.and_then(|json| schema.read(&json, ""));
            schema.declared = parsed.map_err(|fault| Fault::new(format_args!("it is not an Avro schema: {fault}")))?;
        }
        let (kind, records) = (schema.declared.clone(), schema.records(&schema.declared).len());
        schema.root = if records > 0 && records == schema.branches(&kind).count() {
            kind
        } else {
            let fields = vec![RecordField { name: ONLY_FIELD.into(), aliases: Vec::new(), kind, default: None }];
            Type::Record(Record { full_name: "".into(), names: vec![String::new()], fields, height: 0 }.into())
        };
        Ok(schema.into())
    }

    pub fn definition<'a>(&'a self, kind: &'a Type) -> &'a Type {
        if let Type::Enclosing(name) = kind { &self.names[name] } else { kind }
    }

    /// What a part of this schema may be, apart from null, with names looked up.
    pub fn branches<'a>(&'a self, kind: &'a Type) -> impl Iterator<Item = &'a Type> {
        kind.variants().iter().filter(|branch| !matches!(branch, Type::Null)).map(|branch| self.definition(branch))
    }

    /// The branches that are records.
    pub fn records<'a>(&'a self, kind: &'a Type) -> Vec<&'a Record> {
        self.branches(kind).filter_map(Type::as_record).collect()
    }

    /// serde_json has bounded the depth.
    fn read(&mut self, json: &Value, namespace: &str) -> Result<Type, Fault> {
        let name = match json {
            Value::Array(branches) => return self.union(branches, namespace),
            Value::Object(_) if json["type"].is_object() || json["type"].is_array() => {
                return self.read(&json["type"], namespace);
            }
            Value::String(name) => name,
            _ => text(json, "type")?,
        };
        Ok(match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int(count(json, name)),
            "long" => Type::Long(count(json, name)),
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => Type::Bytes(meaning(json)),
            "array" if json.is_object() => Type::Array(self.read(part(json, "items")?, namespace)?.into()),
            "map" if json.is_object() => Type::Map(self.read(part(json, "values")?, namespace)?.into()),
            "record" | "error" | "enum" | "fixed" if json.is_object() => self.define(json, namespace)?,
            _ => (self.names.get(&*qualified(name, namespace)).or_else(|| self.names.get(name)).cloned())
                .ok_or_else(|| Fault::new(format_args!("the type `{}` is not defined", excerpt(name))))?,
        })
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Type, Fault> {
        let branches = branches.iter().map(|branch| match self.read(branch, namespace)? {
            Type::Union(_) => Err(Fault::new("a union holds another")),
            branch => Ok(branch),
        });
        branches.collect::<Result<_, _>>().map(Type::Union)
    }

    fn define(&mut self, json: &Value, namespace: &str) -> Result<Type, Fault> {
        let full_name: Arc<str> =
            qualified(text(json, "name")?, json["namespace"].as_str().unwrap_or(namespace)).into();
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", &full_name));
        let kind = match text(json, "type")? {
            "enum" => Type::Enum(full_name.clone(), texts(part(json, "symbols")?).into()),
            "fixed" => {
                let size = part(json, "size")?.as_u64().ok_or_else(|| Fault::new("a `size` is not a number"))?;
                Type::Fixed(full_name.clone(), size as usize, meaning(json))
            }
            _ => {
                self.names.insert(full_name.clone(), Type::Enclosing(full_name.clone()));
                let fields = part(json, "fields")?.as_array().ok_or_else(|| Fault::new("`fields` is not an array"))?;
                let fields = fields.iter().map(|field| self.field(field, namespace)).collect::<Result<Vec<_>, _>>()?;
                let height = 1 + fields.iter().map(|field| field.kind.height()).max().unwrap_or(0);
                if height > MAX_HEIGHT || self.names.len() > MAX_NAMES {
                    return Err(Fault::new(format_args!(
                        "it nests more than {MAX_HEIGHT} deep, or names more than {MAX_NAMES} types"
                    )));
                }
                let mut names = vec![name.to_owned()];
                names.extend(texts(&json["aliases"]).iter().filter_map(|alias| Some(alias.rsplit('.').next()?.into())));
                Type::Record(Record { full_name: full_name.clone(), names, fields, height }.into())
            }
        };
        self.names.insert(full_name, kind.clone());
        Ok(kind)
    }

    fn field(&mut self, json: &Value, namespace: &str) -> Result<RecordField, Fault> {
        let name = text(json, "name")?.to_owned();
        let kind = self.read(part(json, "type")?, namespace).map_err(|fault| fault.under(&name))?;
        let default = json.get("default").filter(|default| !default.is_null()).cloned();
        Ok(RecordField { name, aliases: texts(&json["aliases"]), kind, default })
    }
}

impl Type {
    /// The branches of a union, or else the type itself.
    pub fn variants(&self) -> &[Self] {
        if let Self::Union(branches) = self { branches } else { std::slice::from_ref(self) }
    }

    fn height(&self) -> usize {
        match self {
            Self::Array(inner) | Self::Map(inner) => 1 + inner.height(),
            Self::Union(branches) => 1 + branches.iter().map(Self::height).max().unwrap_or(0),
            Self::Record(record) => record.height,
            _ => 0,
        }
    }

    pub fn as_record(&self) -> Option<&Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }

    pub fn logical(&self) -> Option<Logical> {
        if let Self::Int(logical) | Self::Long(logical) = *self { logical } else { None }
    }

    /// What Avro's JSON encoding calls it as the branch of a union.
    pub fn name(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int(_) => "int",
            Self::Long(_) => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes(_) => "bytes",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Fixed(name, ..) | Self::Enum(name, _) | Self::Enclosing(name) => name,
            Self::Record(record) => &record.full_name,
        }
    }
}

/// Java allows them, and `.avsc` files often start with a licence. They become spaces, so that an error's line is right.
fn without_comments(text: &str) -> Vec<u8> {
    let (mut bytes, mut at, mut is_quoted) = (text.as_bytes().to_vec(), 0, false);
    while at < bytes.len() {
        match (&bytes[at..], is_quoted) {
            ([b'"', ..], _) => is_quoted = !is_quoted,
            ([b'\\', ..], true) => at += 1,
            ([b'/', kind @ (b'/' | b'*'), rest @ ..], false) => {
                let close: &[u8] = if *kind == b'/' { b"\n" } else { b"*/" };
                let length = 2 + memchr::memmem::find(rest, close).map_or(rest.len(), |end| end + close.len());
                bytes[at..at + length].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            _ => {}
        }
        at += 1;
    }
    bytes
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

fn part<'a>(json: &'a Value, key: &str) -> Result<&'a Value, Fault> {
    json.get(key).ok_or_else(|| Fault::new(format_args!("`{}` has no `{key}`", excerpt(&json.to_string()))))
}

fn text<'a>(json: &'a Value, key: &str) -> Result<&'a str, Fault> {
    part(json, key)?.as_str().ok_or_else(|| Fault::new(format_args!("a `{key}` is not a string")))
}

fn texts(json: &Value) -> Vec<String> {
    json.as_array().into_iter().flatten().filter_map(|text| Some(text.as_str()?.to_owned())).collect()
}

fn of_connect(json: &Value) -> Option<Logical> {
    Logical::of_connect(&json["connect.name"], &json["connect.parameters"])
}

fn count(json: &Value, primitive: &str) -> Option<Logical> {
    Some(match (primitive, json["logicalType"].as_str().unwrap_or_default()) {
        ("int", "date") => Logical::Instant(Epoch::Days),
        ("int", "time-millis") => Logical::Span(Epoch::Millis),
        ("long", "time-micros") => Logical::Span(Epoch::Micros),
        ("long", "timestamp-millis" | "local-timestamp-millis") => Logical::Instant(Epoch::Millis),
        ("long", "timestamp-micros" | "local-timestamp-micros") => Logical::Instant(Epoch::Micros),
        ("long", "timestamp-nanos" | "local-timestamp-nanos") => Logical::Instant(Epoch::Nanos),
        _ => return of_connect(json).filter(|logical| logical.unit().is_some()),
    })
}

fn meaning(json: &Value) -> Meaning {
    let scale = json.get("scale").map_or(Some(0), Value::as_u64);
    match (json["logicalType"].as_str(), json["precision"].as_u64(), scale) {
        (Some("decimal"), Some(precision @ 1..), Some(scale)) if scale <= precision => {
            Meaning::Decimal { precision, scale: scale as i64 }
        }
        (Some("big-decimal"), ..) if json["type"] == "bytes" => Meaning::BigDecimal,
        (Some("uuid"), ..) if json["type"] == "bytes" || json["size"] == 16 => Meaning::Uuid,
        _ if let Some(Logical::Decimal { scale }) = of_connect(json) => {
            let stated = json["connect.parameters"]["connect.decimal.precision"].as_str();
            Meaning::Decimal { precision: stated.and_then(|digits| digits.parse().ok()).unwrap_or(38), scale }
        }
        _ => Meaning::Opaque,
    }
}
