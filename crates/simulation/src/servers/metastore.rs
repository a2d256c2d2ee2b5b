//! The metastore: transactions, write ids and locks, with its time-outs off as they are by default.
//!
//! A lock waits behind every earlier request, even that of a dead waiter.
//! A commit looks at no lock. A delta is visible unless its write id is known to be open or aborted,
//! and an aborted transaction is forgotten once the cleaner has been through the folders that it has named. In some
//! runs it is Hive 3, whose tables have no ids and whose commits set no parameter, and which aborts the later of two
//! updates of a table that overlap in time.

use std::collections::{BTreeMap, BTreeSet};

use landfall_core::clock;
use landfall_core::error::{Error, Result};
use landfall_lake::hive::metastore::{Commit, Ids, Lock, OpenTxn, Snapshot, Table, TableName, TablePartition};

use super::hdfs::Namespace;
use crate::random::chance;

/// Of the sink's table. If it has several, theirs start like this.
pub const LOCATION: &str = "/warehouse/ids";

#[derive(Default)]
pub struct Catalog {
    pub is_hive_3: bool,
    pub tables: BTreeMap<TableName, Table>,
    /// Of the sink's table, which has at most one key. By name.
    pub partitions: BTreeMap<String, TablePartition>,
    /// By id.
    txns: Vec<Txn>,
    /// By a table's location: the transaction that got each write id, from 1 on.
    writers: BTreeMap<String, Vec<i64>>,
    /// The requests for exclusive locks, in order of arrival: a transaction, a lock and its name.
    lock_queue: Vec<(i64, i64, String)>,
    last_lock: i64,
    /// By a table's location: the newest transaction that there was when it was last updated.
    updated_at: BTreeMap<String, i64>,
}

struct Txn {
    info: OpenTxn,
    state: State,
    /// The tables and partitions that it is known to write.
    folders: BTreeSet<String>,
    /// The location of the table that it updates.
    updates: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    Committed,
    Aborted,
    Forgotten,
}

pub fn location(table: &TableName) -> String {
    format!("/warehouse/{}", table.name)
}

/// The location of the table that a folder belongs to.
fn table_of(folder: &str) -> &str {
    folder.match_indices('/').nth(2).map_or(folder, |(at, _)| &folder[..at])
}

impl Catalog {
    pub fn draw() -> Self {
        Self { is_hive_3: chance(0.4), ..Self::default() }
    }

