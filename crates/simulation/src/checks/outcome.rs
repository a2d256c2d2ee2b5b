//! What must hold once the faults have ended and the pipeline has caught up.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use landfall_api::task_name::DEAD_LETTERS;
use landfall_engine::operate::audit::{self, Audited};
use landfall_lake::hive::metastore::ALTERING;

use super::expected::{end_offsets, owed_letters, records, rows};
use super::invariants::{finished_file_stays, hive_only_grows};
use super::output::{group_offsets, ids, written_letters};
use super::{iceberg, stateful};
use crate::pipeline::{LETTERS, Sink};
use crate::servers::iceberg::LOCATION as LAKE;
use crate::servers::metastore::LOCATION;
use crate::stateful_bolt;
use crate::world::{Verdict, World};

/// There is no lag, and nothing is left for a person to clear.
pub fn settled(world: &mut World) -> Verdict {
    let ends = end_offsets(world);
    if let Some((_, group)) = world.pipeline.sinks.iter().find(|(_, group)| group_offsets(world, group) != ends) {
        return Err(format!("{group} stands at {:?}, not {ends:?}", group_offsets(world, group)));
    }
    stateful::settled(world)?;
    // A killed process's turn at an Iceberg table stays until another is in its way, or Hive's time-out ends it.
    let has_iceberg = world.pipeline.sinks.iter().any(|(sink, _)| sink.name() == Sink::Iceberg.name());
    if let Some(txn) = world.hive.open_txns().iter().find(|txn| !has_iceberg || txn.label != ALTERING) {
        return Err(format!("transaction {} of {} is open", txn.id, txn.label));
    }
    let leftover = world.hdfs.below("").find_map(|path| Some((path, leftover(world, path)?)));
    leftover.map_or(Ok(()), |(path, flaw)| Err(format!("{path} {flaw}")))
}

fn leftover(world: &World, path: &str) -> Option<&'static str> {
    let (folder, name) = path.rsplit_once('/')?;
    if folder.ends_with("/staging") || (folder.starts_with(LOCATION) && folder.contains("/_")) || name == "ledger.new" {
        return Some("is still staged");
    }
    let file = world.hdfs.file(path).filter(|_| !path.starts_with(LAKE))?;
    if folder.ends_with("/ledger") {
        let head = world.hdfs.list(folder).find_map(|name| name.strip_prefix("HEAD."))?;
        let number = |record: &str| record.strip_prefix('.')?.split_once('-')?.0.parse::<u64>().ok();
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
    iceberg::only_grows(world)?;
    for path in world.observed.finished.clone().keys() {
        finished_file_stays(world, path)?;
    }
    let ends = end_offsets(world);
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
    let ends = end_offsets(world);
    for Audited { sink, positions, .. } in
        audited.iter().filter(|task| !task.sink.starts_with(DEAD_LETTERS) && !stateful_bolt::owns(&task.sink))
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
