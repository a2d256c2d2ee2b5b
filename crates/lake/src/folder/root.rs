//! A sink's root folder: naming and publishing its files, and putting it right after an owner has died.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use landfall_api::Client;
use landfall_api::claims::{Claim, Owner, Trust};
use landfall_api::kafka::{Kafka, Subscription};
use landfall_api::sink::Identity;
use landfall_core::clock;
use landfall_core::error::{Error, Result};
use landfall_core::record::Positions;
use landfall_core::sync::lock;
use landfall_core::token::checksum;

use super::hive_table::Tables;
use super::ledger::{Ledger, LedgerState, ListedFile, owner_of_staged, staged_name};
use super::settings::FolderSettings;
use crate::concurrent::each;
use crate::hive::metastore::Metastore;
use crate::store::{Renamed, Store};

const CHUNK: u64 = 4 << 20;
/// Holds a folder for each sink that writes here, with its ledger and its staged files.
pub const HIDDEN: &str = "_landfall";

/// Only the store is always needed.
pub struct Servers {
    pub store: Client<dyn Store>,
    pub metastore: Client<dyn Metastore>,
    /// Tells `success_file` where the partitions end.
    pub kafka: Client<dyn Kafka>,
}

pub struct Folder {
    pub store: Arc<dyn Store>,
    pub kafka: Arc<dyn Kafka>,
    pub tables: Option<Tables>,
    pub settings: Arc<FolderSettings>,
    pub ledger: Ledger,
    pub identity: Identity,
    /// Each open writer holds a clone.
    pub writers: Arc<()>,
    /// If the sink has a ledger for each topic and type: what the paths of their folders start with.
    pub parts_stem: Option<String>,
    default_prefix: Option<String>,
    /// Keeps the names apart where the sink has several ledgers.
    tag: String,
    staging: String,
    /// Each topic is released only once, or two processes that read different ones would depose each other for ever.
    released: Mutex<BTreeSet<String>>,
}

impl Folder {
    pub fn new(
        servers: &Servers,
        settings: Arc<FolderSettings>,
        identity @ Identity { pipeline, sink, part }: &Identity,
    ) -> Result<Self> {
        // A topic's name can be too long for a folder's.
        let tag = part.as_ref().map(|part| (part.source(), checksum(&part.source())));
        let own = tag.as_ref().map(|(source, checksum)| format!("@{source:.100}-{checksum:08x}")).unwrap_or_default();
        let (store, hidden) =
            (servers.store.clone()?, format!("{}/{HIDDEN}/{pipeline}.{sink}{own}", settings.layout.root));
        let tables = match &settings.table {
            Some(plan) => Some(Tables::new(plan.clone(), servers.metastore.clone()?, store.clone())),
            None => None,
        };
        Ok(Self {
            ledger: Ledger::new(store.clone(), format!("{hidden}/ledger")),
            identity: identity.clone(),
            writers: Arc::default(),
            parts_stem: part.is_some().then(|| format!("{}/{HIDDEN}/{pipeline}.{sink}@", settings.layout.root)),
            default_prefix: settings.config.prefix.is_none().then(|| format!("{pipeline}-{sink}")),
            tag: tag.map(|(_, checksum)| format!("-{checksum:08x}")).unwrap_or_default(),
            staging: format!("{hidden}/staging"),
            released: Mutex::default(),
            kafka: servers.kafka.clone()?,
            store,
            tables,
            settings,
        })
    }

    /// Another part of the sink, whose ledger is in `hidden`. It serves only to finish files, whose columns it does not know.
    pub fn sibling(&self, hidden: &str) -> Self {
        Self {
            store: self.store.clone(),
            kafka: self.kafka.clone(),
            tables: None,
            settings: self.settings.clone(),
            ledger: Ledger::new(self.store.clone(), format!("{hidden}/ledger")),
            identity: self.identity.clone(),
            writers: Arc::default(),
            parts_stem: None,
            default_prefix: None,
            tag: String::new(),
            staging: format!("{hidden}/staging"),
            released: Mutex::default(),
        }
    }

    /// The process's writers share `memory` evenly.
    pub fn memory_per_writer(&self) -> usize {
        self.settings.config.memory.0 as usize / (Arc::strong_count(&self.writers) - 1).max(1)
    }

