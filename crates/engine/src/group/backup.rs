//! A copy of the consumer groups' records in a compacted topic, since Kafka forgets a group that has been empty for a week.
//!
//! A worker names itself the owner of its partitions before it writes anything, and signs their records when it has
//! made its last commit. So a record that its last owner has signed is exact, whatever a zombie has sent since. Any
//! other may lag behind the group, but never leads.

use std::collections::BTreeMap;

use landfall_api::claims::Owner;
use landfall_api::kafka::{Commit, Commits, Kafka, Producer};
use landfall_api::offset_metadata::{GroupMetadata, OffsetMetadata};
use landfall_api::rights::Rights;
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::error::{Locate, Result};
use landfall_core::record::Partition;
use landfall_state::{ChangelogReader, settled_ends};
use serde::{Deserialize, Serialize};

use crate::topics::own::{OwnTopic, Settings};

const FORMAT: u32 = 1;

/// Kafka compacts only closed segments.
const SETTINGS: Settings = &[("cleanup.policy", "compact"), ("segment.ms", "3600000")];

#[derive(Clone, Debug)]
pub struct Backup {
    topic: OwnTopic,
}

/// Its key is `<kind> <partition> <group>`, where the kind is `owner` or `commit`.
#[derive(Serialize, Deserialize)]
struct Value {
    landfall: u32,
    /// In a `commit`, only if that is the owner's last.
    owner: Option<Owner>,
    /// The offset and its metadata.
    commit: Option<(i64, String)>,
}

pub struct Saved {
    pub commit: Commit,
    /// Whether the group held just this when it was last used.
    pub is_exact: bool,
}

impl Backup {
    pub fn new(pipeline: &str) -> Self {
        Self { topic: OwnTopic::new(pipeline, "offsets", SETTINGS) }
    }

    pub fn list_rights(&self, rights: &mut Rights) {
        self.topic.list_rights(rights);
    }

    /// Makes the topic if it is missing.
    pub async fn prepare(&self, kafka: &dyn Kafka) -> Result<()> {
        self.topic.prepare(kafka).await.at(self.place())
    }

    fn place(&self) -> String {
        format!("spout.backup: the topic {}", self.topic.name())
    }

    pub async fn read(&self, kafka: &dyn Kafka, group: &str) -> Result<BTreeMap<Partition, Saved>> {
        let values = self.values(kafka, group).await.at(self.place())?;
        let saved = values.iter().filter_map(|((_, partition), Value { owner, commit, .. })| {
            let ((offset, metadata), last) = (commit.clone()?, values.get(&("owner".to_owned(), partition.clone())));
            let is_exact = owner.is_some() && last.is_some_and(|last| last.owner == *owner);
            Some((partition.clone(), Saved { commit: Commit { offset, metadata }, is_exact }))
        });
        Ok(saved.collect())
    }

    /// The last of each kind and partition.
    async fn values(&self, kafka: &dyn Kafka, group: &str) -> Result<BTreeMap<(String, Partition), Value>> {
        let mut values = BTreeMap::new();
        if !kafka.has_topic(self.topic.name()).await? {
            return Ok(values);
        }
        let partitions = [self.topic.partition.clone()];
        let ends = settled_ends(kafka, &partitions).await?;
        if ends.values().all(|&end| end == 0) {
            return Ok(values);
        }
        let own_key = |key: Option<&[u8]>| {
            let (kind, rest) = str::from_utf8(key?).ok()?.split_once(' ')?;
            let (partition, _) = rest.split_once(' ').filter(|&(_, own)| own == group)?;
            Some((kind.to_owned(), partition.parse::<Partition>().ok()?))
        };
        let mut reader = ChangelogReader::open(kafka, &partitions).await?;
        while let Some(batch) = reader.next(&ends).await? {
            for (key, json) in batch.keys.iter().map(own_key).zip(&batch.values) {
                if let (Some(key), Some(json)) = (key, json) {
                    values.insert(key, parse_versioned(json, FORMAT)?);
                }
            }
        }
        Ok(values)
    }

    pub fn writer<'a>(&'a self, kafka: &'a dyn Kafka, group: &'a str) -> BackupWriter<'a> {
        BackupWriter { backup: self, kafka, group, owner: Owner::fresh(), producer: None, saved: Commits::new() }
    }
}

/// One owner's writes. Each is given what the group is known to hold.
pub struct BackupWriter<'a> {
    backup: &'a Backup,
    kafka: &'a dyn Kafka,
    group: &'a str,
    owner: Owner,
    producer: Option<Box<dyn Producer>>,
    saved: Commits,
}

impl BackupWriter<'_> {
    /// Saves what has changed. The first call also names the owner, and must precede all that sinks write.
    pub async fn save(&mut self, records: &GroupMetadata) -> Result<()> {
        self.write(records, false).await
    }

    /// After the owner's last commit. That proves it the last owner only if it was named before.
    pub async fn sign(&mut self, records: &GroupMetadata) -> Result<()> {
        if self.saved.is_empty() { Ok(()) } else { self.write(records, true).await }
    }

    async fn write(&mut self, records: &GroupMetadata, signs: bool) -> Result<()> {
        let (commits, mut values) = (OffsetMetadata::write_all(records)?, Vec::new());
        for (partition, commit) in &commits {
            let key = |kind: &str| Some(format!("{kind} {partition} {}", self.group));
            let (saved, owner) = (self.saved.get(partition), Some(self.owner.clone()));
            if saved.is_none() {
                values.push((key("owner"), to_json(&Value { landfall: FORMAT, owner: owner.clone(), commit: None })?));
            }
            if signs || saved != Some(commit) {
                let (owner, commit) = (owner.filter(|_| signs), Some((commit.offset, commit.metadata.clone())));
                values.push((key("commit"), to_json(&Value { landfall: FORMAT, owner, commit })?));
            }
        }
        if let Some(lead) = commits.keys().next().filter(|_| !values.is_empty()) {
            let (backup, writer) = (self.backup, format!("offsets.{}", self.group));
            backup.topic.commit(self.kafka, &mut self.producer, &writer, lead, &values).await.at(backup.place())?;
        }
        self.saved = commits;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_is_written_alike() {
        let lines = include_str!("../../../../tests/data/formats/2/offsets-backup.jsonl").lines();
        let read = |line: &str| {
            let value: Value = parse_versioned(line.as_bytes(), FORMAT).unwrap();
            assert_eq!(to_json(&value).unwrap(), line);
            (value.owner.is_some(), value.commit.map(|(offset, _)| offset))
        };
        assert_eq!(Vec::from_iter(lines.map(read)), [(true, None), (false, Some(0)), (true, Some(2))]);
    }
}
