//! A backfill lands a range of time once more in one sink. It is a run to the end of a derived plan, with a consumer group
//! and stores of its own, so it is exactly once as any run is, and the pipeline's own positions never move.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use landfall_api::kafka::Subscription;
use landfall_api::sink::SinkPlan;
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Offsets, Positions, RawBatch};

use super::filed;
use super::journal::{self, Backfill, Request};
use super::offsets::StoredOffsets;
use super::recount::{Recount, Times};
use super::replay;
use crate::backfilling::Backfilling;
use crate::excerpt::{TimeRange, timestamp};
use crate::group::{GroupPlan, Role};
use crate::lettered::RecordId;
use crate::letters::successors;
use crate::plan::{Plan, Source, cut};
use crate::topics::batches::Batches;
use crate::topology::{Topology, check_sink_names};

pub struct Proposal {
    pub backfill: Backfill,
    /// Whether the journal has it.
    pub has_begun: bool,
    /// What a person should know before going ahead.
    pub warnings: Vec<String>,
}

/// What a backfill would add to one folder or partition.
pub struct Addition {
    pub place: String,
    pub rows: u64,
    /// The rows that are there now, if the sink can count them.
    pub held: Option<u64>,
}

/// The sink's node and plan.
fn sink_of<'a>(plan: &'a Plan, request: &Request) -> Result<(usize, &'a dyn SinkPlan)> {
    let sinks = Vec::from_iter(plan.sinks().filter(|&node| plan.owner(node).is_none()));
    let names = Vec::from_iter(sinks.iter().map(|&node| plan.nodes[node].name.as_str()));
    check_sink_names(std::slice::from_ref(&request.sink), &names)?;
    let found = plan.find(&request.sink).and_then(|node| Some((node, &**plan.nodes[node].work.sink()?)));
    let (node, sink) = found.ok_or_else(|| Error::halt("internal error: a sink has no node"))?;
    if let Some(bolt) = plan.feeder(node) {
        return Err(Error::setup(format_args!(
            "--sink: `{0}` is behind {1}, whose results depend on all records before them. To write those results again, \
             stop the pipeline and run `landfall offsets set FILE... --sink {0} --to TIME`",
            request.sink,
            bolt.key(),
        )));
    }
    // Where the records tell the columns, only they tell whether the sink is a mirror.
    if sink.primary_key().is_some() || (plan.spout.reads_changes() && plan.spout.follows_records()) {
        return Err(Error::setup(format_args!(
            "--sink: `{0}` takes a database's changes, and old ones could undo newer ones. To apply all changes from some time \
             on again, stop the pipeline and run `landfall offsets set FILE... --sink {0} --to TIME`",
            request.sink,
        )));
    }
    Ok((node, sink))
}

/// The last backfill for this request, or a new one if there is none, or if it is finished and is wanted `again`. This
/// changes nothing.
pub async fn propose(live: &Topology, request: Request, again: bool) -> Result<Proposal> {
    let (plan, kafka, range) = (&live.plan, &*live.kafka, request.range);
    let (node, sink) = sink_of(plan, &request)?;
    if request.condition.is_some() && successors::replace_rows(sink, kafka).await? {
        return Err(Error::setup(
            "--where: this sink keeps one row for each key, so it can take all rows again; leave it out",
        ));
    }
    let backfills = journal::read(kafka, &plan.name).await?;
    let last = backfills.iter().rfind(|known| known.request == request);
    if let Some(last) = last.filter(|last| !(last.is_finished && again)) {
        return Ok(Proposal { backfill: last.clone(), has_begun: true, warnings: Vec::new() });
    }
    let positions = StoredOffsets::take(live).await?.current(&request.sink)?;
    let reached: Offsets = positions.iter().map(|(partition, position)| (partition.clone(), position.next)).collect();
    let mut ends = Offsets::new();
    each_in_range(live, range, &reached, |batch, record| {
        ends.insert(batch.partition.clone(), batch.offsets[record as usize] + 1);
    })
    .await?;
    if ends.is_empty() {
        return Err(Error::setup(format_args!(
            "Kafka has no record {range} that `{}` has passed. Times are UTC unless they name a zone, and `landfall peek` \
             shows those of the records",
            request.sink
        )));
    }
    let mut warnings = gaps(live, &request, &reached).await?;
    let overlapping = backfills.iter().filter(|other| other.request.sink == request.sink && !other.is_finished);
    for Backfill { request: other, .. } in overlapping.filter(|other| other.request.range.overlaps(&range)) {
        warnings.push(format!("the backfill {} is not finished, and may have landed some of these rows", other.range));
    }
    let backfill = Backfill {
        landfall: journal::FORMAT,
        id: fastrand::u32(..),
        round: last.map_or(0, |last| last.round + 1),
        request,
        ends,
        replayed: filed::replayed(live, node).await?,
        begun_at: clock::now(),
        is_finished: false,
    };
    Ok(Proposal { backfill, has_begun: false, warnings })
}

