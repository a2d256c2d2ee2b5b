//! The transactions in which a mirror reads its table and updates it.

use landfall_api::claims::Owner;
use landfall_core::error::{Error, Result};
use landfall_core::token::checksum;

use crate::hive::acid::table::AcidTable;
use crate::hive::acid::txn::Txn;
use crate::hive::acid::warehouse::Warehouse;
use crate::hive::metastore::Snapshot;

/// How often a transaction is opened for one commit, while others keep getting in between.
const ATTEMPTS: usize = 4;

/// Does `work` as one of Hive's queries would, which holds up no writer.
pub async fn while_reading(
    warehouse: &Warehouse,
    owner: &Owner,
    work: impl AsyncFnOnce(i64, Snapshot) -> Result<()>,
) -> Result<()> {
    let Warehouse { transactions, metastore, name, .. } = warehouse;
    let txn = transactions.open(owner, "read").await?;
    let outcome = transactions.keep_alive(txn, async {
        transactions.await_table_lock(txn, metastore.lock_for_reading(txn, name).await?).await?;
        work(txn, metastore.snapshot(name).await?).await
    });
    let outcome = outcome.await;
    // It has written nothing, and an aborted one would be listed until Hive cleans up.
    outcome.and(metastore.commit(txn, None).await.map(drop))
}

/// Opens a transaction that no other update overlaps, with a snapshot that holds all the earlier ones.
///
/// The caller has the table's turn, as `turn`. Hive 3 aborts an update that was opened before another one committed, so
/// landfall's writers must not wait for each other in the transactions that write.
pub async fn begin_update(
    warehouse: &Warehouse,
    owner: &Owner,
    table: &AcidTable,
    turn: i64,
) -> Result<(Txn, Snapshot)> {
    let Warehouse { transactions, metastore, name, .. } = warehouse;
    let purpose = format!("update{:08x}", checksum(&name.to_string()));
    for attempt in 1..=ATTEMPTS {
        let txn = transactions.open_to_write(owner, &purpose, &table.location).await?;
        let snapshot = async {
            let lock = metastore.lock_for_update(txn.id, name, table.partitioning.is_some()).await?;
            if !lock.acquired {
                abort_earlier(warehouse, &purpose, txn.id, turn).await?;
                transactions.await_table_lock(txn.id, lock).await?;
            }
            let snapshot = metastore.snapshot(name).await?;
            // An overwrite with a higher write id would hide these deltas.
            let is_overtaken = snapshot.writes.has_commit_in(txn.write_id..=i64::MAX);
            Ok((!is_overtaken && (lock.acquired || attempt == ATTEMPTS)).then_some(snapshot))
        };
        match snapshot.await {
            Ok(Some(snapshot)) => return Ok((txn, snapshot)),
            Ok(None) => transactions.abandon(txn).await?,
            Err(error) => {
                transactions.abandon(txn).await.ok();
                return Err(error);
            }
        }
    }
    Err(Error::outage(format_args!("others keep writing {name}")))
}

/// A writer of any pipeline that lost its turn, since it died or froze, may still hold the table's lock.
async fn abort_earlier(Warehouse { metastore, .. }: &Warehouse, purpose: &str, own: i64, turn: i64) -> Result<()> {
    let open = metastore.open_txns().await?;
    metastore.heartbeat(turn).await?;
    for txn in open.iter().filter(|txn| txn.id < own && txn.label.ends_with(purpose)) {
        metastore.abort(txn.id).await?;
    }
    Ok(())
}
