//! What the sinks owe, which follows from the source topic alone.

use crate::pipeline::Sink;
use crate::servers::kafka::source::Value;
use crate::world::World;

pub fn end_offsets(world: &World) -> Vec<i64> {
    world.kafka.source.partitions.iter().map(|records| records.end).collect()
}

/// The records below `ends`, each with its partition and offset.
pub fn records<'a>(world: &'a World, ends: &'a [i64]) -> impl Iterator<Item = (usize, i64, &'a Value)> {
    world.kafka.source.partitions.iter().zip(ends).enumerate().flat_map(|(partition, (records, end))| {
        let below = records.values.iter().take_while(move |(offset, _)| offset < end);
        below.map(move |(offset, value)| (partition, *offset, value))
    })
}

/// The rows that they make, each with its name.
pub fn rows<'a>(world: &'a World, ends: &'a [i64]) -> impl Iterator<Item = (Option<&'a str>, i64)> {
    records(world, ends).flat_map(|(.., value)| {
        let (name, ids) =
            if let Value::Rows { name, ids } = value { (name.as_deref(), &ids[..]) } else { (None, &[][..]) };
        ids.iter().map(move |&id| (name, id))
    })
}

/// A dead letter's word that one sink lacks a record. One letter may speak for several sinks.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeadLetter {
    pub partition: usize,
    pub offset: i64,
    pub sink: String,
}

pub fn owed_letters(world: &World, sink: Sink, ends: &[i64]) -> Vec<DeadLetter> {
    let rejected = records(world, ends).filter(|(.., value)| match value {
        Value::Malformed => true,
        Value::Rows { name, .. } => name.is_none() && sink == Sink::HBase,
        Value::Tombstone | Value::Change(_) => false,
    });
    rejected.map(|(partition, offset, _)| DeadLetter { partition, offset, sink: sink.name().to_owned() }).collect()
}
