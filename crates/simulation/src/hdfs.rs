//! HDFS, with what it does to a writer: bytes that leak before a sync and end mid-record, leases that
//! outlive their process, renames that stop no one, and open files that cannot be read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_lake::store::{Cell, FileSystem, RenameCell, Renamed, Store, Upload};
use tokio::time::sleep;

use crate::network::{Link, Request, Server};
use crate::world::{chance, millis};

#[derive(Default)]
pub struct NameSpace {
    /// A file's index, or `None` for a folder.
    paths: BTreeMap<String, Option<usize>>,
    /// All that were ever made. A writer holds on to its file, not to a path.
    files: Vec<File>,
}

pub struct File {
    pub bytes: Vec<u8>,
    /// How many of them are durable, which is the length that the NameNode knows.
    pub synced: usize,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Leased,
    /// The writer's bytes still land, but it can no longer sync.
    Recovering,
    Recovered,
    /// By its writer.
    Closed,
    Deleted,
}

impl File {
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Leased | State::Recovering)
    }

    /// Packets are numbered, so they never land twice or out of order.
    fn receive(&mut self, start: usize, packet: &[u8]) -> Result<()> {
        if self.is_open() && (start..start + packet.len()).contains(&self.bytes.len()) {
            self.bytes.extend(&packet[self.bytes.len() - start..]);
        }
        (self.state == State::Leased).then_some(()).ok_or_else(|| Error::outage("the lease is gone"))
    }
}

impl NameSpace {
    pub fn file(&self, path: &str) -> Option<&File> {
        Some(&self.files[(*self.paths.get(path)?)?])
    }

