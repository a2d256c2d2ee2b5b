//! One worker's open transaction.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::claims::Owner;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Wait, Writer};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Positions, Rows};
use tokio::time::{Instant, sleep};

use super::deltas::{DeltaFiles, VERSION_FILE};
use super::partitions::new_partition;
use super::stored_value::delta_name;
use super::table::AcidTable;
use super::transactions::{Deltas, Txn};
use super::warehouse::Warehouse;
use crate::concurrent::each;
use crate::hive::catalog::{NewPartition, PARTITIONS_PER_CALL};
use crate::hive::metastore::WrittenFiles;
use crate::open_files::Newcomers;

/// Far below the 300 s after which Hive gives a transaction up by default.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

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
        let table = self.warehouse.table(false).await.and_then(|table| match table.is_same_table(&self.table) {
            true => Ok(table),
            false => Err(Error::outage("the table was replaced or moved")),
        });
        let table = match table {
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
        let txn = files.txn.clone();
        let finished = async {
            let (partitions, files) = files.finish().await?;
            let (folders, mut written): (_, Vec<_>) = self.ready_folders(&partitions).await?.into_iter().unzip();
            for (delta, name) in &files {
                written[*delta].names.push(name.clone());
            }
            for delta in &mut written {
                delta.folder = format!("{}/{}", delta.folder.trim_end_matches('/'), delta_name(txn.write_id));
                delta.names.extend(self.table.format.is_full_acid().then(|| VERSION_FILE.to_owned()));
            }
            Ok(Deltas { txn: txn.clone(), folders, partitions, files, written })
        };
        // Thousands of files and partitions take their time.
        tokio::select! { biased;
            deltas = finished => deltas,
            error = self.keep_alive(&txn) => Err(error),
        }
    }

    async fn keep_alive(&self, txn: &Txn) -> Error {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            if let Err(error) = self.warehouse.transactions.heartbeat(txn).await {
                return error;
            }
        }
    }

    /// Where the deltas go: each folder's path, and the folder as the metastore knows it. Their statistics are removed,
    /// or Hive would go on answering `count(*)` from them.
    async fn ready_folders(&self, names: &[String]) -> Result<Vec<(String, WrittenFiles)>> {
        let Warehouse { metastore, files, catalog, name: table_name, .. } = &*self.warehouse;
        let location = self.table.table.location.as_deref().unwrap_or_default();
        if self.table.partitioning.is_none() {
            metastore.forget_statistics(table_name).await?;
            let known = WrittenFiles { folder: location.to_owned(), ..WrittenFiles::default() };
            return Ok(vec![(self.table.location.clone(), known)]);
        }
        let wanted: Vec<_> = names.iter().map(|name| new_partition(name, location)).collect();
        let (mut folders, mut elsewhere, mut counted) = (Vec::new(), Vec::new(), Vec::new());
        for (NewPartition { name, location, .. }, partition) in
            wanted.iter().zip(catalog.add_partitions(&wanted).await?)
        {
            let folder = self.table.folder_of(&partition, files.as_ref());
            let folder = folder.at(format_args!("{}: the partition {name}", catalog.place()))?;
            if partition.location != *location {
                elsewhere.push(folder.clone());
            }
            if partition.has_statistics {
                counted.push(name.clone());
            }
            let known = WrittenFiles { values: partition.values, folder: partition.location, names: Vec::new() };
            folders.push((folder, known));
        }
        // SET LOCATION does not make the folder.
        each(&elsewhere, async |folder| files.make_folder(folder).await).await?;
        for names in counted.chunks(PARTITIONS_PER_CALL) {
            metastore.forget_partition_statistics(table_name, names).await?;
        }
        Ok(folders)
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

    fn due(&self) -> Option<Due> {
        let interval = self.warehouse.settings.config.commit_interval.0;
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
            compaction_watch.look(files.as_ref(), &deltas.folders).await;
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<()> {
        self.warehouse.transactions.sweep(&self.table.location).await
    }
}
