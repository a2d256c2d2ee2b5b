//! `landfall infer`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use landfall_core::error::{Error, Result};
use landfall_formats::decode::{framed_json, settings_for};
use landfall_formats::infer::infer;

use super::Pipeline;
use super::input::{LineOptions, Lines};
use super::recognize::{SAMPLE, Servers, recognize};
use super::sample::{Whence, one_topic};
use super::terminal::{legible, say};

/// The sample is held in memory, so no more than this is read.
const MAX_LINES: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;

#[derive(Args)]
pub struct Options {
    /// TOML files with [kafka]. With them, the sample is a topic's records instead of standard input
    #[arg(value_name = "FILE", conflicts_with_all = ["key_separator", "base64"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: LineOptions,
    /// By default, all that the spout reads
    #[arg(long, value_name = "NAME", requires = "files")]
    topic: Option<String>,
    /// How many records to read [default: 1000]
    #[arg(long, value_name = "N", requires = "files", num_args = 0..=1, default_missing_value = "1000")]
    sample: Option<NonZeroUsize>,
    #[command(flatten)]
    whence: Whence,
}

impl Options {
    pub(super) fn servers(&self) -> Pipeline {
        Pipeline { files: self.files.clone() }
    }
}

pub async fn execute(options: Options) -> Result<()> {
    if options.files.is_empty() && options.whence.is_given() {
        return Err(Error::setup("to read a topic, name a TOML file that has [kafka]"));
    } else if options.files.is_empty() {
        return of_lines(options.input);
    }
    let servers: Servers = options.servers().layers()?.read()?;
    let topics = match (&options.topic, &servers.spout) {
        (Some(topic), _) => one_topic(topic)?,
        (None, Some(spout)) => spout.subscription().map_err(|error| error.within("spout"))?,
        (None, None) => return Err(Error::setup("--topic: the files have no [spout], so name the topic to read")),
    };
    let recognized = recognize(&*servers.kafka()?, topics, &options.whence, options.sample.unwrap_or(SAMPLE)).await?;
    say(recognized.toml.trim_end());
    recognized.rejected.iter().for_each(|line| eprintln!("{line}"));
    Ok(())
}

fn of_lines(options: LineOptions) -> Result<()> {
    let (mut input, mut sample, mut bytes) = (Lines::of_stdin(options), Vec::new(), 0);
    while let Some(line) = input.next()? {
        if sample.len() == MAX_LINES || bytes >= MAX_BYTES {
            eprintln!("only the first {} lines were read", sample.len());
            break;
        }
        bytes += line.value.len();
        sample.push(framed_json(line.value).unwrap_or(line.value).to_vec());
    }
    let sample = Vec::from_iter(sample.iter().map(Vec::as_slice));
    if let Some(settings) = settings_for(&sample) {
        return settings.map(|settings| say(settings.trim_end()));
    }
    let inferred = infer(&sample)?;
    say(inferred.toml.trim_end());
    for reject in inferred.rejected {
        eprintln!("line {} would be rejected: {}", reject.record + 1, legible(reject.reason));
    }
    Ok(())
}
