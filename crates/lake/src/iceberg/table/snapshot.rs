//! Writes the manifests and the list of a draft's snapshot.

use std::collections::{BTreeMap, HashSet};

use landfall_core::clock;
use landfall_core::error::Result;

use super::contents::Contents;
use super::draft::Draft;
use super::tiers::pick_tier;
use crate::concurrent::each;
use crate::iceberg::files::Folders;
use crate::iceberg::spec::{
    Content, DataFile, Entry, ManifestFile, Metadata, Snapshot, Status, write_manifest, write_manifest_list,
};

/// A manifest has one kind of files, of one spec: whether they are deletes, and its id.
type Kind = (bool, i32);

pub async fn write_snapshot(contents: &Contents, draft: &mut Draft) -> Result<Snapshot> {
    let (base, snapshot_id, sequence) = (draft.base.clone(), draft.snapshot_id, draft.sequence);
    let (table, folders) = (&base.metadata, Folders::of(&base.metadata));
    let (kept, new) = sort_entries(contents, draft).await?;
    let paths = Vec::from_iter(new.iter().map(|_| folders.avro_file(sequence, "manifest")));
    let manifest_list = folders.avro_file(sequence, "list");
    draft.written.extend(paths.iter().chain([&manifest_list]).cloned());

    let write = async |(entries, path): (&Vec<Entry>, String)| {
        let listed = ManifestFile { path, snapshot_id, sequence, ..ManifestFile::default() };
        let (file, listed) = write_manifest(&table.partitioning(entries[0].file.spec_id)?, entries, listed)?;
        contents.files.write(&listed.path, file).await.map(|()| listed)
    };
    let mut manifests = each(new.iter().zip(paths), write).await?;
    manifests.extend(kept);
    let parent = table.current_snapshot();
    let parent_snapshot_id = parent.map(|parent| parent.snapshot_id);
    contents
        .files
        .write(&manifest_list, write_manifest_list(snapshot_id, parent_snapshot_id, sequence, &manifests)?)
        .await?;
    contents.remember_list(&manifest_list, manifests);
    Ok(Snapshot {
        snapshot_id,
        parent_snapshot_id,
        sequence_number: sequence,
        // Java cannot read a table whose times go back by over a minute.
        timestamp_ms: clock::now().max(table.last_updated_ms),
        manifest_list,
        summary: summary(draft, parent),
        rest: [("schema-id".to_owned(), table.current_schema_id.into())].into_iter().collect(),
    })
}

/// The manifests that stay as they are, and the entries of each new one.
async fn sort_entries(contents: &Contents, draft: &Draft) -> Result<(Vec<ManifestFile>, Vec<Vec<Entry>>)> {
    let (table, snapshot_id, sequence) = (&draft.base.metadata, draft.snapshot_id, draft.sequence);
    let removed = HashSet::<&str>::from_iter(draft.removed.iter().map(|live| &*live.file.path));
    let touched = HashSet::<&str>::from_iter(draft.removed.iter().map(|live| &*live.manifest));
    let old = contents.manifests(table).await?;
    let old = Vec::from_iter(old.iter().filter(|manifest| manifest.live_files() > 0));
    let merged = if draft.merges_manifests { worth_merging(table, &old) } else { HashSet::new() };
    let (rewritten, kept): (Vec<_>, Vec<_>) =
        old.into_iter().partition(|manifest| touched.contains(&*manifest.path) || merged.contains(&*manifest.path));

    let kind = |file: &DataFile| (file.content != Content::Data, file.spec_id);
    let (mut changed, mut gathered, mut new) =
        (BTreeMap::<Kind, Vec<Entry>>::new(), BTreeMap::<Kind, Vec<Entry>>::new(), Vec::new());
    for file in draft.added.iter().cloned() {
        let entry = Entry { status: Status::Added, snapshot_id, sequence, file_sequence: Some(sequence), file };
        changed.entry(kind(&entry.file)).or_default().push(entry);
    }
    let read =
        async |manifest: &ManifestFile| Ok((merged.contains(&*manifest.path), contents.read_entries(manifest).await?));
    for (is_merged, entries) in each(rewritten, read).await? {
        // What is left of a large manifest stays apart, or the next compaction would have to rewrite it again.
        let mut own = Vec::new();
        for entry in entries {
            let (list, status, snapshot_id) = match (removed.contains(&*entry.file.path), is_merged) {
                (true, _) => (changed.entry(kind(&entry.file)).or_default(), Status::Deleted, snapshot_id),
                (false, true) => (gathered.entry(kind(&entry.file)).or_default(), Status::Existing, entry.snapshot_id),
                (false, false) => (&mut own, Status::Existing, entry.snapshot_id),
            };
            list.push(Entry { status, snapshot_id, ..entry });
        }
        new.extend((!own.is_empty()).then_some(own));
    }
    new.extend(changed.into_values().chain(gathered.into_values()));
    Ok((kept.into_iter().cloned().collect(), new))
}

