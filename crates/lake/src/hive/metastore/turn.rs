//! Whoever alters a table takes a turn. An alter replaces a whole table or partition, so two at once would undo each other.
//!
//! The turn's lock belongs to a transaction. Waiting for one that does not can block all of Hive 4.0.1's locks for minutes.

use std::sync::Arc;
use std::time::Duration;

use landfall_core::error::{Error, Result};
use tokio::time::{sleep, timeout};

use super::Metastore;
use super::commit_lock::CommitLock;
use super::name::TableName;

/// The label of each turn's transaction.
pub const ALTERING: &str = "landfall_alter";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A longer wait is reported as an outage, and begun again.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Does `work` while no other worker of any pipeline alters the table or its partitions. It is given the transaction,
/// whose heartbeat fails once the turn has been taken away.
pub async fn in_turn(
    metastore: Arc<dyn Metastore>,
    table: &TableName,
    work: impl AsyncFnOnce(i64) -> Result<()>,
) -> Result<()> {
    with_lock(metastore, lock_name("alter", table), async |txn, _| work(txn).await).await
}

/// The same for those who update and delete its rows. They may alter it in their turn. It ends `txn`, which the caller
/// has opened under its own label, so that its successor can tell when that is left behind.
pub async fn in_turn_to_update(
    metastore: Arc<dyn Metastore>,
    table: &TableName,
    txn: i64,
    work: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    hold_lock(metastore, txn, lock_name("update", table), async |_, _| work().await).await
}

/// A table's whole name may be too long for a lock's.
fn lock_name(purpose: &str, table: &TableName) -> String {
    format!("{purpose}_{:.64}_{:08x}", table.name, landfall_core::token::checksum(&table.to_string()))
}

/// As `in_turn`, under the lock of any name. `work` also learns whether the lock was taken away from another.
pub async fn with_lock<T>(
    metastore: Arc<dyn Metastore>,
    name: String,
    work: impl AsyncFnOnce(i64, bool) -> Result<T>,
) -> Result<T> {
    let txn = metastore.open_txn(ALTERING).await?;
    hold_lock(metastore, txn, name, work).await
}

async fn hold_lock<T>(
    metastore: Arc<dyn Metastore>,
    txn: i64,
    name: String,
    work: impl AsyncFnOnce(i64, bool) -> Result<T>,
) -> Result<T> {
    let lock = CommitLock::new(metastore.clone(), name.clone());
    // An alter of thousands of partitions takes its time.
    let keep_alive = async {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            metastore.heartbeat(txn).await.ok();
        }
    };
    let taken = timeout(LONGEST_WAIT, lock.take(txn)).await;
    let held = || Error::outage(format_args!("someone else holds the lock on {name}; SHOW LOCKS in Hive tells who"));
    let outcome = match taken.unwrap_or_else(|_| Err(held())) {
        Ok(has_aborted) => tokio::select! { biased;
            outcome = work(txn, has_aborted) => outcome,
            never = keep_alive => never,
        },
        Err(error) => Err(error),
    };
    // It has written nothing, and an aborted one would be listed until Hive cleans up.
    let released = metastore.commit(txn, None).await;
    outcome.and_then(|outcome| released.map(|_| outcome))
}
