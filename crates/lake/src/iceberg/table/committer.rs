//! Commits to one table, one at a time in this process.
//!
//! Each attempt is built anew on the table's current version, so that nothing is ever applied to one that its builder
//! has not seen.

use std::sync::Arc;
use std::time::Duration;

use landfall_core::error::{Error, Result};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use super::contents::Contents;
use super::draft::Draft;
use super::snapshot::write_snapshot;
use crate::iceberg::catalog::{Catalog, Table};
use crate::iceberg::spec::Update;

const ATTEMPTS: u64 = 30;
/// Later ones are built under the table's lock, or a quicker writer would always come first.
const OPTIMISTIC_ATTEMPTS: u64 = 2;

pub struct Committer {
    pub catalog: Box<dyn Catalog>,
    pub contents: Contents,
    turn: Mutex<()>,
}

/// While it is held, no one else in this process commits to the table.
pub struct Turn<'a> {
    committer: &'a Committer,
    _held: MutexGuard<'a, ()>,
}

impl Committer {
    pub fn new(catalog: Box<dyn Catalog>, contents: Contents) -> Self {
        Self { catalog, contents, turn: Mutex::new(()) }
    }

    pub async fn load(&self) -> Result<Arc<Table>> {
        self.catalog.load().await?.ok_or_else(|| Error::outage("the table is gone"))
    }

    pub async fn turn(&self) -> Turn<'_> {
        Turn { committer: self, _held: self.turn.lock().await }
    }
}

impl Turn<'_> {
    /// Returns what `build` did for the attempt that succeeded, and the table after it. A draft that changes nothing is not
    /// committed. After an error, the last attempt may have taken effect.
    pub async fn commit<T>(&self, build: impl AsyncFn(&mut Draft) -> Result<T>) -> Result<(T, Arc<Table>)> {
        let Committer { catalog, contents, .. } = self.committer;
        let mut table = self.committer.load().await?;
        for attempt in 1..=ATTEMPTS {
            let (outcome, draft, committed) = if attempt <= OPTIMISTIC_ATTEMPTS {
                self.attempt(table, &build).await?
            } else {
                let mut outcome = Err(Error::halt("internal error: a commit was not attempted"));
                let work = async { outcome = async { self.attempt(self.committer.load().await?, &build).await }.await };
                catalog.exclusively(&table, Box::pin(work)).await?;
                outcome?
            };
            if let Some(table) = committed {
                return Ok((outcome, table));
            }
            sleep(Duration::from_millis(draft.snapshot_id as u64 % (20 * attempt))).await;
            table = self.committer.load().await?;
            // Something on the way may have sent the request twice, so that it lost against itself.
            if table.metadata.snapshot(draft.snapshot_id).is_some() {
                return Ok((outcome, table));
            }
            contents.files.delete(&draft.written).await?;
        }
        Err(Error::outage(format_args!("others have committed first {ATTEMPTS} times in a row")))
    }

    /// The table after it is `None` if another commit came first.
    async fn attempt<T>(
        &self,
        table: Arc<Table>,
        build: &impl AsyncFn(&mut Draft) -> Result<T>,
    ) -> Result<(T, Draft, Option<Arc<Table>>)> {
        let Committer { catalog, contents, .. } = self.committer;
        let mut draft = Draft::new(table.clone());
        let outcome = build(&mut draft).await?;
        let (mut updates, properties) = (std::mem::take(&mut draft.updates), std::mem::take(&mut draft.properties));
        let sets_properties = !properties.is_empty();
        if !draft.added.is_empty() || !draft.removed.is_empty() || (sets_properties && !catalog.compares_properties()) {
            updates.push(Update::AddSnapshot(write_snapshot(contents, &mut draft).await?));
        }
        updates.extend(sets_properties.then_some(Update::SetProperties(properties)));
        let committed = if updates.is_empty() { Some(table) } else { catalog.commit(&table, &updates).await? };
        Ok((outcome, draft, committed))
    }
}
