//! HDFS, with what it does to a writer: bytes that leak before a sync and end mid-record, leases that
//! outlive their process, renames that stop no one, and open files that cannot be read.

use std::collections::BTreeMap;

use landfall_core::error::{Error, Result};
use landfall_lake::store::Renamed;

#[derive(Default)]
pub struct Namespace {
    /// A file's index, or `None` for a folder.
    paths: BTreeMap<String, Option<usize>>,
    /// All that were ever made. A writer holds on to its file, not to a path.
    pub files: Vec<File>,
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
    pub fn receive(&mut self, start: usize, packet: &[u8]) -> Result<()> {
        if self.is_open() && (start..start + packet.len()).contains(&self.bytes.len()) {
            self.bytes.extend(&packet[self.bytes.len() - start..]);
        }
        (self.state == State::Leased).then_some(()).ok_or_else(|| Error::outage("the lease is gone"))
    }
}

impl Namespace {
    pub fn file(&self, path: &str) -> Option<&File> {
        Some(&self.files[(*self.paths.get(path)?)?])
    }

    /// As the NameNode knows it. A folder's is 0.
    pub fn length(&self, path: &str) -> Option<u64> {
        self.paths.get(path).map(|file| file.map_or(0, |file| self.files[file].synced as u64))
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

    pub fn create(&mut self, path: &str) -> Result<usize> {
        if self.paths.contains_key(path) {
            return Err(Error::outage("it exists"));
        }
        self.make_folder(parent(path));
        self.paths.insert(path.to_owned(), Some(self.files.len()));
        self.files.push(File { bytes: Vec::new(), synced: 0, state: State::Leased });
        Ok(self.files.len() - 1)
    }

    /// Returns the file and its length.
    pub fn append(&mut self, path: &str) -> Result<(usize, usize)> {
        let closed = self.paths.get(path).copied().flatten().filter(|&file| !self.files[file].is_open());
        let file = closed.ok_or_else(|| Error::outage("it is missing or open"))?;
        self.files[file].state = State::Leased;
        Ok((file, self.files[file].synced))
    }

    fn take_tree(&mut self, root: &str) -> Vec<(String, Option<usize>)> {
        let paths: Vec<String> = self.below(root).chain([root]).map(str::to_owned).collect();
        paths.iter().filter_map(|path| self.paths.remove_entry(path)).collect()
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<Renamed> {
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

    pub fn delete(&mut self, path: &str) {
        for file in self.take_tree(path).into_iter().filter_map(|(_, file)| file) {
            self.files[file].state = State::Deleted;
        }
    }

    /// The first request starts a recovery, and the next finds it done. Any of the unsynced bytes may survive.
    pub fn recover(&mut self, path: &str) -> Option<&File> {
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
