//! Checks every name, field and type of a pipeline before anything connects.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use landfall_api::offset_metadata::OffsetMetadata;
use landfall_api::sink::{Guarantee, Input, SinkPlan};
use landfall_api::task_name::DEAD_LETTERS;
use landfall_core::config::Size;
use landfall_core::error::{Error, Locate, Result, suggest};
use landfall_core::record::changes::{as_log, schema_after};
use landfall_expr::Condition;

use super::definition::{
    ChangeMode, Components, Definition, MAX_WORKERS, PlannedBolt, SinkKeys, UnplannedBolt, UnplannedSink,
};
use super::graph::Plan;
use super::keyless::Keyless;
use super::node::{Node, Work};
use super::stage::Routing;
use super::variant::Variants;
use super::{cut, pruning};
use crate::group::{Backup, checks};
use crate::topics::guessed_columns::GuessedColumns;

const LEAST_MEMORY: Size = Size::mib(64);

impl Plan {
    pub async fn new(config: Definition) -> Result<Self> {
        check_name(&config.name, 100, "._-").at("name")?;
        if config.workers.get() > MAX_WORKERS {
            return Err(Error::setup(format_args!("workers: at most {MAX_WORKERS}; start more processes instead")));
        }
        if config.memory.is_some_and(|memory| memory.0 < LEAST_MEMORY.0) {
            return Err(Error::setup(format_args!("memory: a process needs at least {LEAST_MEMORY}")));
        }
        let group = config.spout.group(&config.name).to_owned();
        if group.is_empty() || group.contains(char::is_control) {
            return Err(Error::setup("spout.group: it must not be empty or hold control characters"));
        }
        let Components { bolts, sinks } = (config.components)()?;
        let chooses_types = sinks.iter().find(|sink| sink.keys.record_types.is_some());
        let spout = config.spout.plan(config.registry.as_ref(), config.is_offline || chooses_types.is_some()).await;
        let spout = spout.map_err(|error| error.within("spout"))?;
        let keeps_state = bolts.iter().position(|bolt| bolt.outline.keeps_state && !config.is_offline);
        if let Some((index, bolt)) =
            bolts.iter().enumerate().find(|(_, bolt)| bolt.outline.splits || bolt.outline.keeps_state)
            && spout.reads_changes()
        {
            return Err(Error::setup(format_args!(
                "bolts[{index}]: `{}` cannot work on `spout.changes`, since an update or a delete could not take back what \
                 it made of the row before. Write the changes to a topic with `changes = \"log\"`, and read that with another pipeline",
                bolt.kind
            )));
        } else if let (Some(sink), false) = (chooses_types, spout.names_types()) {
            return Err(Error::setup(format_args!(
                "sinks.{}.record_types: these records have no types. Those are the names in a registry's Avro or \
                 Protobuf schemas, or the tables in the changes of Maxwell, Canal or GoldenGate, with no `spout.schema`",
                sink.name
            )));
        } else if let (Some(index), true) = (keeps_state, spout.follows_records()) {
            return Err(Error::setup(format_args!(
                "bolts[{index}]: a bolt with state needs the same columns in all topics; list them in `spout.schema`"
            )));
        }
        let checks = checks::of(spout.checks(config.checks));
        let mut plan = Self {
            identity: config.name.clone(),
            guessed: GuessedColumns::new(&config.name),
            name: config.name,
            group,
            workers: config.workers.get().into(),
            memory: config.memory,
            live_subscription: spout.subscription.clone(),
            spout,
            nodes: vec![Node { name: "spout".to_owned(), input: None, upstream: None, work: Work::Spout }],
            stateful: Vec::new(),
            variants: Variants::new(config.components),
            dead_letters: None,
            max_ratio: None,
            checks,
            backup: None,
            stages: Vec::new(),
            kafka: config.kafka,
            limits: config.limits,
        };
        let has_stand_in_for_state = plan.spout.follows_records() && bolts.iter().any(|bolt| bolt.outline.keeps_state);
        for (index, bolt) in bolts.into_iter().enumerate() {
            plan.add_bolt(bolt).map_err(|error| error.within(format_args!("bolts[{index}]")))?;
        }
        let last_bolt = plan.nodes.len() - 1;
        // Queries are use enough for an aggregate.
        if sinks.is_empty() && plan.aggregates().next().is_none() && !has_stand_in_for_state {
            return Err(Error::setup("sinks: add at least one, as [sinks.NAME]"));
        }
        for sink in sinks {
            let name = sink.name.clone();
            plan.check_new_name(&name).at(format_args!("sinks.{name}"))?;
            plan.add_sink(sink, last_bolt).map_err(|error| error.within(format_args!("sinks.{name}")))?;
        }
        let is_queried = |bolt: usize| plan.aggregates().any(|topics| topics.name == plan.nodes[bolt].name);
        let is_used = |bolt: usize| {
            has_stand_in_for_state || is_queried(bolt) || plan.nodes.iter().any(|node| node.input == Some(bolt))
        };
        let mut bolts = (1..=last_bolt).filter(|&node| plan.schema(node).is_some()).enumerate();
        if let Some((index, unused)) = bolts.find(|&(_, bolt)| !is_used(bolt)) {
            return Err(Error::setup(format_args!(
                "bolts[{index}]: nothing has `{}` as its `input`; name it in that of a sink, or remove it",
                plan.nodes[unused].name
            )));
        }
        if let Some((keys, letters)) = config.dead_letters {
            if keys.max_ratio.is_some_and(|ratio| !(0.0..=1.0).contains(&ratio)) {
                return Err(Error::setup("dead_letters.max_ratio: it must be from 0 to 1"));
            }
            plan.max_ratio = keys.max_ratio;
            let letters = letters.and_then(|letters| {
                plan.check_outside_spout(&*letters.sink)?;
                plan.nodes
                    .iter()
                    .try_for_each(|node| check_apart(&*letters.sink, &node.name, &node.work))
                    .map(|()| letters)
            });
            plan.dead_letters = Some(letters.map_err(|error| error.within(DEAD_LETTERS))?);
        }
        pruning::prune(&mut plan);
        let is_storeless = |node: &Node| {
            node.work.sink().is_some_and(|sink| {
                Routing::of(plan.spout.follows_records(), &**sink).guarantee(&**sink) != Guarantee::OwnStore
            })
        };
        plan.backup = (config.spout.backup && plan.nodes.iter().any(is_storeless)).then(|| Backup::new(&plan.name));
        plan.stages = cut::into_stages(&plan, config.spout.start)?;
        Ok(plan)
    }

