//! One file of a full-ACID table, read from its store.

use std::ops::Range;

use arrow::datatypes::FieldRef;
use bytes::Bytes;
use landfall_core::error::{Error, Locate, Result};
use landfall_formats::orc::{AcidReader, Events, POSITION};
use tokio::task::yield_now;

use crate::hive::acid::folders::{Folder, cleaned_away};
use crate::hive::acid::table::AcidTable;
use crate::store::Store;

/// Most deltas' files are smaller, and take one request.
const TAIL_BYTES: u64 = 1 << 20;

pub struct BucketFile<'a> {
    source: Source<'a>,
    pub reader: AcidReader,
}

struct Source<'a> {
    store: &'a dyn Store,
    path: &'a str,
    /// The file's last bytes, and where they start.
    tail: Bytes,
    start: u64,
}

impl Source<'_> {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.start + self.tail.len() as u64 {
            return Err(Error::setup("it is cut short"));
        }
        match range.start.checked_sub(self.start) {
            Some(from) => Ok(self.tail.slice(from as usize..(range.end - self.start) as usize)),
            None => read(self.store, self.path, range).await,
        }
    }
}

async fn read(store: &dyn Store, path: &str, range: Range<u64>) -> Result<Bytes> {
    let length = range.end - range.start;
    store.read(path, range).await?.filter(|bytes| bytes.len() as u64 == length).ok_or_else(|| cleaned_away(path))
}

impl<'a> BucketFile<'a> {
    /// `None` if it is empty, as Hive leaves some.
    pub async fn open(store: &'a dyn Store, path: &'a str) -> Result<Option<Self>> {
        let length = store.length(path).await?.ok_or_else(|| cleaned_away(path))?;
        if length == 0 {
            return Ok(None);
        }
        let start = length.saturating_sub(TAIL_BYTES);
        let source = Source { store, path, tail: read(store, path, start..length).await?, start };
        let reader = AcidReader::open(length, async |range| source.read(range).await).await.at(path)?;
        Ok(Some(Self { source, reader }))
    }

    /// Shows `visit` the events of one stripe with these columns, until it returns false.
    pub async fn scan(
        &self,
        stripe: usize,
        columns: &[FieldRef],
        mut visit: impl FnMut(Events) -> Result<bool>,
    ) -> Result<()> {
        let read = async |range| self.source.read(range).await;
        let mut stripe = self.reader.stripe(stripe, columns, read).await.at(self.source.path)?;
        while let Some(events) = stripe.next_events().at(self.source.path)? {
            if !visit(events)? {
                break;
            }
            // The heartbeats and the worker's other sinks share this thread.
            yield_now().await;
        }
        Ok(())
    }
}

/// The paths of a folder's files.
pub async fn bucket_files(store: &dyn Store, location: &str, folder: &Folder) -> Result<Vec<String>> {
    let paths = folder.files(store, location).await?;
    match paths.iter().find(|path| path.ends_with("_flush_length")) {
        Some(path) => Err(Error::outage(format_args!("{path}: someone streams into the table, and has a file open"))),
        None => Ok(paths),
    }
}

/// One of the table's columns, as a file's reader wants it named.
pub fn column(table: &AcidTable, index: usize) -> FieldRef {
    let field = table.mapping.schema.field(index).clone();
    field.with_metadata([(POSITION.to_owned(), index.to_string())].into()).into()
}
