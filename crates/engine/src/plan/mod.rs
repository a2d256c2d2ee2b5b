//! From a pipeline's [`Definition`] to its [`Plan`]: a graph of checked nodes, cut into stages. Only a schema registry
//! is asked anything.

mod build;
pub(crate) mod cut;
mod definition;
mod graph;
mod pruning;
mod rights;
mod stage;
mod stateful;

pub use self::definition::{
    BoltKeys, DeadLetterKeys, Definition, MAX_WORKERS, PlannedBolt, SinkKeys, UnplannedBolt, UnplannedSink,
};
pub use self::graph::{Node, Plan, Stateful, Work};
pub use self::stage::{Feed, Source, Stage, TaskPlan};
