//! Plans the sink, prepares its rows, and opens it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::access::Access;
use landfall_api::changes::Mirror;
use landfall_api::claims::Claim;
use landfall_api::rights::Rights;
use landfall_api::sink::{ConsumerGroup, Counted, Guarantee, Identity, Input, Placer, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Account, Positions, Reads, Rows};
use landfall_expr::Selection;

use super::blueprint::blueprint;
use super::catalog::{NewTable, Table};
use super::config::Config;
use super::files::Folders;
use super::group_commit::{Action, Request};
use super::lakehouse::{CatalogKind, Lakehouse};
use super::row_count::{count_rows, placer};
use super::table::{Ledger, LedgerKey};
use super::target::{Settings, Target};
use super::writer::TableWriter;
use crate::hive::rights::TableResource;
use crate::hive::routes::{ROUTE, Routes};

impl Config {
    pub fn plan(self, input: &Input<'_>, lakehouse: Arc<Lakehouse>) -> Result<Box<dyn SinkPlan>> {
        let routes = Routes::plan(&self.table, input.schema).at("table")?;
        let (selection, primary_key) = match input.mirror()? {
            Some(Mirror { selection, key }) => (selection, Some(key)),
            None => (input.selection()?, None),
        };
        if primary_key.is_some() {
            routes.check_stable(input).at("table")?;
        }
        let blueprint = blueprint(&self, selection.schema(), primary_key.as_deref().unwrap_or_default())?;
        let catalog = self.catalog.unwrap_or(lakehouse.default_catalog());
        let settings =
            Settings { config: self, fields: selection.schema().clone(), primary_key, lakehouse, limits: input.limits };
        Ok(Box::new(IcebergPlan { settings: Arc::new(settings), selection, routes, catalog, blueprint }))
    }
}

struct IcebergPlan {
    settings: Arc<Settings>,
    selection: Selection,
    routes: Routes,
    catalog: CatalogKind,
    blueprint: NewTable,
}

impl SinkPlan for IcebergPlan {
    fn describe(&self) -> String {
        format!("Iceberg {}", self.routes.wildcard())
    }

    fn output(&self) -> Option<String> {
        Some(format!(
            "iceberg {} {}",
            if self.catalog == CatalogKind::Hive { "hive" } else { "rest" },
            self.routes.wildcard()
        ))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::OwnStore
    }

    fn reads(&self) -> Reads {
        self.selection.reads().and(&self.routes.reads())
    }

    fn routes_by_fields(&self) -> bool {
        !matches!(self.routes.reads(), Reads::Only(columns) if columns.is_empty())
    }

    fn route_column(&self) -> Option<&'static str> {
        (!self.routes.is_constant()).then_some(ROUTE)
    }

    fn primary_key(&self) -> Option<&[usize]> {
        self.settings.primary_key.as_deref()
    }

    fn moves_values(&self) -> bool {
        true
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        self.routes.select(&self.selection, rows, account)
    }

    fn list_rights(&self, _: &Identity, rights: &mut Rights) {
        let Settings { config, lakehouse, .. } = &*self.settings;
        if self.catalog == CatalogKind::Hive {
            let accesses = [Access::Select, Access::Update, Access::Alter]
                .into_iter()
                .chain(config.create.then_some(Access::Create));
            rights
                .need(TableResource { metastore: lakehouse.metastore.clone(), name: self.routes.wildcard() }, accesses);
        }
        if let Some(location) = &self.blueprint.location {
            lakehouse.stores.need_folder(rights, location);
        }
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        let name = self.routes.table(identity.part.as_ref().map_or("", |part| &part.route))?;
        // A mirror takes its changes again without harm.
        let has_siblings = self.settings.primary_key.is_none()
            && identity.part.as_ref().is_some_and(|part| self.routes_by_fields() || !part.record_type.is_empty());
        let mut blueprint = self.blueprint.clone();
        if let Some(location) = blueprint.location.as_mut().filter(|_| !self.routes.is_constant()) {
            *location = format!("{location}/{name}");
        }
        Ok(Box::new(IcebergSink(Arc::new(Target {
            shared: self.settings.lakehouse.table(self.catalog, name)?,
            key: LedgerKey::new(identity, self.routes.names_topic(), has_siblings),
            settings: self.settings.clone(),
            blueprint,
            last_warning: Default::default(),
        }))))
    }
}

