//! Which row of a table has each key, as of one snapshot.
//!
//! To catch up, it reads the deltas that have been committed since. A partition is read anew when it has another base,
//! since an overwrite or a rebalancing compaction gives rows other ids, or when it has lost folders, as by a truncate.
//! A catch-up that fails or is cancelled leaves nothing that the next one does not put right.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::BinaryArray;
use arrow::datatypes::FieldRef;
use indexmap::IndexMap;
use landfall_core::config::Size;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_formats::orc::{Events, RowId};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::bucket_file::{BucketFile, bucket_files};
use super::key::StoredKey;
use crate::concurrent::each;
use crate::hive::acid::folders::{Folder, Folders, Kind};
use crate::hive::acid::table::AcidTable;
use crate::hive::acid::warehouse::Warehouse;
use crate::hive::catalog::PARTITIONS_PER_CALL;
use crate::hive::metastore::{Ids, Snapshot, TableName};
use crate::hive::partition_name::name_of;
use crate::mirror::KeyIndex;
use crate::store::Store;

/// Those of a sink's tables. A process's workers share them.
#[derive(Default)]
pub struct Indexes(std::sync::Mutex<BTreeMap<TableName, Arc<Mutex<RowIndex>>>>);

impl Indexes {
    pub(super) fn of(&self, table: &TableName, limit: Size) -> Arc<Mutex<RowIndex>> {
        lock(&self.0).entry(table.clone()).or_insert_with(|| Arc::new(Mutex::new(RowIndex::new(limit)))).clone()
    }
}

/// A row's partition and id, in 16 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    partition: u32,
    write_id: u32,
    bucket: i32,
    row: u32,
}

impl Place {
    fn new(partition: usize, RowId { write_id, bucket, row }: RowId) -> Result<Self> {
        let short = |number: i64| {
            u32::try_from(number)
                .map_err(|_| Error::setup(format_args!("a row's id holds {number}, which is too large")))
        };
        Ok(Self { partition: partition as u32, write_id: short(write_id)?, bucket, row: short(row)? })
    }

    /// For [`RowIndex::partition`].
    pub fn partition(self) -> usize {
        self.partition as usize
    }

    pub fn id(self) -> RowId {
        RowId { write_id: self.write_id.into(), bucket: self.bucket, row: self.row.into() }
    }
}

/// A table without partitions counts as one, whose name is empty.
#[derive(Clone, Default)]
pub struct Partition {
    values: Vec<String>,
    /// A path.
    pub location: String,
    pub folders: Folders,
}

pub struct RowIndex {
    limit: Size,
    keys: KeyIndex<Place>,
    /// By name, and never removed, since places hold their indices. `None` if `keys` may have any of its rows, or none.
    partitions: IndexMap<String, Option<Partition>>,
    /// The writes whose rows it has in the other partitions.
    seen: Ids,
    table: Option<Arc<AcidTable>>,
    is_loaded: bool,
}

/// One file to read, and whether its partition is read whole.
struct Task<'a> {
    path: String,
    kind: Kind,
    number: usize,
    partition: &'a Partition,
    is_whole: bool,
}

impl RowIndex {
    fn new(limit: Size) -> Self {
        let (keys, partitions) = (KeyIndex::new(limit), IndexMap::new());
        Self { limit, keys, partitions, seen: Ids::default(), table: None, is_loaded: false }
    }

