//! The Hive metastore as a catalog: a table's parameter points to its metadata file.
//!
//! A metastore that does not compare that parameter itself carries out an alter however late it comes. So whoever deposes
//! a writer deletes the file that its alter would point to. No engine can then build on that version, and the next
//! landfall to find the pointer dangling puts it back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use flate2::read::MultiGzDecoder;
use futures::future::LocalBoxFuture;
use landfall_api::versioned::to_json;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_core::{clock, token};
use tokio::time::sleep;

use super::contract::{Catalog, NewTable, Table};
use crate::hive::catalog::plain;
use crate::hive::metastore::{self, Column, Metastore, Storage, Swap, Swapped, TableName, with_lock};
use crate::iceberg::files::{Files, Folders, dashed, file_name, table_tag, tag_of_metadata, version_of_metadata};
use crate::iceberg::spec::{Field, Metadata, Nesting, Primitive, Schema, Type, Update};

const POINTER: &str = "metadata_location";
/// By then, the commits that were under way when the pointer was lost have failed, and have deleted their files.
const SETTLING_TIME: Duration = Duration::from_secs(5);

pub struct HiveCatalog {
    metastore: Arc<dyn Metastore>,
    files: Files,
    name: TableName,
    latest: Mutex<Option<Arc<Table>>>,
    /// Whether an alter may be on its way for a version that the next commit replaces.
    must_fence: AtomicBool,
    /// The transaction that holds the table's lock, while `exclusively` lasts.
    turn: Mutex<Weak<i64>>,
}

impl HiveCatalog {
    pub fn new(metastore: Arc<dyn Metastore>, files: Files, name: TableName) -> Self {
        Self {
            metastore,
            files,
            name,
            latest: Mutex::default(),
            must_fence: AtomicBool::new(false),
            turn: Mutex::default(),
        }
    }

    async fn pointer(&self) -> Result<Option<String>> {
        let Some(table) = self.metastore.table(&self.name).await? else { return Ok(None) };
        let pointer = table.parameters.get(POINTER).filter(|_| table.has_parameter("table_type", "ICEBERG"));
        let refusal = || {
            Error::setup(
                "it is no Iceberg table of the metastore's; name another `table`, or write it with a `hive` sink",
            )
        };
        pointer.cloned().map(Some).ok_or_else(refusal)
    }

    async fn read(&self, pointer: &str) -> Result<Option<Metadata>> {
        let Some(stored) = self.files.find(pointer).await? else { return Ok(None) };
        if !pointer.ends_with(".gz.metadata.json") && !pointer.ends_with(".gz") {
            return Metadata::parse(&stored).map(Some);
        }
        let mut json = Vec::new();
        MultiGzDecoder::new(&stored[..]).read_to_end(&mut json).map_err(|error| Error::setup(error).at(pointer))?;
        Metadata::parse(&json).map(Some)
    }

    async fn swap(&self, swap: Swap<'_>) -> Result<Swapped> {
        let turn = lock(&self.turn).upgrade().map(|turn| *turn);
        self.metastore.swap(&self.name, &Swap { turn, ..swap }).await
    }

    fn remember(&self, metadata: Metadata, pointer: String) -> Arc<Table> {
        lock(&self.latest).insert(Arc::new(Table { metadata, pointer })).clone()
    }

    /// Points to the latest version again, after a deposed writer's alter has come through.
    async fn mend(&self, dangling: &str) -> Result<()> {
        let (folder, name) = dangling.rsplit_once('/').unwrap_or_default();
        let missing = |more: &str| Error::setup(format_args!("its metadata file {dangling} is missing{more}"));
        let Some(tag) = tag_of_metadata(name) else { return Err(missing("")) };
        sleep(SETTLING_TIME).await;
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for name in self.files.list(folder).await? {
            versions.entry(version_of_metadata(&name)).or_default().push(format!("{folder}/{name}"));
        }
        for (_, pointers) in versions.range(version_of_metadata(name)..).rev() {
            let mut found = Vec::new();
            for pointer in pointers {
                let metadata = self.read(pointer).await?.filter(|metadata| table_tag(&metadata.table_uuid) == tag);
                found.extend(metadata.map(|metadata| (pointer.as_str(), metadata)));
            }
            match &found[..] {
                [] => {}
                [(pointer, metadata)] => {
                    tracing::warn!(
                        "{}: a deposed writer's commit came late, so it is pointed to {pointer} again",
                        self.name
                    );
                    return self.swap(swap(dangling, pointer, metadata, Vec::new())).await.map(drop);
                }
                _ => {
                    return Err(missing(&format!(
                        "; set its `{POINTER}` to whichever was committed of {}",
                        pointers.join(" and ")
                    )));
                }
            }
        }
        Err(missing(""))
    }
}

