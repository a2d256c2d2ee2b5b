//! `landfall init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;
use landfall_core::error::{Error, Locate, Result};
use serde_json::json;

use super::Pipeline;
use super::recognize::{SAMPLE, Servers, recognize};
use super::rows::counted;
use super::sample::{Whence, one_topic};
use super::terminal::say;

const STARTER: &str = include_str!("starter.toml");
/// Of the starter, whose pipeline, topic and outputs are all named so.
const EXAMPLE: &str = "events";
const EXAMPLE_BROKERS: &str = "127.0.0.1:9092";

#[derive(Args)]
pub struct Options {
    /// It must not exist yet
    #[arg(default_value = "pipeline.toml")]
    file: PathBuf,
    /// Look at this topic's latest records, and write a pipeline that reads them
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Where that topic is [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT", requires = "topic", conflicts_with = "servers")]
    brokers: Option<String>,
    /// Instead: a TOML file with [kafka] and the other servers, which the pipeline then leaves out
    #[arg(long, value_name = "FILE", requires = "topic")]
    servers: Vec<PathBuf>,
    /// The schema registry, if the records name their schemas by id
    #[arg(long, value_name = "URL", requires = "topic")]
    registry: Option<String>,
}

impl Options {
    pub(super) fn servers(&self) -> Pipeline {
        Pipeline { files: self.servers.clone() }
    }
}

pub async fn execute(options: Options) -> Result<()> {
    let text = match &options.topic {
        Some(topic) if !options.file.exists() => for_topic(topic, &options).await?,
        _ => STARTER.to_owned(),
    };
    let written = File::create_new(&options.file).and_then(|mut new| new.write_all(text.as_bytes()));
    let written = written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::setup("it exists already; name another file"),
        _ => Error::setup(error),
    });
    written.at(options.file.display())?;
    say(format_args!("wrote {}; edit it, then try `landfall check {}`", options.file.display(), files(&options)));
    Ok(())
}

fn files(Options { file, servers, .. }: &Options) -> String {
    Vec::from_iter([file].into_iter().chain(servers).map(|path| path.display().to_string())).join(" ")
}

async fn for_topic(topic: &str, options: &Options) -> Result<String> {
    let mut layers = options.servers().layers()?.clone();
    let known = layers.read::<Servers>()?.kafka.map(|kafka| kafka.brokers.join(","));
    let brokers = options.brokers.clone().or(known).unwrap_or_else(|| EXAMPLE_BROKERS.to_owned());
    if options.servers.is_empty() {
        layers = layers.edited(|all| all["kafka"]["brokers"] = json!(brokers))?;
    }
    let servers: Servers = layers.read()?;
    let recognized = recognize(&*servers.kafka()?, one_topic(topic)?, &Whence::default(), SAMPLE).await?;
    let mut registry = String::new();
    if recognized.toml.contains("[registry]") && (options.registry.is_some() || servers.registry.is_none()) {
        let url = options.registry.as_ref().ok_or_else(|| {
            Error::setup(format_args!("the records of {topic} name their schemas by id; say where with --registry URL"))
        })?;
        let dialect = if recognized.toml.contains("cloudera") { "dialect = \"cloudera\"\n" } else { "" };
        registry = format!("\n[registry]\nurl = {}\n{dialect}", json!(url));
    }
    say(format_args!("read {} of {topic}", counted(recognized.sampled, "record")));
    if let Some(first) = recognized.rejected.first() {
        say(format_args!("{} would be dead letters; {first}", recognized.rejected.len()));
    }
    let settings = Vec::from_iter(recognized.toml.lines().filter(|line| !line.contains("[registry]"))).join("\n");
    let brokers = options.servers.is_empty().then_some(brokers.as_str());
    Ok(adapt(topic, &settings, brokers, &files(options)) + &registry)
}

/// The starter with a spout for the topic, and without the example's bolts. Without `brokers`, it names no server.
fn adapt(topic: &str, settings: &str, brokers: Option<&str>, files: &str) -> String {
    let name: String = topic.trim_start_matches(['.', '_', '-']).chars().take(100).collect();
    let name = if name.is_empty() { EXAMPLE.to_owned() } else { name };
    let table = name.to_lowercase().replace(['.', '-'], "_");
    let files = files.replace(char::is_control, " ");
    let mut paragraphs = vec![format!(
        "# A landfall pipeline: it reads {topic} from Kafka, and lands it exactly once.\n#\n\
         #   landfall peek {files}\n#   landfall try {files} --sample\n#   landfall check {files}\n#   landfall run {files}"
    )];
    for paragraph in STARTER.trim_end().split("\n\n").skip(1) {
        if paragraph.starts_with("# The servers") && brokers.is_none() {
            break;
        } else if paragraph.contains("[spout]") {
            paragraphs.push(format!("[spout]\ntopics = [\"{topic}\"]\n{settings}"));
            paragraphs.push(
                "# Each bolt takes the rows of the one above. Expressions are Hive's SQL.\n# [[bolts]]\n\
                 # type = \"filter\"\n# where = \"_partition >= 0\""
                    .to_owned(),
            );
        } else if !paragraph.contains("[[bolts]]") && !paragraph.contains("[[tests]]") {
            let own = paragraph.replace(EXAMPLE, if paragraph.contains("table = ") { &table } else { &name });
            paragraphs.push(own.replace(&format!("\"{EXAMPLE_BROKERS}\""), &json!(brokers).to_string()));
        }
    }
    paragraphs.join("\n\n") + "\n"
}
