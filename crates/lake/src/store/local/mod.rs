//! This machine's disk.
//!
//! Every change is on the disk when its call returns, folder entries included, so the order of the calls is the order
//! that survives a power cut. Nothing can stop another process's writes, so a writer holds a lock on its open file, by
//! which a successor knows that it must put a copy in the file's place.

mod durable;
mod file;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_core::token;

use self::durable::{DurableFolders, if_found, on_disk};
use self::file::LocalFile;
use super::contract::{Cell, FileSystem, Renamed, Store, Upload};
use super::rename_cell::RenameCell;

#[derive(Default)]
pub struct Local {
    folders: Arc<DurableFolders>,
}

async fn names(folder: &str, only_folders: bool) -> Result<Vec<String>> {
    let list = move |folder: &Path| {
        let mut names = Vec::new();
        for entry in if_found(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            // Links are not followed, since they may lead in a circle.
            if !only_folders || if_found(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                names.extend(entry.file_name().into_string());
            }
        }
        names.sort();
        Ok(names)
    };
    on_disk(folder, list).await
}

/// From `path` up.
fn nearest_that_exists(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.exists()).unwrap_or(path)
}

#[async_trait(?Send)]
impl Store for Local {
    fn path_of(&self, location: &str) -> Result<String> {
        let rest = location.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"));
        let path = rest.map(|(_, rest)| rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest));
        match path.filter(|path| path.starts_with('/')) {
            Some(path) => Ok(path.trim_end_matches('/').to_owned()),
            None => Err(Error::setup(format_args!(
                "`{location}` is not on this machine's disk, whose locations start with file:///"
            ))),
        }
    }

    fn location_of(&self, path: &str) -> String {
        format!("file://{path}")
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        names(folder, false).await
    }

    async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        names(folder, true).await
    }

    async fn read(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>> {
        let read = move |path: &Path| {
            let Some(file) = if_found(File::open(path))? else { return Ok(None) };
            let end = bytes.end.min(file.metadata()?.len());
            let mut buffer = vec![0; end.saturating_sub(bytes.start) as usize];
            file.read_exact_at(&mut buffer, bytes.start)?;
            Ok(Some(Bytes::from(buffer)))
        };
        on_disk(path, read).await
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        let found = on_disk(path, |path| if_found(fs::metadata(path))).await?;
        Ok(found.map(|found| if found.is_dir() { 0 } else { found.len() }))
    }

    async fn check_writable(&self, path: &str, _: bool) -> Result<()> {
        let try_out = |path: &Path| {
            let folder = nearest_that_exists(path);
            let trial = folder.join(format!(".landfall-check-{}", token::fresh()));
            let explain = |error: io::Error| {
                io::Error::new(error.kind(), format!("cannot make a file in {}: {error}", folder.display()))
            };
            File::create_new(&trial).map_err(explain)?;
            if_found(fs::remove_file(&trial)).map(drop)
        };
        on_disk(path, try_out).await
    }

    async fn check_publishable(&self, staged: &str, folder: &str) -> Result<()> {
        let device = |path: &Path| Ok(fs::metadata(nearest_that_exists(path))?.dev());
        if on_disk(staged, device).await? == on_disk(folder, device).await? {
            return Ok(());
        }
        Err(Error::setup(format_args!(
            "{folder}: a file cannot be moved there from {staged}, since the two are not in the same file system. Give \
             each file system a sink of its own"
        )))
    }

    async fn describe(&self, _: &str) -> Result<String> {
        Ok("this machine's disk (sync: yes)".to_owned())
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        let folders = self.folders.clone();
        on_disk(path, move |path| folders.make(path)).await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let folders = self.folders.clone();
        let create = move |path: &Path| {
            folders.make(durable::parent(path))?;
            Ok(LocalFile::new(File::create_new(path)?, path))
        };
        Ok(Box::new(on_disk(path, create).await?))
    }

    async fn publish(&self, staged: &str, path: &str) -> Result<Renamed> {
        self.rename(staged, path).await
    }

    async fn replace(&self, staged: &str, path: &str) -> Result<()> {
        let staged = staged.to_owned();
        on_disk(path, move |path| durable::replace(Path::new(&staged), path)).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        on_disk(path, durable::delete).await
    }

    fn cell(self: Arc<Self>, folder: String) -> Box<dyn Cell> {
        Box::new(RenameCell::new(self, folder))
    }

    fn file_system(&self) -> Option<&dyn FileSystem> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl FileSystem for Local {
    async fn rename(&self, from: &str, to: &str) -> Result<Renamed> {
        let from = from.to_owned();
        on_disk(to, move |to| durable::rename(Path::new(&from), to)).await
    }

    async fn append(&self, path: &str, length: u64) -> Result<Box<dyn Upload>> {
        let open = move |path: &Path| {
            let file = File::options().append(true).open(path)?;
            if file.metadata()?.len() != length {
                return Err(io::Error::new(ErrorKind::InvalidData, "another program has changed it"));
            }
            Ok(LocalFile::new(file, path))
        };
        Ok(Box::new(on_disk(path, open).await?))
    }

    async fn recover(&self, path: &str) -> Result<Option<u64>> {
        self.length(path).await
    }

    async fn has_unstoppable_writer(&self, path: &str) -> Result<bool> {
        // A file system without locks cannot rule one out.
        on_disk(path, |path| Ok(if_found(File::open(path))?.is_some_and(|file| file.try_lock_shared().is_err()))).await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_rename_tells_who_came_first_and_a_writer_shows_until_it_closes() {
        let (root, store) = (tempfile::tempdir().unwrap(), Local::default());
        let [staged, other, path] = ["s/a", "s/b", "a"].map(|name| format!("{}/{name}", root.path().display()));
        let mut file = store.create(&staged).await.unwrap();
        file.write("abc".into()).await.unwrap();
        assert!(store.create(&staged).await.is_err());
        assert!(store.publish(&staged, &format!("{other}/no/folder")).await.is_err());
        assert_eq!(store.publish(&staged, &path).await.unwrap(), Renamed::Done);
        assert_eq!(store.publish(&staged, &path).await.unwrap(), Renamed::NoSource);
        assert!(store.has_unstoppable_writer(&path).await.unwrap());
        file.close(&path).await.unwrap();
        assert!(!store.has_unstoppable_writer(&path).await.unwrap());

        store.create(&other).await.unwrap().close(&other).await.unwrap();
        assert_eq!(store.publish(&other, &path).await.unwrap(), Renamed::TargetExists);
        assert_eq!(store.read(&path, 1..u64::MAX).await.unwrap().unwrap(), "bc");
        assert_eq!(store.read(&path, 7..9).await.unwrap().unwrap(), "");
        assert_eq!(store.read(&staged, 0..1).await.unwrap(), None);
    }

    #[tokio::test]
    async fn racing_changes_of_a_cell_all_count_once() {
        let root = tempfile::tempdir().unwrap();
        let cell = || Arc::new(Local::default()).cell(format!("{}/cell", root.path().display()));
        let count = async |_| {
            let (cell, mut done) = (cell(), 0);
            while done < 10 {
                let contents = cell.read().await.unwrap();
                let longer = vec![0; contents.value.map_or(0, |(_, value)| value.len()) + 1];
                // A sweep may take away the draft of a new cell, which is an outage.
                let version = cell.compare_and_set(contents.version.as_deref(), longer.into()).await;
                done += usize::from(version.is_ok_and(|version| version.is_some()));
            }
        };
        join_all((0..4).map(count)).await;
        assert_eq!(cell().read().await.unwrap().value.unwrap().1.len(), 40);
    }
}
