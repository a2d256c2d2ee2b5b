//! The Hive metastore: its tables, transactions and locks. No crate has the transaction calls.

mod abilities;
mod alphabet;
mod alter;
mod client;
mod commit_lock;
mod config;
mod connect;
mod locks;
mod name;
mod notifications;
mod snapshot;
mod swap;
mod tables;
mod turn;

use std::collections::BTreeMap;

use async_trait::async_trait;
use landfall_core::error::Result;

pub use self::commit_lock::{CommitLock, OpenTxns};
pub use self::config::HiveConfig;
pub use self::connect::connect;
pub use self::name::TableName;
pub use self::snapshot::{Ids, Snapshot};
pub use self::tables::{Buckets, Column, Storage, Table, TablePartition};
pub use self::turn::{ALTERING, in_turn_to_update, with_lock};

pub type ColumnChange<'a> = dyn Fn(&Table) -> Result<Vec<Column>> + 'a;

/// Conditions and values are in Hive's SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    NotNull { column: String },
    Check { condition: String },
    Default { column: String, value: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenTxn {
    pub id: i64,
    pub label: String,
    /// Milliseconds since 1970, by the server's clock.
    pub last_heartbeat: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub id: i64,
    pub acquired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    Done,
    /// The transaction was aborted, or ended so long ago that the metastore has forgotten how.
    Gone,
}

/// What a transaction does to a table or a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    /// Of two that overlap in time, Hive aborts or restarts the later one.
    Update,
}

/// Where the metastore must keep a partition's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameUse {
    Partitions,
    /// Also in its records of transactions, by which it finds the aborted deltas to delete.
    Transactions,
}

/// A change to a table that depends on one of its parameters.
pub struct Swap<'a> {
    pub key: &'a str,
    pub expected: &'a str,
    /// The parameters to set, `key` among them, and those to remove.
    pub parameters: BTreeMap<String, Option<String>>,
    /// Each replaces the type of the column of its name, or else is added.
    pub columns: Vec<Column>,
    /// Whether the table's writers take the lock. If not, they all rely on the server to compare.
    pub takes_lock: bool,
    /// The transaction in which the caller holds that lock already.
    pub turn: Option<i64>,
}

#[derive(Clone, Copy, Default)]
pub struct Swapped {
    /// False if the parameter had another value.
    pub is_done: bool,
    /// Whether it took the lock away from a silent writer, whose alter may yet arrive.
    pub has_deposed: bool,
}

/// New files in one folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WrittenFiles {
    /// The values of its partition, not escaped. A table without partitions has none.
    pub values: Vec<String>,
    /// With the file system's address: a delta, or the location of an external table or its partition.
    pub folder: String,
    pub names: Vec<String>,
}

/// Transactions and locks belong to no connection, and a lock lasts as long as its transaction.
/// A server's failure or refusal is an outage, after which the call may still have taken effect.
#[async_trait(?Send)]
pub trait Metastore: Send + Sync {
    async fn table(&self, name: &TableName) -> Result<Option<Table>>;

    /// Those that are enabled. Hive enforces no keys, so they are not among them.
    async fn constraints(&self, name: &TableName, table: &Table) -> Result<Vec<Constraint>>;

    /// For `landfall check`: the version that it reports, and what it was found able to do.
    async fn describe(&self) -> Result<String>;

    /// Whether its transactional tables are of the kind that came with Hive 3.
    async fn has_write_ids(&self) -> Result<bool>;

    /// Whether `commit` stores its key and value.
    async fn stores_commit_values(&self) -> Result<bool>;

    /// One of the server's `metastore.*` or `hive.*` settings.
    async fn setting(&self, name: &str) -> Result<Option<String>>;

    /// Creates a table, unless the name is taken. It is external if its parameters say `EXTERNAL=TRUE`.
    async fn create_table(&self, name: &TableName, table: &Table) -> Result<()>;

