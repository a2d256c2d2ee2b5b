//! `landfall query`

use std::path::PathBuf;

use arrow::array::AsArray;
use clap::Args;
use landfall_core::error::{Error, Result};
use landfall_formats::encode::{OutputFormat, as_text};
use landfall_state::{Query, Replica};

use super::Pipeline;
use super::terminal::{harmless_json, legible, say, table};

#[derive(Args)]
pub struct Options {
    /// The aggregate's name
    #[arg(value_name = "BOLT")]
    bolt: String,
    /// TOML files, each laid over those before it, and values that the rows must have, such as word=moon
    #[arg(value_name = "FILE|FIELD=VALUE", required = true)]
    words: Vec<String>,
    /// The most rows to print [default: 100]
    #[arg(long, value_name = "COUNT")]
    top: Option<String>,
    /// Print those with the greatest value of this field first
    #[arg(long, value_name = "FIELD")]
    by: Option<String>,
    /// Print each row as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Options {
    pub(super) fn pipeline(&self) -> Pipeline {
        Pipeline { files: self.words.iter().filter(|word| parameter(word).is_none()).map(PathBuf::from).collect() }
    }
}

fn parameter(word: &str) -> Option<(String, String)> {
    let (field, value) = word.split_once('=').filter(|(field, _)| !field.contains('/'))?;
    Some((field.to_owned(), value.to_owned()))
}

pub async fn execute(options: Options) -> Result<()> {
    let (pipeline, Options { bolt, words, top, by, json }) = (options.pipeline(), options);
    let mut parameters = Vec::from_iter(words.iter().filter_map(|word| parameter(word)));
    parameters
        .extend([("top", top), ("by", by)].into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    if bolt.ends_with(".toml") || pipeline.files.is_empty() {
        return Err(Error::setup(
            "name the aggregate first, and then the files: landfall query BOLT FILE... [FIELD=VALUE]...",
        ));
    }
    let plan = pipeline.config()?.plan().await?;
    let kafka = plan.kafka.clone()?;
    let topics = plan.aggregate(&bolt)?;
    let rows = Replica::new(kafka, topics.clone()).answer(&Query::parse(&topics.state, &parameters)?).await?;
    if json {
        OutputFormat::Json
            .column(&rows)?
            .as_binary::<i32>()
            .iter()
            .flatten()
            .for_each(|object| say(harmless_json(&String::from_utf8_lossy(object))));
        return Ok(());
    }
    let columns = rows.columns.columns().iter().map(as_text).collect::<Result<Vec<_>>>()?;
    let mut columns = Vec::from_iter(columns.iter().map(|column| column.iter()));
    let header = Vec::from_iter(rows.columns.schema_ref().fields().iter().map(|field| field.name().as_str()));
    let row = |_| columns.iter_mut().map(|column| legible(column.next().flatten().unwrap_or("NULL"))).collect();
    table(&header, (0..rows.len()).map(row));
    Ok(())
}
