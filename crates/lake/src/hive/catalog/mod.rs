//! Hive tables as the sinks see them: made, compared with the stream, extended, and given partitions.

mod constraints;
mod evolve;
mod fit;
mod mapping;
mod names;
mod review;
mod storage;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::sync::lock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::constraints::Conditions;
pub use self::fit::{check_fit, holds};
pub use self::mapping::{Mapping, check_lengths};
use self::names::check_new;
pub use self::names::{Naming, plain};
use self::review::Review;
pub use self::storage::{check_storage, format_in, storage_for};
use super::metastore::{Metastore, Table, TableName, TablePartition};
use crate::concurrent::each;
use crate::store::Store;

/// Keeps a call well within its deadline.
pub const PARTITIONS_PER_CALL: usize = 100;
/// `landfall check` looks at so many partitions, which are the last by name.
const MOST_REVIEWED: usize = 10_000;

/// What becomes of the fields, and of the members of structs, for which a table has no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Evolve {
    /// Such fields are dropped, and a warning names them.
    #[default]
    None,
    /// Such fields are added after the last column or member, and a column is widened when its field outgrows it.
    AddColumns,
}

/// A table's partition keys, as in `day, hour`.
pub fn key_list(table: &Table) -> String {
    Vec::from_iter(table.partition_keys.iter().map(|key| key.name.as_str())).join(", ")
}

/// One table, and the stream that fills it. It is read anew each time, since anyone may alter it.
pub struct Catalog {
    metastore: Arc<dyn Metastore>,
    store: Arc<dyn Store>,
    name: TableName,
    fields: SchemaRef,
    conditions: Arc<Conditions>,
    evolve: Evolve,
    last_warning: Mutex<Option<String>>,
    /// With `evolve`: only to notice a partition that is behind it, without another call.
    last_found: Mutex<Option<Table>>,
}

impl Catalog {
    pub fn new(
        metastore: Arc<dyn Metastore>,
        store: Arc<dyn Store>,
        name: TableName,
        fields: SchemaRef,
        conditions: Arc<Conditions>,
        evolve: Evolve,
    ) -> Self {
        Self {
            metastore,
            store,
            name,
            fields,
            conditions,
            evolve,
            last_warning: Mutex::default(),
            last_found: Mutex::default(),
        }
    }

    pub async fn find(&self) -> Result<Option<Table>> {
        let table = self.metastore.table(&self.name).await?;
        if self.evolve == Evolve::AddColumns {
            lock(&self.last_found).clone_from(&table);
        }
        Ok(table)
    }

    /// Whether Hive could read the table, were it made like this.
    pub fn check_model(&self, model: &Table) -> Result<()> {
        check_new(model.partition_keys.iter(), model.columns.iter()).at(self.place())
    }

    /// The table as it is now. A missing one is made as `create` describes it, or else is an error.
    pub async fn load(&self, create: Option<&Table>) -> Result<Table> {
        let mut table = self.find().await?;
        if let (None, Some(create)) = (&table, create) {
            self.check_model(create)?;
            self.metastore.create_table(&self.name, create).await?;
            table = self.find().await?;
        }
        table.ok_or_else(|| {
            Error::setup(format_args!("Hive has no table {}; make it, or set `create = true`", self.name))
        })
    }

    /// Matches the fields to the columns that the table has, or that `evolve` would give it, and changes nothing.
    /// Without `evolve` it warns of those left over, once. With it, other writers may have fields that this one lacks.
    pub fn compare(&self, table: &Table) -> Result<Mapping> {
        if self.evolve == Evolve::AddColumns {
            let columns = evolve::columns_for(&self.fields, table).at(self.place())?;
            return Mapping::new(&self.fields, &Table { columns, ..table.clone() }).at(self.place());
        }
        let mapping = Mapping::new(&self.fields, table).at(self.place())?;
        let warning = mapping.warning();
        let mut last_warning = lock(&self.last_warning);
        if *last_warning != warning {
            warning.iter().for_each(|warning| tracing::warn!("{}: {warning}", self.place()));
            *last_warning = warning;
        }
        Ok(mapping)
    }

    /// [`Self::compare`], for a table whose constraints the rows keep.
    pub async fn admit(&self, table: &Table) -> Result<Mapping> {
        let mapping = self.compare(table)?;
        let constraints = self.metastore.constraints(&self.name, table).await;
        constraints.and_then(|constraints| self.conditions.check(&constraints, &mapping)).at(self.place())?;
        Ok(mapping)
    }

    /// [`Self::admit`], after making the changes that `evolve` asks for. Call it only for a table that can be written.
    pub async fn fit(&self, table: &Table) -> Result<Mapping> {
        let mapping = self.admit(table).await?;
        if mapping.columns == table.columns {
            return Ok(mapping);
        }
        if !mapping.columns.starts_with(&table.columns) {
            self.prepare_new_types(table).await.at(self.place())?;
        }
        let change = |table: &Table| evolve::columns_for(&self.fields, table);
        self.metastore.alter_columns(&self.name, &change).await.at(self.place())?;
        let altered = self.load(None).await?;
        let mapping = self.compare(&altered)?;
        if mapping.columns != altered.columns {
            return Err(Error::outage("the change of its columns did not stay")).at(self.place());
        }
        let new = (0..).zip(&altered.columns).filter(|(index, column)| table.columns.get(*index) != Some(column));
        let new = Vec::from_iter(new.map(|(_, column)| format!("{} {}", column.name, column.hive_type)));
        tracing::info!("{}: added or widened the columns {}", self.place(), new.join(", "));
        Ok(mapping)
    }

