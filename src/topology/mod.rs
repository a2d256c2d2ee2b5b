//! A whole pipeline: its configuration, its plan, and the workers that run it.
//!
//! A record's way: the `pump` reads a batch, `flow` passes it through the spout, the bolts and each
//! sink's checks, and each `lane` writes and commits what is new to its sink. A `session` runs those
//! for one assignment of partitions, a `worker` runs one session after another, and `run` starts
//! the workers.

pub mod audit;
mod backoff;
mod config;
pub mod controls;
mod counts;
pub mod flow;
mod inbox;
mod lane;
mod late;
mod letters;
pub mod offsets;
mod opening;
mod plan;
mod pump;
pub mod queries;
mod readers;
pub mod replay;
mod rights;
mod run;
pub mod samples;
mod session;
#[cfg(test)]
mod simulation;
mod stage;
mod stateful;
pub mod trial;
mod unread;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::config::PipelineConfig;
pub use self::plan::{Plan, Work};
pub use self::run::{Ending, Run};
use crate::client::Servers;
use crate::client::kafka::{Kafka, Subscription, Topics};
use crate::commit::{GroupRecord, GroupRecords};
use crate::error::{Error, Locate, Result, suggest};
use crate::record::Partition;
use crate::sink::{Identity, Sink};

/// A plan with its servers. Nothing has connected yet.
pub struct Topology {
    pub plan: Plan,
    pub servers: Servers,
    /// The one server that every pipeline has.
    pub kafka: Arc<dyn Kafka>,
    /// By the name under which each keeps its positions.
    pub sinks: BTreeMap<String, Box<dyn Sink>>,
}

impl Topology {
    pub async fn load(config: PipelineConfig) -> Result<Self> {
        let servers = config.servers()?;
        Self::new(Plan::new(config).await?, servers)
    }

    pub fn new(plan: Plan, servers: Servers) -> Result<Self> {
        let kafka = servers.kafka.clone()?;
        let mut topology = Self { plan, servers, kafka, sinks: BTreeMap::new() };
        for lane in topology.plan.stages.iter().flat_map(|stage| &stage.lanes) {
            topology.sinks.insert(lane.name.clone(), topology.bind(lane, &lane.name)?);
        }
        Ok(topology)
    }

    fn bind(&self, lane: &stage::LanePlan, name: &str) -> Result<Box<dyn Sink>> {
        let identity = Identity { pipeline: self.plan.identity(), sink: name.to_owned() };
        lane.sink.bind(&self.servers, identity).at(&lane.key)
    }

    /// Each once, though several stages have dead letters of one name.
    pub fn lanes(&self) -> impl Iterator<Item = &stage::LanePlan> {
        let mut seen = BTreeSet::new();
        self.plan.stages.iter().flat_map(|stage| &stage.lanes).filter(move |lane| seen.insert(&lane.name))
    }

    /// Fails if one that is named does not exist.
    pub async fn topics(&self) -> Result<Topics> {
        let subscription = &self.plan.spout.subscription;
        let topics = self.kafka.topics(subscription).await.at("kafka.brokers")?;
        if let Subscription::Topics(names) = subscription
            && let Some(missing) = names.iter().find(|name| !topics.0.contains_key(name.as_str()))
        {
            let place = if self.plan.is_replay { "nothing has been replayed" } else { "spout.topics" };
            return Err(Error::setup(format_args!("{place}: Kafka has no topic `{missing}`")));
        }
        Ok(topics)
    }

    /// What a consumer group says now. It does not wait for transactions that are about to change that.
    pub async fn group_records(&self, group: &str, partitions: &[Partition]) -> Result<GroupRecords> {
        GroupRecord::read_all(&self.kafka.peek_committed(group, partitions).await?)
    }
}

/// Fails if `--sink` was given a name that is not among the `known`.
fn check_sink_names(chosen: &[String], known: &[&str]) -> Result<()> {
    let Some(unknown) = chosen.iter().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let advice = suggest(unknown, known.iter().copied());
    Err(Error::setup(format_args!("--sink: the pipeline has no sink `{unknown}`; {advice}")))
}
