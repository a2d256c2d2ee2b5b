//! Which rows are streamed, which wait, and when the files must end.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::BooleanArray;
use indexmap::{Equivalent, IndexMap};
use landfall_core::error::Result;
use landfall_core::memory::BUDGET;
use landfall_core::record::Rows;
use landfall_formats::file::Room;

use super::backlog::{Backlog, Ticket};
use super::series::Series;
use super::staged_file::{OpenFile, StagedFile, Written};
use crate::concurrent::each;
use crate::store::Store;

/// One commit lists them all.
pub const MOST_FILES: usize = 10_000;
/// Footers may always take this much, or a small budget would end the files at each spill.
const LEAST_FOOTER_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Policy {
    /// How many series are streamed.
    pub streams: usize,
    /// Whether their files are tailed: published while empty, and synced as they grow.
    pub tails: bool,
    /// Whether files need no publishing, so that the `staged_path` of each is its final one.
    pub in_place: bool,
    pub overflow: Overflow,
}

impl Policy {
    /// At most `most`, and so few that what their uploads gather fits in a quarter of `memory`.
    pub fn streams_within(store: &dyn Store, memory: usize, most: usize) -> usize {
        (memory / 4).checked_div(store.upload_buffer()).map_or(most, |fitting| fitting.max(1).min(most))
    }
}

/// What becomes of the backlog when memory runs out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    /// It is appended to the staged files. In a store that cannot append, they end instead.
    Append,
    EndFiles,
}

pub struct OpenFiles<K, S: Series> {
    store: Arc<dyn Store>,
    policy: Policy,
    /// The first `policy.streams` are streamed.
    slots: IndexMap<K, Slot<S>>,
    backlog: Backlog,
    is_out_of_memory: bool,
}

struct Slot<S: Series> {
    series: S,
    is_tailed: bool,
    in_place: bool,
    open: Option<OpenFile<S::Label>>,
    waiting: Vec<Ticket>,
    /// Whole, closed and staged.
    ended: Vec<Written<S::Label>>,
    /// How many of those ran out of room.
    filled: usize,
}

impl<K: Hash + Eq, S: Series> OpenFiles<K, S> {
    pub fn new(store: Arc<dyn Store>, policy: Policy) -> Self {
        Self { store, policy, slots: IndexMap::new(), backlog: Backlog::default(), is_out_of_memory: false }
    }

