//! What a sink is: a place where rows land.
//!
//! A sink comes in three steps. Its [`SinkPlan`] is pure and needs no server. Its [`Sink`] is shared
//! by a process's workers. A [`Writer`] belongs to one worker, and lasts until its first error.

mod identity;
mod input;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use arrow::array::StringArray;
use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::{Account, Partition, Positions, Reads, Rows};

pub use self::identity::{Identity, Part};
pub use self::input::Input;
use crate::changes::with_op;
use crate::claims::Claim;
use crate::kafka::{Producer, Subscription};
use crate::rights::Rights;
use crate::writer::Writer;

pub trait SinkPlan: Send + Sync {
    /// Where the rows go, for people.
    fn describe(&self) -> String;

    fn guarantee(&self) -> Guarantee;

    /// What tells its output from any other. A checksum of this is stored, so its wording must not change.
    fn output(&self) -> Option<String> {
        None
    }

    /// The Kafka topic that it writes, if that is always the same.
    fn topic(&self) -> Option<&str> {
        None
    }

    /// The folder that it writes.
    fn folder(&self) -> Option<&str> {
        None
    }

    /// The key of a setting that rests on the watermarks of the spout's own partitions, if one is set.
    fn watermark_key(&self) -> Option<&'static str> {
        None
    }

    /// If a writer takes only the rows that agree in a STRING of their `routing`: the name of that column.
    fn route_column(&self) -> Option<&'static str> {
        None
    }

    /// Whether that column depends on the input's fields, and not only on Kafka's own.
    fn routes_by_fields(&self) -> bool {
        false
    }

    /// The fields that `prepare` needs.
    fn reads(&self) -> Reads {
        Reads::All
    }

    /// Shapes rows for the writer, and rejects those that the server would refuse. It depends on
    /// nothing but each row, so that reading it again finds the same rejects.
    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows>;

    /// If a row replaces the earlier ones with its key: the BINARY column of prepared rows that holds the key. A replay
    /// then leaves out the rows that later records have replaced. It gives the others one `routing` column, with the Unix
    /// milliseconds from which on the pipeline's own writes must win over them.
    fn key_column(&self) -> Option<usize> {
        None
    }

    /// The columns of prepared rows in which a null leaves the earlier row's value. A replay then leaves out only the
    /// values that later records have replaced.
    fn partial_columns(&self) -> Range<usize> {
        0..0
    }

    /// If it [mirrors changes](crate::changes): the columns of prepared rows that tell which stored row each changes.
    fn primary_key(&self) -> Option<&[usize]> {
        None
    }

    /// Whether its writer takes the values that a row under a new key lacks from the row under the old one.
    fn moves_values(&self) -> bool {
        false
    }

    /// Whether what the pipeline writes during a replay wins over the replay's rows, by the time in their `routing`.
    fn is_fenced_by_time(&self) -> bool {
        false
    }

    /// Prepared rows as the writer would store them, for people to see.
    fn preview(&self, prepared: &Rows) -> Result<Rows> {
        with_op(prepared.clone())
    }

    /// Adds those that it needs on servers whose rights Ranger can manage.
    fn list_rights(&self, _identity: &Identity, _rights: &mut Rights) {}

    /// Does no I/O. It fails if the section for its server is missing.
    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>>;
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
    /// Asks the server whether `open` could work, without changing anything. The first line says what it found, and each
    /// further one describes a server.
    async fn probe(&self) -> Result<String>;

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)>;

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

    /// How many rows are really in each *place*: a folder or a partition, which users may delete as a whole. It may leave
    /// out those that are not `wanted`. The rows that the sink has written under the names of `other_runs` count too.
    /// `None` if it cannot count them.
    async fn count_places(
        &self,
        _other_runs: &[String],
        _wanted: Option<&BTreeSet<String>>,
    ) -> Result<Option<Counted>> {
        Ok(None)
    }

    /// `None` if the output is all one place, whose name is empty.
    async fn placer(&self) -> Result<Option<Placer>> {
        Ok(None)
    }

    /// For a backfill that has committed all its rows. It may be called again.
    async fn finish_backfill(&self) -> Result<()> {
        Ok(())
    }
}

/// A worker's consumer group, for as long as one assignment lasts.
#[async_trait(?Send)]
pub trait ConsumerGroup {
    /// What the whole group reads.
    fn subscription(&self) -> &Subscription;

    /// What any group of the pipeline reads. Their dead letters share a store.
    fn all_subscriptions(&self) -> &[Subscription];

    /// Unix milliseconds, above all that earlier owners of these partitions can ever get, whatever the clocks say.
    /// It rests on a commit to the group in the last two seconds, so a zombie soon fails to get one.
    async fn fencing_timestamp(&self) -> Result<i64>;

    /// Commits a sink's positions atomically with what its producer has sent.
    async fn commit_transaction(&self, producer: &dyn Producer, sink: &str, positions: &Positions) -> Result<()>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RowCount {
    pub counted: u64,
    /// Rows in files that are still open. Those cannot be read, so this is what the sink committed.
    pub open: u64,
}

/// What is really in a sink's output, as of its stored positions.
pub struct Counted {
    pub positions: Positions,
    pub places: BTreeMap<String, RowCount>,
    /// Whether these are all rows of a table, which others may write too.
    pub is_shared: bool,
}

/// Names the place of each prepared row.
pub type Placer = Box<dyn Fn(&Rows) -> Result<StringArray>>;
