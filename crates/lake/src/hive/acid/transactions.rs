//! A Hive sink's positions: one value, which each transaction replaces as it commits.
//!
//! The metastore compares nothing, so writers take turns under the commit lock, an exclusive lock on a
//! made-up name, and compare for themselves. Aborting a transaction is always safe, and frees the lock.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use landfall_api::claims::{Claim, Claims, Owner, Trust};
use landfall_api::task_name::remedy;
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::clock;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Positions;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::commit_lock::{CommitLock, OpenTxns};
use super::stored_value::{Holder, StoredValue, delta_name, locked};
use crate::hive::metastore::{Commit, Metastore, OpenTxn, Table, TableName};
use crate::store::{FileSystem, Renamed};

const FORMAT: u32 = 1;
/// A longer wait is reported as an outage, and begun again.
const TABLE_LOCK_WAIT: Duration = Duration::from_secs(15);
const CLAIMING: &str = "claim";
const RENAMES_AT_ONCE: usize = 32;

#[derive(Default, Serialize, Deserialize)]
struct Value {
    landfall: u32,
    /// Tells the table that was written from any other, even one of the same name.
    table: Option<String>,
    claims: Claims,
}

pub struct Transactions {
    metastore: Arc<dyn Metastore>,
    files: Arc<dyn FileSystem>,
    table: TableName,
    value: StoredValue,
    lock: CommitLock,
    /// Names the lock and the staging folder, and starts the label of every transaction.
    id: String,
}

/// An open transaction, which writes one delta into each folder that gets rows.
#[derive(Clone)]
pub struct Txn {
    id: i64,
    pub write_id: i64,
    staging: String,
}

impl Txn {
    /// The hidden folder to write the files of its nth delta into.
    pub fn staging(&self, delta: usize) -> String {
        format!("{}-{delta}", self.staging)
    }
}

/// A transaction whose files are all closed.
pub struct Deltas {
    pub txn: Txn,
    /// Where each delta goes: the path of the table or of a partition.
    pub folders: Vec<String>,
    /// The names of those partitions.
    pub partitions: Vec<String>,
}

impl Transactions {
    pub fn new(
        metastore: Arc<dyn Metastore>,
        files: Arc<dyn FileSystem>,
        table: TableName,
        pipeline: &str,
        sink: &str,
    ) -> Self {
        let name = Self::holder(&table, pipeline, sink);
        let id = name.name.clone();
        let value = StoredValue { metastore: metastore.clone(), files: files.clone(), name };
        Self { lock: CommitLock::new(metastore.clone(), id.clone()), metastore, files, table, value, id }
    }

    /// The view or table that holds a sink's positions.
    pub fn holder(table: &TableName, pipeline: &str, sink: &str) -> TableName {
        // Hive's names have few characters and no case, so a checksum keeps different sinks apart.
        let mut checksum = flate2::Crc::new();
        checksum.update(format!("{}/{pipeline}/{sink}", table.database).as_bytes());
        let readable =
            format!("{pipeline:.24}_{sink:.24}").to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        TableName { database: table.database.clone(), name: format!("landfall_{readable}_{:08x}", checksum.sum()) }
    }

    pub async fn positions(&self) -> Result<Positions> {
        Ok(self.read().await?.map(|(_, value)| value.claims.positions()).unwrap_or_default())
    }

    async fn read(&self) -> Result<Option<(Holder, Value)>> {
        let Some((holder, json)) = self.value.read().await? else { return Ok(None) };
        let value = json.map_or_else(|| Ok(Value::default()), |json| parse_versioned(json.as_bytes(), FORMAT));
        Ok(Some((holder, value.at(format_args!("the positions in {}", self.value.name))?)))
    }

    pub async fn claim(&self, claim: &Claim, table: &Table, location: &str) -> Result<Positions> {
        if self.metastore.table(&self.value.name).await?.is_none() {
            self.value.create(&to_json(&Value { landfall: FORMAT, ..Value::default() })?).await?;
        }
        let txn = self.open(&claim.owner, CLAIMING).await?;
        self.commit_locked(txn, location, None, |holder, value| {
            let identity = match (holder, table.id) {
                (Holder::View { .. }, Some(id)) => id.to_string(),
                // Hive 3 has no ids, and an upgrade must not make the table seem new.
                _ => format!("{}@{}", self.table, table.created_at),
            };
            if value.table.replace(identity.clone()).is_some_and(|old| old != identity) && claim.trust != Trust::Claim {
                return Err(Error::halt(format_args!(
                    "{} is not the table that this sink wrote to: it was dropped and made again, or `table` changed. \
                     Fill it from the start after {}, or go on after {}",
                    self.table,
                    remedy(&claim.sink, "--to earliest"),
                    remedy(&claim.sink, "--to store"),
                )));
            }
            value.claims.claim(claim)
        })
        .await
    }

