//! A letter that was too large to hold its record points to it, and Kafka may still have it there.

use std::collections::BTreeMap;

use landfall_api::kafka::Kafka;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::RawBatch;
use landfall_formats::decode::letter::{Contents, Reading};

use super::stored::reading;
use crate::lettered::RecordId;
use crate::plan::Plan;
use crate::topics::batches::Batches;

const MOST_BYTES: usize = 8 << 20;

/// The records that some of a batch's letters point to.
pub struct Pointed {
    /// By the letter's offset.
    pub records: BTreeMap<i64, Contents>,
    /// It covers the letters before this offset, which is the batch's end unless their records would be too much.
    pub end: i64,
}

pub async fn follow(plan: &Plan, kafka: &dyn Kafka, sink: &str, letters: &RawBatch) -> Result<Pointed> {
    let (mut pointed, mut bytes) = (Pointed { records: BTreeMap::new(), end: letters.span.end }, 0);
    for record in (0..letters.len() as u32).filter(|&record| letters.value(record).is_none()) {
        let Some(Reading::Pointer(letter)) = reading(plan, letters, record) else { continue };
        let offset = letters.offsets[record as usize];
        if bytes >= MOST_BYTES {
            pointed.end = offset;
            break;
        } else if letter.pipeline == plan.name
            && letter.sinks.iter().any(|name| name == sink)
            && let Some((contents, size)) = fetch(kafka, &RecordId::in_letter(&letter)).await?
        {
            pointed.records.insert(offset, contents);
            bytes += size;
        }
    }
    Ok(pointed)
}

async fn fetch(kafka: &dyn Kafka, id: &RecordId) -> Result<Option<(Contents, usize)>> {
    let partition = &id.partition;
    if !kafka.partitions_of(&partition.topic).await?.contains(partition) {
        return Ok(None);
    }
    let end = kafka.offsets_at(std::slice::from_ref(partition), Start::Latest).await?[partition].min(id.offset + 1);
    let [from, ends] = [id.offset, end].map(|offset| [(partition.clone(), offset)].into());
    let mut batches = Batches::open(kafka, &from, &ends).await?;
    while let Some((batch, _)) = batches.next().await? {
        if let Some(record) = batch.records_in(&(id.offset..end)).find(|&record| RecordId::of(&batch, record) == *id) {
            let [key, value] = [batch.key(record), batch.value(record)].map(|bytes| bytes.map(<[u8]>::to_vec));
            let headers =
                batch.headers(record).map(|header| (header.name.to_owned(), header.value.map(<[u8]>::to_vec)));
            return Ok(Some((Contents { key, value, headers: headers.collect() }, batch.memory_size())));
        }
    }
    Ok(None)
}
