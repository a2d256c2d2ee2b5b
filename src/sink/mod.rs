//! Where rows land: a file or folder per TOML `type`. `state` holds the two that stateful bolts are made of.
//!
//! A sink comes in three steps. Its [`SinkPlan`] is pure and needs no server. Its [`Sink`] is shared
//! by a process's workers. A [`Writer`] belongs to one worker, and lasts until its first error.

mod email;
mod files;
mod hbase;
mod hdfs;
mod hive;
mod kafka;
mod posting;
mod row_ids;
mod solr;
pub mod state;
mod webhook;

use std::rc::Rc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

pub use self::hdfs::{LetterFile, letter_files};
use crate::client::Servers;
use crate::client::rights::{Access, Resource, Rights};
use crate::commit::{Book, Claim};
use crate::error::{Locate, Result};
use crate::expr::{Expression, Selection};
use crate::record::{Account, Partition, Positions, Reads, Reject, Rows};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SinkConfig {
    /// Files in HDFS.
    Hdfs(hdfs::Config),
    /// Rows of an HBase table.
    Hbase(hbase::Config),
    /// Rows of a transactional Hive table.
    Hive(hive::Config),
    /// Records in Kafka topics.
    Kafka(kafka::Config),
    /// Documents in a Solr collection.
    Solr(solr::Config),
    /// Mail, by SMTP.
    Email(email::Config),
    /// JSON, posted to a URL.
    Webhook(webhook::Config),
}

impl SinkConfig {
    /// Checks the sink against its input. An error starts with the key at fault.
    pub fn plan(self, input: &Input<'_>) -> Result<Box<dyn SinkPlan>> {
        match self {
            Self::Hdfs(config) => config.plan(input),
            Self::Hbase(config) => config.plan(input),
            Self::Hive(config) => config.plan(input),
            Self::Kafka(config) => config.plan(input),
            Self::Solr(config) => config.plan(input),
            Self::Email(config) => config.plan(input),
            Self::Webhook(config) => config.plan(input),
        }
    }
}

/// The sinks that can hold dead letters.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeadLetterConfig {
    /// JSON lines in HDFS.
    Hdfs(hdfs::DeadLetterConfig),
    /// The records themselves, with headers that say what went wrong.
    Kafka(kafka::DeadLetterConfig),
}

impl DeadLetterConfig {
    pub fn plan(self) -> Result<Box<dyn SinkPlan>> {
        match self {
            Self::Hdfs(config) => config.plan(),
            Self::Kafka(config) => config.plan(),
        }
    }
}

/// The rows that reach a sink, and its `fields`.
pub struct Input<'a> {
    pub schema: &'a SchemaRef,
    pub fields: Option<&'a [String]>,
}

impl Input<'_> {
    fn selection(&self) -> Result<Selection> {
        Selection::plan(self.fields.unwrap_or(&["*".to_owned()]), self.schema).at("fields")
    }

    /// Plans the table of names and SQL under `key`.
    fn expressions(&self, key: &str, table: &IndexMap<String, String>) -> Result<Vec<(String, Expression)>> {
        let plan = |(name, sql): (&String, &String)| {
            Ok((name.clone(), Expression::plan(sql, self.schema).at(format_args!("{key}.{name}"))?))
        };
        table.iter().map(plan).collect()
    }
}

/// What a sink's stores are named after.
#[derive(Clone)]
pub struct Identity {
    pub pipeline: String,
    pub sink: String,
}

impl Identity {
    /// That of a worker whose first partition is `lead`.
    fn transactional_id(&self, lead: &Partition) -> String {
        format!("{}.{}.{}-{}", self.pipeline, self.sink, lead.topic, lead.number)
    }

    /// The rights of one who writes `topic` in transactions.
    fn list_producer_rights(&self, topic: &str, creates: bool, rights: &mut Rights) {
        let writing = [Access::Publish, Access::Describe];
        rights.need(Resource::Topic(topic.to_owned()), writing.into_iter().chain(creates.then_some(Access::Create)));
        rights.need(Resource::TransactionalIds(format!("{}.", self.pipeline)), writing);
    }
}

pub trait SinkPlan: Send + Sync {
    /// Where the rows go, for people.
    fn describe(&self) -> String;

    /// The Kafka topic that it writes, if that is always the same.
    fn topic(&self) -> Option<&str> {
        None
    }

    /// The HDFS folder that it writes.
    fn folder(&self) -> Option<&str> {
        None
    }

    /// Whether it writes `_SUCCESS`, which rests on how far the spout's partitions have come.
    fn has_success_file(&self) -> bool {
        false
    }

    /// The fields that `prepare` needs.
    fn reads(&self) -> Reads {
        Reads::All
    }

