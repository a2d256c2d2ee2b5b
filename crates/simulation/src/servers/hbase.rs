//! One HBase table with one column. The highest timestamp wins, and a delete wins over a put with the same.

use std::collections::BTreeMap;

use landfall_hbase::client::{Families, Puts};

#[derive(Default)]
pub struct Table {
    pub families: Option<Families>,
    /// The timestamp and the id in each row.
    pub rows: BTreeMap<String, (i64, i64)>,
    /// The timestamp of each row's latest delete.
    deletes: BTreeMap<String, i64>,
}

impl Table {
    pub fn put(&mut self, puts: &Puts, row: usize) {
        let (Puts { keys, cells, .. }, timestamp) = (puts, puts.timestamp(row));
        let key = String::from_utf8_lossy(keys.value(row)).into_owned();
        if puts.is_delete(row) {
            let latest = self.deletes.entry(key).or_insert(timestamp);
            *latest = timestamp.max(*latest);
            return;
        }
        let cell = (timestamp, i64::from_be_bytes(cells[0].1.value(row).try_into().unwrap()));
        let stored = self.rows.entry(key).or_insert(cell);
        if timestamp >= stored.0 {
            *stored = cell;
        }
    }

    /// As a reader sees it.
    pub fn value(&self, key: &str) -> Option<i64> {
        let &(timestamp, value) = self.rows.get(key)?;
        self.deletes.get(key).is_none_or(|&deleted| deleted < timestamp).then_some(value)
    }
}
