//! Kafka as the engine sees it: the source of all records, and the coordinator of the workers.
//!
//! Belonging to a group and reading records are separate clients. A worker whose sinks are slow
//! just stops reading, and stays in its group; to seek, it opens another reader.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU16;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::{Offsets, Partition, RawBatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::brokers::Abilities;

#[async_trait(?Send)]
pub trait Kafka: Send + Sync {
    async fn abilities(&self) -> Result<Abilities>;

    /// The topics that exist of those subscribed to.
    async fn topics(&self, subscription: &Subscription) -> Result<Topics>;

    /// `Latest` is the end of the committed records, and so is a time after the last of them.
    async fn offsets_at(&self, partitions: &[Partition], start: Start) -> Result<Offsets>;

    /// The ends of all that was written, open transactions included.
    async fn written(&self, partitions: &[Partition]) -> Result<Offsets>;

    /// Returns once every transaction that has written to these partitions so far has ended there.
    /// That is a moment after its commit has returned, and until then `Latest` lies before its records.
    async fn await_transactions(&self, partitions: &[Partition]) -> Result<()> {
        let written = self.written(partitions).await?;
        let lags = |(partition, end): (&Partition, &i64)| written.get(partition) > Some(end);
        while self.offsets_at(partitions, Start::Latest).await?.iter().any(lags) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Empty if there is no such topic.
    async fn partitions_of(&self, topic: &str) -> Result<Vec<Partition>> {
        Ok(self.topics(&Subscription::one(topic)).await?.partitions())
    }

    async fn has_topic(&self, name: &str) -> Result<bool> {
        Ok(!self.topics(&Subscription::one(name)).await?.0.is_empty())
    }

    /// Succeeds if the topic exists. Without `partitions`, the broker's default holds. Where the cluster's policy
    /// refuses the `settings`, the topic takes smaller records, or has the broker's own segments.
    async fn create_topic(&self, name: &str, partitions: Option<NonZeroU16>, settings: &[(&str, &str)]) -> Result<()>;

    /// One of landfall's own, with one partition. Returns once it can be used.
    async fn ensure_topic(&self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        while !self.has_topic(name).await? {
            self.create_topic(name, Some(NonZeroU16::MIN), settings).await?;
            // Brokers learn of it a moment after the controller has answered.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Empty if the broker does not tell, as without the right to DescribeConfigs.
    async fn topic_settings(&self, topic: &str) -> Result<BTreeMap<String, String>>;

    async fn cleanup_policy(&self, topic: &str) -> Result<Option<String>> {
        Ok(self.topic_settings(topic).await?.remove("cleanup.policy"))
    }

    /// With a transactional id, this aborts what an earlier producer of that id left open.
    async fn producer(&self, transactional_id: Option<&str>, max_record: usize) -> Result<Box<dyn Producer>>;

    /// Waits for transactions that are about to change these offsets.
    async fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Commits>;

    /// As `committed`, but without waiting, which under a busy group could take for ever.
    async fn peek_committed(&self, group: &str, partitions: &[Partition]) -> Result<Commits> {
        self.committed(group, partitions).await
    }

    /// With static membership, `name` tells this member from the others of its process.
    fn join(&self, group: &str, subscription: &Subscription, name: &str) -> Result<Rc<dyn Member>>;

    fn read_from(&self, offsets: &Offsets) -> Result<Box<dyn Reader>>;

    fn admin(&self) -> Result<&dyn Admin>;
}

/// What only an operator's commands and the dashboard ask of the cluster.
#[async_trait]
pub trait Admin: Send + Sync {
    /// Fails as creating the topic would, and creates nothing.
    async fn rehearse_creation(&self, topic: &str) -> Result<()>;

    /// What this client may do with a topic. `None` if there is no such topic, or the broker does not tell.
    async fn topic_access(&self, topic: &str) -> Result<Option<Vec<Access>>>;

    async fn group_access(&self, group: &str) -> Result<Option<Vec<Access>>>;

    async fn members(&self, group: &str) -> Result<Vec<GroupMemberInfo>>;

    /// Commits from outside the group, which the broker allows only while it has no members.
    async fn overwrite(&self, group: &str, commits: &Commits) -> Result<()>;
}

#[derive(Serialize)]
pub struct GroupMemberInfo {
    pub id: String,
    pub host: String,
    pub partitions: Vec<Partition>,
}

/// A member of a group that rebalances eagerly: `Assigned` alternates with `Revoked` or `Lost`.
#[async_trait(?Send)]
pub trait Member {
    /// Cancel-safe. The member stays in its group only while this is awaited.
    async fn next_event(&self) -> Result<Event>;

    /// Lets the rebalance go on after `Revoked` or `Lost`.
    fn release(&self) -> Result<()>;

    /// Fails unless the assignment still stands. Some partitions may have been committed even so.
    async fn commit(&self, commits: &Commits) -> Result<()>;

    /// As it was when the current assignment arrived.
    fn generation(&self) -> Option<Generation>;

    /// Has `leave` give up a static member's place too, which the group would otherwise keep for its return.
    fn resign(&self) {}

    async fn leave(&self);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Assigned(Vec<Partition>),
    /// The group waits for this member to commit and release its partitions.
    Revoked,
    /// Others may have the partitions already.
    Lost,
}

/// Proof of an assignment. The broker refuses a transaction's offsets once it is out of date.
pub type Generation = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub struct Outgoing<'a> {
    pub topic: &'a str,
    /// By default, the key decides.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(&'a str, Option<&'a [u8]>)],
}

impl Outgoing<'_> {
    /// At least what the record takes on the wire, alone in its batch.
    pub fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(name, value)| 10 + name.len() + length(*value));
        100 + length(self.key) + length(self.value) + headers.sum::<usize>()
    }
}

