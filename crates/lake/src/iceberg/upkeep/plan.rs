//! Chooses the files that a compaction rewrites.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use landfall_core::clock;
use landfall_core::error::Result;

use crate::iceberg::data::Deletes;
use crate::iceberg::files::Folders;
use crate::iceberg::spec::{Content, Metadata, Tuple};
use crate::iceberg::table::{Contents, LiveFile, pick_tier};

/// A file is rewritten once this part of its rows is deleted, and so many of them.
const WORN_SHARE: i64 = 8;
const WORN_ROWS: i64 = 1000;
/// A data file with so many deletes gets a delete file of its own, which the readers of the others can skip.
pub const OWN_FILE_ROWS: usize = 1000;
/// Rewriting so little costs no more than opening it.
const TRIFLE_BYTES: i64 = 256 << 10;
/// The groups of one round are rewritten side by side, and committed together.
const ROUND_BYTES: i64 = 64 << 20;
const ROUND_FILES: usize = 5000;

pub struct Rules {
    target_bytes: i64,
    /// How many files a partition that is being written gathers before they are merged.
    least_count: usize,
    /// Files from before this sequence number are old. A partition that has no others is merged as far as it can be.
    recent: i64,
    /// Another engine's files may be sorted or laid out with care, so they are left alone unless they gather deletes.
    takes_any_file: bool,
    folders: Folders,
}

impl Rules {
    pub fn new(table: &Metadata, is_mirror: bool, commit_interval: Duration) -> Self {
        let lately = clock::now() - (10 * commit_interval).max(Duration::from_secs(60)).as_millis() as i64;
        let recent = table.snapshots.iter().filter(|snapshot| snapshot.timestamp_ms > lately);
        Self {
            target_bytes: table.target_file_bytes(),
            least_count: if is_mirror { 3 } else { 10 },
            recent: recent.map(|snapshot| snapshot.sequence_number).min().unwrap_or(i64::MAX),
            takes_any_file: is_mirror,
            folders: Folders::of(table),
        }
    }
}

/// The files of one partition.
#[derive(Default)]
pub struct PartitionFiles {
    pub data: Vec<Arc<LiveFile>>,
    pub position_deletes: Vec<Arc<LiveFile>>,
    /// The latest sequence number of equality deletes that apply here. They hide rows of earlier files, which landfall
    /// does not work out, so it must leave those files as they are.
    pub equality_sequence: i64,
}

pub fn by_partition(live: Vec<Arc<LiveFile>>) -> BTreeMap<(i32, Tuple), PartitionFiles> {
    let is_global = |live: &&Arc<LiveFile>| {
        live.file.content == Content::EqualityDeletes && live.file.partition.iter().all(Option::is_none)
    };
    let global = live.iter().filter(is_global).map(|live| live.sequence).max().unwrap_or(0);
    let mut partitions = BTreeMap::<_, PartitionFiles>::new();
    for live in live {
        let own = partitions
            .entry(live.partition())
            .or_insert_with(|| PartitionFiles { equality_sequence: global, ..Default::default() });
        match live.file.content {
            Content::Data => own.data.push(live),
            Content::PositionDeletes => own.position_deletes.push(live),
            Content::EqualityDeletes => own.equality_sequence = own.equality_sequence.max(live.sequence),
        }
    }
    partitions
}

impl PartitionFiles {
    pub async fn read_deletes(&self, contents: &Contents) -> Result<Vec<(Arc<LiveFile>, Arc<Deletes>)>> {
        let mut all = Vec::new();
        for live in &self.position_deletes {
            all.push((live.clone(), contents.deletes(&live.file).await?));
        }
        Ok(all)
    }

    /// Which of its delete files are worth folding together: those that have nothing left to delete, and tiers of the others.
    pub fn worth_folding(&self, deletes: &[(Arc<LiveFile>, Arc<Deletes>)], rules: &Rules) -> Vec<usize> {
        let (mut picked, mut by_scope) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, (live, rows)) in deletes.iter().enumerate() {
            if !self.data.iter().any(|data| rows.contains_key(&data.file.path)) {
                picked.push(index);
                continue;
            }
            let scope = rows.keys().next().filter(|_| rows.len() == 1 && live.file.rows >= OWN_FILE_ROWS as i64);
            by_scope.entry(scope).or_default().push((live.file.rows, index));
        }
        for mut own in by_scope.into_values() {
            own.sort_unstable();
            let count = pick_tier(
                &Vec::from_iter(own.iter().map(|(rows, _)| *rows)),
                self.least_count(rules),
                i64::MAX,
                OWN_FILE_ROWS as i64,
            );
            picked.extend(own[..count].iter().map(|(_, index)| index));
        }
        picked
    }

    fn is_cold(&self, rules: &Rules) -> bool {
        self.data.iter().chain(&self.position_deletes).all(|live| live.sequence < rules.recent)
    }

    fn least_count(&self, rules: &Rules) -> usize {
        if self.is_cold(rules) { 2 } else { rules.least_count }
    }
}

