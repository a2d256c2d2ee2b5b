//! A Hive sink's transactions. Each replaces the one value that holds the sink's positions as it commits.
//!
//! The metastore compares nothing, so writers take turns under the commit lock, an exclusive lock on a
//! made-up name, and compare for themselves. Aborting a transaction is always safe, and frees the lock.
//!
//! A delta that is in place is left to Hive's cleaner, even if it is aborted. By the time a request to delete it arrived,
//! the table could have been made again, and have a committed delta of that name.

use std::sync::Arc;
use std::time::Duration;

use landfall_api::claims::{Claim, Claims, Owner, Trust};
use landfall_api::sink::{Identity, Part};
use landfall_api::task_name::remedy;
use landfall_core::clock;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Positions;
use landfall_core::token::checksum;
use tokio::time::{Instant, sleep};

use crate::concurrent::each;
use crate::hive::metastore::{ALTERING, Commit, CommitLock, Lock, Metastore, OpenTxns, Table, TableName};
use crate::store::FileSystem;

use super::hidden_file::{publish, reveal};
use super::stored_value::{Holder, StoredValue, locked};
use super::txn::{Deltas, Txn};
use super::value::Value;

/// A longer wait is reported as an outage, and begun again.
const TABLE_LOCK_WAIT: Duration = Duration::from_secs(15);
/// No one deposes a dead owner whose topic is no longer read, so only so long a silence tells of its death.
const FORSAKEN: Duration = Duration::from_secs(600);
/// Far below the 300 s after which Hive gives a transaction up by default.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const CLAIMING: &str = "claim";
const RENAMES_PER_HEARTBEAT: usize = 100;

pub struct Transactions {
    metastore: Arc<dyn Metastore>,
    files: Arc<dyn FileSystem>,
    table: TableName,
    part: Option<Part>,
    /// Whether no other topic may write the table.
    is_exclusive: bool,
    value: StoredValue,
    lock: CommitLock,
    /// Names the lock and the staging folder, and starts the label of every transaction.
    id: String,
}

impl Transactions {
    pub fn new(
        metastore: Arc<dyn Metastore>,
        files: Arc<dyn FileSystem>,
        table: TableName,
        Identity { pipeline, sink, part }: Identity,
        is_exclusive: bool,
    ) -> Self {
        let name = Self::holder(&table.database, &pipeline, &sink);
        let id = name.name.clone();
        let value = StoredValue { metastore: metastore.clone(), files: files.clone(), name };
        Self {
            lock: CommitLock::new(metastore.clone(), id.clone()),
            metastore,
            files,
            table,
            part,
            is_exclusive,
            value,
            id,
        }
    }

    /// The view or table that holds a sink's positions.
    pub fn holder(database: &str, pipeline: &str, sink: &str) -> TableName {
        // Hive's names have few characters and no case, so a checksum keeps different sinks apart.
        let checksum = checksum(&format!("{database}/{pipeline}/{sink}"));
        let readable =
            format!("{pipeline:.24}_{sink:.24}").to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        TableName { database: database.to_owned(), name: format!("landfall_{readable}_{checksum:08x}") }
    }

    pub async fn positions(&self) -> Result<Positions> {
        Ok(self.read().await?.map(|(_, mut value)| value.entry(self.part.as_ref()).1.positions()).unwrap_or_default())
    }

    async fn read(&self) -> Result<Option<(Holder, Value)>> {
        let Some((holder, json)) = self.value.read().await? else { return Ok(None) };
        let value = json.map_or_else(|| Ok(Value::default()), |json| Value::parse(&json));
        Ok(Some((holder, value.at(format_args!("the positions in {}", self.value.name))?)))
    }

    pub async fn check_owner(&self, owner: &Owner) -> Result<()> {
        self.read().await?.filter(|(_, value)| value.is_live(owner)).map(drop).ok_or_else(Error::fenced)
    }

    /// As a claim does, but before anything is done to the table.
    pub async fn look_for_rivals(&self) -> Result<()> {
        if self.is_exclusive
            && let Some((_, value)) = self.read().await?
        {
            self.check_rivals(&value)?;
        }
        Ok(())
    }

