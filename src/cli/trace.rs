//! `landfall trace`

use std::num::NonZeroUsize;

use clap::Args;
use landfall_core::error::{Error, Result};
use landfall_core::record::{RawBatch, Rows};
use landfall_engine::excerpt::{pick, spell_time, timestamp};
use landfall_engine::operate::sample::{Choice, take};
use landfall_engine::operate::trace::{Standing, Tracer};
use landfall_engine::operate::trial::StageRun;
use landfall_engine::plan::{Plan, Work};
use serde_json::json;

use super::Pipeline;
use super::peek::learn_columns;
use super::rows::{as_text, cells, counted, envelope, names, objects, or_null, with_member};
use super::sample::{Whence, topics};
use super::terminal::{harmless_json, legible, or_dash, say, table};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("record").args(["offset", "key"]).required(true))]
#[command(mut_arg("offset", |arg| arg.help("The record's offset")))]
#[command(mut_arg("from", |arg| arg.help("With --key: look back only to this time, or this age, such as 2h")))]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    /// Needed with --offset if the spout reads several
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    #[command(flatten)]
    whence: Whence,
    /// The latest records with this key. The topic is read for them, as far back as --from
    #[arg(long, value_name = "TEXT")]
    key: Option<String>,
    /// With --key: the most records to trace
    #[arg(long, short = 'n', value_name = "N", default_value = "5")]
    count: NonZeroUsize,
    /// Print a line of JSON for each record
    #[arg(long)]
    json: bool,
}

