//! What `/api/pipeline` says: the processes' reports and the groups' commits, put together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use landfall_api::task_name::TaskName;
use landfall_core::metrics::Fault;
use landfall_core::record::{Partition, Totals};
use landfall_engine::plan::{Plan, Routing, Source};
use landfall_engine::run::controls::Phase;
use serde::Serialize;

use super::App;
use super::config::Role;
use super::report::{Report, TopicReport};
use super::status::{Component, HIDDEN_CAUSE, SinkState, Standing, Waiting, last_commit};

#[derive(Serialize)]
pub struct Pipeline {
    /// The spout's records that some sink has committed, since the pipeline began. `None` until Kafka has told.
    records: Option<u64>,
    /// The dead letters committed in that time.
    letters: Option<u64>,
    processes: Vec<Process>,
    /// The partitions that no report names: their process serves no dashboard, or they have none.
    unreported: BTreeSet<Partition>,
    /// Why reports do not come through.
    trouble: Option<Fault>,
    /// Over the processes that are not silent: the sums of counts and rates, and the highest capacity and latencies.
    components: Vec<Component>,
    sinks: Vec<Sink>,
    /// The worst first.
    tables: Vec<Table>,
}

#[derive(Serialize)]
struct Process {
    name: String,
    url: String,
    is_here: bool,
    version: String,
    /// The last that it reported.
    state: Phase,
    /// Set once it has missed some reports.
    silent_ms: Option<u64>,
    workers: usize,
    started_at: i64,
    /// The spout's records per second.
    rate: f64,
    /// Of a silent process, those that no other has taken over.
    partitions: BTreeSet<Partition>,
    blocked: Vec<String>,
}

#[derive(Serialize)]
struct Sink {
    name: String,
    description: String,
    #[serde(flatten)]
    progress: Progress,
}

/// One topic of a sink that has many tables. The tables of a topic share its position.
#[derive(Serialize)]
struct Table {
    sink: String,
    topic: Arc<str>,
    /// Those that are open. One that has had no row for a while is not.
    names: BTreeSet<String>,
    #[serde(flatten)]
    progress: Progress,
}

#[derive(Serialize)]
struct Progress {
    state: Condition,
    /// The processes that are paused or silent, and have partitions with lag.
    held_up_by: BTreeSet<String>,
    blocked: Option<Fault>,
    waiting: Option<Waiting>,
    lag: Option<i64>,
    committed_at: Option<i64>,
    /// Rows, as committed since the sink began.
    written: Option<u64>,
    filtered: Option<u64>,
    rejected: Option<u64>,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Condition {
    Blocked,
    Silent,
    Paused,
    Opening,
    Running,
    Standby,
}

/// A process's latest report, and for how many milliseconds it has been silent.
type Voice<'a> = (&'a Report, Option<u64>);

struct View<'a> {
    plan: &'a Plan,
    /// This process is first.
    live: Vec<&'a Report>,
    /// By consumer group and partition.
    holders: BTreeMap<(&'a str, &'a Partition), Voice<'a>>,
    /// If not, another's silence means nothing.
    hears_itself: bool,
}

impl Pipeline {
    pub(super) fn take(app: &App, role: Role) -> Self {
        let (own, others) = (Report::take(app, role), app.reports.others(&app.introduction.name));
        let (plan, standings, mut trouble) = (&app.run.topology.plan, app.monitor.standings(), app.reports.trouble());
        if let Some(fault) = trouble.as_mut().filter(|_| role < Role::Operator) {
            HIDDEN_CAUSE.clone_into(&mut fault.message);
        }
        let mut voices: Vec<Voice<'_>> = vec![(&own, None)];
        voices.extend(others.iter().map(|heard| (&*heard.report, heard.silence().map(|time| time.as_millis() as u64))));
        let view = View::new(plan, &voices, trouble.is_none());
        let mut processes = Vec::from_iter(voices.iter().map(|&voice| view.process(voice)));
        processes.sort_by(|left, right| left.name.cmp(&right.name));
        let unreported = standings.iter().filter(|standing| view.holder(standing).is_none());
        Self {
            records: records(plan, &standings),
            letters: letters(&standings),
            processes,
            unreported: unreported.map(|standing| standing.lag.partition.clone()).collect(),
            trouble,
            components: own.status.components.iter().map(|component| view.component(component)).collect(),
            sinks: own.status.sinks.iter().map(|sink| view.sink(&sink.name, &sink.description, &standings)).collect(),
            tables: view.tables(&standings),
        }
    }
}

