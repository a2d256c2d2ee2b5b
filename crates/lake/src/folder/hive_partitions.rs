//! The partitions of the external table: checked before their files are published, and registered afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use landfall_core::error::{Error, Locate, Result};

use super::hive_table::{Tables, key_fields};
use super::ledger::ListedFile;
use super::table_plan::partition;
use crate::hive::catalog::{Catalog, NewPartition};
use crate::hive::metastore::{NameUse, Table, TableName, TablePartition, WrittenFiles};

#[derive(Default)]
pub struct ForeignPartitions(Vec<(Arc<Catalog>, Vec<NewPartition>)>);

impl ForeignPartitions {
    pub async fn register(self) -> Result<()> {
        for (catalog, partitions) in self.0 {
            catalog.add_partitions(&partitions).await?;
        }
        Ok(())
    }
}

impl Tables {
    /// Whether Hive would read the files rightly. Ask before they are published, since a partition that exists shows
    /// them at once.
    pub async fn check_readers(&self, files: impl Iterator<Item = &ListedFile>) -> Result<()> {
        for ((name, location), folders) in self.folders_by_table(files) {
            let catalog = self.catalog(name)?;
            let (table, format) = self.load(&catalog, &location).await?;
            if table.partition_keys.is_empty() {
                continue;
            }
            let (mapping, wanted) = (catalog.compare(&table)?, self.partitions(&catalog, &table, &folders).await?);
            let known = catalog.find_partitions(wanted.iter()).await?;
            for (new, folder) in wanted.iter().zip(folders) {
                let Some(found) = known.get(&new.values) else { continue };
                self.check_partition(found, &table, &mapping, &format)
                    .and_then(|()| self.check_place(&found.location, &self.plan.path(folder)))
                    .at(format_args!("{}, partition {}", catalog.place(), new.name))?;
            }
        }
        Ok(())
    }

    /// Why the metastore's database could not keep the partition of a folder.
    pub async fn partition_fault(&self, name: &str, folder: &str) -> Result<Option<String>> {
        if folder.is_ascii() {
            return Ok(None);
        }
        let (name, partition): (TableName, _) =
            (name.parse().map_err(Error::setup)?, self.plan.split(folder).1.join("/"));
        self.metastore.partition_fault(&name, &partition, NameUse::Partitions).await
    }

    /// Adds the partitions of files that are in place, unless Hive knows them.
    pub async fn register(&self, files: &[ListedFile]) -> Result<()> {
        let files = files.iter().filter(|file| file.length > 0 && !self.plan.model.partition_keys.is_empty());
        for ((name, location), folders) in self.folders_by_table(files) {
            self.add_partitions(name, &location, &folders).await?;
        }
        Ok(())
    }

    /// As `register`, for finished files, of which the metastore's listeners are then told.
    pub async fn announce(&self, files: &[ListedFile]) -> Result<()> {
        let files = Vec::from_iter(files.iter().filter(|file| file.length > 0));
        let mut names: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for file in &files {
            let name = file.name.rsplit('/').next().unwrap_or_default();
            names.entry((file.table.as_deref(), file.folder())).or_default().push(name.to_owned());
        }
        for ((name, location), folders) in self.folders_by_table(files.into_iter()) {
            let places: Vec<(Vec<String>, String)> = if self.plan.model.partition_keys.is_empty() {
                // One that has been dropped has no readers.
                let table = self.catalog(name)?.find().await?.filter(|table| table.partition_keys.is_empty());
                Vec::from_iter(table.and_then(|table| Some((Vec::new(), table.location?))))
            } else {
                let partitions = self.add_partitions(name, &location, &folders).await?;
                partitions.into_iter().map(|partition| (partition.values, partition.location)).collect()
            };
            let written = places.into_iter().zip(folders).map(|((values, folder), own)| WrittenFiles {
                values,
                folder,
                names: names.remove(&(Some(name), own)).unwrap_or_default(),
            });
            let table: TableName = name.parse().map_err(Error::setup)?;
            self.metastore.announce_files(&table, &Vec::from_iter(written)).await?;
        }
        Ok(())
    }

    /// Returns the partition of each folder, in their order.
    async fn add_partitions(
        &self,
        name: &str,
        location: &str,
        folders: &BTreeSet<&str>,
    ) -> Result<Vec<TablePartition>> {
        let catalog = self.catalog(name)?;
        let (table, format) = self.load(&catalog, location).await?;
        let new = self.partitions(&catalog, &table, folders).await?;
        let partitions = catalog.add_partitions(&new).await?;
        for ((found, new), folder) in partitions.iter().zip(&new).zip(folders) {
            self.check_place(&found.location, &self.plan.path(folder))
                .and_then(|()| self.plan.check_storage(&found.storage, &table, &format))
                .at(format_args!("{}, partition {}", catalog.place(), new.name))?;
        }
        Ok(partitions)
    }

    /// As `check_readers`, for files of other columns than this plan's, which were checked when they were committed.
    /// It makes no table, and passes over one that has been dropped. Returns what to register once the files are in place.
    pub async fn check_foreign(&self, files: &[ListedFile]) -> Result<ForeignPartitions> {
        let mut all = Vec::new();
        for ((name, location), folders) in self.folders_by_table(files.iter().filter(|file| file.length > 0)) {
            let catalog = self.catalog(name)?;
            let Some(table) = catalog.find().await? else { continue };
            let format =
                self.check_layout(&table, &location).and_then(|()| self.plan.format_in(&table)).at(catalog.place())?;
            if table.partition_keys.is_empty() {
                continue;
            }
            let wanted = self.partitions(&catalog, &table, &folders).await?;
            let known = catalog.find_partitions(wanted.iter()).await?;
            for (new, folder) in wanted.iter().zip(folders) {
                let Some(found) = known.get(&new.values) else { continue };
                self.check_place(&found.location, &self.plan.path(folder))
                    .and_then(|()| self.plan.check_storage(&found.storage, &table, &format))
                    .at(format_args!("{}, partition {}", catalog.place(), new.name))?;
            }
            all.push((catalog, wanted));
        }
        Ok(ForeignPartitions(all))
    }

    fn folders_by_table<'a>(
        &self,
        files: impl Iterator<Item = &'a ListedFile>,
    ) -> BTreeMap<(&'a str, String), BTreeSet<&'a str>> {
        let mut folders: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (file, table) in files.filter_map(|file| Some((file, file.table.as_deref()?))) {
            folders.entry((table, self.plan.location(file.folder()))).or_default().insert(file.folder());
        }
        folders
    }

    /// The partition of each folder, with its values spelled for the keys' types. But a folder that is registered
    /// under its own spelling keeps that, since a second partition there would show every row twice.
    async fn partitions(
        &self,
        catalog: &Catalog,
        table: &Table,
        folders: &BTreeSet<&str>,
    ) -> Result<Vec<NewPartition>> {
        let keys = key_fields(table)?;
        let spelled = |keys: &[Field]| {
            let location = |folder: &str| self.store.location_of(&self.plan.path(folder));
            Vec::from_iter(folders.iter().map(|folder| partition(&self.plan.split(folder).1, keys, location(folder))))
        };
        let pairs = Vec::from_iter(spelled(&keys).into_iter().zip(spelled(&[])));
        let known =
            catalog.find_partitions(pairs.iter().filter(|(typed, own)| typed != own).map(|(_, own)| own)).await?;
        Ok(pairs.into_iter().map(|(typed, own)| if known.contains_key(&own.values) { own } else { typed }).collect())
    }
}
