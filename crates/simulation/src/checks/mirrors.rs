//! What must hold of the tables that mirror a database.

use std::collections::BTreeMap;

use super::output::group_offsets;
use crate::pipeline::Sink;
use crate::request::{Request, Server};
use crate::servers::kafka::database::{Change, PARTITIONS, Row};
use crate::servers::kafka::source::Value;
use crate::servers::{acid_table, iceberg_mirror};
use crate::world::{Verdict, World};

/// The invariants that `request` could have broken.
pub fn after(world: &mut World, Request { server, kind, subject, .. }: &Request) -> Verdict {
    let is_file_in_delta = subject.contains("delta_") && !subject.contains("/landfall_");
    match (server, *kind) {
        (Server::Kafka, "commit_offsets") => all_follow_the_source(world),
        (Server::Metastore, "commit_txn") => follows_the_source(world, Sink::Hive),
        (Server::Hdfs, "rename") if is_file_in_delta => follows_the_source(world, Sink::Hive),
        (Server::Metastore, "swap") => follows_the_source(world, Sink::Iceberg),
        (Server::HBase, "put") => follows_the_source(world, Sink::HBase),
        _ => Ok(()),
    }
}

pub fn all_follow_the_source(world: &mut World) -> Verdict {
    world.pipeline.sinks.clone().into_iter().try_for_each(|(sink, _)| follows_the_source(world, sink))
}

/// The mirror is not behind its group's offsets, and shows nothing that the source never had.
fn follows_the_source(world: &mut World, sink: Sink) -> Verdict {
    let Some((_, group)) = world.pipeline.sinks.iter().find(|(own, _)| *own == sink) else { return Ok(()) };
    let offsets = group_offsets(world, group);
    let stored = match sink {
        Sink::HBase => return each_key_is_at_a_later_change(world, &offsets),
        Sink::Iceberg => iceberg_mirror::read(&world.hive, &world.hdfs)?,
        _ => hive_rows(world)?,
    };
    let mut rows = BTreeMap::new();
    for (id, row) in stored {
        if let Some(twin) = rows.insert(id, row) {
            return Err(format!("`{}` shows the key {id} twice: as {twin:?} and {:?}", sink.name(), rows[&id]));
        }
    }
    each_partition_is_at_one_change(world, sink, &rows, &offsets)
}

/// A partition's changes, and how many of them are below `offset`.
fn changes(world: &World, partition: usize, offset: i64) -> (Vec<&Change>, usize) {
    let values = &world.kafka.source.partitions[partition].values;
    let changes =
        values.iter().filter_map(|(_, value)| if let Value::Change(change) = value { Some(change) } else { None });
    (changes.collect(), values.partition_point(|(own, _)| *own < offset))
}

fn hive_rows(World { hive, hdfs, .. }: &World) -> Result<Vec<(i64, Row)>, String> {
    let mut rows = Vec::new();
    for folder in hive.folders() {
        let stored =
            acid_table::read(hive, hdfs, folder, i64::MAX).ok_or_else(|| format!("Hive cannot read {folder}"))?;
        rows.extend(stored.into_values());
    }
    Ok(rows)
}

/// The keys of a partition are as some first changes of it leave them, and never as fewer do than before.
fn each_partition_is_at_one_change(
    world: &mut World,
    sink: Sink,
    rows: &BTreeMap<i64, Row>,
    offsets: &[i64],
) -> Verdict {
    for (partition, &offset) in offsets.iter().enumerate() {
        let own = BTreeMap::from_iter(rows.iter().filter(|(id, _)| *id % PARTITIONS == partition as i64));
        let (changes, committed) = changes(world, partition, offset);
        let least =
            world.observed.mirrored.get(&(sink.name(), partition)).map_or(committed, |&seen| seen.max(committed));
        let (mut source, mut count) = (BTreeMap::new(), 0);
        while count < least || source != own {
            let Some(Change { id, row, .. }) = changes.get(count) else {
                return Err(format!(
                    "`{}` has {own:?}, as partition {partition} never had after change {least}",
                    sink.name()
                ));
            };
            source.remove(id);
            source.extend(row.as_ref().map(|row| (id, row)));
            count += 1;
        }
        world.observed.mirrored.insert((sink.name(), partition), count);
    }
    Ok(())
}

/// HBase has no transactions, so its keys move one by one, and a successor may take them back as far as the offsets.
fn each_key_is_at_a_later_change(world: &World, offsets: &[i64]) -> Verdict {
    for (partition, &offset) in offsets.iter().enumerate() {
        let (changes, committed) = changes(world, partition, offset);
        let version = |change: &&Change| change.row.as_ref().map(|row| row.version);
        for (id, last) in BTreeMap::from_iter(changes[..committed].iter().map(|change| (change.id, version(change)))) {
            let stored = world.hbase.value(&id.to_string());
            let mut later = changes[committed..].iter().filter(|change| change.id == id).map(version);
            if stored != last && !later.any(|version| version == stored) {
                return Err(format!("HBase has {stored:?} for the key {id}, though the offsets have passed {last:?}"));
            }
        }
    }
    Ok(())
}
