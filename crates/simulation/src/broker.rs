//! The topics that landfall writes, and its transactions.
//!
//! A transaction is decided at once, but each of its partitions and its group learn so at a time of their own.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Commits, Generation, Outgoing, Producer};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord};
use tokio::time::Instant;

use crate::group::Pass;
use crate::network::{Link, Request, Server};
use crate::world::{World, chance};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);

type Record = [Option<Vec<u8>>; 2];

#[derive(Default)]
pub struct Broker {
    pub topics: BTreeMap<Arc<str>, Vec<Written>>,
    pub compacted: BTreeSet<Arc<str>>,
    /// The latest of each transactional id.
    epochs: BTreeMap<String, u32>,
    /// Those that someone has yet to hear the end of.
    transactions: BTreeMap<usize, Transaction>,
    begun: usize,
}

/// One partition.
#[derive(Default)]
pub struct Written {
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

impl Written {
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
        self.topics.entry(name.into()).or_insert_with(|| (0..partitions).map(|_| Written::default()).collect());
        self.compacted.extend(is_compacted.then(|| name.into()));
    }

    pub fn get(&self, partition: &Partition) -> Option<&Written> {
        self.topics.get(&partition.topic)?.get(partition.number as usize)
    }

    fn get_mut(&mut self, partition: &Partition) -> &mut Written {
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

    fn open(&mut self, number: usize) -> Result<&mut Transaction> {
        let open = self.transactions.get_mut(&number).filter(|transaction| transaction.is_committed.is_none());
        open.ok_or_else(|| Error::outage("the producer is fenced"))
    }

    /// Aborts what its producer has open, and lets that begin no more.
    fn fence(&mut self, id: &str) -> u32 {
        for transaction in self.transactions.values_mut().filter(|transaction| transaction.id == id) {
            transaction.is_committed.get_or_insert(false);
        }
        let epoch = self.epochs.entry(id.to_owned()).or_default();
        *epoch += 1;
        *epoch
    }
}

/// Writes the markers of the transactions that are decided and `chosen`, each with this chance.
fn write_markers(world: &mut World, chosen: impl Fn(&Transaction) -> bool, probability: f64) {
    for (number, mut transaction) in std::mem::take(&mut world.broker.transactions) {
        if let Some(is_committed) = transaction.is_committed.filter(|_| chosen(&transaction)) {
            for partition in transaction.partitions.extract_if(.., |_| chance(probability)) {
                let written = world.broker.get_mut(&partition);
                if !is_committed {
                    written.records.retain(|_, (own, _)| *own != number);
                }
                written.open.remove(&number);
                written.end += 1;
            }
            if let Some((group, commits)) =
                transaction.offsets.take_if(|_| chance(probability)).filter(|_| is_committed)
            {
                world.coordinator.group(&group).commits.extend(commits);
            }
            world.log.grown.notify_waiters();
            if transaction.partitions.is_empty() && transaction.offsets.is_none() {
                continue;
            }
        }
        world.broker.transactions.insert(number, transaction);
    }
}

pub fn tick(world: &mut World) {
    let is_overdue = |open: &&Transaction| open.is_committed.is_none() && open.began.elapsed() > TRANSACTION_TIMEOUT;
    for id in Vec::from_iter(world.broker.transactions.values().filter(is_overdue).map(|open| open.id.clone())) {
        world.broker.fence(&id);
    }
    write_markers(world, |_| true, 0.7);
    let Broker { topics, compacted, .. } = &mut world.broker;
    if !compacted.is_empty() && chance(0.02) {
        topics
            .iter_mut()
            .filter(|(name, _)| compacted.contains(*name))
            .flat_map(|(_, all)| all)
            .for_each(Written::compact);
    }
}

pub async fn producer(link: &Link, id: &str) -> Result<Box<dyn Producer>> {
    let own = id.to_owned();
    let init = move |world: &mut World| {
        let epoch = world.broker.fence(&own);
        write_markers(world, |transaction| transaction.id == own, 1.0);
        Ok(epoch)
    };
    let epoch = link.send(Request::new(Server::Kafka, "init_producer", id), init).await?;
    Ok(Box::new(Transactor {
        link: link.clone(),
        id: id.to_owned(),
        epoch,
        number: Cell::new(0),
        queue: RefCell::default(),
    }))
}

struct Transactor {
    link: Link,
    id: String,
    epoch: u32,
    /// Of its latest transaction.
    number: Cell<usize>,
    queue: RefCell<Vec<(Partition, Record)>>,
}

impl Transactor {
    /// The brokers drop a request that the client has sent twice.
    fn request(&self, kind: &'static str) -> Request {
        Request::new(Server::Kafka, kind, &self.id).once()
    }
}

#[async_trait(?Send)]
impl Producer for Transactor {
    fn begin(&self) -> Result<()> {
        let (world, id) = (&mut *self.link.world.lock(), self.id.clone());
        world.broker.begun += 1;
        self.number.set(world.broker.begun);
        if world.broker.epochs[&id] == self.epoch {
            write_markers(world, |transaction| transaction.id == id, 1.0);
            let (partitions, offsets, is_committed) = Default::default();
            let transaction = Transaction { id, began: Instant::now(), is_committed, partitions, offsets };
            world.broker.transactions.insert(self.number.get(), transaction);
        }
        Ok(())
    }

    fn offer(&self, Outgoing { topic, partition, key, value, .. }: &Outgoing<'_>) -> Result<()> {
        let record = [key, value].map(|bytes| bytes.map(<[u8]>::to_vec));
        self.queue.borrow_mut().push((Partition::new(*topic, partition.unwrap_or(0)), record));
        Ok(())
    }

    async fn flush(&self) -> Result<()> {
        let (number, mut queue) = (self.number.get(), self.queue.take());
        let produce = move |World { broker, .. }: &mut World| {
            for (partition, record) in queue.drain(..) {
                broker.open(number)?.partitions.insert(partition.clone());
                let written = broker.get_mut(&partition);
                written.open.entry(number).or_insert(written.end);
                written.records.insert(written.end, (number, record));
                written.end += 1;
            }
            Ok(())
        };
        self.link.send(self.request("produce"), produce).await
    }

    async fn commit(&self, commits: &Commits, generation: Generation) -> Result<()> {
        let (number, commits, pass) = (self.number.get(), commits.clone(), generation.downcast::<Pass>().unwrap());
        let add = move |world: &mut World| {
            pass.check(world)?;
            world.broker.open(number)?;
            world.broker.supersede(&pass.group, &commits);
            world.broker.open(number)?.offsets = Some((pass.group.clone(), commits.clone()));
            Ok(())
        };
        self.link.send(self.request("txn_offsets"), add).await?;
        self.commit_records().await
    }

    async fn commit_records(&self) -> Result<()> {
        let (number, id) = (self.number.get(), self.id.clone());
        let end = move |world: &mut World| {
            world.broker.open(number)?.is_committed = Some(true);
            write_markers(world, |transaction| transaction.id == id, 0.7);
            Ok(())
        };
        self.link.send(self.request("end_txn"), end).await
    }
}

impl Drop for Transactor {
    fn drop(&mut self) {
        let (world, process) = (&mut *self.link.world.lock(), self.link.process);
        let is_heard = world.processes[process].alive && world.network.outage(Server::Kafka, process).is_none();
        if let (Ok(transaction), true) = (world.broker.open(self.number.get()), is_heard) {
            transaction.is_committed = Some(false);
        }
    }
}
