//! The spout's topic, and the client that reads it and the `broker`'s.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use landfall_api::kafka::{Admin, Commits, Fetched, Kafka, Member, Producer, Reader, Subscription, Topic, Topics};
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition, RawBatch, RawBatchBuilder, RawRecord};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::broker::{self, Broker, Written};
use crate::group;
use crate::network::{Link, Request, Server};
use crate::world::{World, chance, millis, pick};

pub const TOPIC: &str = "events";

pub enum Value {
    /// It becomes a row for each id. HBase rejects those that have no name, which is its row key.
    Rows {
        name: Option<String>,
        ids: Vec<i64>,
    },
    Malformed,
    Tombstone,
}

impl Value {
    fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Rows { name, ids } => Some(serde_json::json!({ "name": name, "ids": ids }).to_string().into()),
            Self::Malformed => Some(b"{oops".to_vec()),
            Self::Tombstone => None,
        }
    }
}

#[derive(Default)]
pub struct Records {
    /// With their offsets, which have gaps.
    pub values: Vec<(i64, Value)>,
    /// When each was produced, by offset.
    pub times: BTreeMap<i64, i64>,
    pub end: i64,
}

pub struct Log {
    pub partitions: Vec<Records>,
    /// How many there were at the start.
    pub first_partitions: usize,
    last_id: i64,
    /// Memory that each batch reserves and never touches, so that a few of them fill an inbox.
    ballast: usize,
    pub grown: Arc<Notify>,
}

impl Log {
    pub fn draw() -> Self {
        let first_partitions = fastrand::usize(1..5);
        let partitions = (0..first_partitions).map(|_| Records::default()).collect();
        Self { partitions, first_partitions, last_id: 0, ballast: pick(&[0, 0, 5 << 20]), grown: Arc::default() }
    }

    pub fn all(&self) -> Vec<Partition> {
        (0..self.partitions.len()).map(|number| Partition::new(TOPIC, number as i32)).collect()
    }

    pub fn produce(&mut self) {
        let number = fastrand::usize(..self.partitions.len());
        let records = &mut self.partitions[number];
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
        records.times.insert(records.end, clock::now());
        records.values.push((records.end, value));
        records.end += pick(&[1, 1, 1, 1, 2, 5]);
        self.grown.notify_waiters();
    }

    /// A batch of any length, so that a replay is cut differently.
    fn fetch(&self, partition: &Partition, from: i64) -> RawBatch {
        let records = &self.partitions[partition.number as usize];
        let to = records.end.min(from + fastrand::i64(1..40));
        let mut batch = RawBatchBuilder::with_capacity(0, self.ballast, 0);
        for (offset, value) in records.values.iter().filter(|(offset, _)| (from..to).contains(offset)) {
            let (timestamp, value) = (Some(records.times[offset]), value.bytes());
            batch.push(RawRecord { offset: *offset, timestamp, key: None, value: value.as_deref() });
        }
        batch.finish(partition.clone(), from..to)
    }
}

pub fn topics(log: &Log, broker: &Broker, subscription: &Subscription) -> Topics {
    let written = broker.topics.iter().map(|(name, partitions)| (name.clone(), partitions.len()));
    let all = written.chain([(TOPIC.into(), log.partitions.len())]).filter(|(name, _)| subscription.includes(name));
    Topics(all.map(|(name, count)| (name, Topic { id: "id".into(), partitions: count as i32 })).collect())
}

/// Of a partition that the broker has, `choose` picks the end.
fn end(world: &World, partition: &Partition, choose: fn(&Written) -> i64) -> i64 {
    world.broker.get(partition).map_or_else(|| world.log.partitions[partition.number as usize].end, choose)
}

impl Link {
    async fn ends(&self, partitions: &[Partition], choose: fn(&Written) -> i64) -> Result<Offsets> {
        let partitions = partitions.to_vec();
        self.send(Request::new(Server::Kafka, "offsets_at", ""), move |world| {
            Ok(partitions.iter().map(|partition| (partition.clone(), end(world, partition, choose))).collect())
        })
        .await
    }

