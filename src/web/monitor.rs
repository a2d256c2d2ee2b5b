//! Reads the meters and asks Kafka for the lag at a steady pace, however many are watching.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::metrics::Reading;
use landfall_core::sync::lock;
use landfall_engine::run::Run;

use super::status::{Lag, Standing, Trend};

const TICK: Duration = Duration::from_secs(2);
/// Ten minutes, which is Storm's window for capacity too.
const KEPT_TICKS: usize = 300;
/// Ten seconds. Records come in batches, so a rate over one tick would jump about.
const RATE_TICKS: usize = 5;

pub struct Monitor {
    pub started_at: i64,
    /// The oldest first.
    ticks: Mutex<VecDeque<Tick>>,
    /// Empty while Kafka does not answer.
    standings: Mutex<Arc<[Standing]>>,
}

struct Tick {
    /// Unix milliseconds.
    at: u64,
    taken: Instant,
    workers: usize,
    /// By node of the plan.
    readings: Vec<Reading>,
    /// By component, in the other processes.
    other_rates: BTreeMap<String, f64>,
    lags: BTreeMap<String, i64>,
}

/// One component's recent work.
#[derive(Default)]
pub struct Pace {
    /// Rows in per second.
    pub rate: f64,
    /// The share of the workers' time that it took.
    pub capacity: f64,
    pub execute_latency: Option<Duration>,
    pub commit_latency: Option<Duration>,
}

impl Monitor {
    pub fn new() -> Self {
        Self { started_at: clock::now(), ticks: Mutex::default(), standings: Mutex::default() }
    }

    pub async fn follow(&self, run: &Run, other_rates: impl Fn() -> BTreeMap<String, f64>) -> Infallible {
        let ticking = async {
            loop {
                self.tick(run, other_rates());
                tokio::time::sleep(TICK).await;
            }
        };
        let surveying = async {
            loop {
                // The workers report an outage.
                let standings = survey(run).await.inspect_err(|error| tracing::debug!("{error}"));
                *lock(&self.standings) = standings.unwrap_or_default().into();
                tokio::time::sleep(TICK).await;
            }
        };
        tokio::select! {
            never = ticking => never,
            never = surveying => never,
        }
    }

    fn tick(&self, run: &Run, other_rates: BTreeMap<String, f64>) {
        let mut lags = BTreeMap::new();
        for Standing { lag, .. } in self.standings().iter() {
            *lags.entry(lag.sink.clone()).or_default() += lag.lag;
        }
        let readings = run.topology.plan.nodes.iter().map(|node| run.meter(&node.name).reading()).collect();
        let mut ticks = lock(&self.ticks);
        if ticks.len() > KEPT_TICKS {
            ticks.pop_front();
        }
        let (at, workers) = (clock::now() as u64, run.controls.workers());
        ticks.push_back(Tick { at, taken: Instant::now(), workers, readings, other_rates, lags });
    }

    pub(super) fn standings(&self) -> Arc<[Standing]> {
        lock(&self.standings).clone()
    }

    pub fn pace(&self, node: usize) -> Pace {
        let ticks = lock(&self.ticks);
        if ticks.len() < 2 {
            return Pace::default();
        }
        let last = ticks.len() - 1;
        let (old, new) = (&ticks[0].readings[node], &ticks[last].readings[node]);
        let spans = ticks.iter().zip(ticks.iter().skip(1));
        let available: Duration = spans.map(|(from, to)| (to.taken - from.taken) * to.workers as u32).sum();
        let mean = |time: Duration, count: u64| (count > 0).then(|| time.div_f64(count as f64));
        Pace {
            rate: rate(&ticks, last, node),
            capacity: (new.busy - old.busy).div_duration_f64(available),
            execute_latency: mean(new.busy - old.busy, new.totals.read - old.totals.read),
            commit_latency: mean(new.commit_wait - old.commit_wait, new.commits - old.commits),
        }
    }

    pub fn trends(&self, run: &Run, after: u64) -> Vec<Trend> {
        let (ticks, nodes) = (lock(&self.ticks), &run.topology.plan.nodes);
        let trend = |index: usize| {
            let Tick { at, other_rates, lags, .. } = &ticks[index];
            let rates = (0..nodes.len()).map(|node| (nodes[node].name.clone(), rate(&ticks, index, node)));
            let total = |(name, own): (String, f64)| {
                let others = other_rates.get(&name).copied().unwrap_or(0.0);
                (name, own + others)
            };
            Trend {
                at: *at,
                rates: rates.clone().collect(),
                total_rates: rates.map(total).collect(),
                lags: lags.clone(),
            }
        };
        (1..ticks.len()).filter(|&index| ticks[index].at > after).map(trend).collect()
    }
}

fn rate(ticks: &VecDeque<Tick>, index: usize, node: usize) -> f64 {
    let (old, new) = (&ticks[index.saturating_sub(RATE_TICKS)], &ticks[index]);
    (new.readings[node].totals.read - old.readings[node].totals.read) as f64 / (new.taken - old.taken).as_secs_f64()
}

/// From the groups' metadata, so it covers the partitions of every process and troubles no sink's server.
async fn survey(run: &Run) -> Result<Vec<Standing>> {
    let (kafka, mut standings) = (&run.topology.kafka, Vec::new());
    for (index, stage) in run.topology.plan.stages.iter().enumerate() {
        let partitions = kafka.topics(&stage.group.subscription).await?.partitions();
        let records = run.topology.group_metadata(&stage.group.id, &partitions).await?;
        let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
        for task in &stage.tasks {
            standings.extend(records.iter().filter_map(|(partition, record)| {
                let (position, end) = (record.sinks.get(&task.name)?, *ends.get(partition)?);
                let lag = Lag {
                    sink: task.name.clone(),
                    partition: partition.clone(),
                    committed: position.next,
                    end,
                    lag: (end - position.next).max(0),
                    committed_at: position.committed_at,
                };
                // A new position has the time of its start for both.
                let has_committed = position.committed_at != position.started_at || position.totals.read > 0;
                Some(Standing { lag, stage: index, totals: position.totals, has_committed })
            }));
        }
    }
    Ok(standings)
}
