//! What must hold after every request, whatever the faults.

use std::collections::BTreeSet;

use super::expected::{DeadLetter, owed_letters, rows};
use super::output::{delta_ids, group_offsets, ids, written_letters};
use super::{days, iceberg, mirrors};
use crate::pipeline::{OUTPUT, Sink};
use crate::request::{Request, Server};
use crate::servers::hdfs::{State, parent};
use crate::servers::iceberg::LOCATION as LAKE;
use crate::servers::metastore::LOCATION;
use crate::world::{Verdict, World};

/// The invariants that `request` could have broken.
pub fn after(world: &mut World, request @ Request { server, kind, subject, .. }: &Request) -> Verdict {
    if world.kafka.source.database.is_some() {
        return mirrors::after(world, request);
    }
    match (server, *kind) {
        (Server::Kafka, "commit_offsets") => offsets_follow_sinks(world, subject),
        (Server::Metastore, "commit_txn" | "abort") => hive_only_grows(world),
        (Server::Metastore, "create_table" | "swap") => iceberg::only_grows(world),
        (Server::Hdfs, "delete") if subject.starts_with(LAKE) => iceberg::is_not_needed(world, subject),
        (Server::Hdfs, "create") if subject.contains("/_landfall") => impala_skips(subject),
        (Server::Hdfs, "rename" | "delete") if subject.starts_with(LOCATION) => hive_only_grows(world),
        (Server::Hdfs, _) if parent(parent(subject)) == OUTPUT => finished_file_stays(world, subject),
        (Server::Hdfs, _) if parent(subject).contains('=') && subject.starts_with(OUTPUT) => {
            finished_file_stays(world, subject).and_then(|()| days::success_is_true(world, parent(subject)))
        }
        _ => Ok(()),
    }
}

/// It looks into folders whose names start with `_`.
fn impala_skips(path: &str) -> Verdict {
    let name = &path[parent(path).len() + 1..];
    name.starts_with(['.', '_']).then_some(()).ok_or_else(|| format!("Impala would read {path} as rows"))
}

pub fn finished_file_stays(world: &mut World, path: &str) -> Verdict {
    match (world.observed.finished.get(path), world.hdfs.file(path)) {
        (Some(seen), file) if file.is_none_or(|file| file.bytes != *seen) => {
            return Err(format!("{path} changed after it was finished"));
        }
        (None, Some(file)) if file.state == State::Closed => {
            world.observed.finished.insert(path.to_owned(), file.bytes.clone());
        }
        (None, Some(_)) if [Sink::Whole, Sink::Days].iter().any(|sink| path.split('/').nth(2) == Some(sink.name())) => {
            return Err(format!("{path} appeared before it was whole"));
        }
        _ => {}
    }
    Ok(())
}

pub fn hive_only_grows(world: &mut World) -> Verdict {
    let World { hdfs, hive, observed, .. } = world;
    let write_id = |name: &str| name.strip_prefix("delta_")?.split_once('_')?.0.parse().ok();
    let deltas = |folder| {
        let visible = hdfs.list(folder).filter(|name| write_id(name).is_some_and(|id| hive.is_visible(folder, id)));
        visible.map(|name| format!("{folder}/{name}")).collect::<Vec<_>>()
    };
    let visible: BTreeSet<String> = hive.folders().flat_map(deltas).collect();
    if let Some(lost) = observed.deltas.difference(&visible).next() {
        return Err(format!("Hive has lost {lost}"));
    }
    for name in visible {
        if !observed.deltas.insert(name.clone()) {
            continue;
        }
        let buckets = hdfs.below(&name).filter(|path| path.contains("/bucket_"));
        let ids: Option<Vec<Vec<i64>>> = buckets.map(|path| delta_ids(hdfs.file(path)?)).collect();
        for id in ids.ok_or_else(|| format!("Hive cannot read {name}"))?.concat() {
            if !observed.hive_ids.insert(id) {
                return Err(format!("Hive shows id {id} a second time, in {name}"));
            }
        }
    }
    Ok(())
}

fn offsets_follow_sinks(world: &mut World, group: &str) -> Verdict {
    let offsets = group_offsets(world, group);
    if world.observed.offsets.insert(group.to_owned(), offsets.clone()).is_some_and(|before| before == offsets) {
        return Ok(());
    }
    let passed = |what: String| Err(format!("the offsets {offsets:?} of {group} have passed {what}"));
    let letters: Vec<DeadLetter> = written_letters(world).into_iter().flatten().collect();
    for &(sink, _) in world.pipeline.sinks.iter().filter(|(_, own)| own == group) {
        let lacking = if sink == Sink::HBase {
            // A replay puts earlier ids back for a while, but never one from before the group's offset.
            let has = |name: &str, id: i64| world.hbase.rows.get(name).is_some_and(|&(_, stored)| stored >= id);
            rows(world, &offsets).find(|&(name, id)| name.is_some_and(|name| !has(name, id)))
        } else {
            let held: BTreeSet<Option<i64>> = ids(world, sink).into_iter().collect();
            rows(world, &offsets).find(|&(_, id)| !held.contains(&Some(id)))
        };
        if let Some((_, id)) = lacking {
            return passed(format!("id {id}, which `{}` lacks", sink.name()));
        }
        if let Some(letter) = owed_letters(world, sink, &offsets).iter().find(|letter| !letters.contains(letter)) {
            return passed(format!("{letter:?}, which was not written"));
        }
    }
    Ok(())
}
