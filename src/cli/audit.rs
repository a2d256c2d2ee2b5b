//! `landfall audit`

use clap::Args;
use landfall_core::error::{Error, Result};
use landfall_core::record::Totals;
use landfall_engine::excerpt::{TimeRange, spell_time};
use landfall_engine::operate::audit::{Audited, Verdict, differences, examine_range, remarks};
use serde_json::{Value, json};

use super::Positioned;
use super::rows::counted;
use super::sample::{range, time_or_age};
use super::terminal::{harmless_json, legible, say, table};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Positioned,
    /// Count only where the records from this time on went: a time such as 2026-03-01T00:00:00Z, or an age such as 24h
    #[arg(long, value_name = "TIME", value_parser = time_or_age, allow_hyphen_values = true, conflicts_with = "replay")]
    from: Option<i64>,
    /// The same for those before this time
    #[arg(long, value_name = "TIME", value_parser = time_or_age, allow_hyphen_values = true, conflicts_with = "replay")]
    until: Option<i64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn execute(Options { pipeline, from, until, json }: Options) -> Result<()> {
    let examined = async {
        let range = from.or(until).map(|_| range(from.unwrap_or(i64::MIN), until.unwrap_or(i64::MAX))).transpose()?;
        let topology = pipeline.topology().await?;
        let audited = examine_range(&topology, range).await?;
        Ok::<_, Error>((range, topology, audited))
    };
    let (range, topology, audited) = examined.await.inspect_err(|error| {
        if json {
            say(harmless_json(&json!({ "ok": false, "error": error.to_string() }).to_string()));
        }
    })?;
    let (mut differences, remarks) = (differences(&audited), remarks(&audited));
    if differences.is_empty() && audited.iter().all(|task| task.positions.is_empty()) {
        differences.push("this pipeline has never run, so there is nothing to audit".to_owned());
    }
    // What a stateful bolt or the dead letters write is no sink of the user's.
    let plan = &topology.plan;
    let is_users = |task: &&Audited| plan.find(&task.sink).is_some_and(|node| plan.owner(node).is_none());
    let uncounted = Vec::from_iter(audited.iter().filter(is_users).filter(|task| task.verdict.not_counted.is_some()));
    let uncounted = Vec::from_iter(uncounted.iter().map(|task| task.sink.as_str()));
    if json {
        let report = json!({
            "pipeline": plan.name,
            "ok": differences.is_empty(),
            "range": range.map(|TimeRange { from, until }| json!({ "from": spell_time(from), "until": spell_time(until) })),
            "differences": differences,
            "remarks": remarks,
            "not_counted": uncounted,
            "sinks": Vec::from_iter(audited.iter().map(as_json)),
        });
        say(harmless_json(&report.to_string()));
    } else {
        print_totals(&audited);
        range.into_iter().for_each(|range| say(format_args!("the folders and partitions of the records {range}:")));
        for Audited { sink, verdict, .. } in &audited {
            if verdict.counted.is_some() || uncounted.contains(&sink.as_str()) {
                say(format_args!("{sink}: {}", count_in_words(verdict)));
            }
        }
        remarks.iter().for_each(|remark| say(legible(remark)));
    }
    if !differences.is_empty() {
        return Err(Error::halt(Vec::from_iter(differences.iter().map(legible)).join("\nerror: ")));
    } else if !json {
        let but = if remarks.is_empty() { "" } else { "apart from that, " };
        let trusted = format!("; for `{}`, by the totals alone", uncounted.join("`, `"));
        say(format_args!("{but}every record is accounted for{}", if uncounted.is_empty() { "" } else { &trusted }));
    }
    Ok(())
}

fn print_totals(audited: &[Audited]) {
    let rows = audited.iter().flat_map(|Audited { sink, positions, .. }| {
        positions.iter().map(|(partition, position)| {
            let totals = position.totals;
            let counts = [totals.read, totals.added, totals.filtered, totals.rejected, totals.written]
                .map(|count| count.to_string());
            [sink.clone(), partition.to_string(), position.next.to_string()].into_iter().chain(counts).collect()
        })
    });
    table(&["sink", "partition", "next", "read", "added", "filtered", "dead-lettered", "written"], rows);
    say("");
}

fn count_in_words(verdict: &Verdict) -> String {
    let Some(rows) = verdict.counted else {
        return format!("not counted: {}", legible(verdict.not_counted.as_deref().unwrap_or_default()));
    };
    let mut words =
        format!("counted {} in its {}", counted(rows, "row"), if verdict.is_shared { "table" } else { "files" });
    if verdict.open > 0 {
        words += &format!("; open files, which cannot be read, hold {} more", verdict.open);
    }
    for (rows, who) in [(verdict.replayed, "replays"), (verdict.backfilled, "backfills")] {
        words.extend((rows > 0).then(|| format!("; {who} have written {rows}")));
    }
    words
}

fn as_json(Audited { sink, positions, verdict }: &Audited) -> Value {
    let partitions = positions.iter().map(|(partition, position)| {
        let Totals { read, added, filtered, rejected, written, missed, skipped, repeated } = position.totals;
        json!({
            "topic": &*partition.topic, "partition": partition.number, "next": position.next,
            "read": read, "added": added, "filtered": filtered, "rejected": rejected, "written": written,
            "missed": missed, "skipped": skipped, "repeated": repeated,
        })
    });
    json!({ "name": sink, "rows": verdict, "partitions": Vec::from_iter(partitions) })
}
