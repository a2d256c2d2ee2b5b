//! One worker's files between two commits.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::BinaryArray;
use async_trait::async_trait;
use landfall_api::claims::Owner;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Writer};
use landfall_core::error::{Error, Kind, Locate, Result};
use landfall_core::memory::BUDGET;
use landfall_core::record::{Partition, Positions, Rows};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};

use super::catalog::Table;
use super::data::FileSet;
use super::files::{Author, Folders};
use super::group_commit::{Action, Commit, Request};
use super::mirror::{PendingChanges, PrimaryKey, RowIndex};
use super::table::Ledger;
use super::target::{Fit, Target};
use super::upkeep::{Job, Progress};

/// How long a commit waits at most for the other workers' files.
const PATIENCE: Duration = Duration::from_secs(2);
/// How much later than its interval says a commit may come.
const LATENESS: Duration = Duration::from_secs(10);
/// A process that ends in the middle of a commit leaves the table locked for a while.
const CLOSING_TIME: Duration = Duration::from_secs(3);
/// How many changed rows are sorted into files at a time.
const CHUNK: usize = 4096;

pub struct TableWriter {
    target: Arc<Target>,
    author: Arc<Author>,
    /// The version after its last claim or commit.
    table: Arc<Table>,
    lead: Partition,
    batch: Option<Batch>,
    refusals: Refusals,
    /// Whether the orphans of those that it has deposed have been seen to.
    has_swept: Cell<bool>,
}

struct Batch {
    fit: Fit,
    files: FileSet,
    changes: Option<PendingChanges>,
    /// The keys of those, once they are written.
    replaced: Option<(PrimaryKey, BinaryArray)>,
    due: Instant,
}

impl TableWriter {
    pub async fn new(target: Arc<Target>, owner: Owner, table: Arc<Table>, lead: Partition) -> Result<Self> {
        let writer = Self {
            target,
            author: Arc::new(Author::new(owner)),
            table,
            lead,
            batch: None,
            refusals: Refusals::default(),
            has_swept: Cell::new(false),
        };
        writer.offer_upkeep(writer.table.clone()).await.map(|()| writer)
    }

    /// The table is read anew, since anyone may have altered it.
    async fn begin(&self) -> Result<Batch> {
        let (settings, committer) = (&self.target.settings, self.target.committer());
        let table = committer.load().await?;
        if table.metadata.table_uuid != self.table.metadata.table_uuid {
            return Err(Error::outage("it was dropped and made again"));
        }
        let fit = self.target.fit(table).await?;
        let (table, memory) = (&fit.table.metadata, settings.config.worker_memory.0 as usize);
        let limits = (table.target_file_bytes() as u64, memory, settings.limits.streamed_files);
        let files = FileSet::new(
            &committer.contents.files,
            &Folders::of(table),
            &self.author,
            &fit.layout,
            fit.router.spec_id,
            limits,
        )?;
        let due = settings.lakehouse.next_commit(settings.config.commit_interval.0);
        self.target.shared.group.expect(&self.author.owner, due);
        Ok(Batch { changes: self.target.pending_changes(&fit.mapping)?, replaced: None, fit, files, due })
    }

    async fn take(&mut self, rows: &Rows) -> Result<()> {
        let batch = match self.batch.take() {
            Some(batch) => batch,
            None => self.begin().await?,
        };
        let Batch { fit, files, changes, .. } = self.batch.insert(batch);
        let mut faults = fit.mapping.faults(rows, changes.is_some())?;
        let passed = self.refusals.screen(rows, |row| faults.remove(&row))?;
        match changes {
            _ if passed.is_empty() => Ok(()),
            Some(changes) => changes.add(&passed, &fit.mapping),
            None => files.route(&fit.router, fit.mapping.arrange(&passed.columns)?).await,
        }
    }

    /// Writes each key's last row, and returns the keys. Only their owner changes them, so what it reads of their stored
    /// rows stays true until its commit.
    async fn write_changes(
        target: &Target,
        owner: &Owner,
        batch: &mut Batch,
        orphans: &mut Vec<Sent>,
    ) -> Result<Option<(PrimaryKey, BinaryArray)>> {
        let (Batch { fit, files, changes: Some(changes), .. }, group) = (batch, &target.shared.group) else {
            return Ok(None);
        };
        let (committer, key) = (&group.committer, changes.key.clone());
        let finished = if changes.net.needs_stored_rows() {
            let (_turn, mut index) = (committer.turn().await, group.index.lock().await);
            let table = committer.load().await?;
            // A successor may have deleted the rows since, and a zombie would reject their updates.
            if !Ledger::read(&table.metadata, &target.key.property)?.is_live(owner) {
                return Err(Error::fenced());
            }
            let index = RowIndex::of(&mut index, &key, &committer.contents, &table.metadata).await?;
            orphans.extend(changes.refuse_orphans(Some(index))?);
            changes.finish(&fit.mapping, Some(index), &committer.contents).await?
        } else {
            orphans.extend(changes.refuse_orphans(None)?);
            changes.finish(&fit.mapping, None, &committer.contents).await?
        };
        let Some((keys, columns)) = finished else { return Ok(None) };
        for start in (0..columns[0].len()).step_by(CHUNK) {
            let chunk = columns.iter().map(|values| values.slice(start, CHUNK.min(values.len() - start)));
            files.route(&fit.router, chunk.collect()).await?;
        }
        Ok(Some((key, keys)))
    }

