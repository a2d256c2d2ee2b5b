//! One run of a topology in one process: what its workers share, and how it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use landfall_api::kafka::Kafka;
use landfall_core::error::{Error, Kind, Locate, Result};
use landfall_core::metrics::Meter;
use landfall_core::record::{Offsets, Totals};
use landfall_core::sync::lock;
use landfall_state::settled_ends;
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard, watch};
use tokio_util::sync::CancellationToken;

use super::activities::Activities;
use super::backoff::{persist, persist_for};
use super::controls::{Controls, Phase};
use super::counts::Counts;
use super::ends::find_ends;
use super::key_partitions::KeyPartitions;
use super::samples::Samples;
use crate::flow::Flow;
use crate::letters::repeats::Repeats;
use crate::letters::unwrap::LeftAlone;
use crate::plan::{Stage, Work};
use crate::topology::Topology;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Until it is told to stop.
    Never,
    /// Until all that the topics hold at the start has landed.
    AtEnd,
}

pub struct Run {
    pub topology: Topology,
    pub left_alone: LeftAlone,
    pub(super) repeats: Repeats,
    pub(super) key_partitions: KeyPartitions,
    pub controls: Controls,
    pub samples: Samples,
    pub activities: Activities,
    pub(super) kafka: Arc<dyn Kafka>,
    pub kafka_meter: Meter,
    /// Of the topics and their sizes at the start.
    topics_checksum: u32,
    ending: Ending,
    patience: Duration,
    ends: Option<Offsets>,
    /// For each node and task, by name.
    meters: BTreeMap<String, Meter>,
    stop: CancellationToken,
    /// By consumer group.
    stages: BTreeMap<String, StageState>,
    failure: Mutex<Option<Error>>,
    unsaved: Mutex<BTreeSet<String>>,
    /// With an end to reach: the topics that will not reach it, each with the task that it failed in, or else the spout.
    abandoned: Mutex<BTreeMap<(Arc<str>, String), Error>>,
}

struct StageState {
    stop: CancellationToken,
    counts: Mutex<Counts>,
    /// With an end to reach, if it reads a stateful bolt's topic.
    ends: OnceCell<Offsets>,
    /// Each of its workers holds this.
    working: RwLock<()>,
    /// Each worker subscribes, except while it only waits for the stage's end.
    busy: watch::Sender<()>,
}

impl Run {
    /// Fails if Kafka lacks a topic, or cannot be reached for `patience`. A sink that is down is no obstacle,
    /// but a run to the end has the same patience with it.
    pub async fn prepare(topology: Topology, ending: Ending, patience: Duration) -> Result<Self> {
        let (kafka, kafka_meter) = (topology.kafka.clone(), Meter::new("Kafka"));
        let preparing = async || {
            let topics = topology.topics().await?;
            topology.check_fencing().await?;
            topology.check_outputs(&topics).await?;
            topology.recall_columns().await?;
            if let Some(backup) = &topology.plan.backup {
                backup.prepare(kafka.as_ref()).await?;
            }
            for bolt in &topology.plan.stateful {
                bolt.topics.prepare(kafka.as_ref()).await.at(bolt.key())?;
                let is_backed_up = match &topology.plan.backup {
                    Some(backup) => !backup.read(kafka.as_ref(), &bolt.input_writer.group).await?.is_empty(),
                    None => false,
                };
                bolt.input_writer
                    .check_before_sending(kafka.as_ref(), &bolt.topics, is_backed_up)
                    .await
                    .at(bolt.key())?;
            }
            let ends = match ending {
                Ending::Never => None,
                Ending::AtEnd => Some(find_ends(&topology, &topics).await?),
            };
            let repeats = Repeats::find(&topology, ends.as_ref().unwrap_or(&Offsets::new())).await?;
            Ok((topics, ends, repeats))
        };
        let (topics, ends, repeats) = persist_for(patience, &kafka_meter, preparing).await?;
        if topics.0.is_empty() {
            tracing::warn!("there are no {} yet", topology.plan.spout.subscription);
        }
        let names = topology.plan.nodes.iter().map(|node| &node.name).chain(topology.sinks.keys());
        let stop = CancellationToken::new();
        let state = || StageState {
            stop: stop.child_token(),
            counts: Mutex::default(),
            ends: OnceCell::new(),
            working: RwLock::default(),
            busy: watch::Sender::default(),
        };
        let mut topics_checksum = flate2::Crc::new();
        topics.partitions().iter().for_each(|partition| topics_checksum.update(partition.to_string().as_bytes()));
        Ok(Self {
            controls: Controls::new(topology.plan.workers),
            samples: Samples::new(&topology.plan),
            activities: Activities::default(),
            topics_checksum: topics_checksum.sum(),
            kafka,
            kafka_meter,
            ending,
            patience,
            ends,
            meters: names.map(|name| (name.clone(), Meter::new(name))).collect(),
            stages: topology.plan.stages.iter().map(|stage| (stage.group.id.clone(), state())).collect(),
            stop,
            topology,
            left_alone: LeftAlone::default(),
            repeats,
            key_partitions: KeyPartitions::default(),
            failure: Mutex::default(),
            unsaved: Mutex::default(),
            abandoned: Mutex::default(),
        })
    }

