//! A file on this machine's disk that is being written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::Result;

use super::durable::{on_disk, parent, sync_folder};
use crate::store::contract::Upload;

pub struct LocalFile {
    file: Arc<File>,
    /// Its first, for messages.
    path: String,
}

impl LocalFile {
    pub fn new(file: File, path: &Path) -> Self {
        // Where that fails, so does the lock with which a successor looks for a writer.
        _ = file.lock();
        Self { file: Arc::new(file), path: path.display().to_string() }
    }

    async fn with(&self, work: impl FnOnce(&File) -> io::Result<()> + Send + 'static) -> Result<()> {
        let file = self.file.clone();
        on_disk(&self.path, move |_| work(&file)).await
    }
}

#[async_trait(?Send)]
impl Upload for LocalFile {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.with(move |mut file| file.write_all(&bytes)).await
    }

    async fn sync(&mut self) -> Result<()> {
        self.with(File::sync_data).await
    }

    async fn close(self: Box<Self>, path: &str) -> Result<()> {
        let file = self.file;
        let close = move |path: &Path| {
            file.sync_data()?;
            // A child that is being started holds a copy of the descriptor, and with it the lock.
            _ = file.unlock();
            sync_folder(parent(path))
        };
        on_disk(path, close).await
    }
}
