//! What must hold of the sinks that write a folder for each day: where rows are, and what `_SUCCESS` promises.

use std::collections::BTreeSet;

use chrono::DateTime;

use super::expected::{end_offsets, rows};
use crate::pipeline::{IDS_PER_DAY, OUTPUT, Sink};
use crate::world::{Verdict, World};

fn folder_of(sink: Sink, id: i64) -> String {
    let day = DateTime::from_timestamp(id / IDS_PER_DAY * 86_400, 0).unwrap().date_naive();
    format!("{OUTPUT}/{}/{}={day}", sink.name(), sink.name())
}

fn all_ids(world: &World) -> BTreeSet<i64> {
    rows(world, &end_offsets(world)).map(|(_, id)| id).collect()
}

/// Whether Hive would read each of the day's rows there, and no other. Ids rise, so none is ever late.
fn is_whole(world: &World, sink: Sink, folder: &str) -> Verdict {
    let mut found = Vec::new();
    for file in world.hdfs.below(folder).filter_map(|path| world.hdfs.file(path)) {
        if file.is_open() {
            return Err(format!("{folder} has an open file"));
        }
        found.extend(String::from_utf8_lossy(&file.bytes).lines().map(|line| line.parse().unwrap_or(-1)));
    }
    found.sort_unstable();
    let expected = Vec::from_iter(all_ids(world).into_iter().filter(|&id| folder_of(sink, id) == folder));
    if found != expected {
        Err(format!("{folder} has {found:?}, not {expected:?}"))
    } else if world.hive.folders().all(|known| known != folder) {
        Err(format!("Hive does not know {folder}"))
    } else {
        Ok(())
    }
}

fn sinks(world: &World) -> impl Iterator<Item = Sink> {
    world.pipeline.sinks.iter().map(|&(sink, _)| sink).filter(|sink| matches!(sink, Sink::Days | Sink::TailedDays))
}

pub fn success_is_true(world: &World, folder: &str) -> Verdict {
    if world.hdfs.file(&format!("{folder}/_SUCCESS")).is_none() {
        return Ok(());
    }
    let mut owners = sinks(world).filter(|sink| folder.starts_with(&format!("{OUTPUT}/{}/", sink.name())));
    owners.try_for_each(|sink| is_whole(world, sink, folder)).map_err(|flaw| format!("despite _SUCCESS, {flaw}"))
}

/// Every day is whole, and none but the last has been left without `_SUCCESS`.
pub fn all_declared(world: &World) -> Verdict {
    for sink in sinks(world) {
        let folders: BTreeSet<String> = all_ids(world).into_iter().map(|id| folder_of(sink, id)).collect();
        for folder in &folders {
            is_whole(world, sink, folder)?;
            if world.hdfs.file(&format!("{folder}/_SUCCESS")).is_some() == (Some(folder) == folders.last()) {
                return Err(format!("{folder} lacks _SUCCESS, or has it though it is the last"));
            }
        }
    }
    Ok(())
}
