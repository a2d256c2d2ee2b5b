//! Counts the rows that are really in a sink's files, by reading them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use landfall_api::sink::RowCount;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Positions;
use landfall_formats::file::FileFormat;

use super::ledger::LedgerState;
use super::root::{Folder, HIDDEN};
use crate::concurrent::each;

pub async fn take(folder: &Folder) -> Result<(Positions, RowCount)> {
    let (mut names, state) = snapshot(folder).await?;
    names.retain(|name| task_of(name).is_some_and(|task| state.tasks.contains(&task)));
    state.files.iter().for_each(|file| _ = names.remove(&file.name));
    let formats = Formats::find(folder, names.iter().chain(state.files.iter().map(|file| &file.name))).await?;
    let finished = each(&names, async |name| {
        let path = folder.final_path(name);
        Ok(count(folder, formats.of(name), &path, folder.store.length(&path).await?.unwrap_or(0)).await?.0)
    });
    let mut row_count = RowCount { counted: finished.await?.iter().sum(), open: 0 };
    // Only in a file system can a staged file be read.
    let unreadable = if folder.store.file_system().is_none() { folder.staged_names().await? } else { Vec::new() };
    for file in &state.files {
        if unreadable.contains(&file.staged) {
            row_count.open += file.rows;
            continue;
        }
        let (path, format) = (folder.final_path(&file.name), formats.of(&file.name));
        let (mut rows, mut bytes) = count(folder, format, &folder.staged_path(&file.staged), file.length).await?;
        if bytes < file.length {
            (rows, bytes) = count(folder, format, &path, file.length).await?;
        }
        if bytes < file.length && folder.store.length(&path).await?.is_some_and(|length| length >= file.length) {
            row_count.open += file.rows;
        } else {
            row_count.counted += rows;
        }
    }
    Ok((state.claims.positions(), row_count))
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

/// The names below the root and the ledger, as they were at one moment.
async fn snapshot(folder: &Folder) -> Result<(BTreeSet<String>, LedgerState)> {
    for _ in 0..10 {
        let names = walk(folder).await?;
        let state = folder.ledger.read().await?;
        if walk(folder).await? == names {
            return Ok((names, state));
        }
    }
    Err(Error::outage("files appear too quickly to be counted; stop the pipeline first"))
}

/// At any depth, so that it finds the files that were made under another `path` with the same root.
async fn walk(folder: &Folder) -> Result<BTreeSet<String>> {
    let (mut names, mut level) = (BTreeSet::new(), vec![String::new()]);
    while !level.is_empty() {
        let listings = each(std::mem::take(&mut level), async |parent| {
            let path = folder.final_path(&parent);
            Ok((parent, folder.store.list(&path).await?, folder.store.list_folders(&path).await?))
        });
        for (parent, all, folders) in listings.await? {
            let below = |name: &String| format!("{parent}/{name}");
            let folders: BTreeSet<String> = folders.into_iter().collect();
            names.extend(all.iter().filter(|name| !folders.contains(*name)).map(below));
            level.extend(folders.iter().filter(|name| *name != HIDDEN).map(below));
        }
    }
    Ok(names)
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
