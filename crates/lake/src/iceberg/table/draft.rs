//! One attempt at a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use landfall_core::token;

use super::contents::LiveFile;
use crate::iceberg::catalog::Table;
use crate::iceberg::spec::{DataFile, Update};

pub struct Draft {
    /// The version that it changes.
    pub base: Arc<Table>,
    /// Of its snapshot, which it has if it adds or removes files.
    pub snapshot_id: i64,
    pub sequence: i64,
    pub added: Vec<DataFile>,
    pub removed: Vec<Arc<LiveFile>>,
    pub summary: BTreeMap<String, String>,
    /// Whether it leaves the table's rows as they are.
    pub is_rewrite: bool,
    pub merges_manifests: bool,
    pub properties: BTreeMap<String, String>,
    /// Those that are neither its snapshot nor its properties.
    pub updates: Vec<Update>,
    /// The files that were written for this attempt alone.
    pub written: Vec<String>,
}

impl Draft {
    pub(super) fn new(base: Arc<Table>) -> Self {
        let chance = u128::from_str_radix(&token::fresh(), 16).unwrap_or_default();
        Self {
            snapshot_id: (chance as i64 ^ (chance >> 64) as i64) & i64::MAX,
            sequence: base.metadata.last_sequence_number + 1,
            base,
            added: Vec::new(),
            removed: Vec::new(),
            summary: BTreeMap::new(),
            is_rewrite: false,
            merges_manifests: false,
            properties: BTreeMap::new(),
            updates: Vec::new(),
            written: Vec::new(),
        }
    }

    /// Adds files that no later attempt can use.
    pub fn add_once(&mut self, files: Vec<DataFile>) {
        self.written.extend(files.iter().map(|file| file.path.clone()));
        self.added.extend(files);
    }
}
