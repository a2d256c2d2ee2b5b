//! `landfall offsets`

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, Subcommand};
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::metrics::whole_seconds;
use landfall_engine::operate::offsets::{Move, MoveTo, Scope, SinkOffset, StoredOffsets};
use serde_json::{Value, json};

use super::terminal::{confirmed, harmless_json, or_dash, say, table};
use super::{Pipeline, Positioned, offsets_csv};

#[derive(Subcommand)]
pub enum Command {
    /// Each sink's next offset, lag and last commit, per partition
    Show {
        #[command(flatten)]
        pipeline: Positioned,
        /// Print a line of JSON for each sink and partition
        #[arg(long)]
        json: bool,
    },
    /// Move sinks, after showing what that would skip or repeat. The pipeline must not be running
    Set(SetOptions),
    /// Drop the positions of a sink that is gone from the pipeline
    Forget {
        #[command(flatten)]
        pipeline: Pipeline,
        #[arg(long, value_name = "NAME")]
        sink: String,
    },
    /// Let a mirror go on with a table that has stopped at a truncate. The pipeline must not be running
    Resume {
        #[command(flatten)]
        pipeline: Pipeline,
        #[arg(long, value_name = "NAME")]
        sink: String,
        /// As the error names it
        #[arg(long, value_name = "NAME")]
        table: String,
    },
}

#[derive(Args)]
pub struct SetOptions {
    #[command(flatten)]
    pub(super) pipeline: Positioned,
    /// A sink to move, with its dead letters; by default, all
    #[arg(long = "sink", value_name = "NAME")]
    sinks: Vec<String>,
    /// Only in this topic
    #[arg(long = "topic", value_name = "NAME")]
    topics: Vec<String>,
    /// Only in this partition
    #[arg(long = "partition", value_name = "NUMBER")]
    partitions: Vec<i32>,
    #[command(flatten)]
    destination: Destination,
    /// Do it without asking
    #[arg(long)]
    yes: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Destination {
    /// `earliest`, `latest` or a time; or `store` or `group`, for what the sink's own store or the consumer group says
    #[arg(long, value_name = "WHERE")]
    to: Option<String>,
    /// A file of `topic,partition,offset` lines, each offset being the next to read
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Where this other sink stands, or stood before it was renamed
    #[arg(long, value_name = "NAME", requires = "sinks")]
    like: Option<String>,
}

impl Destination {
    fn target(self) -> Result<MoveTo> {
        if let Some(path) = self.csv {
            let text = std::fs::read_to_string(&path).map_err(Error::setup);
            return text.and_then(|text| offsets_csv::parse(&text)).map(MoveTo::Offsets).at(path.display());
        }
        match (self.like, self.to.unwrap_or_default().as_str()) {
            (Some(sink), _) => Ok(MoveTo::Like(sink)),
            (_, "store") => Ok(MoveTo::Store),
            (_, "group") => Ok(MoveTo::Group),
            (_, point) => Start::from_str(point).map(MoveTo::Point).map_err(Error::setup).at("--to"),
        }
    }
}

pub async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Show { pipeline, json } => {
            let sink_offsets = StoredOffsets::take(&pipeline.topology().await?).await?.sink_offsets().await?;
            if json {
                sink_offsets.iter().for_each(|offset| say(harmless_json(&standing_json(offset).to_string())));
                return Ok(());
            }
            table(
                &["sink", "partition", "next", "end", "lag", "last commit", ""],
                sink_offsets.into_iter().map(standing_row),
            );
            Ok(())
        }
        Command::Set(options) => set(options).await,
        Command::Forget { pipeline, sink } => {
            StoredOffsets::take(&pipeline.topology().await?).await?.forget(&sink).await?;
            say(format_args!("`{sink}` is forgotten; what it wrote is untouched"));
            Ok(())
        }
        Command::Resume { pipeline, sink, table } => {
            StoredOffsets::take(&pipeline.topology().await?).await?.resume(&sink, &table).await?;
            say(format_args!(
                "`{sink}` goes on with `{table}`; `landfall replay` lands the changes that it was kept from"
            ));
            Ok(())
        }
    }
}

fn standing_json(SinkOffset { sink, partition, position, end, remark }: &SinkOffset) -> Value {
    let next = position.as_ref().map(|position| position.next);
    json!({
        "sink": sink, "topic": &*partition.topic, "partition": partition.number,
        "next": next, "end": end, "lag": next.map(|next| end - next),
        "committed_at": position.as_ref().map(|position| position.committed_at),
        "remark": Some(remark).filter(|remark| !remark.is_empty()),
    })
}

fn standing_row(SinkOffset { sink, partition, position, end, remark }: SinkOffset) -> Vec<String> {
    let next = position.as_ref().map(|position| position.next);
    let age = position.map(|position| Duration::from_millis((clock::now() - position.committed_at).max(0) as u64));
    let age = age.map(|age| format!("{} ago", whole_seconds(age)));
    vec![
        sink,
        partition.to_string(),
        or_dash(next),
        end.to_string(),
        or_dash(next.map(|next| end - next)),
        or_dash(age),
        remark,
    ]
}

async fn set(SetOptions { pipeline, sinks, topics, partitions, destination, yes }: SetOptions) -> Result<()> {
    let target = destination.target()?;
    let topology = pipeline.topology().await?;
    let stored_offsets = StoredOffsets::take(&topology).await?;
    let moves = stored_offsets.moves(&Scope { sinks, topics, partitions }, &target).await?;
    table(&["sink", "partition", "from", "to", "effect"], moves.iter().map(move_row));
    if yes || confirmed()? {
        stored_offsets.apply(&moves, &target).await?;
        say("done");
    } else {
        say("nothing was changed; add --yes to do this");
    }
    Ok(())
}

fn move_row(Move { sink, partition, from, to }: &Move) -> Vec<String> {
    let effect = match from.map(|from| to.next - from) {
        None => "starts here".to_owned(),
        Some(0) => "stays".to_owned(),
        Some(ahead @ 1..) => format!("skips {ahead}"),
        Some(back) => format!("repeats {}", -back),
    };
    vec![sink.clone(), partition.to_string(), or_dash(*from), to.next.to_string(), effect]
}
