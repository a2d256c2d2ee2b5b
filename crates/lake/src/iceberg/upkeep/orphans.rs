//! Deletes the files that landfall wrote for this table, if no snapshot has them and none ever can.

use std::collections::HashSet;

use landfall_core::error::Result;

use super::reach::{files_of, manifests_of, names};
use crate::iceberg::files::{Folders, file_name};
use crate::iceberg::spec::Metadata;
use crate::iceberg::table::{Committer, Ledger};

/// Returns the sequence number that the table must reach before the rest of its manifests and lists can be judged.
pub async fn remove_orphans(committer: &Committer, known: &Metadata) -> Result<Option<i64>> {
    let (contents, folders) = (&committer.contents, Folders::of(known));
    // In this order, so that each folder's owner has claimed before the version that judges it.
    let (data, metadata) = (contents.files.list(&folders.data).await?, contents.files.list(&folders.metadata).await?);
    committer.catalog.fence().await?;
    let table = &committer.load().await?.metadata;
    if table.table_uuid != known.table_uuid {
        return Ok(None);
    }
    let manifests = manifests_of(contents, &table.snapshots).await?;
    let lists = HashSet::<&str>::from_iter(table.snapshots.iter().map(|snapshot| file_name(&snapshot.manifest_list)));
    let is_orphan = |name: &&String| {
        let is_past = folders.sequence_of(name).is_some_and(|sequence| sequence <= table.last_sequence_number);
        is_past && !manifests.contains_key(*name) && !lists.contains(name.as_str())
    };
    contents
        .files
        .discard(metadata.iter().filter(is_orphan).map(|name| format!("{}/{name}", folders.metadata)))
        .await?;
    let newest = metadata.iter().filter_map(|name| folders.sequence_of(name)).max();
    let undecided = newest.filter(|&sequence| sequence > table.last_sequence_number);

    let ledgers = Ledger::all(table)?;
    let is_dead = |folder: &&String| {
        folders.owner_of(folder).is_some_and(|owner| !ledgers.iter().any(|ledger| ledger.is_live(&owner)))
    };
    let dead = Vec::from_iter(data.iter().filter(is_dead).map(|folder| format!("{}/{folder}", folders.data)));
    if dead.is_empty() {
        return Ok(undecided);
    }
    let needed = files_of(contents, manifests.values().map(|(manifest, _)| manifest)).await?;
    let needed = names(&needed);
    for folder in dead {
        let (kept, orphans): (Vec<_>, Vec<_>) =
            contents.files.list(&folder).await?.into_iter().partition(|name| needed.contains(name.as_str()));
        let orphans = if kept.is_empty() {
            vec![folder]
        } else {
            orphans.iter().map(|name| format!("{folder}/{name}")).collect()
        };
        contents.files.discard(orphans).await?;
    }
    Ok(undecided)
}