    /// The transaction holds a lock that keeps the table and its partitions from being dropped or altered.
    pub async fn begin(&self, owner: &Owner, location: &str, is_partitioned: bool) -> Result<Txn> {
        let id = self.open(owner, "write").await?;
        let write_id = self.metastore.write_id(id, &self.table).await?;
        let mut lock = self.metastore.lock_for_insert(id, &self.table, is_partitioned).await?;
        let deadline = Instant::now() + TABLE_LOCK_WAIT;
        while !lock.acquired {
            if Instant::now() > deadline {
                return Err(locked(&self.table));
            }
            sleep(Duration::from_millis(500)).await;
            lock.acquired = self.metastore.check_lock(id, lock.id).await?;
        }
        let staging = format!("{}/{}", self.staging_folder(location), owner.name(id));
        Ok(Txn { id, write_id, staging })
    }

    pub async fn heartbeat(&self, txn: &Txn) -> Result<()> {
        self.metastore.heartbeat(txn.id).await
    }

    /// For a transaction that has no files yet.
    pub async fn abandon(&self, txn: Txn) -> Result<()> {
        self.metastore.abort(txn.id).await.map(drop)
    }

    /// Commits the positions, and with them the deltas.
    pub async fn commit(
        &self,
        owner: &Owner,
        positions: &Positions,
        location: &str,
        deltas: Option<&Deltas>,
    ) -> Result<()> {
        let id = match deltas {
            Some(deltas) => deltas.txn.id,
            None => self.open(owner, "write").await?,
        };
        self.commit_locked(id, location, deltas, |_, value| value.claims.advance(owner, positions)).await
    }

    async fn open(&self, owner: &Owner, purpose: &str) -> Result<i64> {
        self.metastore.open_txn(&format!("{}/{}", self.id, owner.name(purpose))).await
    }

    async fn commit_locked<T>(
        &self,
        txn: i64,
        location: &str,
        deltas: Option<&Deltas>,
        change: impl FnOnce(&Holder, &mut Value) -> Result<T>,
    ) -> Result<T> {
        let mut may_be_committed = false;
        let committed = async {
            if let Some(deltas) = deltas {
                self.move_into_place(deltas).await?;
            }
            self.take_lock(txn, location).await?;
            let gone = || Error::outage(format_args!("{}, which holds the positions, is gone", self.value.name));
            let (holder, mut value) = self.read().await?.ok_or_else(gone)?;
            let outcome = change(&holder, &mut value)?;
            let json = to_json(&Value { landfall: FORMAT, ..value })?;
            self.value.prepare(txn, &holder, &json).await?;
            may_be_committed = true;
            if self.value.commit(txn, &holder, &json).await? == Commit::Gone {
                may_be_committed = false;
                return Err(Error::outage(format_args!("transaction {txn} timed out or was aborted")));
            }
            Ok(outcome)
        };
        let outcome = committed.await;
        // The abort frees the lock for others. If it fails too, the next sweep does it.
        if outcome.is_err() && (self.metastore.abort(txn).await.unwrap_or(false) || !may_be_committed) {
            for deltas in deltas.iter() {
                for folder in &deltas.folders {
                    self.files.delete(&delta_folder(folder, deltas.txn.write_id)).await?;
                }
            }
        }
        outcome
    }

    /// Readers skip a delta while its transaction is open or aborted, so this needs no lock. But the metastore
    /// forgets an abort once the folders that it was told of are clean, and a delta that came later would show.
    async fn move_into_place(&self, Deltas { txn, folders, partitions }: &Deltas) -> Result<()> {
        if !partitions.is_empty() {
            self.metastore.report_partitions(txn.id, txn.write_id, &self.table, partitions).await?;
        }
        let rename = async |(delta, folder): &(usize, &String)| {
            let (staging, target) = (txn.staging(*delta), delta_folder(folder, txn.write_id));
            let moved = self.files.rename(&staging, &target).await? == Renamed::Done;
            moved.then_some(()).ok_or_else(|| Error::outage(format_args!("could not move {staging} to {target}")))
        };
        for some in folders.iter().enumerate().collect::<Vec<_>>().chunks(RENAMES_AT_ONCE) {
            // A zombie stops here, or else finds that its successor has deleted what it staged.
            self.heartbeat(txn).await?;
            try_join_all(some.iter().map(rename)).await?;
        }
        Ok(())
    }

