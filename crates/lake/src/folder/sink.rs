//! Plans the sink, prepares its rows, and opens it.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use async_trait::async_trait;
use landfall_api::access::Access;
use landfall_api::claims::Claim;
use landfall_api::dead_letters::{DeadLetters, LetterStorage};
use landfall_api::kafka::Kafka;
use landfall_api::rights::Rights;
use landfall_api::sink::{ConsumerGroup, Counted, Guarantee, Identity, Input, Placer, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_api::{Client, Limits};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Positions, Reads, Rows};
use landfall_expr::Selection;

use super::config::{Config, DeadLetterConfig, InBucket, OnDisk};
use super::dead_letters::LetterFolder;
use super::destination::Destination;
use super::forsaken::OtherParts;
use super::hive_table::Tables;
use super::layout::Routed;
use super::root::{Folder, Servers};
use super::rotation::FileNamer;
use super::row_count;
use super::settings::FolderSettings;
use super::success::{self, SuccessWriter};
use super::writer::FileWriter;
use crate::hive::metastore::Metastore;
use crate::hive::rights::TableResource;
use crate::store::{FolderResource, Stores, need_folder};

/// What a folder of rows or of dead letters may need, wherever it is.
#[derive(Clone)]
pub struct FolderClients {
    pub stores: Stores,
    pub metastore: Client<dyn Metastore>,
    pub kafka: Client<dyn Kafka>,
}

impl Config {
    pub fn plan(self, input: &Input<'_>, clients: FolderClients) -> Result<Box<dyn SinkPlan>> {
        let selection = input.selection()?;
        let settings = Arc::new(FolderSettings::new(self, input.schema, selection.schema().clone(), input.limits)?);
        Ok(Box::new(FolderPlan::new(settings, Some(selection), clients)))
    }

    fn plan_letters(self, clients: FolderClients) -> Result<DeadLetters> {
        let no_fields = Arc::new(Schema::empty());
        let settings = Arc::new(FolderSettings::new(self, &no_fields, no_fields.clone(), Limits::default())?);
        let sink = FolderPlan::new(settings, None, clients);
        let files = LetterFolder { store: sink.servers.store.clone(), path: sink.settings.layout.root.clone() };
        Ok(DeadLetters { sink: Arc::new(sink), storage: LetterStorage::Files(Box::new(files)) })
    }
}

impl OnDisk<Config> {
    pub fn plan(self, input: &Input<'_>, clients: FolderClients) -> Result<Box<dyn SinkPlan>> {
        let Self(mut config) = self;
        config.destination = Destination::local(&mut config.path)?;
        config.plan(input, clients)
    }
}

impl InBucket<Config> {
    pub fn plan(self, input: &Input<'_>, clients: FolderClients) -> Result<Box<dyn SinkPlan>> {
        let Self((key, mut config)) = self;
        config.destination = Destination::s3(key.bucket, &mut config.path)?;
        config.plan(input, clients)
    }
}

impl DeadLetterConfig {
    pub fn plan(self, clients: FolderClients) -> Result<DeadLetters> {
        Config::of_letters(self, Destination::Hdfs)?.plan_letters(clients)
    }
}

impl OnDisk<DeadLetterConfig> {
    pub fn plan(self, clients: FolderClients) -> Result<DeadLetters> {
        let Self(mut letters) = self;
        let destination = Destination::local(&mut letters.path)?;
        Config::of_letters(letters, destination)?.plan_letters(clients)
    }
}

impl InBucket<DeadLetterConfig> {
    pub fn plan(self, clients: FolderClients) -> Result<DeadLetters> {
        let Self((key, mut letters)) = self;
        let destination = Destination::s3(key.bucket, &mut letters.path)?;
        Config::of_letters(letters, destination)?.plan_letters(clients)
    }
}

struct FolderPlan {
    settings: Arc<FolderSettings>,
    /// `None` for dead letters.
    selection: Option<Selection>,
    stores: Stores,
    servers: Servers,
}

impl FolderPlan {
    fn new(settings: Arc<FolderSettings>, selection: Option<Selection>, clients: FolderClients) -> Self {
        let FolderClients { stores, metastore, kafka } = clients;
        let servers = Servers { store: settings.config.destination.store(&stores), metastore, kafka };
        Self { settings, selection, stores, servers }
    }
}

impl SinkPlan for FolderPlan {
    fn describe(&self) -> String {
        let config = &self.settings.config;
        let (path, prefix) = (config.path.trim_end_matches('/'), config.prefix.as_deref().unwrap_or_default());
        let table = config.hive_table.as_ref().map(|table| format!(", as Hive {table}"));
        format!("{}/{prefix}*{}{}", config.destination.describe(path), config.extension(), table.unwrap_or_default())
    }

    fn output(&self) -> Option<String> {
        let config = &self.settings.config;
        let (path, prefix) = (config.path.trim_end_matches('/'), config.prefix.as_deref().unwrap_or_default());
        let place = match config.destination {
            Destination::Hdfs => format!("hdfs {path}"),
            _ => config.destination.location(path),
        };
        Some(format!("{place}/{prefix}*{}", config.extension()))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::OwnStore
    }

