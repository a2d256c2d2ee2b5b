//! The spout's topic, and the records that a run produces to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use landfall_core::clock;
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord};
use tokio::sync::Notify;

use super::database::{Change, Database};
use crate::random::pick;

pub const TOPIC: &str = "events";

pub enum Value {
    /// It becomes a row for each id. HBase rejects those that have no name, which is its row key.
    Rows {
        name: Option<String>,
        ids: Vec<i64>,
    },
    Malformed,
    Tombstone,
    Change(Change),
}

impl Value {
    fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Rows { name, ids } => Some({
                // Now and then a record brings a field that none had before.
                let field = format!("f{}", ids.first().map_or(0, |id| id / 25));
                serde_json::json!({ "name": name, "ids": ids, field: true }).to_string().into()
            }),
            Self::Malformed => Some(b"{oops".to_vec()),
            Self::Tombstone => None,
            Self::Change(change) => Some(change.json().into()),
        }
    }
}

#[derive(Default)]
pub struct SourcePartition {
    /// With their offsets, which have gaps.
    pub values: Vec<(i64, Value)>,
    /// When each was produced, by offset.
    pub times: BTreeMap<i64, i64>,
    pub end: i64,
}

pub struct SourceTopic {
    pub partitions: Vec<SourcePartition>,
    /// How many there were at the start.
    pub initial_partitions: usize,
    /// If there is one, the records are its changes.
    pub database: Option<Database>,
    last_id: i64,
    /// Memory that each batch reserves and never touches, so that a few of them fill an inbox.
    padding: usize,
    /// Wakes the readers of every topic, not only of this one.
    pub grown: Arc<Notify>,
}

impl SourceTopic {
    pub fn draw() -> Self {
        let initial_partitions = fastrand::usize(1..5);
        let partitions = (0..initial_partitions).map(|_| SourcePartition::default()).collect();
        Self {
            partitions,
            initial_partitions,
            database: None,
            last_id: 0,
            padding: pick(&[0, 0, 5 << 20]),
            grown: Arc::default(),
        }
    }

    pub fn all_partitions(&self) -> Vec<Partition> {
        (0..self.partitions.len()).map(|number| Partition::new(TOPIC, number as i32)).collect()
    }

    pub fn produce(&mut self) {
        let number = fastrand::usize(..self.partitions.len());
        if let Some(database) = &mut self.database {
            let change = database.change(number);
            return self.append(number, Value::Change(change));
        }
        let mut ids = |count: i64| {
            self.last_id += count;
            (self.last_id - count..self.last_id).collect()
        };
        // As with Kafka's own keys, a name stays in one partition.
        let name = Some(format!("{number}-{}", fastrand::u8(..6)));
        let value = match fastrand::u8(..40) {
            0 => Value::Malformed,
            1 => Value::Tombstone,
            2 => Value::Rows { name: None, ids: ids(1) },
            _ => Value::Rows { name, ids: ids(pick(&[0, 1, 1, 1, 1, 3])) },
        };
        self.append(number, value);
    }

    /// A record in each partition, with a row for each table.
    pub fn produce_everywhere(&mut self) {
        for number in 0..self.partitions.len() {
            self.last_id += 2;
            self.append(
                number,
                Value::Rows { name: Some(format!("{number}-0")), ids: vec![self.last_id - 2, self.last_id - 1] },
            );
        }
    }

    fn append(&mut self, number: usize, value: Value) {
        let records = &mut self.partitions[number];
        records.times.insert(records.end, clock::now());
        records.values.push((records.end, value));
        records.end += pick(&[1, 1, 1, 1, 2, 5]);
        self.grown.notify_waiters();
    }

    /// A batch of any length, so that a replay is cut differently.
    pub fn fetch(&self, partition: &Partition, from: i64) -> RawBatch {
        let records = &self.partitions[partition.number as usize];
        let to = records.end.min(from + fastrand::i64(1..40));
        let mut batch = RawBatchBuilder::with_capacity(0, self.padding, 0);
        for (offset, value) in records.values.iter().filter(|(offset, _)| (from..to).contains(offset)) {
            let (timestamp, value) = (Some(records.times[offset]), value.bytes());
            batch.push(RawRecord { offset: *offset, timestamp, key: None, value: value.as_deref() });
        }
        batch.finish(partition.clone(), from..to)
    }
}
