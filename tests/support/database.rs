//! A database's table that changes at random, and tells Kafka as Debezium would.

use std::collections::BTreeMap;

use fastrand::Rng;
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use super::iceberg::Table;
use super::{Pipeline, kafka, sandbox};

/// The start of a pipeline that reads it.
pub const SPOUT: &str = "name = '$NAME'
spout.topics = ['$NAME']
spout.format = 'json'
spout.changes = { type = 'debezium', primary_key = ['id'] }
spout.schema = 'id BIGINT, region STRING, version BIGINT, note STRING'
";
/// In the order of [`Database::lines`].
pub const COLUMNS: &str = "id, region, version, note";

const REGIONS: [&str; 3] = ["north", "south", "a/b ö"];

pub struct Database {
    /// By id: the region, the version and the note. No two changes have the same version.
    rows: BTreeMap<u64, (&'static str, u64, String)>,
    pub changes: u64,
    keys: u64,
    random: Rng,
    topic: String,
    producer: kafka::Sender,
}

impl Database {
    /// It starts empty, and its ids stay below `keys`.
    pub fn new(pipeline: &Pipeline, keys: u64) -> Self {
        let (topic, producer) = (pipeline.name.clone(), kafka::producer(&[]));
        Self { rows: BTreeMap::new(), changes: 0, keys, random: Rng::with_seed(keys), topic, producer }
    }

    /// Inserts, deletes, and updates of which some move the row to another region and some leave the note out.
    pub fn change(&mut self, count: usize) {
        for _ in 0..count {
            let (id, region) = (self.random.u64(..self.keys), REGIONS[self.random.usize(..REGIONS.len())]);
            self.changes += 1;
            let (version, note) = (self.changes, format!("note {}", self.changes));
            let row = |note: &str| json!({ "id": id, "region": region, "version": version, "note": note });
            match (self.rows.remove(&id), self.random.u8(..4)) {
                (Some(_), 0) => {
                    self.send(id, Some(json!({ "op": "d", "before": { "id": id }, "after": null })));
                    self.send(id, None);
                }
                (Some((.., kept)), 1) => {
                    self.send(id, Some(json!({ "op": "u", "after": row("__debezium_unavailable_value") })));
                    self.rows.insert(id, (region, version, kept));
                }
                (old, _) => {
                    self.send(id, Some(json!({ "op": if old.is_some() { "u" } else { "c" }, "after": row(&note) })));
                    self.rows.insert(id, (region, version, note));
                }
            }
        }
        self.producer.flush(kafka::TIMEOUT).unwrap();
    }

    fn send(&self, id: u64, value: Option<Value>) {
        let (key, value) = (json!({ "id": id }).to_string(), value.map(|value| value.to_string()));
        let record = kafka::Record::to(&self.topic).key(key.as_bytes());
        kafka::send(&self.producer, kafka::Record { payload: value.as_deref().map(str::as_bytes), ..record });
    }

    /// Its rows, with tabs between the columns.
    pub fn lines(&self) -> Vec<String> {
        self.rows.iter().map(|(id, (region, version, note))| format!("{id}\t{region}\t{version}\t{note}")).collect()
    }

    /// `lines` may be in any order.
    #[track_caller]
    pub fn assert_equals(&self, copy: &str, mut lines: Vec<String>) {
        let mut own = self.lines();
        own.sort();
        lines.sort();
        let place = (0..=own.len()).find(|&place| own.get(place) != lines.get(place));
        if let Some(place) = place {
            let (found, count) = (lines.get(place), lines.len());
            panic!("{copy} has {found:?} for {:?}, and {count} rows for {}", own.get(place), own.len());
        }
    }

    #[track_caller]
    pub fn assert_equals_iceberg(&self, table: &Table) {
        let line = |row: &Value| {
            let [region, note] = ["region", "note"].map(|column| row[column].as_str().unwrap_or("NULL"));
            format!("{}\t{region}\t{}\t{note}", row["id"], row["version"])
        };
        self.assert_equals("Iceberg", table.rows("").iter().map(line).collect());
    }

    #[track_caller]
    pub fn assert_equals_hive(&self, table: &str) {
        self.assert_equals(table, sandbox::sql(&format!("SELECT {COLUMNS} FROM {table}")));
    }
}
