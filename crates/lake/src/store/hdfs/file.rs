//! A file that is being written. It stays with the NameNode that opened it, so a failover ends it.
//!
//! hdfs-native cannot tell the NameNode to avoid a DataNode, and may hang when one dies. So a write that fails or stalls
//! looks for a dead DataNode among those of its block. While one is known, each block is asked for here first, with that
//! one excluded. The NameNode takes the crate's own request for a repetition, and answers it with the same block.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::LocalBoxFuture;
use hdfs_native::HdfsError;
use hdfs_native::file::FileWriter;
use landfall_core::error::{Error, Result};
use landfall_core::memory::LARGE;
use landfall_core::sync::lock;
use tokio::time::{sleep, timeout};

use super::namenodes::{NameNode, is_erasure_coded, unless_refused};
use super::place::Place;
use super::rpc::{AddBlockRequest, Block};
use crate::store::contract::Upload;

/// After how long a write counts as stalled.
const STALL: Duration = Duration::from_secs(2);
/// How long the search for a dead DataNode may put off an error.
const INQUEST: Duration = Duration::from_secs(8);
/// A large buffer is written in such steps, each with a timeout of its own. They are longer than a packet.
const PIECE_BYTES: usize = LARGE / 8;

pub struct HdfsFile {
    lease: Lease,
    writer: FileWriter,
    /// The length at which it was opened.
    start: usize,
    written: usize,
    synced: usize,
    /// Asked for only once a DataNode is dead.
    block_size: Option<usize>,
}

/// An open file, as the NameNode knows it.
struct Lease {
    place: Place,
    namenode: Arc<NameNode>,
}

impl HdfsFile {
    pub(super) fn new(place: Place, namenode: Arc<NameNode>, writer: FileWriter, length: usize) -> Self {
        lock(&place.service.open_paths).insert(place.path.clone(), None);
        let lease = Lease { place, namenode };
        Self { lease, writer, start: length, written: length, synced: length, block_size: None }
    }

    /// Has the next block avoid the dead DataNodes, if one begins here. Returns how many bytes the block still takes.
    async fn steer(&mut self) -> Result<usize> {
        let excluded = self.lease.place.service.dead_datanodes.all();
        if excluded.is_empty() {
            return Ok(usize::MAX);
        }
        let (lease, published) = (&self.lease, self.lease.published_path());
        let NameNode { client, rpc, lease_holder, .. } = &*lease.namenode;
        let path = published.as_ref().unwrap_or(&lease.place.path);
        let block_size = match self.block_size {
            Some(size) => size,
            None => lease.watch(client.get_file_info(path)).await?.blocksize.unwrap_or(u64::MAX).max(1) as usize,
        };
        self.block_size = Some(block_size);
        let room = block_size - self.written % block_size;
        // Asking for a later block commits the one before, which is still open. If this process died just then, the file
        // could not be recovered, which only a staged one never needs. After an append, the crate names no block before.
        if room < block_size || (self.written > 0 && (published.is_some() || self.written == self.start)) {
            return Ok(room);
        }
        let (writer, is_first) = (&mut self.writer, self.written == 0);
        let steering = async {
            let mut previous = None;
            if !is_first {
                if rpc.last_replicated_block(path).await?.is_none() {
                    return Ok(());
                }
                // This may give the block a new generation stamp.
                writer.hsync().await?;
                let last = rpc.last_replicated_block(path).await?;
                previous = last.map(|last| Block { length: block_size as u64, ..last.block });
            }
            let request = AddBlockRequest { src: path.clone(), lease_holder: lease_holder.clone(), previous, excluded };
            // If too few DataNodes are left, the dead ones get another chance.
            let added = rpc.add_block(request).await;
            unless_refused(added.inspect_err(|error| tracing::debug!("{path}: no block without the dead: {error}")))
                .map(drop)
        };
        lease.watch(steering).await.map(|()| room)
    }
}

impl Lease {
    fn published_path(&self) -> Option<String> {
        lock(&self.place.service.open_paths).get(&self.place.path).cloned().flatten()
    }

    fn path(&self) -> String {
        self.published_path().unwrap_or_else(|| self.place.path.clone())
    }

    /// Awaits a step of the writer's, but not once a DataNode that it needs is dead.
    fn watch<'a, T: 'a>(
        &'a self,
        step: impl Future<Output = Result<T, HdfsError>> + 'a,
    ) -> impl Future<Output = Result<T>> + 'a {
        self.watch_boxed(Box::pin(step))
    }

    async fn watch_boxed<T>(&self, step: LocalBoxFuture<'_, Result<T, HdfsError>>) -> Result<T> {
        let stalled = async {
            loop {
                sleep(STALL).await;
                if let Some(death) = self.find_death().await {
                    return death;
                }
            }
        };
        let mut blames_datanodes = false;
        let step = async {
            let outcome = step.await;
            // To replace a DataNode, the crate names the file by its first path, which a published one no longer has.
            blames_datanodes = matches!(
                outcome,
                Err(HdfsError::IOError(_) | HdfsError::DataTransferError(_) | HdfsError::FileNotFound(_))
            );
            outcome
        };
        let outcome = tokio::select! { biased;
            outcome = self.place.watch(step) => outcome,
            death = stalled => return Err(death),
        };
        if blames_datanodes && let Ok(Some(death)) = timeout(INQUEST, self.find_death()).await {
            return Err(death);
        }
        outcome
    }

    async fn find_death(&self) -> Option<Error> {
        let last = self.namenode.rpc.last_replicated_block(&self.path()).await.ok()??;
        let address = self.place.service.dead_datanodes.find_among(last.datanodes).await?;
        Some(Error::outage(format_args!("the DataNode {address} does not answer")).at(&self.place.location))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.place.service.open_paths).remove(&self.place.path);
    }
}

#[async_trait(?Send)]
impl Upload for HdfsFile {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let is_large = bytes.len() > LARGE;
        while !bytes.is_empty() {
            let room = self.steer().await?.min(if is_large { PIECE_BYTES } else { LARGE });
            let mut piece = bytes.split_to(room.min(bytes.len()));
            // The crate keeps a slice of the last packet until more comes, and with it the whole buffer.
            if is_large && bytes.len() < PIECE_BYTES {
                piece = Bytes::copy_from_slice(&piece);
            }
            self.written += self.lease.watch(self.writer.write_bytes(piece)).await?;
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<()> {
        if self.synced < self.written {
            self.lease.watch(self.writer.hsync()).await?;
            self.synced = self.written;
        }
        Ok(())
    }

    async fn close(self: Box<Self>, _: &str) -> Result<()> {
        let Self { lease, mut writer, written, synced, .. } = *self;
        let (client, path) = (&lease.namenode.client, &lease.path());
        let closing = async {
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
                    sleep(Duration::from_millis(10)).await;
                    if client.read(path).await?.file_length() == written && client.recover_lease(path).await? {
                        return Ok(());
                    }
                }
            };
            tokio::select! {
                closed = writer.close() => closed,
                closed = shortcut => closed,
            }
        };
        lease.watch(closing).await
    }
}
