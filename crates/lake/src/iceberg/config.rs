//! The sink's keys.

use std::collections::BTreeMap;

use landfall_core::config::{Interval, Size};
use schemars::JsonSchema;
use serde::Deserialize;

use super::lakehouse::CatalogKind;
use crate::hive::catalog::Evolve;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// `database.table`, which may be a template such as `raw.{_topic}`. Fields go to the columns of the same name.
    pub(super) table: String,
    /// Which catalog has the table; by default the REST catalog if there is an `[iceberg]` section, or else the metastore.
    pub(super) catalog: Option<CatalogKind>,
    /// Makes the table if it is missing.
    #[serde(default)]
    pub(super) create: bool,
    /// Where `create` puts the table, such as `s3://lake/events`; by default, where the catalog would. If `table` is a
    /// template, each table gets a folder in it.
    pub(super) location: Option<String>,
    /// How `create` partitions the table: by a field, or by `year`, `month`, `day` or `hour` of one, `bucket(16, id)` or
    /// `truncate(4, name)`. An existing table has its own way.
    #[serde(default)]
    pub(super) partitioned_by: Vec<String>,
    /// Iceberg's properties for the table that `create` makes, such as `write.target-file-size-bytes`.
    #[serde(default, deserialize_with = "landfall_net::properties")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub(super) properties: BTreeMap<String, String>,
    /// What becomes of the fields and struct members that the table lacks.
    #[serde(default)]
    pub(super) evolve: Evolve,
    /// Each process adds a snapshot this often while it has rows.
    #[serde(default = "default_commit_interval")]
    pub(super) commit_interval: Interval,
    /// Whether landfall merges the table's small files and manifests, expires its snapshots and removes its own orphans.
    /// By default it does so in the tables that it has made.
    pub(super) maintain: Option<bool>,
    /// What each worker may hold for this sink. It commits early rather than take more.
    #[serde(default = "default_worker_memory")]
    pub(super) worker_memory: Size,
    /// With `spout.changes`: what a process may hold for each table's index from primary key to row. The default has
    /// room for 25 million keys. The sink stops if it needs more.
    #[serde(default = "default_index_memory")]
    pub(super) index_memory: Size,
}

fn default_commit_interval() -> Interval {
    Interval::secs(60)
}

fn default_worker_memory() -> Size {
    Size::mib(256)
}

fn default_index_memory() -> Size {
    Size::mib(1024)
}
