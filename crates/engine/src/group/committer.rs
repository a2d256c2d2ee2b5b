//! Commits a worker's offsets to its consumer group, with every sink's position in their metadata, for as long as one
//! assignment lasts.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Kafka, Member, Producer, Subscription};
use landfall_api::offset_metadata::{GroupMetadata, OffsetMetadata, Stop};
use landfall_api::sink::ConsumerGroup;
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_api::topic_id;
use landfall_core::clock;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition, Positions};
use tokio::sync::{Mutex, Notify};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::checks;
use super::plan::{Entry, GroupPlan};

/// How many milliseconds of fencing timestamps are reserved at a time.
const TIMESTAMP_RESERVE: i64 = 2000;

/// In between, partitions that have not moved are left out of a commit, and keep their older times.
const WHOLE_COMMIT_INTERVAL: Duration = Duration::from_secs(30);

pub struct Committer {
    subscription: Subscription,
    all_subscriptions: Vec<Subscription>,
    member: Rc<dyn Member>,
    records: RefCell<GroupMetadata>,
    /// What the group is known to hold. The lock keeps commits in order.
    committed: Mutex<GroupMetadata>,
    committed_whole_at: Cell<Instant>,
    changed: Notify,
    in_doubt: CancellationToken,
    last_timestamp: Cell<i64>,
    reserved_timestamp: Cell<i64>,
}

impl Committer {
    /// Reads the group's records, and enters each new sink's start. Commit them before anything is written.
    pub async fn open(
        kafka: &dyn Kafka,
        member: Rc<dyn Member>,
        plan: &GroupPlan,
        partitions: &[Partition],
    ) -> Result<Self> {
        let mut records = plan.settle(kafka, partitions).await?;
        for (index, record) in records.values_mut().enumerate() {
            record.leads = index == 0;
        }
        let stamp = records.values().map(|record| record.stamp).max().unwrap_or(0);
        Ok(Self {
            subscription: plan.subscription.clone(),
            all_subscriptions: [&plan.others_read[..], std::slice::from_ref(&plan.subscription)].concat(),
            member,
            records: RefCell::new(records),
            committed: Mutex::default(),
            committed_whole_at: Cell::new(Instant::now()),
            changed: Notify::new(),
            in_doubt: CancellationToken::new(),
            last_timestamp: Cell::new(stamp),
            reserved_timestamp: Cell::new(stamp),
        })
    }

    pub fn positions(&self, sink: &str) -> Positions {
        self.positions_in(sink, None)
    }

    /// In one topic, or else in all.
    pub fn positions_in(&self, sink: &str, topic: Option<&Arc<str>>) -> Positions {
        let records = self.records.borrow();
        records
            .iter()
            .filter(|(partition, _)| topic.is_none_or(|topic| partition.topic == *topic))
            .filter_map(|(partition, record)| Some((partition.clone(), record.sinks.get(sink)?.clone())))
            .collect()
    }

    /// From where on the stage's own dead letters speak for a sink, if it has any.
    pub fn shared_letters_start(&self, sink: &str) -> Offsets {
        let start = |record: &OffsetMetadata| {
            let [letters, own] = [DEAD_LETTERS, sink].map(|name| record.sinks.get(name));
            Some(letters?.start.max(own?.start).max(*record.joined.get(sink)?))
        };
        self.records
            .borrow()
            .iter()
            .filter_map(|(partition, record)| Some((partition.clone(), start(record)?)))
            .collect()
    }

    /// Whether other checks have judged records that some task has still to pass.
    pub fn has_other_checks(&self, plan: &GroupPlan) -> bool {
        self.records.borrow().values().any(|record| record.checks != plan.checks)
    }

    pub fn adopt_checks(&self, plan: &GroupPlan) {
        self.records.borrow_mut().values_mut().for_each(|record| record.checks = plan.checks);
        self.changed.notify_one();
    }

    /// Where an earlier release may have committed a sink ahead of its dead letters.
    pub fn unordered(&self) -> std::collections::BTreeSet<Partition> {
        let records = self.records.borrow();
        records.iter().filter(|(_, record)| !checks::is_ordered(record.checks)).map(|(key, _)| key.clone()).collect()
    }

    /// The names that have positions here but are not in the plan. They hold the group's offset back.
    pub fn orphans(&self, plan: &GroupPlan) -> std::collections::BTreeSet<String> {
        let records = self.records.borrow();
        let names = records.values().flat_map(|record| record.sinks.keys()).filter(|name| !plan.lists(name));
        // The dead letters of a sink that is still there are orphans only because `[dead_letters]` is gone.
        let owner = |name: &String| {
            let sink = TaskName::of(name).sink();
            if plan.lists(sink) { DEAD_LETTERS } else { sink }.to_owned()
        };
        names.map(owner).collect()
    }

    pub fn founded_at(&self) -> i64 {
        self.records.borrow().values().map(|record| record.founded_at).min().unwrap_or(0)
    }

    pub fn topic_id(&self, partition: &Partition) -> Option<Arc<str>> {
        Some(self.records.borrow().get(partition)?.sinks.values().next()?.topic_id.clone())
    }

    /// For a topic that has got its id under a running pipeline.
    pub fn adopt_topic_id(&self, partition: &Partition, id: &Arc<str>) {
        if let Some(record) = self.records.borrow_mut().get_mut(partition) {
            record.adopt_topic_id(id);
        }
    }

