//! Follows single records through the pipeline as it is now, and finds what its sinks and dead letters say of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::{Position, RawBatch};
use landfall_state::unwrap_records;

use super::filed::{self, Filed, FiledLetter};
use super::journal::{self, Backfill};
use super::offsets::{SinkOffset, StoredOffsets};
use super::trial::{StageRun, stage_run};
use crate::excerpt::{TimeRange, pick, timestamp};
use crate::lettered::RecordId;
use crate::plan::Stateful;
use crate::topics::batches::Batches;
use crate::topology::Topology;

/// How far a record's timestamp may be ahead of the clock of the process that has read it.
const CLOCK_SKEW_MILLIS: i64 = 3_600_000;

pub struct Tracer<'a> {
    topology: &'a Topology,
    offsets: Vec<SinkOffset>,
    backfills: Vec<Backfill>,
    filed: Filed,
}

/// Where a sink stands, seen from one record.
pub enum Standing {
    Passed,
    /// With its next offset, if it has a position.
    Behind(Option<i64>),
    /// It began at this later offset.
    BeganAt(i64),
    /// `offsets set` put it at this later offset, and it does not remember where it had been.
    MovedTo(i64),
}

impl<'a> Tracer<'a> {
    /// Each batch is one record.
    pub async fn new(topology: &'a Topology, records: &[Arc<RawBatch>]) -> Result<Self> {
        let plan = &topology.plan;
        topology.recall_columns().await?;
        let offsets = StoredOffsets::take(topology).await?.sink_offsets().await?;
        let backfills = journal::read(&*topology.kafka, &plan.name).await?;
        let records = BTreeSet::from_iter(records.iter().map(|record| RecordId::of(record, 0)));
        let finding = async {
            let mut sinks = BTreeMap::new();
            for sink in plan.sinks() {
                sinks.insert(sink, filed::replayed(topology, sink).await?);
            }
            filed::find(topology, &sinks, &backfills, |record| records.contains(record)).await
        };
        // A trace is most wanted while something is down.
        let filed = finding.await.inspect_err(|error| tracing::warn!("cannot look for dead letters: {error}"));
        Ok(Self { topology, offsets, backfills, filed: filed.unwrap_or_default() })
    }

    /// From the spout, and then from each `dedupe` that has judged the record. An aggregate's results are no record's own.
    pub async fn follow(&self, record: &Arc<RawBatch>) -> Result<Vec<StageRun>> {
        let plan = &self.topology.plan;
        let mut runs = vec![stage_run(plan, None, record.clone()).await?];
        for bolt in plan.stateful.iter().filter(|bolt| bolt.topics.state.is_dedupe()) {
            let run = runs.iter().find(|run| run.nodes.contains(&bolt.repartition));
            if run.is_some_and(|run| run.flow.count(bolt.repartition, &(0..i64::MAX)) > 0)
                && let Some(result) = self.result_of(bolt, record).await?
            {
                runs.push(stage_run(plan, Some(bolt), result).await?);
            }
        }
        Ok(runs)
    }

    async fn result_of(&self, bolt: &Stateful, record: &RawBatch) -> Result<Option<Arc<RawBatch>>> {
        let (kafka, state) = (&*self.topology.kafka, &bolt.topics.state);
        let partitions = kafka.partitions_of(&bolt.topics.results).await?;
        if partitions.is_empty() {
            return Ok(None);
        }
        let from = timestamp(record, 0).map_or(i64::MIN, |time| time.min(clock::now()) - CLOCK_SKEW_MILLIS);
        let from = kafka.offsets_at(&partitions, TimeRange { from, ..TimeRange::ALL }.start()).await?;
        let mut batches = Batches::open(kafka, &from, &kafka.offsets_at(&partitions, Start::Latest).await?).await?;
        while let Some((batch, _)) = batches.next().await? {
            let results = unwrap_records(state, batch.clone())?;
            if let Some(found) = (0..results.len() as u32).find(|&result| results.address(result) == record.address(0))
            {
                return unwrap_records(state, pick(&batch, |result| result == found)).map(Some);
            }
        }
        Ok(None)
    }

    /// `source` is the one record of a run that reaches the sink.
    pub fn standing(&self, sink: usize, source: &RawBatch) -> Standing {
        let (name, offset) = (&self.topology.plan.nodes[sink].name, source.offsets[0]);
        let own = self.offsets.iter().find(|own| own.sink == *name && own.partition == source.partition);
        match own.and_then(|own| own.position.as_ref()) {
            None => Standing::Behind(None),
            Some(&Position { next, .. }) if offset >= next => Standing::Behind(Some(next)),
            Some(&Position { start, .. }) if offset >= start => Standing::Passed,
            Some(&Position { start, totals, .. }) if totals.skipped + totals.repeated > 0 => Standing::MovedTo(start),
            Some(&Position { start, .. }) => Standing::BeganAt(start),
        }
    }

    pub fn letters(&self, sink: usize, record: &RawBatch) -> Vec<&FiledLetter> {
        let record = RecordId::of(record, 0);
        let letters = self.filed.letters.iter();
        letters.filter(|letter| letter.sink == sink && RecordId::in_letter(&letter.envelope) == record).collect()
    }

    /// Whether the latest letters are in an open file, which cannot be read.
    pub fn has_unread_letters(&self) -> bool {
        self.filed.has_unread
    }

    pub fn backfills(&self, sink: usize, record: &RawBatch) -> Vec<&Backfill> {
        let own = self.backfills.iter().filter(|backfill| backfill.request.sink == self.topology.plan.nodes[sink].name);
        own.filter(|backfill| backfill.covers(&record.partition, record.offsets[0], timestamp(record, 0))).collect()
    }
}
