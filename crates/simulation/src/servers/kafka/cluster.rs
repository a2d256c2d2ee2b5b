//! What involves more than one of the source topic, the broker and the group coordinator.

use landfall_api::kafka::{Commits, Subscription, Topic, Topics};
use landfall_core::error::Result;
use landfall_core::record::{Offsets, Partition, RawBatch};

use super::broker::{Broker, PartitionLog};
use super::coordinator::{Connection, Coordinator, MemberGeneration};
use super::source::{SourceTopic, TOPIC};

pub struct Cluster {
    pub source: SourceTopic,
    pub broker: Broker,
    pub coordinator: Coordinator,
}

impl Cluster {
    pub fn draw() -> Self {
        Self { source: SourceTopic::draw(), broker: Broker::default(), coordinator: Coordinator::draw() }
    }

    pub fn topics(&self, subscription: &Subscription) -> Topics {
        topics(&self.source, &self.broker, subscription)
    }

    /// Of a partition that the broker has, `choose` picks the end.
    pub fn end(&self, partition: &Partition, choose: fn(&PartitionLog) -> i64) -> i64 {
        self.broker.get(partition).map_or_else(|| self.source.partitions[partition.number as usize].end, choose)
    }

    /// From any one partition that has more.
    pub fn fetch(&self, next: &Offsets) -> Option<RawBatch> {
        let behind = next.iter().filter(|(partition, next)| **next < self.end(partition, PartitionLog::stable_end));
        let (partition, &from) = fastrand::choice(Vec::from_iter(behind))?;
        let log = self.broker.get(partition);
        Some(log.map_or_else(|| self.source.fetch(partition, from), |log| log.fetch(partition, from)))
    }

    pub fn commit_offsets(&mut self, member: &MemberGeneration, commits: &Commits) -> Result<()> {
        self.coordinator.check(member)?;
        self.broker.supersede(&member.group, commits);
        self.coordinator.group(&member.group).commits.extend(commits.clone());
        Ok(())
    }

    /// Returns the producer's epoch.
    pub fn init_producer(&mut self, id: &str) -> u32 {
        let epoch = self.broker.fence(id);
        self.write_markers(Some(id), 1.0);
        epoch
    }

    /// Returns the transaction's number.
    pub fn begin_transaction(&mut self, id: &str, epoch: u32) -> usize {
        let number = self.broker.next_transaction();
        if self.broker.is_current(id, epoch) {
            self.write_markers(Some(id), 1.0);
            self.broker.begin(number, id);
        }
        number
    }

    pub fn add_offsets(&mut self, number: usize, member: &MemberGeneration, commits: &Commits) -> Result<()> {
        self.coordinator.check(member)?;
        self.broker.add_offsets(number, &member.group, commits)
    }

    pub fn commit_transaction(&mut self, number: usize, id: &str) -> Result<()> {
        self.broker.decide(number, true)?;
        self.write_markers(Some(id), 0.7);
        Ok(())
    }

    /// What Kafka does by itself between two heartbeats. Returns what happened, for the trace.
    pub fn tick(&mut self, connection: impl Fn(usize) -> Connection) -> Vec<String> {
        let partitions = |topic: &str| topics(&self.source, &self.broker, &Subscription::one(topic)).partitions();
        let events = self.coordinator.tick(partitions, connection);
        self.broker.abort_overdue();
        self.write_markers(None, 0.7);
        self.broker.compact_sometimes();
        events
    }

    fn write_markers(&mut self, only: Option<&str>, probability: f64) {
        self.broker.write_markers(only, probability, |offsets| {
            if let Some((group, commits)) = offsets {
                self.coordinator.group(&group).commits.extend(commits);
            }
            self.source.grown.notify_waiters();
        });
    }
}

fn topics(source: &SourceTopic, broker: &Broker, subscription: &Subscription) -> Topics {
    let written = broker.topics.iter().map(|(name, partitions)| (name.clone(), partitions.len()));
    let all = written.chain([(TOPIC.into(), source.partitions.len())]).filter(|(name, _)| subscription.includes(name));
    Topics(all.map(|(name, count)| (name, Topic { id: "id".into(), partitions: count as i32 })).collect())
}
