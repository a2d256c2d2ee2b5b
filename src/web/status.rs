//! What `/api/status` and `/api/history` say. Times are Unix milliseconds.
//!
//! Counts are this process's, since its start. Lag and the last commit are the whole pipeline's.

use std::collections::BTreeMap;
use std::time::Duration;

use landfall_api::task_name::TaskName;
use landfall_api::writer::Wait;
use landfall_core::clock;
use landfall_core::metrics::{Fault, Reading};
use landfall_core::record::{Partition, Totals};
use landfall_engine::plan::{Routing, Work};
use landfall_engine::run::Run;
use landfall_engine::run::controls::Phase;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::App;
use super::config::Role;

pub(super) const HIDDEN_CAUSE: &str = "the cause is shown to operators, and in the log";

#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub version: String,
    pub state: Phase,
    /// Also while a rebalance or a stop is under way.
    pub paused: bool,
    pub workers: usize,
    pub started_at: i64,
    pub now: i64,
    /// The caller's.
    pub role: Role,
    /// The spout is first, and each comes after its input.
    pub components: Vec<Component>,
    /// All that keep positions, which dead letters do too.
    pub sinks: Vec<Sink>,
    pub partitions: Vec<Lag>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Component {
    pub name: String,
    /// `spout`, `sink`, or a bolt's type.
    pub kind: String,
    pub description: String,
    pub input: Option<String>,
    /// Rows in.
    pub executed: u64,
    /// Rows out. A sink's count once they are committed.
    pub emitted: u64,
    /// Rows out, once for each component that took them.
    pub transferred: u64,
    pub filtered: u64,
    /// Rows rejected.
    pub failed: u64,
    /// Rows in per second, over the last 10 s. The next three are over the last 10 minutes.
    pub rate: f64,
    pub capacity: f64,
    pub execute_latency_ms: Option<f64>,
    /// How long the first row of a commit waits for it, on average.
    pub commit_latency_ms: Option<f64>,
    pub blocked: Option<Fault>,
    pub last_error: Option<Fault>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sink {
    pub name: String,
    pub description: String,
    pub state: SinkState,
    pub written: u64,
    /// `None` until Kafka has told.
    pub lag: Option<i64>,
    /// The oldest among the partitions that have lag, or else the latest. `None` if it has never committed.
    pub committed_at: Option<i64>,
    pub blocked: Option<Fault>,
    /// While it holds rows that it has not committed.
    pub waiting: Option<Waiting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    /// Whether the rows wait for their file to end, and not for a regular commit.
    pub rotation: bool,
    /// `None` if only its size will end the file. A file that fills up ends sooner.
    pub until: Option<i64>,
}

impl Waiting {
    pub(super) fn of(wait: &Wait) -> Self {
        let (rotation, until) = match *wait {
            Wait::Interval(at) => (false, Some(at)),
            Wait::Rotation(at) => (true, at),
        };
        let left = |at: Instant| i64::try_from(at.saturating_duration_since(Instant::now()).as_millis()).ok();
        Self { rotation, until: until.and_then(left).map(|left| clock::now().saturating_add(left)) }
    }

    pub(super) fn soonest(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.min_by_key(|waiting| waiting.until.unwrap_or(i64::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SinkState {
    /// This process has no partition for it.
    Standby,
    Blocked,
    Opening,
    Running,
}

/// Where one sink stands in one partition.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lag {
    pub sink: String,
    pub partition: Partition,
    pub committed: i64,
    pub end: i64,
    pub lag: i64,
    /// Until the first commit, when the sink started here.
    pub committed_at: i64,
}

/// All that the group's metadata says of one sink in one partition.
#[derive(Clone)]
pub(super) struct Standing {
    pub lag: Lag,
    /// Its index in the plan.
    pub stage: usize,
    pub totals: Totals,
    pub has_committed: bool,
}

impl Standing {
    /// The dead letters that it has committed.
    pub fn letters(&self) -> u64 {
        if TaskName::of(&self.lag.sink).is_letters() { self.totals.written } else { 0 }
    }
}

/// One point of the charts.
#[derive(Serialize)]
pub struct Trend {
    pub at: u64,
    /// By component.
    pub rates: BTreeMap<String, f64>,
    /// The same, with those of the other processes that report.
    pub total_rates: BTreeMap<String, f64>,
    /// By sink.
    pub lags: BTreeMap<String, i64>,
}

impl Status {
    pub(super) fn take(app: &App, role: Role) -> Self {
        let (run, standings) = (&app.run, app.monitor.standings());
        let plan = &run.topology.plan;
        let mut status = Self {
            name: plan.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            state: run.phase(),
            paused: run.controls.is_paused(),
            workers: run.controls.workers(),
            started_at: app.monitor.started_at,
            now: clock::now(),
            role,
            components: (0..plan.nodes.len()).map(|index| component(app, index)).collect(),
            sinks: sinks(app, &standings),
            partitions: standings.iter().map(|standing| standing.lag.clone()).collect(),
        };
        if role < Role::Operator {
            status.hide_causes();
        }
        status
    }

    /// A server's error can quote records.
    fn hide_causes(&mut self) {
        self.faults().for_each(|fault| HIDDEN_CAUSE.clone_into(&mut fault.message));
    }

    pub(super) fn faults(&mut self) -> impl Iterator<Item = &mut Fault> {
        let components =
            self.components.iter_mut().flat_map(|component| [&mut component.blocked, &mut component.last_error]);
        components.chain(self.sinks.iter_mut().map(|sink| &mut sink.blocked)).flatten()
    }

    /// The spout, the bolts and all that keep positions, each with what blocks it.
    pub fn blockable(&self) -> impl Iterator<Item = (&str, Option<&Fault>)> {
        let upstream = self.components.iter().filter(|component| component.kind != "sink");
        let upstream = upstream.map(|component| (component.name.as_str(), component.blocked.as_ref()));
        upstream.chain(self.sinks.iter().map(|sink| (sink.name.as_str(), sink.blocked.as_ref())))
    }
}

/// To users, Kafka's faults are the spout's.
pub(super) fn reading(run: &Run, name: &str) -> Reading {
    let mut reading = run.meter(name).reading();
    if name == "spout" {
        let kafka = run.kafka_meter.reading();
        reading.errors += kafka.errors;
        reading.blocked = kafka.blocked.or(reading.blocked);
        reading.last_error = kafka.last_error.max(reading.last_error);
    }
    reading
}

fn component(app: &App, index: usize) -> Component {
    let (run, plan) = (&app.run, &app.run.topology.plan);
    let node = &plan.nodes[index];
    let (reading, pace) = (reading(run, &node.name), app.monitor.pace(index));
    let kind = match &node.work {
        Work::Spout => "spout",
        Work::Bolt { kind, .. } | Work::AsyncBolt { kind, .. } => kind,
        Work::Sink { .. } => "sink",
    };
    let takers = plan.nodes.iter().filter(|taker| taker.input == Some(index));
    let millis = |time: Duration| time.as_secs_f64() * 1000.0;
    Component {
        name: node.name.clone(),
        kind: kind.to_owned(),
        description: plan.describe(index),
        input: node.upstream.map(|input| plan.nodes[input].name.clone()),
        executed: reading.totals.read,
        emitted: reading.totals.written,
        transferred: takers.map(|taker| run.meter(&taker.name).totals().read).sum(),
        filtered: reading.totals.filtered,
        failed: reading.totals.rejected,
        rate: pace.rate,
        capacity: pace.capacity,
        execute_latency_ms: pace.execute_latency.map(millis),
        commit_latency_ms: pace.commit_latency.map(millis),
        blocked: reading.blocked,
        last_error: reading.last_error,
    }
}

fn sinks(App { run, .. }: &App, standings: &[Standing]) -> Vec<Sink> {
    let activities = run.activities.all();
    let (mut sinks, mut listed) = (Vec::new(), std::collections::BTreeSet::new());
    for stage in &run.topology.plan.stages {
        let stands_by = run.controls.stands_by(&stage.group.id);
        // The stages on either side of a stateful bolt have dead letters of one name.
        for task in stage.tasks.iter().filter(|task| listed.insert(&task.name)) {
            let reading = run.meter(&task.name).reading();
            let own = standings.iter().filter(|standing| standing.lag.sink == task.name);
            let waits = activities.iter().filter(|activity| activity.task == task.name).flat_map(|own| &own.waits);
            let state = match reading.blocked {
                _ if stands_by => SinkState::Standby,
                Some(_) => SinkState::Blocked,
                // One that is opened for its rows may have had none yet.
                None if reading.has_worked || task.routing != Routing::Direct => SinkState::Running,
                None => SinkState::Opening,
            };
            sinks.push(Sink {
                name: task.name.clone(),
                description: task.sink.describe(),
                state,
                written: reading.totals.written,
                lag: own.clone().map(|standing| standing.lag.lag).reduce(|all, more| all + more),
                committed_at: last_commit(own),
                blocked: reading.blocked.filter(|_| !stands_by),
                waiting: Waiting::soonest(waits.map(Waiting::of)),
            });
        }
    }
    sinks
}

pub(super) fn last_commit<'a>(standings: impl Iterator<Item = &'a Standing> + Clone) -> Option<i64> {
    let has_committed = standings.clone().any(|standing| standing.has_committed);
    still_since(standings.map(|standing| &standing.lag)).filter(|_| has_committed)
}

/// The last commit, or else the start. A partition that moves must not hide one that is stuck.
pub(super) fn still_since<'a>(lags: impl Iterator<Item = &'a Lag> + Clone) -> Option<i64> {
    let behind = lags.clone().filter(|lag| lag.lag > 0).map(|lag| lag.committed_at).min();
    behind.or_else(|| lags.map(|lag| lag.committed_at).max())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_commit_is_that_of_the_partition_that_is_stuck() {
        let lag = |(lag, committed_at): (i64, i64)| Lag {
            sink: String::new(),
            partition: Partition::new("t", 0),
            committed: 0,
            end: lag,
            lag,
            committed_at,
        };
        assert_eq!(still_since([(0, 10), (5, 20), (1, 30), (0, 40)].map(lag).iter()), Some(20));
        assert_eq!(still_since([(0, 10), (0, 40)].map(lag).iter()), Some(40));
    }
}
