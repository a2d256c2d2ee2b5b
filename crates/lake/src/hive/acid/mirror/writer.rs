//! One worker's changes. They wait in memory, so a transaction is open only during a commit.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::compute::{filter, filter_record_batch, not};
use async_trait::async_trait;
use landfall_api::changes::{Net, NetChanges};
use landfall_api::claims::Owner;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Writer};
use landfall_core::error::{Locate, Result};
use landfall_core::memory::BUDGET;
use landfall_core::record::{Positions, Rows};
use tokio::sync::Mutex;
use tokio::task::yield_now;
use tokio::time::Instant;

use super::index::{Indexes, RowIndex};
use super::key::StoredKey;
use super::locks::{begin_update, while_reading};
use super::stored::Partials;
use crate::hive::acid::deltas::{Deletes, DeltaFiles};
use crate::hive::acid::placing::place;
use crate::hive::acid::table::AcidTable;
use crate::hive::acid::txn::{Deltas, Txn};
use crate::hive::acid::warehouse::Warehouse;
use crate::hive::metastore::{Operation, Snapshot, in_turn_to_update};
use crate::open_files::Newcomers;

/// A larger index may take seconds to read anew, so it catches up once before the commit that holds up others.
const QUICKLY_READ_KEYS: usize = 500_000;
/// How many rows are encoded before the thread's other work goes on.
const ROWS_PER_STEP: usize = 16_384;

/// What a process's workers share of one table.
#[derive(Clone)]
pub struct Mirror {
    warehouse: Arc<Warehouse>,
    /// The indices of the primary key's fields.
    key: Vec<usize>,
    /// It is locked before anything in the metastore is, or two workers could wait for each other.
    index: Arc<Mutex<RowIndex>>,
}

impl Mirror {
    pub fn new(warehouse: Arc<Warehouse>, key: Vec<usize>, indexes: &Indexes) -> Self {
        Self { index: indexes.of(&warehouse.name, warehouse.settings.config.index_memory), warehouse, key }
    }

    /// Fails if the table cannot be a mirror.
    pub fn check(&self, table: &AcidTable) -> Result<()> {
        self.key_in(table).map(drop)
    }

    fn key_in(&self, table: &AcidTable) -> Result<StoredKey> {
        StoredKey::new(table, self.warehouse.settings.selection.schema(), &self.key).at(self.warehouse.catalog.place())
    }

    /// The first in a process reads the table's keys.
    pub async fn writer(&self, owner: Owner, table: AcidTable) -> Result<Box<dyn Writer>> {
        let writer = MirrorWriter {
            mirror: self.clone(),
            owner,
            key: self.key_in(&table)?,
            table: Arc::new(table),
            changes: NetChanges::new(self.key.clone()),
            refusals: Refusals::default(),
            since: None,
        };
        let mut index = self.index.lock().await;
        if !index.is_loaded() {
            writer.catch_up(&mut index).await?;
        }
        Ok(Box::new(writer))
    }
}

struct MirrorWriter {
    mirror: Mirror,
    owner: Owner,
    /// As it was when the sink was opened.
    table: Arc<AcidTable>,
    key: StoredKey,
    changes: NetChanges,
    refusals: Refusals,
    /// When it got the first rows since its last commit.
    since: Option<Instant>,
}

impl MirrorWriter {
    /// Holds up no other writer.
    async fn catch_up(&self, index: &mut RowIndex) -> Result<()> {
        let warehouse = &*self.mirror.warehouse;
        let read = async |txn, snapshot: Snapshot| {
            let (table, key) = self.current_table().await?;
            index.catch_up(warehouse, &table, &key, txn, &snapshot).await.at(warehouse.catalog.place())
        };
        while_reading(warehouse, &self.owner, read).await
    }

    /// Under a lock, so it stays as it is. A column that was added meanwhile is filled from now on.
    async fn current_table(&self) -> Result<(Arc<AcidTable>, StoredKey)> {
        let table = self.mirror.warehouse.reload(&self.table).await?;
        self.mirror.key_in(&table).map(|key| (Arc::new(table), key))
    }

    async fn commit_changes(&self, net: &Net, positions: &Positions) -> Result<()> {
        let warehouse = &*self.mirror.warehouse;
        let Warehouse { transactions, metastore, files, name, compaction_watch, .. } = warehouse;
        let (mut index, only_deletes) = (self.mirror.index.lock().await, net.is_delete.false_count() == 0);
        if only_deletes || !index.is_loaded() || index.keys() > QUICKLY_READ_KEYS {
            self.catch_up(&mut index).await?;
        }
        // A `filter` can make a steady stream of these, and each write id is work for the compactor.
        if only_deletes && net.keys.iter().flatten().all(|key| index.find(key).next().is_none()) {
            drop(index);
            return transactions.commit(&self.owner, positions, None).await;
        }
        let turn = transactions.open(&self.owner, "turn").await?;
        let update = async || {
            let (txn, snapshot) = begin_update(warehouse, &self.owner, &self.table, turn).await?;
            let deltas = match transactions.keep_alive(txn.id, self.stage(&mut index, &txn, &snapshot, net)).await {
                Ok(deltas) => deltas,
                Err(error) => {
                    // That frees the table for others. If it fails too, the next in turn does it.
                    transactions.abandon(txn).await.ok();
                    return Err(error);
                }
            };
            transactions.commit(&self.owner, positions, Some(&deltas)).await?;
            compaction_watch.look(files.as_ref(), &deltas.targets).await;
            Ok(())
        };
        in_turn_to_update(metastore.clone(), name, turn, update).await
    }

