//! Where each sink stands, by what its store and the consumer groups say.

mod moves;

use std::collections::BTreeMap;

use landfall_api::claims::standing;
use landfall_api::kafka::Topics;
use landfall_api::offset_metadata::GroupMetadata;
use landfall_api::topic_id;
use landfall_core::config::Start;
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Offsets, Partition, Position, Positions};

pub use self::moves::{Move, MoveTo, Scope};
use crate::plan::{Stage, TaskPlan};
use crate::topology::Topology;

/// Where one sink stands in one partition.
pub struct SinkOffset {
    pub sink: String,
    pub partition: Partition,
    pub position: Option<Position>,
    pub end: i64,
    pub remark: String,
}

/// What the stores and the groups hold.
pub struct StoredOffsets<'a> {
    topology: &'a Topology,
    topics: Topics,
    partitions: Vec<Partition>,
    /// By consumer group.
    groups: BTreeMap<String, GroupMetadata>,
    /// By task.
    stores: BTreeMap<String, Result<Positions>>,
}

impl<'a> StoredOffsets<'a> {
    pub async fn take(topology: &'a Topology) -> Result<Self> {
        let mut topics = topology.topics().await?;
        for stage in topology.plan.stages.iter().filter(|stage| stage.source.written_by().is_some()) {
            topics.0.extend(topology.kafka.topics(&stage.group.subscription).await?.0);
        }
        let stores = topology.sinks.iter().map(async |(name, sink)| (name.clone(), sink.stored().await.at(name)));
        let stores = futures::future::join_all(stores).await.into_iter().collect();
        let mut stored_offsets =
            Self { topology, partitions: topics.partitions(), topics, groups: BTreeMap::new(), stores };
        for stage in &topology.plan.stages {
            let records = stage.group.remembered(&*topology.kafka, &stored_offsets.partitions).await?;
            stored_offsets.groups.insert(stage.group.id.clone(), records);
        }
        // Sinks that were isolated once, and are not now.
        let listed = stored_offsets.main_records().values().flat_map(|record| record.isolated.keys());
        for group in listed.map(|sink| format!("{}.{sink}", stored_offsets.main_group())).collect::<Vec<String>>() {
            stored_offsets.read_group(&group).await?;
        }
        Ok(stored_offsets)
    }

    async fn read_group(&mut self, group: &str) -> Result<()> {
        if !self.groups.contains_key(group) {
            let records = self.topology.group_metadata(group, &self.partitions).await?;
            self.groups.insert(group.to_owned(), records);
        }
        Ok(())
    }

    fn main_group(&self) -> &'a str {
        &self.topology.plan.stages[0].group.id
    }

    fn main_records(&self) -> &GroupMetadata {
        &self.groups[self.main_group()]
    }

    fn tasks(&self) -> impl Iterator<Item = (&'a Stage, &'a TaskPlan)> + use<'a> {
        self.topology.plan.stages.iter().flat_map(|stage| stage.tasks.iter().map(move |task| (stage, task)))
    }

    /// Whether a task of this name reads the partition now.
    fn reads(&self, task: &str, partition: &Partition) -> bool {
        self.tasks().any(|(stage, own)| own.name == task && stage.reads(partition))
    }

    /// In whichever group has them.
    pub(super) fn copies(&self, task: &str) -> Positions {
        let records = self.groups.values().flatten();
        records.filter_map(|(partition, record)| Some((partition.clone(), record.sinks.get(task)?.clone()))).collect()
    }

    /// Its store's positions, or else the group's.
    fn positions(&self, task: &str) -> Result<Positions> {
        let stored = self.stores.get(task).cloned().transpose()?;
        Ok(standing(self.copies(task), stored.unwrap_or_default()))
    }

    /// Whether the position is in a topic that the pipeline reads, and not in an earlier one of that name.
    pub(super) fn is_current(&self, partition: &Partition, position: &Position) -> bool {
        self.topics.0.get(&partition.topic).is_some_and(|topic| topic_id::is_same(&topic.id, &position.topic_id))
    }

    /// Those of a task's positions that are so.
    pub(super) fn current(&self, task: &str) -> Result<Positions> {
        let mut positions = self.positions(task)?;
        positions.retain(|partition, position| self.is_current(partition, position));
        Ok(positions)
    }

    async fn bounds(&self, start: Start) -> Result<Offsets> {
        self.topology.kafka.offsets_at(&self.partitions, start).await
    }

    pub async fn sink_offsets(&self) -> Result<Vec<SinkOffset>> {
        let ends = self.bounds(Start::Latest).await?;
        let recorded = self.groups.values().flat_map(BTreeMap::values).flat_map(|record| record.sinks.keys());
        let names: indexmap::IndexSet<&String> = self.tasks().map(|(_, task)| &task.name).chain(recorded).collect();
        let mut sink_offsets = Vec::new();
        for name in names {
            let (positions, remark) = match self.positions(name) {
                Ok(positions) if self.stores.contains_key(name) => (positions, ""),
                Ok(positions) => (positions, "gone from the pipeline"),
                Err(error) => {
                    tracing::warn!("{error}");
                    (self.copies(name), "the group's copy; its store cannot be read")
                }
            };
            let ends =
                ends.iter().filter(|(partition, _)| self.reads(name, partition) || positions.contains_key(partition));
            sink_offsets.extend(ends.map(|(partition, &end)| {
                let position = positions.get(partition).cloned();
                let is_old = position.as_ref().is_some_and(|position| {
                    !topic_id::is_same(&position.topic_id, &self.topics.0[&partition.topic].id)
                });
                let remark = if is_old { "in an earlier topic of this name" } else { remark }.to_owned();
                SinkOffset { sink: name.clone(), partition: partition.clone(), position, end, remark }
            }));
        }
        Ok(sink_offsets)
    }
}
