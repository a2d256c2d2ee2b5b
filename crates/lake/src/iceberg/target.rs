//! One sink's table: made, compared with the stream, and extended.

use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use landfall_api::Limits;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;

use super::blueprint::MAINTAIN;
use super::catalog::{NewTable, Table};
use super::config::Config;
use super::data::{Layout, Mapping, Router, evolved};
use super::lakehouse::{Lakehouse, SharedTable};
use super::mirror::PendingChanges;
use super::spec::{Metadata, Schema, Update};
use super::table::{Committer, Draft, LedgerKey};
use crate::hive::catalog::Evolve;

/// All that is known before any server is asked.
pub struct Settings {
    pub config: Config,
    pub fields: SchemaRef,
    /// The primary key's indices among those, if the table mirrors changes.
    pub primary_key: Option<Vec<usize>>,
    pub lakehouse: Arc<Lakehouse>,
    pub limits: Limits,
}

pub struct Target {
    pub settings: Arc<Settings>,
    pub blueprint: NewTable,
    pub shared: Arc<SharedTable>,
    pub key: LedgerKey,
    pub last_warning: Mutex<Option<String>>,
}

/// How rows go into one version of the table.
pub struct Fit {
    pub table: Arc<Table>,
    pub mapping: Mapping,
    pub router: Router,
    pub layout: Arc<Layout>,
}

impl Target {
    pub fn committer(&self) -> &Committer {
        &self.shared.group.committer
    }

    /// Puts the table's name in front of an error.
    pub fn place(&self) -> String {
        format!("Iceberg table {}", self.shared.name)
    }

    pub fn missing(&self) -> Error {
        Error::setup("it does not exist; create it, or set `create = true`")
    }

    pub async fn find_or_create(&self) -> Result<Arc<Table>> {
        let committer = self.committer();
        let _turn = committer.turn().await;
        match committer.catalog.load().await? {
            Some(table) => Ok(table),
            None if self.settings.config.create => {
                committer.catalog.create(&self.blueprint).await?;
                committer.load().await
            }
            None => Err(self.missing()),
        }
    }

    pub fn maintains(&self, table: &Metadata) -> bool {
        self.settings.config.maintain.or_else(|| table.property(MAINTAIN)).unwrap_or(false)
    }

    /// The schema that `evolve` would give it, unless it has that.
    pub fn next_schema(&self, table: &Metadata) -> Result<Option<Schema>> {
        if self.settings.config.evolve == Evolve::None { Ok(None) } else { evolved(table, &self.settings.fields) }
    }

    /// Whether the table could take the stream, once it has the schema `next`.
    pub fn compare(&self, table: &Metadata, next: Option<&Schema>) -> Result<Mapping> {
        let older = Vec::from_iter(next.map(|_| table.schema()).into_iter().chain(table.older_schemas()));
        let mapping = Mapping::new(&self.settings.fields, next.unwrap_or(table.schema()), &older)?;
        Router::new(table)?;
        self.pending_changes(&mapping)?;
        Ok(mapping)
    }

    pub fn pending_changes(&self, mapping: &Mapping) -> Result<Option<PendingChanges>> {
        let Settings { config, fields, primary_key, .. } = &*self.settings;
        primary_key.as_ref().map(|key| PendingChanges::new(fields, key, mapping, config.index_memory)).transpose()
    }

    /// After the changes that `evolve` asks for.
    pub async fn fit(&self, mut table: Arc<Table>) -> Result<Fit> {
        if self.next_schema(&table.metadata)?.is_some() {
            let build = async |draft: &mut Draft| {
                let next = self.next_schema(&draft.base.metadata)?;
                self.compare(&draft.base.metadata, next.as_ref())?;
                let old = &draft.base.metadata.schema().fields;
                let changed = next.iter().flat_map(|next| &next.fields).filter(|field| !old.contains(field));
                let names = Vec::from_iter(changed.map(|field| field.name.clone()));
                draft.updates.extend(next.map(Update::AddSchema));
                Ok(names)
            };
            let names;
            (names, table) = self.committer().turn().await.commit(build).await?;
            if !names.is_empty() {
                tracing::info!("{}: added or widened the columns {}", self.place(), names.join(", "));
            }
        }
        let mapping = self.compare(&table.metadata, None)?;
        let last = std::mem::replace(&mut *lock(&self.last_warning), mapping.warning.clone());
        if let Some(warning) = mapping.warning.as_ref().filter(|_| last != mapping.warning) {
            tracing::warn!("{}: {warning}", self.place());
        }
        Ok(Fit {
            router: Router::new(&table.metadata)?,
            layout: Arc::new(Layout::of_data(&table.metadata)?),
            mapping,
            table,
        })
    }
}
