//! Partition specs, and the types of their values.

use landfall_core::error::{Error, Result};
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
}
