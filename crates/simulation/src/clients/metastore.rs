//! The metastore's client.

use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_lake::hive::metastore::{
    ColumnChange, Commit, Constraint, Lock, Metastore, NameUse, OpenTxn, Operation, Snapshot, Swap, Swapped, Table,
    TableName, TablePartition, WrittenFiles,
};

use crate::network::Link;
use crate::request::{Request, Server};
use crate::servers::metastore::location;
use crate::world::World;

fn request(kind: &'static str, subject: impl ToString) -> Request {
    Request::new(Server::Metastore, kind, subject)
}

#[async_trait(?Send)]
impl Metastore for Link {
    async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let name = name.clone();
        self.send(request("table", &name), move |world| Ok(world.hive.tables.get(&name).cloned())).await
    }

    async fn constraints(&self, name: &TableName, _: &Table) -> Result<Vec<Constraint>> {
        self.send(request("constraints", name), |_| Ok(Vec::new())).await
    }

    async fn describe(&self) -> Result<String> {
        Ok("in memory".to_owned())
    }

    async fn has_write_ids(&self) -> Result<bool> {
        Ok(true)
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

    /// A compare-and-set stands in for the turn. Partitions here have no columns of their own.
    async fn alter_columns(&self, name: &TableName, change: &ColumnChange<'_>) -> Result<()> {
        while let Some(old) = self.table(name).await? {
            let (name, new) = (name.clone(), change(&old)?);
            if new == old.columns {
                break;
            }
            self.send(request("alter_columns", &name), move |world| {
                if let Some(table) = world.hive.tables.get_mut(&name).filter(|table| table.columns == old.columns) {
                    table.columns.clone_from(&new);
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// As a server that compares the value itself.
    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<Swapped> {
        let (name, parameters) = (name.clone(), swap.parameters.clone());
        let (key, expected) = (swap.key.to_owned(), swap.expected.to_owned());
        self.send(request("swap", &name).once(), move |world| {
            let table = world.hive.tables.get_mut(&name).filter(|table| table.parameters.get(&key) == Some(&expected));
            let set = parameters.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
            Ok(Swapped { is_done: table.map(|table| table.parameters.extend(set)).is_some(), has_deposed: false })
        })
        .await
    }

    async fn database_location(&self, database: &str) -> Result<Option<String>> {
        let folder = location(&TableName { database: database.to_owned(), name: String::new() });
        self.send(request("database_location", database), move |_| Ok(Some(folder.clone()))).await
    }

    async fn cascade_columns(&self, _: &TableName, _: &[String]) -> Result<()> {
        unreachable!("no partition here has columns of its own")
    }

    async fn partition_names(&self, table: &TableName) -> Result<Vec<String>> {
        self.send(request("partition_names", table), |world| Ok(world.hive.partitions.keys().cloned().collect())).await
    }

    async fn partitions(&self, table: &TableName, names: &[String]) -> Result<Vec<TablePartition>> {
        let names = names.to_vec();
        let find = move |world: &mut World| {
            Ok(names.iter().filter_map(|name| world.hive.partitions.get(name)).cloned().collect())
        };
        self.send(request("partitions", table), find).await
    }

    async fn partition_fault(&self, _: &TableName, _: &str, _: NameUse) -> Result<Option<String>> {
        Ok(None)
    }

    async fn add_partitions(&self, table: &TableName, partitions: &[TablePartition]) -> Result<()> {
        let (name, partitions) = (table.clone(), partitions.to_vec());
        self.send(request("add_partitions", table), move |world| {
            world.hive.add_partitions(&name, &partitions);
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

    async fn forget_partition_statistics(&self, _: &TableName, _: &[String]) -> Result<()> {
        unreachable!("no partition here has statistics")
    }

    async fn open_txn(&self, label: &str) -> Result<i64> {
        let label = label.to_owned();
        self.send(request("open_txn", &label).once(), move |world| Ok(world.hive.open_txn(&label))).await
    }

    async fn open_txns(&self) -> Result<Vec<OpenTxn>> {
        self.send(request("open_txns", ""), |world| Ok(world.hive.open_txns())).await
    }

    async fn uncommitted_txns(&self) -> Result<Vec<i64>> {
        self.send(request("uncommitted_txns", ""), |world| Ok(world.hive.uncommitted_txns())).await
    }

    async fn snapshot(&self, table: &TableName) -> Result<Snapshot> {
        let location = location(table);
        self.send(request("snapshot", table), move |world| Ok(world.hive.snapshot(&location))).await
    }

    async fn lock_for_reading(&self, txn: i64, _: &TableName) -> Result<Lock> {
        self.send(request("lock_for_reading", txn).once(), move |world| world.hive.lock_for_reading(txn)).await
    }

    async fn write_id(&self, txn: i64, table: &TableName) -> Result<i64> {
        let location = location(table);
        self.send(request("write_id", txn), move |world| world.hive.write_id(txn, &location)).await
    }

    async fn lock_for_insert(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock> {
        let location = location(table);
        self.send(request("lock_for_insert", txn).once(), move |world| {
            world.hive.lock_for_insert(txn, &location, is_partitioned)
        })
        .await
    }

    async fn lock_for_update(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock> {
        let location = location(table);
        self.send(request("lock_for_update", txn).once(), move |world| {
            world.hive.lock_for_update(txn, &location, is_partitioned)
        })
        .await
    }

    async fn report_partitions(&self, txn: i64, _: i64, _: &TableName, names: &[String], _: Operation) -> Result<()> {
        let names = names.to_vec();
        self.send(request("report_partitions", txn), move |world| world.hive.report_partitions(txn, &names)).await
    }

    /// It has no listeners.
    async fn announce_deltas(&self, _: i64, _: i64, _: &TableName, _: &[WrittenFiles]) -> Result<()> {
        Ok(())
    }

    async fn announce_files(&self, _: &TableName, _: &[WrittenFiles]) -> Result<()> {
        Ok(())
    }

    /// The cleaner here comes unasked.
    async fn request_cleaning(&self, table: &TableName) -> Result<()> {
        self.send(request("request_cleaning", table), |_| Ok(())).await
    }

    async fn lock_name(&self, txn: i64, name: &str) -> Result<Lock> {
        let name = name.to_owned();
        self.send(request("lock_name", txn).once(), move |world| world.hive.lock_name(txn, &name)).await
    }

    async fn check_lock(&self, txn: i64, lock: i64) -> Result<bool> {
        self.send(request("check_lock", txn), move |world| world.hive.check_lock(txn, lock)).await
    }

    async fn lock_queue(&self, name: &str) -> Result<Vec<i64>> {
        let name = name.to_owned();
        self.send(request("lock_queue", ""), move |world| Ok(world.hive.queue_for(&name))).await
    }

    async fn heartbeat(&self, txn: i64) -> Result<()> {
        self.send(request("heartbeat", txn), move |world| world.hive.heartbeat(txn)).await
    }

    async fn commit(&self, txn: i64, parameter: Option<(i64, &str, &str)>) -> Result<Commit> {
        let parameter = parameter.map(|(table_id, key, value)| (table_id, key.to_owned(), value.to_owned()));
        self.send(request("commit_txn", txn).once(), move |world| world.hive.commit(txn, parameter.as_ref())).await
    }

    async fn abort(&self, txn: i64) -> Result<bool> {
        self.send(request("abort", txn), move |world| Ok(world.hive.abort(txn))).await
    }
}
