//! What must hold, judged by what the servers have rather than by what the workers say.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use landfall_api::task_name::DEAD_LETTERS;
use landfall_engine::operate::audit::{self, Audited};
use landfall_formats::encode::letter::Envelope;
use orc_rust::ArrowReaderBuilder;
use serde::de::DeserializeOwned;

use crate::hdfs::{File, State, parent};
use crate::hive::LOCATION;
use crate::kafka::Value;
use crate::network::{Request, Server};
use crate::pipeline::{LETTERS, OUTPUT, Sink};
use crate::world::World;
use crate::{days, state};

pub type Verdict = Result<(), String>;

/// What readers have seen, and must therefore stay.
#[derive(Default)]
pub struct Witness {
    /// Published files that their writers have closed, by path.
    finished: BTreeMap<String, Vec<u8>>,
    /// The paths of the deltas that Hive has shown, and the ids in them.
    deltas: BTreeSet<String>,
    hive_ids: BTreeSet<i64>,
    /// The offsets of each group, by partition, when they were last checked.
    offsets: BTreeMap<String, Vec<i64>>,
}

/// The invariants that `request` could have broken.
pub fn after(world: &mut World, Request { server, kind, subject, .. }: &Request) -> Verdict {
    match (server, *kind) {
        (Server::Kafka, "commit_offsets") => offsets_follow_sinks(world, subject),
        (Server::Metastore, "commit_txn" | "abort") => hive_only_grows(world),
        (Server::Hdfs, "rename" | "delete") if subject.starts_with(LOCATION) => hive_only_grows(world),
        (Server::Hdfs, _) if parent(parent(subject)) == OUTPUT => finished_file_stays(world, subject),
        (Server::Hdfs, _) if parent(subject).contains('=') && subject.starts_with(OUTPUT) => {
            finished_file_stays(world, subject).and_then(|()| days::success_is_true(world, parent(subject)))
        }
        _ => Ok(()),
    }
}

fn finished_file_stays(world: &mut World, path: &str) -> Verdict {
    match (world.witness.finished.get(path), world.hdfs.file(path)) {
        (Some(seen), file) if file.is_none_or(|file| file.bytes != *seen) => {
            return Err(format!("{path} changed after it was finished"));
        }
        (None, Some(file)) if file.state == State::Closed => {
            world.witness.finished.insert(path.to_owned(), file.bytes.clone());
        }
        (None, Some(_)) if [Sink::Whole, Sink::Days].iter().any(|sink| path.split('/').nth(2) == Some(sink.name())) => {
            return Err(format!("{path} appeared before it was whole"));
        }
        _ => {}
    }
    Ok(())
}

fn hive_only_grows(world: &mut World) -> Verdict {
    let World { hdfs, hive, witness, .. } = world;
    let write_id = |name: &str| name.strip_prefix("delta_")?.split_once('_')?.0.parse().ok();
    let deltas = |folder| {
        let visible = hdfs.list(folder).filter(|name| write_id(name).is_some_and(|id| hive.is_visible(folder, id)));
        visible.map(|name| format!("{folder}/{name}")).collect::<Vec<_>>()
    };
    let visible: BTreeSet<String> = hive.folders().flat_map(deltas).collect();
    if let Some(lost) = witness.deltas.difference(&visible).next() {
        return Err(format!("Hive has lost {lost}"));
    }
    for name in visible {
        if !witness.deltas.insert(name.clone()) {
            continue;
        }
        let buckets = hdfs.below(&name).filter(|path| path.contains("/bucket_"));
        let ids: Option<Vec<Vec<i64>>> = buckets.map(|path| delta_ids(hdfs.file(path)?)).collect();
        for id in ids.ok_or_else(|| format!("Hive cannot read {name}"))?.concat() {
            if !witness.hive_ids.insert(id) {
                return Err(format!("Hive shows id {id} a second time, in {name}"));
            }
        }
    }
    Ok(())
}

fn delta_ids(bucket: &File) -> Option<Vec<i64>> {
    let bytes = (!bucket.is_open()).then(|| Bytes::copy_from_slice(&bucket.bytes))?;
    let mut ids = Vec::new();
    for events in ArrowReaderBuilder::try_new(bytes).ok()?.build() {
        ids.extend(events.ok()?.column_by_name("row")?.as_struct().column(0).as_primitive::<Int64Type>().values());
    }
    Some(ids)
}

fn group_offsets(world: &World, group: &str) -> Vec<i64> {
    let offset = |partition| Some(world.coordinator.groups.get(group)?.commits.get(&partition)?.offset);
    world.log.all().into_iter().map(|partition| offset(partition).unwrap_or(0)).collect()
}

pub fn log_ends(world: &World) -> Vec<i64> {
    world.log.partitions.iter().map(|records| records.end).collect()
}

