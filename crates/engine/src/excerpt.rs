//! Some of a topic's records: those of a range of time, and those picked from a batch.

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use chrono::{DateTime, SecondsFormat};
use landfall_core::config::Start;
use landfall_core::record::{RawBatch, RawBatchBuilder, RawRecord};
use serde::{Deserialize, Serialize};

/// Of Kafka's timestamps, in Unix milliseconds. `until` lies outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    pub from: i64,
    pub until: i64,
}

impl TimeRange {
    pub const ALL: Self = Self { from: i64::MIN, until: i64::MAX };

    /// A record without a timestamp is older than any other.
    pub fn contains(&self, timestamp: Option<i64>) -> bool {
        (self.from..self.until).contains(&timestamp.unwrap_or(i64::MIN))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.from < other.until && other.from < self.until
    }

    /// No record of the range lies before this.
    pub fn start(&self) -> Start {
        point(self.from)
    }

    /// Records of the range lie beyond this only if they came out of order.
    pub fn end(&self) -> Start {
        point(self.until)
    }
}

fn point(millis: i64) -> Start {
    DateTime::from_timestamp_millis(millis)
        .map_or(if millis < 0 { Start::Earliest } else { Start::Latest }, Start::Time)
}

impl fmt::Display for TimeRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "from {} until {}", spell_time(self.from), spell_time(self.until))
    }
}

pub fn spell_time(millis: i64) -> String {
    match point(millis) {
        Start::Time(time) => time.to_rfc3339_opts(SecondsFormat::AutoSi, true),
        bound => bound.to_string(),
    }
}

pub fn timestamp(batch: &RawBatch, record: u32) -> Option<i64> {
    batch.timestamps.is_valid(record as usize).then(|| batch.timestamps.value(record as usize))
}

/// The records to `keep` of a batch as Kafka gave it. It accounts for the same offsets, as if the others were compacted away.
pub fn pick(batch: &Arc<RawBatch>, mut keep: impl FnMut(u32) -> bool) -> Arc<RawBatch> {
    let kept = Vec::from_iter((0..batch.len() as u32).filter(|&record| keep(record)));
    if kept.len() == batch.len() {
        return batch.clone();
    }
    let mut picked = RawBatchBuilder::default();
    for record in kept {
        let (offset, timestamp) = (batch.offsets[record as usize], timestamp(batch, record));
        picked.push(RawRecord { offset, timestamp, key: batch.key(record), value: batch.value(record) });
        batch.headers(record).for_each(|header| picked.push_header(header.name, header.value));
    }
    Arc::new(picked.finish(batch.partition.clone(), batch.span.clone()))
}