    fn check_rivals(&self, value: &Value) -> Result<()> {
        if let Some(rival) = self.part.as_ref().filter(|_| self.is_exclusive).and_then(|part| value.rival(part)) {
            return Err(Error::setup(format_args!(
                "{} is the table of the topic {rival}, whose name differs only in letter case or punctuation. Keep one of \
                     them out with `where`, and give it a sink of its own",
                self.table,
            )));
        }
        Ok(())
    }

    pub async fn claim(&self, claim: &Claim, table: &Table) -> Result<Positions> {
        if self.metastore.table(&self.value.name).await?.is_none() {
            self.value.create(&Value::default().into_json()?).await?;
        }
        let txn = self.open(&claim.owner, CLAIMING).await?;
        self.commit_locked(txn, None, |holder, value| {
            let identity = match (holder, table.id) {
                (Holder::View { .. }, Some(id)) => id.to_string(),
                // Hive 3 has no ids, and an upgrade must not make the table seem new.
                _ => format!("{}@{}", self.table, table.created_at),
            };
            self.check_rivals(value)?;
            let (written, claims) = value.entry(self.part.as_ref());
            let is_chosen = claim.trust == Trust::Claim || (self.part.is_some() && claims.were_moved(claim));
            let is_other = written.replace(identity.clone()).is_some_and(|old| old != identity);
            if is_other && is_chosen && self.part.is_some() {
                // The new table has none of the rows by which the old one was ahead of the sink.
                *claims = Claims::default();
            } else if is_other && !is_chosen {
                let (topic, own) = match &self.part {
                    Some(_) => (format!("--topic {} ", claim.lead()?.topic), "group"),
                    None => (String::new(), "store"),
                };
                return Err(Error::halt(format_args!(
                    "{} is not the table that this sink wrote to: it was dropped and made again, or `table` changed. \
                     Fill it from the start after {}, or go on after {}",
                    self.table,
                    remedy(&claim.sink, &format!("{topic}--to earliest")),
                    remedy(&claim.sink, &format!("{topic}--to {own}")),
                )));
            }
            claims.claim(claim)
        })
        .await
    }

    /// The transaction holds a lock that keeps the table and its partitions from being dropped or altered.
    pub async fn begin(&self, owner: &Owner, location: &str, is_partitioned: bool) -> Result<Txn> {
        let txn = self.open_to_write(owner, "write", location).await?;
        let lock = self.metastore.lock_for_insert(txn.id, &self.table, is_partitioned).await?;
        self.await_table_lock(txn.id, lock).await.map(|()| txn)
    }

    /// It must lock the table before it makes any file.
    pub async fn open_to_write(&self, owner: &Owner, purpose: &str, location: &str) -> Result<Txn> {
        let id = self.open(owner, purpose).await?;
        let write_id = self.metastore.write_id(id, &self.table).await?;
        Ok(Txn { id, write_id, staging: format!("{}/{}", self.staging_folder(location), owner.name(id)) })
    }

    pub async fn await_table_lock(&self, txn: i64, mut lock: Lock) -> Result<()> {
        let deadline = Instant::now() + TABLE_LOCK_WAIT;
        while !lock.acquired {
            if Instant::now() > deadline {
                return Err(locked(&self.table));
            }
            sleep(Duration::from_millis(500)).await;
            lock.acquired = self.metastore.check_lock(txn, lock.id).await?;
        }
        Ok(())
    }

    /// Sends heartbeats for as long as `work` takes.
    pub async fn keep_alive<T>(&self, txn: i64, work: impl Future<Output = Result<T>>) -> Result<T> {
        let heartbeats = async {
            loop {
                sleep(HEARTBEAT_INTERVAL).await;
                if let Err(error) = self.metastore.heartbeat(txn).await {
                    return error;
                }
            }
        };
        tokio::select! { biased;
            outcome = work => outcome,
            error = heartbeats => Err(error),
        }
    }

    pub async fn heartbeat(&self, txn: &Txn) -> Result<()> {
        self.metastore.heartbeat(txn.id).await
    }

    /// For a transaction that has no files yet.
    pub async fn abandon(&self, txn: Txn) -> Result<()> {
        self.metastore.abort(txn.id).await.map(drop)
    }

    /// Commits the positions, and with them the deltas.
    pub async fn commit(&self, owner: &Owner, positions: &Positions, deltas: Option<&Deltas>) -> Result<()> {
        let id = match deltas {
            Some(deltas) => deltas.txn.id,
            None => self.open(owner, "write").await?,
        };
        self.commit_locked(id, deltas, |_, value| value.entry(self.part.as_ref()).1.advance(owner, positions)).await
    }

