//! One visit to a table: compaction, expiry and orphans, each only if there is enough to do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use landfall_core::error::Result;
use tokio::time::Instant;

use super::expiry::expire;
use super::orphans::remove_orphans;
use super::plan::{Rules, plan};
use super::rewrite::rewrite;
use crate::iceberg::catalog::Table;
use crate::iceberg::files::Author;
use crate::iceberg::spec::{Metadata, Tuple};
use crate::iceberg::table::Committer;

/// Besides after each claim. A zombie that was killed may have left files since.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(3600);
const RETRY_INTERVAL: Duration = Duration::from_secs(300);

/// What one job leaves for the next.
#[derive(Default)]
pub struct Progress {
    /// When orphans were last looked for.
    swept_at: Option<Instant>,
    /// The snapshot that someone had begun then. Until it exists, a dead writer's files look like a slow one's.
    undecided: Option<i64>,
    /// The partitions whose files could not be merged, and when. They must not hold up the others.
    failed: BTreeMap<(i32, Tuple), Instant>,
    last_failure: Option<String>,
}

impl Progress {
    /// Whether the files that the last sweep could not judge can be judged in this version.
    pub fn can_decide(&self, table: &Metadata) -> bool {
        self.undecided.is_some_and(|sequence| sequence <= table.last_sequence_number)
    }
}

pub struct Job {
    /// The job ends early when this one closes.
    pub author: Arc<Author>,
    pub table: Arc<Table>,
    pub is_mirror: bool,
    pub commit_interval: Duration,
    /// Whether to compact and expire. Of the processes that write a table, one does.
    pub is_in_charge: bool,
    /// Whether its author has just deposed others, or may have.
    pub follows_claim: bool,
}

impl Job {
    /// A failure costs no rows, and the next job tries again.
    pub async fn run(self, name: &str, committer: &Committer, progress: &mut Progress) {
        progress.swept_at.take_if(|_| self.follows_claim);
        if self.author.is_closed() {
            return;
        }
        let failure = self.attempt(committer, progress).await.err().map(|error| error.to_string());
        if let Some(failure) = failure.as_ref().filter(|_| failure != progress.last_failure && !self.author.is_closed())
        {
            tracing::warn!("the upkeep of {name} is put off: {failure}");
        }
        progress.last_failure = failure;
    }

    async fn attempt(&self, committer: &Committer, progress: &mut Progress) -> Result<()> {
        let may_delete = self.table.metadata.property("gc.enabled") != Some(false);
        let swept = if may_delete { self.sweep(committer, progress).await } else { Ok(()) };
        if !self.is_in_charge {
            return swept;
        }
        // Each goes on if the other fails.
        let compacted = self.compact(committer, &mut progress.failed).await;
        let expired = if may_delete { expire(committer, &self.table.metadata, &self.author).await } else { Ok(()) };
        swept.and(compacted).and(expired)
    }

    async fn sweep(&self, committer: &Committer, progress: &mut Progress) -> Result<()> {
        let is_due = progress.swept_at.is_none_or(|at| self.is_in_charge && at.elapsed() >= ORPHAN_INTERVAL);
        if is_due || progress.can_decide(&self.table.metadata) {
            progress.swept_at = None;
            let undecided = remove_orphans(committer, &self.table.metadata).await?;
            // In a busy table some snapshot is always under way, so a second look asks for no third.
            (progress.swept_at, progress.undecided) = (Some(Instant::now()), undecided.filter(|_| is_due));
        }
        Ok(())
    }

    async fn compact(&self, committer: &Committer, failed: &mut BTreeMap<(i32, Tuple), Instant>) -> Result<()> {
        failed.retain(|_, at| at.elapsed() < RETRY_INTERVAL);
        let (mut table, mut outcome) = (self.table.clone(), Ok(()));
        loop {
            let rules = Rules::new(&table.metadata, self.is_mirror, self.commit_interval);
            let round =
                plan(&committer.contents, &table.metadata, &rules, |partition| failed.contains_key(partition)).await?;
            if round.partitions.is_empty() || self.author.is_closed() {
                return outcome;
            }
            let failures;
            (table, failures) = rewrite(committer, &table.metadata, &self.author, &rules, &round.partitions).await?;
            for (partition, error) in failures {
                failed.insert(partition, Instant::now());
                outcome = Err(error);
            }
            if !round.has_more {
                return outcome;
            }
        }
    }
}
