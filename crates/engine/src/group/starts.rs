//! Where each sink starts in a partition that it has no position in, and when to stop and ask.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::DateTime;
use landfall_api::claims::topic_recreated;
use landfall_api::kafka::{Commits, Kafka, Subscription, Topics};
use landfall_api::offset_metadata::{GroupMetadata, OffsetMetadata, Stop};
use landfall_api::task_name::{DEAD_LETTERS, TaskName, remedy};
use landfall_api::topic_id;
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Offsets, Partition, Position};

use super::plan::{Entry, GroupPlan, Role};
use super::{checks, deleted};

impl GroupPlan {
    /// The records of `partitions`, with a position for every entry.
    pub async fn settle(&self, kafka: &dyn Kafka, partitions: &[Partition]) -> Result<GroupMetadata> {
        let observed = self.observe(kafka, partitions).await?;
        self.check_outputs(&observed.records)?;
        self.check_restored(&observed.restored)?;
        let settle = |partition: &Partition| {
            let mut record = observed.record(self, partition)?;
            observed.check(self, partition, &record).at(partition)?;
            observed.fill(self, partition, &mut record);
            record.checks = checks::meanwhile(record.checks, self.checks);
            Ok((partition.clone(), record))
        };
        partitions.iter().map(settle).collect()
    }

    /// As `settle`, but for a person who is about to resolve the doubts. It adds no sink to an existing record.
    pub async fn records(&self, kafka: &dyn Kafka, partitions: &[Partition]) -> Result<GroupMetadata> {
        let observed = self.observe(kafka, partitions).await?;
        let record = |partition: &Partition| {
            let mut record = observed.record(self, partition)?;
            if !observed.records.contains_key(partition) {
                observed.fill(self, partition, &mut record);
            }
            Ok((partition.clone(), record))
        };
        partitions.iter().map(record).collect()
    }

    async fn observe(&self, kafka: &dyn Kafka, partitions: &[Partition]) -> Result<Observed> {
        let topics = kafka.topics(&self.subscription).await?;
        let mut commits = kafka.committed(&self.id, partitions).await?;
        let restored = self.restore(kafka, partitions, &mut commits).await?;
        if OffsetMetadata::read_all(&commits)?.len() < partitions.len() {
            // Their records say when the stage was founded.
            let own = BTreeSet::from_iter(partitions);
            let others = Vec::from_iter(topics.partitions().into_iter().filter(|other| !own.contains(other)));
            commits.extend(kafka.peek_committed(&self.id, &others).await?);
            self.restore(kafka, &others, &mut commits).await?;
        }
        let mut records = OffsetMetadata::read_all(&commits)?;
        deleted::mark(kafka, &restored, &mut records).await?;
        let founded_at = records.values().map(|record| record.founded_at).min();
        let mut observed =
            Observed { topics, commits, records, restored, founded_at, now: clock::now(), ..Observed::default() };
        for (partition, record) in &observed.records {
            let count = observed.founding_partitions.entry(partition.topic.clone()).or_insert(i32::MAX);
            *count = record.founding_partitions.min(*count);
        }

        let complete =
            |record: &OffsetMetadata| self.entries.iter().all(|entry| record.sinks.contains_key(&entry.name));
        if partitions.iter().all(|partition| observed.records.get(partition).is_some_and(complete)) {
            return Ok(observed);
        }
        if let Some(main_group) = &self.main_group {
            observed.main_commits = kafka.peek_committed(main_group, partitions).await?;
            observed.main_records = OffsetMetadata::read_all(&observed.main_commits)?;
        }
        let own_starts = self.entries.iter().filter_map(|entry| match entry.role {
            Role::Sink { start } => start,
            Role::DeadLetters { .. } => None,
        });
        for start in own_starts.chain([self.start, Start::Earliest]).chain(observed.founding()) {
            if !observed.offsets.iter().any(|(known, _)| *known == start) {
                observed.offsets.push((start, kafka.offsets_at(partitions, start).await?));
            }
        }
        Ok(observed)
    }
}

/// All that was observed. What follows from it is decided without I/O.
#[derive(Default)]
struct Observed {
    topics: Topics,
    commits: Commits,
    records: GroupMetadata,
    /// The partitions whose commits come from the backup, and whether each is exact.
    restored: BTreeMap<Partition, bool>,
    /// By topic.
    founding_partitions: BTreeMap<Arc<str>, i32>,
    main_commits: Commits,
    main_records: GroupMetadata,
    offsets: Vec<(Start, Offsets)>,
    founded_at: Option<i64>,
    now: i64,
}

impl Observed {
    fn founding(&self) -> Option<Start> {
        self.founded_at.and_then(DateTime::from_timestamp_millis).map(Start::Time)
    }

    fn founding_partitions(&self, topic: &str) -> Option<i32> {
        self.founding_partitions.get(topic).copied()
    }