    /// The sink in another run: a replay, a backfill, or the pipeline beside one of those. It is as a `sibling`.
    pub fn of_run(&self, run: &str) -> Self {
        self.sibling(&format!("{}/{HIDDEN}/{run}.{}", self.settings.layout.root, self.identity.sink))
    }

    /// A file is stored as the folder that it was created in says.
    pub async fn check_writable(&self) -> Result<()> {
        self.store.check_writable(&self.staging, self.settings.config.sync.is_some()).await?;
        self.ledger.check().await
    }

    /// A line for each.
    pub async fn describe_servers(&self) -> Result<String> {
        let store = self.store.describe(&self.staging).await?;
        let Some(tables) = &self.tables else { return Ok(store) };
        Ok(format!("{store}\n{}", tables.describe_metastore().await?))
    }

    /// Storm's shape. The ledger gives each owner its own `task`, so names never collide.
    pub fn new_name(&self, folder: &str, prefix: &str, task: u64, number: u64) -> String {
        let prefix = self.default_prefix.as_deref().unwrap_or(prefix);
        format!("{folder}/{prefix}{}-{task}-{number}-{}{}", self.tag, clock::now(), self.settings.config.extension())
    }

    pub fn staged_path(&self, staged: &str) -> String {
        format!("{}/{staged}", self.staging)
    }

    pub async fn staged_names(&self) -> Result<Vec<String>> {
        self.store.list(&self.staging).await
    }

    /// Of a file or a folder below the root.
    pub fn final_path(&self, name: &str) -> String {
        format!("{}{name}", self.settings.layout.root)
    }

    /// The topics that still have owners, but were deleted or are no longer subscribed to. No one will claim those.
    pub async fn forsaken_topics(&self, claim: &Claim, subscriptions: &[Subscription]) -> Result<BTreeSet<String>> {
        let state = self.ledger.read().await?;
        let mut topics: BTreeSet<&str> = state.claims.owned_topics().collect();
        claim.copy.keys().for_each(|partition| _ = topics.remove(&*partition.topic));
        topics.retain(|topic| !lock(&self.released).contains(*topic));
        for subscription in subscriptions {
            if topics.iter().any(|topic| subscription.includes(topic)) {
                let read = self.kafka.topics(subscription).await?;
                topics.retain(|topic| !read.0.contains_key(*topic));
            }
        }
        Ok(topics.into_iter().map(str::to_owned).collect())
    }

    /// Claims the partitions, and finishes the files of those that this deposes, and of the owners of `forsaken` topics.
    /// They stay listed, under the new owner, until they are settled. Returns its task number and the positions.
    pub async fn take_over(&self, claim: &Claim, forsaken: BTreeSet<String>) -> Result<(u64, Positions)> {
        let (task, positions, inherited) = self
            .ledger
            .update(|state| {
                forsaken.iter().for_each(|topic| state.claims.release(topic));
                let positions = state.claims.claim(claim)?;
                if claim.trust == Trust::Claim {
                    state.completion.event_times.retain(|partition, _| !positions.contains_key(partition));
                }
                for file in state.files.iter_mut().filter(|file| !state.claims.is_live(&file.owner)) {
                    file.owner = claim.owner.clone();
                }
                let inherited: Vec<ListedFile> =
                    state.files.iter().filter(|file| file.owner == claim.owner).cloned().collect();
                Ok((state.next_task(), positions, inherited))
            })
            .await?;
        lock(&self.released).extend(forsaken);
        self.check_readers(inherited.iter().filter(|file| file.length > 0 && !file.folder().is_empty())).await?;
        each(&inherited, async |file| self.finish(file).await).await?;
        self.sweep().await?;
        self.settle(&claim.owner, &inherited).await?;
        Ok((task, positions))
    }

    /// Fails if the Hive table, or a partition that exists, would misread the files.
    pub async fn check_readers(&self, files: impl Iterator<Item = &ListedFile>) -> Result<()> {
        let Some(tables) = &self.tables else { return Ok(()) };
        tables.check_readers(files).await
    }

