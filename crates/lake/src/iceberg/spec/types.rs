//! Schemas, and their JSON.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Schema {
    #[serde(default)]
    pub schema_id: i32,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    /// Such as its comment.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "JsonType", into = "JsonType")]
pub enum Type {
    Primitive(Primitive),
    /// A list has its element, and a map its key and its value.
    Nested(Nesting, Vec<Field>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    Struct,
    List,
    Map,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp,
    Timestamptz,
    String,
    Uuid,
    Fixed(i32),
    Binary,
}

impl Schema {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { schema_id: 0, fields, rest: Map::from_iter([("type".to_owned(), "struct".into())]) }
    }

    /// At any depth.
    pub fn find(&self, id: i32) -> Option<&Field> {
        self.walk().into_iter().find(|field| field.id == id)
    }

    /// All fields, each before those within it.
    pub fn walk(&self) -> Vec<&Field> {
        let (mut pending, mut all) = (Vec::from_iter(self.fields.iter().rev()), Vec::new());
        while let Some(field) = pending.pop() {
            pending.extend(field.children().iter().rev());
            all.push(field);
        }
        all
    }

    /// The primitive fields that lie in no list or map, each with its dotted name and its index at each level.
    pub fn scalars(&self) -> Vec<(String, Vec<usize>, &Field)> {
        let mut pending =
            Vec::from_iter((0..).zip(&self.fields).map(|(index, field)| (field.name.clone(), vec![index], field)));
        let mut scalars = Vec::new();
        while let Some((name, path, field)) = pending.pop() {
            match &field.kind {
                Type::Primitive(_) => scalars.push((name, path, field)),
                Type::Nested(Nesting::Struct, members) => pending.extend((0..).zip(members).map(|(index, member)| {
                    (format!("{name}.{}", member.name), [&path[..], &[index]].concat(), member)
                })),
                Type::Nested(..) => {}
            }
        }
        scalars
    }
}

impl Field {
    pub fn new(id: i32, name: &str, required: bool, kind: Type) -> Self {
        Self { id, name: name.to_owned(), required, kind, rest: Map::new() }
    }

    pub fn children(&self) -> &[Self] {
        match &self.kind {
            Type::Primitive(_) => &[],
            Type::Nested(_, children) => children,
        }
    }

    pub fn primitive(&self) -> Option<Primitive> {
        match self.kind {
            Type::Primitive(primitive) => Some(primitive),
            Type::Nested(..) => None,
        }
    }
}

impl Primitive {
    /// The fewest bytes that hold a decimal of so many digits.
    pub fn decimal_bytes(precision: u8) -> i32 {
        ((10u128.pow(precision.into()) - 1).ilog2() + 2).div_ceil(8) as i32
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(formatter, "decimal({precision}, {scale})"),
            Self::Fixed(length) => write!(formatter, "fixed[{length}]"),
            plain => formatter.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl FromStr for Primitive {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Primitive::{Binary, Boolean, Date, Double, Float, Int, Long, Time, Timestamp, Timestamptz, Uuid};
        let name = text.to_lowercase().replace(' ', "");
        let decimal = || {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale): (u8, i8) = (precision.parse().ok()?, scale.parse().ok()?);
            ((1..=38).contains(&precision) && (0..=precision as i8).contains(&scale))
                .then_some(Self::Decimal(precision, scale))
        };
        let fixed = || {
            name.strip_prefix("fixed[")?.strip_suffix(']')?.parse().ok().filter(|&length| length > 0).map(Self::Fixed)
        };
        let plain = [Boolean, Int, Long, Float, Double, Date, Time, Timestamp, Timestamptz, Self::String, Uuid, Binary];
        let plain = plain.into_iter().find(|plain| plain.to_string() == name);
        plain.or_else(decimal).or_else(fixed).ok_or_else(|| format!("landfall cannot write the type `{text}`"))
    }
}

impl TryFrom<String> for Primitive {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Primitive> for String {
    fn from(primitive: Primitive) -> Self {
        primitive.to_string()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Primitive(primitive) => primitive.fmt(formatter),
            Self::Nested(nesting, _) => formatter.write_str(&format!("{nesting:?}").to_lowercase()),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
enum JsonType {
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element_required: bool,
        element: Box<Type>,
    },
    Map {
        key_id: i32,
        key: Box<Type>,
        value_id: i32,
        value_required: bool,
        value: Box<Type>,
    },
    #[serde(untagged)]
    Primitive(Primitive),
}

impl From<JsonType> for Type {
    fn from(json: JsonType) -> Self {
        match json {
            JsonType::Primitive(primitive) => Self::Primitive(primitive),
            JsonType::Struct { fields } => Self::Nested(Nesting::Struct, fields),
            JsonType::List { element_id, element_required, element } => {
                Self::Nested(Nesting::List, vec![Field::new(element_id, "element", element_required, *element)])
            }
            JsonType::Map { key_id, key, value_id, value_required, value } => Self::Nested(
                Nesting::Map,
                vec![Field::new(key_id, "key", true, *key), Field::new(value_id, "value", value_required, *value)],
            ),
        }
    }
}

impl From<Type> for JsonType {
    fn from(kind: Type) -> Self {
        let boxed = |field: &Field| Box::new(field.kind.clone());
        match kind {
            Type::Primitive(primitive) => Self::Primitive(primitive),
            Type::Nested(Nesting::List, ref children) if let [element] = &children[..] => {
                Self::List { element_id: element.id, element_required: element.required, element: boxed(element) }
            }
            Type::Nested(Nesting::Map, ref children) if let [key, value] = &children[..] => Self::Map {
                key_id: key.id,
                key: boxed(key),
                value_id: value.id,
                value_required: value.required,
                value: boxed(value),
            },
            Type::Nested(_, fields) => Self::Struct { fields },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_is_written_back_with_all_that_it_had() {
        let list = json!({"type": "list", "element-id": 5, "element-required": true, "element": "fixed[3]"});
        let map =
            json!({"type": "map", "key-id": 3, "key": "uuid", "value-id": 4, "value-required": false, "value": list});
        let json = json!({"type": "struct", "schema-id": 2, "identifier-field-ids": [1], "fields": [
            {"id": 1, "name": "a", "required": true, "type": "decimal(9, 2)", "doc": "kept"},
            {"id": 2, "name": "b", "required": false, "type": map},
        ]});
        let schema: Schema = serde_json::from_value(json.clone()).unwrap();
        assert_eq!(serde_json::to_value(&schema).unwrap(), json);
        assert_eq!(schema.find(5).unwrap().primitive(), Some(Primitive::Fixed(3)));
        assert_eq!([9, 18, 19, 38].map(Primitive::decimal_bytes), [4, 8, 9, 16]);
    }
}