    fn offset(&self, plan: &GroupPlan, partition: &Partition, start: Start) -> i64 {
        let start = match (start, self.founding_partitions(&partition.topic), &plan.subscription) {
            _ if self.records.contains_key(partition) => start,
            (Start::Latest, Some(count), _) if partition.number >= count => Start::Earliest,
            (Start::Latest, None, Subscription::Pattern(_)) => self.founding().unwrap_or(start),
            _ => start,
        };
        self.offsets.iter().find(|(known, _)| *known == start).map_or(0, |(_, offsets)| offsets[partition])
    }

    fn record(&self, plan: &GroupPlan, partition: &Partition) -> Result<OffsetMetadata> {
        let Some(topic) = self.topics.0.get(&partition.topic) else {
            return Err(Error::outage(format_args!("the topic {} does not exist", partition.topic)));
        };
        if let Some(record) = self.records.get(partition) {
            let mut record = record.clone();
            record.adopt_topic_id(&topic.id);
            return Ok(record);
        }
        // The main stage notes where it stood before it moves on, so it does not matter who is first.
        let noted = || self.main_records.get(partition)?.isolated.get(&plan.entries.first()?.name).copied();
        let offset = self
            .commits
            .get(partition)
            .map(|commit| commit.offset)
            .or_else(noted)
            .or_else(|| Some(self.main_commits.get(partition)?.offset))
            .unwrap_or_else(|| self.offset(plan, partition, plan.start));
        let founding_partitions = self.founding_partitions(&partition.topic).unwrap_or(topic.partitions);
        let added = plan.sinks().filter(|_| plan.reads_changes && partition.number >= founding_partitions);
        Ok(OffsetMetadata {
            offset,
            founded_at: self.founded_at.unwrap_or(self.now),
            founding_partitions,
            stamp: 0,
            leads: false,
            checks: plan.checks,
            sinks: BTreeMap::new(),
            joined: BTreeMap::new(),
            isolated: BTreeMap::new(),
            outputs: BTreeMap::new(),
            stops: added.map(|sink| (sink.clone(), vec![Stop::Added(None)])).collect(),
        })
    }

    fn check(&self, plan: &GroupPlan, partition: &Partition, record: &OffsetMetadata) -> Result<()> {
        let id = &self.topics.0[&partition.topic].id;
        if !plan.topics_fail_alone
            && record
                .sinks
                .iter()
                .any(|(name, position)| plan.lists(name) && !topic_id::is_same(&position.topic_id, id))
        {
            return Err(topic_recreated(&partition.topic));
        }
        let mut new_sinks = plan.sinks().filter(|name| !record.sinks.contains_key(*name));
        let was_elsewhere = |name: &&String| {
            record.isolated.contains_key(*name)
                || self.main_records.get(partition).is_some_and(|main| main.sinks.contains_key(*name))
        };
        let moved_out = plan.isolated.iter().find(|name| record.sinks.contains_key(*name));
        if let Some(name) = moved_out.or_else(|| new_sinks.clone().find(was_elsewhere)) {
            return Err(Error::halt(format_args!(
                "sink `{name}` has moved to another stage, since some `isolate` changed. Take its position along with {}",
                remedy(name, "--to group"),
            )));
        }
        let planned =
            |name: &&String| plan.lists(name) || plan.isolated.contains(name) || TaskName::of(name).is_letters();
        let orphan = record.sinks.keys().chain(record.isolated.keys()).find(|name| !planned(name));
        let new_isolated = plan.isolated.iter().find(|name| !record.isolated.contains_key(*name));
        match (new_sinks.next().or(new_isolated), orphan) {
            (Some(new), Some(old)) => Err(Error::halt(format_args!(
                "sink `{new}` is new, and `{old}` is gone from the pipeline. If it was renamed, first run {}. In any \
                 case, then run `landfall offsets forget FILE... --sink {old}`",
                remedy(new, &format!("--like {old}")),
            ))),
            _ => Ok(()),
        }
    }

    fn fill(&self, plan: &GroupPlan, partition: &Partition, record: &mut OffsetMetadata) {
        let group_offset = record.lowest();
        for Entry { name, role, .. } in &plan.entries {
            if !record.sinks.contains_key(name) {
                let offset = match role {
                    Role::Sink { start: Some(start) } => self.offset(plan, partition, *start),
                    Role::DeadLetters { of: Some(sink) } => record.sinks[sink].next,
                    _ => group_offset,
                };
                let topic_id = self.topics.0[&partition.topic].id.clone();
                record.sinks.insert(name.clone(), Position::starting(offset, topic_id, self.now));
            }
        }
        record.joined.retain(|name, _| plan.lists(name));
        if let Some(letters) = record.sinks.get(DEAD_LETTERS) {
            for sink in plan.sinks() {
                record.joined.entry(sink.clone()).or_insert(letters.next);
            }
        }
        for name in &plan.isolated {
            record.isolated.entry(name.clone()).or_insert(group_offset);
        }
    }
}