#[async_trait(?Send)]
impl Catalog for HiveCatalog {
    async fn describe(&self) -> Result<String> {
        Ok(format!("Hive metastore: {}", self.metastore.describe().await?))
    }

    async fn load(&self) -> Result<Option<Arc<Table>>> {
        let mut vanished = None;
        loop {
            let Some(pointer) = self.pointer().await? else { return Ok(None) };
            if let Some(table) = lock(&self.latest).clone().filter(|table| table.pointer == pointer) {
                return Ok(Some(table));
            }
            match self.read(&pointer).await? {
                Some(metadata) => return Ok(Some(self.remember(metadata, pointer))),
                None if vanished.as_ref() == Some(&pointer) => self.mend(&pointer).await?,
                None => vanished = Some(pointer),
            }
        }
    }

    async fn default_location(&self) -> Result<Option<String>> {
        let TableName { database, name } = &self.name;
        let missing = || Error::setup(format_args!("there is no database `{database}`; create it in Hive first"));
        let folder = self.metastore.database_location(database).await?.ok_or_else(missing)?;
        Ok(Some(format!("{}/{name}", folder.trim_end_matches('/'))))
    }

    async fn create(&self, table: &NewTable) -> Result<()> {
        let usual = self.default_location().await?;
        let (uuid, location) = (dashed(&token::fresh()), table.location.clone().or(usual).unwrap_or_default());
        let mut metadata =
            Metadata::new(uuid.clone(), location.clone(), table.schema.clone(), table.spec.clone(), clock::now());
        metadata.properties.clone_from(&table.properties);
        let pointer = Folders::of(&metadata).metadata_file(0);
        self.files.write(&pointer, to_json(&metadata)?.into()).await?;

        let mut parameters =
            vec![("EXTERNAL", "TRUE"), ("table_type", "ICEBERG"), (POINTER, &pointer), ("uuid", &uuid)];
        let class = |name: &str| format!("org.apache.iceberg.mr.hive.HiveIceberg{name}");
        let handler = class("StorageHandler");
        // As in Java: a Hive without Iceberg's classes cannot even drop a table that names them.
        let storage = if metadata.property("engine.hive.enabled") == Some(true) {
            parameters.push(("storage_handler", &handler));
            Storage {
                input_format: class("InputFormat"),
                output_format: class("OutputFormat"),
                serde: class("SerDe"),
                ..Storage::default()
            }
        } else {
            let class = |name: &str| format!("org.apache.hadoop.mapred.File{name}Format");
            Storage { input_format: class("Input"), output_format: class("Output"), ..Storage::text() }
        };
        let listed = metastore::Table {
            location: Some(location),
            storage,
            columns: hive_columns(&table.schema, None),
            parameters: parameters.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            ..Default::default()
        };
        self.metastore.create_table(&self.name, &listed).await?;
        let is_other = |current: &Arc<Table>| current.metadata.table_uuid != uuid;
        self.files.delete(self.load().await?.filter(is_other).map(|_| &pointer)).await
    }

    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Arc<Table>>> {
        let new = base.metadata.updated(&base.pointer, updates, clock::now());
        let pointer =
            Folders::of(&new).metadata_file(version_of_metadata(&base.pointer).map_or(0, |version| version + 1));
        self.files.write(&pointer, to_json(&new)?.into()).await?;
        let columns = hive_columns(new.schema(), Some(base.metadata.schema()));
        // A swap that fails or is cancelled may have deposed a writer too, or be late itself.
        let had_to_fence = self.must_fence.swap(true, Ordering::Relaxed);
        let swapped = self.swap(swap(&base.pointer, &pointer, &new, columns)).await?;
        let must_fence = had_to_fence || swapped.has_deposed;
        self.must_fence.store(must_fence, Ordering::Relaxed);
        if !swapped.is_done {
            return self.files.delete([&pointer]).await.map(|()| None);
        }
        let table = self.remember(new, pointer);
        if must_fence {
            self.fence().await?;
            self.must_fence.store(false, Ordering::Relaxed);
        }
        if deletes_old_versions(&table.metadata) {
            let (old, kept) = (&base.metadata.metadata_log, table.metadata.metadata_log.len());
            let dropped = old[..(old.len() + 1).saturating_sub(kept)].iter().map(|entry| &entry.metadata_file);
            self.files.delete(dropped).await.unwrap_or_else(|error| tracing::debug!("{error}"));
        }
        Ok(Some(table))
    }