    /// The number by which `write` knows a series.
    pub fn find(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<usize> {
        self.slots.get_index_of(key)
    }

    /// Adds a series that `find` does not know, and returns its number.
    pub fn add(&mut self, key: K, series: S) -> usize {
        let is_tailed = self.policy.tails && self.slots.len() < self.policy.streams;
        let in_place = self.policy.in_place;
        let slot = Slot { series, is_tailed, in_place, open: None, waiting: Vec::new(), ended: Vec::new(), filled: 0 };
        self.slots.insert_full(key, slot).0
    }

    pub fn series(&self) -> impl Iterator<Item = &S> {
        self.slots.values().map(|slot| &slot.series)
    }

    /// Creates the tailed files that are missing, and returns them. They must be published before they get rows.
    pub async fn start_tailed(&mut self) -> Result<Vec<Written<S::Label>>> {
        let mut started = Vec::new();
        let streams = self.slots.values_mut().take(self.policy.streams);
        for slot in streams.filter(|slot| slot.is_tailed && slot.open.is_none()) {
            started.push(slot.file(&self.store).await?.staged.written.clone());
        }
        Ok(started)
    }

    /// `series` has the number of each row's series, or just one for them all. Returns how many rows it took. It stops
    /// short only where they all go into one file, which is then full.
    pub async fn write(&mut self, rows: &Rows, series: &[usize]) -> Result<usize> {
        let streams = self.policy.streams;
        let keep = |wanted: &dyn Fn(usize) -> bool| {
            rows.keep(&BooleanArray::from(Vec::from_iter(series.iter().map(|&slot| wanted(slot)))))
        };
        match *series {
            [slot] if slot < streams => return self.slots[slot].write(&self.store, rows, true).await,
            [slot] => self.slots[slot].waiting.extend(self.backlog.push(rows.columns.clone())),
            _ => {
                for stream in (0..streams).filter(|stream| series.contains(stream)) {
                    self.slots[stream].write_all(&self.store, &keep(&|slot| slot == stream)?).await?;
                }
                let others = keep(&|slot| slot >= streams)?;
                if !others.is_empty() {
                    let slots = series.iter().filter(|&&slot| slot >= streams);
                    for (&slot, ticket) in slots.zip(self.backlog.push(others.columns)) {
                        self.slots[slot].waiting.push(ticket);
                    }
                }
            }
        }
        Ok(rows.len())
    }

    /// Sends rows on to the store until it holds at most `memory` bytes, or fewer while the process is short. If it cannot,
    /// it is full.
    pub async fn make_room(&mut self, memory: usize) -> Result<()> {
        let memory = BUDGET.allowance(memory);
        let open = self.slots.values().filter_map(|slot| slot.open.as_ref());
        let (footers, pinned) =
            open.fold((0, 0), |(footers, pinned), file| (footers + file.encoder.footer(), pinned + file.pinned()));
        self.is_out_of_memory = footers > (memory / 2).max(LEAST_FOOTER_BYTES);
        let memory = memory - pinned.min(memory / 2);

        let mut streamed = Vec::from_iter(self.streamed().filter_map(|slot| slot.open.as_mut()));
        streamed.sort_by_key(|file| file.encoder.held());
        let mut held: usize = streamed.iter().map(|file| file.encoder.held()).sum();
        while let Some(largest) = streamed.pop().filter(|_| held > memory / 2) {
            held -= largest.encoder.held();
            largest.flush().await?;
        }

        if self.policy.overflow == Overflow::EndFiles || self.store.file_system().is_none() {
            // Its rows are there twice while they are sent, and the streamed files then need their half to end.
            self.is_out_of_memory |= self.backlog.bytes() > memory / 4;
            return Ok(());
        } else if self.backlog.bytes() <= (memory - held) / 2 {
            return Ok(());
        }
        let (backlog, store) = (std::mem::take(&mut self.backlog), &self.store);
        let spill = async |slot: &mut Slot<S>| {
            slot.catch_up(store, &backlog).await?;
            let Some(file) = &mut slot.open else { return Ok(()) };
            file.park().await
        };
        each(self.slots.values_mut().filter(|slot| !slot.waiting.is_empty()), spill).await.map(drop)
    }

    /// How much it holds of what a writer with that `memory` may use, where 1 is all.
    pub fn share_of(&self, memory: usize) -> f64 {
        let open = self.slots.values().filter_map(|slot| slot.open.as_ref());
        let held = self.backlog.bytes() + open.map(|file| file.encoder.held() + file.pinned()).sum::<usize>();
        held as f64 / BUDGET.allowance(memory) as f64
    }

    fn streamed(&mut self) -> impl Iterator<Item = &mut Slot<S>> {
        self.slots.values_mut().take(self.policy.streams)
    }

    /// Whether its files should end now. One that is full waits for company, or else a busy series
    /// would cut the files of all quiet ones short.
    pub fn is_full(&self) -> bool {
        let (mut filled, mut open) = (0, 0);
        for slot in self.slots.values() {
            if slot.is_tailed && slot.is_full() {
                return true;
            }
            filled += slot.filled;
            open += usize::from(slot.open.is_some() || !slot.waiting.is_empty());
        }
        self.is_out_of_memory || filled >= open.max(1) || filled + open >= MOST_FILES
    }

    /// Whether a commit can leave its files open.
    pub fn is_tailed(&self) -> bool {
        self.slots.values().all(|slot| slot.is_tailed)
    }

    /// Syncs the tailed files, and returns them.
    pub async fn sync(&mut self) -> Result<Vec<Written<S::Label>>> {
        let tailed = self.streamed().filter(|slot| slot.is_tailed).filter_map(|slot| slot.open.as_mut());
        each(tailed, async |file| file.sync().await.map(|()| file.staged.written.clone())).await
    }

    /// Ends all files. The tailed ones are synced but left open, and are returned.
    pub async fn end_files(&mut self) -> Result<Vec<StagedFile<S::Label>>> {
        let (backlog, store) = (std::mem::take(&mut self.backlog), &self.store);
        let ended = each(self.slots.values_mut(), async |slot| {
            slot.catch_up(store, &backlog).await?;
            slot.end_file().await
        });
        Ok(ended.await?.into_iter().flatten().collect())
    }

    /// The files that are whole, closed and staged.
    pub fn ended(&self) -> impl Iterator<Item = &Written<S::Label>> {
        self.slots.values().flat_map(|slot| &slot.ended)
    }
}

impl<S: Series> Slot<S> {
    async fn file(&mut self, store: &Arc<dyn Store>) -> Result<&mut OpenFile<S::Label>> {
        let file = match self.open.take() {
            Some(file) => file,
            None => {
                let file = self.series.next_file()?;
                // Now, since a file that is committed must be published.
                if let Some(folder) = self.series.destination() {
                    store.check_publishable(&file.staged_path, &folder).await?;
                }
                let upload = match self.series.final_path(&file.label) {
                    _ if self.in_place => store.create_in_place(&file.staged_path).await?,
                    Some(path) => store.stage(&file.staged_path, &path).await?,
                    None => store.create(&file.staged_path).await?,
                };
                OpenFile::new(store, file, upload)
            }
        };
        Ok(self.open.insert(file))
    }

