//! One worker's open transaction.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::claims::Owner;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Wait, Writer};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Positions, Rows};
use tokio::time::Instant;

use super::deltas::DeltaFiles;
use super::placing::place;
use super::table::AcidTable;
use super::transactions::HEARTBEAT_INTERVAL;
use super::txn::Deltas;
use super::warehouse::Warehouse;
use crate::hive::metastore::Operation;
use crate::open_files::Newcomers;

pub struct DeltaWriter {
    warehouse: Arc<Warehouse>,
    owner: Owner,
    table: Arc<AcidTable>,
    /// A transaction is open only while there are rows, since an open one holds up compaction.
    open: Option<Open>,
    newcomers: Newcomers,
    refusals: Refusals,
    /// When it first refused rows without beginning a transaction, since the last commit.
    refused_at: Option<Instant>,
}

struct Open {
    files: DeltaFiles,
    begun_at: Instant,
    heartbeat_at: Instant,
}

impl DeltaWriter {
    pub fn new(warehouse: Arc<Warehouse>, owner: Owner, table: AcidTable) -> Self {
        let newcomers = Newcomers::new(warehouse.limits.new_series);
        Self {
            warehouse,
            owner,
            table: Arc::new(table),
            open: None,
            newcomers,
            refusals: Refusals::default(),
            refused_at: None,
        }
    }

    async fn begin(&mut self) -> Result<Open> {
        let Warehouse { transactions, files, settings, limits, .. } = &*self.warehouse;
        let txn = transactions.begin(&self.owner, &self.table.location, self.table.partitioning.is_some()).await?;
        // Under the transaction's lock, so it stays as it is. A column that was added meanwhile is filled from now on.
        let table = match self.warehouse.reload(&self.table).await {
            Ok(table) => table,
            // The sink cannot open again until the table is mended, and the lock would keep anyone from doing so.
            Err(error) => return transactions.abandon(txn).await.and(Err(error)),
        };
        self.table = Arc::new(table);
        let files =
            DeltaFiles::new(txn, self.table.clone(), files.clone(), settings.config.worker_memory.0 as usize, *limits);
        Ok(Open { files, begun_at: Instant::now(), heartbeat_at: Instant::now() })
    }

    async fn finish(&self, files: DeltaFiles) -> Result<Deltas> {
        let txn = files.txn.id;
        let finished = async { place(&self.warehouse, &self.table, files.finish(&[]).await?, Operation::Insert).await };
        // Thousands of files and partitions take their time.
        self.warehouse.transactions.keep_alive(txn, finished).await
    }
}

#[async_trait(?Send)]
impl Writer for DeltaWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let mut faults = self.warehouse.faults(&self.table, rows).await?;
        if self.open.is_none() && faults.len() == rows.len() {
            // A transaction must have a file. The table is read anew, since it may have been mended.
            faults = self.warehouse.faults(&self.warehouse.table(false).await?, rows).await?;
            if faults.len() == rows.len() {
                self.refused_at.get_or_insert_with(Instant::now);
                return self.refusals.screen(rows, |row| faults.remove(&row)).map(|_| rows.len());
            }
        }
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let open = self.begin().await?;
                faults = self.warehouse.faults(&self.table, rows).await?;
                if faults.len() == rows.len() {
                    return Err(Error::outage("the table's SerDe was altered"));
                }
                open
            }
        };
        let passed = rows.screen(&mut Account::default(), |row| faults.get(&row).cloned())?;
        let written = if passed.is_empty() { 0 } else { open.files.write(&passed, &mut self.newcomers).await? };
        let taken = match written < passed.len() {
            true => rows.origins.values().partition_point(|&origin| origin < passed.origin(written)),
            false => rows.len(),
        };
        self.refusals.screen(&rows.slice(0..taken), |row| faults.remove(&row))?;
        self.open = Some(open);
        Ok(taken)
    }

    fn is_full(&self) -> bool {
        self.newcomers.is_full()
            || self.refusals.is_full()
            || self.open.as_ref().is_some_and(|open| open.files.is_full())
    }

    fn memory_share(&self) -> f64 {
        self.open.as_ref().map_or(0.0, |open| open.files.memory_share())
    }

    fn interval(&self) -> Duration {
        self.warehouse.settings.config.commit_interval.0
    }

    fn due(&self) -> Option<Due> {
        let interval = self.interval();
        let Some(open) = &self.open else { return self.refused_at.map(|since| Due::commit(since + interval)) };
        let commit = Due::commit(open.begun_at + interval);
        Some(commit.min(Due::upkeep(open.heartbeat_at + HEARTBEAT_INTERVAL)))
    }

    fn wait(&self) -> Option<Wait> {
        let since = self.open.as_ref().map(|open| open.begun_at).or(self.refused_at)?;
        Some(Wait::Interval(since + self.warehouse.settings.config.commit_interval.0))
    }

    async fn upkeep(&mut self) -> Result<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        open.heartbeat_at = Instant::now();
        self.warehouse.transactions.heartbeat(&open.files.txn).await
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        self.refused_at = None;
        Ok(self.refusals.take())
    }

    async fn commit(&mut self, positions: &Positions, _: CommitKind) -> Result<()> {
        let Warehouse { transactions, files, compaction_watch, .. } = &*self.warehouse;
        let deltas = match self.open.take() {
            Some(open) => Some(self.finish(open.files).await?),
            None => None,
        };
        transactions.commit(&self.owner, positions, deltas.as_ref()).await?;
        self.newcomers.files_ended();
        if let Some(deltas) = deltas {
            compaction_watch.look(files.as_ref(), &deltas.targets).await;
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<()> {
        self.warehouse.transactions.sweep(&self.table.location).await
    }
}
