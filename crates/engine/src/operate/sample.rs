//! Reads a few records of a topic, with no consumer group and no effect.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use landfall_api::kafka::{Kafka, Subscription};
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Offsets, Partition, RawBatch};

use crate::excerpt::{pick, timestamp};
use crate::topics::batches::Batches;

/// Without `from` or `offset`, the latest records.
pub struct Choice {
    pub topics: Subscription,
    pub partition: Option<i32>,
    pub from: Option<Start>,
    pub offset: Option<i64>,
    /// The latest records that have this key, however far back they lie.
    pub key: Option<Vec<u8>>,
    pub count: usize,
}

/// The earliest first. No batch is empty.
pub async fn take(kafka: &dyn Kafka, choice: &Choice) -> Result<Vec<Arc<RawBatch>>> {
    let bounds = bounds(kafka, choice).await?;
    let is_latest = choice.key.is_some() || (choice.from.is_none() && choice.offset.is_none());
    // Offsets may have no records, after transactions or compaction, so it looks further until it has enough.
    let mut width = if choice.key.is_some() { i64::MAX } else { i64::try_from(choice.count).unwrap_or(i64::MAX) };
    let (mut found, mut open) = (BTreeMap::new(), Vec::from_iter(bounds.keys()));
    while !open.is_empty() {
        let span = |all: &Range<i64>| match is_latest {
            true => all.start.max(all.end.saturating_sub(width))..all.end,
            false => all.start..all.end.min(all.start.saturating_add(width)),
        };
        let spans = BTreeMap::from_iter(open.iter().map(|&partition| (partition.clone(), span(&bounds[partition]))));
        found.extend(read(kafka, choice, &spans, is_latest).await?);
        let count = |partition| {
            found.get(partition).into_iter().flatten().map(|batch: &Arc<RawBatch>| batch.len()).sum::<usize>()
        };
        open.retain(|&partition| spans[partition] != bounds[partition] && count(partition) < choice.count);
        width = width.saturating_mul(8);
    }
    let batches = Vec::from_iter(found.into_values().flatten());
    let order = in_order(&batches);
    let skipped = if is_latest { order.len().saturating_sub(choice.count) } else { 0 };
    let runs = order[skipped..][..choice.count.min(order.len())].chunk_by(|one, next| one.0 == next.0);
    Ok(runs.map(|run| pick(&batches[run[0].0], |record| (run[0].1..=run[run.len() - 1].1).contains(&record))).collect())
}

/// Each record's batch and index, by time. Those of one partition keep their order.
fn in_order(batches: &[Arc<RawBatch>]) -> Vec<(usize, u32)> {
    let (mut latest, mut records) = (BTreeMap::new(), Vec::new());
    for (index, batch) in batches.iter().enumerate() {
        let latest = latest.entry(&batch.partition).or_insert(None);
        for record in 0..batch.len() as u32 {
            *latest = timestamp(batch, record).max(*latest);
            records.push((*latest, index, record));
        }
    }
    records.sort_unstable();
    records.into_iter().map(|(_, index, record)| (index, record)).collect()
}

async fn bounds(kafka: &dyn Kafka, choice: &Choice) -> Result<BTreeMap<Partition, Range<i64>>> {
    let topics = kafka.topics(&choice.topics).await.at("kafka.brokers")?;
    if let Subscription::Topics(names) = &choice.topics
        && let Some(missing) = names.iter().find(|name| !topics.0.contains_key(name.as_str()))
    {
        return Err(Error::setup(format_args!("Kafka has no topic `{missing}`")));
    } else if topics.0.is_empty() {
        return Err(Error::setup(format_args!("Kafka has no {}", choice.topics)));
    }
    let mut partitions = topics.partitions();
    if let Some(number) = choice.partition {
        let last = partitions.iter().map(|partition| partition.number).max().unwrap_or(0);
        partitions.retain(|partition| partition.number == number);
        if partitions.is_empty() {
            return Err(Error::setup(format_args!(
                "--partition: there is no partition {number}; they run from 0 to {last}"
            )));
        }
    }
    let mut starts = kafka.offsets_at(&partitions, choice.from.unwrap_or(Start::Earliest)).await?;
    let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
    if let Some(offset) = choice.offset {
        let [partition] = partitions.as_slice() else {
            let flag = if topics.0.len() > 1 { "--topic and --partition" } else { "--partition" };
            return Err(Error::setup(format_args!("--offset: each partition has its own; name one with {flag}")));
        };
        let (oldest, end) = (starts[partition], ends[partition]);
        if !(oldest..end).contains(&offset) {
            let held = if oldest < end { format!("those from {oldest} to {}", end - 1) } else { "none".to_owned() };
            return Err(Error::setup(format_args!("--offset: {partition} has no offset {offset}; Kafka has {held}")));
        }
        starts.insert(partition.clone(), offset);
    }
    Ok(starts.into_iter().map(|(partition, start)| (partition.clone(), start..ends[&partition])).collect())
}

async fn read(
    kafka: &dyn Kafka,
    Choice { from: since, key, count, .. }: &Choice,
    spans: &BTreeMap<Partition, Range<i64>>,
    is_latest: bool,
) -> Result<BTreeMap<Partition, VecDeque<Arc<RawBatch>>>> {
    let from: Offsets = spans.iter().map(|(partition, span)| (partition.clone(), span.start)).collect();
    let ends: Offsets = spans.iter().map(|(partition, span)| (partition.clone(), span.end)).collect();
    let (mut batches, mut found) = (Batches::open(kafka, &from, &ends).await?, BTreeMap::<_, VecDeque<_>>::new());
    while let Some((batch, _)) = batches.next().await? {
        let within = batch.records_in(&spans[&batch.partition]);
        let has_key = |record| key.as_deref().is_none_or(|key| batch.key(record) == Some(key));
        // Kafka's search by time also stops at a transaction's marker, which may be younger than the records after it.
        let is_in_time = |record| match since {
            Some(Start::Time(time)) => timestamp(&batch, record) >= Some(time.timestamp_millis()),
            _ => true,
        };
        let batch = pick(&batch, |record| within.contains(&record) && has_key(record) && is_in_time(record));
        let own = found.entry(batch.partition.clone()).or_default();
        own.extend((!batch.is_empty()).then_some(batch));
        while is_latest && own.iter().skip(1).map(|batch| batch.len()).sum::<usize>() >= (*count).max(1) {
            own.pop_front();
        }
    }
    Ok(found)
}
