//! One worker's writing: when to sync its files, end them and commit.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use landfall_api::writer::{CommitKind, Due, GATHER_SHARE, Refusals, Sent, Wait, Writer};
use landfall_core::config::Interval;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Position, Positions, Rows};
use tokio::time::Instant;

use super::forsaken::OtherParts;
use super::layout::Routed;
use super::ledger::{LedgerState, ListedFile};
use super::root::Folder;
use super::rotation::{FileNamer, Rotation, Sorted, listed};
use super::success::SuccessWriter;
use crate::open_files::{MOST_FILES, Newcomers};
use crate::store::Renamed;

const DEFAULT_COMMIT_INTERVAL: Interval = Interval::secs(10);

pub struct FileWriter {
    namer: Rc<FileNamer>,
    /// Counts this writer among those that share `memory`.
    _company: Arc<()>,
    success: Option<SuccessWriter>,
    others: Option<OtherParts>,
    refusals: Refusals,
    committed: Positions,
    /// The open files, as the ledger lists them.
    tailed: Vec<ListedFile>,
    current: Option<Current>,
    newcomers: Newcomers,
}

struct Current {
    rotation: Rotation,
    /// The value of `rotate.on_change`.
    value: String,
    /// Whether that value has come to its end, or the new series have become too many.
    is_over: bool,
    opened_at: Instant,
    written_at: Instant,
    /// When the first of them was written, and how many there are.
    unsynced: Option<(Instant, u64)>,
    uncommitted_since: Option<Instant>,
}

impl Current {
    fn new(namer: &Rc<FileNamer>, value: &str) -> Self {
        Self {
            rotation: Rotation::new(namer),
            value: value.to_owned(),
            is_over: false,
            opened_at: Instant::now(),
            written_at: Instant::now(),
            unsynced: None,
            uncommitted_since: None,
        }
    }

    fn is_full(&self) -> bool {
        self.is_over || self.rotation.files.is_full()
    }
}

impl FileWriter {
    pub fn new(
        namer: Rc<FileNamer>,
        success: Option<SuccessWriter>,
        others: Option<OtherParts>,
        committed: Positions,
    ) -> Self {
        let Folder { writers, tables, settings, .. } = &*namer.folder;
        let newcomers = Newcomers::new(if tables.is_some() { settings.limits.new_series } else { MOST_FILES });
        Self {
            _company: writers.clone(),
            namer,
            success,
            others,
            refusals: Refusals::default(),
            committed,
            tailed: Vec::new(),
            current: None,
            newcomers,
        }
    }

    /// Takes rows until one has another value of `rotate.on_change` and a commit can fall before it.
    async fn take(&mut self, current: &mut Current, routed: &Routed) -> Result<usize> {
        let (settings, rows) = (self.namer.folder.settings.clone(), &routed.rows);
        let value = |row: usize| settings.layout.route(routed, row).change;
        let mut start = 0;
        while start < rows.len() {
            if value(start) != current.value {
                if start == 0 || rows.origin(start - 1) != rows.origin(start) {
                    current.is_over = true;
                    return Ok(start);
                }
                current.rotation.files.end_files().await?;
                value(start).clone_into(&mut current.value);
            }
            let end = routed.end_of_run(start..rows.len(), |row| value(row) != current.value);
            start += self.take_run(&mut current.rotation, routed, start..end).await?;
            if start < end {
                return Ok(start);
            }
        }
        current.is_over = settings.layout.changes_per_record;
        Ok(start)
    }