    /// Writes the transaction's files.
    async fn stage(&self, index: &mut RowIndex, txn: &Txn, snapshot: &Snapshot, net: &Net) -> Result<Deltas> {
        let warehouse = &*self.mirror.warehouse;
        let Warehouse { files, catalog, settings, limits, .. } = warehouse;
        let (table, key) = self.current_table().await?;
        index.catch_up(warehouse, &table, &key, txn.id, snapshot).await.at(catalog.place())?;

        let (partials, is_inserted): (_, BooleanArray) = (Partials::new(net, index)?, not(&net.is_delete)?);
        let arranged = partials.complete(files.as_ref(), &table, table.mapping.arrange(&net.rows)?).await;
        let rows = Rows::loose(filter_record_batch(&arranged.at(catalog.place())?, &is_inserted)?);
        let mut names = None;
        if let Some(partitioning) = &table.partitioning {
            let given = partitioning.names(&Rows::loose(net.rows.clone()))?;
            names = Some(filter(&partials.complete_names(given, partitioning.fields())?, &is_inserted)?);
        }

        let memory = settings.config.worker_memory.0 as usize;
        let mut deltas = DeltaFiles::new(txn.clone(), table.clone(), files.clone(), memory, *limits);
        // The changes cannot be split between commits any more.
        let (mut newcomers, mut done) = (Newcomers::new(usize::MAX), 0);
        while done < rows.len() {
            let end = rows.len().min(done + ROWS_PER_STEP);
            let names = names.as_ref().map(|names| names.as_string::<i32>().slice(done, end - done));
            done += deltas.write_arranged(&rows.slice(done..end), names.as_ref(), &mut newcomers).await?;
            yield_now().await;
        }
        let staged = deltas.finish(&deletes(index, net).await?).await?;
        place(warehouse, &table, staged, Operation::Update).await
    }
}

/// Every stored row of each changed key.
async fn deletes(index: &RowIndex, net: &Net) -> Result<Vec<Deletes>> {
    let mut places = Vec::new();
    for start in (0..net.keys.len()).step_by(ROWS_PER_STEP) {
        if start > 0 {
            yield_now().await;
        }
        index.find_all(&net.keys.slice(start, ROWS_PER_STEP.min(net.keys.len() - start)), &mut places);
    }
    let mut rows =
        Vec::from_iter(places.into_iter().map(|place| ((place.partition(), place.id().bucket_number()), place.id())));
    rows.sort_unstable();
    let mut deletes = Vec::new();
    for bucket in rows.chunk_by(|one, next| one.0 == next.0) {
        let ((partition, _), _) = bucket[0];
        let ids = bucket.iter().map(|(_, id)| *id).collect();
        deletes.push(Deletes { partition: index.partition(partition)?.0.to_owned(), ids });
    }
    Ok(deletes)
}

#[async_trait(?Send)]
impl Writer for MirrorWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let mut faults = self.mirror.warehouse.faults(&self.table, rows).await?;
        let passed = self.refusals.screen(rows, |row| faults.remove(&row))?;
        self.changes.add(&self.key.normalize(&passed)?)?;
        self.since.get_or_insert_with(Instant::now);
        Ok(rows.len())
    }

    fn is_full(&self) -> bool {
        // A commit copies them once to merge them, and once to sort them into files.
        self.memory_share() >= 0.5 || self.refusals.is_full()
    }

    fn memory_share(&self) -> f64 {
        let memory = self.mirror.warehouse.settings.config.worker_memory.0 as usize;
        self.changes.memory_size() as f64 / BUDGET.allowance(memory) as f64
    }

    fn interval(&self) -> Duration {
        self.mirror.warehouse.settings.config.commit_interval.0
    }

    fn due(&self) -> Option<Due> {
        self.since.map(|since| Due::commit(since + self.interval()))
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        let (mut sent, mut index) = (self.refusals.take(), self.mirror.index.lock().await);
        if self.changes.needs_stored_rows() {
            self.catch_up(&mut index).await?;
        }
        let orphans = self.changes.refuse_orphans(|key| index.find(key).next().is_some())?;
        if !orphans.is_empty() {
            // If this is a zombie, it is the successor that has deleted their rows.
            self.mirror.warehouse.transactions.check_owner(&self.owner).await?;
        }
        sent.extend(orphans);
        Ok(sent)
    }

    async fn commit(&mut self, positions: &Positions, _: CommitKind) -> Result<()> {
        self.since = None;
        match self.changes.finish()? {
            Some(net) => self.commit_changes(&net, positions).await,
            None => self.mirror.warehouse.transactions.commit(&self.owner, positions, None).await,
        }
    }

    async fn sweep(&self) -> Result<()> {
        self.mirror.warehouse.transactions.sweep(&self.table.location).await
    }
}