    /// Enters positions that the sink has committed, for the next commit to the group.
    pub fn note(&self, sink: &str, positions: &Positions) {
        enter(&mut self.records.borrow_mut(), sink, positions);
        self.changed.notify_one();
    }

    /// Enters the output that a sink has opened. Until then, a mistake in its name can be mended without a word.
    pub fn note_output(&self, Entry { name, output, .. }: &Entry, opened: &Positions) {
        let mut records = self.records.borrow_mut();
        for partition in opened.keys() {
            if let (Some(record), Some(output)) = (records.get_mut(partition), output) {
                record.outputs.insert(name.clone(), *output);
            }
        }
    }

    /// Nothing can be entered while this is held.
    pub fn stops(&self, sink: &str, partition: &Partition) -> Ref<'_, [Stop]> {
        Ref::map(self.records.borrow(), |records| {
            records.get(partition).and_then(|record| record.stops.get(sink)).map_or(&[][..], Vec::as_slice)
        })
    }

    /// As [`OffsetMetadata::edit_stops`], for the next commit to the group.
    pub fn edit_stops(&self, sink: &str, partition: &Partition, edit: impl FnOnce(&mut Vec<Stop>)) -> bool {
        self.changed.notify_one();
        self.records.borrow_mut().get_mut(partition).is_some_and(|record| record.edit_stops(sink, edit))
    }

    /// Returns when there may be something to commit.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub async fn commit(&self) -> Result<()> {
        let mut committed = self.committed.lock().await;
        let records = self.news(&self.records.borrow(), &committed)?;
        if !records.is_empty() {
            self.member.commit(&OffsetMetadata::write_all(&records)?).await.inspect_err(|_| self.in_doubt.cancel())?;
            committed.extend(records);
        }
        Ok(())
    }

    pub fn records(&self) -> GroupMetadata {
        self.records.borrow().clone()
    }

    /// What the group is known to hold.
    pub async fn committed(&self) -> GroupMetadata {
        self.committed.lock().await.clone()
    }

    /// The records that a commit must hold.
    fn news(&self, records: &GroupMetadata, committed: &GroupMetadata) -> Result<GroupMetadata> {
        if self.in_doubt.is_cancelled() {
            return Err(Error::outage("the outcome of a commit to Kafka is unknown"));
        }
        let is_whole = self.committed_whole_at.get().elapsed() > WHOLE_COMMIT_INTERVAL;
        if is_whole {
            self.committed_whole_at.set(Instant::now());
        }
        let is_news = |(partition, record): &(&Partition, &OffsetMetadata)| {
            committed.get(partition).is_none_or(|old| if is_whole { old != *record } else { old.differs_from(record) })
        };
        Ok(records.iter().filter(is_news).map(|(partition, record)| (partition.clone(), record.clone())).collect())
    }

    /// Returns when a commit has failed. It may yet take effect after a later one, and set positions
    /// and timestamps back. Joining the group anew rules that out, and the next committer reads the outcome.
    pub async fn in_doubt(&self) {
        self.in_doubt.cancelled().await;
    }

    /// Once the sinks have closed: a successor need abort no transaction, and gets the unused
    /// timestamps, so that its own do not lie in the future.
    pub fn close(&self) {
        self.records.borrow_mut().values_mut().for_each(|record| record.leads = false);
        self.reserved_timestamp.set(self.last_timestamp.get());
        self.set_timestamp(self.last_timestamp.get());
    }

    fn set_timestamp(&self, stamp: i64) {
        self.records.borrow_mut().values_mut().for_each(|record| record.stamp = stamp);
    }
}

#[async_trait(?Send)]
impl ConsumerGroup for Committer {
    fn subscription(&self) -> &Subscription {
        &self.subscription
    }

    fn all_subscriptions(&self) -> &[Subscription] {
        &self.all_subscriptions
    }

    /// Timestamps are reserved in the group's metadata first, where a zombie cannot commit.
    async fn fencing_timestamp(&self) -> Result<i64> {
        let stamp = clock::now().max(self.last_timestamp.get() + 1);
        self.last_timestamp.set(stamp);
        if stamp > self.reserved_timestamp.get() {
            self.set_timestamp(stamp + TIMESTAMP_RESERVE);
            self.commit().await?;
            self.reserved_timestamp.set(stamp + TIMESTAMP_RESERVE);
        }
        Ok(stamp)
    }

    async fn commit_transaction(&self, producer: &dyn Producer, sink: &str, positions: &Positions) -> Result<()> {
        producer.flush().await?;
        let mut committed = self.committed.lock().await;
        let mut records = self.records.borrow().clone();
        enter(&mut records, sink, positions);
        let mut news = self.news(&records, &committed)?;
        // The generation fences a transaction only through its offsets.
        news.extend(records.pop_first());
        let generation = self.member.generation().ok_or_else(Error::fenced)?;
        // Also if this future is dropped half way.
        let unless_committed = self.in_doubt.clone().drop_guard();
        producer.commit(&OffsetMetadata::write_all(&news)?, generation).await?;
        unless_committed.disarm();
        enter(&mut self.records.borrow_mut(), sink, positions);
        committed.extend(news);
        Ok(())
    }
}

fn enter(records: &mut GroupMetadata, sink: &str, positions: &Positions) {
    for (partition, position) in positions {
        if let Some(record) = records.get_mut(partition) {
            let mut position = position.clone();
            if let Some(known) = record.sinks.get(sink) {
                topic_id::adopt(&mut position.topic_id, &known.topic_id);
            }
            record.sinks.insert(sink.to_owned(), position);
        }
    }
}
