//! Counts each record once for each node of a stage, though a sink that catches up has it read again.

use std::collections::BTreeMap;
use std::ops::Range;

use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition, Totals};

use crate::flow::Flow;
use crate::plan::Plan;

/// `max_ratio` is judged over at least this many rows.
const RATIO_WINDOW: u64 = 100;

#[derive(Default)]
pub struct Counts {
    /// By node: the offsets counted so far, as ascending spans that do not touch.
    counted: BTreeMap<usize, BTreeMap<Partition, Vec<Range<i64>>>>,
    /// The same for what each sink's task was given. That leaves out what it had, and is read only for another sink.
    given: BTreeMap<usize, BTreeMap<Partition, Vec<Range<i64>>>>,
    /// By node.
    recent: BTreeMap<usize, Window>,
    /// By sink, for the rows that were sent to its server.
    sent: BTreeMap<usize, Window>,
}

/// The totals since `max_ratio` was last judged.
#[derive(Default)]
struct Window(Totals);

impl Counts {
    /// Each node's totals for each part of `span` that is new. It fails if one rejects more than `max_ratio`.
    pub fn add(
        &mut self,
        plan: &Plan,
        nodes: &[usize],
        flow: &Flow,
        span: Range<i64>,
    ) -> Result<Vec<(usize, Range<i64>, Totals)>> {
        let mut counts = Vec::new();
        for &node in nodes {
            let counted = self.counted.entry(node).or_default().entry(flow.source.partition.clone()).or_default();
            for span in insert(counted, span.clone()) {
                let totals = totals(plan, flow, node, &span);
                // An aggregate's late rows are no share of its results, which are far fewer than its rows.
                if plan.stateful.iter().all(|bolt| bolt.output != node) {
                    self.recent.entry(node).or_default().judge(plan, node, totals)?;
                }
                counts.push((node, span.clone(), totals));
            }
        }
        Ok(counts)
    }

    /// A sink's totals for the parts of `span` that its task has not been given before.
    pub fn add_given(&mut self, plan: &Plan, sink: usize, flow: &Flow, span: Range<i64>) -> Totals {
        let given = self.given.entry(sink).or_default().entry(flow.source.partition.clone()).or_default();
        let mut all = Totals::default();
        for span in insert(given, span) {
            all += totals(plan, flow, sink, &span);
        }
        all
    }

    /// Fails if a sink's server refuses more than `max_ratio`.
    pub fn add_sent(&mut self, plan: &Plan, sink: usize, totals: Totals) -> Result<()> {
        self.sent.entry(sink).or_default().judge(plan, sink, totals)
    }

    /// Offsets read, and offsets to read, in the partitions that have been read from.
    pub fn progress(&self, ends: &Offsets) -> (u64, u64) {
        let spans = self.counted.values().take(1).flatten().filter_map(|(partition, spans)| {
            let done: i64 = spans.iter().map(|span| span.end - span.start).sum();
            Some((done, done.max(ends.get(partition)? - spans.first()?.start)))
        });
        spans.fold((0, 0), |(done, all), (part, whole)| (done + part as u64, all + whole as u64))
    }
}

impl Window {
    fn judge(&mut self, plan: &Plan, node: usize, totals: Totals) -> Result<()> {
        let (Self(window), Some(limit)) = (self, plan.max_ratio) else { return Ok(()) };
        *window += totals;
        // The spout rejects the rows of a record one by one.
        window.read += if plan.nodes[node].input.is_none() { totals.added } else { 0 };
        if window.read < RATIO_WINDOW {
            return Ok(());
        }
        let Totals { read, rejected, .. } = std::mem::take(window);
        (rejected as f64 <= limit * read as f64).then_some(()).ok_or_else(|| {
            let name = &plan.nodes[node].name;
            Error::halt(format_args!(
                "{name} rejected {rejected} of its last {read} rows, which is more than dead_letters.max_ratio allows"
            ))
        })
    }
}

fn totals(plan: &Plan, flow: &Flow, node: usize, span: &Range<i64>) -> Totals {
    let totals = flow.totals(&[node], span);
    Totals { read: plan.nodes[node].input.map_or(totals.read, |input| flow.count(input, span)), ..totals }
}

/// Adds `span` to `known`, and returns the parts of it that were not there.
fn insert(known: &mut Vec<Range<i64>>, span: Range<i64>) -> Vec<Range<i64>> {
    if span.is_empty() {
        return Vec::new();
    }
    let touched = known.partition_point(|old| old.end < span.start)..known.partition_point(|old| old.start <= span.end);
    let (mut new, mut from, mut merged) = (Vec::new(), span.start, span.clone());
    for old in &known[touched.clone()] {
        new.push(from..old.start);
        from = old.end;
        merged = merged.start.min(old.start)..merged.end.max(old.end);
    }
    new.push(from..span.end);
    new.retain(|part| !part.is_empty());
    known.splice(touched, [merged]);
    new
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_offset_is_new_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut known, mut seen) = (Vec::new(), BTreeSet::new());
            for _ in 0..20 {
                let start = random.i64(0..60);
                let span = start..start + random.i64(0..12);
                let expected = Vec::from_iter(span.clone().filter(|&offset| seen.insert(offset)));
                assert_eq!(Vec::from_iter(insert(&mut known, span).into_iter().flatten()), expected);
                assert!(known.windows(2).all(|pair| pair[0].end < pair[1].start), "{known:?}");
            }
        }
    }
}
