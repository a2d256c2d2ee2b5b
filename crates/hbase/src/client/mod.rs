//! HBase, by its own protocol or through its Thrift gateways.

mod config;
mod gateway;
mod puts;
mod rpc;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use landfall_api::Client;
use landfall_core::config::Size;
use landfall_core::error::{Error, Result};
use landfall_net::site::Site;

pub use self::config::HBaseConfig;
use self::gateway::Gateways;
pub use self::puts::{Deletes, Puts, Refusal, Timestamps};
use self::rpc::Cluster;

/// A row that has at least one of the columns asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub key: Vec<u8>,
    /// The newest value of each of those columns, in their order.
    pub values: Vec<Option<Vec<u8>>>,
}

/// A table's column families, and how many versions of a cell each keeps.
pub type Families = BTreeMap<String, usize>;

/// A table is named `table` or `namespace:table`, and a column `family:qualifier`.
#[async_trait(?Send)]
pub trait HBase: Send + Sync {
    /// The most that the server reads of one call, if it hangs up on more.
    fn max_call(&self) -> Option<Size> {
        None
    }

    /// Says how HBase is reached, and fails if the table exists but is not served.
    async fn probe(&self, table: &str, exists: bool) -> Result<String>;

    /// `None` if there is no such table.
    async fn families(&self, table: &str) -> Result<Option<Families>>;

    /// Creates the table as HBase's shell would, unless it exists.
    async fn create_table(&self, table: &str, families: &[String]) -> Result<()>;

    /// Writes through the WAL. It is not atomic: after an error, any of the rows may have been written.
    ///
    /// Returns the rows that were not written because HBase will never take one of them. It refuses some rows together
    /// with their neighbours, so only a row that is returned alone is known to be at fault.
    async fn put(&self, table: &str, puts: Puts) -> Result<Vec<Refusal>>;

    /// Those of the rows that exist.
    async fn get(&self, table: &str, keys: Vec<Vec<u8>>, columns: &[String]) -> Result<Vec<Row>>;
}

/// An error starts with the key `table`.
pub fn check_table_name(table: &str) -> Result<()> {
    let legal = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let mistake = || Error::setup(format_args!("table: `{table}` is not an HBase table's name"));
    table.splitn(2, ':').all(legal).then_some(()).ok_or_else(mistake)
}

/// Fails unless the table has all of the families.
pub fn check_families(table: &str, present: &Families, wanted: &[String]) -> Result<()> {
    let Some(family) = wanted.iter().find(|family| !present.contains_key(*family)) else { return Ok(()) };
    let present = Vec::from_iter(present.keys().map(String::as_str)).join("`, `");
    Err(Error::setup(format_args!("the HBase table `{table}` has no family `{family}`, only `{present}`")))
}

/// Only checks the settings: connections are made on demand. Without the section, hbase-site.xml may say it all.
pub fn connect(config: Option<&HBaseConfig>) -> Result<Client<dyn HBase>> {
    match config {
        Some(config) => client(config.clone()).map(Ok),
        None => Ok(client(HBaseConfig::default())),
    }
}

fn client(config: HBaseConfig) -> Client<dyn HBase> {
    let site = Site::load("HBASE_CONF_DIR", &["hbase-site.xml"])?;
    Ok(if config.thrift.is_empty() {
        Arc::new(Cluster::new(config, &site)?)
    } else {
        Arc::new(Gateways::new(config.for_gateways(&site)?)?)
    })
}
