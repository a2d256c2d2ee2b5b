//! The files that snapshots refer to. They are compared by their names alone, since one store has many spellings.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use landfall_core::error::Result;
use landfall_core::sync::lock;

use crate::concurrent::each;
use crate::iceberg::files::file_name;
use crate::iceberg::spec::{ManifestFile, Snapshot};
use crate::iceberg::table::Contents;

/// By their names, each with the number of these snapshots that have it.
pub async fn manifests_of<'a>(
    contents: &Contents,
    snapshots: impl IntoIterator<Item = &'a Snapshot>,
) -> Result<BTreeMap<String, (ManifestFile, usize)>> {
    let all = Mutex::new(BTreeMap::new());
    let note = async |snapshot: &Snapshot| {
        for manifest in contents.read_list(snapshot).await? {
            lock(&all).entry(file_name(&manifest.path).to_owned()).or_insert((manifest, 0)).1 += 1;
        }
        Ok(())
    };
    each(snapshots, note).await?;
    Ok(std::mem::take(&mut lock(&all)))
}

/// The locations of the data files and delete files that are live in these.
pub async fn files_of<'a>(
    contents: &Contents,
    manifests: impl IntoIterator<Item = &'a ManifestFile>,
) -> Result<HashSet<String>> {
    let all = Mutex::new(HashSet::new());
    let note = async |manifest: &ManifestFile| {
        let entries = contents.read_entries(manifest).await?;
        lock(&all).extend(entries.into_iter().map(|entry| entry.file.path));
        Ok(())
    };
    each(manifests, note).await?;
    Ok(std::mem::take(&mut lock(&all)))
}

pub fn names(locations: &HashSet<String>) -> HashSet<&str> {
    locations.iter().map(|location| file_name(location)).collect()
}
