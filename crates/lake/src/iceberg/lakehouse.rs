//! What all Iceberg sinks of a process share: the catalogs, one committer for each table, and the upkeep.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use futures::FutureExt;
use landfall_api::Client;
use landfall_core::error::Result;
use landfall_core::sync::lock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::catalog::{Catalog, HiveCatalog, Rest, RestCatalog};
use super::files::Files;
use super::group_commit::GroupCommit;
use super::table::{Committer, Contents};
use super::upkeep::{Job, Progress, Runner};
use crate::hive::metastore::{Metastore, TableName};
use crate::store::Stores;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CatalogKind {
    /// The metastore of `[hive]`.
    Hive,
    /// The REST catalog of `[iceberg]`.
    Rest,
}

pub struct Lakehouse {
    pub(super) metastore: Client<dyn Metastore>,
    rest: Client<Rest>,
    pub(super) stores: Stores,
    tables: Mutex<BTreeMap<(CatalogKind, TableName), Weak<SharedTable>>>,
    runner: Runner,
    /// Commits fall on whole intervals from this, so those of its workers fall together, and those of other processes apart.
    epoch: OnceLock<Instant>,
}

pub(super) struct SharedTable {
    pub name: String,
    pub group: GroupCommit,
    /// Held from when a job is started until it ends.
    pub upkeep: Arc<tokio::sync::Mutex<Progress>>,
}

impl Lakehouse {
    pub fn new(metastore: Client<dyn Metastore>, rest: Client<Rest>, stores: Stores) -> Self {
        Self {
            metastore,
            rest,
            stores,
            tables: Mutex::default(),
            runner: Runner::Thread(OnceLock::new()),
            epoch: OnceLock::new(),
        }
    }

    /// Has the workers do the upkeep themselves, as a simulation must.
    pub fn without_threads(self) -> Self {
        Self { runner: Runner::InPlace, ..self }
    }

    pub(super) fn default_catalog(&self) -> CatalogKind {
        if self.rest.is_ok() { CatalogKind::Rest } else { CatalogKind::Hive }
    }

    /// It fails if the catalog's section is missing.
    pub(super) fn table(&self, kind: CatalogKind, name: TableName) -> Result<Arc<SharedTable>> {
        let (mut tables, files) = (lock(&self.tables), Files(self.stores.clone()));
        if let Some(table) = tables.get(&(kind, name.clone())).and_then(Weak::upgrade) {
            return Ok(table);
        }
        let catalog: Box<dyn Catalog> = match kind {
            CatalogKind::Hive => Box::new(HiveCatalog::new(self.metastore.clone()?, files.clone(), name.clone())),
            CatalogKind::Rest => Box::new(RestCatalog { rest: self.rest.clone()?, name: name.clone() }),
        };
        let group = GroupCommit::new(Committer::new(catalog, Contents::new(files)));
        let table = Arc::new(SharedTable { name: name.to_string(), group, upkeep: Arc::default() });
        tables.retain(|_, table| table.strong_count() > 0);
        tables.insert((kind, name), Arc::downgrade(&table));
        Ok(table)
    }

    pub(super) fn next_commit(&self, interval: Duration) -> Instant {
        let (now, interval) = (Instant::now(), interval.max(Duration::from_millis(1)));
        let passed = (now - *self.epoch.get_or_init(|| now)).as_nanos() % interval.as_nanos();
        now + interval - Duration::from_nanos(passed as u64)
    }

    pub(super) async fn start_upkeep(
        &self,
        table: Arc<SharedTable>,
        job: Job,
        mut progress: OwnedMutexGuard<Progress>,
    ) -> Result<()> {
        self.runner
            .start(move || {
                async move { job.run(&table.name, &table.group.committer, &mut progress).await }.boxed_local()
            })
            .await
    }
}