    fn room(&self) -> Room {
        let (bytes, rows) = self.open.as_ref().map_or((0, 0), |file| (file.encoder.size(), file.staged.written.rows));
        self.series.room(bytes, rows)
    }

    fn is_full(&self) -> bool {
        self.open.is_some() && matches!(self.room(), Room { bytes: 0, .. } | Room { records: 0, .. })
    }

    /// Writes until the file is full, if it is `limited`, and returns how many rows that was.
    async fn write(&mut self, store: &Arc<dyn Store>, rows: &Rows, limited: bool) -> Result<usize> {
        // First, since a file's header takes some of its room.
        self.file(store).await?;
        let (rows, room) = (self.series.arrange(rows)?, if limited { self.room() } else { Room::UNLIMITED });
        let taken = self.file(store).await?.write(&rows, room).await?;
        if self.is_full() && !self.is_tailed {
            self.filled += 1;
            self.end_file().await?;
        }
        Ok(taken)
    }

    /// A tailed file ends only with a commit, so it takes them all.
    async fn write_all(&mut self, store: &Arc<dyn Store>, rows: &Rows) -> Result<()> {
        let mut done = 0;
        while done < rows.len() {
            done += self.write(store, &rows.slice(done..rows.len()), !self.is_tailed).await?;
        }
        Ok(())
    }

    async fn catch_up(&mut self, store: &Arc<dyn Store>, backlog: &Backlog) -> Result<()> {
        for rows in backlog.gather(&std::mem::take(&mut self.waiting)) {
            self.write_all(store, &rows?).await?;
        }
        Ok(())
    }

    async fn end_file(&mut self) -> Result<Option<StagedFile<S::Label>>> {
        let Some(file) = self.open.take() else { return Ok(None) };
        let mut staged = file.finish().await?;
        if self.is_tailed {
            return staged.sync().await.map(|()| Some(staged));
        }
        staged.close().await?;
        self.ended.push(staged.written);
        Ok(None)
    }
}