    /// The paths at any depth below a folder.
    pub fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        // `0` is the character after `/`.
        self.paths.range(format!("{folder}/")..format!("{folder}0")).map(|(path, _)| path.as_str())
    }

    pub fn list<'a>(&'a self, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let start = folder.len() + 1;
        self.below(folder).map(move |path| &path[start..]).filter(|name| !name.contains('/'))
    }

    pub fn make_folder(&mut self, path: &str) {
        if !path.is_empty() && !self.paths.contains_key(path) {
            self.paths.insert(path.to_owned(), None);
            self.make_folder(parent(path));
        }
    }

    fn create(&mut self, path: &str) -> Result<usize> {
        if self.paths.contains_key(path) {
            return Err(Error::outage("it exists"));
        }
        self.make_folder(parent(path));
        self.paths.insert(path.to_owned(), Some(self.files.len()));
        self.files.push(File { bytes: Vec::new(), synced: 0, state: State::Leased });
        Ok(self.files.len() - 1)
    }

    /// Returns the file and its length.
    fn append(&mut self, path: &str) -> Result<(usize, usize)> {
        let closed = self.paths.get(path).copied().flatten().filter(|&file| !self.files[file].is_open());
        let file = closed.ok_or_else(|| Error::outage("it is missing or open"))?;
        self.files[file].state = State::Leased;
        Ok((file, self.files[file].synced))
    }

    fn take_tree(&mut self, root: &str) -> Vec<(String, Option<usize>)> {
        let paths: Vec<String> = self.below(root).chain([root]).map(str::to_owned).collect();
        paths.iter().filter_map(|path| self.paths.remove_entry(path)).collect()
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<Renamed> {
        if !self.paths.contains_key(from) {
            return Ok(Renamed::NoSource);
        }
        if self.paths.contains_key(to) {
            return Ok(Renamed::TargetExists);
        }
        if !self.paths.contains_key(parent(to)) {
            return Err(Error::outage("the target's folder is missing"));
        }
        for (path, file) in self.take_tree(from) {
            self.paths.insert(format!("{to}{}", &path[from.len()..]), file);
        }
        Ok(Renamed::Done)
    }

    fn delete(&mut self, path: &str) {
        for file in self.take_tree(path).into_iter().filter_map(|(_, file)| file) {
            self.files[file].state = State::Deleted;
        }
    }

    /// The first request starts a recovery, and the next finds it done. Any of the unsynced bytes may survive.
    fn recover(&mut self, path: &str) -> Option<&File> {
        let file = &mut self.files[(*self.paths.get(path)?)?];
        if file.state == State::Leased {
            file.state = State::Recovering;
        } else if file.state == State::Recovering {
            file.synced = fastrand::usize(file.synced..=file.bytes.len());
            file.bytes.truncate(file.synced);
            file.state = State::Recovered;
        }
        Some(file)
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl Link {
    async fn hdfs<T: 'static>(
        &self,
        kind: &'static str,
        path: &str,
        mut effect: impl FnMut(&mut NameSpace, &str) -> Result<T> + 'static,
    ) -> Result<T> {
        let owned = path.to_owned();
        self.send(Request::new(Server::Hdfs, kind, path), move |world| effect(&mut world.hdfs, &owned)).await
    }
}

#[async_trait(?Send)]
impl Store for Link {
    fn path_of(&self, location: &str) -> Result<String> {
        Ok(location.to_owned())
    }

    fn location_of(&self, path: &str) -> String {
        path.to_owned()
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.hdfs("list", folder, |hdfs, folder| Ok(hdfs.list(folder).map(str::to_owned).collect())).await
    }

    async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        self.hdfs("list", folder, |hdfs, folder| {
            let is_folder = |name: &&str| hdfs.file(&format!("{folder}/{name}")).is_none();
            Ok(hdfs.list(folder).filter(is_folder).map(str::to_owned).collect())
        })
        .await
    }

    async fn read(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>> {
        let part = move |file: &File| {
            let readable = if file.is_open() { 0 } else { file.bytes.len() as u64 };
            Bytes::copy_from_slice(&file.bytes[bytes.start.min(readable) as usize..bytes.end.min(readable) as usize])
        };
        self.hdfs("read", path, move |hdfs, path| Ok(hdfs.file(path).map(&part))).await
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        self.hdfs("length", path, |hdfs, path| {
            Ok(hdfs.paths.get(path).map(|file| file.map_or(0, |file| hdfs.files[file].synced as u64)))
        })
        .await
    }

    async fn check_writable(&self, _: &str, _: bool) -> Result<()> {
        Ok(())
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        self.hdfs("make_folder", path, |hdfs, path| {
            hdfs.make_folder(path);
            Ok(())
        })
        .await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let file = self.hdfs("create", path, NameSpace::create).await?;
        Ok(Box::new(Stream { link: self.clone(), path: path.to_owned(), file, synced: 0, unsynced: Vec::new() }))
    }

    async fn replace(&self, from: &str, to: &str) -> Result<()> {
        let from = from.to_owned();
        self.hdfs("replace", to, move |hdfs, to| {
            hdfs.file(&from).ok_or_else(|| Error::outage("the source is missing"))?;
            hdfs.delete(to);
            hdfs.rename(&from, to).map(drop)
        })
        .await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.hdfs("delete", path, |hdfs, path| {
            hdfs.delete(path);
            Ok(())
        })
        .await
    }

    async fn publish(&self, staged: &str, path: &str) -> Result<Renamed> {
        self.rename(staged, path).await
    }

    fn cell(self: Arc<Self>, folder: String) -> Box<dyn Cell> {
        Box::new(RenameCell::new(self, folder))
    }

    fn file_system(&self) -> Option<&dyn FileSystem> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl FileSystem for Link {
    async fn rename(&self, from: &str, to: &str) -> Result<Renamed> {
        let from = from.to_owned();
        self.hdfs("rename", to, move |hdfs, to| hdfs.rename(&from, to)).await
    }

    async fn append(&self, path: &str, _: u64) -> Result<Box<dyn Upload>> {
        let (file, synced) = self.hdfs("append", path, NameSpace::append).await?;
        Ok(Box::new(Stream { link: self.clone(), path: path.to_owned(), file, synced, unsynced: Vec::new() }))
    }

    async fn recover(&self, path: &str) -> Result<Option<u64>> {
        loop {
            let ask =
                |hdfs: &mut NameSpace, path: &str| Ok(hdfs.recover(path).map(|file| (file.is_open(), file.synced)));
            match self.hdfs("recover", path, ask).await? {
                Some((true, _)) => sleep(millis(100..3000)).await,
                closed => return Ok(closed.map(|(_, length)| length as u64)),
            }
        }
    }
}

struct Stream {
    link: Link,
    /// As it was made.
    path: String,
    file: usize,
    synced: usize,
    unsynced: Vec<u8>,
}

#[async_trait(?Send)]
impl Upload for Stream {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.unsynced.extend_from_slice(&bytes);
        if chance(0.5) {
            let leaked = &self.unsynced[..fastrand::usize(..=self.unsynced.len())];
            // A writer hears of a failure only when it syncs.
            let _ = self.link.world.lock().hdfs.files[self.file].receive(self.synced, leaked);
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        if self.unsynced.is_empty() {
            return Ok(());
        }
        let (file, start, packet) = (self.file, self.synced, std::mem::take(&mut self.unsynced));
        self.synced += packet.len();
        let sync = move |hdfs: &mut NameSpace, _: &str| {
            let file = &mut hdfs.files[file];
            file.receive(start, &packet)?;
            file.synced = file.synced.max(start + packet.len());
            Ok(())
        };
        self.link.hdfs("sync", &self.path, sync).await
    }

    async fn close(mut self: Box<Self>, path: &str) -> Result<()> {
        self.sync().await?;
        let (file, written) = (self.file, self.synced);
        let close = move |hdfs: &mut NameSpace, path: &str| {
            if hdfs.files[file].state == State::Leased {
                hdfs.files[file].state = State::Closed;
                return Ok(());
            }
            // The real client is content with any closed file of the right length.
            let done = written == 0 || hdfs.file(path).is_some_and(|file| !file.is_open() && file.synced == written);
            done.then_some(()).ok_or_else(|| Error::outage("the lease is gone"))
        };
        self.link.hdfs("close", path, close).await
    }
}