/// Visits the records of the range that lie before `ends`.
async fn each_in_range(
    topology: &Topology,
    range: TimeRange,
    ends: &Offsets,
    mut visit: impl FnMut(&RawBatch, u32),
) -> Result<()> {
    if ends.is_empty() {
        return Ok(());
    }
    let from = topology.kafka.offsets_at(&Vec::from_iter(ends.keys().cloned()), range.start()).await?;
    let mut batches = Batches::open(&*topology.kafka, &from, ends).await?;
    while let Some((batch, end)) = batches.next().await? {
        let records = batch.records_in(&(0..end)).filter(|&record| range.contains(timestamp(&batch, record)));
        records.for_each(|record| visit(&batch, record));
    }
    Ok(())
}

/// Where the backfill may hold less than its whole range.
async fn gaps(live: &Topology, Request { sink, range, .. }: &Request, reached: &Offsets) -> Result<Vec<String>> {
    let (kafka, partitions) = (&live.kafka, Vec::from_iter(reached.keys().cloned()));
    let oldest = kafka.offsets_at(&partitions, Start::Earliest).await?;
    let starts = kafka.offsets_at(&partitions, range.start()).await?;
    let ends = kafka.offsets_at(&partitions, range.end()).await?;
    let cut = partitions.iter().filter(|partition| oldest[*partition] > 0 && starts[*partition] == oldest[*partition]);
    let behind = partitions.iter().filter(|partition| reached[*partition] < ends[*partition]);
    let [cut, behind] = [cut.collect::<Vec<_>>(), behind.collect()]
        .map(|partitions| Vec::from_iter(partitions.iter().map(ToString::to_string)).join(", "));
    let mut gaps = Vec::new();
    if !cut.is_empty() {
        gaps.push(format!(
            "Kafka has deleted all older records of {cut}, and may have deleted the first of this range"
        ));
    }
    if !behind.is_empty() {
        gaps.push(format!(
            "`{sink}` has not come to the end of the range in {behind}; the pipeline itself lands the rest"
        ));
    }
    Ok(gaps)
}

/// Runs the records through the pipeline, and writes nothing.
pub async fn preview(live: &Topology, backfill: &Backfill) -> Result<Vec<Addition>> {
    let (Request { sink: name, range, .. }, (node, _)) = (&backfill.request, sink_of(&live.plan, &backfill.request)?);
    let backfills = journal::read(&*live.kafka, &live.plan.name).await?;
    let sinks = [(node, backfill.replayed.clone())].into();
    let filed = filed::find(live, &sinks, &backfills, |record| range.contains(record.timestamp)).await?;
    let placer = live.sinks[name].placer().await.at(name)?;
    live.recall_columns().await?;
    let mut recount = Recount::new(live, node, placer.as_ref(), filed);
    let from = recount.offsets_at(range.start(), &backfill.ends).await?;
    recount
        .read(&from, &backfill.ends, |_, _, time| {
            range.contains(time).then_some(Times { least: 1, most: 1, is_before_move: false })
        })
        .await?;

    let (runs, wanted) = (replay::runs(&live.plan.name, &backfills), recount.places.keys().cloned().collect());
    let counted = match placer {
        Some(_) => live.sinks[name].count_places(&runs[1..], Some(&wanted)).await.at(name)?,
        None => None,
    };
    let held = |place: &String| Some(counted.as_ref()?.places.get(place).map_or(0, |rows| rows.counted + rows.open));
    let additions = recount.places.iter().map(|(place, rows)| Addition {
        place: place.clone(),
        rows: rows.least,
        held: held(place),
    });
    Ok(additions.collect())
}

