//! A checked pipeline, as a graph of nodes, and what follows from its shape.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use landfall_api::dead_letters::DeadLetters;
use landfall_api::kafka::{Kafka, Subscription};
use landfall_api::{Client, Limits};
use landfall_core::config::Size;
use landfall_core::error::{Error, Result, suggest};
use landfall_core::record::text::quote;
use landfall_core::record::{Parts, Rows};
use landfall_expr::Selection;
use landfall_state::StateTopics;
use landfall_state::tasks::Upstream;

use super::node::{Node, Work};
use super::stage::{Source, Stage};
use super::variant::Variants;
use crate::group::Backup;
use crate::spout::Spout;
use crate::topics::guessed_columns::GuessedColumns;

pub struct Plan {
    pub name: String,
    /// What the sinks' stores are named after.
    pub identity: String,
    pub group: String,
    pub workers: usize,
    /// The budget of a process that runs it, if the TOML sets one.
    pub memory: Option<Size>,
    pub spout: Spout,
    /// The spout's own topics, also in a replay.
    pub live_subscription: Subscription,
    /// A tree for the spout, and one for each topic within. The spout is first, and each node comes after its input.
    pub nodes: Vec<Node>,
    pub stateful: Vec<Stateful>,
    /// If the spout follows its records, the nodes above only stand in for these.
    pub variants: Variants,
    /// Used if the spout guesses its columns.
    pub(crate) guessed: GuessedColumns,
    pub dead_letters: Option<DeadLetters>,
    pub max_ratio: Option<f64>,
    pub checks: u32,
    /// If a sink has its positions only in a consumer group.
    pub backup: Option<Backup>,
    /// The main stage is first.
    pub stages: Vec<Stage>,
    pub kafka: Client<dyn Kafka>,
    pub limits: Limits,
}

/// An `aggregate` or a `dedupe`, as three nodes in three stages.
pub struct Stateful {
    pub topics: Arc<StateTopics>,
    /// Sends rows to the input topic, by key.
    pub repartition: usize,
    /// Reads that topic, and keeps the state.
    pub keep_state: usize,
    /// Reads the results.
    pub output: usize,
    /// The tasks that write the input topic, and the results topic.
    pub input_writer: Arc<Upstream>,
    pub results_writer: Arc<Upstream>,
    /// The node whose rows tell the time, and how. It is as far up as can be, so that time passes
    /// even while a filter lets nothing through.
    pub event_time: Option<(usize, Arc<Selection>)>,
}

impl Stateful {
    /// How the TOML has it.
    pub fn key(&self) -> String {
        format!("bolt `{}`", self.topics.name)
    }
}

