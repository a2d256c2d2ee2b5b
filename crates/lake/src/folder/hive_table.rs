//! The external Hive table over the sink's folders, or one table for each topic: whether it can read the sink's files.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::Field;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{max_chars, parse_column};
use landfall_core::sync::lock;
use landfall_formats::file::FileFormat;

use super::table_plan::{TablePlan, partition};
use crate::hive::catalog::{Catalog, Mapping, check_lengths, key_list};
use crate::hive::metastore::{Metastore, Table, TableName, TablePartition};
use crate::store::Store;

/// What a table asks of its files.
pub struct TableFiles {
    pub mapping: Mapping,
    pub format: FileFormat,
}

pub struct Tables {
    pub plan: TablePlan,
    pub(super) metastore: Arc<dyn Metastore>,
    pub(super) store: Arc<dyn Store>,
    /// Kept so that each warns only once.
    catalogs: Mutex<BTreeMap<TableName, Arc<Catalog>>>,
}

impl Tables {
    pub fn new(plan: TablePlan, metastore: Arc<dyn Metastore>, store: Arc<dyn Store>) -> Self {
        Self { plan, metastore, store, catalogs: Mutex::default() }
    }

    pub(super) fn catalog(&self, name: &str) -> Result<Arc<Catalog>> {
        let name: TableName = name.parse().map_err(Error::setup)?;
        let (fields, conditions, evolve) = (self.plan.fields.clone(), self.plan.conditions.clone(), self.plan.evolve);
        let new = || {
            Arc::new(Catalog::new(self.metastore.clone(), self.store.clone(), name.clone(), fields, conditions, evolve))
        };
        Ok(lock(&self.catalogs).entry(name.clone()).or_insert_with(new).clone())
    }

    pub async fn describe_metastore(&self) -> Result<String> {
        Ok(format!("Hive metastore: {}", self.metastore.describe().await?))
    }

    /// Changes nothing, and says what it found.
    pub async fn probe(&self, name: &str, location: &str) -> Result<String> {
        let catalog = self.catalog(name)?;
        if self.plan.create && catalog.find().await?.is_none() {
            return catalog.check_model(&self.plan.model).map(|()| "the table will be made".to_owned());
        }
        let table = catalog.load(None).await?;
        let format = self.check(&table, location).at(catalog.place())?;
        let mapping = catalog.admit(&table).await?;
        mapping.check_format(&format).at(catalog.place())?;
        let keys = key_fields(&table)?;
        let check = |found: &TablePartition| {
            self.check_partition(found, &table, &mapping, &format)?;
            self.check_folder(found, &keys, location)
        };
        let partitions = catalog.review_partitions(&table, check).await?;
        let spelling = format.serde().map(|serde| format!("; {serde}")).unwrap_or_default();
        Ok(format!("the table's columns fit{spelling}{partitions}"))
    }

    /// Whether a partition is in a folder that `path` could give its rows.
    fn check_folder(&self, found: &TablePartition, keys: &[Field], location: &str) -> Result<()> {
        let path = self.store.path_of(&found.location)?;
        let below = path.strip_prefix(location).and_then(|below| below.strip_prefix('/')).unwrap_or_default();
        let folders = Vec::from_iter(below.split('/').map(str::to_owned));
        let is_named = |(folder, key): (&String, &Field)| {
            folder.split_once('=').is_some_and(|(name, _)| name.eq_ignore_ascii_case(key.name()))
        };
        let has_values = |keys: &[Field]| partition(&folders, keys, String::new()).values == found.values;
        if folders.len() == keys.len()
            && folders.iter().zip(keys).all(is_named)
            && (has_values(keys) || has_values(&[]))
        {
            return Ok(());
        }
        Err(Error::setup(format_args!(
            "it is at {}, so Hive would not see the files in its folder below {location}",
            found.location
        )))
    }

    /// How new files must be, as of now, or else why no file in `location` can ever be the table's.
    pub async fn files(&self, name: &str, location: &str) -> Result<Result<TableFiles, String>> {
        let catalog = self.catalog(name)?;
        let table = self.load_unchecked(&catalog, location).await?;
        if let Some(reason) = self.rivalry(&table, location) {
            return Ok(Err(format!("{}: {reason}", catalog.place())));
        }
        let format = self.check(&table, location).at(catalog.place())?;
        catalog.compare(&table)?.check_format(&format).at(catalog.place())?;
        Ok(Ok(TableFiles { mapping: catalog.fit(&table).await?, format }))
    }

