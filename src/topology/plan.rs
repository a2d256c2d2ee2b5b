//! Checks every name, field and type of a pipeline before anything connects.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::config::{BoltKeys, PipelineConfig, SinkKeys};
use super::controls::MAX_WORKERS;
use super::stage::{self, Stage};
use super::stateful::Stateful;
use super::{replay, unread};
use crate::bolt::{AnyBolt, BoltConfig, WaitingBolt};
use crate::commit::{DEAD_LETTERS, GroupRecord};
use crate::config::Start;
use crate::error::{Error, Locate, Result, suggest};
use crate::expr::Condition;
use crate::sink::{Input, SinkConfig, SinkPlan};
use crate::spout::Spout;

pub struct Plan {
    pub name: String,
    pub group: String,
    pub workers: usize,
    pub spout: Spout,
    /// A tree for the spout, and one for each topic within. The spout is first, and each node comes after its input.
    pub nodes: Vec<Node>,
    pub stateful: Vec<Stateful>,
    pub dead_letters: Option<Arc<dyn SinkPlan>>,
    pub max_ratio: Option<f64>,
    pub checks: u32,
    /// The main stage is first.
    pub stages: Vec<Stage>,
    /// Whether the spout reads the dead letters, for a stage per sink.
    pub is_replay: bool,
}

pub struct Node {
    pub name: String,
    pub input: Option<usize>,
    pub work: Work,
}

pub enum Work {
    Spout,
    Bolt { kind: &'static str, bolt: AnyBolt },
    Sink { condition: Option<Condition>, sink: Arc<dyn SinkPlan>, isolate: bool, start: Option<Start> },
}

impl Plan {
    pub async fn new(config: PipelineConfig) -> Result<Self> {
        check_name(&config.name, 100, "._-").at("name")?;
        if config.workers.get() > MAX_WORKERS {
            return Err(Error::setup(format_args!("workers: at most {MAX_WORKERS}; start more processes instead")));
        }
        let group = config.group().to_owned();
        if group.is_empty() || group.contains(char::is_control) {
            return Err(Error::setup("spout.group: it must not be empty or hold control characters"));
        }
        let spout = config.spout.plan(config.registry.as_ref()).await.map_err(|error| error.within("spout"))?;
        let checks = spout.checks(config.checks);
        let mut plan = Self {
            name: config.name,
            group,
            workers: config.workers.get().into(),
            spout,
            nodes: vec![Node { name: "spout".to_owned(), input: None, work: Work::Spout }],
            stateful: Vec::new(),
            dead_letters: None,
            max_ratio: None,
            checks,
            stages: Vec::new(),
            is_replay: false,
        };
        for (index, (keys, bolt)) in config.bolts.into_iter().enumerate() {
            plan.add_bolt(keys, &bolt).map_err(|error| error.within(format_args!("bolts[{index}]")))?;
        }
        let last_bolt = plan.nodes.len() - 1;
        // Queries are use enough for an aggregate.
        let is_queried = |node: &Node| matches!(node.work, Work::Bolt { kind: "aggregate", .. });
        if config.sinks.is_empty() && !plan.nodes.iter().any(is_queried) {
            return Err(Error::setup("sinks: add at least one, as [sinks.NAME]"));
        }
        for (name, (keys, sink)) in config.sinks {
            plan.check_new_name(&name).at(format_args!("sinks.{name}"))?;
            plan.add_sink(&name, keys, sink, last_bolt).map_err(|error| error.within(format_args!("sinks.{name}")))?;
        }
        let is_used =
            |bolt: usize| is_queried(&plan.nodes[bolt]) || plan.nodes.iter().any(|node| node.input == Some(bolt));
        let mut bolts = (1..=last_bolt).filter(|&node| plan.schema(node).is_some()).enumerate();
        if let Some((index, unused)) = bolts.find(|&(_, bolt)| !is_used(bolt)) {
            return Err(Error::setup(format_args!(
                "bolts[{index}]: nothing has `{}` as its `input`; name it in that of a sink, or remove it",
                plan.nodes[unused].name
            )));
        }
        if let Some((keys, sink)) = config.dead_letters {
            if keys.max_ratio.is_some_and(|ratio| !(0.0..=1.0).contains(&ratio)) {
                return Err(Error::setup("dead_letters.max_ratio: it must be from 0 to 1"));
            }
            plan.max_ratio = keys.max_ratio;
            let letters = sink.plan().and_then(|sink| plan.outside_spout(sink));
            let letters = letters.and_then(|letters| plan.outside_sinks(letters));
            plan.dead_letters = Some(letters.map_err(|error| error.within(DEAD_LETTERS))?);
        }
        unread::spare(&mut plan);
        plan.stages = stage::cut(&plan, config.spout.start)?;
        Ok(plan)
    }

