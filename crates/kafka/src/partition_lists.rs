//! Partitions with their offsets, to and from librdkafka's lists.

use landfall_api::kafka::{Commit, Commits};
use landfall_core::record::Partition;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

pub fn list<'a>(offsets: impl Iterator<Item = (&'a Partition, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(&partition.topic, partition.number, offset)?;
    }
    Ok(list)
}

pub fn commit_list(commits: &Commits) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, commit) in commits {
        let mut entry = list.add_partition(&partition.topic, partition.number);
        entry.set_offset(Offset::Offset(commit.offset))?;
        entry.set_metadata(&commit.metadata);
    }
    Ok(list)
}

/// The entries of an answer that have an offset.
pub fn entries(list: &TopicPartitionList) -> KafkaResult<Commits> {
    let mut found = Commits::new();
    for entry in list.elements() {
        entry.error()?;
        if let Offset::Offset(offset) = entry.offset() {
            let metadata = entry.metadata().to_owned();
            found.insert(Partition::new(entry.topic(), entry.partition()), Commit { offset, metadata });
        }
    }
    Ok(found)
}