struct IcebergSink(Arc<Target>);

impl IcebergSink {
    async fn examine(&self) -> Result<String> {
        let (target, catalog) = (&self.0, &self.0.committer().catalog);
        let (finding, folder) = match catalog.load().await? {
            None if !target.settings.config.create => return Err(target.missing()),
            None => {
                let usual = catalog.default_location().await?;
                ("the table will be made".to_owned(), target.blueprint.location.clone().or(usual))
            }
            Some(table) => {
                let (table, key) = (&table.metadata, &target.key);
                let next = target.next_schema(table)?;
                let warning = target.compare(table, next.as_ref())?.warning.map(|warning| format!(", but {warning}"));
                Ledger::read(table, &key.property)?.check_history(key, table, -1)?;
                let columns = if next.is_some() { "its columns will be extended" } else { "its columns fit" };
                let upkeep = if target.maintains(table) {
                    "landfall maintains the table"
                } else {
                    "the table needs another engine to maintain it"
                };
                (format!("{upkeep}, and {columns}{}", warning.unwrap_or_default()), Some(Folders::of(table).data))
            }
        };
        let mut lines = vec![finding];
        if let Some(folder) = folder {
            let (store, path) = target.settings.lakehouse.stores.at(&folder)?;
            store.check_writable(&path, false).await?;
            lines.push(store.describe(&path).await?);
        }
        lines.push(catalog.describe().await?);
        Ok(lines.join("\n"))
    }

    async fn take_over(&self, claim: &Claim) -> Result<(Positions, Arc<Table>)> {
        let (target, table) = (&self.0, self.0.find_or_create().await?);
        // First, so that a table that cannot be written is left as it is.
        target.compare(&table.metadata, target.next_schema(&table.metadata)?.as_ref())?;
        let request =
            Request { key: target.key.clone(), action: Action::Claim(claim.clone()), merges_manifests: false };
        let (positions, table) = target.shared.group.submit(request, Duration::ZERO).await?;
        target.committer().catalog.fence().await?;
        Ok((positions, target.fit(table).await?.table))
    }

    async fn count(&self, wanted: Option<&BTreeSet<String>>) -> Result<Option<Counted>> {
        let (committer, key) = (self.0.committer(), &self.0.key);
        let Some(table) = committer.catalog.load().await? else {
            return Ok(Some(Counted { positions: Positions::new(), places: BTreeMap::new(), is_shared: true }));
        };
        let positions = Ledger::read(&table.metadata, &key.property)?.positions(key);
        let places = count_rows(&committer.contents, &table.metadata, wanted).await?;
        Ok(places.map(|places| Counted { positions, places, is_shared: true }))
    }
}

#[async_trait(?Send)]
impl Sink for IcebergSink {
    async fn probe(&self) -> Result<String> {
        self.examine().await.at(self.0.place())
    }

    async fn open(&self, claim: &Claim, _: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        let (positions, table) = self.take_over(claim).await.at(self.0.place())?;
        let writer = TableWriter::new(self.0.clone(), claim.owner.clone(), table, claim.lead()?.clone()).await?;
        Ok((Box::new(writer), positions))
    }

    async fn place(&self, claim: &Claim) -> Result<()> {
        self.take_over(claim).await.at(self.0.place()).map(drop)
    }

    async fn stored(&self) -> Result<Positions> {
        let Some(table) = self.0.committer().catalog.load().await.at(self.0.place())? else {
            return Ok(Positions::new());
        };
        Ok(Ledger::read(&table.metadata, &self.0.key.property).at(self.0.place())?.positions(&self.0.key))
    }

    async fn count_places(&self, _: &[String], wanted: Option<&BTreeSet<String>>) -> Result<Option<Counted>> {
        self.count(wanted).await.at(self.0.place())
    }

    async fn placer(&self) -> Result<Option<Placer>> {
        let Some(table) = self.0.committer().catalog.load().await.at(self.0.place())? else { return Ok(None) };
        self.0.compare(&table.metadata, None).and_then(|mapping| placer(&table.metadata, mapping)).at(self.0.place())
    }
}
