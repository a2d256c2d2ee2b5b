//! The files of one transaction: one for each partition and bucket that gets rows.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexSet;
use landfall_api::Limits;
use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;
use landfall_formats::file::ACID_STRIPE_BYTES;

use super::partitions;
use super::table::AcidTable;
use super::transactions::Txn;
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
        self.files.held() as f64 / self.memory as f64
    }

    pub fn is_full(&self) -> bool {
        self.files.is_full()
    }

    /// Returns how many of the rows it took.
    pub async fn write(&mut self, rows: &Rows, newcomers: &mut Newcomers) -> Result<usize> {
        let arranged = Rows { columns: self.table.mapping.arrange(&rows.columns)?, ..rows.clone() };
        let names = self.table.partitioning.as_ref().map(|partitioning| partitioning.names(rows)).transpose()?;
        let buckets = self.table.bucketing.as_ref().map(|bucketing| bucketing.buckets(&arranged.columns));
        let (mut series, mut last, mut end) = (Vec::new(), None, rows.len());
        for row in 0..if names.is_none() && buckets.is_none() { 1 } else { rows.len() } {
            if row == end {
                break;
            }
            let name = names.as_ref().map(|names| names.value(row));
            let delta = name.map_or(Ok(0), |name| self.partition(name))?;
            let key @ (_, number) = (delta, buckets.as_ref().map_or(0, |buckets| buckets[row]));
            let known = last.filter(|&(last_key, _)| last_key == key).map(|(_, known)| known);
            let found = known.or_else(|| self.files.find(&key)).unwrap_or_else(|| {
                end = newcomers.note((name, number), rows, row).unwrap_or(end);
                self.files.add(key, Bucket { table: self.table.clone(), txn: self.txn.clone(), delta, number })
            });
            series.push(last.insert((key, found)).1);
        }
        let taken = self.files.write(&arranged.slice(0..end), &series).await?;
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

    /// Closes every file. Returns the names of the partitions in the order of their deltas, and each file's delta and name.
    pub async fn finish(mut self) -> Result<(Vec<String>, Vec<(usize, String)>)> {
        self.files.end_files().await?;
        if self.table.format.is_full_acid() {
            each(0..self.partitions.len().max(1), async |delta: usize| self.write_version(delta).await).await?;
        }
        Ok((self.partitions.into_iter().collect(), self.files.ended().map(|file| file.label.clone()).collect()))
    }

    async fn write_version(&self, delta: usize) -> Result<()> {
        let path = format!("{}/{VERSION_FILE}", self.txn.staging(delta));
        let mut file = self.store.create(&path).await?;
        file.write(Bytes::from_static(b"2")).await?;
        file.close(&path).await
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
