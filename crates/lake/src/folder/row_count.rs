//! Counts the rows that are really in a sink's files, by reading them.

use std::collections::BTreeSet;

use landfall_api::sink::RowCount;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Positions;

use super::ledger::LedgerState;
use super::root::{Folder, HIDDEN};
use crate::concurrent::each;

pub async fn take(folder: &Folder) -> Result<(Positions, RowCount)> {
    let (mut names, state) = snapshot(folder).await?;
    names.retain(|name| task_of(name).is_some_and(|task| state.tasks.contains(&task)));
    state.files.iter().for_each(|file| _ = names.remove(&file.name));
    let finished = each(&names, async |name| {
        let path = folder.final_path(name);
        Ok(count(folder, &path, folder.store.length(&path).await?.unwrap_or(0)).await?.0)
    });
    let mut row_count = RowCount { counted: finished.await?.iter().sum(), open: 0 };
    for file in &state.files {
        let path = folder.final_path(&file.name);
        let (mut rows, mut bytes) = count(folder, &folder.staged_path(&file.staged), file.length).await?;
        if bytes < file.length {
            (rows, bytes) = count(folder, &path, file.length).await?;
        }
        if bytes < file.length && folder.store.length(&path).await?.is_some_and(|length| length >= file.length) {
            row_count.open += file.rows;
        } else {
            row_count.counted += rows;
        }
    }
    Ok((state.claims.positions(), row_count))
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
async fn count(folder: &Folder, path: &str, length: u64) -> Result<(u64, u64)> {
    let read = async |bytes| Ok(folder.store.read(path, bytes).await?.unwrap_or_default());
    folder.settings.config.format.count_rows(length, read).await.at(path)
}
