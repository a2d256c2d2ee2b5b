//! A whole pipeline in memory, with no topic between its stages.

use std::sync::Arc;

use landfall_core::error::{Locate, Result};
use landfall_core::record::RawBatch;
use landfall_state::InMemory;

use crate::flow::Flow;
use crate::letters::rejects::barred;
use crate::plan::{Plan, Stateful};

pub struct Trial<'a> {
    plan: &'a Plan,

    /// By stateful bolt.
    states: Vec<InMemory>,
}

/// A batch's way from the spout, or from a stateful bolt, to the sinks.
pub struct StageRun {
    pub flow: Flow,
    /// Those that it is the first to run, ascending.
    pub nodes: Vec<usize>,
}

impl<'a> Trial<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, states: plan.stateful.iter().map(|bolt| InMemory::new(bolt.topics.clone())).collect() }
    }

    /// With the last batch, totals are passed on and all windows close.
    pub async fn run(&mut self, batch: Arc<RawBatch>, is_last: bool) -> Result<Vec<StageRun>> {
        let plan = self.plan;
        let mut stage_runs = vec![stage_run(plan, None, batch).await?];
        if let Some(reject) = stage_runs[0].flow.barrier(&(0..i64::MAX)) {
            return Err(barred(&stage_runs[0].flow.source, reject));
        }
        for (bolt, state) in plan.stateful.iter().zip(&mut self.states) {
            let Some(StageRun { flow, .. }) =
                stage_runs.iter().find(|stage_run| stage_run.nodes.contains(&bolt.repartition))
            else {
                continue;
            };
            if let Some((node, time)) = &bolt.event_time {
                state.observe_time(time, &flow.step(*node).rows[0]).at(bolt.key())?;
            }
            let results = state.write(&flow.step(bolt.repartition).rows[0], is_last).at(bolt.key())?;
            stage_runs.push(stage_run(plan, Some(bolt), results).await?);
        }
        Ok(stage_runs)
    }
}

pub(super) async fn stage_run(plan: &Plan, feeder: Option<&Stateful>, batch: Arc<RawBatch>) -> Result<StageRun> {
    let ends = plan.sinks_fed_by(feeder).into_iter().chain(feeder.map(|bolt| bolt.output));
    let mut nodes = plan.paths(ends);
    let flow = Flow::trial(plan, &nodes, batch).await?;
    nodes.retain(|&node| feeder.is_none_or(|bolt| node >= bolt.output));
    Ok(StageRun { flow, nodes })
}
