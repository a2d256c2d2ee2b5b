//! The metastore's calls. Field ids, exception ids and enum values are those of `hive_metastore.thrift`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use landfall_core::error::{Error, Result};
use landfall_core::record::text::excerpt;
use landfall_net::fields;
use landfall_net::thrift::value::{self, Reply, Value};
use landfall_net::thrift::{Input, Output, Pool, Resend};
use thrift::ApplicationErrorKind;
use thrift::protocol::TType;
use tokio::time::{Instant, sleep};

use super::locks::{
    LOCK_EXCL_WRITE, LOCK_SHARED_READ, LOCK_SHARED_WRITE, OPERATION_INSERT, OPERATION_SELECT, OPERATION_UPDATE,
    fitting, locked_table, name_lock, read_lock, table_lock,
};
use super::name::TableName;
use super::tables::{self, Table, TablePartition};
use super::{
    ColumnChange, Commit, Constraint, Lock, Metastore, NameUse, OpenTxn, Operation, Snapshot, Swap, Swapped,
    WrittenFiles,
};

/// A little more than `metastore.txn.opentxn.timeout`.
const OPENING_TIME: Duration = Duration::from_millis(1250);

const INSERT_ONLY_TABLES: i32 = 2;
const TXN_OPEN: i64 = 3;
const COMPACTION_MINOR: i32 = 1;

/// What the server does with an expected value.
#[derive(Clone, Copy, Default)]
pub(super) enum Comparing {
    #[default]
    Unknown,
    Ignores,
    Works,
    Stalled(std::time::Instant),
}

#[derive(Clone)]
pub(super) struct Client {
    pub(super) pool: Arc<Pool>,
    pub(super) user: String,
    /// Whether the database has kept each sample character.
    pub(super) alphabet: Arc<tokio::sync::Mutex<BTreeMap<(NameUse, char), bool>>>,
    /// Whether the server has refused that kind of lock, which came with Hive 4.
    lacks_excl_write: Arc<AtomicBool>,
    pub(super) comparing: Arc<std::sync::Mutex<Comparing>>,
}

impl Client {
    pub(super) fn new(pool: Arc<Pool>, user: String) -> Self {
        Self { pool, user, alphabet: Arc::default(), lacks_excl_write: Arc::default(), comparing: Arc::default() }
    }

