//! What the released binary left in an HDFS sink's hidden folder. The new one is free to keep it otherwise.

use serde_json::Value;

use crate::support::{Pipeline, hdfs};

pub struct Ledger {
    root: String,
    staging: String,
    head: Value,
}

impl Ledger {
    /// While no process can write it. It is empty if the record is gone, as when a frozen process's commit arrives.
    pub fn read(pipeline: &Pipeline, root: &str, sink: &str) -> Self {
        let hidden = format!("{root}/_landfall/{}.{sink}", pipeline.name);
        let folder = format!("{hidden}/ledger");
        let record = hdfs::list(&folder).iter().find_map(|name| Some(name.strip_prefix("HEAD.")?.to_owned()));
        let json = record.and_then(|record| hdfs::text_if_any(&format!("{folder}/{record}")));
        let head = json.map_or(Value::Null, |json| serde_json::from_str(&json).unwrap());
        Self { root: root.to_owned(), staging: format!("{hidden}/staging"), head }
    }

    /// Whether it lists a file of which the start is committed, and which goes on beyond that.
    pub fn has_uncommitted_tail(&self) -> bool {
        self.files().any(|file| {
            let committed = file["length"].as_u64().unwrap() as usize;
            let path = format!("{}{}", self.root, file["name"].as_str().unwrap());
            committed > 0 && hdfs::text_if_any(&path).is_some_and(|text| text.len() > committed)
        })
    }

    /// Whether a file is staged that no commit has listed.
    pub fn has_uncommitted_file(&self) -> bool {
        !self.head.is_null() && hdfs::list(&self.staging).iter().any(|name| !self.lists(name))
    }

    /// Whether a file is committed, and still waits for its name.
    pub fn has_unnamed_file(&self) -> bool {
        hdfs::list(&self.staging).iter().any(|name| self.lists(name))
    }

    fn lists(&self, staged: &str) -> bool {
        self.files().any(|file| file["staged"] == staged)
    }

    fn files(&self) -> impl Iterator<Item = &Value> {
        self.head["files"].as_array().into_iter().flatten()
    }
}