impl<'a> View<'a> {
    fn new(plan: &'a Plan, voices: &[Voice<'a>], hears_itself: bool) -> Self {
        let (mut by_age, mut holders) = (voices.to_vec(), BTreeMap::new());
        by_age.sort_by_key(|&(report, silence)| (silence, report.status.state == Phase::Stopping));
        for (report, silence) in by_age {
            for (group, partitions) in &report.held {
                for partition in partitions {
                    holders.entry((group.as_str(), partition)).or_insert((report, silence));
                }
            }
        }
        let live = voices.iter().filter(|(_, silence)| silence.is_none()).map(|&(report, _)| report).collect();
        Self { plan, live, holders, hears_itself }
    }

    fn holder(&self, Standing { stage, lag, .. }: &'a Standing) -> Option<Voice<'a>> {
        self.holders.get(&(self.plan.stages[*stage].group.id.as_str(), &lag.partition)).copied()
    }

    fn process(&self, (report, silent_ms): Voice<'_>) -> Process {
        let (Report { process, status, .. }, is_live) = (report, silent_ms.is_none());
        let held = self.holders.iter().filter(|(_, (holder, _))| holder.process.id == process.id);
        let blocked = status.blockable().filter(|(_, fault)| is_live && fault.is_some());
        Process {
            name: process.name.clone(),
            url: process.url.clone(),
            is_here: process.id == self.live[0].process.id,
            version: status.version.clone(),
            state: status.state,
            silent_ms,
            workers: status.workers,
            started_at: status.started_at,
            rate: status.components.first().filter(|_| is_live).map_or(0.0, |spout| spout.rate),
            partitions: held.map(|(&(_, partition), _)| partition.clone()).collect(),
            blocked: blocked.map(|(name, _)| name.to_owned()).collect(),
        }
    }

    fn component(&self, own: &Component) -> Component {
        let others = self.live[1..].iter().flat_map(|report| &report.status.components);
        let highest = |left: Option<f64>, right: Option<f64>| left.into_iter().chain(right).reduce(f64::max);
        others.filter(|other| other.name == own.name).fold(own.clone(), |all, other| Component {
            executed: all.executed.saturating_add(other.executed),
            emitted: all.emitted.saturating_add(other.emitted),
            transferred: all.transferred.saturating_add(other.transferred),
            filtered: all.filtered.saturating_add(other.filtered),
            failed: all.failed.saturating_add(other.failed),
            rate: all.rate + other.rate,
            capacity: all.capacity.max(other.capacity),
            execute_latency_ms: highest(all.execute_latency_ms, other.execute_latency_ms),
            commit_latency_ms: highest(all.commit_latency_ms, other.commit_latency_ms),
            blocked: all.blocked.or_else(|| other.blocked.clone()),
            last_error: all.last_error.or_else(|| other.last_error.clone()),
            ..all
        })
    }

    fn sink(&self, name: &str, description: &str, standings: &'a [Standing]) -> Sink {
        let reported = self.live.iter().flat_map(|report| &report.status.sinks).filter(|sink| sink.name == name);
        let states = reported.clone().map(|sink| match sink.state {
            SinkState::Blocked => Condition::Blocked,
            SinkState::Opening => Condition::Opening,
            SinkState::Running => Condition::Running,
            SinkState::Standby => Condition::Standby,
        });
        let progress = self.progress(
            &Vec::from_iter(standings.iter().filter(|standing| standing.lag.sink == name)),
            states.min().unwrap_or(Condition::Standby),
            reported.clone().find_map(|sink| sink.blocked.clone()),
            Waiting::soonest(reported.filter_map(|sink| sink.waiting)),
        );
        Sink { name: name.to_owned(), description: description.to_owned(), progress }
    }

    fn tables(&self, standings: &'a [Standing]) -> Vec<Table> {
        let mut topics = BTreeMap::<(&str, &Arc<str>), (Vec<&Standing>, Vec<&TopicReport>)>::new();
        for standing @ Standing { lag, stage, .. } in standings {
            let tasks = &self.plan.stages[*stage].tasks;
            if tasks.iter().any(|task| task.name == lag.sink && task.routing != Routing::Direct) {
                topics.entry((&lag.sink, &lag.partition.topic)).or_default().0.push(standing);
            }
        }
        for report in self.live.iter().copied().flat_map(|report| &report.topics) {
            topics.entry((&report.sink, &report.topic)).or_default().1.push(report);
        }
        let mut tables = Vec::from_iter(topics.into_iter().map(|((sink, topic), (standings, reports))| {
            let state = if reports.is_empty() { Condition::Standby } else { Condition::Running };
            let blocked = reports.iter().find_map(|report| report.blocked.clone());
            let waiting = Waiting::soonest(reports.iter().filter_map(|report| report.waiting));
            Table {
                sink: sink.to_owned(),
                topic: topic.clone(),
                names: reports.iter().flat_map(|report| report.tables.iter().cloned()).collect(),
                progress: self.progress(&standings, state, blocked, waiting),
            }
        }));
        tables.sort_by_key(|Table { progress, .. }| (progress.state.min(Condition::Running), Reverse(progress.lag)));
        tables
    }

    fn progress(
        &self,
        standings: &[&'a Standing],
        mut state: Condition,
        blocked: Option<Fault>,
        waiting: Option<Waiting>,
    ) -> Progress {
        let mut held_up_by = BTreeSet::new();
        for &standing in standings.iter().filter(|standing| standing.lag.lag > 0) {
            let (holder, condition) = match self.holder(standing) {
                Some((holder, Some(_))) if self.hears_itself => (holder, Condition::Silent),
                Some((holder, None)) if holder.status.paused => (holder, Condition::Paused),
                _ => continue,
            };
            held_up_by.insert(holder.process.name.clone());
            state = state.min(condition);
        }
        let sum = |count: fn(&Totals) -> u64| {
            standings.iter().map(|standing| count(&standing.totals)).reduce(u64::saturating_add)
        };
        Progress {
            state: if blocked.is_some() { Condition::Blocked } else { state },
            held_up_by,
            blocked,
            waiting,
            lag: standings.iter().map(|standing| standing.lag.lag).reduce(i64::saturating_add),
            committed_at: last_commit(standings.iter().copied()),
            written: sum(|totals| totals.written),
            filtered: sum(|totals| totals.filtered),
            rejected: sum(|totals| totals.rejected),
        }
    }
}

/// In each partition, as many as the sink that has read most.
fn records(plan: &Plan, standings: &[Standing]) -> Option<u64> {
    let mut read = BTreeMap::<&Partition, u64>::new();
    for Standing { lag, stage, totals, .. } in standings {
        if matches!(plan.stages[*stage].source, Source::Spout) && !TaskName::of(&lag.sink).is_letters() {
            let most = read.entry(&lag.partition).or_default();
            *most = totals.read.max(*most);
        }
    }
    read.into_values().reduce(u64::saturating_add)
}

fn letters(standings: &[Standing]) -> Option<u64> {
    standings.iter().map(Standing::letters).reduce(u64::saturating_add)
}
