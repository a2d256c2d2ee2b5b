//! An exclusive lock in the metastore, on a table or a made-up name, under which writers take turns.
//!
//! The dead block it until someone aborts them. A busy metastore makes the living look dead too, so waiting
//! must stay cheap however many wait: were all to check and to clear, they would slow it until none got through.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use landfall_core::error::Result;
use landfall_core::sync::lock;
use tokio::time::{Instant, sleep};

use super::{Metastore, OpenTxn};

const PATIENCE: Duration = Duration::from_secs(5);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// About the least time for which a writer holds the lock.
const TURN: Duration = Duration::from_millis(50);

pub struct CommitLock {
    metastore: Arc<dyn Metastore>,
    name: String,
    /// Transactions whose wait was cancelled, as by a rebalance.
    abandoned: Mutex<Vec<i64>>,
}

/// The open transactions, and how long a silence means death while the metastore is as slow as it is.
pub struct OpenTxns {
    pub open: Vec<OpenTxn>,
    patience: Duration,
}

impl OpenTxns {
    pub async fn list(metastore: &dyn Metastore) -> Result<Self> {
        let asked_at = Instant::now();
        let open = metastore.open_txns().await?;
        Ok(Self { open, patience: PATIENCE + 10 * asked_at.elapsed() })
    }

    pub fn is_silent(&self, txn: &OpenTxn, now: i64) -> bool {
        now - txn.last_heartbeat > self.patience.as_millis() as i64
    }

    fn find(&self, id: i64) -> Option<&OpenTxn> {
        self.open.iter().find(|txn| txn.id == id)
    }
}

impl CommitLock {
    pub fn new(metastore: Arc<dyn Metastore>, name: String) -> Self {
        Self { metastore, name, abandoned: Mutex::default() }
    }

    /// Returns once `txn` holds the lock, which it does until it ends. The metastore would commit even while
    /// the lock is waiting, so only this keeps others out. It says whether it took the lock away from another.
    pub async fn take(&self, txn: i64) -> Result<bool> {
        let abandoned = std::mem::take(&mut *lock(&self.abandoned));
        for earlier in abandoned {
            self.metastore.abort(earlier).await?;
        }
        let mut waiting = Waiting { lock: self, txn: Some(txn) };
        let outcome = self.wait(txn).await;
        waiting.txn = None;
        outcome
    }

    /// Checking a lock is dear, so only the first in line does. The others look at the queue, less often further back.
    async fn wait(&self, txn: i64) -> Result<bool> {
        let mut has_aborted = false;
        let mut lock = self.metastore.lock_name(txn, &self.name).await?;
        let (mut heartbeat_at, mut first_at_heartbeat) = (Instant::now() + HEARTBEAT_INTERVAL / 4, None);
        while !lock.acquired {
            let queue = self.metastore.lock_queue(&self.name).await?;
            // One that is not in the queue was aborted, as the check will say.
            let ahead = &queue[..queue.iter().position(|&waiting| waiting == txn).unwrap_or(0)];
            let Some(&first) = ahead.first() else {
                lock.acquired = self.metastore.check_lock(txn, lock.id).await?;
                sleep(if lock.acquired { Duration::ZERO } else { TURN }).await;
                continue;
            };
            if heartbeat_at <= Instant::now() {
                self.metastore.heartbeat(txn).await?;
                heartbeat_at = Instant::now() + HEARTBEAT_INTERVAL;
                if first_at_heartbeat.replace(first).is_none_or(|earlier| earlier == first) {
                    has_aborted |= self.clear(txn, ahead).await?;
                }
            }
            sleep((TURN * ahead.len() as u32).min(HEARTBEAT_INTERVAL)).await;
        }
        Ok(has_aborted)
    }

    /// Aborts the silent ones right in front of `own`, so that each has one waiter to see to it.
    async fn clear(&self, own: i64, ahead: &[i64]) -> Result<bool> {
        let open_txns = OpenTxns::list(self.metastore.as_ref()).await?;
        // The heartbeat before this call has read the metastore's clock.
        let Some(now) = open_txns.find(own).map(|txn| txn.last_heartbeat) else { return Ok(false) };
        // Others wait for a real table's lock too, and their heartbeats are minutes apart.
        let ours =
            ahead.iter().rev().filter_map(|&id| open_txns.find(id)).filter(|txn| txn.label.starts_with("landfall_"));
        let silent = Vec::from_iter(ours.take_while(|txn| open_txns.is_silent(txn, now)));
        for txn in &silent {
            tracing::info!("aborting Hive's transaction {}, which holds up all writers at {}", txn.id, self.name);
            self.metastore.abort(txn.id).await?;
            self.metastore.heartbeat(own).await?;
        }
        Ok(!silent.is_empty())
    }
}

/// Notes a cancelled wait, so that the next one here ends it without waiting for its silence.
struct Waiting<'a> {
    lock: &'a CommitLock,
    txn: Option<i64>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.lock.abandoned).extend(self.txn);
    }
}