    async fn take_lock(&self, txn: i64, location: &str) -> Result<()> {
        let discard = async |dead: &OpenTxn| match dead.label.ends_with(CLAIMING) {
            true => self.metastore.abort(dead.id).await.map(drop),
            false => self.discard(dead.id, location).await,
        };
        self.lock.take(txn, discard).await
    }

    /// Aborts the transactions of deposed owners, and deletes their files. One that stayed open would
    /// stall compaction, and Hive's own time-outs are off by default.
    pub async fn sweep(&self, location: &str) -> Result<()> {
        // Listed before the owners are read, so that whatever is listed has an owner that has claimed.
        let (now, open_txns) = (clock::now(), OpenTxns::list(self.metastore.as_ref()).await?);
        let staged = self.files.list(&self.staging_folder(location)).await?;
        let Some((holder, Value { claims, .. })) = self.read().await? else { return Ok(()) };
        self.value.sweep(&holder).await?;
        for txn in &open_txns.open {
            let Some(name) = txn.label.strip_prefix(&self.id).and_then(|rest| rest.strip_prefix('/')) else { continue };
            if name.ends_with(CLAIMING) {
                // A claim's owner is not live yet. Clocks that differ can only cost it a retry.
                if open_txns.is_silent(txn, now) {
                    self.metastore.abort(txn.id).await?;
                }
            } else if !claims.is_live(&Owner::of(name)) {
                self.discard(txn.id, location).await?;
            }
        }
        for name in staged.iter().filter(|name| !claims.is_live(&Owner::of(name))) {
            self.files.delete(&format!("{}/{name}", self.staging_folder(location))).await?;
        }
        Ok(())
    }

    /// Aborts someone's transaction, and deletes its delta if that was in place already. Those in
    /// partitions stay, unread, for Hive's cleaner.
    async fn discard(&self, txn: i64, location: &str) -> Result<()> {
        // Asking again gives the same write id. It fails if the transaction has ended meanwhile.
        let write_id = self.metastore.write_id(txn, &self.table).await;
        match (self.metastore.abort(txn).await?, write_id) {
            (true, Ok(write_id)) => self.files.delete(&delta_folder(location, write_id)).await,
            _ => Ok(()),
        }
    }

    fn staging_folder(&self, location: &str) -> String {
        format!("{location}/_{}", self.id)
    }
}

fn delta_folder(folder: &str, write_id: i64) -> String {
    format!("{folder}/{}", delta_name(write_id))
}

#[cfg(test)]
mod tests {
    use landfall_core::record::Partition;

    use super::*;
    use crate::hive::acid::stored_value::row;

    #[test]
    fn format_1_opens_on_hive_4_and_3_and_a_newer_one_is_refused() {
        let (write_id, txn, in_row) = row(include_str!("../../../../../tests/data/formats/1/hive3-row.txt")).unwrap();
        assert_eq!((write_id, txn), (7, 12));
        let in_view = include_str!("../../../../../tests/data/formats/1/hive-value.json");
        for (json, table) in [(in_view, "42"), (in_row, "default.frozen@1798228655")] {
            let value: Value = parse_versioned(json.as_bytes(), FORMAT).unwrap();
            let position = value.claims.positions()[&Partition::new("frozen", 0)].clone();
            assert_eq!((value.table.as_deref(), position.next, position.totals.written), (Some(table), 6, 5));
            assert!(value.claims.is_live(&Owner::of("6b381883f61345ffb15567a721d3d029")));
            assert_eq!(to_json(&value).unwrap(), json);
            let newer = json.replace(r#""landfall":1"#, r#""landfall":2"#);
            let refusal = parse_versioned::<Value>(newer.as_bytes(), FORMAT).err().unwrap();
            assert!(refusal.to_string().contains("newer landfall"));
        }
    }
}
