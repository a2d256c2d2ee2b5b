//! The keys of `[[tests]]`, which `landfall test` runs and every other command passes over.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The rows that stand in for what each `lookup` reads, by its `table` or `file`.
pub type StandIns = IndexMap<String, Vec<Map<String, Value>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// What the case shows.
    pub name: String,
    /// What the spout reads. They are numbered from 1.
    pub records: Vec<Record>,
    /// For a format whose schemas are in a registry: the records' columns, as a Hive column list. The values are then JSON.
    pub schema: Option<String>,
    /// By the `table` or `file` of a `lookup`: the rows that it finds. A table's row has its key in `row_key`.
    #[serde(default)]
    pub lookups: StandIns,
    /// By sink: all the rows that it must get, in any order. Each is a table of the fields to compare, or the same as JSON text.
    #[serde(default)]
    pub rows: IndexMap<String, Vec<Value>>,
    /// All that must be rejected. By default, nothing may be.
    #[serde(default)]
    pub rejected: Vec<Loss>,
    /// All that must be dropped on purpose. By default, that is not checked.
    pub dropped: Option<Vec<Loss>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// Text, or a table that stands for JSON. Without it, the key is null.
    pub key: Option<Value>,
    /// Text, or a table that stands for JSON. Without it, the record is a tombstone.
    pub value: Option<Value>,
    /// The key and the value are in Base64.
    #[serde(default)]
    pub base64: bool,
    /// By default, the spout's first.
    pub topic: Option<String>,
    /// Its partition's number.
    #[serde(default)]
    pub partition: u16,
    /// Kafka's timestamp; by default, `2026-01-01T00:00:00Z`.
    pub timestamp: Option<String>,
    /// Their values are text.
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// How many records like this there are. They share a number.
    #[serde(default = "once")]
    pub repeat: u16,
}

fn once() -> u16 {
    1
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Loss {
    /// The record's number. An aggregate's result has none.
    pub record: Option<usize>,
    /// `"spout"`, a bolt or a sink.
    pub component: Option<String>,
    /// A part of the reason.
    pub reason: Option<String>,
}