    /// Whether its last catch-up came to an end.
    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    pub fn keys(&self) -> usize {
        self.keys.keys()
    }

    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = Place> + use<'_> {
        self.keys.find(key)
    }

    pub fn find_all(&self, keys: &BinaryArray, places: &mut Vec<Place>) {
        self.keys.find_all(keys.iter().flatten(), places);
    }

    /// That of a place, with its name.
    pub fn partition(&self, number: usize) -> Result<(&str, &Partition)> {
        let found = self.partitions.get_index(number).and_then(|(name, known)| Some((name.as_str(), known.as_ref()?)));
        found.ok_or_else(|| Error::halt("internal error: a row is in a partition that the index does not know"))
    }

    /// `txn` has held a lock on the table since before the snapshot, which is later than any that it was given before.
    pub async fn catch_up(
        &mut self,
        warehouse: &Warehouse,
        table: &Arc<AcidTable>,
        key: &StoredKey,
        txn: i64,
        snapshot: &Snapshot,
    ) -> Result<()> {
        if !self.table.as_ref().is_some_and(|own| own.is_same_table(table)) {
            *self = Self { table: Some(table.clone()), ..Self::new(self.limit) };
        }
        let (began, found) = (Instant::now(), survey(warehouse, table, snapshot).await?);
        // Only while it is open does the cleaner leave the snapshot's folders alone.
        warehouse.metastore.heartbeat(txn).await?;
        let was_loaded = std::mem::take(&mut self.is_loaded);
        self.forget_outdated(&found);

        let (store, mut folders): (&dyn Store, _) = (warehouse.files.as_ref(), Vec::new());
        for (name, partition) in &found {
            let entry = self.partitions.entry(name.clone());
            let (number, is_whole) = (entry.index(), entry.or_default().is_none());
            let Folders { base, deltas, delete_deltas, .. } = &partition.folders;
            let is_new =
                |delta: &&Folder| is_whole || snapshot.writes.has_commit_since(&self.seen, delta.first..=delta.last);
            let new = base.iter().filter(|_| is_whole).chain(deltas.iter().chain(delete_deltas).filter(is_new));
            folders.extend(new.map(|folder| (folder, number, partition, is_whole)));
        }
        let tasks = each(folders, async |(folder, number, partition, is_whole)| {
            let paths = bucket_files(store, &partition.location, folder).await?.into_iter();
            Ok(Vec::from_iter(paths.map(|path| Task { path, kind: folder.kind, number, partition, is_whole })))
        });
        let (deletes, inserts): (Vec<_>, Vec<_>) =
            tasks.await?.into_iter().flatten().partition(|task| task.kind == Kind::DeleteDelta);
        let loader = Loader { keys: RefCell::new(&mut self.keys), key, seen: &self.seen, now: &snapshot.writes };
        each(&deletes, async |task| loader.read(store, task, &[]).await).await?;
        each(&inserts, async |task| loader.read(store, task, &key.columns).await).await?;

        if inserts.iter().any(|task| task.is_whole && (task.kind == Kind::Base || !was_loaded)) {
            let (place, seconds) = (warehouse.catalog.place(), began.elapsed().as_secs_f64());
            tracing::info!("{place}: its index has {} keys, after {seconds:.1} s of reading", self.keys.keys());
        }
        self.keys.settle();
        for (name, known) in &mut self.partitions {
            *known = Some(found.get(name).cloned().unwrap_or_default());
        }
        (self.seen, self.is_loaded) = (snapshot.writes.clone(), true);
        Ok(())
    }

    /// Forgets the rows of each partition that has not merely got more deltas.
    fn forget_outdated(&mut self, found: &BTreeMap<String, Partition>) {
        let mut outdated = BTreeSet::new();
        for (number, (name, known)) in self.partitions.iter_mut().enumerate() {
            let is_continued = known.as_ref().is_some_and(|known| match found.get(name) {
                Some(now) => now.location == known.location && now.folders.continues(&known.folders),
                None => known.location.is_empty(),
            });
            if !is_continued {
                *known = None;
                outdated.insert(number);
            }
        }
        if outdated.len() == self.partitions.len() {
            self.keys = KeyIndex::new(self.limit);
        } else if !outdated.is_empty() {
            self.keys.retain(|place| !outdated.contains(&place.partition()));
        }
    }
}

struct Loader<'a> {
    keys: RefCell<&'a mut KeyIndex<Place>>,
    key: &'a StoredKey,
    seen: &'a Ids,
    now: &'a Ids,
}

impl Loader<'_> {
    async fn read(&self, store: &dyn Store, task: &Task<'_>, columns: &[FieldRef]) -> Result<()> {
        let Some(file) = BucketFile::open(store, &task.path).await? else { return Ok(()) };
        for stripe in 0..file.reader.stripes() {
            file.scan(stripe, columns, |events| self.add(task, events).map(|()| true)).await?;
        }
        Ok(())
    }

    fn add(&self, task: &Task<'_>, Events { ids, written_by, inserts, columns }: Events) -> Result<()> {
        let counts = |write_id: i64| {
            task.kind == Kind::Base
                || (self.now.is_committed(write_id) && (task.is_whole || !self.seen.is_committed(write_id)))
        };
        let (rows, mut keys) = ((0..ids.len()).filter(|&row| counts(written_by[row])), self.keys.borrow_mut());
        if task.kind == Kind::DeleteDelta {
            for row in rows {
                keys.delete(Place::new(task.number, ids[row])?);
            }
        } else {
            let bytes = self.key.bytes(&columns, &task.partition.values, ids.len())?;
            let rows = rows.filter(|&row| inserts.as_ref().is_none_or(|inserts| inserts.is_valid(row)));
            let rows = rows.map(|row| Ok((bytes.value(row), Place::new(task.number, ids[row])?)));
            keys.insert_all(rows.collect::<Result<Vec<_>>>()?.into_iter());
        }
        keys.check_memory()
    }
}

/// The table's partitions, by name.
async fn survey(warehouse: &Warehouse, table: &AcidTable, snapshot: &Snapshot) -> Result<BTreeMap<String, Partition>> {
    let Warehouse { metastore, files, name, .. } = warehouse;
    let mut places = Vec::new();
    if table.partitioning.is_none() {
        places.push((Vec::new(), table.location.clone()));
    } else {
        for names in metastore.partition_names(name).await?.chunks(PARTITIONS_PER_CALL) {
            for partition in metastore.partitions(name, names).await? {
                places.push((partition.values, files.path_of(&partition.location)?));
            }
        }
    }
    let found = each(places, async |(values, location)| {
        let folders = Folders::choose(files.as_ref(), &location, snapshot).await?;
        if let Some(original) = folders.originals.first() {
            return Err(Error::setup(format_args!(
                "{location}/{original} is from before the table was transactional, so its rows have no ids yet; run a \
                 major compaction, which gives them some"
            )));
        }
        Ok((name_of(&table.table.partition_keys, &values), Partition { values, location, folders }))
    });
    Ok(found.await?.into_iter().collect())
}
