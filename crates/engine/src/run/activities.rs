//! What each open sink task is doing, for an operator to see.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use landfall_api::writer::Wait;
use landfall_core::sync::lock;

#[derive(Default)]
pub struct Activities {
    entries: Mutex<BTreeMap<u64, Activity>>,
    issued: AtomicU64,
}

#[derive(Clone)]
pub struct Activity {
    pub task: String,
    /// If each topic has a task of its own.
    pub topic: Option<Arc<str>>,
    /// The tables or folders that such a task has open.
    pub tables: Vec<String>,
    /// One for each writer that holds uncommitted rows.
    pub waits: Vec<Wait>,
}

/// An activity is on record until this is dropped.
pub(super) struct Entry<'a> {
    activities: &'a Activities,
    number: u64,
}

impl Activities {
    pub fn all(&self) -> Vec<Activity> {
        lock(&self.entries).values().cloned().collect()
    }

    pub(super) fn enter(&self, task: &str, topic: Option<Arc<str>>) -> Entry<'_> {
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        let activity = Activity { task: task.to_owned(), topic, tables: Vec::new(), waits: Vec::new() };
        lock(&self.entries).insert(number, activity);
        Entry { activities: self, number }
    }
}

impl Entry<'_> {
    pub fn update(&self, tables: Vec<String>, waits: Vec<Wait>) {
        if let Some(activity) = lock(&self.activities.entries).get_mut(&self.number) {
            (activity.tables, activity.waits) = (tables, waits);
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        lock(&self.activities.entries).remove(&self.number);
    }
}
