//! Copies dead letters from files into a topic, where a sink can have a position among them.
//!
//! Each record is one line, keyed by where that line ends in which file. So the topic is its own
//! account of what has been copied, and nothing else can expire or fall out of step with it.

use std::collections::BTreeMap;

use landfall_api::dead_letters::{LetterFile, LetterFiles};
use landfall_api::kafka::{Fetched, Kafka, Outgoing, Producer};
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;

use super::lines::{LONGEST_LINE, Lines};
use super::stored::copied_from;
use crate::topics::own::{OwnTopic, Settings};

const SETTINGS: Settings = &[
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("max.message.bytes", "16777216"),
];

pub fn topic(pipeline: &str) -> OwnTopic {
    OwnTopic::new(pipeline, "letters", SETTINGS)
}

pub async fn copy(kafka: &dyn Kafka, topic: &str, files: &dyn LetterFiles, pipelines: &[String]) -> Result<()> {
    // First, since it stops any other copier and settles its last transaction.
    let producer = kafka.producer(Some(topic), LONGEST_LINE + 1024).await?;
    let copied = copied_lengths(kafka, topic).await?;
    for file in files.list(pipelines).await? {
        let LetterFile { name, path, .. } = &file;
        let mut lines = Lines::new(files, &file, copied.get(name).copied().unwrap_or(0));
        while let Some(chunk) = lines.next().await? {
            send_lines(producer.as_ref(), topic, name, lines.position - chunk.len() as u64, &chunk).await?;
        }
        if lines.has_unread() {
            tracing::warn!(
                "{path} is still open, so its last letters cannot be read; replay again once it has rotated or the pipeline has been restarted"
            );
        }
    }
    Ok(())
}

/// `lines` begin at `start` in the file.
async fn send_lines(producer: &dyn Producer, topic: &str, file: &str, start: u64, lines: &[u8]) -> Result<()> {
    producer.begin()?;
    let mut end = start;
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        end += line.len() as u64;
        let (key, value) = (format!("{file}:{end}"), Some(line).filter(|line| line.len() <= LONGEST_LINE));
        producer.send(&Outgoing { topic, key: Some(key.as_bytes()), value, ..Outgoing::default() }).await?;
    }
    producer.flush().await?;
    producer.commit_records().await
}

/// How many bytes of each file the topic holds.
async fn copied_lengths(kafka: &dyn Kafka, topic: &str) -> Result<BTreeMap<String, u64>> {
    let partition = Partition::new(topic, 0);
    let end = kafka.offsets_at(std::slice::from_ref(&partition), Start::Latest).await?[&partition];
    let (mut reader, mut next, mut lengths) = (kafka.read_from(&[(partition, 0)].into())?, 0, BTreeMap::new());
    while next < end {
        let Fetched::Batch(batch) = reader.next().await? else {
            return Err(Error::halt(format_args!(
                "records were deleted from the topic {topic}, so it no longer says which letters have been replayed"
            )));
        };
        let lines = (0..batch.len() as u32).filter_map(|record| copied_from(&batch, record));
        lengths.extend(lines.map(|(file, end)| (file.to_owned(), end)));
        next = batch.span.end;
    }
    Ok(lengths)
}
