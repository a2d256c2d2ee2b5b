//! The warning that deltas pile up. Hive's compactor is off by default, and nothing else would say so.

use std::sync::Mutex;
use std::time::Duration;

use landfall_core::sync::lock;
use tokio::time::Instant;

use super::stored_value::write_ids;
use crate::store::FileSystem;

const INTERVAL: Duration = Duration::from_secs(600);
/// A commit's first few partitions are most likely its busiest.
const FOLDERS_LOOKED_AT: usize = 4;
/// Ten times what sets the compactor off.
const LIMIT_IF_NEVER_COMPACTED: usize = 100;
/// What the compactor takes in one pass.
const LIMIT: usize = 500;

#[derive(Default)]
pub struct CompactionWatch {
    looked_at: Mutex<Option<Instant>>,
}

impl CompactionWatch {
    /// Now and then, looks into the folders that have just got these deltas. A failure only puts that off.
    pub async fn look(&self, files: &dyn FileSystem, deltas: &[String]) {
        {
            let mut looked_at = lock(&self.looked_at);
            if looked_at.is_some_and(|at| at.elapsed() < INTERVAL) {
                return;
            }
            *looked_at = Some(Instant::now());
        }
        for (folder, _) in deltas.iter().filter_map(|delta| delta.rsplit_once('/')).take(FOLDERS_LOOKED_AT) {
            if let Some(count) = files.list(folder).await.ok().and_then(|names| uncompacted(&names)) {
                return tracing::warn!(
                    "{count} deltas have piled up in {folder}, and every query opens them all. See SHOW COMPACTIONS: \
                     Hive compacts only with metastore.compactor.initiator.on, metastore.compactor.cleaner.on and \
                     hive.compactor.worker.threads set. If it merely lags, raise `commit_interval`"
                );
            }
        }
    }
}

/// How many deltas came after the last compaction, if those are too many.
fn uncompacted(names: &[String]) -> Option<usize> {
    let ranges: Vec<(i64, i64)> = names.iter().filter_map(|name| write_ids(name)).collect();
    let compacted = ranges.iter().filter(|(first, last)| first < last).map(|(_, last)| *last).max();
    let count = ranges.iter().filter(|(_, last)| Some(*last) > compacted).count();
    (count >= if compacted.is_some() { LIMIT } else { LIMIT_IF_NEVER_COMPACTED }).then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_deltas_that_no_compaction_covers_count() {
        let pile_of = |deltas: i64, other: &str| {
            let deltas = (1..=deltas).map(|id| format!("delta_{id:07}_{id:07}_0000"));
            uncompacted(&deltas.chain([other.to_owned()]).collect::<Vec<_>>())
        };
        assert_eq!([pile_of(99, "_staging"), pile_of(100, "_staging")], [None, Some(100)]);
        for compacted in ["base_0000200_v0000900", "delta_0000001_0000200"] {
            assert_eq!([pile_of(699, compacted), pile_of(700, compacted)], [None, Some(500)]);
        }
    }
}