    fn folder(&self) -> Option<&str> {
        Some(&self.settings.location)
    }

    fn watermark_key(&self) -> Option<&'static str> {
        self.settings.config.success_file.as_ref().map(|_| "success_file")
    }

    fn reads(&self) -> Reads {
        self.selection.as_ref().map_or(Reads::All, |selection| selection.reads().and(&self.settings.layout.reads()))
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let FolderSettings { config, layout, table, .. } = self.settings.as_ref();
        let Some(selection) = &self.selection else { return Ok(rows.clone()) };
        let (selected, input) = selection.apply_beside(rows, account)?;
        let prepared = layout.attach(&input, selected, account, |route| table.as_ref()?.fault(route))?;
        match table {
            Some(table) => table.screen(prepared, account),
            None => config.format.screen(prepared, account),
        }
    }

    /// With each row's folder in front, if there are several.
    fn preview(&self, prepared: &Rows) -> Result<Rows> {
        let FolderSettings { config, layout, table, .. } = self.settings.as_ref();
        let routed = Routed::of(prepared)?;
        let shown = match table {
            // A table that exists may hold what a new one could not.
            Some(_) => config.format.in_new_table()?.preview(&routed.rows).unwrap_or_else(|_| routed.rows.clone()),
            None => config.format.preview(&routed.rows)?,
        };
        if layout.folder.constant().is_some() {
            return Ok(shown);
        }
        let folders = (0..shown.len()).map(|row| format!("{}{}", layout.root, layout.route(&routed, row).folder));
        let folders: ArrayRef = Arc::new(StringArray::from_iter_values(folders));
        let field = Arc::new(Field::new("_folder", DataType::Utf8, false));
        let schema = Schema::new([&[field], &shown.columns.schema_ref().fields()[..]].concat());
        shown.with_columns(Arc::new(schema), [&[folders], shown.columns.columns()].concat())
    }

    fn list_rights(&self, _: &Identity, rights: &mut Rights) {
        let FolderSettings { config, layout, table, .. } = self.settings.as_ref();
        match config.destination {
            Destination::Hdfs => {
                need_folder(rights, FolderResource { store: self.servers.store.clone(), path: layout.root.clone() });
            }
            _ => self.stores.need_folder(rights, &self.settings.location),
        }
        if table.is_some() {
            let name = layout.table.wildcard().to_lowercase();
            let name = if name.contains('.') { name } else { format!("default.{name}") };
            let accesses = [Access::Select, Access::Alter].into_iter().chain(config.create.then_some(Access::Create));
            rights.need(TableResource { metastore: self.servers.metastore.clone(), name }, accesses);
        }
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        Ok(Box::new(FolderSink(Arc::new(Folder::new(&self.servers, self.settings.clone(), &identity)?))))
    }
}

struct FolderSink(Arc<Folder>);

impl FolderSink {
    /// The name and location of `hive_table`, unless they depend on the rows.
    fn fixed_table(&self) -> Option<(&Tables, &str, String)> {
        let (tables, layout) = (self.0.tables.as_ref()?, &self.0.settings.layout);
        Some((tables, layout.table.constant()?, tables.plan.location(&layout.folder.outline())))
    }
}

#[async_trait(?Send)]
impl Sink for FolderSink {
    async fn probe(&self) -> Result<String> {
        self.0.check_writable().await?;
        let ledger = if self.stored().await?.is_empty() { "nothing written yet" } else { "its ledger is readable" };
        let table = match self.fixed_table() {
            Some((tables, name, location)) => format!("; {}", tables.probe(name, &location).await?),
            None => String::new(),
        };
        Ok(format!("{ledger}{table}\n{}", self.0.describe_servers().await?))
    }

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        let forsaken = self.0.forsaken_topics(claim, group.all_subscriptions()).await?;
        let (task, positions) = self.0.take_over(claim, forsaken).await?;
        if let Some((tables, name, location)) = self.fixed_table() {
            tables.files(name, &location).await?.map_err(Error::setup)?;
        }
        let others = OtherParts::of(&self.0, group.all_subscriptions());
        if let Some(others) = &others {
            others.finish_forsaken().await;
        }
        let success = SuccessWriter::new(&self.0, &claim.owner, group.subscription());
        let namer =
            Rc::new(FileNamer { folder: self.0.clone(), owner: claim.owner.clone(), task, files_made: 0.into() });
        Ok((Box::new(FileWriter::new(namer, success, others, positions.clone())), positions))
    }

    async fn place(&self, claim: &Claim) -> Result<()> {
        self.0.take_over(claim, BTreeSet::new()).await.map(drop)
    }

    async fn stored(&self) -> Result<Positions> {
        Ok(self.0.ledger.read().await?.claims.positions())
    }

    async fn count_places(&self, other_runs: &[String], wanted: Option<&BTreeSet<String>>) -> Result<Option<Counted>> {
        row_count::take(&self.0, other_runs, wanted).await.map(Some)
    }

    async fn placer(&self) -> Result<Option<Placer>> {
        Ok(row_count::placer(&self.0))
    }

    async fn finish_backfill(&self) -> Result<()> {
        success::restore(&self.0).await
    }
}
