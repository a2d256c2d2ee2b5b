//! Expires snapshots by the specification's rules, and deletes the files that only those had.

use std::collections::{BTreeSet, HashSet};

use landfall_core::clock;
use landfall_core::error::Result;

use super::reach::{files_of, manifests_of, names};
use crate::iceberg::files::{Author, Folders, file_name};
use crate::iceberg::spec::{Metadata, Snapshot, Update};
use crate::iceberg::table::{Committer, Contents, Draft};

const DEFAULT_AGE_MS: i64 = 5 * 86_400_000;
/// Each expiry reads the list of every snapshot, so it waits until this part of them is due.
const LEAST_SHARE: usize = 10;

pub async fn expire(committer: &Committer, table: &Metadata, author: &Author) -> Result<()> {
    if expired(table, clock::now()).len() < (table.snapshots.len() / LEAST_SHARE).max(1) {
        return Ok(());
    }
    let build = async |draft: &mut Draft| {
        let ids = expired(&draft.base.metadata, clock::now());
        draft.updates.extend((!ids.is_empty() && !author.is_closed()).then_some(Update::RemoveSnapshots(ids)));
        Ok(draft.base.clone())
    };
    let (old, new) = committer.turn().await.commit(build).await?;
    delete_files(&committer.contents, &old.metadata, &new.metadata).await
}

/// A tag or a branch is never removed, however old.
fn expired(table: &Metadata, now: i64) -> Vec<i64> {
    let default_age = table.property("history.expire.max-snapshot-age-ms").unwrap_or(DEFAULT_AGE_MS);
    let default_count = table.property("history.expire.min-snapshots-to-keep").unwrap_or(1);
    let is_young = |snapshot: &Snapshot, age: i64| snapshot.timestamp_ms >= now.saturating_sub(age);
    let main = table.current_snapshot().map(|current| table.main_at(current.snapshot_id));
    let (mut kept, mut in_branches) = (HashSet::new(), HashSet::new());
    for head in table.refs.values().chain(&main) {
        kept.insert(head.snapshot_id);
        let own = |name: &str| head.retention.get(name)?.as_i64();
        let (age, count) =
            (own("max-snapshot-age-ms").unwrap_or(default_age), own("min-snapshots-to-keep").unwrap_or(default_count));
        let ancestors = Vec::from_iter(table.ancestors(Some(head.snapshot_id)).filter(|_| head.kind == "branch"));
        let recent = (0..).zip(&ancestors).take_while(|(place, snapshot)| *place < count || is_young(snapshot, age));
        kept.extend(recent.map(|(_, snapshot)| snapshot.snapshot_id));
        in_branches.extend(ancestors.iter().map(|snapshot| snapshot.snapshot_id));
    }
    let is_kept = |snapshot: &Snapshot| {
        kept.contains(&snapshot.snapshot_id)
            || (!in_branches.contains(&snapshot.snapshot_id) && is_young(snapshot, default_age))
    };
    table.snapshots.iter().filter(|snapshot| !is_kept(snapshot)).map(|snapshot| snapshot.snapshot_id).collect()
}

async fn delete_files(contents: &Contents, old: &Metadata, new: &Metadata) -> Result<()> {
    let kept = HashSet::<&str>::from_iter(new.snapshots.iter().map(|snapshot| file_name(&snapshot.manifest_list)));
    let gone =
        Vec::from_iter(old.snapshots.iter().filter(|snapshot| !kept.contains(file_name(&snapshot.manifest_list))));
    if gone.is_empty() {
        return Ok(());
    }
    let (theirs, needed) =
        (manifests_of(contents, gone.iter().copied()).await?, manifests_of(contents, &new.snapshots).await?);
    let dead = Vec::from_iter(
        theirs.iter().filter(|(name, _)| !needed.contains_key(*name)).map(|(_, (manifest, _))| manifest),
    );
    let candidates = files_of(contents, dead.iter().copied()).await?;
    // A snapshot has each file once, so a manifest that stood beside all the dead ones has none of theirs. That leaves
    // out the large, old manifests.
    let others = needed.iter().filter(|(name, _)| theirs.get(*name).is_none_or(|(_, count)| *count < gone.len()));
    let live = files_of(contents, others.map(|(_, (manifest, _))| manifest).filter(|_| !candidates.is_empty())).await?;
    let live = names(&live);

    let statistics = &old.statistics_files() - &new.statistics_files();
    let unneeded = candidates.iter().filter(|location| !live.contains(file_name(location))).chain(&statistics);
    let unneeded = unneeded
        .chain(dead.iter().map(|manifest| &manifest.path))
        .chain(gone.iter().map(|snapshot| &snapshot.manifest_list));
    // A file that was added from elsewhere may belong to another table too.
    let Folders { data, metadata, .. } = Folders::of(new);
    let homes = [new.location.trim_end_matches('/'), &data, &metadata].map(|folder| format!("{folder}/"));
    contents
        .files
        .delete(BTreeSet::from_iter(unneeded.filter(|location| homes.iter().any(|home| location.starts_with(home)))))
        .await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::iceberg::spec::Schema;

    #[test]
    fn tags_branches_and_the_tables_own_limits_keep_snapshots() {
        // The main branch has 1 to 6 and 9, and 7 and 8 follow 2. Each has its id for its time.
        let added = [(1, 0), (2, 1), (3, 2), (4, 3), (5, 4), (6, 5), (7, 2), (8, 7), (9, 6)].map(|(id, parent)| {
            Update::AddSnapshot(Snapshot {
                snapshot_id: id,
                timestamp_ms: id,
                parent_snapshot_id: Some(parent),
                ..Snapshot::default()
            })
        });
        let mut table = Metadata::new("u".into(), "l".into(), Schema::new(Vec::new()), Default::default(), 0)
            .updated("", &added, 0);
        assert_eq!(expired(&table, 10), [0; 0]);
        table.properties.insert("history.expire.max-snapshot-age-ms".into(), "2".into());
        assert_eq!(expired(&table, 10), [1, 2, 3, 4, 5, 6, 7]);
        table.properties.insert("history.expire.min-snapshots-to-keep".into(), "2".into());
        let refs = json!({
            "tag": {"type": "tag", "snapshot-id": 4},
            "side": {"type": "branch", "snapshot-id": 8, "min-snapshots-to-keep": 3},
        });
        table.refs = serde_json::from_value(refs).unwrap();
        assert_eq!(expired(&table, 100), [1, 3, 5]);
    }
}