    fn add_bolt(&mut self, keys: BoltKeys, config: &BoltConfig) -> Result<()> {
        let kind = config.kind();
        let mut defaults = [kind.to_owned()].into_iter().chain((2..).map(|number| format!("{kind}_{number}")));
        let name = keys.name.or_else(|| defaults.find(|name| self.find(name).is_none())).unwrap_or_default();
        self.check_new_name(&name).at("name")?;
        let (input, schema) = self.input(keys.input.as_deref(), self.nodes.len() - 1)?;
        let bolt = config.plan(&schema)?;
        let input = bolt.state().map_or(Ok(Some(input)), |state| self.add_state(&name, input, state.clone()))?;
        self.nodes.push(Node { name, input, work: Work::Bolt { kind, bolt } });
        Ok(())
    }

    fn add_sink(&mut self, name: &str, keys: SinkKeys, config: SinkConfig, last_bolt: usize) -> Result<()> {
        let (input, schema) = self.input(keys.input.as_deref(), last_bolt)?;
        let condition = keys.condition.map(|sql| Condition::plan(&sql, &schema)).transpose().at("where")?;
        let sink = self.outside_spout(config.plan(&Input { schema: &schema, fields: keys.fields.as_deref() })?)?;
        if sink.has_success_file() && self.feeder(input).is_some() {
            return Err(Error::setup(
                "success_file: behind `dedupe` or `aggregate` it would come too early; remove it, or choose an `input` \
                 before that bolt",
            ));
        }
        let work = Work::Sink { condition, sink, isolate: keys.isolate, start: keys.start };
        self.nodes.push(Node { name: name.to_owned(), input: Some(input), work });
        Ok(())
    }

    fn outside_spout(&self, sink: Box<dyn SinkPlan>) -> Result<Arc<dyn SinkPlan>> {
        match sink.topic().filter(|topic| self.spout.subscription.includes(topic)) {
            Some(topic) => Err(Error::setup(format_args!(
                "topic: the spout reads `{topic}` too, so records would go round for ever; choose another"
            ))),
            None => Ok(sink.into()),
        }
    }

    /// Whoever reads a sink's folder or topic would take the letters for rows.
    fn outside_sinks(&self, letters: Arc<dyn SinkPlan>) -> Result<Arc<dyn SinkPlan>> {
        for Node { name, work, .. } in &self.nodes {
            let Work::Sink { sink, .. } = work else { continue };
            if letters.folder().zip(sink.folder()).is_some_and(|(inner, outer)| Path::new(inner).starts_with(outer)) {
                return Err(Error::setup(format_args!(
                    "path: readers of `sinks.{name}` would take the letters for rows; choose a folder outside its `path`"
                )));
            } else if letters.topic().is_some() && letters.topic() == sink.topic() {
                return Err(Error::setup(format_args!(
                    "topic: readers of `sinks.{name}` would take the letters for rows; choose a topic of their own"
                )));
            }
        }
        Ok(letters)
    }