    /// A call that does no harm if it arrives twice. Most methods take one request struct.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        method: &'static str,
        arguments: Value,
        read: fn(Reply) -> thrift::Result<T>,
    ) -> Result<T> {
        self.send(method, Resend::IfStale, arguments, read).await
    }

    async fn send<T: Send + 'static>(
        &self,
        method: &'static str,
        resend: Resend,
        arguments: Value,
        read: fn(Reply) -> thrift::Result<T>,
    ) -> Result<T> {
        let exchange = move |input: Input, output: Output| read(value::call(input, output, method, &arguments)?);
        self.pool.call(method, resend, exchange).await
    }

    /// As `call`, with `None` if the server has no such method. Vendors pick their methods from several of Hive's
    /// versions, so the presence of one says nothing of another.
    pub(super) async fn call_if_known<T: Send + 'static>(
        &self,
        method: &'static str,
        arguments: Value,
        read: impl Fn(Reply) -> thrift::Result<T> + Send + Sync + 'static,
    ) -> Result<Option<T>> {
        let exchange = move |input: Input, output: Output| match value::call(input, output, method, &arguments) {
            Err(thrift::Error::Application(error)) if error.kind == ApplicationErrorKind::UnknownMethod => Ok(None),
            reply => read(reply?).map(Some),
        };
        self.pool.call(method, Resend::IfStale, exchange).await
    }

    /// As `send`, with `None` if the server answers with an exception.
    pub(super) async fn unless_refused<T: Send + 'static>(
        &self,
        method: &'static str,
        resend: Resend,
        arguments: Value,
        read: fn(Reply) -> thrift::Result<T>,
    ) -> Result<Option<T>> {
        let exchange = move |input: Input, output: Output| match value::call(input, output, method, &arguments) {
            Err(thrift::Error::Application(_)) => Ok(None),
            Ok(reply) if reply.thrown().is_some() => Ok(None),
            reply => read(reply?).map(Some),
        };
        self.pool.call(method, resend, exchange).await
    }

    /// Whether the server has the method, whatever it makes of these arguments.
    pub(super) async fn knows(&self, method: &'static str, arguments: Value) -> Result<bool> {
        let exchange = move |input: Input, output: Output| match value::call(input, output, method, &arguments) {
            Err(thrift::Error::Application(error)) => Ok(error.kind != ApplicationErrorKind::UnknownMethod),
            reply => reply.map(|_| true),
        };
        self.pool.call(method, Resend::IfStale, exchange).await
    }

    pub(super) async fn get_table(&self, name: &TableName) -> Result<Option<Value>> {
        const NO_SUCH_TABLE: i16 = 2;
        // Without this capability an insert-only table is refused instead of described.
        let capabilities = fields! { 1: Value::list(TType::I32, [INSERT_ONLY_TABLES]) };
        let request = fields! { 1: &name.database, 2: &name.name, 3: capabilities };
        let in_result = |reply: Reply| match reply.threw(NO_SUCH_TABLE) {
            true => Ok(None),
            false => reply.returned(|result| result.get(1).cloned()).map(Some),
        };
        if let Some(found) = self.call_if_known("get_table_req", fields! { 1: request }, in_result).await? {
            return Ok(found);
        }
        // Before Hive 2.3.
        let bare = |reply: Reply| match reply.threw(NO_SUCH_TABLE) {
            true => Ok(None),
            false => reply.returned(|table| Some(table.clone())).map(Some),
        };
        self.call("get_table", fields! { 1: &name.database, 2: &name.name }, bare).await
    }

    async fn create(&self, name: &TableName, table: Value) -> Result<()> {
        // A create that loses a race can delete the winner's directory, so our own workers take turns.
        static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = TURN.lock().await;
        let refused = |reason: &str| Error::setup(format_args!("cannot create `{name}`: {reason}"));
        // Asked apart, because a create reports a missing database as it does any failure.
        if self.database_location(&name.database).await?.is_none() {
            return Err(refused(&format!("there is no database `{}`; create it in Hive first", name.database)));
        }
        let refusal = |reply: Reply| match reply.thrown() {
            Some((1, _already_exists)) => Ok(None),
            Some((2, invalid_object)) => Ok(Some(invalid_object)),
            _ => reply.done().map(|()| None),
        };
        // A server that has the newer method makes a transactional table only for a client with these.
        let capabilities = Value::list(TType::String, ["HIVEFULLACIDWRITE", "HIVEMANAGEDINSERTWRITE", "EXTWRITE"]);
        let request = fields! { 1: table.clone(), 9: capabilities, 10: "landfall" };
        let outcome = match self.call_if_known("create_table_req", fields! { 1: request }, refusal).await.transpose() {
            Some(outcome) => outcome,
            None => self.call("create_table", fields! { 1: table }, refusal).await,
        };
        match outcome {
            Ok(None) => Ok(()),
            Ok(Some(reason)) => Err(refused(&reason)),
            // Losing a close race with another process gives a database error, not `AlreadyExists`.
            Err(error) => self.table(name).await.ok().flatten().map(drop).ok_or(error),
        }
    }

    pub(super) async fn get_partitions(&self, table: &TableName, names: &[String]) -> Result<Vec<Value>> {
        let arguments = fields! { 1: &table.database, 2: &table.name, 3: Value::list(TType::String, names) };
        let read = |reply: Reply| reply.returned(|list| Some(list.as_list().to_vec()));
        self.call("get_partitions_by_names", arguments, read).await
    }

    /// Never sent twice: a second lock would queue behind someone who waits for the first.
    async fn lock(&self, txn: i64, component: Value) -> Result<Lock> {
        let request = fields! { 1: Value::list(TType::Struct, [component]), 2: txn, 3: &self.user, 4: "landfall" };
        self.send("lock", Resend::Never, fields! { 1: request }, read_lock).await
    }
}

