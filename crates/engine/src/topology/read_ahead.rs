//! Reads records out of their turn, where only the records tell a topic's columns and tables.

use std::sync::Arc;

use chrono::DateTime;
use landfall_api::kafka::Kafka;
use landfall_api::offset_metadata::OffsetMetadata;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::{Account, Offsets, Partition};

use super::Topology;
use crate::topics::batches::Batches;

/// Of each partition.
const OFFSETS: i64 = 500;

/// The last records of each partition.
pub async fn latest(kafka: &dyn Kafka, partitions: &[Partition]) -> Result<Batches> {
    let ends = kafka.offsets_at(partitions, Start::Latest).await?;
    let from: Offsets = ends.iter().map(|(partition, end)| (partition.clone(), end - OFFSETS)).collect();
    Batches::open(kafka, &from, &ends).await
}

/// Shows the spout a topic's latest records.
pub async fn learn(topology: &Topology, topic: &Arc<str>) -> Result<()> {
    topology.recall_columns().await?;
    let partitions = topology.kafka.partitions_of(topic).await?;
    show(topology, latest(&*topology.kafka, &partitions).await?).await
}

/// Has the spout know all that the other partitions of `own`'s topic held up to `time`, as far as `group` reads them. `shown`
/// is how far earlier calls have come.
pub async fn learn_history(
    topology: &Topology,
    group: &str,
    (own, time): (&Partition, Option<i64>),
    shown: &mut Offsets,
) -> Result<()> {
    let mut others = topology.kafka.partitions_of(&own.topic).await?;
    others.retain(|other| other != own);
    if others.is_empty() {
        return topology.recall_columns().await;
    }
    // In this order, since what a record has shown is agreed before the group passes it.
    let records = topology.group_metadata(group, &others).await?;
    topology.recall_columns().await?;
    let until = time.and_then(|time| DateTime::from_timestamp_millis(time.saturating_add(1)));
    let ends = topology.kafka.offsets_at(&others, until.map_or(Start::Latest, Start::Time)).await?;
    let from = Offsets::from_iter(others.into_iter().map(|other| {
        let passed = records.get(&other).map(OffsetMetadata::lowest).max(shown.get(&other).copied());
        (other, passed.unwrap_or(0))
    }));
    show(topology, Batches::open(&*topology.kafka, &from, &ends).await?).await?;
    shown.extend(from.into_iter().map(|(other, start)| (other.clone(), start.max(ends[&other]))));
    Ok(())
}

async fn show(topology: &Topology, mut batches: Batches) -> Result<()> {
    while let Some((batch, _)) = batches.next().await? {
        // What is wrong with them is said when their turn comes.
        topology.plan.spout.rows(&batch, &mut Account::default()).await.ok();
    }
    Ok(())
}
