//! Follows the store of a pipeline's dead letters, whichever process wrote them, for an operator to see.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use landfall_api::dead_letters::{LetterFiles, LetterStorage};
use landfall_api::kafka::Kafka;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::{Offsets, Partition};
use landfall_formats::decode::letter::Reading;

use super::samples::{Sample, record_fields, shorten};
use crate::letters::lines::{LONGEST_LINE, Lines};
use crate::topics::batches::Batches;
use crate::topology::Topology;

/// The position in a file that will never have more.
const FINISHED: u64 = u64::MAX;

/// How far the store has been read.
#[derive(Clone, Default)]
pub struct LetterFeed {
    offsets: Offsets,
    /// By the file's name.
    positions: BTreeMap<String, u64>,
    /// Whether some committed letters could not be read, as those at the end of an open file on HDFS cannot.
    pub is_partial: bool,
}

/// The latest of the letters seen, by their records' times.
struct Latest<'a> {
    pipeline: &'a str,
    most: usize,
    letters: Vec<Sample>,
}

impl LetterFeed {
    /// Up to `most` of those that are new since the last call, the oldest first and without numbers. Any others are
    /// passed over for good. A call that fails or is cancelled changes nothing.
    pub async fn read_new(&mut self, Topology { plan, kafka, .. }: &Topology, most: usize) -> Result<Vec<Sample>> {
        let (mut next, mut latest) = (self.clone(), Latest { pipeline: &plan.name, most, letters: Vec::new() });
        match plan.dead_letters.as_ref().map(|letters| &letters.storage) {
            Some(LetterStorage::Topic(topic)) => next.read_topic(&**kafka, topic, &mut latest).await?,
            Some(LetterStorage::Files(files)) => next.read_files(&**files, &mut latest).await?,
            None => {}
        }
        *self = next;
        latest.trim();
        Ok(latest.letters)
    }

    async fn read_topic(&mut self, kafka: &dyn Kafka, topic: &str, latest: &mut Latest<'_>) -> Result<()> {
        let partitions = kafka.partitions_of(topic).await?;
        let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
        let starts = Offsets::from_iter(ends.iter().map(|(partition, &end)| {
            // An offset beyond the end is of a topic that has since been made again.
            let known = self.offsets.get(partition).copied().filter(|&known| known <= end).unwrap_or(0);
            // Each letter may be followed by the marker of its transaction.
            (partition.clone(), known.max(end - 2 * latest.most as i64))
        }));
        let mut batches = Batches::open(kafka, &starts, &ends).await?;
        while let Some((batch, end)) = batches.next().await? {
            for record in batch.records_in(&(starts[&batch.partition]..end)) {
                latest.add(Reading::of_record(&batch, record), batch.timestamps.value(record as usize));
            }
        }
        self.offsets = ends;
        Ok(())
    }

    async fn read_files(&mut self, store: &dyn LetterFiles, latest: &mut Latest<'_>) -> Result<()> {
        let mut files = store.list(&[latest.pipeline.to_owned()]).await?;
        files.sort_by_key(|file| Reverse(store.created_at(&file.name)));
        let known = std::mem::take(&mut self.positions);
        self.is_partial = false;
        for file in &files {
            let mut lines = Lines::new(store, file, known.get(&file.name).copied().unwrap_or(0));
            // An open file may have been begun long ago, and still hold the latest letter.
            let is_wanted = file.committed.is_some() || latest.letters.len() < latest.most;
            if is_wanted && lines.position != FINISHED {
                let created_at = store.created_at(&file.name).unwrap_or(0);
                while let Some(chunk) = lines.next().await? {
                    let last = Vec::from_iter(chunk.split_inclusive(|&byte| byte == b'\n').rev().take(latest.most));
                    for line in last.into_iter().rev().filter(|line| line.len() <= LONGEST_LINE) {
                        latest.add(Reading::of_line(line), created_at);
                    }
                }
            }
            self.is_partial |= lines.has_unread();
            self.positions.insert(file.name.clone(), file.committed.map_or(FINISHED, |_| lines.position));
        }
        Ok(())
    }
}

impl Latest<'_> {
    /// `stored_at` stands in for the time of a record that has none.
    fn add(&mut self, reading: Reading, stored_at: i64) {
        let (envelope, fields) = match reading {
            Reading::Letter(envelope, record) => {
                (envelope, record_fields(record.key.as_deref(), record.value.as_deref()))
            }
            Reading::Pointer(envelope) => (envelope, record_fields(None, Some(b"(too large for its letter)"))),
            Reading::Newer | Reading::Foreign => return,
        };
        if envelope.pipeline != self.pipeline {
            return;
        }
        self.letters.push(Sample {
            number: 0,
            at: envelope.timestamp.unwrap_or(stored_at),
            component: shorten(envelope.component.as_bytes()),
            partition: Partition::new(envelope.topic.as_str(), envelope.partition),
            offset: envelope.offset,
            fields,
            reason: Some(shorten(envelope.reason.as_bytes())),
        });
        if self.letters.len() >= 2 * self.most {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.letters.sort_by_key(|letter| (letter.at, letter.offset));
        self.letters.drain(..self.letters.len().saturating_sub(self.most));
    }
}
