//! Finds a key whose changes come from two partitions. Kafka orders only the records of one, so no mirror could tell
//! which of them is the later.
//!
//! It is a cache of fixed size, in which a key can lose its slot to another. It never takes one key for another.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use arrow::array::BinaryArray;
use foldhash::quality::RandomState;
use landfall_api::kafka::Topics;
use landfall_core::record::Partition;
use landfall_core::sync::lock;

/// Of 8 bytes each.
const SLOTS: usize = 1 << 22;

/// A process's workers and sinks share it. It takes no memory until it is used.
#[derive(Default)]
pub struct KeyPartitions {
    by_slot: RandomState,
    by_tag: RandomState,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// 48 bits of a key's hash, and then the number of its partition from 1.
    slots: Vec<u64>,
    numbers: BTreeMap<Partition, u16>,
    /// How many partitions each topic has.
    sizes: BTreeMap<Arc<str>, i32>,
}

impl KeyPartitions {
    /// Forgets all keys if a topic has grown, since those whose changes have been committed may move to other partitions.
    pub fn follow(&self, topics: &Topics) {
        let Seen { slots, sizes, .. } = &mut *lock(&self.seen);
        for (name, topic) in &topics.0 {
            if sizes.insert(name.clone(), topic.partitions).is_some_and(|size| size != topic.partitions) {
                slots.clear();
            }
        }
    }

    /// Notes the keys of the node `sink`, up to the first that has come from another partition. Returns its index and that.
    pub fn note(&self, sink: usize, partition: &Partition, keys: &BinaryArray) -> Option<(usize, Partition)> {
        let hash = |key| (self.by_slot.hash_one((sink, key)) as usize % SLOTS, self.by_tag.hash_one((sink, key)) << 16);
        let hashes = Vec::from_iter(keys.iter().map(hash));
        let Seen { slots, numbers, .. } = &mut *lock(&self.seen);
        if slots.is_empty() {
            *slots = vec![0; SLOTS];
        }
        let next = u16::try_from(numbers.len() + 1).unwrap_or(u16::MAX);
        let own = u64::from(*numbers.entry(partition.clone()).or_insert(next));
        // With nothing between them, the processor has many of these loads under way at once.
        std::hint::black_box(hashes.iter().fold(0, |all, &(slot, _)| all ^ slots[slot]));
        for (row, (slot, tag)) in hashes.into_iter().enumerate() {
            let other = slots[slot] ^ tag;
            if other != own
                && let Some((other, _)) =
                    (other < 1 << 16).then(|| numbers.iter().find(|(_, number)| u64::from(**number) == other)).flatten()
            {
                return Some((row, other.clone()));
            }
            slots[slot] = tag | own;
        }
        None
    }
}
