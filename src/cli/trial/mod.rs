//! `landfall try`: the lines of standard input, or a topic's records, go through a run's own `Flow`, and nothing is written.

mod json;
mod tables;

use std::num::NonZeroUsize;
use std::sync::Arc;

use clap::Args;
use landfall_api::kafka::Subscription;
use landfall_api::sink::SinkPlan;
use landfall_core::clock;
use landfall_core::error::Result;
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord, Rows};
use landfall_engine::operate::sample::take;
use landfall_engine::operate::trial::{StageRun, Trial};
use landfall_engine::plan::{Plan, Work};

use self::tables::Tables;
use super::Pipeline;
use super::input::{LineOptions, Lines};
use super::peek::learn_columns;
use super::sample::{Whence, topics};

const SAMPLE: NonZeroUsize = NonZeroUsize::new(100).expect("it is not zero");

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    #[command(flatten)]
    input: LineOptions,
    /// The topic that the lines stand for, or that is sampled; by default, the spout's
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Read so many of the topic's latest records instead of standard input [default: 100]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "100")]
    #[arg(conflicts_with_all = ["key_separator", "base64"])]
    sample: Option<NonZeroUsize>,
    #[command(flatten)]
    whence: Whence,
    /// Print every row, dropped row and rejected row as a line of JSON
    #[arg(long)]
    json: bool,
    /// The most rows to show in each table; with 0, only the counts are printed
    #[arg(long, value_name = "COUNT", default_value_t = 100, conflicts_with = "json")]
    rows: usize,
}

/// Where the records come from, which says how they are named.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Lines,
    Topic,
}

pub async fn execute(Options { pipeline, input: lines, topic, sample, whence, json, rows }: Options) -> Result<()> {
    let input = if sample.is_some() || whence.is_given() { Input::Topic } else { Input::Lines };
    let mut config = pipeline.config()?;
    config.spout.is_trial = input == Input::Lines;
    let plan = config.plan().await?;
    let partition = Partition::new(topic.as_deref().unwrap_or(usual_topic(&plan.spout.subscription)), 0);
    let mut sampled = Vec::new();
    if input == Input::Topic {
        let choice = whence.choice(topics(topic.as_deref(), &plan.spout.subscription)?, sample.unwrap_or(SAMPLE));
        sampled = take(&*plan.kafka.clone()?, &choice).await?;
        learn_columns(&plan.spout, &sampled).await?;
    }
    let (mut lines, mut tables) = (Lines::of_stdin(lines), (!json).then(|| Tables::new(&plan, input, rows)));
    let (mut trial, mut sampled) = (Trial::new(&plan), sampled.into_iter());
    loop {
        let batch = match input {
            Input::Lines => Arc::new(next_batch(&mut lines, &partition)?),
            Input::Topic => sampled.next().unwrap_or_else(|| RawBatch::gap(partition.clone(), 0..0).into()),
        };
        let is_last = batch.is_empty();
        for stage_run in trial.run(batch, is_last).await? {
            match &mut tables {
                Some(tables) => tables.add(&stage_run)?,
                None => json::print(&plan, input, &stage_run)?,
            }
        }
        if is_last {
            tables.into_iter().for_each(Tables::print);
            return Ok(());
        }
    }
}

/// That of records which come from no topic.
pub fn usual_topic(spout: &Subscription) -> &str {
    match spout {
        Subscription::Topics(topics) => &topics[0],
        Subscription::Pattern(_) => "sample",
    }
}

/// A record's offset is the number of its line. The batch is empty at the end of the input.
fn next_batch(lines: &mut Lines, partition: &Partition) -> Result<RawBatch> {
    let mut batch = RawBatchBuilder::with_capacity(RawBatch::MAX_RECORDS, 0, RawBatch::FULL_BYTES);
    let (timestamp, mut records, mut bytes, mut end) = (Some(clock::now()), 0, 0, 0);
    while records < RawBatch::MAX_RECORDS
        && bytes < RawBatch::FULL_BYTES
        && let Some(line) = lines.next()?
    {
        if !line.is_empty() {
            batch.push(RawRecord { offset: line.number, timestamp, key: line.key, value: Some(line.value) });
            records += 1;
            bytes += line.key.map_or(0, <[u8]>::len) + line.value.len();
            end = line.number + 1;
        }
    }
    Ok(batch.finish(partition.clone(), 0..end))
}

/// The partition and the offset of a row's record. An aggregate's result has none.
pub type Origin<'a> = Option<(&'a Partition, i64)>;

fn origin<'a>(plan: &Plan, source: &'a RawBatch, record: u32) -> Origin<'a> {
    let (partition, offset) = source.address(record);
    plan.stateful.iter().all(|bolt| bolt.topics.results != partition.topic).then_some((partition, offset))
}

/// Rows end at a sink of the user's, or at an aggregate that has none.
pub fn is_end(plan: &Plan, node: usize) -> bool {
    match &plan.nodes[node].work {
        Work::Sink { .. } => plan.owner(node).is_none(),
        _ => plan.nodes.iter().all(|other| other.input != Some(node)),
    }
}

/// The rows of one type of record that have come to an end.
pub struct Landed<'a> {
    pub node: usize,
    pub record_type: &'a str,
    pub sink: Option<&'a dyn SinkPlan>,
    pub rows: &'a Rows,
}

pub fn landed<'a>(plan: &'a Plan, StageRun { flow, nodes }: &'a StageRun) -> impl Iterator<Item = Landed<'a>> {
    nodes.iter().filter(|&&node| is_end(plan, node)).flat_map(move |&node| {
        flow.step(node).rows.iter().zip(flow.variants()).enumerate().map(move |(place, (rows, variant))| Landed {
            node,
            record_type: variant.as_ref().map_or("", |variant| &variant.record_type),
            sink: flow.work_of(plan, place, node).sink().map(|sink| &**sink),
            rows,
        })
    })
}

pub fn preview(sink: Option<&dyn SinkPlan>, rows: &Rows) -> Result<Rows> {
    sink.map_or_else(|| Ok(rows.clone()), |sink| sink.preview(rows))
}

/// A row that went no further.
pub struct Loss<'a> {
    pub origin: Origin<'a>,
    pub component: &'a str,
    pub reason: &'a str,
}

/// The dropped and the rejected rows of a batch, each in the order of their records.
pub fn losses<'a>(plan: &'a Plan, StageRun { flow, nodes }: &'a StageRun) -> [(&'static str, Vec<Loss<'a>>); 2] {
    let (mut dropped, mut rejected) = (Vec::new(), Vec::new());
    for &index in nodes {
        let (node, account) = (&plan.nodes[index], &flow.step(index).account);
        let loss = |record: u32, reason: &'a str| Loss {
            origin: origin(plan, &flow.source, record),
            component: &node.name,
            reason,
        };
        let filtered = account.filtered.iter().zip(account.why_filtered.iter().flatten());
        dropped.extend(filtered.map(|(&record, reason)| loss(record, reason)));
        rejected.extend(account.rejected.iter().map(|reject| loss(reject.record, &reject.reason)));
    }
    dropped.sort_by_key(|loss| loss.origin);
    rejected.sort_by_key(|loss| loss.origin);
    [("dropped", dropped), ("rejected", rejected)]
}
