//! A plan whose sinks are bound to their servers.

pub(crate) mod read_ahead;
mod routed_sink;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use landfall_api::brokers::Abilities;
use landfall_api::kafka::{Kafka, Subscription, Topics};
use landfall_api::offset_metadata::{GroupMetadata, OffsetMetadata};
use landfall_api::sink::{Guarantee, Identity, Sink};
use landfall_api::topic_id;
use landfall_core::error::{Error, Locate, Result, suggest};
use landfall_core::record::{Partition, Positions};

use self::routed_sink::Routed;
use crate::backfilling::Backfilling;
use crate::plan::{Plan, Routing, TaskPlan};

const CONSULT_LIMIT: Duration = Duration::from_secs(3);

/// Nothing has connected yet.
pub struct Topology {
    pub plan: Plan,

    /// The one server that every pipeline has.
    pub kafka: Arc<dyn Kafka>,
    /// By the name under which each keeps its positions.
    pub sinks: BTreeMap<String, Box<dyn Sink>>,
    pub(crate) backfilling: Option<Backfilling>,
}

impl Topology {
    pub fn new(plan: Plan) -> Result<Self> {
        let kafka = plan.kafka.clone()?;
        let mut topology = Self { plan, kafka, sinks: BTreeMap::new(), backfilling: None };
        for task in topology.plan.stages.iter().flat_map(|stage| &stage.tasks) {
            topology.sinks.insert(task.name.clone(), topology.bind(task, &task.name)?);
        }
        Ok(topology)
    }

    pub(crate) fn bind(&self, task: &TaskPlan, name: &str) -> Result<Box<dyn Sink>> {
        let identity = Identity::new(&self.plan.identity, name);
        match task.routing {
            Routing::Direct => task.sink.bind(identity).at(&task.key),
            _ => Ok(Box::new(Routed {
                kafka: (task.guarantee() == Guarantee::GroupTransaction).then(|| self.kafka.clone()),
                identity,
            })),
        }
    }

    /// Each once, though several stages have dead letters of one name.
    pub fn tasks(&self) -> impl Iterator<Item = &TaskPlan> {
        let mut seen = BTreeSet::new();
        self.plan.stages.iter().flat_map(|stage| &stage.tasks).filter(move |task| seen.insert(&task.name))
    }

    /// Fails if one that is named does not exist.
    pub async fn topics(&self) -> Result<Topics> {
        let subscription = &self.plan.spout.subscription;
        let topics = self.kafka.topics(subscription).await.at("kafka.brokers")?;
        if let Subscription::Topics(names) = subscription
            && let Some(missing) = names.iter().find(|name| !topics.0.contains_key(name.as_str()))
        {
            let place = self.plan.spout.topics_key;
            return Err(Error::setup(format_args!("{place}: Kafka has no topic `{missing}`")));
        }
        Ok(topics)
    }

    /// Has the spout take up the columns that it has guessed before, if it guesses any.
    pub(crate) async fn recall_columns(&self) -> Result<()> {
        let Some(guesses) = self.plan.spout.guesses() else { return Ok(()) };
        self.plan.guessed.read(&*self.kafka, guesses).await
    }

    /// Fails if the groups have served a pipeline of this name with another output.
    pub async fn check_outputs(&self, topics: &Topics) -> Result<()> {
        for stage in self.plan.stages.iter().filter(|stage| stage.source.written_by().is_none()) {
            stage.group.check_outputs(&self.group_metadata(&stage.group.id, &topics.partitions()).await?)?;
        }
        Ok(())
    }

    /// Fails if a task commits in Kafka's transactions, and the brokers would let a zombie do that too.
    pub(crate) async fn check_fencing(&self) -> Result<()> {
        if self.transactional_keys().is_empty() {
            return Ok(());
        }
        self.require_fencing(&self.kafka.abilities().await.at("kafka.brokers")?)
    }

    /// The brokers' version and what they can do, for people. It fails as a run would if they are too old.
    pub async fn describe_kafka(&self, topics: &Topics) -> Result<String> {
        let abilities = self.kafka.abilities().await.at("kafka.brokers")?;
        self.require_fencing(&abilities)?;
        // New brokers give none either, for as long as they speak an old protocol among themselves.
        let ids = match topics.0.values().next() {
            Some(topic) if *topic.id == *topic_id::MISSING => ", topic ids: no",
            Some(_) => ", topic ids: yes",
            None => "",
        };
        Ok(format!("Kafka: {abilities}{ids}"))
    }

    fn transactional_keys(&self) -> Vec<&str> {
        let tasks = self.tasks().filter(|task| task.guarantee() == Guarantee::GroupTransaction);
        Vec::from_iter(BTreeSet::from_iter(tasks.map(|task| task.key.as_str())))
    }

    fn require_fencing(&self, Abilities { version, fences_transactions, .. }: &Abilities) -> Result<()> {
        let keys = self.transactional_keys();
        if *fences_transactions || keys.is_empty() {
            return Ok(());
        }
        Err(Error::setup(format_args!(
            "{}: writing to Kafka exactly once takes Kafka 2.5 or later, and a broker has version {version}. It would let \
             a process that has lost its partitions commit rows again. Upgrade the brokers, or do without Kafka sinks, \
             `aggregate` and `dedupe`, and keep dead letters in HDFS",
            keys.join(", ")
        )))
    }

    /// What a task's own store holds, if it answers soon. One that is down must not hold up the others.
    pub(crate) async fn consult(&self, task: &str) -> Option<Positions> {
        tokio::time::timeout(CONSULT_LIMIT, self.sinks[task].stored()).await.ok()?.ok()
    }

    /// What a consumer group says now. It does not wait for transactions that are about to change that.
    pub async fn group_metadata(&self, group: &str, partitions: &[Partition]) -> Result<GroupMetadata> {
        OffsetMetadata::read_all(&self.kafka.peek_committed(group, partitions).await?)
    }
}

/// Fails if `--sink` was given a name that is not among the `known`.
pub(crate) fn check_sink_names(chosen: &[String], known: &[&str]) -> Result<()> {
    let Some(unknown) = chosen.iter().find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let advice = suggest(unknown, known.iter().copied());
    Err(Error::setup(format_args!("--sink: the pipeline has no sink `{unknown}`; {advice}")))
}
