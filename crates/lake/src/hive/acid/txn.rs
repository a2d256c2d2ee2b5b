//! An open transaction, and the deltas that it has staged.

use crate::hive::metastore::{Operation, WrittenFiles};

use super::hidden_file::hidden_path;

/// It writes one delta into each folder that gets rows.
#[derive(Clone)]
pub struct Txn {
    pub id: i64,
    pub write_id: i64,
    /// How the paths of its hidden folders start.
    pub staging: String,
}

impl Txn {
    /// The hidden folder to write the files of its nth delta into.
    pub fn staging(&self, delta: usize) -> String {
        format!("{}-{delta}", self.staging)
    }

    /// Where to write the file that is to have this name in its nth delta.
    pub fn staged_path(&self, delta: usize, name: &str) -> String {
        hidden_path(&self.staging(delta), self.id, name)
    }
}

/// A transaction whose files are all closed.
pub struct Deltas {
    pub txn: Txn,
    pub operation: Operation,
    /// The path that each delta is to have, in its table or partition.
    pub targets: Vec<String>,
    /// The names of those partitions.
    pub partitions: Vec<String>,
    /// The index of each file's delta, and its name there.
    pub files: Vec<(usize, String)>,
    /// The same deltas, as the metastore's listeners are to hear of them.
    pub written: Vec<WrittenFiles>,
}
