//! Cuts a plan into stages.

use landfall_api::kafka::Subscription;
use landfall_api::offset_metadata::OffsetMetadata;
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_state::tasks::Upstream;

use super::graph::{Plan, Stateful};
use super::node::Work;
use super::stage::{Feed, Routing, Source, Stage};
use crate::group::{GroupPlan, Role};

pub fn into_stages(plan: &Plan, start: Start) -> Result<Vec<Stage>> {
    let mut stages = readers(plan, None, start)?;
    for bolt in &plan.stateful {
        let Upstream { group, subscription, .. } = &*bolt.results_writer;
        let source = Source::StateInput { written_by: bolt.input_writer.group.clone() };
        stages.push(stage(plan, source, &[bolt.keep_state], group_plan(plan, group.clone(), subscription.clone())));
        stages.extend(readers(plan, Some(bolt), Start::Earliest)?);
    }
    let read = Vec::from_iter(
        stages.iter().map(|stage| (stage.source.written_by().map(str::to_owned), stage.group.subscription.clone())),
    );
    for Stage { group, source, .. } in &mut stages {
        let others = read.iter().filter(|(writer, _)| writer.as_deref() != source.written_by());
        group.others_read = others.map(|(_, subscription)| subscription.clone()).collect();
    }
    Ok(stages)
}

/// One that starts at the earliest offsets, and has no entries yet.
pub fn group_plan(plan: &Plan, id: String, subscription: Subscription) -> GroupPlan {
    let (entries, isolated) = Default::default();
    GroupPlan {
        id,
        subscription,
        others_read: Vec::new(),
        start: Start::Earliest,
        checks: plan.checks,
        entries,
        isolated,
        main_group: None,
        backup: plan.backup.clone(),
        topics_fail_alone: plan.spout.follows_records(),
        reads_changes: plan.spout.reads_changes(),
    }
}

/// The group in which the pipeline itself runs a sink, also when asked in a replay or a backfill. If all its neighbours are
/// isolated too, the first has the main one, as in [`readers`].
pub fn live_group(plan: &Plan, sink: usize) -> GroupPlan {
    let neighbours = plan.sinks_fed_by(plan.feeder(sink));
    let is_first_of_all = neighbours.iter().all(|&node| is_isolated(plan, node)) && neighbours.first() == Some(&sink);
    let id = if is_isolated(plan, sink) && !is_first_of_all {
        isolated_group(plan, sink)
    } else {
        plan.source(plan.feeder(sink)).0
    };
    group_plan(plan, id, plan.live_subscription.clone())
}

fn is_isolated(plan: &Plan, sink: usize) -> bool {
    matches!(plan.nodes[sink].work, Work::Sink { isolate: true, .. })
}

fn isolated_group(plan: &Plan, sink: usize) -> String {
    format!("{}.{}", plan.group, plan.nodes[sink].name)
}

/// The stages that read a stateful bolt's results, or else the spout's topics.
fn readers(plan: &Plan, feeder: Option<&Stateful>, start: Start) -> Result<Vec<Stage>> {
    let (group, subscription) = plan.source(feeder);
    let sinks = plan.sinks_fed_by(feeder);
    let (mut isolated, mut shared): (Vec<usize>, Vec<usize>) =
        sinks.into_iter().partition(|&node| is_isolated(plan, node));
    if shared.is_empty() && isolated.is_empty() {
        return Ok(Vec::new());
    } else if shared.is_empty() {
        // It is alone in the main stage all the same.
        shared.push(isolated.remove(0));
    }
    let source = feeder.map_or(Source::Spout, |bolt| Source::StateResults {
        written_by: bolt.results_writer.group.clone(),
        state: bolt.topics.state.clone(),
    });
    let name = |node: &usize| plan.nodes[*node].name.clone();
    let group_plan = |group: String| GroupPlan { start, ..group_plan(plan, group, subscription.clone()) };
    let main = stage(
        plan,
        source.clone(),
        &shared,
        GroupPlan { isolated: isolated.iter().map(name).collect(), ..group_plan(group.to_owned()) },
    );
    if main.tasks.len() + isolated.len().div_ceil(3) > OffsetMetadata::MAX_ENTRIES {
        return Err(Error::setup(
            "sinks: there are too many for Kafka to keep their positions in one group; give some `isolate = true`, or split the pipeline",
        ));
    }
    let others = isolated.iter().map(|sink| {
        stage(
            plan,
            source.clone(),
            &[*sink],
            GroupPlan { main_group: Some(group.to_owned()), ..group_plan(isolated_group(plan, *sink)) },
        )
    });
    Ok([main].into_iter().chain(others).collect())
}

pub fn stage(plan: &Plan, source: Source, sinks: &[usize], group: GroupPlan) -> Stage {
    let is_live = !matches!(source, Source::DeadLetters);
    let nodes = plan.paths(sinks.iter().copied());
    let upstream: Vec<usize> =
        nodes.iter().copied().filter(|&node| !sinks.contains(&node) && !plan.is_async(node)).collect();
    let mut stage = Stage { group, source, nodes, tasks: Vec::new() };
    // No record can be rejected where state is kept, since it has all been checked before.
    let letters = plan.dead_letters.as_ref().filter(|_| !upstream.is_empty()).map(|letters| &letters.sink);
    for &node in sinks {
        let (name, Work::Sink { sink, start, .. }) = (&plan.nodes[node].name, &plan.nodes[node].work) else { continue };
        // A sink's `start` is a place in the spout's topics, and not among the letters.
        let start = start.filter(|_| is_live);
        let routing = Routing::of(plan.spout.follows_records(), &**sink);
        stage.add(name.clone(), Role::Sink { start }, sink, Feed::Rows { path: plan.path(node) }, routing);
        if let (Some(bolt), Some(task)) = (plan.owner(node), stage.tasks.last_mut()) {
            task.key = bolt.key();
            task.event_time =
                bolt.event_time.as_ref().map(|(node, _)| *node).filter(|_| node == bolt.repartition && is_live);
        }
        if let Some(letters) = letters {
            let role = Role::DeadLetters { of: Some(name.clone()) };
            stage.add(
                TaskName::LettersOf(name).to_string(),
                role,
                letters,
                Feed::SinkRejects { path: plan.path(node) },
                Routing::Direct,
            );
        }
    }
    if let (Some(letters), None, true) = (letters, &stage.group.main_group, is_live) {
        stage.add(
            DEAD_LETTERS.to_owned(),
            Role::DeadLetters { of: None },
            letters,
            Feed::StageRejects { nodes: upstream },
            Routing::Direct,
        );
    }
    stage
}