    async fn take_run(&mut self, rotation: &mut Rotation, routed: &Routed, mut rows: Range<usize>) -> Result<usize> {
        let folder = &self.namer.folder;
        let Sorted { series, refused } = rotation.sort(routed, &mut rows, &mut self.newcomers).await?;
        let started = listed(&rotation.files.start_tailed().await?);
        if !started.is_empty() {
            folder.check_readers(started.iter()).await?;
            self.tailed.extend_from_slice(&started);
            folder.ledger.update(|state| self.enter(state, &self.committed, &self.tailed)).await?;
            if folder.publish_all(&started).await?.contains(&Renamed::NoSource) {
                return Err(Error::fenced());
            }
        }
        let rows = routed.rows.slice(rows);
        let taken = if refused.is_empty() {
            rotation.files.write(&rows, &series).await?
        } else {
            let passed = rows.keep(&Vec::from_iter((0..rows.len()).map(|row| !refused.contains_key(&row))).into())?;
            // With a series for each row, only a lone row can find its file full.
            let is_taken = passed.is_empty() || rotation.files.write(&passed, &series).await? > 0;
            if is_taken { rows.len() } else { 0 }
        };
        if folder.tables.is_some() {
            self.refusals.screen(&rows.slice(0..taken), |row| refused.get(&row).map(ToString::to_string))?;
        }
        rotation.files.make_room(folder.memory_per_writer()).await?;
        Ok(taken)
    }

    /// Files that this owner listed earlier are among `files`, or are finished by now.
    fn enter(&self, state: &mut LedgerState, positions: &Positions, files: &[ListedFile]) -> Result<()> {
        state.claims.advance(&self.namer.owner, positions)?;
        state.files.retain(|listed| listed.owner != self.namer.owner);
        state.files.extend_from_slice(files);
        Ok(())
    }

    /// Commits to the ledger, with what `_SUCCESS` rests on.
    async fn record(&self, positions: &Positions, files: &[ListedFile], rotation: &Rotation) -> Result<()> {
        rotation.check_tables().await?;
        let change = |state: &mut LedgerState| {
            self.enter(state, positions, files)?;
            let Some(success) = &self.success else { return Ok(Vec::new()) };
            Ok(state.completion.enter(&success.event_times, rotation.periods()))
        };
        for late in self.namer.folder.ledger.update(change).await? {
            self.success.iter().for_each(|success| success.warn_of_late(late));
        }
        Ok(())
    }

    fn ends_at(&self, current: &Current) -> Option<Instant> {
        let rotate = &self.namer.folder.settings.config.rotate;
        let aged = rotate.age().map(|age| current.opened_at + age);
        let idle = rotate.idle.map(|idle| current.written_at + idle.0);
        [aged, idle, current.is_full().then_some(current.written_at)].into_iter().flatten().min()
    }

    async fn end_files(&self, mut rotation: Rotation, positions: &Positions) -> Result<()> {
        let folder = &self.namer.folder;
        let tailed = rotation.files.end_files().await?;
        let whole = listed(rotation.files.ended());
        let all = listed(tailed.iter().map(|file| &file.written).chain(rotation.files.ended()));
        // Before the commit, so that the rows can be written anew for what the table has become.
        folder.check_readers(whole.iter()).await?;
        self.record(positions, &all, &rotation).await?;
        // Closed only after the commit, so that a closed file is never cut.
        let paths = all.iter().map(|file| folder.final_path(&file.name));
        try_join_all(tailed.into_iter().zip(paths).map(|(file, path)| file.close_published(path))).await?;
        folder.publish_all(&whole).await?;
        folder.settle(&self.namer.owner, &all).await
    }
}

