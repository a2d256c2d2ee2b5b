//! Turns a batch's rejects into dead letters, so that exactly one names each sink that lacks a row.
//!
//! What the spout or a bolt rejects is one letter of the stage, for all the sinks behind it. A sink
//! for which those do not speak, because it is isolated or joined later, gets letters of its own.
//! So does each sink behind an async bolt, for what is rejected from there on.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, RawBatch, Reject, Rows};
use landfall_formats::encode::letter::{self, Envelope};

use super::change::Change;
use crate::excerpt::timestamp;
use crate::flow::Flow;
use crate::group::Committer;
use crate::plan::{Plan, Stage};

pub struct Letters<'a> {
    plan: &'a Plan,
    stage: &'a Stage,
    /// For each sink's node: from where on the stage's letters speak for it.
    shared_starts: BTreeMap<usize, Offsets>,
    /// Whether this assignment is likely to find other rejects than the one before: its checks differ, ask something outside, or
    /// follow the records.
    pub may_differ: bool,
    /// Set before any record is read.
    pub change: OnceCell<Change>,
}

/// The letters that must be committed before a sink may pass some records.
pub struct Owed {
    /// Those that its task must hand over itself.
    pub side_output: Rows,
    /// The others: the index of the task that writes one, and its record's offset.
    pub awaited: Vec<(usize, i64)>,
}

impl<'a> Letters<'a> {
    pub fn new(plan: &'a Plan, stage: &'a Stage, committer: &Committer) -> Self {
        let sinks = stage.nodes.iter().filter(|&&node| plan.schema(node).is_none());
        let shared_starts = sinks.map(|&sink| (sink, committer.shared_letters_start(&plan.nodes[sink].name))).collect();
        let may_differ = committer.has_other_checks(&stage.group)
            || plan.spout.follows_records()
            || stage.nodes.iter().any(|&node| plan.is_async(node));
        Self { plan, stage, shared_starts, may_differ, change: OnceCell::new() }
    }

    pub fn change(&self) -> &Change {
        self.change.get_or_init(Change::default)
    }

    pub fn of_stage(&self, flow: &Flow, nodes: &[usize], span: Range<i64>) -> Result<Rows> {
        let letters = flow.rejects(nodes, &span).filter_map(|(node, reject)| {
            let offset = flow.source.offsets[reject.record as usize];
            let is_behind =
                |&sink: &usize| offset >= self.shared_start(flow, sink) && self.plan.path(sink).contains(&node);
            let mut sinks = Vec::from_iter(self.shared_starts.keys().copied().filter(is_behind));
            let is_for_none = sinks.is_empty();
            sinks.retain(|&sink| self.lacks(flow, sink, node, reject));
            (is_for_none || !sinks.is_empty()).then(|| letter(self.plan, &flow.source, node, reject, sinks))
        });
        letter::rows(&flow.source, letters.collect())
    }

    /// `path` starts at the sink.
    pub fn of_sink(&self, flow: &Flow, path: &[usize], span: Range<i64>) -> Result<Rows> {
        let unshared = span.start..span.end.min(self.shared_start(flow, path[0]));
        let behind_async = self.plan.async_part(path).len();
        let (own, upstream) = path[behind_async..].split_at(usize::from(behind_async == 0));
        let rejects = flow.rejects(own, &span).chain(flow.rejects(upstream, &unshared));
        let rejects = rejects.filter(|&(node, reject)| self.lacks(flow, path[0], node, reject));
        side_output(self.plan, &flow.source, path[0], rejects)
    }

    /// `None` if nothing was rejected on the way along `path`, or the stage has no dead letters.
    pub fn owed(&self, flow: &Flow, path: &[usize], span: &Range<i64>) -> Result<Option<Owed>> {
        let (sink, mut rejects) = (path[0], flow.rejects(path, span).peekable());
        if rejects.peek().is_none() {
            return Ok(None);
        }
        let index = |name: &str| self.stage.tasks.iter().position(|task| task.name == name);
        let Some(own) = index(&TaskName::LettersOf(&self.plan.nodes[sink].name).to_string()) else { return Ok(None) };
        let (shared, shared_start) = (index(DEAD_LETTERS), self.shared_start(flow, sink));
        let (behind_async, mut handed_over, mut awaited) = (self.plan.async_part(path), Vec::new(), Vec::new());
        for (node, reject) in rejects.filter(|&(node, reject)| self.lacks(flow, sink, node, reject)) {
            let offset = flow.source.offsets[reject.record as usize];
            let task = shared.filter(|_| node != sink && offset >= shared_start).unwrap_or(own);
            if behind_async.contains(&node)
                || self.change().had_passed(&self.stage.tasks[task].name, &flow.source.partition, offset)
            {
                handed_over.push((node, reject));
            } else {
                awaited.push((task, offset));
            }
        }
        Ok(Some(Owed { side_output: side_output(self.plan, &flow.source, sink, handed_over.into_iter())?, awaited }))
    }

    /// Not if earlier checks have given the sink the row, or a letter about it.
    fn lacks(&self, flow: &Flow, sink: usize, node: usize, reject: &Reject) -> bool {
        let (source, change) = (&flow.source, self.change());
        !change.is_done(&self.plan.nodes[sink].name, &source.partition, source.offsets[reject.record as usize])
            && !change.lettered().covers(self.plan, sink, source, node, reject)
    }

    fn shared_start(&self, flow: &Flow, sink: usize) -> i64 {
        self.shared_starts[&sink].get(&flow.source.partition).copied().unwrap_or(i64::MAX)
    }
}

/// Letters for `sink` alone, such as its task hands over itself. Each reject comes with its node.
pub fn side_output<'a>(
    plan: &Plan,
    source: &Arc<RawBatch>,
    sink: usize,
    rejects: impl Iterator<Item = (usize, &'a Reject)>,
) -> Result<Rows> {
    letter::rows(source, rejects.map(|(node, reject)| letter(plan, source, node, reject, [sink])).collect())
}

/// What stops a run at a [barrier](Flow::barrier).
pub fn barred(source: &RawBatch, reject: &Reject) -> Error {
    let (partition, offset) = source.address(reject.record);
    Error::halt(format_args!("spout stops at offset {offset} of {partition}: {}", reject.reason))
}

/// What stops a run that has no dead letters.
pub fn missing(plan: &Plan, source: &RawBatch, node: usize, reject: &Reject) -> Error {
    let (partition, offset) = source.address(reject.record);
    Error::halt(format_args!(
        "{} rejects the record at offset {offset} of {partition}: {}. Add a [dead_letters] section to set such records aside and go on",
        plan.nodes[node].name, reject.reason,
    ))
}

fn letter(
    plan: &Plan,
    source: &RawBatch,
    node: usize,
    reject: &Reject,
    sinks: impl IntoIterator<Item = usize>,
) -> (u32, Envelope) {
    let record = reject.record as usize;
    let (partition, offset) = source.address(reject.record);
    // A replayed row may now be rejected before its record is split. The letter is still about that row alone.
    let mut parts = source.originals.get(record).map(|original| original.parts.clone()).unwrap_or_default();
    parts.extend(plan.parts(node, &reject.parts));
    let envelope = Envelope {
        landfall: letter::FORMAT,
        pipeline: plan.name.clone(),
        topic: partition.topic.to_string(),
        partition: partition.number,
        offset,
        timestamp: timestamp(source, reject.record),
        component: plan.nodes[node].name.clone(),
        sinks: sinks.into_iter().map(|sink| plan.nodes[sink].name.clone()).collect(),
        parts,
        reason: reject.reason.clone(),
    };
    (reject.record, envelope)
}
