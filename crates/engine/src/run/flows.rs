//! Runs the dispatcher's batches through the flow. Where the columns follow the records, a topic that does not fit the
//! pipeline is set aside, so that the others go on.

use std::sync::Arc;

use landfall_api::kafka::Producer;
use landfall_core::error::{Error, Kind, Result};
use landfall_core::record::{Offsets, RawBatch};
use landfall_formats::decode::Guesses;

use super::assignment::Assignment;
use super::backoff::persist;
use crate::excerpt::timestamp;
use crate::flow::{Flow, Omissions};
use crate::topology::read_ahead;

pub struct Flows<'a> {
    assignment: &'a Assignment<'a>,

    /// Of guessed columns.
    proposer: Option<Box<dyn Producer>>,
    /// How far the spout has been shown the records that preceded truncates.
    shown: Offsets,
}

impl<'a> Flows<'a> {
    pub fn new(assignment: &'a Assignment<'a>) -> Self {
        Self { assignment, proposer: None, shown: Offsets::new() }
    }

    /// `None` if the batch's topic has been set aside.
    pub async fn run(&mut self, batch: &Arc<RawBatch>, omissions: Omissions) -> Result<Option<Flow>> {
        let (Assignment { run, stage, .. }, topic) = (self.assignment, &batch.partition.topic);
        let mut outcome = self.run_agreed(batch, &omissions).await;
        if !run.topology.plan.spout.follows_records() {
            return outcome.map(Some);
        }
        // A truncate is ignored if its table has had no rows, and those may be in a partition that is further behind.
        if let Some(record) = outcome.as_ref().ok().and_then(Flow::needs_history).filter(|_| batch.originals.is_empty())
        {
            let place = (&batch.partition, timestamp(batch, record));
            let learning =
                async || read_ahead::learn_history(&run.topology, &stage.group.id, place, &mut self.shown).await;
            persist(&run.kafka_meter, learning).await?;
            outcome = self.run_agreed(batch, &omissions).await;
        }
        let does_not_fit = |error: &Error| error.kind() == Kind::Setup;
        if outcome.as_ref().is_err_and(does_not_fit) {
            // The field that it lacks may only be a rare one.
            read_ahead::learn(&run.topology, batch.originals.first().map_or(topic, |letter| &letter.partition.topic))
                .await?;
            outcome = self.run_agreed(batch, &omissions).await;
        }
        match outcome {
            Err(error) if does_not_fit(&error) => self.assignment.set_aside(topic, error).map(|()| None),
            outcome => outcome.inspect(|_| run.meter("spout").part(topic).recovered()).map(Some),
        }
    }

    /// With no column that was guessed and is not agreed.
    async fn run_agreed(&mut self, batch: &Arc<RawBatch>, omissions: &Omissions) -> Result<Flow> {
        let Assignment { run, stage, partitions, .. } = self.assignment;
        let plan = &run.topology.plan;
        loop {
            let revisions = plan.spout.guesses().map(Guesses::revisions);
            let running = async || Flow::run(plan, stage, batch.clone(), omissions.clone()).await;
            let flow = persist(run.meter("spout"), running).await?;
            let (Some(guesses), mut is_stale) = (plan.spout.guesses(), false) else { return Ok(flow) };
            for variant in flow.variants().iter().flatten() {
                let proposer = (&mut self.proposer, &partitions[0]);
                is_stale |= plan.guessed.settle(&*run.kafka, guesses, &variant.topic, proposer).await?;
            }
            // Another worker may have come to an agreement meanwhile.
            if !is_stale && revisions == Some(guesses.revisions()) {
                return Ok(flow);
            }
        }
    }
}
