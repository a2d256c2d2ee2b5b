//! Reads a range of a topic's records, with no consumer group.

use std::sync::Arc;

use landfall_api::kafka::{Fetched, Kafka, Reader};
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, RawBatch};

/// Visits all records before `ends`, those of each partition in order.
pub async fn each_record(kafka: &dyn Kafka, ends: &Offsets, mut visit: impl FnMut(&RawBatch, u32)) -> Result<()> {
    let mut batches =
        Batches::open(kafka, &ends.keys().map(|partition| (partition.clone(), 0)).collect(), ends).await?;
    while let Some((batch, end)) = batches.next().await? {
        batch.records_in(&(0..end)).for_each(|record| visit(&batch, record));
    }
    Ok(())
}

/// What Kafka still has between two offsets of each partition.
pub struct Batches {
    reader: Option<Box<dyn Reader>>,
    /// Of the partitions that have not come to theirs.
    ends: Offsets,
}

impl Batches {
    pub async fn open(kafka: &dyn Kafka, from: &Offsets, ends: &Offsets) -> Result<Self> {
        let mut starts = kafka.offsets_at(&Vec::from_iter(from.keys().cloned()), Start::Earliest).await?;
        starts.iter_mut().for_each(|(partition, oldest)| *oldest = from[partition].max(*oldest));
        starts.retain(|partition, start| *start < ends[partition]);
        let reader = (!starts.is_empty()).then(|| kafka.read_from(&starts)).transpose()?;
        Ok(Self { reader, ends: starts.into_keys().map(|partition| (partition.clone(), ends[&partition])).collect() })
    }

    /// With the end of its partition, which it may reach beyond.
    pub async fn next(&mut self) -> Result<Option<(Arc<RawBatch>, i64)>> {
        while let Some(reader) = self.reader.as_mut().filter(|_| !self.ends.is_empty()) {
            let Fetched::Batch(batch) = reader.next().await? else {
                return Err(Error::outage("Kafka deleted old records while they were being read"));
            };
            let Some(&end) = self.ends.get(&batch.partition) else { continue };
            if batch.span.end >= end {
                self.ends.remove(&batch.partition);
            }
            return Ok(Some((batch, end)));
        }
        Ok(None)
    }
}