    /// Fails if the table has come to read rows otherwise than they were spelled for `files`.
    pub async fn check_unchanged(&self, name: &str, location: &str, files: &TableFiles) -> Result<()> {
        let Some(serde) = files.format.serde() else { return Ok(()) };
        let catalog = self.catalog(name)?;
        if self.load(&catalog, location).await?.1.serde() != Some(serde) {
            return Err(Error::outage("its SerDe was altered, so the open files are written anew")).at(catalog.place());
        }
        Ok(())
    }

    /// The format of the files in `location`, if that is the place of a table of this name.
    pub async fn format_at(&self, name: &str, location: &str) -> Result<Option<FileFormat>> {
        let Ok(catalog) = self.catalog(name) else { return Ok(None) };
        let table = catalog.find().await?.filter(|table| self.check_layout(table, location).is_ok());
        table.map(|table| self.plan.format_in(&table).at(catalog.place())).transpose()
    }

    pub(super) async fn load(&self, catalog: &Catalog, location: &str) -> Result<(Table, FileFormat)> {
        let table = self.load_unchecked(catalog, location).await?;
        let format = self.check(&table, location).at(catalog.place())?;
        Ok((table, format))
    }

    async fn load_unchecked(&self, catalog: &Catalog, location: &str) -> Result<Table> {
        let model = Table { location: Some(self.store.location_of(location)), ..self.plan.model.clone() };
        catalog.load(self.plan.create.then_some(&model)).await
    }

    /// Returns the format of its files.
    fn check(&self, table: &Table, location: &str) -> Result<FileFormat> {
        self.check_layout(table, location)?;
        let remedy = "Give the field that type in the spout's `schema`, or make the column a STRING";
        check_lengths(table, &self.plan.fields, max_chars, self.plan.evolve, remedy)?;
        self.plan.format_in(table)
    }

    /// What does not depend on the columns.
    pub(super) fn check_layout(&self, table: &Table, location: &str) -> Result<()> {
        let (found, wanted) = (key_list(table), key_list(&self.plan.model));
        if !table.has_parameter("EXTERNAL", "TRUE") {
            Err(Error::setup("it is not external; a transactional table is written by a sink of `type = \"hive\"`"))
        } else if table.buckets.is_some() {
            Err(Error::setup("it is bucketed, and these files are not"))
        } else if found != wanted {
            Err(Error::setup(format_args!("it is partitioned by ({found}), and `path` by ({wanted})")))
        } else if let Some(reason) = self.rivalry(table, location) {
            Err(Error::setup(reason))
        } else {
            self.plan.key_values.iter().zip(&table.partition_keys).try_for_each(|(values, key)| values.check(key))?;
            self.check_place(table.location.as_deref().unwrap_or_default(), location)
        }
    }

    /// Says so if the table is at the location for another value of a field in its name.
    fn rivalry(&self, table: &Table, location: &str) -> Option<String> {
        let rival = self.store.path_of(table.location.as_deref()?).ok()?;
        (rival != location && self.plan.could_locate(&rival)).then(|| {
            format!(
                "it is at {rival}, so Hive would not see the files in {location}. Values that differ only in letter \
                 case or punctuation give one `hive_table`; make them alike in a `select` bolt, or keep one out with `where`"
            )
        })
    }

    /// Whether Hive would look for files at `path`.
    pub(super) fn check_place(&self, location: &str, path: &str) -> Result<()> {
        if self.store.path_of(location)? != path {
            return Err(Error::setup(format_args!("it is at {location}, so Hive would not see the files in {path}")));
        }
        Ok(())
    }

    pub(super) fn check_partition(
        &self,
        partition: &TablePartition,
        table: &Table,
        mapping: &Mapping,
        format: &FileFormat,
    ) -> Result<()> {
        if partition.buckets.is_some() {
            return Err(Error::setup("it is bucketed, and these files are not"));
        }
        self.plan.check_storage(&partition.storage, table, format)?;
        mapping.check_partition(table, partition)
    }
}

pub fn key_fields(table: &Table) -> Result<Vec<Field>> {
    table.partition_keys.iter().map(|key| parse_column(&key.name, &key.hive_type)).collect()
}