/// After any error it is unusable. Dropping it aborts an open transaction.
#[async_trait(?Send)]
pub trait Producer {
    fn begin(&self) -> Result<()>;

    /// Queues a record. It fails if the queue is full.
    fn offer(&self, outgoing: &Outgoing<'_>) -> Result<()>;

    /// Waits until the brokers have all that was sent.
    async fn flush(&self) -> Result<()>;

    /// Commits what was sent and flushed, together with the group's offsets. After an error the outcome is unknown.
    async fn commit(&self, commits: &Commits, generation: Generation) -> Result<()>;

    /// As `commit`, for records that are their own account of how far their producer has come.
    async fn commit_records(&self) -> Result<()>;
}

impl dyn Producer + '_ {
    pub async fn send(&self, outgoing: &Outgoing<'_>) -> Result<()> {
        if self.offer(outgoing).is_ok() {
            return Ok(());
        }
        // A full queue calls for a flush, and after other errors the flush knows the first cause.
        self.flush().await?;
        self.offer(outgoing)
    }
}

/// Reads committed records. Each batch of a partition starts where the one before ended.
#[async_trait(?Send)]
pub trait Reader {
    /// Cancel-safe. After an error or `OutOfRange` the reader is spent.
    async fn next(&mut self) -> Result<Fetched>;

    /// At the end of the log, it may let records gather for so long between fetches.
    fn gather_for(&mut self, _time: Duration) {}
}

pub enum Fetched {
    Batch(Arc<RawBatch>),
    OutOfRange(Partition),
}

#[derive(Clone, Debug)]
pub enum Subscription {
    Topics(Vec<String>),
    /// Matches whole names.
    Pattern(regex::Regex),
}

impl Subscription {
    pub fn one(topic: &str) -> Self {
        Self::Topics(vec![topic.to_owned()])
    }

    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Topics(names) => names.iter().any(|name| name == topic),
            Self::Pattern(pattern) => pattern.is_match(topic) && !topic.starts_with("__"),
        }
    }
}

impl fmt::Display for Subscription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topics(names) => formatter.write_str(&names.join(", ")),
            Self::Pattern(pattern) => write!(formatter, "topics matching {pattern}"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Topics(pub BTreeMap<Arc<str>, Topic>);

#[derive(Clone, Debug)]
pub struct Topic {
    /// See [`crate::topic_id`] for how to compare it.
    pub id: Arc<str>,
    pub partitions: i32,
}

impl Topics {
    pub fn partitions(&self) -> Vec<Partition> {
        let numbered = |(name, topic): (&Arc<str>, &Topic)| {
            let name = name.clone();
            (0..topic.partitions).map(move |number| Partition::new(name.clone(), number))
        };
        self.0.iter().flat_map(numbered).collect()
    }
}

pub type Commits = BTreeMap<Partition, Commit>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

/// Kafka's own rule for a topic's name.
pub fn is_topic_name(name: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name.bytes().all(legal) && !matches!(name, "." | "..")
}

/// What reads the records from Kafka.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fetcher {
    /// landfall's own, and librdkafka where a setting or a topic is beyond that. The log then says why.
    #[default]
    Auto,
    /// landfall's own, or else an error.
    Native,
    /// It takes several times the CPU.
    Librdkafka,
}
