//! The topics that landfall writes, and its transactions.
//!
//! A transaction is decided at once, but each of its partitions and its group learn so at a time of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use landfall_api::kafka::Commits;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord};
use tokio::time::Instant;

use crate::random::chance;

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);

/// A key and a value.
pub type Record = [Option<Vec<u8>>; 2];

#[derive(Default)]
pub struct Broker {
    pub topics: BTreeMap<Arc<str>, Vec<PartitionLog>>,
    pub compacted: BTreeSet<Arc<str>>,
    /// The latest of each transactional id.
    epochs: BTreeMap<String, u32>,
    /// Those that someone has yet to hear the end of.
    transactions: BTreeMap<usize, Transaction>,
    begun: usize,
}

/// One partition.
#[derive(Default)]
pub struct PartitionLog {
    /// Markers, and what was aborted or compacted away, have left gaps.
    records: BTreeMap<i64, (usize, Record)>,
    pub end: i64,
    /// The first offset of each transaction that is open here.
    open: BTreeMap<usize, i64>,
}

struct Transaction {
    id: String,
    began: Instant,
    is_committed: Option<bool>,
    partitions: BTreeSet<Partition>,
    offsets: Option<(String, Commits)>,
}

impl PartitionLog {
    pub fn stable_end(&self) -> i64 {
        self.open.values().copied().min().unwrap_or(self.end)
    }

    pub fn fetch(&self, partition: &Partition, from: i64) -> RawBatch {
        let (to, mut batch) = (self.stable_end().min(from + fastrand::i64(1..40)), RawBatchBuilder::default());
        for (&offset, (_, [key, value])) in self.records.range(from..to) {
            batch.push(RawRecord { offset, timestamp: None, key: key.as_deref(), value: value.as_deref() });
        }
        batch.finish(partition.clone(), from..to)
    }

    fn compact(&mut self) {
        let stable = self.records.range(..self.stable_end());
        let last = BTreeMap::from_iter(stable.map(|(&offset, (_, [key, _]))| (key.clone(), offset)));
        self.records.retain(|offset, (_, [key, _])| last.get(key) <= Some(offset));
    }
}

impl Broker {
    pub fn create(&mut self, name: &str, partitions: u16, is_compacted: bool) {
        self.topics.entry(name.into()).or_insert_with(|| (0..partitions).map(|_| PartitionLog::default()).collect());
        self.compacted.extend(is_compacted.then(|| name.into()));
    }

    pub fn get(&self, partition: &Partition) -> Option<&PartitionLog> {
        self.topics.get(&partition.topic)?.get(partition.number as usize)
    }

    fn get_mut(&mut self, partition: &Partition) -> &mut PartitionLog {
        &mut self.topics.get_mut(&partition.topic).unwrap()[partition.number as usize]
    }

    /// A topic's committed values, also those whose markers are still on their way.
    pub fn values(&self, topic: &str) -> impl Iterator<Item = &[u8]> {
        let records = self.topics.get(topic).into_iter().flatten().flat_map(|written| written.records.values());
        let is_committed = |number| self.transactions.get(number).is_none_or(|own| own.is_committed == Some(true));
        records.filter(move |(number, _)| is_committed(number)).filter_map(|(_, [_, value])| value.as_deref())
    }

    /// Whether a transaction may yet change one of these offsets.
    pub fn is_unstable(&self, group: &str, partitions: &[Partition]) -> bool {
        let mut offsets = self.transactions.values().flat_map(|transaction| &transaction.offsets);
        offsets.any(|(own, commits)| own == group && partitions.iter().any(|partition| commits.contains_key(partition)))
    }

    /// Of two commits, Kafka keeps the one that it was sent last.
    pub fn supersede(&mut self, group: &str, later: &Commits) {
        let offsets = self.transactions.values_mut().flat_map(|transaction| &mut transaction.offsets);
        for (_, commits) in offsets.filter(|(own, _)| own == group) {
            commits.retain(|partition, _| !later.contains_key(partition));
        }
    }

