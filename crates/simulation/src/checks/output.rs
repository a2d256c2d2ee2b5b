//! Reads back what the sinks have written and the groups have committed.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use landfall_formats::encode::letter::Envelope;
use orc_rust::ArrowReaderBuilder;
use serde::de::DeserializeOwned;

use super::expected::DeadLetter;
use crate::pipeline::{LETTERS, OUTPUT, Sink};
use crate::servers::hdfs::File;
use crate::stateful_bolt;
use crate::world::World;

pub fn delta_ids(bucket: &File) -> Option<Vec<i64>> {
    let bytes = (!bucket.is_open()).then(|| Bytes::copy_from_slice(&bucket.bytes))?;
    let mut ids = Vec::new();
    for events in ArrowReaderBuilder::try_new(bytes).ok()?.build() {
        ids.extend(
            events.ok()?.column_by_name("row")?.as_struct().column_by_name("id")?.as_primitive::<Int64Type>().values(),
        );
    }
    Some(ids)
}

pub fn group_offsets(world: &World, group: &str) -> Vec<i64> {
    let offset = |partition| Some(world.kafka.coordinator.groups.get(group)?.commits.get(&partition)?.offset);
    world.kafka.source.all_partitions().into_iter().map(|partition| offset(partition).unwrap_or(0)).collect()
}

pub fn written_letters(world: &World) -> Vec<Option<DeadLetter>> {
    let for_each_sink = |Envelope { partition, offset, sinks, .. }: Envelope| {
        sinks
            .into_iter()
            .filter(|sink| !stateful_bolt::owns(sink))
            .map(|sink| Some(DeadLetter { partition: partition as usize, offset, sink }))
            .collect()
    };
    lines(world, LETTERS).flat_map(|line| line.map_or_else(|| vec![None], for_each_sink)).collect()
}

/// The durable lines in a sink's folder, also of files that await their final name. `None` is a torn one.
pub fn lines<T: DeserializeOwned>(world: &World, folder: &str) -> impl Iterator<Item = Option<T>> + use<T> {
    let paths = world.hdfs.below(&format!("{OUTPUT}/{folder}")).filter(|path| !path.contains("/ledger"));
    let files = paths.filter_map(|path| world.hdfs.file(path));
    let lines = files.flat_map(|file| file.bytes[..file.synced].split_inclusive(|&byte| byte == b'\n'));
    lines.map(|line| serde_json::from_slice(line.strip_suffix(b"\n")?).ok()).collect::<Vec<_>>().into_iter()
}

pub fn ids(world: &World, sink: Sink) -> Vec<Option<i64>> {
    match sink {
        Sink::Hive | Sink::HiveTables => world.observed.hive_ids.iter().copied().map(Some).collect(),
        // The others are another engine's.
        Sink::Iceberg | Sink::IcebergTables => {
            world.observed.iceberg.ids.iter().copied().filter(|&id| id >= 0).map(Some).collect()
        }
        _ => lines(world, sink.name()).collect(),
    }
}
