//! What has become of each row in a trial, for `landfall try` and `landfall test`.

use landfall_api::sink::SinkPlan;
use landfall_core::error::Result;
use landfall_core::record::{Partition, RawBatch, Rows};
use landfall_engine::operate::trial::StageRun;
use landfall_engine::plan::{Plan, Work};

/// The partition and the offset of a row's record. An aggregate's result has none.
pub type Origin<'a> = Option<(&'a Partition, i64)>;

pub fn origin<'a>(plan: &Plan, source: &'a RawBatch, record: u32) -> Origin<'a> {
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
