//! Counts the rows that are really in a sink's files, by reading them. A place is a folder below the root.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::StringArray;
use landfall_api::sink::{Counted, Placer, RowCount};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Rows;
use landfall_formats::file::FileFormat;

use super::layout::Routed;
use super::ledger::{LedgerState, ListedFile};
use super::root::{Folder, HIDDEN};
use crate::concurrent::each;

/// The names of the files in each folder that has any. Both are paths below the root, with a slash in front.
type Listing = BTreeMap<String, BTreeSet<String>>;

const ATTEMPTS: usize = 20;

pub fn placer(folder: &Folder) -> Option<Placer> {
    let settings = Arc::clone(&folder.settings);
    if settings.layout.folder.constant().is_some() {
        return None;
    }
    Some(Box::new(move |prepared: &Rows| {
        let routed = Routed::of(prepared)?;
        let places = (0..prepared.len()).map(|row| place(settings.layout.route(&routed, row).folder));
        Ok(StringArray::from_iter_values(places))
    }))
}

fn place(folder: &str) -> &str {
    folder.trim_start_matches('/')
}

pub async fn take(folder: &Folder, other_runs: &[String], wanted: Option<&BTreeSet<String>>) -> Result<Counted> {
    let (listing, state) = snapshot(folder, wanted).await?;
    let (positions, others) =
        (state.claims.positions(), Vec::from_iter(other_runs.iter().map(|run| folder.of_run(run))));
    let mut runs = each(&others, async |run| Ok((run, run.ledger.read().await?))).await?;
    runs.push((folder, state));
    let mut names = BTreeSet::from_iter(listing.into_values().flatten());
    names.retain(|name| task_of(name).is_some_and(|task| runs.iter().any(|(_, state)| state.tasks.contains(&task))));
    for (_, state) in &mut runs {
        state.files.retain(|file| wanted.is_none_or(|wanted| wanted.contains(place(file.folder()))));
        state.files.iter().for_each(|file| _ = names.remove(&file.name));
    }
    let listed = runs.iter().flat_map(|(_, state)| &state.files).map(|file| &file.name);
    let formats = Formats::find(folder, names.iter().chain(listed)).await?;
    let finished = each(&names, async |name| {
        let path = folder.final_path(name);
        let length = folder.store.length(&path).await?.unwrap_or(0);
        Ok((name, count(folder, formats.of(name), &path, length).await?.0))
    });
    let mut places = BTreeMap::<String, RowCount>::new();
    for (name, rows) in finished.await? {
        places.entry(place(parent(name)).to_owned()).or_default().counted += rows;
    }
    for (run, state) in runs.iter().filter(|(_, state)| !state.files.is_empty()) {
        // Only in a file system can a staged file be read.
        let unreadable = if run.store.file_system().is_none() { run.staged_names().await? } else { Vec::new() };
        for file in &state.files {
            let row_count = places.entry(place(file.folder()).to_owned()).or_default();
            let is_readable = !unreadable.contains(&file.staged);
            match if is_readable { count_listed(run, formats.of(&file.name), file).await? } else { None } {
                Some(rows) => row_count.counted += rows,
                None => row_count.open += file.rows,
            }
        }
    }
    Ok(Counted { positions, places, is_shared: false })
}

/// `None` if the file is still open, so that its end cannot be read.
async fn count_listed(run: &Folder, format: &FileFormat, file: &ListedFile) -> Result<Option<u64>> {
    let path = run.final_path(&file.name);
    let (mut rows, mut bytes) = count(run, format, &run.staged_path(&file.staged), file.length).await?;
    if bytes < file.length {
        (rows, bytes) = count(run, format, &path, file.length).await?;
    }
    let is_open = bytes < file.length && run.store.length(&path).await?.is_some_and(|length| length >= file.length);
    Ok((!is_open).then_some(rows))
}

/// How the files are written, which for delimited rows is up to their table.
struct Formats<'a> {
    folder: &'a Folder,
    by_location: BTreeMap<String, FileFormat>,
}

