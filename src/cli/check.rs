//! `landfall check`

use std::collections::BTreeSet;

use arrow::datatypes::Schema;
use clap::Args;
use futures::future::join_all;
use landfall_api::access::list;
use landfall_api::rights::{Right, Rights};
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::column_type;
use landfall_engine::Topology;
use landfall_engine::operate::survey::Survey;
use landfall_engine::plan::{Plan, Variant};

use super::Pipeline;
use super::terminal::{legible, say, table};
use crate::web::Server;

const RIGHTS_HEADER: [&str; 4] = ["resource", "name", "rights needed", "tried"];

/// The rights are listed along a record's way. Other kinds of resource come last.
const KINDS: [&str; 9] = [
    "Kafka topic",
    "Kafka consumergroup",
    "Kafka transactionalid",
    "HDFS path, recursive",
    "HDFS path",
    "local folder",
    "S3 prefix",
    "Hive table",
    "HBase table",
];

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    /// Try no server. Fields that only a registry or the records know then go unchecked
    #[arg(long)]
    offline: bool,
}

pub async fn execute(Options { pipeline, offline }: Options) -> Result<()> {
    let mut config = pipeline.config()?;
    config.is_offline = offline;

    config.http.as_ref().map(Server::plan).transpose()?;

    let plan = config.plan().await?;
    print_plan(&plan);
    let mut rights = plan.rights();
    if offline {
        table(&RIGHTS_HEADER[..3], in_order(&rights).into_iter().map(right_row));
        if plan.spout.follows_records() {
            say(
                "\nThe fields come with the records, so the bolts and sinks are checked, and their rights listed, only without --offline.",
            );
        }
        return Ok(());
    }
    let topology = Topology::new(plan)?;
    let survey = Survey::take(&topology).await?;
    print_variants(&survey);
    survey.list_rights(&topology, &mut rights);
    let (denials, findings, by_topic) = tokio::join!(try_rights(rights), probe(&topology), survey.probe(&topology));
    let (found, failures): (Vec<_>, Vec<_>) = findings.into_iter().chain(by_topic).partition(Result::is_ok);
    print_findings(&Vec::from_iter(found.into_iter().flatten()));
    let mut failures = Vec::from_iter(failures.into_iter().filter_map(Result::err));
    if failures.is_empty() {
        failures = denials;
    } else {
        // Most repeat a failure, such as a server that is down, so they stay out of the error.
        denials.iter().for_each(|denial| say(format_args!("failed  {denial}")));
    }
    let failures = Vec::from_iter(failures.iter().map(Error::to_string));
    if failures.is_empty() { Ok(()) } else { Err(Error::setup(failures.join("\nerror: "))) }
}

/// The first line of each is about its component. Further ones describe servers, which many components share.
fn print_findings(findings: &[String]) {
    let servers = BTreeSet::from_iter(findings.iter().flat_map(|found| found.lines().skip(1)));
    servers.iter().for_each(|server| say(format_args!("server  {}", legible(server))));
    if !servers.is_empty() {
        say("");
    }
    findings.iter().filter_map(|found| found.lines().next()).for_each(|own| say(format_args!("ok  {}", legible(own))));
}

fn print_plan(plan: &Plan) {
    for stage in &plan.stages {
        say(format_args!("consumer group {}, workers: {}", stage.group.id, plan.workers));
        let nodes = stage.nodes.iter().map(|&index| {
            let node = &plan.nodes[index];
            vec![
                node.name.clone(),
                node.upstream.map(|input| plan.nodes[input].name.clone()).unwrap_or_default(),
                plan.describe(index),
                plan.schema(index).map(|schema| columns(schema)).unwrap_or_default(),
            ]
        });
        let letters = plan
            .dead_letters
            .iter()
            .map(|letters| vec![DEAD_LETTERS.to_owned(), String::new(), letters.sink.describe(), String::new()]);
        table(&["component", "input", "does", "passes on"], nodes.chain(letters));
        say("");
    }
}

fn columns(schema: &Schema) -> String {
    Vec::from_iter(
        schema.fields().iter().map(|field| format!("{} {}", legible(field.name()), legible(column_type(field)))),
    )
    .join(", ")
}

fn print_variants(survey: &Survey) {
    if !survey.variants.is_empty() {
        let row = |variant: &Variant| {
            vec![variant.topic.to_string(), legible(&*variant.record_type), columns(&variant.fields)]
        };
        table(&["topic", "type", "fields of its latest records"], survey.variants.values().map(|variant| row(variant)));
        say("");
    }
}

/// With its resource's kind and name.
type Listed<'a> = (&'a (&'static str, String), &'a Right);

fn in_order(rights: &Rights) -> Vec<Listed<'_>> {
    let mut listed = Vec::from_iter(&rights.needed);
    listed.sort_by_key(|((kind, _), _)| KINDS.iter().position(|known| known == kind).unwrap_or(KINDS.len()));
    listed
}

fn right_row(((kind, name), right): Listed<'_>) -> Vec<String> {
    vec![(*kind).to_owned(), name.clone(), list(right.needed.iter().copied())]
}

/// Prints them with what came of each, and returns the failures.
async fn try_rights(mut rights: Rights) -> Vec<Error> {
    rights.locate().await;
    let rights = in_order(&rights);
    let outcomes = join_all(rights.iter().map(|(_, right)| right.try_out())).await;
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for (right, outcome) in rights.into_iter().zip(outcomes) {
        let row = right_row(right);
        let tried = match outcome {
            Ok(granted) if granted.is_empty() => "none".to_owned(),
            Ok(granted) => format!("granted: {}", list(granted)),
            Err(error) => {
                failures.push(error.at(format_args!("{} {}", row[0], row[1])));
                "FAILED".to_owned()
            }
        };
        rows.push([row, vec![tried]].concat());
    }
    table(&RIGHTS_HEADER, rows);
    say("");
    failures
}

async fn probe(topology: &Topology) -> Vec<Result<String>> {
    let kafka = async {
        let topics = topology.topics().await?;
        topology.check_outputs(&topics).await?;
        let brokers = topology.describe_kafka(&topics).await?;
        Ok(format!("spout: topics: {}, partitions: {}\n{brokers}", topics.0.len(), topics.partitions().len()))
    };
    // A sink's own dead letters go where the stage's do.
    let tasks = topology.tasks().filter(|task| !matches!(TaskName::of(&task.name), TaskName::LettersOf(_)));
    let sinks = tasks
        .map(async |task| Ok(format!("{}: {}", task.key, topology.sinks[&task.name].probe().await.at(&task.key)?)));
    let bolts = topology.plan.nodes.iter().filter_map(|node| Some((&node.name, node.async_bolt()?)));
    let bolts = bolts.map(async |(name, bolt)| Ok(format!("{name}: {}", bolt.probe().await.at(name)?)));
    let (kafka, bolts, sinks): (Result<String>, _, _) = tokio::join!(kafka, join_all(bolts), join_all(sinks));
    [kafka].into_iter().chain(bolts).chain(sinks).collect()
}
