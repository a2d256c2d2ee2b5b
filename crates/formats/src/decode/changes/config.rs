//! The keys of `spout.changes`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ddl::is_ghost;

/// The program that wrote the changes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeFormat {
    /// Debezium's change events, in JSON with or without Kafka Connect's envelope, or in Avro.
    Debezium(Settings),
    /// Maxwell's JSON.
    Maxwell(Settings),
    /// Canal's flat messages, in JSON.
    Canal(Settings),
    /// The JSON of Oracle GoldenGate's operation formatter.
    Goldengate(Settings),
    /// The key names a row, the value is all of that row, and a tombstone deletes it.
    Upsert(Settings),
}

// The keys that every format of changes has.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The columns that tell the rows apart; by default, the fields of each record's key.
    pub(super) primary_key: Option<Vec<String>>,
    /// For Maxwell, Canal and GoldenGate without `schema`: the `primary_key` of single tables, each named as in `tables`.
    #[serde(default)]
    pub(super) primary_keys: BTreeMap<String, Vec<String>>,
    /// For Maxwell, Canal and GoldenGate: the tables to read, each as `table` or `database.table`; by default, all.
    pub(super) tables: Option<Vec<String>>,
    /// What becomes of a truncate, or of a statement that drops or renames a table, or drops a partition or a database.
    #[serde(default)]
    pub(super) truncates: Truncates,
    /// For Debezium's events, flattened or not: its `unavailable.value.placeholder`, which stands for a large value that has not changed.
    #[serde(default = "default_placeholder")]
    pub(super) placeholder: String,
}

fn default_placeholder() -> String {
    "__debezium_unavailable_value".to_owned()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Truncates {
    /// A sink that mirrors the table stops before it, and a log gets it as a row.
    #[default]
    Stop,
    /// It counts as filtered, so a mirror keeps the rows.
    Skip,
}

impl ChangeFormat {
    pub(super) fn settings(&self) -> &Settings {
        let (Self::Debezium(own) | Self::Maxwell(own) | Self::Canal(own) | Self::Goldengate(own) | Self::Upsert(own)) =
            self;
        own
    }

    /// Whether it is usual for one topic to hold many tables, so that each record names its own.
    pub(super) fn names_tables(&self) -> bool {
        matches!(self, Self::Maxwell(_) | Self::Canal(_) | Self::Goldengate(_))
    }
}

impl Settings {
    /// `table` has its database before it.
    pub(super) fn wants(&self, table: &str) -> bool {
        self.tables.as_ref().map_or(!is_ghost(table), |names| names.iter().any(|name| is_named(table, name)))
    }

    /// The primary key that the user has chosen for it.
    pub(super) fn key_of(&self, table: &str) -> Option<&Vec<String>> {
        let own = self.primary_keys.iter().filter(|(name, _)| is_named(table, name)).max_by_key(|(name, _)| name.len());
        own.map(|(_, key)| key).or(self.primary_key.as_ref())
    }
}

fn is_named(table: &str, name: &str) -> bool {
    let (name, table) = (name.trim().to_lowercase(), table.to_lowercase());
    table.strip_suffix(&name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
