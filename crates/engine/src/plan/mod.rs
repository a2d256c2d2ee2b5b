//! From a pipeline's [`Definition`] to its [`Plan`]: a graph of checked nodes, cut into stages. Only a schema registry
//! is asked anything.

mod build;
pub(crate) mod cut;
mod definition;
mod graph;
mod keyless;
mod node;
mod outline;
mod pruning;
mod replan;
mod rights;
mod stage;
mod stateful;
mod variant;

pub use self::definition::{
    BoltKeys, Components, DeadLetterKeys, Definition, MAX_WORKERS, PlannedBolt, SinkKeys, UnplannedBolt, UnplannedSink,
};
pub use self::graph::{Plan, Stateful};
pub use self::node::{Node, Work};
pub use self::outline::{BoltOutline, SinkOutline};
pub use self::stage::{Feed, Routing, Source, Stage, TaskPlan};
pub use self::variant::Variant;