/// What one component has made of the record.
#[derive(Default)]
struct Stop {
    node: usize,
    passed: u64,
    /// `dropped` or `rejected`, with the reason.
    losses: Vec<(&'static str, String)>,
    /// Of a sink, as it would store them.
    rows: Vec<Rows>,
    /// Of a sink: a word for programs, and a sentence.
    state: Option<(&'static str, String)>,
    notes: Vec<String>,
}

pub async fn execute(Options { pipeline, topic, whence, key, count, json }: Options) -> Result<()> {
    let topology = pipeline.topology().await?;
    let (plan, spout) = (&topology.plan, &topology.plan.spout.subscription);
    if let Some(topic) = topic.as_deref().filter(|topic| !spout.includes(topic)) {
        return Err(Error::setup(format_args!("--topic: the spout does not read {topic:?}, but {spout}")));
    }
    let choice = whence.choice(topics(topic.as_deref(), spout)?, if key.is_some() { count } else { NonZeroUsize::MIN });
    let batches = take(&*topology.kafka, &Choice { key: key.clone().map(String::into_bytes), ..choice }).await?;
    let alone =
        batches.iter().flat_map(|batch| (0..batch.len() as u32).map(move |own| pick(batch, |record| record == own)));
    let records = Vec::from_iter(alone.filter(|record| whence.offset.is_none_or(|offset| record.offsets[0] == offset)));
    if records.is_empty() {
        return Err(match key {
            Some(key) => Error::setup(format_args!("--key: Kafka has no record with the key {key:?} in {spout}")),
            None => Error::setup(
                "--offset: there is no record at that offset. It is a transaction's marker, or its record was aborted or \
                 compacted away",
            ),
        });
    }
    let tracer = Tracer::new(&topology, &records).await?;
    learn_columns(&plan.spout, &records).await?;
    for record in &records {
        let stops = stops(plan, &tracer, record, &tracer.follow(record).await?)?;
        if json { say(harmless_json(&as_json(plan, record, &stops)?)) } else { print(plan, record, &stops)? }
    }
    Ok(())
}

fn stops(plan: &Plan, tracer: &Tracer<'_>, record: &RawBatch, runs: &[StageRun]) -> Result<Vec<Stop>> {
    let mut stops = Vec::new();
    for StageRun { flow, nodes } in runs {
        for &node in nodes {
            let (step, mut stop) = (flow.step(node), Stop { node, ..Stop::default() });
            stop.passed = flow.count(node, &(0..i64::MAX));
            stop.losses.extend(step.account.why_filtered.iter().flatten().map(|reason| ("dropped", reason.clone())));
            stop.losses.extend(step.account.rejected.iter().map(|reject| ("rejected", reject.reason.clone())));
            if let Work::Sink { .. } = plan.nodes[node].work {
                for (place, rows) in step.rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                    let sink = flow.work_of(plan, place, node).sink().filter(|_| plan.owner(node).is_none());
                    stop.rows.extend(sink.map(|sink| sink.preview(rows)).transpose()?);
                }
                let is_rejected = flow.rejects(&plan.path(node), &(0..i64::MAX)).next().is_some();
                judge(&mut stop, tracer, record, tracer.standing(node, &flow.source), is_rejected);
            }
            stops.push(stop);
        }
    }
    for sink in plan.sinks().filter(|&sink| plan.owner(sink).is_none()) {
        let Some(bolt) = plan.feeder(sink).filter(|_| stops.iter().all(|stop| stop.node != sink)) else { continue };
        let (input, name) = (stops.iter().find(|stop| stop.node == bolt.repartition), &bolt.topics.name);
        let state = match input.map(|input| input.passed > 0) {
            Some(false) => ("no_row", format!("no row: none of this record's reaches `{name}`")),
            Some(true) if bolt.topics.state.is_dedupe() => {
                ("unknown", format!("`{name}` has not judged the record yet, or Kafka has deleted its result"))
            }
            _ => ("unknown", format!("it takes the results of `{name}`, which are no one record's own")),
        };
        stops.push(Stop { node: sink, state: Some(state), ..Stop::default() });
    }
    Ok(stops)
}

/// The letters and the position are what happened. The rows are what the pipeline makes of the record today.
fn judge(stop: &mut Stop, tracer: &Tracer<'_>, record: &RawBatch, standing: Standing, is_rejected: bool) {
    let letters = tracer.letters(stop.node, record);
    for letter in &letters {
        let fate = if letter.waits { "waits for `landfall replay`" } else { "has been replayed" };
        stop.notes
            .push(format!("a dead letter {fate}; {} said: {}", letter.envelope.component, letter.envelope.reason));
    }
    if is_rejected && letters.is_empty() && matches!(standing, Standing::Passed) {
        stop.notes.push(if tracer.has_unread_letters() {
            "its dead letter may be in a file that is still open, and cannot be read".to_owned()
        } else {
            "no dead letter was found: it has been deleted, or the pipeline did not reject the record then".to_owned()
        });
    }
    for backfill in tracer.backfills(stop.node, record) {
        let progress = if backfill.is_finished { "a" } else { "an unfinished" };
        stop.notes.push(format!("it is in {progress} backfill {}", backfill.request.range));
    }
    let waiting = Vec::from_iter(letters.iter().filter(|letter| letter.waits));
    stop.state = Some(match standing {
        _ if waiting.iter().any(|letter| letter.envelope.parts.is_empty()) => {
            ("dead_letter", "not written: it is a dead letter".to_owned())
        }
        Standing::Behind(Some(next)) => ("pending", format!("not committed yet: the sink stands at offset {next}")),
        Standing::Behind(None) => ("pending", "not committed yet: the sink has not begun in this partition".to_owned()),
        Standing::BeganAt(start) => ("before_start", format!("not read: the sink began at offset {start}")),
        Standing::MovedTo(start) => {
            ("unknown", format!("`offsets set` moved the sink to offset {start}, so it may have been skipped"))
        }
        Standing::Passed if stop.passed == 0 => {
            ("no_row", "no row; the sink has committed beyond the record".to_owned())
        }
        Standing::Passed if waiting.is_empty() => ("committed", "committed".to_owned()),
        Standing::Passed => ("committed", "committed, but for the rows that are dead letters".to_owned()),
    });
}

fn print(plan: &Plan, record: &RawBatch, stops: &[Stop]) -> Result<()> {
    let time = or_dash(timestamp(record, 0).map(spell_time));
    say(format_args!("{}, offset {}, at {time}", record.partition, record.offsets[0]));
    say(format_args!("key: {}\nvalue: {}\n", or_null(record.key(0)), or_null(record.value(0))));
    let mut way = Vec::new();
    for Stop { node, passed, losses, state, .. } in stops {
        let passed = (*passed > 0 && state.is_none()).then(|| format!("passed on {}", counted(*passed, "row")));
        let losses = losses.iter().map(|(outcome, reason)| format!("{outcome}: {}", legible(reason)));
        way.extend(passed.into_iter().chain(losses).map(|outcome| vec![plan.nodes[*node].name.clone(), outcome]));
    }
    table(&["component", "outcome"], way);
    for stop in stops {
        let Some((_, state)) = &stop.state else { continue };
        let title = match plan.owner(stop.node) {
            Some(bolt) => format!("the input of {}", bolt.key()),
            None => format!("{} ({})", plan.nodes[stop.node].name, plan.describe(stop.node)),
        };
        say(format_args!("\n{title}: {state}"));
        stop.notes.iter().for_each(|note| say(legible(note)));
        for rows in &stop.rows {
            table(&names(rows), cells(rows)?);
        }
    }
    say("");
    Ok(())
}

fn as_json(plan: &Plan, record: &RawBatch, stops: &[Stop]) -> Result<String> {
    let mut components = Vec::new();
    for Stop { node, passed, losses, rows, state, notes } in stops {
        let reasons = |kind: &str| Vec::from_iter(losses.iter().filter(|loss| loss.0 == kind).map(|loss| &loss.1));
        let name = &plan.nodes[*node].name;
        let mut object =
            json!({ "name": name, "passed": passed, "dropped": reasons("dropped"), "rejected": reasons("rejected") });
        let Some((state, _)) = state else {
            components.push(object.to_string());
            continue;
        };
        (object["state"], object["notes"]) = (json!(state), json!(notes));
        let rows = rows.iter().map(objects).collect::<Result<Vec<_>>>()?.concat();
        components.push(with_member(&object, "rows", &format!("[{}]", rows.join(","))));
    }
    let mut object = envelope(record, 0);
    object["value"] = json!(record.value(0).map(as_text));
    Ok(with_member(&object, "components", &format!("[{}]", components.join(","))))
}
