//! Compare-and-set on a table's parameter, which is how an Iceberg table commits.
//!
//! Iceberg's writers take an exclusive lock on the table, compare, and alter. That alone lets a writer whose lock was taken
//! away undo what came after. So the server is asked to compare too, which Hive 4 can unless its database is Derby, and
//! no alter is begun long after the heartbeat that showed the lock to be held.

use std::sync::Arc;
use std::time::{Duration, Instant};

use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::fields;
use landfall_net::thrift::value::{self, Value};
use landfall_net::thrift::{Input, Output, Resend};
use tokio::time::timeout;

use super::client::{Client, Comparing};
use super::name::TableName;
use super::tables;
use super::turn::with_lock;
use super::{Metastore, Swap, Swapped};

/// Less than the silence after which a lock is taken away.
const LEASE: Duration = Duration::from_secs(4);
/// Derby cannot compare, and the metastore tries again for 20 s before it says so.
const COMPARING_TIME: Duration = Duration::from_millis(1500);
/// A server that was only slow is then given another chance.
const DOUBT: Duration = Duration::from_secs(600);
const WRONG_VALUE: &str = "none";
const MISMATCH: &str = "The table has been modified";

impl Client {
    pub(super) async fn compare_and_alter(&self, name: &TableName, swap: &Swap<'_>) -> Result<Swapped> {
        let changed = async || Ok::<_, Error>(self.get_table(name).await?.and_then(|table| swap.apply(table)));
        if !swap.takes_lock {
            let Some(table) = changed().await? else { return Ok(Swapped::default()) };
            return Ok(Swapped { is_done: self.alter_without_turn(name, table, swap).await?, has_deposed: false });
        }
        let work = async |turn: i64, has_deposed: bool| {
            let Some(table) = changed().await? else { return Ok(Swapped { is_done: false, has_deposed }) };
            let is_done = self.alter_in_turn(name, table, swap, turn).await?;
            // Whoever has taken the lock meanwhile may have compared before this alter, and be about to undo it.
            self.heartbeat(turn).await.map(|()| Swapped { is_done, has_deposed })
        };
        match swap.turn {
            Some(turn) => work(turn, false).await,
            None => with_lock(Arc::new(self.clone()), name.to_string(), work).await,
        }
    }

    async fn alter_without_turn(&self, name: &TableName, table: Value, swap: &Swap<'_>) -> Result<bool> {
        let comparing = *lock(&self.comparing);
        let ignores = match comparing {
            Comparing::Works => false,
            Comparing::Ignores => true,
            _ => self.alter_if(name, table.clone(), Some((swap.key, WRONG_VALUE)), None).await?,
        };
        if ignores {
            *lock(&self.comparing) = Comparing::Ignores;
            return Err(Error::setup(
                "its writers take no lock, and this metastore compares no versions, so they can undo each other's commits. Remove its \
                 property `engine.hive.lock-enabled`",
            ));
        }
        self.alter_if(name, table, Some((swap.key, swap.expected)), None).await
    }

    async fn alter_in_turn(&self, name: &TableName, table: Value, swap: &Swap<'_>, turn: i64) -> Result<bool> {
        let alter = async |expected: Option<&str>| {
            let lease = Instant::now() + LEASE;
            self.heartbeat(turn).await?;
            self.alter_if(name, table.clone(), expected.map(|expected| (swap.key, expected)), Some(lease)).await
        };
        let comparing = *lock(&self.comparing);
        match comparing {
            Comparing::Works => return alter(Some(swap.expected)).await,
            Comparing::Ignores => return alter(None).await,
            Comparing::Stalled(since) if since.elapsed() < DOUBT => return alter(None).await,
            Comparing::Unknown | Comparing::Stalled(_) => {}
        }
        // A server that takes a wrong value has done the alter, under the lock.
        let (found, outcome) = if alter(Some(WRONG_VALUE)).await? {
            (Comparing::Ignores, true)
        } else if let Ok(Ok(outcome)) = timeout(COMPARING_TIME, alter(Some(swap.expected))).await {
            (Comparing::Works, outcome)
        } else {
            (Comparing::Stalled(Instant::now()), alter(None).await?)
        };
        *lock(&self.comparing) = found;
        Ok(outcome)
    }

    /// False if the server has found another value than the expected one. It is never sent twice, or after the lease.
    async fn alter_if(
        &self,
        name: &TableName,
        table: Value,
        expected: Option<(&str, &str)>,
        lease: Option<Instant>,
    ) -> Result<bool> {
        const METHOD: &str = "alter_table_with_environment_context";
        let mut context = vec![("DO_NOT_UPDATE_STATS", "true")];
        if let Some((key, value)) = expected {
            context.extend([("expected_parameter_key", key), ("expected_parameter_value", value)]);
        }
        let context = fields! { 1: Value::text_map(&context) };
        let arguments = fields! { 1: &name.database, 2: &name.name, 3: table, 4: context };
        let exchange = move |input: Input, output: Output| {
            if lease.is_some_and(|end| Instant::now() > end) {
                return Err("the table's lock may have been taken away".into());
            }
            let reply = value::call(input, output, METHOD, &arguments)?;
            let is_mismatch = reply.thrown().is_some_and(|(_, message)| message.contains(MISMATCH));
            if is_mismatch { Ok(false) } else { reply.done().map(|()| true) }
        };
        self.pool.call(METHOD, Resend::Never, exchange).await
    }
}

impl Swap<'_> {
    /// `None` unless the table has the expected value.
    fn apply(&self, table: Value) -> Option<Value> {
        let mut old =
            tables::read(&table).filter(|old| old.parameters.get(self.key).is_some_and(|own| own == self.expected))?;
        for (key, value) in &self.parameters {
            match value {
                Some(value) => old.parameters.insert(key.clone(), value.clone()),
                None => old.parameters.remove(key),
            };
        }
        for column in &self.columns {
            match old.columns.iter_mut().find(|own| own.name == column.name) {
                Some(own) => own.hive_type.clone_from(&column.hive_type),
                None => old.columns.push(column.clone()),
            }
        }
        let mut table = tables::with_columns(table, &old.columns)?;
        table.set(tables::TABLE_PARAMETERS, Some(tables::map(&old.parameters)));
        Some(table)
    }
}
