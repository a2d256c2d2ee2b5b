//! A replay is a run to the end of a derived plan, whose spout reads the dead letters.
//!
//! Each sink has a stage, a consumer group and a store of its own, and so its own position among
//! the letters, committed as any other is. A row that is rejected again becomes a new letter, which
//! lies beyond this replay's end and waits for the next.

use std::time::Duration;

use chrono::DateTime;
use landfall_api::dead_letters::{DeadLetters, LetterStorage};
use landfall_api::kafka::Subscription;
use landfall_api::sink::Guarantee;
use landfall_api::task_name::{DEAD_LETTERS, remedy};
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};

use super::journal::{self, Backfill};
use crate::letters::copy;
use crate::plan::{Plan, Source, cut};
use crate::topology::{Topology, check_sink_names};

/// By default, Kafka forgets the offsets of a group that has been empty for this long.
const OFFSETS_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a replay calls a pipeline's name or group.
pub(super) fn name_for(live: &str) -> String {
    format!("{live}.replay")
}

/// The names under which a pipeline's sinks and dead letters are written: its own, its replay's, and each backfill's.
pub(super) fn runs(pipeline: &str, backfills: &[Backfill]) -> Vec<String> {
    let backfills = backfills.iter().map(|backfill| backfill.name_for(pipeline));
    [pipeline.to_owned(), name_for(pipeline)].into_iter().chain(backfills).collect()
}

/// The replay to `sinks`, or to all if none is named.
pub fn topology(mut plan: Plan, sinks: &[String]) -> Result<Topology> {
    let group = name_for(&plan.group);
    let all = Vec::from_iter(plan.sinks().map(|node| (node, plan.nodes[node].name.clone())));
    check_sink_names(sinks, &Vec::from_iter(all.iter().map(|(_, name)| name.as_str())))?;
    plan.spout.subscription = Subscription::Topics(vec![topic(&plan)?]);
    plan.spout.topics_key = "nothing has been replayed";
    plan.identity = name_for(&plan.name);
    // That many letters are still bad is no reason to hold back the others.
    plan.max_ratio = None;
    let stages = all.iter().filter(|(_, name)| sinks.is_empty() || sinks.contains(name)).map(|(node, name)| {
        let group = cut::group_plan(&plan, format!("{group}.{name}"), plan.spout.subscription.clone());
        cut::stage(&plan, Source::DeadLetters, &[*node], group)
    });
    plan.stages = stages.collect();
    Topology::new(plan)
}

/// The letters' own topic, or else the one that they are copied to.
pub(super) fn topic(plan: &Plan) -> Result<String> {
    let letters = plan.dead_letters.as_ref();
    let letters =
        letters.ok_or_else(|| Error::setup("the pipeline has no [dead_letters], so it has none to replay"))?;
    Ok(match &letters.storage {
        LetterStorage::Topic(topic) => topic.clone(),
        LetterStorage::Files(_) => copy::topic(&plan.name).name().to_owned(),
    })
}

/// Sees to it that the letters are in the replay's topic, and that none would be taken twice.
pub async fn gather(topology: &Topology) -> Result<()> {
    let (plan, kafka) = (&topology.plan, &*topology.kafka);
    let topic = topic(plan)?;
    let exists = kafka.has_topic(&topic).await.at("kafka.brokers")?;
    if let Some(DeadLetters { storage: LetterStorage::Files(files), .. }) = &plan.dead_letters {
        if !exists {
            copy::topic(&plan.name).prepare(kafka).await?;
        }
        let pipelines = runs(&plan.name, &journal::read(kafka, &plan.name).await?);
        copy::copy(kafka, &topic, &**files, &pipelines).await.at(DEAD_LETTERS)?;
    } else if exists {
        refuse_if_forgotten(topology).await?;
    } else {
        return Err(Error::setup(format_args!("dead_letters.topic: Kafka has no topic `{topic}` to replay")));
    }
    kafka.await_transactions(&topology.topics().await?.partitions()).await
}

/// A sink with no store of its own cannot tell a first replay from one whose positions have expired.
async fn refuse_if_forgotten(topology: &Topology) -> Result<()> {
    let (kafka, partitions) = (&topology.kafka, topology.topics().await?.partitions());
    let horizon = DateTime::from_timestamp_millis(clock::now()).unwrap_or_default() - OFFSETS_RETENTION;
    let oldest = kafka.offsets_at(&partitions, Start::Earliest).await?;
    if kafka.offsets_at(&partitions, Start::Time(horizon)).await? == oldest {
        return Ok(());
    }
    for stage in &topology.plan.stages {
        let sink = &stage.tasks[0].name;
        if stage.tasks[0].guarantee() != Guarantee::OwnStore
            && stage.group.remembered(&**kafka, &partitions).await?.is_empty()
        {
            return Err(Error::halt(format_args!(
                "some letters are more than 7 days old, so Kafka may have forgotten a replay that gave them to \
                 `{sink}`. If there was none, go on after {}; else give the time of the last one to `--to`",
                remedy(sink, "--to earliest"),
            )));
        }
    }
    Ok(())
}
