//! The files of a table's snapshots. Manifests never change, so what the current one needs is read once and kept.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use landfall_core::error::{Locate, Result};
use landfall_core::sync::lock;

use crate::concurrent::each;
use crate::iceberg::data::{Deletes, read_deletes};
use crate::iceberg::files::Files;
use crate::iceberg::spec::{
    DataFile, Entry, ManifestFile, Metadata, Snapshot, Status, Tuple, read_manifest, read_manifest_list,
};

/// A file of the current snapshot, without its metrics.
pub struct LiveFile {
    pub manifest: Arc<str>,
    pub sequence: i64,
    pub file: DataFile,
}

impl LiveFile {
    /// With the id of its spec.
    pub fn partition(&self) -> (i32, Tuple) {
        (self.file.spec_id, self.file.partition.clone())
    }
}

pub struct Contents {
    pub files: Files,
    list: Mutex<(String, Arc<[ManifestFile]>)>,
    manifests: Mutex<HashMap<String, Arc<[Arc<LiveFile>]>>>,
    deletes: Mutex<HashMap<String, Arc<Deletes>>>,
}

impl Contents {
    pub fn new(files: Files) -> Self {
        Self { files, list: Mutex::default(), manifests: Mutex::default(), deletes: Mutex::default() }
    }

    pub async fn read_list(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        read_manifest_list(&self.files.read(&snapshot.manifest_list).await?).at(&snapshot.manifest_list)
    }

    /// Without the entries of deleted files.
    pub async fn read_entries(&self, manifest: &ManifestFile) -> Result<Vec<Entry>> {
        let mut entries = read_manifest(&self.files.read(&manifest.path).await?, manifest).at(&manifest.path)?;
        entries.retain(|entry| entry.status != Status::Deleted);
        Ok(entries)
    }

    /// Those of the current snapshot.
    pub async fn manifests(&self, table: &Metadata) -> Result<Arc<[ManifestFile]>> {
        let Some(snapshot) = table.current_snapshot() else { return Ok(Arc::default()) };
        let (path, known) = lock(&self.list).clone();
        if path == snapshot.manifest_list {
            return Ok(known);
        }
        Ok(self.remember_list(&snapshot.manifest_list, self.read_list(snapshot).await?))
    }

    pub(super) fn remember_list(&self, path: &str, manifests: Vec<ManifestFile>) -> Arc<[ManifestFile]> {
        let manifests = Arc::<[_]>::from(manifests);
        *lock(&self.list) = (path.to_owned(), manifests.clone());
        manifests
    }

    /// The data files and delete files of the current snapshot.
    pub async fn live(&self, table: &Metadata) -> Result<Vec<Arc<LiveFile>>> {
        let listed = self.manifests(table).await?;
        let mut known = lock(&self.manifests).clone();
        let read = async |manifest: &ManifestFile| {
            let path = Arc::<str>::from(&*manifest.path);
            let live = self.read_entries(manifest).await?.into_iter().map(|Entry { sequence, file, .. }| {
                Arc::new(LiveFile {
                    manifest: path.clone(),
                    sequence,
                    file: DataFile { metrics: Box::default(), ..file },
                })
            });
            Ok((manifest.path.clone(), live.collect()))
        };
        let new = each(listed.iter().filter(|manifest| !known.contains_key(&manifest.path)), read).await?;
        known.extend(new);
        let live = Vec::from_iter(listed.iter().flat_map(|manifest| known[&manifest.path].iter().cloned()));

        let paths = HashSet::<&str>::from_iter(listed.iter().map(|manifest| &*manifest.path));
        known.retain(|path, _| paths.contains(path.as_str()));
        *lock(&self.manifests) = known;
        let paths = HashSet::<&str>::from_iter(live.iter().map(|live| &*live.file.path));
        lock(&self.deletes).retain(|path, _| paths.contains(path.as_str()));
        Ok(live)
    }

    /// What a file of position deletes holds.
    pub async fn deletes(&self, file: &DataFile) -> Result<Arc<Deletes>> {
        if let Some(known) = lock(&self.deletes).get(&file.path) {
            return Ok(known.clone());
        }
        let deletes = Arc::new(read_deletes(&self.files, file).await?);
        lock(&self.deletes).insert(file.path.clone(), deletes.clone());
        Ok(deletes)
    }
}
