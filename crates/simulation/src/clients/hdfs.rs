//! The HDFS client. What it has not synced may reach the file all the same.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_lake::store::{Cell, FileSystem, RenameCell, Renamed, Store, Upload};
use tokio::time::sleep;

use crate::network::Link;
use crate::random::{chance, millis};
use crate::request::{Request, Server};
use crate::servers::hdfs::{File, Namespace, State};

impl Link {
    async fn hdfs<T: 'static>(
        &self,
        kind: &'static str,
        path: &str,
        mut effect: impl FnMut(&mut Namespace, &str) -> Result<T> + 'static,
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
        self.hdfs("length", path, |hdfs, path| Ok(hdfs.length(path))).await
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
        let file = self.hdfs("create", path, Namespace::create).await?;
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
        let (file, synced) = self.hdfs("append", path, Namespace::append).await?;
        Ok(Box::new(Stream { link: self.clone(), path: path.to_owned(), file, synced, unsynced: Vec::new() }))
    }

    async fn recover(&self, path: &str) -> Result<Option<u64>> {
        loop {
            let ask =
                |hdfs: &mut Namespace, path: &str| Ok(hdfs.recover(path).map(|file| (file.is_open(), file.synced)));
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
        let sync = move |hdfs: &mut Namespace, _: &str| {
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
        let close = move |hdfs: &mut Namespace, path: &str| {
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
