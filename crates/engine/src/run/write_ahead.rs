//! A sink commits only after the letters for what was rejected on its way.
//!
//! Otherwise a crash could leave it ahead of them, and a mended pipeline would not find those rejects again.

use std::collections::BTreeMap;

use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition};

use super::assignment::Assignment;
use super::inbox::Inbox;
use crate::group::Committer;

pub struct WriteAhead<'a> {
    inboxes: &'a [Inbox],
    /// By the index of a task of letters: the positions that it must have committed.
    awaited: BTreeMap<usize, Offsets>,
}

impl<'a> WriteAhead<'a> {
    /// The inboxes are those of the stage's tasks.
    pub fn new(inboxes: &'a [Inbox]) -> Self {
        Self { inboxes, awaited: BTreeMap::new() }
    }

    pub fn expect(&mut self, task: usize, partition: &Partition, offset: i64) {
        let next = self.awaited.entry(task).or_default().entry(partition.clone()).or_default();
        *next = (offset + 1).max(*next);
    }

    pub fn clear(&mut self) {
        self.awaited.clear();
    }

    pub async fn wait(&mut self, assignment: &Assignment<'_>, committer: &Committer) -> Result<()> {
        for (task, offsets) in std::mem::take(&mut self.awaited) {
            let Some(inbox) = self.inboxes.iter().find(|inbox| inbox.task == task) else { continue };
            let closing = &assignment.closing;
            loop {
                let positions = committer.positions(&assignment.stage.tasks[task].name);
                // A run to the end reads no more of a topic that it has set aside.
                let is_missed = |(partition, &next): (&Partition, &i64)| {
                    !inbox.has(partition, next) && (closing.is_cancelled() || assignment.end(partition) < next)
                };
                if offsets.iter().all(|(partition, &next)| positions[partition].next >= next) {
                    break;
                } else if offsets.iter().any(is_missed) {
                    return Err(Error::outage("its dead letters could not be written"));
                }
                inbox.hurry();
                tokio::select! { biased;
                    () = inbox.progressed.notified() => {}
                    () = closing.cancelled(), if !closing.is_cancelled() => {}
                }
            }
        }
        Ok(())
    }
}
