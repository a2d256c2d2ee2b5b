//! Tells each bolt which of its fields are read after it, so that `split` and `explode` copy no others.

use landfall_core::record::Reads;

use super::graph::{Plan, Work};

pub fn prune(plan: &mut Plan) {
    let mut read_after = vec![Reads::NONE; plan.nodes.len()];
    for (node, time) in plan.stateful.iter().filter_map(|bolt| bolt.event_time.as_ref()) {
        read_after[*node].add(&time.reads());
    }
    // Each node comes after its input.
    for (index, node) in plan.nodes.iter_mut().enumerate().rev() {
        let reads = match &mut node.work {
            Work::Bolt { bolt, .. } => bolt.prune(&read_after[index]),
            Work::Sink { condition: None, sink, .. } => sink.reads(),
            _ => Reads::All,
        };
        if let Some(input) = node.input {
            read_after[input].add(&reads);
        }
    }
}