    /// Kafka gives a static member that returns its old partitions, whatever it subscribes to now. So
    /// one whose topics have changed takes another name.
    pub(super) fn member_name(&self, index: usize) -> String {
        format!("{index}-{:08x}", self.topics_checksum)
    }

    pub fn phase(&self) -> Phase {
        let mut running = self.stages.iter().filter(|(_, stage)| !stage.stop.is_cancelled());
        if self.stop.is_cancelled() {
            Phase::Stopping
        } else if running.any(|(group, _)| !self.controls.is_settled(group)) {
            Phase::Rebalancing
        } else if self.controls.is_paused() {
            Phase::Paused
        } else {
            Phase::Active
        }
    }

    pub(super) fn has_nothing_to_read(&self) -> bool {
        self.ends.as_ref().is_some_and(Offsets::is_empty)
    }

    /// Once all workers have stopped.
    pub fn outcome(&self) -> Result<()> {
        if let Some(error) = lock(&self.failure).clone() {
            return Err(error);
        }
        let abandoned = Vec::from_iter(
            lock(&self.abandoned).iter().map(|((topic, _), error)| format!("{topic} has not landed: {error}")),
        );
        if !abandoned.is_empty() {
            return Err(Error::setup(abandoned.join("\nerror: ")));
        }
        let unsaved: Vec<String> = lock(&self.unsaved).iter().cloned().collect();
        unsaved.is_empty().then_some(()).ok_or_else(|| {
            Error::outage(format_args!(
                "stopped without a last commit of {}. Nothing is lost: the next run goes on from the commit before",
                unsaved.join(", ")
            ))
        })
    }

