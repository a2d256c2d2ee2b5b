//! A file that is being written. It stays with the NameNode that opened it, so a failover ends it.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::file::FileWriter;
use landfall_core::error::Result;

use super::{Hdfs, is_erasure_coded};
use crate::store::contract::Upload;

pub struct HdfsFile {
    hdfs: Hdfs,
    path: String,
    writer: FileWriter,
    written: usize,
    synced: usize,
}

impl HdfsFile {
    pub(super) fn new(hdfs: Hdfs, path: &str, writer: FileWriter, length: usize) -> Self {
        Self { hdfs, path: path.to_owned(), writer, written: length, synced: length }
    }
}

#[async_trait(?Send)]
impl Upload for HdfsFile {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.written += self.hdfs.watch(&self.path, self.writer.write_bytes(bytes)).await?;
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        if self.synced < self.written {
            self.hdfs.watch(&self.path, self.writer.hsync()).await?;
            self.synced = self.written;
        }
        Ok(())
    }

    async fn close(self: Box<Self>, path: &str) -> Result<()> {
        let Self { hdfs, mut writer, written, synced, .. } = *self;
        hdfs.call(path, async |client| {
            if synced < written {
                match writer.hsync().await {
                    // Closing alone makes such a file durable.
                    Err(error) if is_erasure_coded(&error) => return writer.close().await,
                    outcome => outcome?,
                }
            }
            // The NameNode usually declines the first request to close, because the DataNodes' reports
            // are a moment late, and the crate then sleeps for half a second. Once the last block is
            // readable, giving up the lease closes the file at once.
            let shortcut = async {
                loop {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                    if client.read(path).await?.file_length() == written && client.recover_lease(path).await? {
                        return Ok(());
                    }
                }
            };
            tokio::select! {
                closed = writer.close() => closed,
                closed = shortcut => closed,
            }
        })
        .await
    }
}
