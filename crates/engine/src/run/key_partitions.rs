//! Finds a key whose changes come from two partitions. Kafka orders only the records of one, so no mirror could tell
//! which of them is the later.
//!
//! It is a cache of fixed size, in which a key can lose its slot to another. It never takes one key for another.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use arrow::array::BinaryArray;
use landfall_api::kafka::Topics;
use landfall_core::record::Partition;
use landfall_core::sync::lock;

/// Of 8 bytes each.
const SLOTS: usize = 1 << 22;

/// A process's workers and sinks share it. It takes no memory until it is used.
#[derive(Default)]
pub struct KeyPartitions(Mutex<Seen>);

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
        let Seen { slots, sizes, .. } = &mut *lock(&self.0);
        for (name, topic) in &topics.0 {
            if sizes.insert(name.clone(), topic.partitions).is_some_and(|size| size != topic.partitions) {
                slots.clear();
            }
        }
    }

    /// Notes the keys of the node `sink`, up to the first that has come from another partition. Returns its index and that.
    pub fn note(&self, sink: usize, partition: &Partition, keys: &BinaryArray) -> Option<(usize, Partition)> {
        let hashes = Vec::from_iter(keys.iter().map(|key| {
            let mut hasher = DefaultHasher::new();
            (sink, key).hash(&mut hasher);
            let slot = hasher.finish() as usize % SLOTS;
            hasher.write_u8(0);
            (slot, hasher.finish() << 16)
        }));
        let Seen { slots, numbers, .. } = &mut *lock(&self.0);
        if slots.is_empty() {
            *slots = vec![0; SLOTS];
        }
        let next = u16::try_from(numbers.len() + 1).unwrap_or(u16::MAX);
        let own = u64::from(*numbers.entry(partition.clone()).or_insert(next));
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
