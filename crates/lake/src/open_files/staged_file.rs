//! One file, from its creation where no reader looks until it is closed.

use std::sync::Arc;

use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;
use landfall_formats::file::{FileEncoder, Room};

use super::series::NewFile;
use crate::store::{Store, Upload};

/// A file as far as it has been written.
#[derive(Clone)]
pub struct Written<L> {
    pub label: L,
    /// The bytes sent.
    pub length: u64,
    /// The rows taken.
    pub rows: u64,
}

/// A file that still takes rows.
pub struct OpenFile<L> {
    pub encoder: Box<dyn FileEncoder>,
    pub staged: StagedFile<L>,
}

/// The bytes of a file, on their way to the store.
pub struct StagedFile<L> {
    pub written: Written<L>,
    store: Arc<dyn Store>,
    path: String,
    /// `None` while the file is parked.
    upload: Option<Box<dyn Upload>>,
}

impl<L> OpenFile<L> {
    pub fn new(store: &Arc<dyn Store>, file: NewFile<L>, upload: Box<dyn Upload>) -> Self {
        let (NewFile { label, staged_path: path, encoder }, upload) = (file, Some(upload));
        let written = Written { label, length: 0, rows: 0 };
        Self { encoder, staged: StagedFile { written, store: store.clone(), path, upload } }
    }

    /// The bytes in memory that it cannot send before it has more, or ends.
    pub fn pinned(&self) -> usize {
        self.encoder.footer() + self.staged.upload.as_ref().map_or(0, |upload| upload.held())
    }

    /// Returns how many of the rows it took.
    pub async fn write(&mut self, rows: &Rows, room: Room) -> Result<usize> {
        let taken = self.encoder.write(rows, room)?;
        self.staged.written.rows += taken as u64;
        self.staged.send(self.encoder.take_bytes()).await?;
        Ok(taken)
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.encoder.flush()?;
        self.staged.send(self.encoder.take_bytes()).await
    }

    pub async fn sync(&mut self) -> Result<()> {
        self.flush().await?;
        self.staged.sync().await
    }

    /// Gives up its memory and its upload until more rows come. Only for a file that is still
    /// staged, which no one else touches: a zombie must never append to one that has its name.
    pub async fn park(&mut self) -> Result<()> {
        self.flush().await?;
        self.staged.close().await
    }

    /// Sends the rest of the file, and leaves it open.
    pub async fn finish(self) -> Result<StagedFile<L>> {
        let Self { encoder, mut staged } = self;
        staged.send(encoder.finish()?).await?;
        Ok(staged)
    }
}

impl<L> StagedFile<L> {
    async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let upload = match (self.upload.take(), self.store.file_system()) {
            (Some(upload), _) => upload,
            (None, Some(files)) => files.append(&self.path, self.written.length).await?,
            (None, None) => return Err(Error::halt("internal error: a file was parked in a store that cannot append")),
        };
        self.written.length += bytes.len() as u64;
        self.upload.insert(upload).write(bytes.into()).await
    }

    pub(super) async fn sync(&mut self) -> Result<()> {
        let Some(upload) = &mut self.upload else { return Ok(()) };
        upload.sync().await
    }

    pub(super) async fn close(&mut self) -> Result<()> {
        let Some(upload) = self.upload.take() else { return Ok(()) };
        upload.close(&self.path).await
    }

    /// Closes a tailed file, which has been published as `path`.
    pub async fn close_published(self, path: String) -> Result<()> {
        let Some(upload) = self.upload else { return Ok(()) };
        upload.close(&path).await
    }
}
