//! Moving and forgetting positions by hand, while the pipeline is stopped.

use std::collections::{BTreeMap, BTreeSet};

use landfall_api::claims::{Claim, Owner, Trust, standing};
use landfall_api::offset_metadata::{GroupMetadata, OffsetMetadata, Stop};
use landfall_api::sink::{Guarantee, Sink};
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_api::topic_id;
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Offsets, Partition, Position, Positions};

use super::StoredOffsets;
use crate::plan::{Stage, TaskPlan};
use crate::topology::check_sink_names;

pub enum MoveTo {
    Point(Start),
    /// Partitions that are not listed stay as they are.
    Offsets(Offsets),
    /// Where another sink stands, or stood before it was renamed.
    Like(String),
    /// What the sink's own store says.
    Store,
    /// What a consumer group says of the sink.
    Group,
}

/// What to move. An empty list means all.
pub struct Scope {
    pub sinks: Vec<String>,
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
}

impl Scope {
    fn includes(&self, Partition { topic, number }: &Partition) -> bool {
        (self.topics.is_empty() || self.topics.iter().any(|name| **name == **topic))
            && (self.partitions.is_empty() || self.partitions.contains(number))
    }
}

pub struct Move {
    pub sink: String,
    pub partition: Partition,
    pub from: Option<i64>,
    pub to: Position,
}

