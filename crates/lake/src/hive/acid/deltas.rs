//! The files of one transaction: one for each partition and bucket that gets rows, and one for each that loses some.

use std::sync::Arc;

use arrow::array::StringArray;
use bytes::Bytes;
use indexmap::IndexSet;
use landfall_api::Limits;
use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;
use landfall_formats::file::ACID_STRIPE_BYTES;
use landfall_formats::orc::RowId;

use super::partitions;
use super::stored_value::delta_name;
use super::table::AcidTable;
use super::txn::Txn;
use crate::concurrent::each;
use crate::open_files::{NewFile, Newcomers, OpenFiles, Overflow, Policy, Series};
use crate::store::Store;

/// In each delta of a full-ACID table. Hive does without it, but Presto does not.
pub const VERSION_FILE: &str = "_orc_acid_version";

pub struct DeltaFiles {
    pub txn: Txn,
    table: Arc<AcidTable>,
    store: Arc<dyn Store>,
    memory: usize,
    /// An unpartitioned table has none, and only index 0.
    partitions: IndexSet<String>,
    /// By the index of a partition, and a bucket.
    files: OpenFiles<(usize, u16), Bucket>,
}

/// Rows to delete from one bucket.
pub struct Deletes {
    /// Its name, or nothing in a table that has none.
    pub partition: String,
    /// They ascend, and there is at least one.
    pub ids: Vec<RowId>,
}

/// A transaction's closed files, in the hidden folders of their deltas.
pub struct Staged {
    pub txn: Txn,
    /// Their names.
    pub partitions: Vec<String>,
    /// The index of each one's partition, and its name there.
    pub deltas: Vec<(usize, String)>,
    /// The index of each one's delta, and its name there.
    pub files: Vec<(usize, String)>,
}

/// A series of one file.
struct Bucket {
    table: Arc<AcidTable>,
    txn: Txn,
    delta: usize,
    number: u16,
}

impl DeltaFiles {
    pub fn new(txn: Txn, table: Arc<AcidTable>, store: Arc<dyn Store>, memory: usize, limits: Limits) -> Self {
        // Each stream should have room for a whole stripe, in the half of the memory that is theirs.
        let streams = (memory / 2 / ACID_STRIPE_BYTES).clamp(1, limits.streamed_files);
        // An early commit costs a delta, which the compactor merges. An append would cost each file several calls.
        let policy = Policy { streams, tails: false, in_place: false, overflow: Overflow::EndFiles };
        Self { txn, table, files: OpenFiles::new(store.clone(), policy), store, memory, partitions: IndexSet::new() }
    }

    pub fn memory_share(&self) -> f64 {
        self.files.share_of(self.memory)
    }

    pub fn is_full(&self) -> bool {
        self.files.is_full()
    }

    /// Returns how many of the rows it took.
    pub async fn write(&mut self, rows: &Rows, newcomers: &mut Newcomers) -> Result<usize> {
        let arranged = Rows { columns: self.table.mapping.arrange(&rows.columns)?, ..rows.clone() };
        let names = self.table.partitioning.as_ref().map(|partitioning| partitioning.names(rows)).transpose()?;
        self.write_arranged(&arranged, names.as_ref(), newcomers).await
    }

    /// The same for rows that have the table's columns. `names` are those of their partitions.
    pub async fn write_arranged(
        &mut self,
        rows: &Rows,
        names: Option<&StringArray>,
        newcomers: &mut Newcomers,
    ) -> Result<usize> {
        let buckets = self.table.bucketing.as_ref().map(|bucketing| bucketing.buckets(&rows.columns));
        let (mut series, mut last, mut end) = (Vec::new(), None, rows.len());
        for row in 0..if names.is_none() && buckets.is_none() { 1 } else { rows.len() } {
            if row == end {
                break;
            }
            let name = names.map(|names| names.value(row));
            let delta = name.map_or(Ok(0), |name| self.partition(name))?;
            let key @ (_, number) = (delta, buckets.as_ref().map_or(0, |buckets| buckets[row]));
            let known = last.filter(|&(last_key, _)| last_key == key).map(|(_, known)| known);
            let found = known.or_else(|| self.files.find(&key)).unwrap_or_else(|| {
                end = newcomers.note((name, number), rows, row).unwrap_or(end);
                self.files.add(key, Bucket { table: self.table.clone(), txn: self.txn.clone(), delta, number })
            });
            series.push(last.insert((key, found)).1);
        }
        let taken = self.files.write(&rows.slice(0..end), &series).await?;
        self.files.make_room(self.memory).await?;
        Ok(taken)
    }

    fn partition(&mut self, name: &str) -> Result<usize> {
        if let Some(index) = self.partitions.get_index_of(name) {
            return Ok(index);
        }
        if let Some(fault) = partitions::fault(name) {
            return Err(Error::halt(format_args!(
                "{fault}. List the table's partition keys in `partitioned_by`, and such rows become dead letters"
            )));
        }
        Ok(self.partitions.insert_full(name.to_owned()).0)
    }

    /// Closes every file, and adds the delete deltas. The `deletes` of one partition must follow each other.
    pub async fn finish(mut self, deletes: &[Deletes]) -> Result<Staged> {
        self.files.end_files().await?;
        let (mut files, name) =
            (Vec::from_iter(self.files.ended().map(|file| file.label.clone())), delta_name(self.txn.write_id));
        let inserted = if files.is_empty() { 0 } else { self.partitions.len().max(1) };
        let (mut deltas, mut delete_files) =
            (Vec::from_iter((0..inserted).map(|index| (index, name.clone()))), Vec::new());
        for buckets in deletes.chunk_by(|one, next| one.partition == next.partition) {
            delete_files.extend(buckets.iter().map(|bucket| (deltas.len(), &bucket.ids)));
            let partition = self.table.partitioning.as_ref().map(|_| buckets[0].partition.clone());
            deltas.push((partition.map_or(0, |name| self.partitions.insert_full(name).0), format!("delete_{name}")));
        }
        files.extend(each(delete_files, async |(delta, ids)| self.write_deletes(delta, ids).await).await?);
        if self.table.format.is_full_acid() {
            let path = |delta| format!("{}/{VERSION_FILE}", self.txn.staging(delta));
            each(0..deltas.len(), async |delta| self.write_whole(&path(delta), Bytes::from_static(b"2")).await).await?;
        }
        Ok(Staged { txn: self.txn, partitions: self.partitions.into_iter().collect(), deltas, files })
    }

    async fn write_deletes(&self, delta: usize, ids: &[RowId]) -> Result<(usize, String)> {
        let (name, bytes) = self.table.format.deletes(&self.table.mapping.schema, self.txn.write_id, ids)?;
        self.write_whole(&self.txn.staged_path(delta, &name), bytes.into()).await.map(|()| (delta, name))
    }

    async fn write_whole(&self, path: &str, bytes: Bytes) -> Result<()> {
        let mut file = self.store.create(path).await?;
        file.write(bytes).await?;
        file.close(path).await
    }
}

impl Series for Bucket {
    /// Its delta, and its name there.
    type Label = (usize, String);

    fn next_file(&self) -> Result<NewFile<Self::Label>> {
        let (name, encoder) = self.table.format.begin(&self.table.mapping.schema, self.txn.write_id, self.number)?;
        Ok(NewFile { staged_path: self.txn.staged_path(self.delta, &name), label: (self.delta, name), encoder })
    }
}