/// The paths of the manifests that are to become one for each kind.
fn worth_merging<'a>(table: &Metadata, manifests: &[&'a ManifestFile]) -> HashSet<&'a str> {
    let target = table.property("commit.manifest.target-size-bytes").unwrap_or(8_i64 << 20);
    let least_count = table.property("commit.manifest.min-count-to-merge").unwrap_or(100);
    let is_enabled = table.property("commit.manifest-merge.enabled") != Some(false);
    let mut small = BTreeMap::<Kind, Vec<&ManifestFile>>::new();
    for manifest in manifests.iter().filter(|manifest| is_enabled && manifest.bytes < target / 2) {
        small.entry((manifest.has_deletes, manifest.spec_id)).or_default().push(manifest);
    }
    let mut picked = HashSet::new();
    for ((_, spec_id), mut own) in small {
        if own.len() >= least_count && table.partitioning(spec_id).is_ok() {
            own.sort_by_key(|manifest| manifest.bytes);
            let count = pick_tier(&Vec::from_iter(own.iter().map(|manifest| manifest.bytes)), 2, target, 0);
            picked.extend(own[..count].iter().map(|manifest| &*manifest.path));
        }
    }
    picked
}

fn summary(draft: &Draft, parent: Option<&Snapshot>) -> BTreeMap<String, String> {
    type Amount = fn(&DataFile) -> i64;
    // The name of what is counted, and the word for its removal.
    let counters: [(&str, &str, Amount); 6] = [
        ("data-files", "deleted", |file| (file.content == Content::Data).into()),
        ("records", "deleted", |file| if file.content == Content::Data { file.rows } else { 0 }),
        ("files-size", "removed", |file| file.bytes),
        ("delete-files", "removed", |file| (file.content != Content::Data).into()),
        ("position-deletes", "removed", |file| if file.content == Content::PositionDeletes { file.rows } else { 0 }),
        ("equality-deletes", "removed", |file| if file.content == Content::EqualityDeletes { file.rows } else { 0 }),
    ];
    let has = |content| draft.added.iter().any(|file| file.content == content);
    let operation = match (draft.is_rewrite, has(Content::PositionDeletes), has(Content::Data)) {
        (true, ..) => "replace",
        (_, false, _) => "append",
        (_, true, true) => "overwrite",
        (_, true, false) => "delete",
    };
    let mut summary = draft.summary.clone();
    summary.extend(
        [("operation", operation), ("engine-name", "landfall")].map(|(key, value)| (key.to_owned(), value.to_owned())),
    );
    for (name, removal, amount) in counters {
        let added: i64 = draft.added.iter().map(amount).sum();
        let removed: i64 = draft.removed.iter().map(|live| amount(&live.file)).sum();
        let changes = [("added", added), (removal, removed)].into_iter().filter(|&(_, count)| count > 0);
        let before = parent.map_or(Some(0), |parent| parent.summary.get(&format!("total-{name}"))?.parse::<i64>().ok());
        let all = changes.chain(before.map(|before| ("total", before + added - removed)));
        summary.extend(all.map(|(word, count)| (format!("{word}-{name}"), count.to_string())));
    }
    summary
}
