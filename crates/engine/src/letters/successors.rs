//! Finds the rows that later records have replaced, by reading on from the letters' records.
//!
//! The sink cannot tell: its timestamps say when a row was written, and a letter's row never was.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use arrow::array::{Array, AsArray};
use landfall_api::kafka::{Kafka, Subscription};
use landfall_api::offset_metadata::{GroupMetadata, Stop};
use landfall_api::sink::SinkPlan;
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition, Rows};
use landfall_state::unwrap_records;

use crate::flow::Flow;
use crate::flow::replaced_rows::Replaced;
use crate::lettered::{RecordId, RowId, row_id};
use crate::plan::{Plan, cut};
use crate::topics::batches::Batches;
use crate::topology::Topology;

/// A running pipeline reserves its timestamps a little ahead of the clock. More than this is a clock that is wrong.
const LONGEST_WAIT: i64 = 3000;

/// Whether a row replaces the earlier ones with its key. In a topic, it does so only by compaction.
pub async fn replace_rows(sink: &dyn SinkPlan, kafka: &dyn Kafka) -> Result<bool> {
    match (sink.key_column(), sink.topic()) {
        _ if sink.primary_key().is_some() => Ok(true),
        (Some(_), Some(topic)) => {
            Ok(kafka.cleanup_policy(topic).await?.is_some_and(|policy| policy.contains("compact")))
        }
        (key_column, _) => Ok(key_column.is_some()),
    }
}

/// `letters` are the records that wait for the node `sink`.
pub async fn find(topology: &Topology, sink: usize, letters: &BTreeSet<RecordId>) -> Result<Replaced> {
    let (plan, kafka) = (&topology.plan, &*topology.kafka);
    let from = starts(topology, sink, letters).await?;
    let partitions = Vec::from_iter(from.keys().cloned());
    let mut replaced = Replaced { as_of: clock::now(), ..Replaced::default() };
    if partitions.is_empty() {
        return Ok(replaced);
    }
    let records = topology.group_metadata(&cut::live_group(plan, sink).id, &partitions).await?;
    refuse_stopped_tables(&plan.nodes[sink].name, &records, letters)?;
    replaced.as_of = records.values().map(|record| record.stamp + 1).fold(replaced.as_of, i64::max);
    let ahead = (replaced.as_of + 1 - clock::now()).clamp(0, LONGEST_WAIT);
    tokio::time::sleep(Duration::from_millis(ahead as u64)).await;

    tracing::info!("looking for later records with the keys of the letters for `{}`", plan.nodes[sink].name);
    let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
    let (mut batches, mut is_unfenced) = (Batches::open(kafka, &from, &ends).await?, false);
    // By key, the letters' rows that are the last so far in their partitions, since only that orders records.
    let (nodes, mut last) = (plan.paths([sink].into_iter()), HashMap::<Vec<u8>, Vec<(RowId, Vec<String>)>>::new());
    while let Some((mut batch, end)) = batches.next().await? {
        if let Some(bolt) = plan.feeder(sink) {
            batch = unwrap_records(&bolt.topics.state, batch)?;
        }
        let flow = Flow::history(plan, &nodes, batch).await?;
        is_unfenced |= follow_changes(plan, &flow, sink, end, letters, &mut replaced)?;
        let of_types = Vec::from_iter(flow.step(sink).rows.iter().map(|rows| rows.within(&(0..end))));
        let mut in_order = Vec::new();
        for (place, rows) in of_types.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let Some(sink) = flow.work_of(plan, place, sink).sink() else { continue };
            let Some(key_column) = sink.key_column().filter(|_| sink.primary_key().is_none()) else { continue };
            let keys = rows.columns.column(key_column).as_binary::<i32>();
            in_order.extend(
                (0..rows.len()).filter(|&row| keys.is_valid(row)).map(|row| (rows, row, keys, sink.partial_columns())),
            );
        }
        in_order.sort_by_key(|&(rows, row, ..)| rows.origin(row));
        for (rows, row, keys, partial) in in_order {
            let record = RecordId::of(&rows.source, rows.origin(row));
            if let Some(earlier) = last.get_mut(keys.value(row)) {
                // Of partial rows, one stays for as long as a later record could replace another of its values.
                let set = set_columns(rows, row, partial.clone());
                earlier.retain_mut(|(id, unreplaced)| {
                    if id.0.partition != record.partition {
                        return true;
                    }
                    let overwritten = unreplaced.extract_if(.., |name| set.contains(name));
                    replaced.values.extend(overwritten.map(|name| (id.clone(), name)));
                    if unreplaced.is_empty() {
                        replaced.rows.insert(id.clone());
                    }
                    !unreplaced.is_empty()
                });
            }
            if letters.contains(&record) {
                last.entry(keys.value(row).to_vec())
                    .or_default()
                    .push((row_id(rows, row), set_columns(rows, row, partial)));
                replaced.found.insert(record);
            }
        }
    }
    replaced.alone_since = (is_unfenced && replaced.outdated.has_standing()).then_some(ends);
    Ok(replaced)
}