    async fn store(&mut self, positions: &Positions, kind: CommitKind) -> Result<()> {
        let (group, now) = (&self.target.shared.group, Instant::now());
        let (mut files, mut replaced, mut written_for, mut patience) =
            (Vec::new(), None, self.table.clone(), Duration::ZERO);
        if let Some(mut batch) = self.batch.take() {
            if batch.due <= now {
                patience = PATIENCE.min(self.target.settings.config.commit_interval.0 / 2);
            }
            (files, replaced, written_for) = (batch.files.finish().await?, batch.replaced, batch.fit.table);
        }
        // Where positions cannot be stored without a snapshot, the group alone keeps those that have passed no rows.
        if files.is_empty() && replaced.is_none() && !group.committer.catalog.compares_properties() {
            group.forget(&self.author.owner);
            return Ok(());
        }
        let paths = Vec::from_iter(files.iter().map(|file| file.path.clone()));
        let commit = Commit {
            author: self.author.clone(),
            positions: positions.clone(),
            files,
            written_for,
            follows: self.table.clone(),
            replaced,
        };
        let merges_manifests = self.target.maintains(&self.table.metadata);
        let request = Request { key: self.target.key.clone(), action: Action::Commit(commit), merges_manifests };
        match group.submit(request, patience).await {
            Ok((_, table)) => self.table = table,
            Err(error) if error.kind() == Kind::Fenced => {
                return group.committer.contents.files.delete(paths).await.and(Err(error));
            }
            Err(error) => return Err(error),
        }
        if kind.is_last() { Ok(()) } else { self.offer_upkeep(self.table.clone()).await }
    }

    /// Whether this is the owner of the first partition among those that have committed lately.
    fn is_in_charge(&self, table: &Table) -> Result<bool> {
        let (interval, key) = (self.target.settings.config.commit_interval.0, &self.target.key);
        let positions = Ledger::read(&table.metadata, &key.property)?.positions(key);
        let latest = positions.values().map(|position| position.committed_at).max().unwrap_or(0);
        let lately = latest - (3 * interval + LATENESS).as_millis() as i64;
        Ok(positions
            .iter()
            .find(|(_, position)| position.committed_at >= lately)
            .is_some_and(|(first, _)| *first == self.lead))
    }

    async fn start_upkeep(
        &self,
        table: Arc<Table>,
        progress: OwnedMutexGuard<Progress>,
        is_in_charge: bool,
    ) -> Result<()> {
        let settings = &self.target.settings;
        let (is_mirror, commit_interval) = (settings.primary_key.is_some(), settings.config.commit_interval.0);
        let has_work = is_in_charge || !self.has_swept.get() || progress.can_decide(&table.metadata);
        if !has_work || !self.target.maintains(&table.metadata) {
            return Ok(());
        }
        let follows_claim = !self.has_swept.replace(true);
        let job = Job { author: self.author.clone(), table, is_mirror, commit_interval, is_in_charge, follows_claim };
        settings.lakehouse.start_upkeep(self.target.shared.clone(), job, progress).await
    }

    /// Unless some is under way.
    async fn offer_upkeep(&self, table: Arc<Table>) -> Result<()> {
        let Ok(progress) = self.target.shared.upkeep.clone().try_lock_owned() else { return Ok(()) };
        let is_in_charge = self.is_in_charge(&table)?;
        self.start_upkeep(table, progress, is_in_charge).await
    }

    async fn look_after(&self) -> Result<()> {
        let (table, key) = (self.target.committer().load().await?, &self.target.key);
        Ledger::read(&table.metadata, &key.property)?.check_history(key, &table.metadata, -1)?;
        self.offer_upkeep(table).await
    }
}

#[async_trait(?Send)]
impl Writer for TableWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        self.take(rows).await.at(self.target.place()).map(|()| rows.len())
    }

    fn is_full(&self) -> bool {
        // Changes are there twice while they are written.
        let has_no_room =
            |batch: &Batch| batch.files.is_full() || (batch.changes.is_some() && self.memory_share() >= 0.4);
        self.refusals.is_full() || self.batch.as_ref().is_some_and(has_no_room)
    }

    fn memory_share(&self) -> f64 {
        let Some(Batch { files, changes, .. }) = &self.batch else { return 0.0 };
        files.memory_share()
            + changes.as_ref().map_or(0, |changes| changes.net.memory_size()) as f64
                / BUDGET.allowance(self.target.settings.config.worker_memory.0 as usize) as f64
    }

    fn interval(&self) -> Duration {
        self.target.settings.config.commit_interval.0
    }

    fn due(&self) -> Option<Due> {
        self.batch.as_ref().map(|batch| Due::commit(batch.due))
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        let mut refused = self.refusals.take();
        if let Some(batch) = &mut self.batch {
            batch.replaced = Self::write_changes(&self.target, &self.author.owner, batch, &mut refused)
                .await
                .at(self.target.place())?;
        }
        Ok(refused)
    }

    async fn commit(&mut self, positions: &Positions, kind: CommitKind) -> Result<()> {
        self.store(positions, kind).await.at(self.target.place())
    }

    async fn sweep(&self) -> Result<()> {
        self.look_after().await.at(self.target.place())
    }

    async fn close(&self, kind: CommitKind) -> Result<()> {
        let upkeep = &self.target.shared.upkeep;
        if kind == CommitKind::EndOfInput {
            // No one would come after a run to the end.
            let progress = upkeep.clone().lock_owned().await;
            self.start_upkeep(self.target.committer().load().await?, progress, true).await?;
            drop(upkeep.lock().await);
        } else {
            self.author.close();
            timeout(CLOSING_TIME, upkeep.lock()).await.ok();
        }
        Ok(())
    }
}

impl Drop for TableWriter {
    fn drop(&mut self) {
        self.author.close();
        self.target.shared.group.forget(&self.author.owner);
    }
}