impl StoredOffsets<'_> {
    async fn refuse_while_running(&self) -> Result<()> {
        for group in self.groups.keys() {
            if !self.topology.kafka.admin()?.members(group).await?.is_empty() {
                return Err(Error::setup(format_args!(
                    "the consumer group `{group}` has members; stop the pipeline first. A process that was killed counts until its session times out"
                )));
            }
        }
        Ok(())
    }

    /// What placing the sinks and their dead letters would change.
    pub async fn moves(&self, scope: &Scope, target: &MoveTo) -> Result<Vec<Move>> {
        let sinks = &scope.sinks;
        self.refuse_while_running().await?;
        check_sink_names(sinks, &Vec::from_iter(self.topology.sinks.keys().map(String::as_str)))?;
        let chosen =
            |task: &str| sinks.is_empty() || sinks.iter().any(|sink| sink == task || sink == TaskName::of(task).sink());
        let (oldest, ends, now) =
            (self.bounds(Start::Earliest).await?, self.bounds(Start::Latest).await?, clock::now());
        let mut moves = Vec::new();
        // What lies behind a stateful bolt follows from what is sent to it, and is moved only by name.
        let is_meant =
            |stage: &Stage| stage.source.written_by().is_none() || !sinks.is_empty() || !scope.topics.is_empty();
        for (stage, task) in self.tasks().filter(|(stage, task)| chosen(&task.name) && is_meant(stage)) {
            let (current, copies) = (self.positions(&task.name)?, self.copies(&task.name));
            // Totals describe what is in a store, so they go on from its own.
            let counted = if task.guarantee() == Guarantee::OwnStore {
                self.stores[&task.name].clone()?
            } else {
                current.clone()
            };
            for (partition, offset) in
                self.offsets(task, target).await?.into_iter().filter(|(partition, _)| scope.includes(partition))
            {
                let Some((oldest, end)) = oldest.get(&partition).zip(ends.get(&partition)) else {
                    return Err(Error::setup(format_args!("the pipeline does not read {partition}")));
                };
                if !stage.reads(&partition) {
                    continue;
                } else if !(oldest..=end).contains(&&offset) {
                    return Err(Error::setup(format_args!(
                        "{partition} runs from offset {oldest} to {end}, so `{}` cannot go to {offset}",
                        task.name
                    )));
                }
                let totals = counted.get(&partition).map(|position| position.totals).unwrap_or_default();
                let mut to =
                    Position { totals, ..Position::starting(offset, self.topics.0[&partition.topic].id.clone(), now) };
                let is_current = |position: &&Position| topic_id::is_same(&position.topic_id, &to.topic_id);
                // A store cannot tell that of a topic without an id.
                let is_deleted = copies.get(&partition).is_some_and(|copy| *copy.topic_id == *topic_id::DELETED);
                let from = current.get(&partition).filter(|from| is_current(from) && !is_deleted).map(|from| from.next);
                // Only the group knows where a sink stood before it moved to a new output.
                let copy = copies.get(&partition).filter(|copy| is_current(copy) && copy.totals.read > 0);
                // A made-up start, as after the group's offsets expired, is not a place that was left.
                let left = from.filter(|_| totals.read > 0).or(copy.map(|copy| copy.next)).unwrap_or(offset);
                to.totals.skipped += (offset - left).max(0) as u64;
                to.totals.repeated += (left - offset).max(0) as u64;
                moves.push(Move { sink: task.name.clone(), partition, from, to });
            }
        }
        (!moves.is_empty()).then_some(moves).ok_or_else(|| {
            Error::setup("there is no such position to go to; `landfall offsets show` lists those there are")
        })
    }

    async fn offsets(&self, task: &TaskPlan, target: &MoveTo) -> Result<Offsets> {
        let positions = match target {
            MoveTo::Point(start) => return self.bounds(*start).await,
            MoveTo::Offsets(offsets) => return Ok(offsets.clone()),
            MoveTo::Store => self.stores[&task.name].clone()?,
            MoveTo::Group => self.copies(&task.name),
            MoveTo::Like(other) => match self.former_self(task, target)? {
                Some((name, sink)) => standing(self.copies(&name), sink.stored().await?),
                None => self.positions(other)?,
            },
        };
        let current = positions.into_iter().filter(|(partition, position)| self.is_current(partition, position));
        Ok(current.map(|(partition, position)| (partition, position.next)).collect())
    }

    /// The same sink under the name it had before, whose store knows better than the group's copy.
    fn former_self(&self, task: &TaskPlan, target: &MoveTo) -> Result<Option<(String, Box<dyn Sink>)>> {
        let MoveTo::Like(old) = target else { return Ok(None) };
        if self.topology.sinks.contains_key(old) {
            return Ok(None);
        }
        let name = match TaskName::of(&task.name) {
            TaskName::LettersOf(_) => TaskName::LettersOf(old).to_string(),
            _ => old.clone(),
        };
        Ok(Some((name.clone(), self.topology.bind(task, &name)?)))
    }

    /// The stores first. If this is cut short, the next run finds them at odds with the group, and says so.
    pub async fn apply(&self, moves: &[Move], target: &MoveTo) -> Result<()> {
        self.refuse_while_running().await?;
        let place = async |name: &str, sink: &dyn Sink, copy: Positions| {
            let claim = Claim { sink: name.to_owned(), owner: Owner::fresh(), copy, trust: Trust::Claim };
            if claim.copy.is_empty() { Ok(()) } else { sink.place(&claim).await.at(name) }
        };
        let mut groups = self.groups.clone();
        let kafka = self.topology.kafka.as_ref();
        for stage in &self.topology.plan.stages {
            let partitions = Vec::from_iter(self.partitions.iter().filter(|partition| stage.reads(partition)).cloned());
            groups.insert(stage.group.id.clone(), stage.group.records(kafka, &partitions).await?);
        }
        for (stage, task) in self.tasks() {
            let own = moves.iter().filter(|moved| moved.sink == task.name && stage.reads(&moved.partition));
            let placed: Positions = own.map(|moved| (moved.partition.clone(), moved.to.clone())).collect();
            if let Some((name, former)) = self.former_self(task, target)?.filter(|_| !placed.is_empty()) {
                // Finishes any files that it left open.
                place(&name, former.as_ref(), former.stored().await?).await?;
            }
            place(&task.name, self.topology.sinks[&task.name].as_ref(), placed.clone()).await?;
            for (group, records) in &mut groups {
                for (partition, record) in records {
                    let stored = self.stores[&task.name].as_ref().ok().and_then(|stored| stored.get(partition));
                    enter(record, &task.name, *group == stage.group.id, placed.get(partition), stored);
                }
            }
        }
        self.overwrite(groups).await
    }

    /// Drops the positions of a sink that is gone from the pipeline, or has moved behind a stateful bolt.
    pub async fn forget(&self, sink: &str) -> Result<()> {
        let mut groups = self.groups.clone();
        for (_, record) in groups.values_mut().flatten().filter(|(partition, _)| !self.reads(sink, partition)) {
            let goes = |task: TaskName<'_>| task.sink() == sink || (sink == DEAD_LETTERS && task.is_letters());
            record.sinks.retain(|name, _| !goes(TaskName::of(name)));
            record.isolated.remove(sink);
        }
        if groups == self.groups && self.topology.sinks.contains_key(sink) {
            return Err(Error::setup(format_args!("`{sink}` is still in the pipeline; remove it first")));
        }
        self.refuse_while_running().await?;
        if groups == self.groups {
            return Err(Error::setup(format_args!("the consumer group has no position for `{sink}`")));
        }
        self.overwrite(groups).await
    }

    /// Lets a sink go on with a table that has stopped alone at a truncate. `table` is as `_type` has it.
    pub async fn resume(&self, sink: &str, table: &str) -> Result<()> {
        check_sink_names(&[sink.to_owned()], &Vec::from_iter(self.topology.sinks.keys().map(String::as_str)))?;
        self.refuse_while_running().await?;
        let (mut groups, mut others) = (self.groups.clone(), BTreeSet::new());
        for record in groups.values_mut().flat_map(BTreeMap::values_mut) {
            record.edit_stops(sink, |stops| {
                stops.retain(|stop| stop.table() != Some(table));
                others.extend(stops.iter().filter_map(Stop::table).map(str::to_owned));
            });
        }
        if groups == self.groups {
            let stopped = if others.is_empty() {
                "none has".to_owned()
            } else {
                format!("these have: {}", Vec::from_iter(others).join(", "))
            };
            return Err(Error::setup(format_args!("the table `{table}` has not stopped in `{sink}`; {stopped}")));
        }
        self.overwrite(groups).await
    }

    async fn overwrite(&self, groups: BTreeMap<String, GroupMetadata>) -> Result<()> {
        for (group, records) in groups.iter().filter(|(group, records)| self.groups[*group] != **records) {
            let kafka = self.topology.kafka.as_ref();
            let mut backup = self.topology.plan.backup.as_ref().map(|backup| backup.writer(kafka, group));
            if let Some(backup) = &mut backup {
                backup.save(records).await?;
            }
            kafka.admin()?.overwrite(group, &OffsetMetadata::write_all(records)?).await?;
            if let Some(backup) = &mut backup {
                backup.sign(records).await?;
            }
        }
        Ok(())
    }
}