impl<'a> Formats<'a> {
    async fn find(folder: &'a Folder, names: impl Iterator<Item = &String>) -> Result<Self> {
        let mut by_location = BTreeMap::new();
        if let Some(tables) = folder.tables.as_ref().filter(|tables| tables.plan.format.is_delimited()) {
            for parent in BTreeSet::from_iter(names.map(|name| parent(name))) {
                let location = tables.plan.location(parent);
                if let Entry::Vacant(entry) = by_location.entry(location.clone()) {
                    let name = folder.settings.layout.table_of(parent).unwrap_or_default();
                    // The table may be gone, or the folder of another `path`.
                    let format = tables.format_at(&name, &location).await?;
                    entry.insert(format.map_or_else(|| tables.plan.format.in_new_table(), Ok)?);
                }
            }
        }
        Ok(Self { folder, by_location })
    }

    fn of(&self, name: &str) -> &FileFormat {
        let found =
            self.folder.tables.as_ref().and_then(|tables| self.by_location.get(&tables.plan.location(parent(name))));
        found.unwrap_or(&self.folder.settings.config.format)
    }
}

fn parent(name: &str) -> &str {
    name.rsplit_once('/').unwrap_or_default().0
}

/// The files and the ledger, as they were at one moment. A large tree is never listed between two commits, so the
/// folders that are seen to change are listed again just before and after the ledger is read.
async fn snapshot(folder: &Folder, wanted: Option<&BTreeSet<String>>) -> Result<(Listing, LedgerState)> {
    let below_root = |place: &String| if place.is_empty() { String::new() } else { format!("/{place}") };
    let everything = async || match wanted {
        Some(wanted) => list(folder, wanted.iter().map(below_root).collect(), false).await,
        // At any depth, so that it finds the files that were made under another `path` with the same root.
        None => list(folder, vec![String::new()], true).await,
    };
    let (mut before, mut busy) = (everything().await?, BTreeSet::<String>::new());
    for _ in 0..ATTEMPTS {
        let of_busy = list(folder, Vec::from_iter(busy.iter().cloned()), false).await?;
        let state = folder.ledger.read().await?;
        if list(folder, Vec::from_iter(busy.iter().cloned()), false).await? != of_busy {
            continue;
        }
        let (after, known) = (everything().await?, busy.len());
        busy.extend(before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)).cloned());
        before = after;
        if busy.len() == known {
            before.retain(|name, _| !busy.contains(name));
            before.extend(of_busy);
            return Ok((before, state));
        }
    }
    Err(Error::outage("files appear too quickly to be counted; stop the pipeline first"))
}

async fn list(folder: &Folder, mut level: Vec<String>, descends: bool) -> Result<Listing> {
    let mut listing = Listing::new();
    while !level.is_empty() {
        let listings = each(std::mem::take(&mut level), async |parent| {
            let path = folder.final_path(&parent);
            Ok((parent, folder.store.list(&path).await?, folder.store.list_folders(&path).await?))
        });
        for (parent, all, folders) in listings.await? {
            let below = |name: &String| format!("{parent}/{name}");
            let folders: BTreeSet<String> = folders.into_iter().collect();
            let files = BTreeSet::from_iter(all.iter().filter(|name| !folders.contains(*name)).map(below));
            level.extend(folders.iter().filter(|name| descends && *name != HIDDEN).map(below));
            if !files.is_empty() {
                listing.insert(parent, files);
            }
        }
    }
    Ok(listing)
}

/// Read from the end, so that it holds for files made under another `prefix` or `extension`.
fn task_of(name: &str) -> Option<u64> {
    static NAME: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"^.*-(\d+)-\d+-\d{13}[^/]*$").expect("the pattern is valid"));
    NAME.captures(name)?[1].parse().ok()
}

/// The rows in a file's first `length` bytes, and how many of those could be read.
async fn count(folder: &Folder, format: &FileFormat, path: &str, length: u64) -> Result<(u64, u64)> {
    let read = async |bytes| Ok(folder.store.read(path, bytes).await?.unwrap_or_default());
    format.count_rows(length, read).await.at(path)
}
