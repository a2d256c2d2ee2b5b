//! A file on its way to S3, in parts.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use landfall_core::error::{Error, Result};
use tokio::runtime::Handle;

use super::bucket::{Bucket, Condition};
use super::marker::{Marker, Parts, marker_path};
use crate::store::contract::Upload;

/// The least that S3 takes, but for a file's last part.
pub const PART_BYTES: usize = 5 << 20;
/// Parts double in size after each so many, since an upload may have only 10,000.
const PARTS_OF_ONE_SIZE: usize = 2000;
const PARTS_AT_ONCE: usize = 4;

pub struct S3Upload {
    bucket: Arc<Bucket>,
    path: String,
    /// If closing it is to leave the upload open: the path that its marker stands for.
    staged: Option<String>,
    /// Less than a part.
    buffer: Vec<u8>,
    sent: Option<Parts>,
}

impl S3Upload {
    /// Sends nothing yet.
    pub fn new(bucket: Arc<Bucket>, path: &str, staged: Option<&str>) -> Self {
        Self { bucket, path: path.to_owned(), staged: staged.map(str::to_owned), buffer: Vec::new(), sent: None }
    }

    fn marker_path(&self) -> String {
        marker_path(self.staged.as_ref().unwrap_or(&self.path))
    }

    /// If this process has been deposed, its successor may sweep the marker away before the upload begins. So the marker is
    /// put again afterwards, in a task that goes on when the writer is dropped.
    async fn begin(&self) -> Result<String> {
        let (bucket, path, marker_path) = (self.bucket.clone(), self.path.clone(), self.marker_path());
        let is_staged = self.staged.is_some();
        let runtime = bucket.connections.runtime.clone().unwrap_or_else(Handle::current);
        let task = runtime.spawn(async move {
            mark(&bucket, &marker_path, &path, is_staged).await?;
            let begun = bucket.begin_upload(&path).await;
            let marked = mark(&bucket, &marker_path, &path, is_staged).await;
            begun.and_then(|id| marked.map(|()| id))
        });
        task.await.map_err(Error::outage)?
    }

    async fn send(&mut self, parts: Vec<Bytes>) -> Result<Parts> {
        let mut sent = match self.sent.take() {
            Some(sent) => sent,
            None => Parts { upload_id: self.begin().await?, etags: Vec::new() },
        };
        let numbered = stream::iter((sent.etags.len()..).zip(parts));
        let puts = numbered.map(|(index, part)| self.bucket.put_part(&self.path, &sent.upload_id, index, part));
        let etags: Vec<String> = puts.buffered(PARTS_AT_ONCE).try_collect().await?;
        sent.etags.extend(etags);
        Ok(sent)
    }
}

async fn mark(bucket: &Bucket, marker_path: &str, path: &str, is_staged: bool) -> Result<()> {
    let json = Marker::json(path, None)?.into();
    if is_staged {
        // A request that was held up must not replace the marker of the whole file.
        bucket.put_if(marker_path, Condition::Missing, json).await.map(drop)
    } else {
        bucket.put(marker_path, json).await
    }
}

#[async_trait(?Send)]
impl Upload for S3Upload {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let (sent, mut parts) = (self.sent.as_ref().map_or(0, |sent| sent.etags.len()), Vec::new());
        while !bytes.is_empty() {
            let size = PART_BYTES << ((sent + parts.len()) / PARTS_OF_ONE_SIZE);
            let piece = bytes.split_to(bytes.len().min(size - self.buffer.len()));
            if piece.len() == size {
                parts.push(piece);
                continue;
            }
            // As a vector grows, but never beyond a part.
            let capacity = (self.buffer.len() + piece.len()).next_power_of_two().min(size);
            self.buffer.reserve_exact(capacity - self.buffer.len());
            self.buffer.extend_from_slice(&piece);
            if self.buffer.len() == size {
                parts.push(std::mem::take(&mut self.buffer).into());
            }
        }
        if !parts.is_empty() {
            self.sent = Some(self.send(parts).await?);
        }
        Ok(())
    }

    fn held(&self) -> usize {
        self.buffer.capacity()
    }

    async fn sync(&mut self) -> Result<()> {
        Err(Error::setup("an object in S3 cannot be read until it is whole").at(self.bucket.place(&self.path)))
    }

    async fn close(mut self: Box<Self>, _: &str) -> Result<()> {
        let rest = Bytes::from(std::mem::take(&mut self.buffer));
        if self.sent.is_none() && self.staged.is_none() {
            return self.bucket.put(&self.path, rest).await;
        }
        let last = (!rest.is_empty() || self.sent.is_none()).then_some(rest);
        let parts = self.send(Vec::from_iter(last)).await?;
        if self.staged.is_some() {
            self.bucket.put(&self.marker_path(), Marker::json(&self.path, Some(parts))?.into()).await
        } else if self.bucket.complete_upload(&self.path, &parts.upload_id, &parts.etags).await? {
            self.bucket.delete(&self.marker_path()).await
        } else {
            Err(Error::outage("its upload was aborted").at(self.bucket.place(&self.path)))
        }
    }
}
