//! The processes of a pipeline tell each other how they are, through a topic. So they need no way to reach each other,
//! and no password of each other's. Nothing but the dashboard rests on this.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use landfall_api::kafka::{Fetched, Outgoing, Subscription};
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::metrics::Fault;
use landfall_core::sync::lock;
use landfall_engine::run::Run;
use landfall_engine::run::controls::Phase;
use tokio::time::{sleep, timeout};

use super::report::{FORMAT, Report};

const INTERVAL: Duration = Duration::from_secs(2);
/// A process that has missed three reports is silent.
const SILENCE: Duration = Duration::from_secs(8);
/// And is listed for this long.
const MEMORY: Duration = Duration::from_secs(300);
/// Before another try, if the topic has never worked. Most likely a right is missing.
const LONG_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_REPORT: usize = 1_000_000;
const SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.ms", "600000"), ("segment.ms", "600000")];

pub struct Reports {
    is_enabled: bool,
    began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the id of the process.
    others: BTreeMap<String, Heard>,
    /// When this process last got its own report back.
    echo: Option<Instant>,
    error: Option<Error>,
}

#[derive(Clone)]
pub struct Heard {
    pub report: Arc<Report>,
    /// By this process's clock, since the other's may differ.
    pub at: Instant,
}

impl Heard {
    pub fn silence(&self) -> Option<Duration> {
        Some(self.at.elapsed()).filter(|&silence| silence > SILENCE)
    }
}

impl Reports {
    pub fn new(is_enabled: bool) -> Self {
        Self { is_enabled, began: Instant::now(), state: Mutex::default() }
    }

    /// Leaves out those that have stopped, or have started again.
    pub fn others(&self, own_name: &str) -> Vec<Heard> {
        let others = &mut lock(&self.state).others;
        let mut newest = BTreeMap::new();
        for Heard { report, at } in others.values() {
            let known = newest.entry(report.process.name.clone()).or_insert(*at);
            *known = (*known).max(*at);
        }
        others.retain(|_, heard| {
            let name = &heard.report.process.name;
            let has_left = heard.report.status.state == Phase::Stopping || name == own_name || newest[name] > heard.at;
            heard.silence().is_none_or(|silence| !has_left && silence < MEMORY)
        });
        others.values().cloned().collect()
    }

    /// Rows in per second, by component, in the other processes.
    pub fn rates(&self) -> BTreeMap<String, f64> {
        let (state, mut rates) = (lock(&self.state), BTreeMap::new());
        let live = state.others.values().filter(|heard| heard.silence().is_none());
        for component in live.flat_map(|heard| &heard.report.status.components) {
            *rates.entry(component.name.clone()).or_default() += component.rate;
        }
        rates
    }

    /// Why this process does not hear even itself, and so cannot tell how the others are.
    pub fn trouble(&self) -> Option<Fault> {
        let state = lock(&self.state);
        let silence = state.echo.unwrap_or(self.began).elapsed();
        // Sooner than `SILENCE`, so that no other process is blamed first.
        (self.is_enabled && silence > SILENCE - INTERVAL).then(|| Fault {
            at: clock::now() - silence.as_millis() as i64,
            message: state.error.as_ref().map_or_else(|| "Kafka does not answer".to_owned(), Error::to_string),
        })
    }

    pub async fn exchange(&self, run: &Run, report: impl Fn() -> Report) -> Infallible {
        if !self.is_enabled {
            return std::future::pending().await;
        }
        // No `topic_pattern` matches a name that starts like this.
        let topic = format!("__landfall-{}-processes", run.topology.plan.name);
        loop {
            let Err(error) = self.take_part(run, &topic, &report).await.at(format_args!("the topic {topic}"));
            let (has_worked, is_first) = {
                let mut state = lock(&self.state);
                (state.echo.is_some(), state.error.replace(error.clone()).is_none())
            };
            if is_first && !has_worked {
                tracing::warn!(
                    "the dashboard lacks the other processes, which `http.reports = false` accepts: {error}"
                );
            }
            tracing::debug!("{error}");
            sleep(if has_worked { INTERVAL } else { LONG_PAUSE }).await;
        }
    }

    async fn take_part(&self, run: &Run, topic: &str, report: &impl Fn() -> Report) -> Result<Infallible> {
        let (kafka, own) = (&run.topology.kafka, report().process.id);
        let making = timeout(LONG_PAUSE, kafka.ensure_topic(topic, &SETTINGS));
        making.await.unwrap_or_else(|_| Err(Error::outage("it did not appear in time")))?;
        let partitions = kafka.topics(&Subscription::one(topic)).await?.partitions();
        let mut reader = kafka.read_from(&kafka.offsets_at(&partitions, Start::Latest).await?)?;
        let producer = kafka.producer(None, LONGEST_REPORT).await?;
        let telling = async {
            loop {
                let report = report();
                let json = to_json(&report)?;
                let (key, value) = (Some(own.as_bytes()), Some(json.as_bytes()));
                producer.offer(&Outgoing { topic, key, value, ..Outgoing::default() })?;
                producer.flush().await?;
                // A stop can take less than the interval, and must not look like a crash.
                tokio::select! {
                    () = sleep(INTERVAL) => {}
                    () = run.until_stopping(), if report.status.state != Phase::Stopping => {}
                }
            }
        };
        let hearing = async {
            loop {
                let Fetched::Batch(batch) = reader.next().await? else {
                    return Err(Error::outage("its records were deleted before they were read"));
                };
                batch
                    .records_in(&batch.span)
                    .filter_map(|record| batch.value(record))
                    .for_each(|json| self.hear(&own, json));
            }
        };
        tokio::select! { biased;
            failure = telling => failure,
            failure = hearing => failure,
        }
    }

    fn hear(&self, own: &str, json: &[u8]) {
        let mut state = lock(&self.state);
        match parse_versioned::<Report>(json, FORMAT) {
            Ok(report) if report.process.id == own => (state.echo, state.error) = (Some(Instant::now()), None),
            Ok(mut report) => {
                report.adopt();
                state.others.retain(|_, heard| heard.at.elapsed() < MEMORY);
                state.others.insert(report.process.id.clone(), Heard { report: Arc::new(report), at: Instant::now() });
            }
            // Its partitions then show as those of a process that does not report.
            Err(error) => tracing::debug!("another process's report: {error}"),
        }
    }
}
