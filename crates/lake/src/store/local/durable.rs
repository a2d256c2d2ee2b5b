//! Changes to folders that are on the disk when they return.
//!
//! A change that another process has made is synced too, since that one may have died before it did so.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use landfall_core::error::{Error, Locate, Result};
use landfall_core::sync::lock;

use crate::store::contract::Renamed;

const MOST_KNOWN_FOLDERS: usize = 20_000;

/// Runs `work` where it may block. It goes on if this future is dropped.
pub async fn on_disk<T: Send + 'static>(
    path: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let owned = PathBuf::from(if path.is_empty() { "/" } else { path });
    let outcome = tokio::task::spawn_blocking(move || work(&owned)).await.map_err(io::Error::other).flatten();
    outcome.map_err(Error::outage).at(path)
}

pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// The folders whose own entries, and those of all above them, this process has synced.
#[derive(Default)]
pub struct DurableFolders(Mutex<HashSet<PathBuf>>);

impl DurableFolders {
    pub fn make(&self, folder: &Path) -> io::Result<()> {
        let Some(above) = folder.parent() else { return Ok(()) };
        let exists = folder.is_dir();
        if exists && lock(&self.0).contains(folder) {
            return Ok(());
        }
        self.make(above)?;
        if !exists {
            // It must not pass for synced meanwhile, if it was deleted.
            lock(&self.0).remove(folder);
            match fs::create_dir(folder) {
                Err(error) if !folder.is_dir() => {
                    let message = format!("cannot make the folder {}: {error}", folder.display());
                    return Err(io::Error::new(error.kind(), message));
                }
                _ => {}
            }
        }
        match sync_folder(above) {
            // Far up, a folder may be unreadable, or in a file system that is never written.
            Err(error) if exists && is_not_ours(&error) => {}
            outcome => outcome?,
        }
        let mut known = lock(&self.0);
        if known.len() >= MOST_KNOWN_FOLDERS {
            known.clear();
        }
        known.insert(folder.to_owned());
        Ok(())
    }
}

fn is_not_ours(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput)
}

/// It looks for the target first, since NFS has no rename that refuses one. That is enough: a file's name never recurs, and
/// no rename replaces a folder that holds anything.
pub fn rename(from: &Path, to: &Path) -> io::Result<Renamed> {
    let moved = if fs::exists(to)? { Err(ErrorKind::AlreadyExists.into()) } else { fs::rename(from, to) };
    let renamed = match moved {
        Ok(()) => Renamed::Done,
        Err(_) if !fs::exists(from)? => Renamed::NoSource,
        Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty) => {
            Renamed::TargetExists
        }
        Err(error) => return Err(error),
    };
    sync_move(from, to).map(|()| renamed)
}

pub fn replace(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_move(from, to)
}

/// The new name first, so that the file never has none.
fn sync_move(from: &Path, to: &Path) -> io::Result<()> {
    if_found(sync_folder(parent(to)))?;
    if parent(from) != parent(to) {
        if_found(sync_folder(parent(from)))?;
    }
    Ok(())
}

pub fn delete(path: &Path) -> io::Result<()> {
    let is_folder = if_found(fs::symlink_metadata(path))?.is_some_and(|found| found.is_dir());
    if_found(if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) })?;
    if_found(sync_folder(parent(path))).map(drop)
}