/// The records below `ends`, each with its partition and offset.
fn records<'a>(world: &'a World, ends: &'a [i64]) -> impl Iterator<Item = (usize, i64, &'a Value)> {
    world.log.partitions.iter().zip(ends).enumerate().flat_map(|(partition, (records, end))| {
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
struct Letter {
    partition: usize,
    offset: i64,
    sink: String,
}

fn owed_letters(world: &World, sink: Sink, ends: &[i64]) -> Vec<Letter> {
    let rejected = records(world, ends).filter(|(.., value)| match value {
        Value::Malformed => true,
        Value::Rows { name, .. } => name.is_none() && sink == Sink::HBase,
        Value::Tombstone => false,
    });
    rejected.map(|(partition, offset, _)| Letter { partition, offset, sink: sink.name().to_owned() }).collect()
}

fn written_letters(world: &World) -> Vec<Option<Letter>> {
    let for_each_sink = |Envelope { partition, offset, sinks, .. }: Envelope| {
        sinks
            .into_iter()
            .filter(|sink| !state::owns(sink))
            .map(|sink| Some(Letter { partition: partition as usize, offset, sink }))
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

fn ids(world: &World, sink: Sink) -> Vec<Option<i64>> {
    match sink {
        Sink::Hive => world.witness.hive_ids.iter().copied().map(Some).collect(),
        _ => lines(world, sink.name()).collect(),
    }
}

fn offsets_follow_sinks(world: &mut World, group: &str) -> Verdict {
    let offsets = group_offsets(world, group);
    if world.witness.offsets.insert(group.to_owned(), offsets.clone()).is_some_and(|before| before == offsets) {
        return Ok(());
    }
    let passed = |what: String| Err(format!("the offsets {offsets:?} of {group} have passed {what}"));
    let letters: Vec<Letter> = written_letters(world).into_iter().flatten().collect();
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

/// There is no lag, and nothing is left for a person to clear.
pub fn settled(world: &mut World) -> Verdict {
    let ends = log_ends(world);
    if let Some((_, group)) = world.pipeline.sinks.iter().find(|(_, group)| group_offsets(world, group) != ends) {
        return Err(format!("{group} stands at {:?}, not {ends:?}", group_offsets(world, group)));
    }
    state::settled(world)?;
    if let Some(txn) = world.hive.open_txns().first() {
        return Err(format!("transaction {} of {} is open", txn.id, txn.label));
    }
    let litter = world.hdfs.below("").find_map(|path| Some((path, litter(world, path)?)));
    litter.map_or(Ok(()), |(path, flaw)| Err(format!("{path} {flaw}")))
}

fn litter(world: &World, path: &str) -> Option<&'static str> {
    let (folder, name) = path.rsplit_once('/')?;
    if folder.ends_with("/staging") || folder.starts_with(&format!("{LOCATION}/_")) || name == "ledger.new" {
        return Some("is still staged");
    }
    let file = world.hdfs.file(path)?;
    if folder.ends_with("/ledger") {
        let head = world.hdfs.list(folder).find_map(|name| name.strip_prefix("HEAD."))?;
        let number = |record: &str| record.split_once('-')?.0.parse::<u64>().ok();
        // One with a higher number may yet become the head, so it must stay until the next commit.
        return (name != head && number(name) <= number(head)).then_some("is a stale record");
    }
    if file.is_open() {
        Some("is still open")
    } else {
        (file.bytes.is_empty() && name != "_SUCCESS").then_some("is empty")
    }
}

pub fn exactly_once(world: &mut World) -> Verdict {
    hive_only_grows(world)?;
    for path in world.witness.finished.clone().keys() {
        finished_file_stays(world, path)?;
    }
    let ends = log_ends(world);
    for &(sink, _) in &world.pipeline.sinks {
        if sink == Sink::HBase {
            let last: BTreeMap<&str, i64> = rows(world, &ends).filter_map(|(name, id)| Some((name?, id))).collect();
            let stored = world.hbase.rows.iter().map(|(name, &(_, id))| Some((name.as_str(), id)));
            same(sink.name(), stored, last)?;
        } else {
            same(sink.name(), ids(world, sink), rows(world, &ends).map(|(_, id)| id))?;
        }
    }
    let owed = world.pipeline.sinks.iter().flat_map(|&(sink, _)| owed_letters(world, sink, &ends));
    same(LETTERS, written_letters(world), owed)
}

fn same<T: Ord + Debug>(
    sink: &str,
    found: impl IntoIterator<Item = Option<T>>,
    expected: impl IntoIterator<Item = T>,
) -> Verdict {
    let mut expected: BTreeSet<T> = expected.into_iter().collect();
    for item in found {
        let item = item.ok_or_else(|| format!("`{sink}` has a torn line"))?;
        if !expected.remove(&item) {
            return Err(format!("`{sink}` has {item:?} once too often"));
        }
    }
    expected.first().map_or(Ok(()), |item| Err(format!("`{sink}` lacks {item:?}")))
}

/// The audit finds nothing, and the totals that it rests on are the true ones.
pub fn audited(world: &World, audited: &[Audited]) -> Verdict {
    if let Some(difference) = audit::differences(audited).first() {
        return Err(format!("the audit says: {difference}"));
    }
    let ends = log_ends(world);
    for Audited { sink, positions, .. } in
        audited.iter().filter(|task| !task.sink.starts_with(DEAD_LETTERS) && !state::owns(&task.sink))
    {
        let counted = positions.values().fold((0, 0), |(read, written), position| {
            (read + position.totals.read as usize, written + position.totals.written as usize)
        });
        let taken = rows(world, &ends).filter(|(name, _)| name.is_some() || sink != Sink::HBase.name());
        let expected = (records(world, &ends).count(), taken.count());
        if counted != expected {
            return Err(format!("`{sink}` counts {counted:?} as read and written, not {expected:?}"));
        }
    }
    Ok(())
}
