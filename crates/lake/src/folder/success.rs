//! Writes `_SUCCESS` into the folders whose time every Kafka partition has passed.
//!
//! Any worker may do so, a zombie too: it rests on what the ledger says, which stays true.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::Array;
use landfall_api::claims::Owner;
use landfall_api::kafka::Subscription;
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::Offsets;
use landfall_core::{clock, token};
use tokio::time::{Instant, timeout};

use super::completion::{Awaited, EventTime, EventTimes};
use super::config::SuccessFile;
use super::layout::Routed;
use super::ledger::{LedgerState, staged_name};
use super::root::Folder;
use super::watermark::EndOffsets;
use crate::concurrent::each;

const NAME: &str = "_SUCCESS";
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// The sink waits meanwhile, and so may a rebalance.
const KAFKA_LIMIT: Duration = Duration::from_secs(3);

pub struct SuccessWriter {
    folder: Arc<Folder>,
    config: SuccessFile,
    owner: Owner,
    subscription: Subscription,
    /// Of the rows that this worker has written.
    pub event_times: EventTimes,
    /// `None` while no folder is known to wait.
    pub next_check: Option<Instant>,
    /// An earlier one, for partitions that were not at their end.
    end_offsets: Option<EndOffsets>,
}

impl SuccessWriter {
    pub fn new(folder: &Arc<Folder>, owner: &Owner, subscription: &Subscription) -> Option<Self> {
        Some(Self {
            config: folder.settings.config.success_file.clone()?,
            folder: folder.clone(),
            owner: owner.clone(),
            subscription: subscription.clone(),
            event_times: EventTimes::new(),
            next_check: Some(Instant::now()),
            end_offsets: None,
        })
    }

    /// Notes that the first `count` rows were written. No event is taken to be later than its own
    /// record, or one wrong clock would complete every folder.
    pub fn note(&mut self, routed: &Routed, count: usize) {
        let (source, now) = (&routed.rows.source, clock::now());
        let sent_at = |row: usize| {
            let record = routed.rows.origin(row) as usize;
            if source.timestamps.is_valid(record) { source.timestamps.value(record) } else { now }
        };
        if let Some(time) = (0..count).filter_map(|row| Some(routed.time(row)?.min(sent_at(row)))).max() {
            EventTime { time: time.min(now), heard_at: now }.enter(&mut self.event_times, &source.partition);
        }
    }

    pub async fn check(&mut self) -> Result<()> {
        let (at, state) = (clock::now(), self.folder.ledger.read().await?);
        self.next_check = None;
        // A backfill knows nothing of how far the pipeline itself has come. It only notes its folders, for `restore`.
        if state.completion.awaited.is_empty() || self.folder.identity.backfilled().is_some() {
            return Ok(());
        }
        // Without Kafka's answer the folders just wait, and the open files need not be dropped.
        let ends = timeout(KAFKA_LIMIT, self.ends()).await.unwrap_or_else(|_| Err(Error::outage("no answer in time")));
        let ends = ends.inspect_err(|error| tracing::debug!("{NAME} waits for Kafka: {error}")).ok();
        let fresh = ends.map(|ends| EndOffsets { at, event_times: state.completion.event_times.clone(), ends });

        let idle = self.config.idle.0.as_millis() as i64;
        let watermark =
            self.end_offsets.iter().chain(&fresh).filter_map(|end_offsets| end_offsets.watermark(&state, idle)).max();
        self.end_offsets = self.end_offsets.take().filter(|earlier| !earlier.is_spent(&state)).or(fresh);
        let lateness = self.config.lateness.map_or(0, |lateness| lateness.0.as_millis() as i64);
        self.declare(&watermark.map(|time| state.complete_folders(time - lateness)).unwrap_or_default()).await?;
        self.next_check = Some(Instant::now() + CHECK_INTERVAL.min(self.config.idle.0));
        Ok(())
    }

    async fn ends(&self) -> Result<Offsets> {
        let kafka = &self.folder.kafka;
        kafka.offsets_at(&kafka.topics(&self.subscription).await?.partitions(), Start::Latest).await
    }

    async fn declare(&self, complete: &[(String, Awaited)]) -> Result<()> {
        if complete.is_empty() {
            return Ok(());
        }
        each(complete, async |(folder, _)| write(&self.folder, &self.owner, folder).await).await?;
        let declare = |state: &mut LedgerState| Ok(state.completion.declare(complete));
        for late in self.folder.ledger.update(declare).await? {
            self.warn_of_late(&late);
        }
        Ok(())
    }

    pub fn warn_of_late(&self, folder: &str) {
        let path = self.folder.final_path(folder);
        tracing::warn!("late records go into {path}, whose time has been declared complete");
    }
}

/// After a backfill: marks those of its folders that the pipeline had found complete. It sees to the others itself.
pub async fn restore(root: &Folder) -> Result<()> {
    let (Some(live), Some(_)) = (root.identity.backfilled(), &root.settings.config.success_file) else { return Ok(()) };
    let (own, live, owner) = (root.ledger.read().await?, root.of_run(live).ledger.read().await?, Owner::fresh());
    let mut folders = own.complete_folders(i64::MAX);
    folders.retain(|(folder, awaited)| live.completion.has_declared(folder, awaited.end));
    each(&folders, async |(folder, _)| write(root, &owner, folder).await).await.map(drop)
}

/// Over an earlier one, whose time then tells of late records.
async fn write(root: &Folder, owner: &Owner, folder: &str) -> Result<()> {
    let (store, folder) = (&root.store, root.final_path(folder));
    // Users may move finished folders away.
    if store.length(&folder).await?.is_none() {
        return Ok(());
    }
    let staged = root.staged_path(&staged_name(owner, token::fresh()));
    store.create(&staged).await?.close(&staged).await?;
    store.replace(&staged, &format!("{folder}/{NAME}")).await
}
