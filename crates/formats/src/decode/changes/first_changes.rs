//! Where each table's changes begin in its topic. A truncate that comes before them has no rows to delete.
//!
//! Where the columns are guessed, the processes agree on these along with them, so they outlast a restart.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use arrow::array::Array;
use landfall_core::record::RawBatch;
use landfall_core::sync::lock;
use serde::{Deserialize, Serialize};

/// A record's time, partition and offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place(Option<i64>, i32, i64);

impl Place {
    pub fn of(source: &RawBatch, record: u32) -> Self {
        let ((partition, offset), index) = (source.address(record), record as usize);
        Self(source.timestamps.is_valid(index).then(|| source.timestamps.value(index)), partition.number, offset)
    }

    pub fn may_precede(self, other: Self) -> bool {
        if self.1 == other.1 { self.2 < other.2 || self.0 < other.0 } else { self.0 <= other.0 || other.0.is_none() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FirstChange {
    /// With its database before it. It is empty in a format that names no table.
    pub table: String,
    pub place: Place,
    /// For a truncate, which does not tell it, and to notice another.
    pub key: Vec<String>,
}

/// By table, each with whether it has been agreed.
type OfTopic = BTreeMap<String, (FirstChange, bool)>;

#[derive(Default)]
pub struct FirstChanges(Mutex<HashMap<Arc<str>, OfTopic>>);

impl FirstChanges {
    pub fn note(&self, topic: &Arc<str>, mut new: FirstChange, is_agreed: bool) {
        let mut topics = lock(&self.0);
        let tables = topics.entry(topic.clone()).or_default();
        let (known, was_agreed) = tables.entry(new.table.clone()).or_insert_with(|| (new.clone(), is_agreed));
        let adds_to = |one: &FirstChange, other: &FirstChange| {
            one.place < other.place || (other.key.is_empty() && !one.key.is_empty())
        };
        *was_agreed = (*was_agreed && !adds_to(&new, known)) || (is_agreed && !adds_to(known, &new));
        known.place = known.place.min(new.place);
        if known.key.is_empty() {
            known.key.append(&mut new.key);
        }
    }

    /// That under which the table's rows have landed, if it is known.
    pub fn key(&self, topic: &str, table: &str) -> Option<Vec<String>> {
        Some(lock(&self.0).get(topic)?.get(table)?.0.key.clone()).filter(|key| !key.is_empty())
    }

    pub fn all(&self, topic: &str) -> Vec<FirstChange> {
        self.list(topic, |_| true)
    }

    pub fn unagreed(&self, topic: &str) -> Vec<FirstChange> {
        self.list(topic, |is_agreed| !is_agreed)
    }

    fn list(&self, topic: &str, is_wanted: impl Fn(bool) -> bool) -> Vec<FirstChange> {
        let topics = lock(&self.0);
        let tables = topics.get(topic).into_iter().flat_map(BTreeMap::values);
        tables.filter(|(_, is_agreed)| is_wanted(*is_agreed)).map(|(first, _)| first.clone()).collect()
    }
}
