//! The metastore: transactions, write ids and locks, with its time-outs off as they are by default.
//!
//! A lock waits behind every earlier request, even that of a dead waiter.
//! A commit looks at no lock. A delta is visible unless its write id is known to be open or aborted,
//! and an aborted transaction is soon forgotten unless it has named a folder that it writes. In some
//! runs it is Hive 3, whose tables have no ids and whose commits set no parameter.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use landfall_core::clock;
use landfall_core::error::{Error, Result};
use landfall_lake::hive::metastore::{Column, Commit, Lock, Metastore, OpenTxn, Table, TableName, TablePartition};

use crate::network::{Link, Request, Server};
use crate::world::{World, chance};

/// Of the sink's table.
pub const LOCATION: &str = "/warehouse/ids";

#[derive(Default)]
pub struct Catalog {
    is_hive_3: bool,
    tables: BTreeMap<TableName, Table>,
    /// Of the sink's table, which has at most one key. By name.
    partitions: BTreeMap<String, TablePartition>,
    /// By id.
    txns: Vec<Txn>,
    /// By a table's location: the transaction that got each write id, from 1 on.
    writers: BTreeMap<String, Vec<i64>>,
    /// The requests for the one fence, in order of arrival: a transaction and a lock.
    fence: Vec<(i64, i64)>,
    last_lock: i64,
}

struct Txn {
    info: OpenTxn,
    state: State,
    /// The tables and partitions that it is known to write.
    folders: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    Committed,
    Aborted,
    Forgotten,
}

fn location(table: &TableName) -> String {
    format!("/warehouse/{}", table.name)
}

impl Catalog {
    pub fn draw() -> Self {
        Self { is_hive_3: chance(0.4), ..Self::default() }
    }

    /// Where the sink's table may have deltas.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.partitions.values().map(|partition| partition.location.as_str()).chain([LOCATION])
    }

    pub fn open_txns(&self) -> Vec<OpenTxn> {
        self.txns.iter().filter(|txn| txn.state == State::Open).map(|txn| txn.info.clone()).collect()
    }

    /// In a folder that the metastore was not told of, a delta shows as soon as the others are cleaned.
    pub fn is_visible(&self, folder: &str, write_id: usize) -> bool {
        let txn = self.writers.get(LOCATION).and_then(|writers| writers.get(write_id - 1));
        txn.map(|&txn| &self.txns[txn as usize]).is_some_and(|txn| match txn.state {
            State::Open => false,
            State::Aborted => !txn.folders.contains(folder),
            State::Committed | State::Forgotten => true,
        })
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

    fn new_lock(&mut self) -> i64 {
        self.last_lock += 1;
        self.last_lock
    }

    fn check_lock(&mut self, txn: i64, id: i64) -> Result<bool> {
        self.touch(txn)?;
        let place = self.fence.iter().position(|(_, lock)| *lock == id).expect("only fences ever wait");
        Ok(self.fence[..place].iter().all(|(earlier, _)| *earlier == txn))
    }

    fn end(&mut self, txn: i64, state: State) {
        self.txns[txn as usize].state = state;
        self.fence.retain(|(asker, _)| *asker != txn);
    }

    fn create(&mut self, name: &TableName, table: &Table) {
        let id = (!self.is_hive_3).then_some(self.tables.len() as i64);
        self.tables.entry(name.clone()).or_insert_with(|| Table { id, ..table.clone() });
    }

    pub fn forget_empty_aborts(&mut self) {
        for txn in self.txns.iter_mut().filter(|txn| txn.state == State::Aborted && txn.folders.is_empty()) {
            txn.state = State::Forgotten;
        }
    }
}

fn request(kind: &'static str, subject: impl ToString) -> Request {
    Request::new(Server::Metastore, kind, subject)
}