    /// Shapes rows for the writer, and rejects those that the server would refuse. It depends on
    /// nothing but each row, so that a replay finds the same rejects.
    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows>;

    /// Whether its server may still refuse single rows, which [`Writer::send`] then names.
    fn may_refuse(&self) -> bool {
        false
    }

    /// Prepared rows as the writer would store them, for people to see.
    fn preview(&self, prepared: &Rows) -> Result<Rows> {
        Ok(prepared.clone())
    }

    /// Adds those that it needs on servers whose rights Ranger can manage.
    fn list_rights(&self, _identity: &Identity, _rights: &mut Rights) {}

    /// Does no I/O. It fails if the section for its server is missing.
    fn bind(&self, servers: &Servers, identity: Identity) -> Result<Box<dyn Sink>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// The sink stores its positions atomically with its data.
    OwnStore,
    /// The positions reach the consumer group in the transaction that holds the data.
    GroupTransaction,
    /// The positions reach the consumer group after the data, and writing again changes nothing.
    Repeatable,
    /// The same, but the receiver gets again what is written again, with the same ids.
    AtLeastOnce,
}

/// The contract, which `tests/servers/contract.rs` holds every sink to:
///
/// 1. `open` returns the positions of the last commit that took effect, for any owner, and first
///    undoes whatever was written after it. For a `Repeatable` or `AtLeastOnce` sink they may
///    be earlier, and nothing is undone.
/// 2. Once `open` has returned, no earlier owner of those partitions can change the outcome,
///    except that those of an `AtLeastOnce` sink may repeat rows.
/// 3. When `commit` has returned, every row written before it is durable and can be read.
/// 4. Any call may fail or be cancelled at any point. The writer is then dropped, and 1 holds.
#[async_trait(?Send)]
pub trait Sink: Send + Sync {
    fn guarantee(&self) -> Guarantee;

    /// Asks the server whether `open` could work, without changing anything. Says what it found.
    async fn probe(&self) -> Result<String>;

    async fn open(&self, claim: &Claim, book: &Rc<Book>) -> Result<(Box<dyn Writer>, Positions)>;

    /// Aborts any Kafka transaction of an earlier owner whose first partition was `lead`.
    async fn abort_transaction(&self, _lead: &Partition) -> Result<()> {
        Ok(())
    }

    /// Replaces the positions in the sink's own store, if it has one, while no worker runs.
    async fn place(&self, _claim: &Claim) -> Result<()> {
        Ok(())
    }

    /// What the sink's own store holds.
    async fn stored(&self) -> Result<Positions> {
        Ok(Positions::new())
    }

    /// The stored positions and, as of them, how many rows are really in the output, if it can count them.
    async fn census(&self) -> Result<(Positions, Option<Census>)> {
        Ok((self.stored().await?, None))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub counted: u64,
    /// Rows in files that are still open. Those cannot be read, so this is the ledger's word.
    pub open: u64,
}

#[async_trait(?Send)]
pub trait Writer {
    /// Takes the rows of whole records, and returns how many rows. It takes none only when it is then full.
    async fn write(&mut self, rows: &Rows) -> Result<usize>;

    /// For a sink that keeps event time: sees the rows that tell it, before those of the same records are written.
    fn observe(&mut self, _rows: &Rows) -> Result<()> {
        Ok(())
    }

    /// Hears, before its last commit, that a run to the end has given it all there is.
    fn reach_end(&mut self) {}

    /// Whether it must commit before it takes more.
    fn is_full(&self) -> bool {
        false
    }

    /// Whether all that it took is committed.
    fn is_clean(&self) -> bool {
        self.due().is_none()
    }

    /// What it wants done next, and when.
    fn due(&self) -> Option<Due>;

    /// Does what was `Duty::Upkeep`.
    async fn upkeep(&mut self) -> Result<()> {
        Ok(())
    }

    /// Comes before each commit. A sink whose server may refuse rows sends here what it has taken.
    async fn send(&mut self) -> Result<Vec<Sent>> {
        Ok(Vec::new())
    }

    /// Commits all rows taken, which are those before `positions`. After the `last` commit nothing stays open.
    async fn commit(&mut self, positions: &Positions, last: bool) -> Result<()>;

    /// Clears away what deposed owners have left since `open` did so.
    async fn sweep(&self) -> Result<()> {
        Ok(())
    }
}

/// Rows that a server has been offered, and those of them that it would not have.
pub struct Sent {
    pub rows: Rows,
    pub refused: Vec<Reject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    pub at: Instant,
    pub duty: Duty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Commit,
    /// A sync or a heartbeat.
    Upkeep,
}

impl Due {
    fn commit(at: Instant) -> Self {
        Self { at, duty: Duty::Commit }
    }

    fn upkeep(at: Instant) -> Self {
        Self { at, duty: Duty::Upkeep }
    }
}