    fn add_bolt(&mut self, UnplannedBolt { kind, keys, outline, plan }: UnplannedBolt) -> Result<()> {
        let mut defaults = [kind.to_owned()].into_iter().chain((2..).map(|number| format!("{kind}_{number}")));
        let name = keys.name.or_else(|| defaults.find(|name| self.find(name).is_none())).unwrap_or_default();
        self.check_new_name(&name).at("name")?;
        let (input, schema) = self.input(keys.input.as_deref(), self.nodes.len() - 1)?;
        let work = match (!self.spout.follows_records()).then(|| plan(&schema)).transpose()? {
            None => Work::stand_in(kind, outline),
            Some(PlannedBolt::Pure(bolt)) => Work::Bolt { kind, bolt },
            Some(PlannedBolt::Async(bolt)) => Work::AsyncBolt { kind, bolt },
            Some(PlannedBolt::Stateful(bolt)) => return self.add_stateful(name, kind, input, bolt),
        };
        self.add(Node { name, input: Some(input), upstream: Some(input), work });
        Ok(())
    }

    fn add_sink(&mut self, sink: UnplannedSink, last_bolt: usize) -> Result<()> {
        let (name, (input, schema)) = (sink.name.clone(), self.input(sink.keys.input.as_deref(), last_bolt)?);
        let work = self.sink_work(sink, Some(&schema).filter(|_| !self.spout.follows_records()))?;
        self.check_routes(input, &work)?;
        if let Some(key) = work.sink().and_then(|sink| sink.watermark_key()).filter(|_| self.feeder(input).is_some()) {
            return Err(Error::setup(format_args!(
                "{key}: behind `dedupe` or `aggregate` it would come too early; remove it, or choose an `input` before that bolt"
            )));
        }

        self.add(Node { name, input: Some(input), upstream: Some(input), work });
        Ok(())
    }