    /// Where the sink's table may have deltas.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let tables =
            self.tables.values().filter_map(|table| table.location.as_deref()).filter(|own| own.starts_with(LOCATION));
        self.partitions.values().map(|partition| partition.location.as_str()).chain(tables)
    }

    pub fn open_txns(&self) -> Vec<OpenTxn> {
        self.txns.iter().filter(|txn| txn.state == State::Open).map(|txn| txn.info.clone()).collect()
    }

    pub fn uncommitted_txns(&self) -> Vec<i64> {
        let uncommitted = self.txns.iter().filter(|txn| matches!(txn.state, State::Open | State::Aborted));
        uncommitted.map(|txn| txn.info.id).collect()
    }

    /// The transactions that hold or await the lock of this name.
    pub fn queue_for(&self, name: &str) -> Vec<i64> {
        self.lock_queue.iter().filter(|(.., own)| own == name).map(|(txn, ..)| *txn).collect()
    }

    pub fn snapshot(&self, location: &str) -> Snapshot {
        let ids = |first: i64, txns: &[i64]| {
            let all_in = |state| {
                let numbered = (first..).zip(txns);
                numbered.filter(|&(_, &txn)| self.txns[txn as usize].state == state).map(|(id, _)| id).collect()
            };
            Ids { last: first + txns.len() as i64 - 1, open: all_in(State::Open), aborted: all_in(State::Aborted) }
        };
        let writers = self.writers.get(location).map_or(&[][..], Vec::as_slice);
        Snapshot { txns: ids(0, &Vec::from_iter(0..self.txns.len() as i64)), writes: ids(1, writers) }
    }

    /// In a folder that the metastore was not told of, a delta shows as soon as the others are cleaned.
    pub fn is_visible(&self, folder: &str, write_id: usize) -> bool {
        let txn = self.writers.get(table_of(folder)).and_then(|writers| writers.get(write_id - 1));
        txn.map(|&txn| &self.txns[txn as usize]).is_some_and(|txn| match txn.state {
            State::Open => false,
            State::Aborted => !txn.folders.contains(folder),
            State::Committed | State::Forgotten => true,
        })
    }

    pub fn open_txn(&mut self, label: &str) -> i64 {
        let id = self.txns.len() as i64;
        let info = OpenTxn { id, label: label.to_owned(), last_heartbeat: clock::now() };
        self.txns.push(Txn { info, state: State::Open, folders: BTreeSet::new(), updates: None });
        id
    }

    pub fn heartbeat(&mut self, txn: i64) -> Result<()> {
        self.touch(txn).map(drop)
    }

    /// Every call in a transaction counts as a heartbeat.
    fn touch(&mut self, id: i64) -> Result<&mut Txn> {
        let txn = &mut self.txns[id as usize];
        if txn.state != State::Open {
            return Err(Error::outage(format_args!("transaction {id} is {:?}", txn.state)));
        }
        txn.info.last_heartbeat = clock::now();
        Ok(txn)
    }

    pub fn write_id(&mut self, txn: i64, location: &str) -> Result<i64> {
        self.touch(txn)?;
        let writers = self.writers.entry(location.to_owned()).or_default();
        if !writers.contains(&txn) {
            writers.push(txn);
        }
        Ok(writers.iter().take_while(|&&writer| writer != txn).count() as i64 + 1)
    }

    pub fn report_partitions(&mut self, txn: i64, names: &[String]) -> Result<()> {
        let folders: Vec<String> = names.iter().map(|name| self.partitions[name].location.clone()).collect();
        self.touch(txn).map(|txn| txn.folders.extend(folders))
    }

    pub fn lock_for_insert(&mut self, txn: i64, location: &str, is_partitioned: bool) -> Result<Lock> {
        let has_write_id = self.writers.get(location).is_some_and(|writers| writers.contains(&txn));
        self.touch(txn)?.folders.extend((has_write_id && !is_partitioned).then(|| location.to_owned()));
        Ok(Lock { id: self.new_lock(), acquired: true })
    }

    pub fn lock_for_reading(&mut self, txn: i64) -> Result<Lock> {
        self.touch(txn)?;
        Ok(Lock { id: self.new_lock(), acquired: true })
    }

    pub fn lock_for_update(&mut self, txn: i64, location: &str, is_partitioned: bool) -> Result<Lock> {
        self.lock_for_insert(txn, location, is_partitioned)?;
        self.txns[txn as usize].updates = Some(location.to_owned());
        self.lock_name(txn, location)
    }

    pub fn lock_name(&mut self, txn: i64, name: &str) -> Result<Lock> {
        self.touch(txn)?;
        let id = self.new_lock();
        self.lock_queue.push((txn, id, name.to_owned()));
        Ok(Lock { id, acquired: self.check_lock(txn, id)? })
    }

    fn new_lock(&mut self) -> i64 {
        self.last_lock += 1;
        self.last_lock
    }

    pub fn check_lock(&mut self, txn: i64, id: i64) -> Result<bool> {
        self.touch(txn)?;
        let place =
            self.lock_queue.iter().position(|(_, lock, _)| *lock == id).expect("only exclusive locks are waited for");
        let name = &self.lock_queue[place].2;
        Ok(self.lock_queue[..place].iter().all(|(earlier, _, own)| *earlier == txn || own != name))
    }

    /// `parameter` is a table's id, a key and a value, which are set with the commit.
    pub fn commit(&mut self, txn: i64, parameter: Option<&(i64, String, String)>) -> Result<Commit> {
        match self.txns[txn as usize].state {
            State::Open => {
                if let Some(location) = self.txns[txn as usize].updates.clone().filter(|_| self.is_hive_3) {
                    if self.updated_at.get(&location).is_some_and(|&newest| newest >= txn) {
                        self.end(txn, State::Aborted);
                        return Ok(Commit::Gone);
                    }
                    self.updated_at.insert(location, self.txns.len() as i64 - 1);
                }
                if let Some((table_id, key, value)) = parameter.filter(|_| !self.is_hive_3) {
                    let table = self.tables.values_mut().find(|table| table.id == Some(*table_id));
                    let parameter = table.and_then(|table| table.parameters.get_mut(key));
                    parameter.ok_or_else(|| Error::outage("there is no such parameter"))?.clone_from(value);
                }
                self.end(txn, State::Committed);
                Ok(Commit::Done)
            }
            State::Committed => Ok(Commit::Done),
            State::Aborted | State::Forgotten => Ok(Commit::Gone),
        }
    }

    pub fn abort(&mut self, txn: i64) -> bool {
        let abortable = matches!(self.txns[txn as usize].state, State::Open | State::Aborted);
        if abortable {
            self.end(txn, State::Aborted);
        }
        abortable
    }

    fn end(&mut self, txn: i64, state: State) {
        self.txns[txn as usize].state = state;
        self.lock_queue.retain(|(asker, ..)| *asker != txn);
    }

    pub fn create(&mut self, name: &TableName, table: &Table) {
        let id = (!self.is_hive_3).then_some(self.tables.len() as i64);
        self.tables.entry(name.clone()).or_insert_with(|| Table { id, ..table.clone() });
    }

    pub fn add_partitions(&mut self, table: &TableName, partitions: &[TablePartition]) {
        let Table { storage, buckets, partition_keys, .. } = &self.tables[table];
        for partition in partitions {
            let stored = TablePartition { storage: storage.clone(), buckets: buckets.clone(), ..partition.clone() };
            self.partitions.entry(format!("{}={}", partition_keys[0].name, partition.values[0])).or_insert(stored);
        }
    }

    /// Hive's cleaner.
    pub fn clean(&mut self, hdfs: &mut Namespace) {
        for txn in self.txns.iter_mut().filter(|txn| txn.state == State::Aborted) {
            for folder in std::mem::take(&mut txn.folders) {
                let writers = &self.writers[table_of(&folder)];
                if let Some(id) = writers.iter().position(|&writer| writer == txn.info.id).map(|index| index + 1) {
                    hdfs.delete(&format!("{folder}/delta_{id:07}_{id:07}_0000"));
                    hdfs.delete(&format!("{folder}/delete_delta_{id:07}_{id:07}_0000"));
                }
            }
        }
        self.forget_empty_aborts();
    }

    /// Hive's own time-out, had all been silent for that long.
    pub fn time_out(&mut self) {
        self.open_txns().iter().for_each(|txn| _ = self.abort(txn.id));
    }

    /// Drops the sink's table with its partitions, and makes it again. Its write ids start anew.
    pub fn make_again(&mut self, hdfs: &mut Namespace) {
        hdfs.delete(LOCATION);
        hdfs.make_folder(LOCATION);
        self.partitions.clear();
        self.writers.insert(LOCATION.to_owned(), Vec::new());
    }

    pub fn forget_empty_aborts(&mut self) {
        for txn in self.txns.iter_mut().filter(|txn| txn.state == State::Aborted && txn.folders.is_empty()) {
            txn.state = State::Forgotten;
        }
    }
}
