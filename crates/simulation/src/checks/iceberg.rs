//! An Iceberg table only gains rows, each once, and keeps every file that any of its snapshots needs.

use std::collections::BTreeSet;

use crate::servers::iceberg::LOCATION;
use crate::world::{Verdict, World};

pub fn only_grows(world: &mut World) -> Verdict {
    let contents = world.observed.iceberg_files.read(&world.hdfs, &world.hive)?;
    let mut ids = BTreeSet::new();
    if let Some(id) = contents.ids.iter().find(|&&id| !ids.insert(id)) {
        return Err(format!("Iceberg shows id {id} a second time"));
    }
    if let Some(lost) = world.observed.iceberg.ids.iter().find(|id| !ids.contains(id)) {
        return Err(format!("Iceberg has lost id {lost}"));
    }
    world.observed.iceberg = contents;
    Ok(())
}

pub fn is_not_needed(world: &World, deleted: &str) -> Verdict {
    let folder = format!("{deleted}/");
    let lost = world.observed.iceberg.needed.iter().find(|path| *path == deleted || path.starts_with(&folder));
    lost.map_or(Ok(()), |path| Err(format!("{path} was deleted, though Iceberg needs it")))
}

/// Only a claim clears what a killed process has left, so this holds after a run that has met no fault.
pub fn has_no_orphans(world: &World) -> Verdict {
    let table = &world.observed.iceberg;
    let mut files = world.hdfs.below(LOCATION).filter(|path| world.hdfs.file(path).is_some());
    // Not ours to sweep are the other engine's files, and the first file of a table that was never made.
    let is_ours = |path: &str| !path.contains("rival") && !path.contains("/00000-");
    let orphan = files.find(|path| is_ours(path) && !table.needed.contains(*path) && !table.logged.contains(*path));
    orphan.map_or(Ok(()), |path| Err(format!("{path} is an orphan")))
}
