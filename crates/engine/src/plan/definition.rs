//! A pipeline as its TOML says it, with each bolt and sink still to be checked against its input.

use std::num::NonZeroU16;

use arrow::datatypes::SchemaRef;
use landfall_api::bolt::{AsyncBolt, Bolt};
use landfall_api::dead_letters::DeadLetters;
use landfall_api::kafka::Kafka;
use landfall_api::sink::{Input, SinkPlan};
use landfall_api::{Client, Limits};
use landfall_core::config::{Size, Start};
use landfall_core::error::Result;
use landfall_formats::registry::RegistryConfig;
use landfall_state::StatefulBolt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outline::{BoltOutline, SinkOutline};
use crate::spout::SpoutConfig;

pub const MAX_WORKERS: u16 = 256;

pub struct Definition {
    pub name: String,
    pub workers: NonZeroU16,
    pub memory: Option<Size>,
    pub spout: SpoutConfig,
    pub registry: Option<RegistryConfig>,
    pub components: Box<Redefine>,
    /// Whether to do without a registry, and without the columns that only it knows.
    pub is_offline: bool,
    /// An error starts with the key at fault. It is reported after those of the sinks.
    pub dead_letters: Option<(DeadLetterKeys, Result<DeadLetters>)>,
    /// Changes with anything that may change which records are rejected.
    pub checks: u32,
    pub kafka: Client<dyn Kafka>,
    pub limits: Limits,
}

pub struct Components {
    pub bolts: Vec<UnplannedBolt>,
    pub sinks: Vec<UnplannedSink>,
}

/// Planning uses them up, so each call reads them anew.
pub type Redefine = dyn Fn() -> Result<Components> + Send + Sync;

/// Checks a bolt against its input. An error starts with the key at fault.
type PlanBolt = dyn FnOnce(&SchemaRef) -> Result<PlannedBolt>;
/// The same for a sink.
type PlanSink = dyn FnOnce(&Input<'_>) -> Result<Box<dyn SinkPlan>>;

pub struct UnplannedBolt {
    /// The TOML `type`.
    pub kind: &'static str,
    pub keys: BoltKeys,
    pub outline: BoltOutline,
    pub plan: Box<PlanBolt>,
}

pub struct UnplannedSink {
    pub name: String,
    pub keys: SinkKeys,
    pub outline: SinkOutline,
    pub plan: Box<PlanSink>,
}

pub enum PlannedBolt {
    Pure(Box<dyn Bolt>),
    Async(Box<dyn AsyncBolt>),
    Stateful(StatefulBolt),
}

impl From<Box<dyn Bolt>> for PlannedBolt {
    fn from(bolt: Box<dyn Bolt>) -> Self {
        Self::Pure(bolt)
    }
}

impl From<Box<dyn AsyncBolt>> for PlannedBolt {
    fn from(bolt: Box<dyn AsyncBolt>) -> Self {
        Self::Async(bolt)
    }
}

impl From<StatefulBolt> for PlannedBolt {
    fn from(bolt: StatefulBolt) -> Self {
        Self::Stateful(bolt)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct BoltKeys {
    /// What `input`, counts and dead letters call it. By default its `type`, and a number if that is taken.
    pub name: Option<String>,
    /// `"spout"` or an earlier bolt; by default, the bolt above.
    pub input: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SinkKeys {
    /// `"spout"` or a bolt; by default, the last bolt.
    pub input: Option<String>,
    /// SQL that chooses the rows.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// The types of record that it takes, by name; by default, all. It is not checked against the columns of others.
    pub record_types: Option<Vec<String>>,
    /// The fields to write, each a name or `expression AS name`; by default, all of the input's.
    pub fields: Option<Vec<String>>,
    /// What it makes of the spout's `changes`. By default it mirrors them if it can update and delete.
    pub changes: Option<ChangeMode>,
    /// Gives the sink its own consumer group, `<group>.<sink>`, and its own `workers`, so that no other waits for it.
    #[serde(default)]
    pub isolate: bool,
    /// Where the sink begins when it is new; by default, at the group's offset. With `"earliest"`, one that is added
    /// later reads the topic from its beginning.
    pub start: Option<Start>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeMode {
    /// It keeps one row for each primary key. A sink that cannot is refused.
    Mirror,
    /// It adds a row for each change, with `_op`.
    Log,
}

#[derive(Deserialize, JsonSchema)]
pub struct DeadLetterKeys {
    /// The run stops when a component rejects more than this share of its rows, from 0 to 1. It is judged over 100 rows
    /// or more. By default there is no limit.
    pub max_ratio: Option<f64>,
}
