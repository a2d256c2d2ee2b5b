//! What a process's workers share of the sink: its servers, and the table as it is found there.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use landfall_api::Limits;
use landfall_api::claims::Claim;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Positions, Rows};

use super::compaction::CompactionWatch;
use super::config::AcidSettings;
use super::table::AcidTable;
use super::transactions::Transactions;
use crate::hive::catalog::{Catalog, Mapping};
use crate::hive::metastore::{Metastore, NameUse, Table, TableName};
use crate::store::FileSystem;

pub struct Warehouse {
    pub settings: Arc<AcidSettings>,
    pub name: TableName,
    pub metastore: Arc<dyn Metastore>,
    pub files: Arc<dyn FileSystem>,
    pub catalog: Catalog,
    pub transactions: Transactions,
    pub compaction_watch: CompactionWatch,
    pub limits: Limits,
}

impl Warehouse {
    pub fn acid_table(&self, table: Table, mapping: Mapping) -> Result<AcidTable> {
        AcidTable::new(table, mapping, &self.settings, self.files.as_ref()).at(self.catalog.place())
    }

    /// The table as it is now, with the columns that `evolve` adds.
    pub async fn table(&self, create: bool) -> Result<AcidTable> {
        let table = self.catalog.load(create.then_some(&self.settings.blueprint)).await?;
        let mapping = self.catalog.compare(&table)?;
        let found = self.acid_table(table, mapping)?;
        Ok(AcidTable { mapping: self.catalog.fit(&found.table).await?, ..found })
    }

    /// The same, but it fails unless that is still the `opened` one.
    pub async fn reload(&self, opened: &AcidTable) -> Result<AcidTable> {
        let table = self.table(false).await?;
        if !table.is_same_table(opened) {
            return Err(Error::outage("the table was replaced or moved"));
        }
        Ok(table)
    }

    /// The rows that the table's SerDe or the metastore's database cannot hold, each with the reason.
    pub async fn faults(&self, table: &AcidTable, rows: &Rows) -> Result<BTreeMap<usize, String>> {
        let mut faults = table.faults(rows)?;
        let Some(partitioning) = table.partitioning.as_ref().filter(|keys| !keys.is_ascii(rows)) else {
            return Ok(faults);
        };
        let (names, mut known) = (partitioning.names(rows)?, HashMap::new());
        for (row, name) in names.iter().enumerate().filter_map(|(row, name)| Some((row, name?))) {
            if !known.contains_key(name) {
                known.insert(name, self.metastore.partition_fault(&self.name, name, NameUse::Transactions).await?);
            }
            faults.extend(known[name].clone().map(|fault| (row, fault)));
        }
        Ok(faults)
    }

    pub async fn check_metastore(&self) -> Result<()> {
        if !self.metastore.has_write_ids().await? {
            return Err(Error::setup(
                "the metastore has no write ids, so it is older than Hive 3, as CDH 6's and HDP 2's are, and its \
                 transactional tables have another format. Write an external table, with an `hdfs` sink and `hive_table`",
            ));
        }
        if self.metastore.setting("metastore.rawstore.impl").await?.is_some_and(|class| class.contains("CachedStore")) {
            return Err(Error::setup(
                "the metastore uses CachedStore, which can return a position that is out of date; use one without it",
            ));
        }
        Ok(())
    }

    pub async fn take_over(&self, claim: &Claim) -> Result<(AcidTable, Positions)> {
        self.check_metastore().await?;
        self.transactions.look_for_rivals().await?;
        let table = self.table(self.settings.config.create).await?;
        let positions = self.transactions.claim(claim, &table.table).await?;
        self.transactions.sweep(&table.location).await?;
        Ok((table, positions))
    }
}
