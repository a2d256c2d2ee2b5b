//! Counts the rows that a reader of the table would see, whoever wrote them. A place is a partition.
//!
//! A full-ACID folder's rows are the events of its base and deltas, less those of its delete deltas, so footers are enough.

use std::collections::{BTreeMap, BTreeSet};

use landfall_api::sink::{Counted, Placer, RowCount};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Positions, Rows};
use landfall_formats::file::FileFormat;

use super::folders::{Folder, Folders, cleaned_away};
use super::format::Format;
use super::table::AcidTable;
use super::warehouse::Warehouse;
use crate::concurrent::each;
use crate::hive::metastore::Snapshot;
use crate::hive::partition_name::name_of;
use crate::store::Store;

const ATTEMPTS: usize = 20;
const PARTITIONS_PER_CALL: usize = 300;
/// Beside a file of Hive's own streaming writers.
const SIDE_FILE: &str = "_flush_length";

/// Unlike a writer, it adds no column.
async fn find(warehouse: &Warehouse) -> Result<Option<AcidTable>> {
    let Some(table) = warehouse.catalog.find().await? else { return Ok(None) };
    let mapping = warehouse.catalog.compare(&table)?;
    warehouse.acid_table(table, mapping).map(Some)
}

pub async fn placer(warehouse: &Warehouse) -> Result<Option<Placer>> {
    let partitioning = find(warehouse).await?.and_then(|table| table.partitioning);
    Ok(partitioning.map(|partitioning| Box::new(move |prepared: &Rows| partitioning.names(prepared)) as Placer))
}

pub async fn take(warehouse: &Warehouse, wanted: Option<&BTreeSet<String>>) -> Result<Counted> {
    let Some(table) = find(warehouse).await? else {
        return Ok(Counted {
            positions: warehouse.transactions.positions().await?,
            places: BTreeMap::new(),
            is_shared: true,
        });
    };
    let store: &dyn Store = warehouse.files.as_ref();
    let format = &match &table.format {
        Format::FullAcid(compression) => FileFormat::Orc((*compression).into()),
        Format::InsertOnly(format) => format.clone(),
    };
    for _ in 0..ATTEMPTS {
        let Some((positions, snapshot)) = snapshot(warehouse).await? else { continue };
        let locations = locations(warehouse, &table, wanted).await?;
        let chosen = choose(store, &locations, &snapshot).await?;
        // Nothing holds Hive's cleaner back. Once a compaction has ended, the deltas that it replaces may be gone.
        let later = choose(store, &locations, &warehouse.metastore.snapshot(&warehouse.name).await?).await?;
        if chosen.iter().any(|(place, folders)| compacted(folders).ne(compacted(&later[place]))) {
            continue;
        }
        let counts = chosen.iter().map(|(place, folders)| (place, &locations[*place], folders));
        let counts = each(counts, async |(place, location, folders)| {
            Ok(((*place).clone(), RowCount { counted: count(store, format, location, folders).await?, open: 0 }))
        });
        return Ok(Counted { positions, places: counts.await?.into_iter().collect(), is_shared: true });
    }
    Err(Error::outage("the table changes too quickly to be counted; try again, or pause the pipeline"))
}

/// `None` if the sink has committed rows meanwhile.
async fn snapshot(warehouse: &Warehouse) -> Result<Option<(Positions, Snapshot)>> {
    let before = warehouse.transactions.positions().await?;
    let snapshot = warehouse.metastore.snapshot(&warehouse.name).await?;
    let after = warehouse.transactions.positions().await?;
    let written = |positions: &Positions| Vec::from_iter(positions.values().map(|position| position.totals.written));
    Ok((written(&before) == written(&after)).then_some((after, snapshot)))
}

/// The path of each place.
async fn locations(
    Warehouse { metastore, files, name, .. }: &Warehouse,
    table: &AcidTable,
    wanted: Option<&BTreeSet<String>>,
) -> Result<BTreeMap<String, String>> {
    let is_wanted = |place: &String| wanted.is_none_or(|wanted| wanted.contains(place));
    if table.partitioning.is_none() {
        return Ok([(String::new(), table.location.clone())]
            .into_iter()
            .filter(|(place, _)| is_wanted(place))
            .collect());
    }
    let (mut names, mut locations) = (metastore.partition_names(name).await?, BTreeMap::new());
    names.retain(is_wanted);
    for some in names.chunks(PARTITIONS_PER_CALL) {
        for partition in metastore.partitions(name, some).await? {
            let place = name_of(&table.table.partition_keys, &partition.values);
            // Any ORC has a footer, whatever its buckets.
            let path = match table.format {
                Format::FullAcid(_) => files.path_of(&partition.location),
                Format::InsertOnly(_) => table.folder_of(&partition, files.as_ref()),
            };
            locations.insert(place.clone(), path.at(format_args!("the partition {place}"))?);
        }
    }
    Ok(locations)
}

async fn choose<'a>(
    store: &dyn Store,
    locations: &'a BTreeMap<String, String>,
    snapshot: &Snapshot,
) -> Result<BTreeMap<&'a String, Folders>> {
    let chosen =
        each(locations, async |(place, location)| Ok((place, Folders::choose(store, location, snapshot).await?)));
    Ok(chosen.await?.into_iter().collect())
}

fn compacted(folders: &Folders) -> impl Iterator<Item = &Folder> {
    let all = folders.base.iter().chain(&folders.deltas).chain(&folders.delete_deltas);
    all.filter(|folder| folder.first != folder.last)
}

async fn count(store: &dyn Store, format: &FileFormat, location: &str, folders: &Folders) -> Result<u64> {
    let rows_in = async |paths: Vec<String>| {
        let mut rows = 0;
        for path in paths.iter().filter(|path| !path.ends_with(SIDE_FILE)) {
            let length = store.length(path).await?.ok_or_else(|| cleaned_away(path))?;
            let read = async |bytes| store.read(path, bytes).await?.ok_or_else(|| cleaned_away(path));
            rows += format.count_rows(length, read).await.at(path)?.0;
        }
        Ok::<u64, Error>(rows)
    };
    if !folders.originals.is_empty()
        && store.list_folders(location).await?.iter().any(|name| folders.originals.contains(name))
    {
        return Err(Error::setup(format_args!("{location} has folders from before it was transactional; compact it")));
    }
    let (mut inserted, mut deleted) =
        (rows_in(folders.originals.iter().map(|name| format!("{location}/{name}")).collect()).await?, 0);
    for folder in folders.base.iter().chain(&folders.deltas) {
        inserted += rows_in(folder.files(store, location).await?).await?;
    }
    for folder in &folders.delete_deltas {
        deleted += rows_in(folder.files(store, location).await?).await?;
    }
    Ok(inserted.saturating_sub(deleted))
}
