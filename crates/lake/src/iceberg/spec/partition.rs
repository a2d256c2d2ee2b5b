//! Partition specs, and the types of their values.

use landfall_core::error::{Error, Result};
use landfall_core::record::Timestamp;
use landfall_core::record::timestamp::SECOND;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::literal::Literal;
use super::transform::Transform;
use super::types::{Field, Primitive, Schema};

/// The values of one partition.
pub type Tuple = Vec<Option<Literal<'static>>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionSpec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub name: String,
    pub transform: String,
    pub source_id: i32,
    pub field_id: i32,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// A spec, with a schema that has its columns.
#[derive(Clone)]
pub struct Partitioning {
    pub spec: PartitionSpec,
    pub schema: Schema,
    /// For each field: its transform, and the type of its values.
    pub fields: Vec<(Transform, Primitive)>,
}

impl Partitioning {
    /// `older` goes back in time. An older spec may name a column that was dropped.
    pub fn new(spec: &PartitionSpec, current: &Schema, older: &[&Schema]) -> Result<Self> {
        let schemas = || [current].into_iter().chain(older.iter().copied());
        let typed = |field: &PartitionField| {
            let source = schemas().find_map(|schema| schema.find(field.source_id)).and_then(Field::primitive);
            let typed = match (Transform::parse(&field.transform), source) {
                (Some(Transform::Void), None) => Some((Transform::Void, Primitive::Int)),
                (Some(transform), Some(source)) => transform.result(source).map(|result| (transform, result)),
                _ => None,
            };
            let PartitionField { name, transform, .. } = field;
            typed.ok_or_else(|| {
                Error::setup(format_args!(
                    "landfall cannot compute the partition field `{name}`, which is `{transform}`"
                ))
            })
        };
        let has_sources = |schema: &&Schema| spec.fields.iter().all(|field| schema.find(field.source_id).is_some());
        Ok(Self {
            spec: spec.clone(),
            schema: schemas().find(has_sources).unwrap_or(current).clone(),
            fields: spec.fields.iter().map(typed).collect::<Result<_>>()?,
        })
    }

    /// For people, such as `at_day=2026-03-01/id_bucket=3`.
    pub fn describe(&self, values: &[Option<Literal<'_>>]) -> String {
        let spell = |value: &Literal<'_>, (transform, kind): (Transform, Primitive)| {
            let number = match value {
                Literal::Number(number) => *number,
                Literal::Float(_) => return value.as_float().map(|float| float.to_string()),
                Literal::Bytes(bytes) if kind == Primitive::String => {
                    return Some(String::from_utf8_lossy(bytes).into_owned());
                }
                Literal::Bytes(bytes) => return Some(bytes.escape_ascii().to_string()),
            };
            let time = |unit: i64| Some(Timestamp::from_count(number as i64, unit)?.time());
            Some(match (transform, kind) {
                (Transform::Year, _) => (1970 + number).to_string(),
                (Transform::Month, _) => format!("{}-{:02}", 1970 + number.div_euclid(12), number.rem_euclid(12) + 1),
                (Transform::Hour, _) => time(3600 * SECOND)?.format("%F-%H").to_string(),
                (_, Primitive::Date) => time(86_400 * SECOND)?.date().to_string(),
                (_, Primitive::Timestamp | Primitive::Timestamptz) => time(1000)?.to_string(),
                (_, Primitive::Decimal(_, scale)) if scale > 0 => format!("{number}e-{scale}"),
                _ => number.to_string(),
            })
        };
        let fields = self.spec.fields.iter().zip(&self.fields).zip(values).map(|((field, &kind), value)| {
            format!(
                "{}={}",
                field.name,
                value.as_ref().and_then(|value| spell(value, kind)).as_deref().unwrap_or("null")
            )
        });
        Vec::from_iter(fields).join("/")
    }
}