    /// `purpose` ends its label.
    pub async fn open(&self, owner: &Owner, purpose: &str) -> Result<i64> {
        self.metastore.open_txn(&format!("{}/{}", self.id, owner.name(purpose))).await
    }

    async fn commit_locked<T>(
        &self,
        txn: i64,
        deltas: Option<&Deltas>,
        change: impl FnOnce(&Holder, &mut Value) -> Result<T>,
    ) -> Result<T> {
        let committed = async {
            if let Some(deltas) = deltas {
                self.move_into_place(deltas).await?;
            }
            self.lock.take(txn).await?;
            let gone = || Error::outage(format_args!("{}, which holds the positions, is gone", self.value.name));
            let (holder, mut value) = self.read().await?.ok_or_else(gone)?;
            let outcome = change(&holder, &mut value)?;
            let json = value.into_json()?;
            if self.value.commit(txn, &holder, &json).await? == Commit::Gone {
                return Err(Error::outage(format_args!("transaction {txn} timed out or was aborted")));
            }
            Ok(outcome)
        };
        let outcome = committed.await;
        if outcome.is_err() {
            // That frees the lock for others. If it fails too, the next sweep does it.
            self.metastore.abort(txn).await.ok();
        }
        outcome
    }

    /// Readers skip a delta while its transaction is open or aborted, so this needs no lock.
    async fn move_into_place(&self, deltas: &Deltas) -> Result<()> {
        let Deltas { txn, operation, targets, partitions, files, written } = deltas;
        if !partitions.is_empty() {
            // The metastore forgets an abort once the folders that it was told of are clean.
            self.metastore.report_partitions(txn.id, txn.write_id, &self.table, partitions, *operation).await?;
        }
        let store = self.files.as_ref();
        for some in Vec::from_iter(0..targets.len()).chunks(RENAMES_PER_HEARTBEAT) {
            self.heartbeat(txn).await?;
            each(some, async |&delta| publish(store, &txn.staging(delta), &targets[delta]).await).await?;
        }
        for some in files.chunks(RENAMES_PER_HEARTBEAT) {
            self.heartbeat(txn).await?;
            each(some, async |(delta, name)| reveal(store, &targets[*delta], txn.id, name).await).await?;
        }
        self.metastore.announce_deltas(txn.id, txn.write_id, &self.table, written).await
    }

    /// Aborts the transactions of deposed owners, and deletes their staged files. One that stayed open would
    /// stall compaction, and Hive's own time-outs are off by default.
    pub async fn sweep(&self, location: &str) -> Result<()> {
        // In this order, so that whatever is staged has a transaction that was opened, by an owner that has claimed.
        let staging = self.staging_folder(location);
        let staged = self.files.list(&staging).await?;
        let (now, open_txns) = (clock::now(), OpenTxns::list(self.metastore.as_ref()).await?);
        let Some((holder, value)) = self.read().await? else { return Ok(()) };
        self.value.sweep(&holder).await?;
        let mut living = Vec::new();
        for txn in &open_txns.open {
            if txn.label.starts_with(ALTERING) && now - txn.last_heartbeat > FORSAKEN.as_millis() as i64 {
                self.metastore.abort(txn.id).await?;
            }
            let Some(name) = txn.label.strip_prefix(&self.id).and_then(|rest| rest.strip_prefix('/')) else { continue };
            let is_dead = match name.ends_with(CLAIMING) {
                // A claim's owner is not live yet. Clocks that differ can only cost it a retry.
                true => open_txns.is_silent(txn, now),
                false => !value.is_live(&Owner::of(name)) || now - txn.last_heartbeat > FORSAKEN.as_millis() as i64,
            };
            if is_dead {
                self.metastore.abort(txn.id).await?;
            } else {
                living.push(format!("{}-", Owner::of(name).name(txn.id)));
            }
        }
        let dead = staged.iter().filter(|name| !living.iter().any(|prefix| name.starts_with(prefix)));
        each(dead, async |name| self.files.delete(&format!("{staging}/{name}")).await).await.map(drop)
    }

    fn staging_folder(&self, location: &str) -> String {
        format!("{location}/_{}", self.id)
    }
}
