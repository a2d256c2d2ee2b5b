//! Plans the sink, prepares its rows, and opens it.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use async_trait::async_trait;
use landfall_api::access::Access;
use landfall_api::changes;
use landfall_api::claims::Claim;
use landfall_api::rights::Rights;
use landfall_api::sink::{ConsumerGroup, Counted, Guarantee, Identity, Input, Placer, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_api::{Client, Limits};
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Account, FieldSource, Positions, Reads, Rows};

use super::compaction::CompactionWatch;
use super::config::{AcidSettings, Config};
use super::mirror::{Indexes, Mirror};
use super::partitions;
use super::row_count;
use super::transactions::Transactions;
use super::warehouse::Warehouse;
use super::writer::DeltaWriter;
use crate::hive::catalog::Catalog;
use crate::hive::metastore::Metastore;
use crate::hive::rights::{LocationResource, TableResource};
use crate::hive::routes::{ROUTE, Routes};
use crate::store::{FileSystem, Store, need_folder};

impl Config {
    pub fn plan(
        self,
        input: &Input<'_>,
        files: Client<dyn FileSystem>,
        metastore: Client<dyn Metastore>,
    ) -> Result<Box<dyn SinkPlan>> {
        let routes = Routes::plan(&self.table, input.schema).at("table")?;
        let (selection, key) = match if self.insert_only { None } else { input.mirror()? } {
            Some(changes::Mirror { selection, key }) => (selection, Some(key)),
            None => (input.selection()?, None),
        };
        if key.is_some() {
            routes.check_stable(input).at("table")?;
        }
        let (settings, indexes) = (Arc::new(AcidSettings::new(self, selection)?), Indexes::default());
        Ok(Box::new(AcidPlan { settings, routes, key, indexes, files, metastore, limits: input.limits }))
    }
}

struct AcidPlan {
    settings: Arc<AcidSettings>,
    routes: Routes,
    /// The fields of the primary key, if it mirrors changes.
    key: Option<Vec<usize>>,
    indexes: Indexes,
    files: Client<dyn FileSystem>,
    metastore: Client<dyn Metastore>,
    limits: Limits,
}

impl SinkPlan for AcidPlan {
    fn describe(&self) -> String {
        format!("Hive {}", self.routes.wildcard())
    }

    fn output(&self) -> Option<String> {
        Some(format!("hive {}", self.routes.wildcard()))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::OwnStore
    }

    fn reads(&self) -> Reads {
        self.settings.selection.reads().and(&self.routes.reads())
    }

    fn routes_by_fields(&self) -> bool {
        !matches!(self.routes.reads(), Reads::Only(columns) if columns.is_empty())
    }