    /// Checks that the partitions allow a column another type, and removes what would be in the way.
    async fn prepare_new_types(&self, table: &Table) -> Result<()> {
        let is_partitioned = !table.partition_keys.is_empty();
        let names = if is_partitioned { self.metastore.partition_names(&self.name).await? } else { Vec::new() };
        let (mut checked, mut counted) = (HashSet::from([table.storage.serde.clone()]), Vec::new());
        for names in names.chunks(PARTITIONS_PER_CALL) {
            let partitions = self.metastore.partitions(&self.name, names).await?;
            counted.extend(partitions.iter().any(|partition| partition.has_statistics).then_some(names));
            // A partition keeps its format when the table gets another.
            for TablePartition { storage, location, .. } in partitions {
                if checked.insert(storage.serde.clone()) {
                    evolve::columns_for(&self.fields, &Table { storage, ..table.clone() })
                        .at(format_args!("the partition at {location}"))?;
                }
            }
        }
        // Hive 4 would amend the statistics, and then refuse its own change for lack of a write id.
        if table.has_parameter("transactional", "true") {
            self.metastore.forget_statistics(&self.name).await?;
            for names in counted {
                self.metastore.forget_partition_statistics(&self.name, names).await?;
            }
        }
        Ok(())
    }

    /// Holds the partitions that exist to `check`, and changes nothing. Returns the end of a sentence about the table.
    pub async fn review_partitions(
        &self,
        table: &Table,
        check: impl Fn(&TablePartition) -> Result<()>,
    ) -> Result<String> {
        if table.partition_keys.is_empty() {
            return Ok(String::new());
        }
        let (mut names, mut review) = (self.metastore.partition_names(&self.name).await?, Review::default());
        names.sort_unstable();
        for names in names[names.len().saturating_sub(MOST_REVIEWED)..].chunks(PARTITIONS_PER_CALL) {
            for mut partition in self.metastore.partitions(&self.name, names).await? {
                if self.evolve == Evolve::AddColumns && evolve::is_behind(&partition, table) {
                    partition.columns.clone_from(&table.columns);
                }
                review.add(table, &partition, check(&partition));
            }
        }
        review.conclude(&self.place(), names.len())
    }

    /// Those that exist, by their values.
    pub async fn find_partitions(
        &self,
        wanted: impl Iterator<Item = &NewPartition>,
    ) -> Result<HashMap<Vec<String>, TablePartition>> {
        let mut all = HashMap::new();
        for wanted in Vec::from_iter(wanted).chunks(PARTITIONS_PER_CALL) {
            let found = self.partitions(wanted).await.at(self.place())?;
            all.extend(found.into_iter().map(|partition| (partition.values.clone(), partition)));
        }
        Ok(all)
    }

    /// Those that exist. One that was added just as the table evolved has the older columns, and now gets the newer.
    async fn partitions(&self, wanted: &[&NewPartition]) -> Result<Vec<TablePartition>> {
        let names = |some: &[&NewPartition]| Vec::from_iter(some.iter().map(|partition| partition.name.clone()));
        let found = self.metastore.partitions(&self.name, &names(wanted)).await?;
        let is_behind = |found: &&TablePartition| {
            lock(&self.last_found).as_ref().is_some_and(|table| evolve::is_behind(found, table))
        };
        let behind =
            found.iter().filter(is_behind).filter_map(|old| wanted.iter().find(|new| new.values == old.values));
        let behind = Vec::from_iter(behind.copied());
        if behind.is_empty() {
            return Ok(found);
        }
        self.metastore.cascade_columns(&self.name, &names(&behind)).await?;
        self.metastore.partitions(&self.name, &names(wanted)).await
    }

    /// Adds those that are missing, and returns all in their order, as the metastore has them: one that
    /// was there already may be elsewhere.
    pub async fn add_partitions(&self, wanted: &[NewPartition]) -> Result<Vec<TablePartition>> {
        let mut all = Vec::new();
        for wanted in wanted.chunks(PARTITIONS_PER_CALL) {
            all.extend(self.add_some_partitions(wanted).await.at(self.place())?);
        }
        Ok(all)
    }

    async fn add_some_partitions(&self, wanted: &[NewPartition]) -> Result<Vec<TablePartition>> {
        let (mut was_missing, mut added) = (usize::MAX, Ok(()));
        loop {
            let found = self.partitions(&Vec::from_iter(wanted)).await?;
            let find = |partition: &NewPartition| found.iter().find(|found| found.values == partition.values);
            let missing: Vec<&NewPartition> = wanted.iter().filter(|partition| find(partition).is_none()).collect();
            let Some(first) = missing.first() else { return Ok(wanted.iter().filter_map(find).cloned().collect()) };
            // Losing a race for one partition fails the whole call, so go on while anyone makes progress.
            if std::mem::replace(&mut was_missing, missing.len()) <= missing.len() {
                let hint = if first.name.is_ascii() { "" } else { "; the metastore may reach its database in latin1" };
                return added
                    .and(Err(Error::outage(format_args!("the new partition {} did not stay{hint}", first.name))));
            }
            // The loser of such a race would delete any folder that it had made, with the winner's files.
            each(&missing, async |new| self.store.make_folder(&self.store.path_of(&new.location)?).await).await?;
            let new: Vec<TablePartition> = missing
                .iter()
                .map(|new| TablePartition {
                    values: new.values.clone(),
                    location: new.location.clone(),
                    ..Default::default()
                })
                .collect();
            added = self.metastore.add_partitions(&self.name, &new).await;
        }
    }

    /// The start of a message about the table.
    pub fn place(&self) -> String {
        format!("the Hive table {}", self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPartition {
    /// As Hive spells it: `key=value/key=value`, escaped.
    pub name: String,
    /// Not escaped.
    pub values: Vec<String>,
    /// With the file system's address, as in a table's location.
    pub location: String,
}
