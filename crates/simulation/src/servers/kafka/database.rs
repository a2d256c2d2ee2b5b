//! A database's table that changes at random. A key stays in one partition of the topic.

use std::collections::BTreeMap;

use serde_json::json;

/// More than a topic ever has. A key's partition is what it leaves when it is divided by this.
pub const PARTITIONS: i64 = 100;
const KEYS_PER_PARTITION: i64 = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// No two changes have the same.
    pub version: i64,
    pub note: String,
}

pub struct Change {
    pub id: i64,
    /// As the change leaves it.
    pub row: Option<Row>,
    /// Whether the record has Debezium's placeholder for the note.
    keeps_note: bool,
}

impl Change {
    pub fn json(&self) -> String {
        let Some(Row { version, note }) = &self.row else {
            return json!({ "op": "d", "before": { "id": self.id } }).to_string();
        };
        let note = if self.keeps_note { "__debezium_unavailable_value" } else { note };
        json!({ "op": "u", "after": { "id": self.id, "version": version, "note": note } }).to_string()
    }
}

#[derive(Default)]
pub struct Database {
    pub rows: BTreeMap<i64, Row>,
    changes: i64,
}

impl Database {
    pub fn change(&mut self, partition: usize) -> Change {
        self.changes += 1;
        let (id, version) = (fastrand::i64(0..KEYS_PER_PARTITION) * PARTITIONS + partition as i64, self.changes);
        let (row, keeps_note) = match (self.rows.remove(&id), fastrand::u8(..4)) {
            (_, 0) => (None, false),
            (Some(old), 1) => (Some(Row { version, ..old }), true),
            _ => (Some(Row { version, note: format!("note {version}") }), false),
        };
        self.rows.extend(row.clone().map(|row| (id, row)));
        Change { id, row, keeps_note }
    }
}