    async fn commits(&self, group: &str, partitions: &[Partition], stable: bool) -> Result<Commits> {
        let (group, partitions) = (group.to_owned(), partitions.to_vec());
        self.send(Request::new(Server::Kafka, "committed", &group), move |world| {
            if stable && world.broker.is_unstable(&group, &partitions) {
                return Err(Error::outage("a transaction is about to change the offsets"));
            }
            let mut commits = world.coordinator.group(&group).commits.clone();
            commits.retain(|partition, _| partitions.contains(partition));
            Ok(commits)
        })
        .await
    }
}

#[async_trait(?Send)]
impl Kafka for Link {
    async fn topics(&self, subscription: &Subscription) -> Result<Topics> {
        let subscription = subscription.clone();
        let look = move |world: &mut World| Ok(topics(&world.log, &world.broker, &subscription));
        self.send(Request::new(Server::Kafka, "topics", ""), look).await
    }

    async fn offsets_at(&self, partitions: &[Partition], start: Start) -> Result<Offsets> {
        let ends = self.ends(partitions, Written::stable_end).await?.into_iter();
        Ok(ends.map(|(partition, end)| (partition, if start == Start::Latest { end } else { 0 })).collect())
    }

    async fn written(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.ends(partitions, |written| written.end).await
    }

    async fn create_topic(&self, name: &str, partitions: Option<NonZeroU16>, settings: &[(&str, &str)]) -> Result<()> {
        let (name, is_compacted) = (name.to_owned(), settings.contains(&("cleanup.policy", "compact")));
        self.send(Request::new(Server::Kafka, "create_topic", &name), move |world| {
            world.broker.create(&name, partitions.map_or(1, NonZeroU16::get), is_compacted);
            Ok(())
        })
        .await
    }

    async fn cleanup_policy(&self, topic: &str) -> Result<Option<String>> {
        let topic = topic.to_owned();
        self.send(Request::new(Server::Kafka, "cleanup_policy", &topic), move |world| {
            let policy = if world.broker.compacted.contains(topic.as_str()) { "compact" } else { "delete" };
            Ok(Some(policy.to_owned()))
        })
        .await
    }

    async fn producer(&self, transactional_id: Option<&str>, _: usize) -> Result<Box<dyn Producer>> {
        broker::producer(self, transactional_id.unwrap()).await
    }

    async fn peek_committed(&self, group: &str, partitions: &[Partition]) -> Result<Commits> {
        self.commits(group, partitions, false).await
    }

    async fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Commits> {
        self.commits(group, partitions, true).await
    }

    fn join(&self, group: &str, subscription: &Subscription, _: &str) -> Result<Rc<dyn Member>> {
        Ok(group::join(self, group, subscription))
    }

    fn admin(&self) -> Result<&dyn Admin> {
        Err(Error::setup("the simulation has no administrator"))
    }

    fn read_from(&self, offsets: &Offsets) -> Result<Box<dyn Reader>> {
        Ok(Box::new(LogReader { link: self.clone(), next: offsets.clone() }))
    }
}

fn fetch(world: &World, next: &Offsets) -> Option<RawBatch> {
    let behind = next.iter().filter(|(partition, next)| **next < end(world, partition, Written::stable_end));
    let (partition, &from) = fastrand::choice(Vec::from_iter(behind))?;
    let written = world.broker.get(partition);
    Some(written.map_or_else(|| world.log.fetch(partition, from), |written| written.fetch(partition, from)))
}

struct LogReader {
    link: Link,
    next: Offsets,
}

#[async_trait(?Send)]
impl Reader for LogReader {
    async fn next(&mut self) -> Result<Fetched> {
        let Link { world, process } = &self.link;
        loop {
            // librdkafka mostly retries in silence.
            if world.lock().network.outage(Server::Kafka, *process).is_some() {
                sleep(millis(500..2000)).await;
                if chance(0.2) {
                    return Err(Error::outage("a fetch failed"));
                }
                continue;
            }
            if let Some(batch) = fetch(&world.lock(), &self.next) {
                self.next.insert(batch.partition.clone(), batch.span.end);
                return Ok(Fetched::Batch(Arc::new(batch)));
            }
            let grown = world.lock().log.grown.clone();
            grown.notified().await;
        }
    }
}