    pub fn is_current(&self, id: &str, epoch: u32) -> bool {
        self.epochs[id] == epoch
    }

    /// A fenced producer gets a number too, and learns only from its next request that nothing was opened.
    pub fn next_transaction(&mut self) -> usize {
        self.begun += 1;
        self.begun
    }

    pub fn begin(&mut self, number: usize, id: &str) {
        let (partitions, offsets, is_committed) = Default::default();
        let transaction = Transaction { id: id.to_owned(), began: Instant::now(), is_committed, partitions, offsets };
        self.transactions.insert(number, transaction);
    }

    pub fn append(&mut self, number: usize, partition: &Partition, record: Record) -> Result<()> {
        self.open(number)?.partitions.insert(partition.clone());
        let log = self.get_mut(partition);
        log.open.entry(number).or_insert(log.end);
        log.records.insert(log.end, (number, record));
        log.end += 1;
        Ok(())
    }

    pub fn add_offsets(&mut self, number: usize, group: &str, commits: &Commits) -> Result<()> {
        self.open(number)?;
        self.supersede(group, commits);
        self.open(number)?.offsets = Some((group.to_owned(), commits.clone()));
        Ok(())
    }

    /// Commits or aborts. The markers come later.
    pub fn decide(&mut self, number: usize, is_committed: bool) -> Result<()> {
        self.open(number)?.is_committed = Some(is_committed);
        Ok(())
    }

    fn open(&mut self, number: usize) -> Result<&mut Transaction> {
        let open = self.transactions.get_mut(&number).filter(|transaction| transaction.is_committed.is_none());
        open.ok_or_else(|| Error::outage("the producer is fenced"))
    }

    /// Aborts what its producer has open, and lets that begin no more.
    pub fn fence(&mut self, id: &str) -> u32 {
        for transaction in self.transactions.values_mut().filter(|transaction| transaction.id == id) {
            transaction.is_committed.get_or_insert(false);
        }
        let epoch = self.epochs.entry(id.to_owned()).or_default();
        *epoch += 1;
        *epoch
    }

    pub fn abort_overdue(&mut self) {
        let is_overdue =
            |open: &&Transaction| open.is_committed.is_none() && open.began.elapsed() > TRANSACTION_TIMEOUT;
        for id in Vec::from_iter(self.transactions.values().filter(is_overdue).map(|open| open.id.clone())) {
            self.fence(&id);
        }
    }

    /// Writes the markers of the decided transactions, of one transactional id or of all, each with this chance.
    /// `on_decided` is called for each such transaction, with its group and offsets if they are to take effect now.
    pub fn write_markers(
        &mut self,
        only: Option<&str>,
        probability: f64,
        mut on_decided: impl FnMut(Option<(String, Commits)>),
    ) {
        for (number, mut transaction) in std::mem::take(&mut self.transactions) {
            if let Some(is_committed) = transaction.is_committed.filter(|_| only.is_none_or(|id| id == transaction.id))
            {
                for partition in transaction.partitions.extract_if(.., |_| chance(probability)) {
                    let log = self.get_mut(&partition);
                    if !is_committed {
                        log.records.retain(|_, (own, _)| *own != number);
                    }
                    log.open.remove(&number);
                    log.end += 1;
                }
                on_decided(transaction.offsets.take_if(|_| chance(probability)).filter(|_| is_committed));
                if transaction.partitions.is_empty() && transaction.offsets.is_none() {
                    continue;
                }
            }
            self.transactions.insert(number, transaction);
        }
    }

    pub fn compact_sometimes(&mut self) {
        if !self.compacted.is_empty() && chance(0.02) {
            let compacted = self.topics.iter_mut().filter(|(name, _)| self.compacted.contains(*name));
            compacted.flat_map(|(_, partitions)| partitions).for_each(PartitionLog::compact);
        }
    }
}
