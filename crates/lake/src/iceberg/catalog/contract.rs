//! What the sink asks of a catalog about one table.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use landfall_core::error::Result;

use crate::iceberg::spec::{Metadata, PartitionSpec, Schema, Update};

/// One version of a table.
pub struct Table {
    pub metadata: Metadata,
    /// Where that is stored.
    pub pointer: String,
}

#[derive(Clone)]
pub struct NewTable {
    pub schema: Schema,
    pub spec: PartitionSpec,
    pub properties: BTreeMap<String, String>,
    pub location: Option<String>,
}

#[async_trait(?Send)]
pub trait Catalog: Send + Sync {
    /// For `landfall check`.
    async fn describe(&self) -> Result<String>;

    async fn load(&self) -> Result<Option<Arc<Table>>>;

    /// Where `create` would put a table that has no location, if that can be known.
    async fn default_location(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Does nothing if the name is taken.
    async fn create(&self, table: &NewTable) -> Result<()>;

    /// `None` if another commit came first. After an error, this one may have taken effect.
    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Arc<Table>>>;

    /// Does `work` while no other writer can commit, if the catalog has a lock for that.
    async fn exclusively(&self, _base: &Table, work: LocalBoxFuture<'_, ()>) -> Result<()> {
        work.await;
        Ok(())
    }

    /// Whether a commit fails if only a property has changed since its base. If not, a commit that sets positions must
    /// add a snapshot.
    fn compares_properties(&self) -> bool;

    /// Makes sure that no commit of a deposed writer can still replace a later one.
    async fn fence(&self) -> Result<()> {
        Ok(())
    }
}
