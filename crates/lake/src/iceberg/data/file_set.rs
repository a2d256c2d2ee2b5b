//! The Parquet files of one commit, in as many partitions as its rows have.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use indexmap::Equivalent;
use landfall_core::error::Result;
use landfall_core::record::Rows;
use landfall_formats::file::{Room, STRIPE_BYTES};

use super::encoder::encoder;
use super::layout::Layout;
use super::router::Router;
use crate::iceberg::files::{Author, Files, Folders};
use crate::iceberg::spec::{Content, DataFile, Literal, Metrics, Tuple};
use crate::open_files::{NewFile, OpenFiles, Overflow, Policy, Series};

pub struct FileSet {
    open: OpenFiles<Key, Partition>,
    maker: Rc<Maker>,
    memory: usize,
}

/// What all the files have in common.
struct Maker {
    files: Files,
    folders: Folders,
    author: Arc<Author>,
    layout: Arc<Layout>,
    spec_id: i32,
    target_bytes: u64,
    /// The locations of all that were begun.
    begun: RefCell<Vec<String>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key(Tuple);

/// Finds a `Key` without a copy of the row's values.
#[derive(Hash)]
struct RowKey<'a>(&'a [Option<Literal<'a>>]);

impl Equivalent<Key> for RowKey<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        self.0 == key.0
    }
}

struct Partition {
    maker: Rc<Maker>,
    values: Tuple,
}

impl FileSet {
    /// For one file of any size.
    pub fn single(
        files: &Files,
        folders: &Folders,
        author: &Arc<Author>,
        layout: &Arc<Layout>,
        spec_id: i32,
    ) -> Result<Self> {
        Self::new(files, folders, author, layout, spec_id, (u64::MAX, 2 * STRIPE_BYTES, 1))
    }

    /// The limits are a file's size, the memory, and how many files are streamed at most.
    pub fn new(
        files: &Files,
        folders: &Folders,
        author: &Arc<Author>,
        layout: &Arc<Layout>,
        spec_id: i32,
        (target_bytes, memory, streams): (u64, usize, usize),
    ) -> Result<Self> {
        // Each stream should have room for a whole row group, in the half of the memory that is theirs.
        let streams = (memory / 2 / STRIPE_BYTES).clamp(1, streams);
        let policy = Policy { streams, tails: false, in_place: true, overflow: Overflow::EndFiles };
        let maker = Maker {
            files: files.clone(),
            folders: folders.clone(),
            author: author.clone(),
            layout: layout.clone(),
            spec_id,
            target_bytes,
            begun: RefCell::default(),
        };
        Ok(Self { open: OpenFiles::new(files.0.at(&folders.data)?.0, policy), maker: maker.into(), memory })
    }

    pub fn memory_share(&self) -> f64 {
        self.open.share_of(self.memory)
    }

    /// Whether its files should end now.
    pub fn is_full(&self) -> bool {
        self.open.is_full()
    }

    /// Takes all the rows, each into its own partition.
    pub async fn route(&mut self, router: &Router, columns: Vec<ArrayRef>) -> Result<()> {
        let mut series = Vec::new();
        {
            let (values, mut partition, mut last) = (router.values(&columns), Vec::new(), Vec::new());
            for row in 0..if router.is_unpartitioned() { 1 } else { columns[0].len() } {
                partition.clear();
                partition.extend(values.iter().map(|value| value(row)));
                let same = series.last().copied().filter(|_| partition == last);
                series.push(same.unwrap_or_else(|| self.series_of(&partition)));
                std::mem::swap(&mut partition, &mut last);
            }
        }
        self.write_series(columns, &series).await
    }

    /// Takes all the rows into one partition.
    pub async fn write(&mut self, partition: &Tuple, columns: Vec<ArrayRef>) -> Result<()> {
        let series = self.series_of(partition);
        self.write_series(columns, &[series]).await
    }

    fn series_of(&mut self, partition: &[Option<Literal<'_>>]) -> usize {
        self.open.find(&RowKey(partition)).unwrap_or_else(|| {
            let values = Vec::from_iter(partition.iter().map(|value| value.clone().map(Literal::into_owned)));
            self.open.add(Key(values.clone()), Partition { maker: self.maker.clone(), values })
        })
    }

    async fn write_series(&mut self, columns: Vec<ArrayRef>, series: &[usize]) -> Result<()> {
        let (rows, mut done) = (Rows::loose(RecordBatch::try_new(self.maker.layout.arrow.clone(), columns)?), 0);
        while done < rows.len() {
            done += self.open.write(&rows.slice(done..rows.len()), series).await?;
        }
        self.open.make_room(self.memory).await
    }

    /// Deletes its files, whole or not.
    pub async fn discard(self) -> Result<()> {
        drop(self.open);
        self.maker.files.discard(self.maker.begun.take()).await
    }

    pub async fn finish(&mut self) -> Result<Vec<DataFile>> {
        self.open.end_files().await?;
        let files = self.open.ended().map(|written| {
            let (path, partition, metrics) = written.label.clone();
            DataFile {
                content: self.maker.layout.content,
                path,
                format: "PARQUET".to_owned(),
                spec_id: self.maker.spec_id,
                partition,
                rows: written.rows as i64,
                bytes: written.length as i64,
                metrics: metrics.get().cloned().unwrap_or_default().into(),
            }
        });
        Ok(files.collect())
    }
}

impl Series for Partition {
    type Label = (String, Tuple, Rc<OnceCell<Metrics>>);

    fn next_file(&self) -> Result<NewFile<Self::Label>> {
        let Maker { files, folders, author, layout, .. } = &*self.maker;
        let location = folders.data_file(author, if layout.content == Content::Data { "" } else { "-deletes" });
        self.maker.begun.borrow_mut().push(location.clone());
        let metrics = Rc::<OnceCell<Metrics>>::default();
        let (staged_path, encoder) = (files.0.at(&location)?.1, encoder(layout, metrics.clone())?);
        Ok(NewFile { label: (location, self.values.clone(), metrics), staged_path, encoder })
    }

    fn room(&self, bytes: u64, _: u64) -> Room {
        Room { bytes: self.maker.target_bytes.saturating_sub(bytes), ..Room::UNLIMITED }
    }
}
