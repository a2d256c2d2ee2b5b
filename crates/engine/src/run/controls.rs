//! What an operator may change while a process runs, and which partitions its workers hold.
//!
//! A stage's workers have indexes from 0, and those below `workers` run. Changing that number
//! only makes workers join or leave their group, so it is as safe as starting or stopping a process.

use std::collections::BTreeMap;
use std::sync::Mutex;

use landfall_core::record::Partition;
use landfall_core::sync::lock;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub struct Controls {
    paused: watch::Sender<bool>,
    workers: watch::Sender<usize>,
    /// By consumer group and the worker's index.
    assignments: Mutex<BTreeMap<String, BTreeMap<usize, Vec<Partition>>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Active,
    Paused,
    /// A worker has yet to get its partitions, or to give them up.
    Rebalancing,
    Stopping,
}

/// What an operator has set. It outlasts a run that ends to be planned anew.
#[derive(Clone, Copy)]
pub struct Orders {
    is_paused: bool,
    workers: usize,
}

/// A worker's assignment is on record until this is dropped.
pub struct Holding<'a> {
    controls: &'a Controls,
    group: &'a str,
    index: usize,
}

impl Controls {
    pub fn new(workers: usize) -> Self {
        Self { paused: watch::Sender::new(false), workers: watch::Sender::new(workers), assignments: Mutex::default() }
    }

    pub fn orders(&self) -> Orders {
        Orders { is_paused: self.is_paused(), workers: self.workers() }
    }

    pub fn follow(&self, Orders { is_paused, workers }: Orders) {
        self.paused.send_replace(is_paused);
        self.workers.send_replace(workers);
    }

    pub fn is_paused(&self) -> bool {
        *self.paused.borrow()
    }

    /// Paused workers read nothing. They keep their partitions, and their sinks commit as usual.
    pub fn set_paused(&self, paused: bool) {
        if self.paused.send_replace(paused) != paused {
            tracing::info!("{}", if paused { "paused" } else { "resumed" });
        }
    }

    pub(super) async fn until_paused_is(&self, wanted: bool) {
        let _ = self.paused.subscribe().wait_for(|&paused| paused == wanted).await;
    }

    pub fn workers(&self) -> usize {
        *self.workers.borrow()
    }

    pub fn set_workers(&self, workers: usize) {
        let before = self.workers.send_replace(workers);
        tracing::info!("going from {before} to {workers} workers");
    }

    pub(super) async fn until_worker_is_wanted(&self, index: usize, wanted: bool) {
        let _ = self.workers.subscribe().wait_for(|&workers| (index < workers) == wanted).await;
    }

    pub(super) fn hold<'a>(&'a self, group: &'a str, index: usize, partitions: &[Partition]) -> Holding<'a> {
        lock(&self.assignments).entry(group.to_owned()).or_default().insert(index, partitions.to_vec());
        Holding { controls: self, group, index }
    }

    pub fn partitions(&self, group: &str) -> Vec<Partition> {
        lock(&self.assignments).get(group).into_iter().flat_map(BTreeMap::values).flatten().cloned().collect()
    }

    /// Whether the group has dealt all its partitions to other processes.
    pub fn stands_by(&self, group: &str) -> bool {
        self.is_settled(group) && self.partitions(group).is_empty()
    }

    pub(super) fn is_settled(&self, group: &str) -> bool {
        lock(&self.assignments).get(group).is_some_and(|held| held.keys().copied().eq(0..self.workers()))
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        if let Some(held) = lock(&self.controls.assignments).get_mut(self.group) {
            held.remove(&self.index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_workers_changes_though_nothing_is_logged() {
        let controls = Controls::new(1);
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::default(), || controls.set_workers(3));
        assert_eq!(controls.workers(), 3);
    }

    #[test]
    fn the_next_run_follows_the_orders_of_the_last() {
        let (last, next) = (Controls::new(1), Controls::new(1));
        last.set_workers(4);
        last.set_paused(true);
        next.follow(last.orders());
        assert_eq!((next.workers(), next.is_paused()), (4, true));
    }
}