impl Plan {
    /// Returns the node's index.
    pub(super) fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name == name)
    }

    /// What a node does, for people.
    pub fn describe(&self, node: usize) -> String {
        match &self.nodes[node].work {
            Work::Spout => format!("Kafka {}", self.spout.subscription),
            Work::Bolt { kind, .. } | Work::AsyncBolt { kind, .. } => (*kind).to_owned(),
            Work::Sink { sink, .. } => sink.describe(),
        }
    }

    /// The fields that a node passes on. A sink passes on none.
    pub fn schema(&self, node: usize) -> Option<&SchemaRef> {
        match &self.nodes[node].work {
            Work::Spout => Some(self.spout.schema()),
            work => work.schema(),
        }
    }

    /// The sinks that take rows, which those that keep state do not.
    pub fn sinks(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.schema(node).is_none() && self.nodes[node].input.is_some())
    }

    /// The node and all that its rows pass through.
    pub fn path(&self, node: usize) -> Vec<usize> {
        self.upstream_from(node).collect()
    }

    fn upstream_from(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].input)
    }

    /// The nodes and all that their rows pass through, ascending.
    pub fn paths(&self, ends: impl Iterator<Item = usize>) -> Vec<usize> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(ends.flat_map(|node| self.path(node))))
    }

    /// Whether the node is an async bolt, or behind one.
    pub fn is_async(&self, node: usize) -> bool {
        self.upstream_from(node).any(|node| self.nodes[node].async_bolt().is_some())
    }

    /// The start of a `path`, as far as its first async bolt.
    pub fn async_part<'a>(&self, path: &'a [usize]) -> &'a [usize] {
        &path[..path.iter().rposition(|&node| self.nodes[node].async_bolt().is_some()).map_or(0, |last| last + 1)]
    }

    /// The bolts that have split the rows which leave a node, in the order of `Rows::parts`.
    pub fn splitters(&self, node: usize) -> Vec<&str> {
        let nodes = self.path(node).into_iter().rev().map(|node| &self.nodes[node]);
        nodes.filter(|node| node.splits()).map(|node| node.name.as_str()).collect()
    }

    /// Names the `numbers` of a row that enters `node`, or that it rejects.
    pub fn parts(&self, node: usize, numbers: &[u32]) -> Parts {
        let bolts = self.nodes[node].input.map(|input| self.splitters(input)).unwrap_or_default();
        // From the end, since the spout numbers the rows of only some batches.
        let named = bolts.into_iter().rev().chain([self.nodes[0].name.as_str()]).zip(numbers.iter().rev());
        named.filter(|(_, part)| **part != Rows::WHOLE).map(|(name, &part)| (name.to_owned(), part)).collect()
    }

    /// The stateful bolt whose results a node's rows come from, unless they come from the spout.
    pub fn feeder(&self, node: usize) -> Option<&Stateful> {
        self.upstream_from(node).find_map(|node| self.stateful.iter().find(|bolt| bolt.output == node))
    }

    /// The sinks whose `feeder` this is.
    pub fn sinks_fed_by(&self, feeder: Option<&Stateful>) -> Vec<usize> {
        let is_fed = |&sink: &usize| self.feeder(sink).map(|bolt| bolt.output) == feeder.map(|bolt| bolt.output);
        self.sinks().filter(is_fed).collect()
    }

    /// The consumer group that reads a bolt's results or else the spout's topics, and those topics.
    pub fn source(&self, feeder: Option<&Stateful>) -> (String, Subscription) {
        match feeder {
            None => (self.group.clone(), self.spout.subscription.clone()),
            Some(Stateful { topics, .. }) => {
                (format!("{}.{}", self.group, topics.name), Subscription::one(&topics.results))
            }
        }
    }

    /// The stateful bolt that a sink is a part of.
    pub fn owner(&self, sink: usize) -> Option<&Stateful> {
        self.stateful.iter().find(|bolt| [bolt.repartition, bolt.keep_state].contains(&sink))
    }

    pub fn aggregates(&self) -> impl Iterator<Item = &Arc<StateTopics>> {
        self.stateful.iter().map(|bolt| &bolt.topics).filter(|topics| !topics.state.is_dedupe())
    }

    pub fn aggregate(&self, name: &str) -> Result<&Arc<StateTopics>> {
        self.aggregates().find(|topics| topics.name == name).ok_or_else(|| {
            let advice = suggest(name, self.aggregates().map(|topics| topics.name.as_str()));
            Error::setup(format_args!("the pipeline has no aggregate {}; {advice}", quote(name)))
        })
    }

    /// The stages that read the same topics as `stage`, and whose groups expire together with its own. Those of a replay
    /// run each at its own time.
    pub fn siblings<'a>(&'a self, stage: &'a Stage) -> impl Iterator<Item = &'a Stage> {
        self.stages.iter().filter(move |other| match stage.source {
            Source::DeadLetters => std::ptr::eq(*other, stage),
            _ => other.source.written_by() == stage.source.written_by(),
        })
    }

    /// Whether `stage` is the one that counts the rows of a node. Stages that share a node see the same records, except
    /// in a replay, where each has its own letters.
    pub fn counts_in(&self, stage: &Stage, node: usize) -> bool {
        let first = self.stages.iter().find(|first| first.nodes.contains(&node));
        matches!(stage.source, Source::DeadLetters) || first.is_some_and(|first| std::ptr::eq(first, stage))
    }
}
