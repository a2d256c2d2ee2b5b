//! `landfall test`: the records of each of the pipeline's `[[tests]]` go through a trial, with no server.

mod compare;
mod records;

use indexmap::IndexMap;
use landfall_core::config::Layers;
use landfall_core::error::{Error, Locate, Result, suggest};
use landfall_engine::operate::trial::Trial;
use landfall_engine::plan::Plan;
use serde::Deserialize;
use serde_json::{Value, json};

use self::compare::{Lost, loss_differences, row_differences};
use self::records::batches;
use super::Pipeline;
use super::outcomes::{Landed, is_end, landed, losses, preview};
use super::rows::{counted, objects};
use super::terminal::{legible, say};
use crate::cases::Case;
use crate::config::PipelineConfig;

/// All else in the TOML is about servers, whose passwords and certificates a test should not need.
const SECTIONS: [&str; 5] = ["name", "spout", "bolts", "sinks", "dead_letters"];

#[derive(Deserialize)]
struct Cases {
    #[serde(default)]
    tests: Vec<Case>,
}

pub async fn execute(pipeline: Pipeline) -> Result<()> {
    let layers = pipeline.layers()?;
    let Cases { tests } = layers.read()?;
    if tests.is_empty() {
        return Err(Error::setup(
            "tests: the pipeline has no cases; add one as [[tests]], with its `records` and `rows`",
        ));
    }
    let mut failed = 0;
    for case in &tests {
        let differences = run(layers, case).await.unwrap_or_else(|error| vec![error.to_string()]);
        say(format_args!("{}  {}", if differences.is_empty() { "ok    " } else { "FAILED" }, legible(&case.name)));
        differences.iter().for_each(|difference| say(format_args!("        {}", legible(difference))));
        failed += usize::from(!differences.is_empty());
    }
    if failed > 0 {
        return Err(Error::setup(format_args!("{failed} of {} failed", counted(tests.len(), "case"))));
    }
    say(format_args!("{} passed", counted(tests.len(), "case")));
    Ok(())
}

/// Each difference, in words.
async fn run(layers: &Layers, case: &Case) -> Result<Vec<String>> {
    if case.rows.is_empty() && case.rejected.is_empty() && case.dropped.is_none() {
        return Err(Error::setup("the case expects nothing; give it `rows`, `rejected` or `dropped`"));
    }
    let plan = plan(layers, case).await?;
    let ends = (0..plan.nodes.len()).filter(|&node| is_end(&plan, node));
    let mut rows = IndexMap::<&str, Vec<String>>::from_iter(ends.map(|node| (&*plan.nodes[node].name, Vec::new())));
    let (batches, numbers) = batches(&case.records, &plan.spout.subscription)?;
    let (mut trial, mut lost) = (Trial::new(&plan), [Vec::new(), Vec::new()]);
    for batch in batches {
        let is_last = batch.is_empty();
        for stage_run in trial.run(batch.into(), is_last).await? {
            for Landed { node, sink, rows: own, .. } in
                landed(&plan, &stage_run).filter(|landed| !landed.rows.is_empty())
            {
                rows.entry(&plan.nodes[node].name).or_default().extend(objects(&preview(sink, own)?)?);
            }
            for (all, (_, losses)) in lost.iter_mut().zip(losses(&plan, &stage_run)) {
                all.extend(losses.into_iter().map(|loss| Lost {
                    record: loss.origin.and_then(|(_, offset)| numbers.get(offset as usize).copied()),
                    component: loss.component.to_owned(),
                    reason: loss.reason.to_owned(),
                }));
            }
        }
    }
    let mut differences = Vec::new();
    for (sink, expected) in &case.rows {
        let Some(found) = rows.get(sink.as_str()) else {
            let advice = suggest(sink, rows.keys().copied());
            return Err(Error::setup(format_args!("rows: the pipeline has no sink `{sink}`; {advice}")));
        };
        let own = row_differences(expected, found).at(format_args!("rows.{sink}"))?;
        differences.extend(own.into_iter().map(|difference| format!("{sink}: {difference}")));
    }
    let [dropped, rejected] = &lost;
    differences.extend(case.dropped.iter().flat_map(|expected| loss_differences("dropped", expected, dropped)));
    differences.extend(loss_differences("rejected", &case.rejected, rejected));
    Ok(differences)
}

/// Each case has a plan of its own, so that none sees what another has left in a bolt or a decoder.
async fn plan(layers: &Layers, case: &Case) -> Result<Plan> {
    let (mut lacks_schema, mut looked_up) = (false, Vec::new());
    let layers = layers.edited(|all| {
        all.as_object_mut().into_iter().for_each(|all| all.retain(|key, _| SECTIONS.contains(&key.as_str())));
        let bolts = all["bolts"].as_array().into_iter().flatten().filter(|bolt| bolt["type"] == "lookup");
        looked_up.extend(bolts.filter_map(|bolt| Some(bolt["table"].as_str().or(bolt["file"].as_str())?.to_owned())));
        let Some(spout) = all.get_mut("spout").and_then(Value::as_object_mut) else { return };
        spout.extend(case.schema.iter().map(|schema| ("schema".to_owned(), json!(schema))));
        if spout.get("format").is_some_and(needs_registry) {
            lacks_schema = !spout.contains_key("schema");
            spout.insert("format".to_owned(), json!("json"));
        }
        if spout.get("key_format").is_some_and(needs_registry) {
            let format = if spout.contains_key("key_schema") { "json" } else { "text" };
            spout.insert("key_format".to_owned(), json!(format));
        }
    })?;
    if lacks_schema {
        return Err(Error::setup(
            "schema: the spout's columns come from a registry, which a test does not ask; list them here",
        ));
    } else if let Some(unknown) = case.lookups.keys().find(|name| !looked_up.contains(name)) {
        let advice = suggest(unknown, looked_up.iter().map(String::as_str));
        return Err(Error::setup(format_args!("lookups: no `lookup` reads `{unknown}`; {advice}")));
    }
    let mut config = PipelineConfig::read(&layers)?;
    (config.spout.is_trial, config.stand_ins) = (true, Some(case.lookups.clone()));
    config.plan().await
}

fn needs_registry(format: &Value) -> bool {
    let kind = format.get("type").unwrap_or(format).as_str().unwrap_or_default().to_lowercase();
    let has_file = ["schema_file", "descriptor_set"].iter().any(|key| format.get(key).is_some());
    matches!(kind.as_str(), "avro" | "protobuf" | "json_schema") && !has_file
}
