//! When a folder is complete: pure decisions over what a ledger holds.
//!
//! Each commit carries the latest event time of its partitions, so the ledger knows how far all
//! processes have come.

use std::collections::BTreeMap;

use landfall_core::record::Partition;
use serde::{Deserialize, Serialize};

pub type EventTimes = BTreeMap<Partition, EventTime>;

/// All times are Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completion {
    /// Of the partitions that have given a row with a time.
    #[serde(rename = "marks")]
    pub event_times: EventTimes,
    /// The folders that have new files.
    pub awaited: BTreeMap<String, Awaited>,
    /// Numbers the entries of all folders, so that one which is awaited anew never repeats a number.
    #[serde(default)]
    entries: u64,
    /// The latest end of a folder that has been declared complete.
    declared: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    /// Of the folder's time.
    pub end: i64,
    /// Changes with each commit into the folder.
    pub entry: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventTime {
    /// The latest event time.
    pub time: i64,
    /// When the last row was written, by the clock.
    pub heard_at: i64,
}

impl Completion {
    /// Enters a commit's event times and folders. Returns the folders that were thought to be complete.
    pub fn enter<'a>(
        &mut self,
        event_times: &EventTimes,
        folders: impl Iterator<Item = (&'a str, i64)>,
    ) -> Vec<&'a str> {
        event_times.iter().for_each(|(partition, event_time)| event_time.enter(&mut self.event_times, partition));
        let mut late = Vec::new();
        for (folder, end) in folders {
            self.entries += 1;
            let is_new = self.awaited.insert(folder.to_owned(), Awaited { end, entry: self.entries }).is_none();
            if is_new && Some(end) <= self.declared {
                late.push(folder);
            }
        }
        late
    }

    /// Whether a folder whose time ends at `end` is complete, and has got no file since.
    pub fn has_declared(&self, folder: &str, end: i64) -> bool {
        Some(end) <= self.declared && !self.awaited.contains_key(folder)
    }

    /// Returns the folders that got a file since they were found complete. Those stay awaited.
    pub fn declare(&mut self, folders: &[(String, Awaited)]) -> Vec<String> {
        let mut late = Vec::new();
        for (folder, seen) in folders {
            if self.awaited.get(folder).is_some_and(|now| now != seen) {
                late.push(folder.clone());
            } else {
                self.awaited.remove(folder);
            }
            self.declared = self.declared.max(Some(seen.end));
        }
        late
    }
}

impl EventTime {
    pub fn enter(self, event_times: &mut EventTimes, partition: &Partition) {
        let time = event_times.get(partition).map_or(self.time, |earlier| earlier.time.max(self.time));
        event_times.insert(partition.clone(), Self { time, ..self });
    }
}
