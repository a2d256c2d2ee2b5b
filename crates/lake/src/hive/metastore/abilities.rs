//! What a metastore can do. Its version does not tell, so each ability is asked for by a call that changes nothing.

use landfall_core::error::Result;
use landfall_net::fields;
use landfall_net::thrift::value::Value;
use thrift::protocol::TType;

use super::client::Client;
use super::locks::NAMED_LOCKS_DATABASE;

/// No transaction has this id.
const NO_TXN: i64 = 0;

impl Client {
    pub(super) async fn list_abilities(&self) -> Result<String> {
        let version = self.call("getVersion", fields! {}, |reply| reply.returned(Value::as_text)).await?;
        // Hive 2 and 3 have this in their source.
        let version = if version == "3.0" { "3.0, as all before Hive 4 say".to_owned() } else { version };
        let has_write_ids = self.lists_write_ids().await?;
        let answer = |able| if able { "yes" } else { "no" };
        let mut text = format!("version {version}; transactional tables of Hive 3: {}", answer(has_write_ids));
        if has_write_ids {
            text += &format!("; stores positions with a commit: {}", answer(self.reads_commit_values().await?));
        }
        let notifications = if !self.has_listeners().await? {
            "no, it has no listener"
        } else if self.logs_writes().await? {
            "yes"
        } else {
            "only for external tables"
        };
        Ok(format!("{text}; takes write notifications: {notifications}"))
    }

    pub(super) async fn lists_write_ids(&self) -> Result<bool> {
        let no_txns = format!("{NO_TXN}:{}::", i64::MAX);
        let request = fields! { 1: Value::List(TType::String, Vec::new()), 2: no_txns };
        self.knows("get_valid_write_ids", fields! { 1: request }).await
    }

    /// A server that does not know the field skips it without a word, and one that does misses its first member.
    pub(super) async fn reads_commit_values(&self) -> Result<bool> {
        let request = fields! { 1: NO_TXN, 5: fields! {} };
        // The refusal must come back as an error, which drops the connection: the server has not read the whole request.
        match self.call("commit_txn", fields! { 1: request }, |_| Ok(())).await {
            Ok(()) => Ok(false),
            Err(error) if error.to_string().contains("Required field") => Ok(error.to_string().contains("'tableId'")),
            Err(error) => Err(error),
        }
    }

    async fn logs_writes(&self) -> Result<bool> {
        let no_files = fields! { 2: Value::List(TType::String, Vec::new()) };
        let request = fields! { 1: NO_TXN, 2: 0_i64, 3: NAMED_LOCKS_DATABASE, 4: "none", 5: no_files };
        self.knows("add_write_notification_log", fields! { 1: request }).await
    }
}