    /// Without the fields of its input, its outline stands in for it.
    pub(super) fn sink_work(&self, sink: UnplannedSink, input: Option<&SchemaRef>) -> Result<Work> {
        let UnplannedSink { keys: SinkKeys { condition, fields, changes, isolate, start, .. }, outline, plan, .. } =
            sink;
        if changes.is_some() && !self.spout.reads_changes() {
            return Err(Error::setup("changes: it applies only with `spout.changes`; remove it"));
        }
        let Some(schema) = input else {
            self.check_outside_spout(&outline)?;
            return Ok(Work::Sink { condition: None, sink: Arc::new(outline), isolate, start });
        };
        let condition = condition.map(|sql| Condition::plan(&sql, schema)).transpose().at("where")?;
        let (fields, subscription) = (fields.as_deref(), &self.spout.subscription);
        let schema = &if changes == Some(ChangeMode::Log) { as_log(schema) } else { schema.clone() };
        let sink = match plan(&Input { schema, fields, subscription, limits: self.limits }) {
            Err(error) if self.spout.has_shared_topics() => {
                let sink = Arc::new(Keyless::instead(error, schema, outline, self.dead_letters.is_some())?);
                return Ok(Work::Sink { condition, sink, isolate, start });
            }
            sink => sink?,
        };
        match sink.primary_key() {
            None if changes == Some(ChangeMode::Mirror) => {
                return Err(Error::setup("changes: this sink cannot update or delete, so it can only keep the log"));
            }
            Some(_) if sink.routes_by_fields() => {
                return Err(Error::setup(
                    "table: with `spout.changes` it may name only `_topic` and `_type`, since an update could move a row to \
                     another table. Give each table a sink with a `where`",
                ));
            }
            _ => {}
        }
        self.check_outside_spout(&*sink)?;
        Ok(Work::Sink { condition, sink: sink.into(), isolate, start })
    }

    /// Each table skips the rows before its own position, which is right only if a row always goes to the same one.
    pub(super) fn check_routes(&self, input: usize, work: &Work) -> Result<()> {
        if self.is_async(input) && work.sink().is_some_and(|sink| sink.routes_by_fields()) {
            return Err(Error::setup(
                "table: behind a `lookup` or an `exec` it may name only `_topic` and Kafka's other fields, since a row that is \
                 read again could go to another table. Give each table a sink with a `where`",
            ));
        }
        Ok(())
    }

    fn check_outside_spout(&self, sink: &dyn SinkPlan) -> Result<()> {
        match sink.topic().filter(|topic| self.spout.subscription.includes(topic)) {
            Some(topic) => Err(Error::setup(format_args!(
                "topic: the spout reads `{topic}` too, so records would go round for ever; choose another"
            ))),
            None => Ok(()),
        }
    }

    fn input(&self, name: Option<&str>, default: usize) -> Result<(usize, SchemaRef)> {
        let index = name.map_or(Some(default), |name| self.find(name));
        index.and_then(|index| Some((index, schema_after(self.schema(index)?, self.spout.schema())))).ok_or_else(|| {
            let name = name.unwrap_or_default();
            let sources = self.nodes.iter().filter(|node| !matches!(node.work, Work::Sink { .. }));
            Error::setup(format_args!(
                "input: no bolt above is named `{name}`; {}",
                suggest(name, sources.map(|node| node.name.as_str()))
            ))
        })
    }

    pub(super) fn check_new_name(&self, name: &str) -> Result<()> {
        check_name(name, OffsetMetadata::MAX_SINK_NAME, "_-")?;
        if self.find(name).is_some() || name.starts_with(DEAD_LETTERS) {
            return Err(Error::setup(format_args!("the name `{name}` is taken; choose another")));
        }
        Ok(())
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

/// Whoever reads a sink's folder or topic would take the letters for rows.
pub(super) fn check_apart(letters: &dyn SinkPlan, name: &str, work: &Work) -> Result<()> {
    let Some(sink) = work.sink() else { return Ok(()) };
    if letters.folder().zip(sink.folder()).is_some_and(|(inner, outer)| Path::new(inner).starts_with(outer)) {
        return Err(Error::setup(format_args!(
            "path: readers of `sinks.{name}` would take the letters for rows; choose a folder outside its `path`"
        )));
    } else if letters.topic().is_some() && letters.topic() == sink.topic() {
        return Err(Error::setup(format_args!(
            "topic: readers of `sinks.{name}` would take the letters for rows; choose a topic of their own"
        )));
    }
    Ok(())
}