#[async_trait(?Send)]
impl Metastore for Link {
    async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let name = name.clone();
        self.send(request("table", &name), move |world| Ok(world.hive.tables.get(&name).cloned())).await
    }

    async fn stores_commit_values(&self) -> Result<bool> {
        self.send(request("stores_commit_values", ""), |world| Ok(!world.hive.is_hive_3)).await
    }

    async fn setting(&self, name: &str) -> Result<Option<String>> {
        self.send(request("setting", name), |_| Ok(None)).await
    }

    async fn create_table(&self, name: &TableName, table: &Table) -> Result<()> {
        let location = table.location.clone().unwrap_or_else(|| location(name));
        let (name, table) = (name.clone(), Table { location: Some(location.clone()), ..table.clone() });
        self.send(request("create_table", &name), move |world| {
            world.hive.create(&name, &table);
            world.hdfs.make_folder(&location);
            Ok(())
        })
        .await
    }

    async fn add_columns(&self, _: &TableName, _: &[Column]) -> Result<()> {
        unreachable!("no pipeline here evolves its table")
    }

    async fn partitions(&self, table: &TableName, names: &[String]) -> Result<Vec<TablePartition>> {
        let names = names.to_vec();
        let find = move |world: &mut World| {
            Ok(names.iter().filter_map(|name| world.hive.partitions.get(name)).cloned().collect())
        };
        self.send(request("partitions", table), find).await
    }

    async fn add_partitions(&self, table: &TableName, partitions: &[TablePartition]) -> Result<()> {
        let (name, partitions) = (table.clone(), partitions.to_vec());
        self.send(request("add_partitions", table), move |world| {
            let Table { storage, buckets, partition_keys, .. } = &world.hive.tables[&name];
            for partition in &partitions {
                let stored = TablePartition { storage: storage.clone(), buckets: buckets.clone(), ..partition.clone() };
                world
                    .hive
                    .partitions
                    .entry(format!("{}={}", partition_keys[0].name, partition.values[0]))
                    .or_insert(stored);
            }
            Ok(())
        })
        .await
    }

    async fn create_view(&self, name: &TableName, key: &str, value: &str) -> Result<()> {
        let name = name.clone();
        let view = Table { parameters: [(key.to_owned(), value.to_owned())].into(), ..Table::default() };
        self.send(request("create_view", &name), move |world| {
            world.hive.create(&name, &view);
            Ok(())
        })
        .await
    }

    async fn forget_statistics(&self, name: &TableName) -> Result<()> {
        self.send(request("forget_statistics", name), |_| Ok(())).await
    }

    async fn forget_partition_statistics(&self, _: &TableName, _: &str) -> Result<()> {
        unreachable!("no partition here has statistics")
    }

    async fn open_txn(&self, label: &str) -> Result<i64> {
        let label = label.to_owned();
        self.send(request("open_txn", &label).once(), move |world| {
            let id = world.hive.txns.len() as i64;
            let info = OpenTxn { id, label: label.clone(), last_heartbeat: clock::now() };
            world.hive.txns.push(Txn { info, state: State::Open, folders: BTreeSet::new() });
            Ok(id)
        })
        .await
    }

    async fn open_txns(&self) -> Result<Vec<OpenTxn>> {
        self.send(request("open_txns", ""), |world| Ok(world.hive.open_txns())).await
    }

    async fn uncommitted_txns(&self) -> Result<Vec<i64>> {
        self.send(request("uncommitted_txns", ""), |world| {
            let uncommitted = world.hive.txns.iter().filter(|txn| matches!(txn.state, State::Open | State::Aborted));
            Ok(uncommitted.map(|txn| txn.info.id).collect())
        })
        .await
    }

    async fn write_id(&self, txn: i64, table: &TableName) -> Result<i64> {
        let location = location(table);
        self.send(request("write_id", txn), move |world| {
            world.hive.touch(txn)?;
            let writers = world.hive.writers.entry(location.clone()).or_default();
            if !writers.contains(&txn) {
                writers.push(txn);
            }
            Ok(writers.iter().take_while(|&&writer| writer != txn).count() as i64 + 1)
        })
        .await
    }

    async fn lock_for_insert(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock> {
        let location = location(table);
        self.send(request("lock_for_insert", txn).once(), move |world| {
            let has_write_id = world.hive.writers.get(&location).is_some_and(|writers| writers.contains(&txn));
            world.hive.touch(txn)?.folders.extend((has_write_id && !is_partitioned).then(|| location.clone()));
            Ok(Lock { id: world.hive.new_lock(), acquired: true })
        })
        .await
    }

    async fn report_partitions(&self, txn: i64, _: i64, _: &TableName, names: &[String]) -> Result<()> {
        let names = names.to_vec();
        self.send(request("report_partitions", txn), move |world| {
            let folders: Vec<String> = names.iter().map(|name| world.hive.partitions[name].location.clone()).collect();
            world.hive.touch(txn).map(|txn| txn.folders.extend(folders))
        })
        .await
    }

    async fn lock_name(&self, txn: i64, _: &str) -> Result<Lock> {
        self.send(request("lock_name", txn).once(), move |world| {
            world.hive.touch(txn)?;
            let id = world.hive.new_lock();
            world.hive.fence.push((txn, id));
            Ok(Lock { id, acquired: world.hive.check_lock(txn, id)? })
        })
        .await
    }

    async fn check_lock(&self, txn: i64, lock: i64) -> Result<bool> {
        self.send(request("check_lock", txn), move |world| world.hive.check_lock(txn, lock)).await
    }

    async fn lock_queue(&self, _: &str) -> Result<Vec<i64>> {
        self.send(request("lock_queue", ""), |world| Ok(world.hive.fence.iter().map(|(txn, _)| *txn).collect())).await
    }

    async fn heartbeat(&self, txn: i64) -> Result<()> {
        self.send(request("heartbeat", txn), move |world| world.hive.touch(txn).map(drop)).await
    }

    async fn commit(&self, txn: i64, parameter: Option<(i64, &str, &str)>) -> Result<Commit> {
        let parameter = parameter.map(|(table_id, key, value)| (table_id, key.to_owned(), value.to_owned()));
        self.send(request("commit_txn", txn).once(), move |world| match world.hive.txns[txn as usize].state {
            State::Open => {
                if let Some((table_id, key, value)) = parameter.as_ref().filter(|_| !world.hive.is_hive_3) {
                    let table = world.hive.tables.values_mut().find(|table| table.id == Some(*table_id));
                    let parameter = table.and_then(|table| table.parameters.get_mut(key));
                    parameter.ok_or_else(|| Error::outage("there is no such parameter"))?.clone_from(value);
                }
                world.hive.end(txn, State::Committed);
                Ok(Commit::Done)
            }
            State::Committed => Ok(Commit::Done),
            State::Aborted | State::Forgotten => Ok(Commit::Gone),
        })
        .await
    }

    async fn abort(&self, txn: i64) -> Result<bool> {
        self.send(request("abort", txn), move |world| {
            let abortable = matches!(world.hive.txns[txn as usize].state, State::Open | State::Aborted);
            if abortable {
                world.hive.end(txn, State::Aborted);
            }
            Ok(abortable)
        })
        .await
    }
}