    fn route_column(&self) -> Option<&'static str> {
        (!self.routes.is_constant()).then_some(ROUTE)
    }

    fn primary_key(&self) -> Option<&[usize]> {
        self.key.as_deref()
    }

    fn moves_values(&self) -> bool {
        true
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let AcidSettings { config, selection, conditions, limits, partitioning, stored, .. } = &*self.settings;
        let selected = self.routes.select(selection, rows, account)?;
        // The log of changes has its deletes as rows, which must keep the table's constraints too.
        let selected = if self.key.is_some() { selected } else { Rows { changes: None, ..selected } };
        let mut rows = conditions.screen(selected, account)?;
        // Hive would cut a longer text without a word.
        for (name, limit) in limits {
            let values = FieldSource::find(name, selection.schema())?.0.values(&rows)?;
            let texts = values.as_string::<i32>();
            rows = rows.screen(account, |row| {
                let length = if texts.is_valid(row) { texts.value(row).chars().count() } else { 0 };
                (length > *limit).then(|| format!("`{name}` has {length} characters, and its column holds {limit}"))
            })?;
        }
        if let Some(partitioning) = partitioning {
            let names = partitioning.names(&rows)?;
            rows = rows.screen(account, |row| partitions::fault(names.value(row)))?;
        }
        match &config.format {
            Some(format) => format.screen_for_hive(rows, stored, account),
            None => landfall_formats::file::screen_for_orc(rows, account),
        }
    }

    fn list_rights(&self, Identity { pipeline, sink, part }: &Identity, rights: &mut Rights) {
        let writing = [Access::Select, Access::Update, Access::Alter];
        let mut need = |name: String, creates: bool| {
            let accesses = writing.into_iter().chain(creates.then_some(Access::Create));
            rights.need(TableResource { metastore: self.metastore.clone(), name }, accesses);
        };
        let wildcard = self.routes.wildcard();
        need(wildcard.clone(), self.settings.config.create);
        match wildcard.split_once('.').unwrap_or_default() {
            (database, _) if database.contains('*') => need(format!("{database}.landfall_*"), true),
            (database, _) => need(Transactions::holder(database, pipeline, sink).to_string(), true),
        }
        if let Ok(table) = self.routes.table(part.as_ref().map_or("", |part| &part.route)) {
            let store = self.files.clone().map(|files| files as Arc<dyn Store>);
            need_folder(rights, LocationResource { metastore: self.metastore.clone(), store, table });
        }
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        let (metastore, files) = (self.metastore.clone()?, self.files.clone()?);
        let (evolve, fields) = (&self.settings.config.evolve, self.settings.selection.schema());
        let table = self.routes.table(identity.part.as_ref().map_or("", |part| &part.route))?;
        let conditions = self.settings.conditions.clone();
        let warehouse = Arc::new(Warehouse {
            transactions: Transactions::new(
                metastore.clone(),
                files.clone(),
                table.clone(),
                identity,
                self.routes.names_topic(),
            ),
            catalog: Catalog::new(metastore.clone(), files.clone(), table.clone(), fields.clone(), conditions, *evolve),
            settings: self.settings.clone(),
            name: table,
            metastore,
            files,
            compaction_watch: CompactionWatch::default(),
            limits: self.limits,
        });
        let mirror = self.key.clone().map(|key| Mirror::new(warehouse.clone(), key, &self.indexes));
        Ok(Box::new(HiveSink(warehouse, mirror)))
    }
}

struct HiveSink(Arc<Warehouse>, Option<Mirror>);

#[async_trait(?Send)]
impl Sink for HiveSink {
    async fn probe(&self) -> Result<String> {
        let Warehouse { catalog, files, metastore, settings, .. } = &*self.0;
        self.0.check_metastore().await?;
        let metastore = format!("Hive metastore: {}", metastore.describe().await?);
        if settings.config.create && catalog.find().await?.is_none() {
            return catalog.check_model(&settings.blueprint).map(|()| format!("the table will be made\n{metastore}"));
        }
        let table = catalog.load(None).await?;
        let mapping = catalog.admit(&table).await?;
        let found = self.0.acid_table(table, mapping)?;
        self.1.iter().try_for_each(|mirror| mirror.check(&found))?;
        files.check_writable(&found.location, false).await?;
        let partitions =
            catalog.review_partitions(&found.table, |partition| found.folder_of(partition, files.as_ref()).map(drop));
        let (partitions, store) = (partitions.await?, files.describe(&found.location).await?);
        Ok(format!("the table is transactional, and its columns fit{partitions}\n{store}\n{metastore}"))
    }

    async fn open(&self, claim: &Claim, _: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        let (table, positions) = self.0.take_over(claim).await?;
        let writer: Box<dyn Writer> = match &self.1 {
            Some(mirror) => mirror.writer(claim.owner.clone(), table).await?,
            None => Box::new(DeltaWriter::new(self.0.clone(), claim.owner.clone(), table)),
        };
        Ok((writer, positions))
    }

    async fn place(&self, claim: &Claim) -> Result<()> {
        self.0.take_over(claim).await.map(drop)
    }

    async fn stored(&self) -> Result<Positions> {
        self.0.transactions.positions().await
    }

    async fn count_places(&self, _: &[String], wanted: Option<&BTreeSet<String>>) -> Result<Option<Counted>> {
        row_count::take(&self.0, wanted).await.map(Some)
    }

    async fn placer(&self) -> Result<Option<Placer>> {
        row_count::placer(&self.0).await
    }
}