    /// Gives the table and its partitions the columns that `change` wants for it, in which none is removed or moved.
    /// Workers take turns at this, so each sees what the others have changed.
    async fn alter_columns(&self, name: &TableName, change: &ColumnChange<'_>) -> Result<()>;

    /// Alters the table if its parameter has the expected value.
    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<Swapped>;

    /// Where a database keeps its external tables. `None` if it is missing.
    async fn database_location(&self, database: &str) -> Result<Option<String>>;

    /// Gives the named partitions the columns that the table has now.
    async fn cascade_columns(&self, table: &TableName, names: &[String]) -> Result<()>;

    async fn partition_names(&self, table: &TableName) -> Result<Vec<String>>;

    /// Those of the named partitions that exist, in any order.
    async fn partitions(&self, table: &TableName, names: &[String]) -> Result<Vec<TablePartition>>;

    /// Why its database could not keep a partition of this name in the table, which must exist. It asks the server only
    /// the first time that it meets a character outside Windows-1252, and one beyond U+FFFF.
    async fn partition_fault(&self, table: &TableName, name: &str, used: NameUse) -> Result<Option<String>>;

    /// Adds those that are missing, with their values and locations, stored as the table is. It fails
    /// as a whole if someone adds one of them at the same time.
    async fn add_partitions(&self, table: &TableName, partitions: &[TablePartition]) -> Result<()>;

    /// Creates a view that is only there to hold one parameter, unless the name is taken.
    async fn create_view(&self, name: &TableName, key: &str, value: &str) -> Result<()>;

    /// Removes a transactional table's statistics, from which Hive would answer `count(*)`, since no commit updates them.
    async fn forget_statistics(&self, name: &TableName) -> Result<()>;

    /// The same for partitions.
    async fn forget_partition_statistics(&self, table: &TableName, names: &[String]) -> Result<()>;

    /// The label, of at most 128 characters, shows as the transaction's host. The request is never
    /// sent twice, since the caller would not hear of the transaction that the first one opened.
    async fn open_txn(&self, label: &str) -> Result<i64>;

    async fn open_txns(&self) -> Result<Vec<OpenTxn>>;

    /// The ids of those that are open or aborted. The metastore forgets an abort once it has cleaned up after it.
    async fn uncommitted_txns(&self) -> Result<Vec<i64>>;

    /// The transactions, and the writes of this table, that are committed by now.
    async fn snapshot(&self, table: &TableName) -> Result<Snapshot>;

    /// Keeps the table from being dropped or overwritten, and Hive 3's cleaner from deleting its folders.
    async fn lock_for_reading(&self, txn: i64, table: &TableName) -> Result<Lock>;

    async fn write_id(&self, txn: i64, table: &TableName) -> Result<i64>;

    /// Must follow [`Self::write_id`] and precede every file: it is what keeps an aborted write hidden.
    async fn lock_for_insert(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock>;

    /// The same, but it also keeps out everyone else who updates or deletes. Readers go on.
    async fn lock_for_update(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock>;

    /// Keeps an aborted write hidden in the partitions that get files, by name. It also shows them to the compactor.
    async fn report_partitions(
        &self,
        txn: i64,
        write_id: i64,
        table: &TableName,
        names: &[String],
        operation: Operation,
    ) -> Result<()>;

    /// Tells the metastore's listeners, if it has any, which files the transaction is about to commit. Those of one
    /// partition must follow each other.
    async fn announce_deltas(&self, txn: i64, write_id: i64, table: &TableName, written: &[WrittenFiles])
    -> Result<()>;

    /// The same for files that are already in an external table.
    async fn announce_files(&self, table: &TableName, written: &[WrittenFiles]) -> Result<()>;

    /// Queues a minor compaction of an insert-only table, unless one is under way. On Hive 3 that rewrites nothing: it
    /// deletes aborted deltas, after which the metastore drops its records of the table's transactions.
    async fn request_cleaning(&self, table: &TableName) -> Result<()>;

    /// An exclusive lock on `database.table`, or on a made-up name of at most 128 characters. Letter case does not count.
    async fn lock_name(&self, txn: i64, name: &str) -> Result<Lock>;

    /// Whether the lock has been acquired by now.
    async fn check_lock(&self, txn: i64, lock: i64) -> Result<bool>;

    /// The transactions that hold the lock on a name or wait for it, in their turn. A request is granted only when
    /// its own transaction checks it, so a dead one that waits holds up those behind it too.
    async fn lock_queue(&self, name: &str) -> Result<Vec<i64>>;

    async fn heartbeat(&self, txn: i64) -> Result<()>;

    /// Commits, and atomically sets a parameter: a table's id, a key that exists and starts with `_meta`, and
    /// a value. The server does so even while a lock is waiting. The request is never sent twice.
    async fn commit(&self, txn: i64, parameter: Option<(i64, &str, &str)>) -> Result<Commit>;

    /// True if the transaction is aborted, now or before; false if it is committed or forgotten.
    async fn abort(&self, txn: i64) -> Result<bool>;
}
