//! What the sinks ask of a store.
//!
//! Every store can stage a file where no reader looks, publish or delete it, and keep a small value that it compares
//! and sets. A file system can also let a file grow under its final name, open a closed one again, and move a folder.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::Result;

#[async_trait(?Send)]
pub trait Store: Send + Sync {
    /// The path in a location such as the metastore gives, which must be in this store.
    fn path_of(&self, location: &str) -> Result<String>;

    /// The inverse of `path_of`.
    fn location_of(&self, path: &str) -> String;

    /// The names in a folder, sorted, with those of unfinished files. A missing folder is empty.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Those of `list` that are folders.
    async fn list_folders(&self, folder: &str) -> Result<Vec<String>>;

    /// `None` if the file is missing. Of a file that is still open, the last block is left out.
    async fn read(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>>;

    /// `None` if the path is missing.
    async fn length(&self, path: &str) -> Result<Option<u64>>;

    /// Fails if files cannot be written below this path, which need not exist, or `synced` while they grow.
    /// It makes an empty file, and deletes it.
    async fn check_writable(&self, path: &str, synced: bool) -> Result<()>;

    /// Fails if a file at `staged` could never be published in `folder`. Neither need exist.
    async fn check_publishable(&self, _staged: &str, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// For `landfall check`: the server that holds this path, which need not exist, and how it stores files there.
    async fn describe(&self, path: &str) -> Result<String> {
        Ok(self.location_of(path))
    }

    async fn make_folder(&self, path: &str) -> Result<()>;

    /// Begins a file under a name that is new. It makes missing folders. A file system fails if the file exists.
    async fn create(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Begins a file that needs no publishing, since no reader looks for it until it is closed. It is then whole and
    /// durable. If it is never closed, `list` may show it, and `delete` removes all that there is of it.
    async fn create_in_place(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.create(path).await
    }

    /// Begins a file that is to be published as `path`. Only in a file system can it be read before that.
    async fn stage(&self, staged: &str, _path: &str) -> Result<Box<dyn Upload>> {
        self.create(staged).await
    }

    /// How many bytes an upload gathers in memory before it sends them.
    fn upload_buffer(&self) -> usize {
        0
    }

    /// Gives a file from `stage` its final name, in a folder that exists. Readers see it all at once. In HDFS it gets
    /// the rights of a file that was made in that folder.
    async fn publish(&self, staged: &str, path: &str) -> Result<Renamed>;

    /// The same for a file from `create`, over one that may be there.
    async fn replace(&self, staged: &str, path: &str) -> Result<()>;

    /// Deletes a file or a whole folder, if it is there. That stops a file's writer.
    async fn delete(&self, path: &str) -> Result<()>;

    /// The same for a file that was closed, which may be cheaper.
    async fn delete_closed(&self, path: &str) -> Result<()> {
        self.delete(path).await
    }

    /// The value that is kept in `folder`, which holds nothing else.
    fn cell(self: Arc<Self>, folder: String) -> Box<dyn Cell>;

    fn file_system(&self) -> Option<&dyn FileSystem> {
        None
    }
}

#[async_trait(?Send)]
pub trait FileSystem: Store {
    /// Atomic, for folders too. Renaming an open file does not stop its writer.
    async fn rename(&self, from: &str, to: &str) -> Result<Renamed>;

    /// Opens a closed file of `length` bytes again. It stops no one: no other writer may know of the file.
    async fn append(&self, path: &str, length: u64) -> Result<Box<dyn Upload>>;

    /// Stops a file's writer, and returns the final length, or `None` if the file is missing.
    async fn recover(&self, path: &str) -> Result<Option<u64>>;

    /// Whether the file may have a writer that `recover` cannot stop. Only a copy in its place is then safe from it.
    async fn has_unstoppable_writer(&self, _path: &str) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renamed {
    Done,
    NoSource,
    TargetExists,
}

/// After any error the file is unusable, and must be dropped and recovered.
#[async_trait(?Send)]
pub trait Upload {
    /// Readers may see these bytes at any time from now on.
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// The bytes that it has gathered in memory.
    fn held(&self) -> usize {
        0
    }

    /// Makes all that was written durable and visible.
    async fn sync(&mut self) -> Result<()>;

    /// Syncs and closes the file, whose name is now `path`.
    async fn close(self: Box<Self>, path: &str) -> Result<()>;
}

/// A small value that many processes change by compare-and-set. An error of the kind `Halt` says where it is damaged.
#[async_trait(?Send)]
pub trait Cell: Send + Sync {
    /// Fails if the store cannot be trusted to compare. It leaves the value alone.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    async fn read(&self) -> Result<Contents>;

    /// Stores `value` if the cell is still at `version`, and returns the new one. With `None` someone else came first,
    /// or else this very call did and lost its answer, so a change may be applied twice.
    async fn compare_and_set(&self, version: Option<&str>, value: Bytes) -> Result<Option<String>>;

    /// Deletes what crashes and clashes have left behind.
    async fn sweep(&self) -> Result<()>;
}

#[derive(Default)]
pub struct Contents {
    /// It never recurs. `None` if the cell does not exist.
    pub version: Option<String>,
    /// The file that holds the value, and the value. `None` until it is first set.
    pub value: Option<(String, Bytes)>,
}