    pub async fn register(&self, files: &[ListedFile]) -> Result<()> {
        let Some(tables) = &self.tables else { return Ok(()) };
        tables.register(files).await
    }

    /// Tells Hive of an owner's files, which are all finished, and then takes them off the ledger: `_SUCCESS` waits for
    /// that, and a successor would make their folders again. Files in the root can wait for the next commit.
    pub async fn settle(&self, owner: &Owner, files: &[ListedFile]) -> Result<()> {
        if let Some(tables) = &self.tables {
            tables.announce(files).await?;
        }
        if files.iter().all(|file| file.folder().is_empty()) {
            return Ok(());
        }
        let unlist = |state: &mut LedgerState| {
            state.unlist(owner, files);
            Ok(())
        };
        self.ledger.update(unlist).await
    }

    pub async fn publish_all(&self, files: &[ListedFile]) -> Result<Vec<Renamed>> {
        each(files, async |file| self.publish(file).await).await
    }

    /// Gives a listed file its final name. It is no error if someone else has done so.
    async fn publish(&self, file: &ListedFile) -> Result<Renamed> {
        if !file.folder().is_empty() {
            self.store.make_folder(&self.final_path(file.folder())).await?;
        }
        let target = self.final_path(&file.name);
        match self.store.publish(&self.staged_path(&file.staged), &target).await? {
            Renamed::TargetExists => Err(Error::outage(format_args!("{target} is in the way; move it"))),
            renamed => Ok(renamed),
        }
    }

    /// Leaves the file closed, under its final name and at its committed length. Each step may be
    /// repeated, also by a zombie, since the committed bytes never change.
    pub async fn finish(&self, file: &ListedFile) -> Result<()> {
        let path = self.final_path(&file.name);
        if file.length == 0 {
            // In this order, so that a zombie's rename cannot slip between.
            self.store.delete(&self.staged_path(&file.staged)).await?;
            return self.store.delete(&path).await;
        }
        self.publish(file).await?;
        // Only in a file system can a published file still have a writer.
        let (may_grow, length) = match self.store.file_system() {
            Some(files) => (files.has_unstoppable_writer(&path).await?, files.recover(&path).await?),
            None => (false, self.store.length(&path).await?),
        };
        match length {
            Some(length) if length < file.length => Err(Error::halt(format_args!(
                "{path} has {length} bytes, but {} were committed, so the store has lost data. Move the file away to go on \
                 without it, and use `landfall offsets set` to write its records again",
                file.length
            ))),
            Some(length) if length > file.length || may_grow => self.cut(file, &path).await,
            // Users may move finished files away.
            _ => Ok(()),
        }
    }

    /// The committed bytes are copied over the file. HDFS's client has no truncate, and on a disk a zombie could write on.
    async fn cut(&self, file: &ListedFile, path: &str) -> Result<()> {
        tracing::info!("cutting {path} back to its last commit, at {} bytes", file.length);
        let copy_path = self.staged_path(&staged_name(&file.owner, format_args!("cut-{}", file.staged)));
        let mut copy = self.store.create(&copy_path).await?;
        for start in (0..file.length).step_by(CHUNK as usize) {
            let end = file.length.min(start + CHUNK);
            let chunk = self.store.read(path, start..end).await?.filter(|chunk| chunk.len() as u64 == end - start);
            copy.write(chunk.ok_or_else(|| Error::outage(format_args!("{path} changed while it was being cut")))?)
                .await?;
        }
        copy.close(&copy_path).await?;
        self.store.replace(&copy_path, path).await
    }

    /// Deletes the staged files that deposed owners never committed.
    pub async fn sweep(&self) -> Result<()> {
        // Listed before the owners are read, so that whatever is listed has an owner that has claimed.
        let staged = self.staged_names().await?;
        if !staged.is_empty() {
            let LedgerState { claims, files, .. } = self.ledger.read().await?;
            let listed: HashSet<&String> = files.iter().map(|file| &file.staged).collect();
            let dead = staged.iter().filter(|name| !claims.is_live(&owner_of_staged(name)) && !listed.contains(name));
            each(dead, async |name| self.store.delete(&self.staged_path(name)).await).await?;
        }
        self.ledger.sweep().await
    }
}
