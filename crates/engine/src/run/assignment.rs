//! One assignment of partitions to one worker, as all that runs for it sees it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use landfall_api::claims::topic_recreated;
use landfall_api::kafka::Subscription;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Partition, Positions};
use tokio_util::sync::CancellationToken;

use super::process::Run;
use crate::group::Committer;
use crate::plan::Stage;

pub struct Assignment<'a> {
    pub run: &'a Run,
    pub stage: &'a Stage,
    pub partitions: Vec<Partition>,
    /// Tells the tasks to commit what they hold and return.
    pub closing: CancellationToken,
    /// The tasks that have started, and have not closed with all committed.
    pub unsaved: RefCell<BTreeSet<String>>,
}

impl<'a> Assignment<'a> {
    pub fn new(run: &'a Run, stage: &'a Stage, partitions: Vec<Partition>, leaving: &CancellationToken) -> Self {
        Self { run, stage, partitions, closing: leaving.child_token(), unsaved: RefCell::default() }
    }

    /// What a stop now leaves uncommitted, for people. `committed` is what `serve` said.
    pub fn unsaved(&self, committed: bool) -> Vec<String> {
        let unsaved = self.unsaved.borrow();
        let tasks = self.stage.tasks.iter().filter(|task| unsaved.contains(&task.name));
        let offsets = (!committed && !self.partitions.is_empty()).then_some("the consumer group's offsets");
        tasks.map(|task| task.key.as_str()).chain(offsets).map(str::to_owned).collect()
    }

    pub async fn check_topics(&self, committer: &Committer) -> Result<()> {
        let names: BTreeSet<String> = self.partitions.iter().map(|partition| partition.topic.to_string()).collect();
        let topics = self.run.kafka.topics(&Subscription::Topics(names.into_iter().collect())).await?;
        for (partition, position) in committer.positions(&self.stage.tasks[0].name) {
            match topics.0.get(&partition.topic) {
                None => return Err(Error::outage(format_args!("the topic {} is gone", partition.topic))),
                Some(topic) if topic.id != position.topic_id => return Err(topic_recreated(&partition.topic)),
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// The first offset that this run leaves alone.
    pub fn end(&self, partition: &Partition) -> i64 {
        self.run.ends(self.stage).map_or(i64::MAX, |ends| ends.get(partition).copied().unwrap_or(0))
    }

    pub fn is_at_end(&self, positions: &Positions) -> bool {
        positions.iter().all(|(partition, position)| position.next >= self.end(partition))
    }
}
