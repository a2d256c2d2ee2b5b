//! The keys of the sink, and of dead letters in a topic.

use std::num::NonZeroU16;

use indexmap::IndexMap;
use landfall_core::config::{Interval, Size, Zone};
use landfall_formats::encode::OutputFormat;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// In the spout's cluster. It is a template, such as `loans_{region}`; a null, or a name that Kafka does not allow,
    /// makes a dead letter.
    pub(super) topic: String,
    /// The zone in which `topic` spells times.
    #[serde(default)]
    pub(super) timezone: Zone,
    /// SQL. A key goes to the partition that Java's producer picks. With `spout.changes`, it is by default the primary key,
    /// as a JSON object.
    pub(super) key: Option<String>,
    /// SQL, instead of `format` and `fields`. NULL makes a tombstone.
    pub(super) value: Option<String>,
    /// How the sink's `fields` become the value; JSON by default.
    pub(super) format: Option<OutputFormat>,
    /// SQL for each header's value.
    #[serde(default)]
    pub(super) headers: IndexMap<String, String>,
    /// Makes a topic that is missing.
    #[serde(default)]
    pub(super) create: bool,
    /// Of the topics that `create` makes; by default, the broker's.
    pub(super) partitions: Option<NonZeroU16>,
    /// A larger record is a dead letter, as is one that exceeds its topic's `max.message.bytes`.
    #[serde(default = "default_max_record_size")]
    pub(super) max_record_size: Size,
    /// The length of a transaction, up to 5 s. Readers of committed records wait this long for them.
    #[serde(default = "default_commit_interval")]
    pub(super) commit_interval: Interval,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeadLetterConfig {
    /// The spout must not read it. Do not compact it: letters keep their records' keys.
    pub(super) topic: String,
    /// Makes the topic if it is missing, and has it keep letters for ever.
    #[serde(default)]
    pub(super) create: bool,
    /// Of the topic that `create` makes; by default, the broker's.
    pub(super) partitions: Option<NonZeroU16>,
    /// A larger letter goes without the record's own bytes, as does one that exceeds the topic's `max.message.bytes`.
    #[serde(default = "default_max_record_size")]
    pub(super) max_record_size: Size,
}

fn default_max_record_size() -> Size {
    Size::mib(1)
}

pub(super) fn default_commit_interval() -> Interval {
    Interval(std::time::Duration::from_millis(100))
}
