//! A table's JSON, and the updates that a commit makes to it. Keys that are not known here are kept.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::str::FromStr;

use landfall_core::error::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::partition::{PartitionSpec, Partitioning};
use super::types::Schema;

pub const MAIN: &str = "main";
const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub current_schema_id: i32,
    pub schemas: Vec<Schema>,
    pub default_spec_id: i32,
    pub partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub refs: BTreeMap<String, Ref>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    #[serde(default)]
    snapshot_log: Vec<SnapshotLogEntry>,
    #[serde(default)]
    pub metadata_log: Vec<MetadataLogEntry>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub summary: BTreeMap<String, String>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// A branch or a tag.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Ref {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    /// How long it keeps snapshots.
    #[serde(flatten)]
    pub retention: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SnapshotLogEntry {
    timestamp_ms: i64,
    snapshot_id: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MetadataLogEntry {
    pub timestamp_ms: i64,
    pub metadata_file: String,
}

pub enum Update {
    /// It becomes the current one.
    AddSchema(Schema),
    /// It becomes the head of the main branch.
    AddSnapshot(Snapshot),
    RemoveSnapshots(Vec<i64>),
    SetProperties(BTreeMap<String, String>),
}

impl Metadata {
    pub fn new(table_uuid: String, location: String, schema: Schema, spec: PartitionSpec, now: i64) -> Self {
        let rest = [
            ("format-version", json!(2)),
            ("last-partition-id", json!(spec.fields.iter().map(|field| field.field_id).max().unwrap_or(999))),
            ("default-sort-order-id", json!(0)),
            ("sort-orders", json!([{"order-id": 0, "fields": []}])),
        ];
        Self {
            table_uuid,
            location,
            last_sequence_number: 0,
            last_updated_ms: now,
            last_column_id: last_id(&schema),
            current_schema_id: schema.schema_id,
            schemas: vec![schema],
            default_spec_id: spec.spec_id,
            partition_specs: vec![spec],
            properties: BTreeMap::new(),
            current_snapshot_id: Some(-1),
            refs: BTreeMap::new(),
            snapshots: Vec::new(),
            snapshot_log: Vec::new(),
            metadata_log: Vec::new(),
            rest: rest.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        }
    }

    /// Refuses a table that landfall cannot write.
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            #[serde(rename = "format-version")]
            version: u32,
        }
        let damaged = |error| Error::setup(format_args!("its metadata cannot be read ({error})"));
        let Versioned { version } = serde_json::from_slice(json).map_err(damaged)?;
        if version != 2 {
            let remedy = if version < 2 { "; set its property `format-version` to 2 with another engine" } else { "" };
            return Err(Error::setup(format_args!(
                "it has format version {version}, and landfall writes only version 2{remedy}"
            )));
        }
        let metadata: Self = serde_json::from_slice(json).map_err(damaged)?;
        if metadata.properties.contains_key("encryption.key-id") {
            return Err(Error::setup("it is encrypted, which landfall cannot do"));
        }
        let has_snapshot =
            metadata.current_snapshot_id.is_none_or(|id| id == -1) || metadata.current_snapshot().is_some();
        if !has_snapshot || !metadata.schemas.iter().any(|schema| schema.schema_id == metadata.current_schema_id) {
            return Err(Error::setup("its metadata lacks the current schema or snapshot"));
        }
        Ok(metadata)
    }

    pub fn schema(&self) -> &Schema {
        self.schemas.iter().find(|schema| schema.schema_id == self.current_schema_id).unwrap_or(&self.schemas[0])
    }

    /// All but the current one, newest first.
    pub fn older_schemas(&self) -> Vec<&Schema> {
        self.schemas.iter().rev().filter(|schema| schema.schema_id != self.current_schema_id).collect()
    }

    pub fn partitioning(&self, spec_id: i32) -> Result<Partitioning> {
        let spec = self.partition_specs.iter().find(|spec| spec.spec_id == spec_id);
        let spec = spec.ok_or_else(|| Error::outage(format_args!("its partition spec {spec_id} is gone")))?;
        Partitioning::new(spec, self.schema(), &self.older_schemas())
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rev().find(|snapshot| snapshot.snapshot_id == id)
    }

    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id?)
    }

    /// From `head` back, as far as they have not expired.
    pub fn ancestors(&self, head: Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let mut by_id =
            HashMap::<_, _>::from_iter(self.snapshots.iter().map(|snapshot| (snapshot.snapshot_id, snapshot)));
        let first = head.and_then(|id| by_id.remove(&id));
        std::iter::successors(first, move |snapshot| by_id.remove(&snapshot.parent_snapshot_id?))
    }

    /// The ancestors of the current snapshot.
    pub fn history(&self) -> impl Iterator<Item = &Snapshot> {
        self.ancestors(self.current_snapshot_id)
    }

    /// A value that cannot be read counts as unset.
    pub fn property<T: FromStr>(&self, name: &str) -> Option<T> {
        self.properties.get(name)?.trim().to_lowercase().parse().ok()
    }

    pub fn target_file_bytes(&self) -> i64 {
        self.property("write.target-file-size-bytes").filter(|&bytes| bytes > 0).unwrap_or(512 << 20)
    }

    /// The files in which other engines describe its snapshots.
    pub fn statistics_files(&self) -> HashSet<String> {
        let files = STATISTICS.iter().filter_map(|key| self.rest.get(*key)?.as_array()).flatten();
        files.filter_map(|file| Some(file["statistics-path"].as_str()?.to_owned())).collect()
    }

    /// The main branch, moved to a snapshot.
    pub fn main_at(&self, snapshot_id: i64) -> Ref {
        let retention = self.refs.get(MAIN).map(|main| main.retention.clone()).unwrap_or_default();
        Ref { snapshot_id, kind: "branch".to_owned(), retention }
    }

    /// What a REST catalog does itself. `file` is where this version is stored.
    pub fn updated(&self, file: &str, updates: &[Update], now: i64) -> Self {
        let mut new = self.clone();
        new.metadata_log.push(MetadataLogEntry { timestamp_ms: self.last_updated_ms, metadata_file: file.to_owned() });
        new.last_updated_ms = now.max(self.last_updated_ms);
        for update in updates {
            match update {
                Update::AddSchema(schema) => {
                    (new.current_schema_id, new.last_column_id) =
                        (schema.schema_id, new.last_column_id.max(last_id(schema)));
                    new.schemas.push(schema.clone());
                }
                Update::AddSnapshot(snapshot @ Snapshot { snapshot_id, timestamp_ms, .. }) => {
                    (new.current_snapshot_id, new.last_sequence_number) =
                        (Some(*snapshot_id), snapshot.sequence_number);
                    new.refs.insert(MAIN.to_owned(), self.main_at(*snapshot_id));
                    new.snapshot_log.push(SnapshotLogEntry { timestamp_ms: *timestamp_ms, snapshot_id: *snapshot_id });
                    new.last_updated_ms = new.last_updated_ms.max(*timestamp_ms);
                    new.snapshots.push(snapshot.clone());
                }
                Update::RemoveSnapshots(ids) => new.remove_snapshots(&ids.iter().copied().collect()),
                Update::SetProperties(properties) => new.properties.extend(properties.clone()),
            }
        }
        let kept = new.property("write.metadata.previous-versions-max").unwrap_or(100_usize).max(1);
        new.metadata_log.drain(..new.metadata_log.len().saturating_sub(kept));
        new
    }

    fn remove_snapshots(&mut self, ids: &HashSet<i64>) {
        self.snapshots.retain(|snapshot| !ids.contains(&snapshot.snapshot_id));
        // A gap in the log would send a query for that time to the wrong snapshot.
        if let Some(last) = self.snapshot_log.iter().rposition(|entry| ids.contains(&entry.snapshot_id)) {
            self.snapshot_log.drain(..=last);
        }
        for key in STATISTICS {
            if let Some(Value::Array(files)) = self.rest.get_mut(key) {
                files.retain(|file| !file["snapshot-id"].as_i64().is_some_and(|id| ids.contains(&id)));
            }
        }
    }
}

fn last_id(schema: &Schema) -> i32 {
    schema.walk().iter().map(|field| field.id).max().unwrap_or(0)
}
