//! Tells the metastore's listeners of new files. Replication copies only those, and Impala refreshes their partitions.

use landfall_core::error::{Error, Result};
use landfall_net::fields;
use landfall_net::thrift::Resend;
use landfall_net::thrift::value::Value;
use thrift::protocol::TType;

use super::client::Client;
use super::name::TableName;
use super::{Metastore, WrittenFiles, tables};

/// By the names that every version knows.
const LISTENER_SETTINGS: [&str; 2] = ["hive.metastore.transactional.event.listeners", "hive.metastore.event.listeners"];
/// Between two heartbeats. The metastore stores the whole table with each.
const FOLDERS_PER_CALL: usize = 20;

impl Client {
    /// Asked each time, since a restart of the metastore can bring a listener and go unnoticed.
    pub(super) async fn has_listeners(&self) -> Result<bool> {
        for name in LISTENER_SETTINGS {
            if self.setting(name).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn log_writes(
        &self,
        txn: i64,
        write_id: i64,
        table: &TableName,
        written: &[WrittenFiles],
    ) -> Result<()> {
        if !self.has_listeners().await? {
            return Ok(());
        }
        // The log has one line for each partition of a transaction, which holds its delta and its delete delta.
        let written = Vec::from_iter(written.chunk_by(|one, next| one.values == next.values));
        let request = |written: &&[WrittenFiles]| {
            let deltas = written.iter().flat_map(|one| one.names.iter().map(|_| one.folder.rsplit('/').next()));
            let mut files = file_list(written);
            files.set(4, Some(Value::list(TType::String, deltas.map(Option::unwrap_or_default))));
            let mut request = fields! { 1: txn, 2: write_id, 3: &table.database, 4: &table.name, 5: files };
            request.set(6, partition_values(&written[0]));
            request
        };
        let mut takes_batches = written.len() > 1;
        let catalog = if takes_batches { self.catalog_of(table).await? } else { String::new() };
        for some in written.chunks(FOLDERS_PER_CALL) {
            self.heartbeat(txn).await?;
            if takes_batches {
                let requests = Value::list(TType::Struct, some.iter().map(request));
                let batch = fields! { 1: fields! { 1: &catalog, 2: &table.database, 3: &table.name, 4: requests } };
                let answer = self.call_if_known("add_write_notification_log_in_batch", batch, |reply| reply.done());
                takes_batches = answer.await?.is_some();
            }
            for one in some.iter().filter(|_| !takes_batches) {
                let arguments = fields! { 1: request(one) };
                if self.call_if_known("add_write_notification_log", arguments, |reply| reply.done()).await?.is_none() {
                    // Apache's 3.1, which cannot replicate transactional tables.
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub(super) async fn fire_inserts(&self, table: &TableName, written: &[WrittenFiles]) -> Result<()> {
        if written.is_empty() || !self.has_listeners().await? {
            return Ok(());
        }
        for one in written {
            let mut request = fields! { 1: true, 2: fields! { 1: file_list(std::slice::from_ref(one)) }, 3: &table.database, 4: &table.name };
            request.set(5, partition_values(one));
            let arguments = fields! { 1: request };
            let fired = self.unless_refused("fire_listener_event", Resend::IfStale, arguments, |reply| reply.done());
            // The files are in the table already, so a listener that fails must not hold up the next ones.
            if fired.await?.is_none() {
                tracing::warn!(
                    "the metastore refused the insert event for {}, so Impala needs a REFRESH of {table}; its log has the cause",
                    one.folder
                );
            }
        }
        Ok(())
    }

    async fn catalog_of(&self, name: &TableName) -> Result<String> {
        let table = self.get_table(name).await?.ok_or_else(|| Error::outage("the table is gone"))?;
        Ok(tables::read(&table).and_then(|table| table.catalog).unwrap_or_else(|| "hive".to_owned()))
    }
}

/// The files replace none. An empty checksum is Hive's own word for one that the file system did not give.
fn file_list(written: &[WrittenFiles]) -> Value {
    let locations = || written.iter().flat_map(|one| one.names.iter().map(|name| format!("{}/{name}", one.folder)));
    fields! { 1: false, 2: Value::list(TType::String, locations()), 3: Value::list(TType::String, locations().map(|_| "")) }
}

fn partition_values(written: &WrittenFiles) -> Option<Value> {
    (!written.values.is_empty()).then(|| Value::list(TType::String, &written.values))
}