/// Brings what one group's record says of one task up to date.
fn enter(
    record: &mut OffsetMetadata,
    task: &str,
    is_own_group: bool,
    placed: Option<&Position>,
    stored: Option<&Position>,
) {
    match (placed, stored) {
        (Some(placed), _) if is_own_group => {
            record.isolated.remove(task);
            record.outputs.remove(task);
            // A table that has stopped alone waits for `resume`, unless its truncate is to be read again.
            let stays = |stop: &Stop| matches!(stop, Stop::Truncated { offset, .. } if *offset < placed.next);
            record.edit_stops(task, |stops| stops.retain(stays));
            if record.sinks.insert(task.to_owned(), placed.clone()).is_some_and(|was| placed.next < was.next) {
                // It reads those records afresh, so the stage's letters about them no longer hold it back.
                record.joined.remove(task);
            }
        }
        (Some(_), _) => drop(record.sinks.remove(task)),
        // A copy that was made up after the group's offsets expired gives way to the store.
        (None, Some(stored)) => {
            if let Some(copy) = record.sinks.get_mut(task).filter(|copy| {
                copy.started_at != stored.started_at && topic_id::is_same(&copy.topic_id, &stored.topic_id)
            }) {
                copy.clone_from(stored);
            }
        }
        (None, None) => {}
    }
}