/// A data file to rewrite, and its rows that are deleted, in order.
pub struct Input {
    pub live: Arc<LiveFile>,
    pub deleted: Vec<u32>,
}

/// Each group becomes one file. A partition without any has only delete files to fold.
pub type Groups = Vec<Vec<Input>>;

pub struct Round {
    pub partitions: BTreeMap<(i32, Tuple), Groups>,
    pub has_more: bool,
}

pub async fn plan(
    contents: &Contents,
    table: &Metadata,
    rules: &Rules,
    is_skipped: impl Fn(&(i32, Tuple)) -> bool,
) -> Result<Round> {
    let (mut round, mut bytes, mut count) = (Round { partitions: BTreeMap::new(), has_more: false }, 0, 0);
    let is_parquet = |live: &Arc<LiveFile>| live.file.format.eq_ignore_ascii_case("parquet");
    for (partition, files) in by_partition(contents.live(table).await?) {
        let is_ours = |live: &Arc<LiveFile>| rules.takes_any_file || rules.folders.is_own_data(&live.file.path);
        let mergeable = Vec::from_iter(
            files
                .data
                .iter()
                .filter(|live| is_parquet(live) && is_ours(live) && live.sequence >= files.equality_sequence),
        );
        let has_work = (!mergeable.is_empty() || files.position_deletes.iter().any(is_ours)) && !is_skipped(&partition);
        if !has_work || !files.position_deletes.iter().all(is_parquet) || table.partitioning(partition.0).is_err() {
            continue;
        }
        let deletes = files.read_deletes(contents).await?;
        if !files.worth_folding(&deletes, rules).is_empty() {
            round.partitions.insert(partition.clone(), Vec::new());
        }
        for group in groups(&files, &mergeable, &deletes, rules) {
            let size: i64 = group.iter().map(|live| live.file.bytes).sum();
            if count > 0 && (bytes + size > ROUND_BYTES || count >= ROUND_FILES) {
                return Ok(Round { has_more: true, ..round });
            }
            (bytes, count) = (bytes + size, count + group.len());
            let mut inputs = Vec::from_iter(group.into_iter().map(|live| {
                let mut deleted =
                    Vec::from_iter(deletes.iter().filter_map(|(_, rows)| rows.get(&live.file.path)).flatten().copied());
                deleted.sort_unstable();
                deleted.dedup();
                Input { live: live.clone(), deleted }
            }));
            // Rows stay in the order in which they came, which keeps the bounds of a row group narrow.
            inputs.sort_by_key(|input| input.live.sequence);
            round.partitions.entry(partition.clone()).or_default().push(inputs);
        }
    }
    Ok(round)
}

fn groups<'a>(
    files: &PartitionFiles,
    mergeable: &[&'a Arc<LiveFile>],
    deletes: &[(Arc<LiveFile>, Arc<Deletes>)],
    rules: &Rules,
) -> Vec<Vec<&'a Arc<LiveFile>>> {
    let mut counts = HashMap::<&str, i64>::new();
    for (path, rows) in deletes.iter().flat_map(|(_, rows)| rows.iter()) {
        *counts.entry(path).or_default() += rows.len() as i64;
    }
    let deleted = |live: &LiveFile| counts.get(&*live.file.path).map_or(0, |&count| count.min(live.file.rows));
    let size =
        |live: &LiveFile| (live.file.bytes as f64 * (1.0 - deleted(live) as f64 / live.file.rows.max(1) as f64)) as i64;
    let (mut small, large): (Vec<_>, Vec<_>) =
        mergeable.iter().copied().partition(|live| size(live) < rules.target_bytes / 10 * 7);
    small.sort_by_key(|live| size(live));
    let (mut groups, least_count) = (Vec::new(), files.least_count(rules));
    loop {
        let sizes = Vec::from_iter(small.iter().take(ROUND_FILES).map(|live| size(live)));
        match pick_tier(&sizes, least_count, rules.target_bytes, TRIFLE_BYTES) {
            0 => break,
            count => groups.push(small.drain(..count).collect()),
        }
    }
    let least_rows = if files.is_cold(rules) { 1 } else { WORN_ROWS };
    let is_worn = |live: &&Arc<LiveFile>| deleted(live) >= least_rows.max(live.file.rows / WORN_SHARE);
    groups.extend(small.into_iter().chain(large).filter(is_worn).map(|live| vec![live]));
    groups
}