    /// Has every worker commit and leave.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub async fn until_stopping(&self) {
        self.stop.cancelled().await;
    }

    pub(super) fn stopping(&self, stage: &Stage) -> &CancellationToken {
        &self.stages[&stage.group.id].stop
    }

    pub(super) fn busy(&self, stage: &Stage) -> &watch::Sender<()> {
        &self.stages[&stage.group.id].busy
    }

    /// Ends the run in good order, with the first such error as its outcome. Returns `value`.
    pub(super) fn fail<T>(&self, error: Error, value: T) -> T {
        lock(&self.failure).get_or_insert(error);
        self.stop();
        value
    }

    pub(super) fn report_unsaved(&self, what: Vec<String>) {
        lock(&self.unsaved).extend(what);
    }

    /// Whether a sink's or a bolt's error ends the run. If not, it is noted as the reason why that is blocked.
    pub(super) fn gives_up(&self, meter: &Meter, error: &Error) -> bool {
        match error.kind() {
            Kind::Halt | Kind::Outgrown => true,
            // Once it has worked, a missing table is more likely a server that is starting.
            Kind::Setup if !meter.has_worked() => true,
            Kind::Setup | Kind::Outage => {
                let blocked_for = meter.blocked(error);
                let may_pass = meter.has_worked() && error.kind() == Kind::Outage;
                self.ending == Ending::AtEnd && !may_pass && blocked_for >= self.patience
            }
            Kind::Fenced => false,
        }
    }

    /// Whether one topic's error is the last that this run hears of it in `task`. If not, it is noted as for `gives_up`.
    pub(super) fn abandons(&self, task: &str, topic: &Arc<str>, error: Error) -> bool {
        let meter = self.meter(task).part(topic);
        let is_final = match error.kind() {
            Kind::Setup if self.ending == Ending::AtEnd => true,
            Kind::Setup => {
                meter.blocked(&error);
                false
            }
            _ => self.gives_up(&meter, &error),
        };
        lock(&self.abandoned).extend(is_final.then(|| ((topic.clone(), task.to_owned()), error)));
        is_final
    }

    pub(super) fn has_abandoned(&self, task: &str, topic: &Arc<str>) -> bool {
        let abandoned = lock(&self.abandoned);
        [task, "spout"].into_iter().any(|name| abandoned.contains_key(&(topic.clone(), name.to_owned())))
    }

    pub(super) fn ends(&self, stage: &Stage) -> Option<&Offsets> {
        self.stages[&stage.group.id].ends.get().or(self.ends.as_ref())
    }

    /// With an end to reach, a stage knows its own only once the stage that writes its topic is done.
    pub(super) async fn take_turn(&self, stage: &Stage) -> RwLockReadGuard<'_, ()> {
        let own = &self.stages[&stage.group.id];
        let working = own.working.read().await;
        if let (Ending::AtEnd, Some(writer)) = (self.ending, stage.source.written_by()) {
            let (kafka, writer) = (self.kafka.as_ref(), &self.stages[writer]);
            let ends = async || settled_ends(kafka, &kafka.topics(&stage.group.subscription).await?.partitions()).await;
            let finding = own.ends.get_or_try_init(async || {
                writer.stop.cancelled().await;
                drop(writer.working.write().await);
                persist(&self.kafka_meter, ends).await
            });
            if let Some(Err(error)) = own.stop.run_until_cancelled(finding).await {
                self.fail(error, ());
            }
        }
        working
    }

    pub fn meter(&self, name: &str) -> &Meter {
        &self.meters[name]
    }

    /// Offsets read, and offsets to read, in the main stage's partitions that this process has read from.
    pub fn progress(&self) -> Option<(u64, u64)> {
        Some(lock(&self.stages[&self.topology.plan.stages[0].group.id].counts).progress(self.ends.as_ref()?))
    }

    /// Counts the rows that a sink's server has refused, and fails if they are more than `max_ratio`.
    pub(super) fn count_refused(&self, stage: &Stage, sink: usize, sent: u64, refused: u64) -> Result<()> {
        let (plan, totals) = (&self.topology.plan, Totals { rejected: refused, ..Totals::default() });
        self.meter(&plan.nodes[sink].name).count(totals);
        lock(&self.stages[&stage.group.id].counts).add_sent(plan, sink, Totals { read: sent, ..totals })
    }

    /// Counts the rows that come to a sink's task.
    pub(super) fn count_given(&self, stage: &Stage, sink: usize, flow: &Flow, span: Range<i64>) {
        let plan = &self.topology.plan;
        let totals = lock(&self.stages[&stage.group.id].counts).add_given(plan, sink, flow, span);
        self.meter(&plan.nodes[sink].name).count(Totals { written: 0, ..totals });
    }

    /// Counts what is new of a batch for each node, and fails if one rejects more than `max_ratio`.
    pub(super) fn count(&self, stage: &Stage, nodes: &[usize], flow: &Flow, span: Range<i64>) -> Result<()> {
        let plan = &self.topology.plan;
        let counts = lock(&self.stages[&stage.group.id].counts).add(plan, nodes, flow, span)?;
        nodes.iter().for_each(|&node| self.meter(&plan.nodes[node].name).worked(flow.step(node).took.take()));
        for (index, span, totals) in counts {
            let node = &plan.nodes[index];
            match node.work {
                // Its task counts rows as it is given them, and as it commits them.
                Work::Sink { .. } => {}
                _ if plan.counts_in(stage, index) => self.meter(&node.name).count(totals),
                _ => continue,
            }
            self.samples.take(plan, flow, index, &span);
        }
        Ok(())
    }
}