    fn input(&self, name: Option<&str>, default: usize) -> Result<(usize, SchemaRef)> {
        let index = name.map_or(Some(default), |name| self.find(name));
        index.and_then(|index| Some((index, self.schema(index)?.clone()))).ok_or_else(|| {
            let name = name.unwrap_or_default();
            let sources = self.nodes.iter().filter(|node| !matches!(node.work, Work::Sink { .. }));
            Error::setup(format_args!(
                "input: no bolt above is named `{name}`; {}",
                suggest(name, sources.map(|node| node.name.as_str()))
            ))
        })
    }

    pub(super) fn check_new_name(&self, name: &str) -> Result<()> {
        check_name(name, GroupRecord::MAX_SINK_NAME, "_-")?;
        if self.find(name).is_some() || name.starts_with(DEAD_LETTERS) {
            return Err(Error::setup(format_args!("the name `{name}` is taken; choose another")));
        }
        Ok(())
    }

    /// What the sinks' stores are named after.
    pub fn identity(&self) -> String {
        if self.is_replay { replay::name_for(&self.name) } else { self.name.clone() }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name == name)
    }

    /// What a node does, for people.
    pub fn describe(&self, node: usize) -> String {
        match &self.nodes[node].work {
            Work::Spout => format!("Kafka {}", self.spout.subscription),
            Work::Bolt { kind, .. } => (*kind).to_owned(),
            Work::Sink { sink, .. } => sink.describe(),
        }
    }

    /// The fields that a node passes on. A sink passes on none.
    pub fn schema(&self, node: usize) -> Option<&SchemaRef> {
        match &self.nodes[node].work {
            Work::Spout => Some(self.spout.schema()),
            Work::Bolt { bolt, .. } => Some(bolt.schema()),
            Work::Sink { .. } => None,
        }
    }

    /// The sinks that take rows, which those that keep state do not.
    pub fn sinks(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.schema(node).is_none() && self.nodes[node].input.is_some())
    }

    /// The node and all that its rows pass through.
    pub fn path(&self, node: usize) -> Vec<usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].input).collect()
    }

    /// The nodes and all that their rows pass through, ascending.
    pub fn paths(&self, ends: impl Iterator<Item = usize>) -> Vec<usize> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(ends.flat_map(|node| self.path(node))))
    }

    /// Whether the node is a waiting bolt, or behind one.
    pub fn is_late(&self, node: usize) -> bool {
        !self.late_part(&self.path(node)).is_empty()
    }

    /// The start of a `path`, as far as it is late.
    pub fn late_part<'a>(&self, path: &'a [usize]) -> &'a [usize] {
        &path[..path.iter().rposition(|&node| self.nodes[node].waiting_bolt().is_some()).map_or(0, |last| last + 1)]
    }

    /// The bolts that have split the rows which leave a node, in the order of `Rows::parts`.
    pub fn splitters(&self, node: usize) -> Vec<&str> {
        let nodes = self.path(node).into_iter().rev().map(|node| &self.nodes[node]);
        nodes.filter(|node| node.splits()).map(|node| node.name.as_str()).collect()
    }
}

impl Node {
    pub fn waiting_bolt(&self) -> Option<&dyn WaitingBolt> {
        if let Work::Bolt { bolt: AnyBolt::Waiting(bolt), .. } = &self.work { Some(bolt.as_ref()) } else { None }
    }

    pub fn splits(&self) -> bool {
        matches!(&self.work, Work::Bolt { bolt, .. } if bolt.splits())
    }
}

/// These names go into paths, group ids and Kafka's metadata.
fn check_name(name: &str, longest: usize, marks: &str) -> Result<()> {
    let legal = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    (legal && name.len() <= longest).then_some(()).ok_or_else(|| {
        Error::setup(format_args!(
            "`{name}` must be 1 to {longest} letters, digits and `{marks}`, and start with a letter or digit"
        ))
    })
}