/// Enters it in the journal, and returns the one that stands there for its request.
pub async fn begin(live: &Topology, proposed: Backfill) -> Result<Backfill> {
    journal::write(&*live.kafka, &live.plan.name, &proposed).await?;
    let mut entered = journal::read(&*live.kafka, &live.plan.name).await?.into_iter();
    let entered = entered.find(|entry| entry.request == proposed.request && entry.round == proposed.round);
    entered.ok_or_else(|| Error::outage("Kafka has not kept the backfill's entry; run the command again"))
}

fn derive(mut plan: Plan, backfill: &Backfill) -> Result<(Topology, usize)> {
    let (node, _) = sink_of(&plan, &backfill.request)?;
    let topics = BTreeSet::from_iter(backfill.ends.keys().map(|partition| partition.topic.to_string()));
    plan.spout.subscription = Subscription::Topics(topics.into_iter().collect());
    plan.identity = backfill.name_for(&plan.name);
    // Most of its rejects have been counted against that before.
    plan.max_ratio = None;
    let group = cut::group_plan(&plan, backfill.name_for(&plan.group), plan.spout.subscription.clone());
    let mut stage =
        cut::stage(&plan, Source::Spout, &[node], GroupPlan { start: backfill.request.range.start(), ..group });
    for entry in &mut stage.group.entries {
        if let Role::Sink { start } = &mut entry.role {
            *start = None;
        }
    }
    plan.stages = vec![stage];
    Ok((Topology::new(plan)?, node))
}

/// What to run to its end.
pub async fn topology(live: &Topology, plan: Plan, backfill: &Backfill) -> Result<Topology> {
    let ((mut topology, sink), Request { sink: name, range, .. }) = (derive(plan, backfill)?, &backfill.request);
    let backfills = journal::read(&*live.kafka, &live.plan.name).await?;
    let sinks = [(sink, backfill.replayed.clone())].into();
    let filed = filed::find(live, &sinks, &backfills, |record| range.contains(record.timestamp)).await?;
    let positions = if filed.has_unread { StoredOffsets::take(live).await?.current(name)? } else { Positions::new() };
    let mut unread_letters = BTreeMap::new();
    for (partition, position) in positions {
        for key in [(partition.clone(), false), (partition, true)] {
            let from = filed.last_offsets.get(&key).map_or(position.start, |last| last + 1);
            unread_letters.insert(key, from);
        }
    }
    let mut replaced = BTreeMap::new();
    if successors::replace_rows(sink_of(&live.plan, &backfill.request)?.1, &*live.kafka).await? {
        let mut records = BTreeSet::new();
        each_in_range(live, *range, &backfill.ends, |batch, record| _ = records.insert(RecordId::of(batch, record)))
            .await?;
        live.recall_columns().await?;
        replaced.insert(sink, successors::find(live, sink, &records).await?);
    }
    let waiting = filed.letters.into_iter().filter(|letter| letter.waits);
    let lettered = Vec::from_iter(waiting.map(|letter| (RecordId::in_letter(&letter.envelope), letter.envelope.parts)));
    if !lettered.is_empty() {
        tracing::info!(
            "rows of this range that have dead letters, and are left to `landfall replay`: {}",
            lettered.len()
        );
    }
    let (range, ends, replaced) = (*range, backfill.ends.clone(), Arc::new(replaced));
    topology.backfilling = Some(Backfilling { sink, range, ends, lettered, unread_letters, replaced });
    Ok(topology)
}

/// After its run. It fails if that was stopped before its end.
pub async fn finish(plan: Plan, backfill: &Backfill) -> Result<()> {
    let (Topology { plan, kafka, sinks, .. }, _) = derive(plan, backfill)?;
    let (stage, name) = (&plan.stages[0], &backfill.request.sink);
    let records = stage.group.remembered(&*kafka, &Vec::from_iter(backfill.ends.keys().cloned())).await?;
    let has_ended = backfill.ends.iter().all(|(partition, end)| {
        let next = |task: &String| Some(records.get(partition)?.sinks.get(task)?.next);
        stage.tasks.iter().all(|task| next(&task.name) >= Some(*end))
    });
    if !has_ended {
        return Err(Error::outage(
            "the backfill is not finished; run the same command again, and it goes on from here",
        ));
    }
    sinks[name].finish_backfill().await.at(name)?;
    journal::write(&*kafka, &plan.name, &Backfill { is_finished: true, ..backfill.clone() }).await
}