#[async_trait(?Send)]
impl Writer for FileWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let layout = &self.namer.folder.settings.layout;
        let routed = Routed::of(rows)?;
        let mut current =
            self.current.take().unwrap_or_else(|| Current::new(&self.namer, layout.route(&routed, 0).change));
        let taken = self.take(&mut current, &routed).await?;
        current.is_over |= self.newcomers.is_full();
        // A replay knows nothing of how far the pipeline itself has come.
        self.success.take_if(|_| !rows.source.originals.is_empty());
        if let Some(success) = &mut self.success {
            success.note(&routed, taken);
        }
        current.written_at = Instant::now();
        current.unsynced.get_or_insert((current.written_at, 0)).1 += taken as u64;
        current.uncommitted_since.get_or_insert(current.written_at);
        self.current = Some(current);
        Ok(taken)
    }

    fn interval(&self) -> Duration {
        let config = &self.namer.folder.settings.config;
        let commit = config.commit_interval.unwrap_or(DEFAULT_COMMIT_INTERVAL).0;
        let others = [config.sync.as_ref().map(|sync| sync.interval.0), config.rotate.age()];
        others.into_iter().flatten().chain(config.rotate.idle.map(|idle| idle.0)).fold(commit, Duration::min)
    }

    fn due(&self) -> Option<Due> {
        let config = &self.namer.folder.settings.config;
        let check = self.success.as_ref().and_then(|success| success.next_check).map(Due::upkeep);
        let Some(current) = &self.current else { return check };
        let interval = config.commit_interval.unwrap_or(DEFAULT_COMMIT_INTERVAL);
        let commit =
            current.uncommitted_since.filter(|_| current.rotation.files.is_tailed()).map(|since| since + interval.0);
        let hsync = config.sync.as_ref().zip(current.unsynced).map(|(sync, (since, records))| {
            let enough = sync.records.is_some_and(|limit| records >= limit.get());
            // The first of them may have gathered for the rest of the interval.
            Due::upkeep(if enough { current.written_at } else { since + sync.interval.0.mul_f64(1.0 - GATHER_SHARE) })
        });
        [self.ends_at(current).map(Due::commit), commit.map(Due::commit), hsync, check].into_iter().flatten().min()
    }

    fn wait(&self) -> Option<Wait> {
        let current = self.current.as_ref()?;
        let (since, ends_at) = (current.uncommitted_since?, self.ends_at(current));
        if !current.rotation.files.is_tailed() {
            return Some(Wait::Rotation(ends_at));
        }
        let at = since + self.namer.folder.settings.config.commit_interval.unwrap_or(DEFAULT_COMMIT_INTERVAL).0;
        Some(Wait::Interval(ends_at.map_or(at, |end| end.min(at))))
    }

    fn memory_share(&self) -> f64 {
        let memory = self.namer.folder.settings.config.memory.0 as usize;
        self.current.as_ref().map_or(0.0, |current| current.rotation.files.share_of(memory))
    }

    fn is_clean(&self) -> bool {
        self.current.as_ref().is_none_or(|current| current.uncommitted_since.is_none())
    }

    fn is_full(&self) -> bool {
        self.current.as_ref().is_some_and(Current::is_full) || self.refusals.is_full()
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        Ok(self.refusals.take())
    }

    async fn upkeep(&mut self) -> Result<()> {
        if let Some(current) = &mut self.current {
            current.unsynced = None;
            current.rotation.files.sync().await?;
        }
        match &mut self.success {
            Some(success) if success.next_check.is_some_and(|at| at <= Instant::now()) => success.check().await,
            _ => Ok(()),
        }
    }

    async fn commit(&mut self, positions: &Positions, kind: CommitKind) -> Result<()> {
        let last = kind.is_last();
        let next = |position: &Position| position.next;
        let goes_on = |current: &Current| {
            !last && current.rotation.files.is_tailed() && self.ends_at(current).is_none_or(|at| Instant::now() < at)
        };
        match self.current.as_ref().map(goes_on).zip(self.current.take()) {
            // Only a check was due. A worker that has nothing to save must not fail for having been deposed.
            None if last && self.committed.values().map(next).eq(positions.values().map(next)) => {}
            None => self.record(positions, &[], &Rotation::new(&self.namer)).await?,
            Some((false, current)) => {
                self.end_files(current.rotation, positions).await?;
                self.tailed.clear();
                self.newcomers.files_ended();
            }
            Some((true, mut current)) => {
                self.tailed = listed(&current.rotation.files.sync().await?);
                self.record(positions, &self.tailed, &current.rotation).await?;
                self.namer.folder.register(&self.tailed).await?;
                self.current = Some(Current { unsynced: None, uncommitted_since: None, ..current });
            }
        }
        self.committed = positions.clone();
        let Some(success) = &mut self.success else { return Ok(()) };
        success.next_check = Some(Instant::now());
        if last { success.check().await } else { Ok(()) }
    }

    async fn sweep(&self) -> Result<()> {
        if let Some(others) = &self.others {
            others.finish_forsaken().await;
        }
        self.namer.folder.sweep().await
    }
}
