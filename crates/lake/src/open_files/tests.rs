//! The set over a store that is no file system.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::Result;
use landfall_core::sync::lock;
use landfall_expr::testing::texts;
use landfall_formats::file::FileFormat;

use super::series::{NewFile, Series};
use super::set::{OpenFiles, Overflow, Policy};
use crate::store::{Cell, Renamed, Store, Upload};

/// Its files appear when they are closed, and never change. The set has no need of the other calls.
#[derive(Clone, Default)]
struct Objects(Arc<Mutex<BTreeMap<String, String>>>);

#[async_trait(?Send)]
impl Store for Objects {
    async fn create(&self, _: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Put(self.clone(), Vec::new())))
    }

    fn path_of(&self, _: &str) -> Result<String> {
        unreachable!()
    }
    fn location_of(&self, _: &str) -> String {
        unreachable!()
    }
    async fn list(&self, _: &str) -> Result<Vec<String>> {
        unreachable!()
    }
    async fn list_folders(&self, _: &str) -> Result<Vec<String>> {
        unreachable!()
    }
    async fn read(&self, _: &str, _: Range<u64>) -> Result<Option<Bytes>> {
        unreachable!()
    }
    async fn length(&self, _: &str) -> Result<Option<u64>> {
        unreachable!()
    }
    async fn check_writable(&self, _: &str, _: bool) -> Result<()> {
        unreachable!()
    }
    async fn make_folder(&self, _: &str) -> Result<()> {
        unreachable!()
    }
    async fn publish(&self, _: &str, _: &str) -> Result<Renamed> {
        unreachable!()
    }
    async fn replace(&self, _: &str, _: &str) -> Result<()> {
        unreachable!()
    }
    async fn delete(&self, _: &str) -> Result<()> {
        unreachable!()
    }
    fn cell(self: Arc<Self>, _: String) -> Box<dyn Cell> {
        unreachable!()
    }
}

struct Put(Objects, Vec<u8>);

#[async_trait(?Send)]
impl Upload for Put {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.1.extend(bytes);
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        unreachable!()
    }

    async fn close(self: Box<Self>, path: &str) -> Result<()> {
        assert_eq!(lock(&self.0.0).insert(path.to_owned(), String::from_utf8(self.1).unwrap()), None);
        Ok(())
    }
}

struct Named(&'static str);

impl Series for Named {
    type Label = &'static str;

    fn next_file(&self) -> Result<NewFile<Self::Label>> {
        let encoder = FileFormat::default().encoder(&texts(&[]).columns.schema())?;
        Ok(NewFile { label: self.0, staged_path: self.0.to_owned(), encoder })
    }
}

#[tokio::test]
async fn a_store_that_cannot_append_ends_its_files_when_memory_runs_out() {
    let store = Objects::default();
    let policy = Policy { streams: 1, tails: false, in_place: false, overflow: Overflow::Append };
    let mut files = OpenFiles::new(Arc::new(store.clone()), policy);
    let [a, b, c] = ["a", "b", "c"].map(|name| files.add(name, Named(name)));

    let rows = texts(&["1", "2", "3", "4"].map(Some));
    assert_eq!(files.write(&rows, &[c, a, b, c]).await.unwrap(), 4);
    files.make_room(1 << 20).await.unwrap();
    assert!(!files.is_full());

    assert_eq!(files.write(&rows.slice(0..2), &[b]).await.unwrap(), 2);
    files.make_room(100).await.unwrap();
    assert!(files.is_full() && lock(&store.0).is_empty());

    assert!(files.end_files().await.unwrap().is_empty());
    let ended = Vec::from_iter(files.ended().map(|file| (file.label, file.rows, file.length)));
    assert_eq!(ended, [("a", 1, 2), ("b", 3, 6), ("c", 2, 4)]);
    assert_eq!(Vec::from_iter(lock(&store.0).values()), ["2\n", "3\n1\n2\n", "1\n4\n"]);
}