/// The changes after a truncate would be lost when their table is emptied.
fn refuse_stopped_tables(sink: &str, records: &GroupMetadata, letters: &BTreeSet<RecordId>) -> Result<()> {
    for (partition, record) in records {
        for stop in record.stops.get(sink).into_iter().flatten() {
            if let Stop::Truncated { table, offset, .. } = stop
                && letters.iter().any(|letter| letter.partition == *partition && letter.offset > *offset)
            {
                return Err(Error::setup(format_args!(
                    "the table {table} has stopped in `{sink}` at a truncate. Empty it unless you want to keep its rows, \
                     and run `landfall offsets resume FILE... --sink {sink} --table {table}` first"
                )));
            }
        }
    }
    Ok(())
}

/// For the tables that the node `sink` mirrors. Returns whether any of those has no timestamps.
fn follow_changes(
    plan: &Plan,
    flow: &Flow,
    sink: usize,
    end: i64,
    letters: &BTreeSet<RecordId>,
    replaced: &mut Replaced,
) -> Result<bool> {
    let (step, mut start, mut is_unfenced) = (flow.step(sink), 0, false);
    let truncates = step.truncates.iter().map(|&(record, place)| (flow.source.offsets[record as usize], Some(place)));
    for (stop, truncated) in truncates.filter(|&(offset, _)| offset < end).chain([(end, None)]) {
        for (place, rows) in step.rows.iter().enumerate() {
            let Some(sink) = flow.work_of(plan, place, sink).sink() else { continue };
            is_unfenced |= sink.primary_key().is_some() && !sink.is_fenced_by_time();
            replaced.outdated.follow(&**sink, flow.record_type(place), &rows.within(&(start..stop)), letters)?;
        }
        if let Some(place) = truncated {
            replaced.outdated.truncate(&flow.source.partition, flow.record_type(place));
        }
        start = stop;
    }
    Ok(is_unfenced)
}

/// The names of those in which the row has a value.
fn set_columns(rows: &Rows, row: usize, columns: Range<usize>) -> Vec<String> {
    let set = columns.filter(|&column| rows.columns.column(column).is_valid(row));
    set.map(|column| rows.columns.schema_ref().field(column).name().clone()).collect()
}

/// Where the first of the records lies in each partition that feeds the sink.
async fn starts(topology: &Topology, sink: usize, letters: &BTreeSet<RecordId>) -> Result<Offsets> {
    let mut first = Offsets::new();
    for record in letters.iter().rev() {
        first.insert(record.partition.clone(), record.offset);
    }
    let feeder = topology.plan.feeder(sink);
    let topics = match feeder {
        Some(bolt) => BTreeSet::from([bolt.topics.results.to_string()]),
        None => first.keys().map(|partition| partition.topic.to_string()).collect(),
    };
    // A `dedupe` passes on records that have their own offsets.
    let anywhere = feeder.is_some_and(|bolt| bolt.topics.state.is_dedupe()).then_some(0);
    let start = |partition: Partition| Some((first.get(&partition).copied().or(anywhere)?, partition));
    let partitions = topology.kafka.topics(&Subscription::Topics(Vec::from_iter(topics))).await?.partitions();
    Ok(partitions.into_iter().filter_map(start).map(|(offset, partition)| (partition, offset)).collect())
}
