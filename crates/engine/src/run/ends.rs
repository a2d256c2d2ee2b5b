//! Where a run to the end stops, and what to say of a sink that stands beyond that.

use landfall_api::kafka::Topics;
use landfall_api::task_name::{TaskName, remedy};
use landfall_api::topic_id;
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition};

use crate::topology::Topology;

/// Where the partitions end. A sink that stands beyond that must not pass for one that is done.
pub async fn find_ends(topology: &Topology, topics: &Topics) -> Result<Offsets> {
    if let Some(backfilling) = &topology.backfilling {
        return Ok(backfilling.ends.clone());
    }
    let (partitions, mut records) = (topics.partitions(), Vec::new());
    // First, since other processes may be moving on.
    for stage in topology.plan.stages.iter().filter(|stage| stage.source.written_by().is_none()) {
        records.extend(topology.group_metadata(&stage.group.id, &partitions).await?);
    }
    let ends = topology.kafka.offsets_at(&partitions, Start::Latest).await?;
    for (partition, record) in &records {
        let (end, id) = (ends[partition], &topics.0[&partition.topic].id);
        if let Some((name, position)) =
            record.sinks.iter().find(|(_, position)| position.next > end && topic_id::is_same(&position.topic_id, id))
        {
            return Err(beyond_end(&[TaskName::of(name).sink()], partition, position.next, end));
        }
    }
    Ok(ends)
}

pub fn beyond_end(sinks: &[&str], partition: &Partition, offset: i64, end: i64) -> Error {
    let options = format!("--topic {} --partition {} --to latest", partition.topic, partition.number);
    Error::halt(format_args!(
        "{partition} ends at offset {end}, but the pipeline stands at {offset}, so Kafka has lost records. Choose where to go on with {}",
        remedy(&sinks.join(" --sink "), &options),
    ))
}
