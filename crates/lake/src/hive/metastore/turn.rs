//! Whoever alters a table takes a turn. An alter replaces a whole table or partition, so two at once would undo each other.
//!
//! The turn's lock belongs to a transaction. Waiting for one that does not can block all of Hive 4.0.1's locks for minutes.

use std::sync::Arc;
use std::time::Duration;

use landfall_core::error::Result;
use tokio::time::sleep;

use super::Metastore;
use super::commit_lock::CommitLock;
use super::name::TableName;

/// The label of each turn's transaction.
pub const ALTERING: &str = "landfall_alter";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// Does `work` while no other worker of any pipeline alters the table or its partitions. It is given the transaction,
/// whose heartbeat fails once the turn has been taken away.
pub async fn in_turn(
    metastore: Arc<dyn Metastore>,
    table: &TableName,
    work: impl AsyncFnOnce(i64) -> Result<()>,
) -> Result<()> {
    take_turn(metastore, "alter", table, work).await
}

/// The same for those who update and delete its rows. They may alter it in their turn.
pub async fn in_turn_to_update(
    metastore: Arc<dyn Metastore>,
    table: &TableName,
    work: impl AsyncFnOnce(i64) -> Result<()>,
) -> Result<()> {
    take_turn(metastore, "update", table, work).await
}

async fn take_turn(
    metastore: Arc<dyn Metastore>,
    purpose: &str,
    table: &TableName,
    work: impl AsyncFnOnce(i64) -> Result<()>,
) -> Result<()> {
    // A table's whole name may be too long for a lock's.
    let checksum = landfall_core::token::checksum(&table.to_string());
    let lock = CommitLock::new(metastore.clone(), format!("{purpose}_{:.64}_{:08x}", table.name, checksum));
    let txn = metastore.open_txn(ALTERING).await?;
    // An alter of thousands of partitions takes its time.
    let keep_alive = async {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            metastore.heartbeat(txn).await.ok();
        }
    };
    let outcome = match lock.take(txn).await {
        Ok(()) => tokio::select! { biased;
            outcome = work(txn) => outcome,
            never = keep_alive => never,
        },
        failure => failure,
    };
    // It has written nothing, and an aborted one would be listed until Hive cleans up.
    outcome.and(metastore.commit(txn, None).await.map(drop))
}