#[async_trait(?Send)]
impl Metastore for Client {
    async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let incomplete =
            || Error::outage(format_args!("the metastore describes {name} without its storage or columns"));
        self.get_table(name).await?.map(|table| tables::read(&table).ok_or_else(incomplete)).transpose()
    }

    async fn constraints(&self, name: &TableName, table: &Table) -> Result<Vec<Constraint>> {
        type Read = fn(&Value) -> Option<Constraint>;
        // Each with the id of its `enable_cstr`. Hive 3 has no call for them all.
        let kinds: [(_, _, Read); 3] = [
            ("get_not_null_constraints", 6, |found| Some(Constraint::NotNull { column: found.text(4)? })),
            ("get_check_constraints", 7, |found| Some(Constraint::Check { condition: found.text(5)? })),
            ("get_default_constraints", 7, |found| {
                Some(Constraint::Default { column: found.text(4)?, value: found.text(5)? })
            }),
        ];
        let (catalog, mut all) = (table.catalog.as_deref().unwrap_or("hive"), Vec::new());
        for (method, enabled, read) in kinds {
            let request = fields! { 1: fields! { 1: catalog, 2: &name.database, 3: &name.name } };
            let list = |reply: Reply| reply.returned(|list| Some(list.items(1).to_vec()));
            // A server that cannot list a kind has none of it.
            let found = self.call_if_known(method, request, list).await?.unwrap_or_default();
            all.extend(found.iter().filter(|found| found.get(enabled) == Some(&true.into())).filter_map(read));
        }
        Ok(all)
    }

    async fn describe(&self) -> Result<String> {
        self.list_abilities().await
    }

    async fn has_write_ids(&self) -> Result<bool> {
        self.lists_write_ids().await
    }

    async fn stores_commit_values(&self) -> Result<bool> {
        self.reads_commit_values().await
    }

    async fn setting(&self, name: &str) -> Result<Option<String>> {
        let value = self.call("get_config_value", fields! { 1: name, 2: "" }, |reply| reply.returned(Value::as_text));
        Ok(Some(value.await?).filter(|value| !value.is_empty()))
    }

    async fn create_table(&self, name: &TableName, table: &Table) -> Result<()> {
        self.create(name, tables::table(name, &self.user, table)).await
    }

    async fn alter_columns(&self, name: &TableName, change: &ColumnChange<'_>) -> Result<()> {
        self.change_columns(name, change).await
    }

    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<Swapped> {
        self.compare_and_alter(name, swap).await
    }

    async fn database_location(&self, database: &str) -> Result<Option<String>> {
        let read =
            |reply: Reply| if reply.threw(1) { Ok(None) } else { reply.returned(|found| found.text(3)).map(Some) };
        self.call("get_database", fields! { 1: database }, read).await
    }

    async fn cascade_columns(&self, table: &TableName, names: &[String]) -> Result<()> {
        self.copy_columns(table, names).await
    }

    async fn partition_names(&self, table: &TableName) -> Result<Vec<String>> {
        let read = |reply: Reply| reply.returned(|names| names.as_list().iter().map(Value::as_text).collect());
        self.call("get_partition_names", fields! { 1: &table.database, 2: &table.name }, read).await
    }

    async fn partitions(&self, table: &TableName, names: &[String]) -> Result<Vec<TablePartition>> {
        let partitions: Option<_> =
            self.get_partitions(table, names).await?.iter().map(tables::read_partition).collect();
        partitions.ok_or_else(|| Error::outage("the metastore has a partition without a location"))
    }

    async fn partition_fault(&self, table: &TableName, name: &str, used: NameUse) -> Result<Option<String>> {
        Ok(self.find_unkept(table, name, used).await?.map(|character| {
            format!(
                "the partition `{}` has the character `{character}`, which the metastore's database cannot keep; \
                 convert its tables to utf8mb4, and restart",
                excerpt(name)
            )
        }))
    }

    async fn add_partitions(&self, name: &TableName, partitions: &[TablePartition]) -> Result<()> {
        let described = |table: Value| partitions.iter().map(|new| tables::partition(name, &table, new)).collect();
        let partitions: Option<Vec<Value>> = self.get_table(name).await?.and_then(described);
        let partitions = Value::List(TType::Struct, partitions.ok_or_else(|| Error::outage("the table is gone"))?);
        let request = fields! { 1: &name.database, 2: &name.name, 3: partitions, 4: true, 5: false };
        self.call("add_partitions_req", fields! { 1: request }, |reply| reply.done()).await
    }

    async fn create_view(&self, name: &TableName, key: &str, value: &str) -> Result<()> {
        self.create(name, tables::view(name, &self.user, key, value)).await
    }

    async fn forget_statistics(&self, name: &TableName) -> Result<()> {
        self.remove_statistics(name).await
    }

    async fn forget_partition_statistics(&self, table: &TableName, names: &[String]) -> Result<()> {
        self.remove_partition_statistics(table, names).await
    }

    async fn open_txn(&self, label: &str) -> Result<i64> {
        // The metastore does not store `agentInfo`, so the label travels as the host's name.
        let arguments = fields! { 1: fields! { 1: 1, 2: &self.user, 3: fitting(label)? } };
        let read = |reply: Reply| reply.returned(|opened| opened.items(1).first()?.as_int());
        self.send("open_txns", Resend::Never, arguments, read).await
    }

    async fn open_txns(&self) -> Result<Vec<OpenTxn>> {
        let read = |reply: Reply| {
            reply.returned(|info| {
                let open = info.items(2).iter().filter(|txn| txn.int(2) == Some(TXN_OPEN));
                // Hive 2.1 tells no times, so no one seems silent there.
                let last_heartbeat = |txn: &Value| txn.int(9).unwrap_or_default();
                open.map(|txn| {
                    Some(OpenTxn { id: txn.int(1)?, label: txn.text(4)?, last_heartbeat: last_heartbeat(txn) })
                })
                .collect()
            })
        };
        let began = Instant::now();
        loop {
            match self.call("get_open_txns_info", fields! {}, read).await {
                // Hive 4 lists a transaction that is just being opened without its user, and then cannot send the list.
                Err(_) if began.elapsed() < OPENING_TIME => sleep(OPENING_TIME / 5).await,
                outcome => return outcome,
            }
        }
    }

    async fn uncommitted_txns(&self) -> Result<Vec<i64>> {
        let read = |reply: Reply| reply.returned(|txns| txns.items(2).iter().map(Value::as_int).collect());
        self.call("get_open_txns", fields! {}, read).await
    }

    async fn snapshot(&self, table: &TableName) -> Result<Snapshot> {
        self.take_snapshot(table).await
    }

    async fn lock_for_reading(&self, txn: i64, table: &TableName) -> Result<Lock> {
        self.lock(txn, table_lock(table, LOCK_SHARED_READ, OPERATION_SELECT, false)).await
    }

    async fn write_id(&self, txn: i64, table: &TableName) -> Result<i64> {
        let request = fields! { 1: &table.database, 2: &table.name, 3: Value::list(TType::I64, [txn]) };
        let read = |reply: Reply| reply.returned(|allocated| allocated.items(1).first()?.int(2));
        self.call("allocate_table_write_ids", fields! { 1: request }, read).await
    }

    async fn lock_for_insert(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock> {
        self.lock(txn, table_lock(table, LOCK_SHARED_READ, OPERATION_INSERT, is_partitioned)).await
    }

    async fn lock_for_update(&self, txn: i64, table: &TableName, is_partitioned: bool) -> Result<Lock> {
        if !self.lacks_excl_write.load(Ordering::Relaxed) {
            match self.lock(txn, table_lock(table, LOCK_EXCL_WRITE, OPERATION_UPDATE, is_partitioned)).await {
                // A server takes a kind that it does not know for none.
                Err(error) if error.to_string().contains("Required field 'type'") => {
                    self.lacks_excl_write.store(true, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        // In Hive 3, two of these exclude each other.
        self.lock(txn, table_lock(table, LOCK_SHARED_WRITE, OPERATION_UPDATE, is_partitioned)).await
    }

    async fn report_partitions(
        &self,
        txn: i64,
        write_id: i64,
        table: &TableName,
        names: &[String],
        operation: Operation,
    ) -> Result<()> {
        let names = Value::list(TType::String, names);
        let operation = if operation == Operation::Insert { OPERATION_INSERT } else { OPERATION_UPDATE };
        let request = fields! { 1: txn, 2: write_id, 3: &table.database, 4: &table.name, 5: names, 6: operation };
        self.call("add_dynamic_partitions", fields! { 1: request }, |reply| reply.done()).await
    }

    async fn announce_deltas(
        &self,
        txn: i64,
        write_id: i64,
        table: &TableName,
        written: &[WrittenFiles],
    ) -> Result<()> {
        self.log_writes(txn, write_id, table, written).await
    }

    async fn announce_files(&self, table: &TableName, written: &[WrittenFiles]) -> Result<()> {
        self.fire_inserts(table, written).await
    }

    async fn request_cleaning(&self, table: &TableName) -> Result<()> {
        // The compactor would then pass over the table, and Hive would forget aborts whose files are still there.
        let compacts = self.setting("hive.compactor.compact.insert.only").await?;
        if compacts.is_some_and(|value| !value.eq_ignore_ascii_case("true")) {
            return Err(Error::setup("the metastore has `hive.compactor.compact.insert.only` off"));
        }
        // The metastore itself would queue any number behind a cleaner that does not run.
        let read = |reply: Reply| reply.returned(|shown| Some(shown.items(1).to_vec()));
        let compactions = self.call("show_compact", fields! { 1: fields! {} }, read).await?;
        let is_pending = |compaction: &Value| {
            let has = |id, text: &str| compaction.text(id).is_some_and(|own| own.eq_ignore_ascii_case(text));
            let is_unfinished = ["initiated", "working", "ready for cleaning"].iter().any(|state| has(5, state));
            has(1, &table.database) && has(2, &table.name) && is_unfinished
        };
        if compactions.iter().any(is_pending) {
            return Ok(());
        }
        let request = fields! { 1: &table.database, 2: &table.name, 4: COMPACTION_MINOR };
        self.call("compact2", fields! { 1: request }, |reply| reply.done()).await
    }

    async fn lock_name(&self, txn: i64, name: &str) -> Result<Lock> {
        self.lock(txn, name_lock(name)?).await
    }

    async fn check_lock(&self, txn: i64, lock: i64) -> Result<bool> {
        Ok(self.call("check_lock", fields! { 1: fields! { 1: lock, 2: txn } }, read_lock).await?.acquired)
    }

    async fn lock_queue(&self, name: &str) -> Result<Vec<i64>> {
        let (database, name) = locked_table(name)?;
        let request = fields! { 1: database, 2: name };
        self.call("show_locks", fields! { 1: request }, |reply| {
            reply.returned(|locks| {
                let by_lock_id = locks.items(1).iter().filter_map(|lock| Some((lock.int(1)?, lock.int(7)?)));
                Some(BTreeMap::from_iter(by_lock_id).into_values().collect())
            })
        })
        .await
    }

    async fn heartbeat(&self, txn: i64) -> Result<()> {
        self.call("heartbeat", fields! { 1: fields! { 2: txn } }, |reply| reply.done()).await
    }

    async fn commit(&self, txn: i64, parameter: Option<(i64, &str, &str)>) -> Result<Commit> {
        let mut request = fields! { 1: txn };
        request.set(5, parameter.map(|(table_id, key, value)| fields! { 1: table_id, 2: key, 3: value }));
        let read = |reply: Reply| {
            let (no_such_txn, aborted) = (reply.threw(1), reply.threw(2));
            if no_such_txn || aborted { Ok(Commit::Gone) } else { reply.done().map(|()| Commit::Done) }
        };
        self.send("commit_txn", Resend::Never, fields! { 1: request }, read).await
    }

    async fn abort(&self, txn: i64) -> Result<bool> {
        self.call("abort_txn", fields! { 1: fields! { 1: txn } }, |reply| {
            let no_such_txn = reply.threw(1);
            if no_such_txn { Ok(false) } else { reply.done().map(|()| true) }
        })
        .await
    }
}
