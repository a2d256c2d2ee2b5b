//! `landfall try`: the lines of standard input, or a topic's records, go through a run's own `Flow`, and nothing is written.

mod json;
mod tables;

use std::num::NonZeroUsize;
use std::sync::Arc;

use clap::Args;
use landfall_api::kafka::Subscription;
use landfall_core::clock;
use landfall_core::error::Result;
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord};
use landfall_engine::operate::sample::take;
use landfall_engine::operate::trial::Trial;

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
    let (timestamp, mut end) = (Some(clock::now()), 0);
    while !batch.is_full()
        && let Some(line) = lines.next()?
    {
        if !line.is_empty() {
            batch.push(RawRecord { offset: line.number, timestamp, key: line.key, value: Some(line.value) });
            end = line.number + 1;
        }
    }
    Ok(batch.finish(partition.clone(), 0..end))
}