    async fn exclusively(&self, base: &Table, work: LocalBoxFuture<'_, ()>) -> Result<()> {
        if !takes_lock(&base.metadata) {
            work.await;
            return Ok(());
        }
        let in_turn = async |turn: i64, has_deposed: bool| {
            self.must_fence.fetch_or(has_deposed, Ordering::Relaxed);
            // It is gone with this future, however that ends.
            let turn = Arc::new(turn);
            *lock(&self.turn) = Arc::downgrade(&turn);
            work.await;
            Ok(())
        };
        with_lock(self.metastore.clone(), self.name.to_string(), in_turn).await
    }

    fn compares_properties(&self) -> bool {
        true
    }

    /// Deletes landfall's metadata files that have lost their race.
    async fn fence(&self) -> Result<()> {
        let Some(table) = self.load().await? else { return Ok(()) };
        let (folders, log) = (Folders::of(&table.metadata), &table.metadata.metadata_log);
        let committed = BTreeSet::from_iter(
            log.iter().map(|entry| &entry.metadata_file).chain([&table.pointer]).map(|path| file_name(path)),
        );
        // Of versions that have left the log, no one can tell which were committed.
        let oldest = log.first().map_or(&table.pointer, |entry| &entry.metadata_file);
        let oldest = version_of_metadata(oldest).filter(|_| !deletes_old_versions(&table.metadata));
        let judged = oldest..=version_of_metadata(&table.pointer);
        let mut lost = self.files.list(&folders.metadata).await?;
        lost.retain(|name| {
            folders.is_own_metadata(name)
                && judged.contains(&version_of_metadata(name))
                && !committed.contains(name.as_str())
        });
        self.files.discard(lost.iter().map(|name| format!("{}/{name}", folders.metadata))).await
    }
}

fn takes_lock(table: &Metadata) -> bool {
    table.property("engine.hive.lock-enabled") != Some(false)
}

fn deletes_old_versions(table: &Metadata) -> bool {
    table.property("write.metadata.delete-after-commit.enabled") == Some(true)
}

/// Java's writers copy more of the metadata into parameters. Those go, or they would be out of date.
fn swap<'a>(old: &'a str, new: &str, table: &Metadata, columns: Vec<Column>) -> Swap<'a> {
    let total = |name: &str| table.current_snapshot()?.summary.get(name).cloned();
    let set = [
        (POINTER, Some(new.to_owned())),
        ("previous_metadata_location", Some(old.to_owned())),
        ("current-snapshot-id", table.current_snapshot().map(|snapshot| snapshot.snapshot_id.to_string())),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
    ];
    let removed = [
        "COLUMN_STATS_ACCURATE",
        "current-schema",
        "current-snapshot-summary",
        "current-snapshot-timestamp-ms",
        "snapshot-count",
        "transient_lastDdlTime",
    ];
    let parameters = set.into_iter().chain(removed.map(|key| (key, None))).map(|(key, value)| (key.to_owned(), value));
    Swap {
        key: POINTER,
        expected: old,
        parameters: parameters.collect(),
        columns,
        takes_lock: takes_lock(table),
        turn: None,
    }
}

/// The metastore's copy of the columns that are not as in `old`. No reader of Iceberg goes by it.
fn hive_columns(schema: &Schema, old: Option<&Schema>) -> Vec<Column> {
    let changed = schema.fields.iter().filter(|field| old.is_none_or(|old| !old.fields.contains(field)));
    changed.map(|field| Column { name: field.name.to_lowercase(), hive_type: hive_type(field) }).collect()
}

fn hive_type(field: &Field) -> String {
    let inner = |spell: fn(&Field) -> String| Vec::from_iter(field.children().iter().map(spell)).join(",");
    match &field.kind {
        Type::Nested(Nesting::Struct, _) => {
            format!("struct<{}>", inner(|member| format!("{}:{}", plain(&member.name), hive_type(member))))
        }
        Type::Nested(Nesting::List, _) => format!("array<{}>", inner(hive_type)),
        Type::Nested(Nesting::Map, _) => format!("map<{}>", inner(hive_type)),
        Type::Primitive(Primitive::Long) => "bigint".to_owned(),
        Type::Primitive(Primitive::Time | Primitive::Uuid) => "string".to_owned(),
        Type::Primitive(Primitive::Timestamptz) => "timestamp".to_owned(),
        Type::Primitive(Primitive::Fixed(_)) => "binary".to_owned(),
        Type::Primitive(same) => same.to_string().replace(' ', ""),
    }
}
