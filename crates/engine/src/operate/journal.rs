//! A pipeline's backfills, in a topic of their own. An entry is written when one begins, and again when it is finished.
//!
//! Of two that begin for one request, the first in the topic wins. So commands that race each other run the same backfill.

use landfall_api::kafka::Kafka;
use landfall_api::sink::Identity;
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Offsets, Partition};
use landfall_state::{ChangelogReader, settled_ends};
use serde::{Deserialize, Serialize};

use crate::excerpt::TimeRange;
use crate::topics::own::{KEPT_FOR_EVER, OwnTopic};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub sink: String,
    pub range: TimeRange,
    /// SQL that chooses among the sink's rows.
    pub condition: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backfill {
    pub(super) landfall: u32,
    /// Names its consumer group and its stores.
    pub id: u32,
    pub request: Request,
    /// How many were finished for the same request before it.
    pub round: usize,
    /// They are fixed at the beginning, since the pipeline itself lands what comes later.
    pub ends: Offsets,
    /// How far the sink's replay had then come among the dead letters.
    pub replayed: Offsets,
    pub begun_at: i64,
    pub is_finished: bool,
}

impl Backfill {
    /// What it calls a pipeline's name or group.
    pub fn name_for(&self, live: &str) -> String {
        Identity::backfill_of(live, self.id)
    }

    pub fn covers(&self, partition: &Partition, offset: i64, timestamp: Option<i64>) -> bool {
        self.request.range.contains(timestamp) && self.ends.get(partition).is_some_and(|&end| offset < end)
    }
}

fn topic(pipeline: &str) -> OwnTopic {
    OwnTopic::new(pipeline, "backfills", KEPT_FOR_EVER)
}

/// The oldest first.
pub async fn read(kafka: &dyn Kafka, pipeline: &str) -> Result<Vec<Backfill>> {
    let (topic, mut backfills) = (topic(pipeline), Vec::new());
    let reading = async {
        match kafka.has_topic(topic.name()).await {
            Ok(true) => {}
            // A pipeline that is never backfilled needs no right to this topic.
            Err(error) if !error.to_string().to_lowercase().contains("authoriz") => return Err(error),
            _ => return Ok(()),
        }
        let partitions = [topic.partition.clone()];
        let ends = settled_ends(kafka, &partitions).await?;
        let mut reader = ChangelogReader::open(kafka, &partitions).await?;
        while let Some(batch) = reader.next(&ends).await? {
            for json in batch.values.iter().flatten() {
                enter(&mut backfills, parse_versioned(json, FORMAT)?);
            }
        }
        Ok(())
    };
    reading.await.at(format_args!("the backfills in the topic {}", topic.name()))?;
    Ok(backfills)
}

fn enter(backfills: &mut Vec<Backfill>, entry: Backfill) {
    match backfills.iter_mut().find(|known| known.request == entry.request && known.round == entry.round) {
        Some(known) => known.is_finished |= entry.is_finished && entry.id == known.id,
        None => backfills.push(entry),
    }
}

pub async fn write(kafka: &dyn Kafka, pipeline: &str, entry: &Backfill) -> Result<()> {
    let topic = topic(pipeline);
    topic.append(kafka, &to_json(entry)?).await.at(format_args!("the backfills in the topic {}", topic.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_the_first_to_begin_wins() {
        let lines = Vec::from_iter(include_str!("../../../../tests/data/formats/2/backfills.jsonl").lines());
        let [begun, finished] = [0, 1].map(|line| parse_versioned::<Backfill>(lines[line].as_bytes(), FORMAT).unwrap());
        assert_eq!([to_json(&begun).unwrap(), to_json(&finished).unwrap()], lines[..]);
        let mut backfills = Vec::new();
        enter(&mut backfills, begun.clone());
        enter(&mut backfills, Backfill { id: begun.id ^ 1, ..finished.clone() });
        assert_eq!((backfills.len(), backfills[0].id, backfills[0].is_finished), (1, begun.id, false));
        enter(&mut backfills, finished);
        enter(&mut backfills, Backfill { round: 1, ..begun });
        assert_eq!(Vec::from_iter(backfills.iter().map(|backfill| backfill.is_finished)), [true, false]);
    }
}
