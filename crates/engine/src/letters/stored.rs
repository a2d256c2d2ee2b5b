//! Reads through the letters that a pipeline has committed.

use landfall_api::dead_letters::LetterStorage;
use landfall_api::kafka::Kafka;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::RawBatch;
use landfall_formats::decode::letter::Reading;
use landfall_formats::encode::letter::Envelope;

use super::lines::{Lines, readings};
use crate::excerpt::timestamp;
use crate::plan::Plan;
use crate::topics::batches::each_record;

/// The envelope, if it is one of the pipeline's letters.
pub fn usable(plan: &Plan, reading: Reading) -> Option<Box<Envelope>> {
    match reading {
        Reading::Letter(envelope, _) | Reading::Pointer(envelope) if envelope.pipeline == plan.name => Some(envelope),
        _ => None,
    }
}

/// A record of the topic that a replay reads. `None` if its line was too long to be copied.
pub fn reading(plan: &Plan, letters: &RawBatch, record: u32) -> Option<Reading> {
    match plan.dead_letters.as_ref().map(|letters| &letters.storage) {
        Some(LetterStorage::Files(_)) => letters.value(record).map(Reading::of_line),
        _ => Some(Reading::of_record(letters, record)),
    }
}

/// For such a record, if it is the copy of a line: the file's name, and where the line ends in it.
pub fn copied_from(letters: &RawBatch, record: u32) -> Option<(&str, u64)> {
    let (file, end) = str::from_utf8(letters.key(record)?).ok()?.rsplit_once(':')?;
    Some((file, end.parse().ok()?))
}

/// For such a record: when its letter was written, or its file begun.
pub fn written_at(plan: &Plan, letters: &RawBatch, record: u32) -> Option<i64> {
    match plan.dead_letters.as_ref().map(|letters| &letters.storage) {
        Some(LetterStorage::Files(files)) => files.created_at(copied_from(letters, record)?.0),
        _ => timestamp(letters, record),
    }
}

/// Visits each letter, where the pipeline has written it, with its time as for [`written_at`]. Returns whether
/// those were all, which they are not while the end of an open file cannot be read.
pub async fn each_letter(
    plan: &Plan,
    kafka: &dyn Kafka,
    mut visit: impl FnMut(&Envelope, Option<i64>),
) -> Result<bool> {
    let mut visit = |reading, at| usable(plan, reading).into_iter().for_each(|envelope| visit(&envelope, at));
    match plan.dead_letters.as_ref().map(|letters| &letters.storage) {
        Some(LetterStorage::Topic(topic)) => {
            let partitions = kafka.partitions_of(topic).await?;
            kafka.await_transactions(&partitions).await?;
            let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
            each_record(kafka, &ends, |batch, record| {
                visit(Reading::of_record(batch, record), written_at(plan, batch, record))
            })
            .await
            .map(|()| true)
        }
        Some(LetterStorage::Files(files)) => {
            let mut is_whole = true;
            for file in files.list(std::slice::from_ref(&plan.name)).await? {
                let mut lines = Lines::new(&**files, &file, 0);
                while let Some(chunk) = lines.next().await? {
                    readings(&chunk).for_each(|reading| visit(reading, files.created_at(&file.name)));
                }
                is_whole &= !lines.has_unread();
            }
            Ok(is_whole)
        }
        None => Ok(true),
    }
}
