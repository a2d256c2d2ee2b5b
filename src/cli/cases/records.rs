//! A case's records, as Kafka would give them.

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_api::kafka::Subscription;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord};
use serde_json::Value;

use crate::cases::Record;
use crate::cli::sample::time;
use crate::cli::trial::usual_topic;

/// The start of 2026, so that a case has the same rows on every day.
const USUAL_TIMESTAMP: i64 = 1_767_225_600_000;

/// The last batch is empty. Offsets count from 0 through all partitions, and come with the number of each one's record.
pub fn batches(records: &[Record], spout: &Subscription) -> Result<(Vec<RawBatch>, Vec<usize>)> {
    let (mut batches, mut numbers) = (Vec::new(), Vec::new());
    let mut partition = Partition::new(usual_topic(spout), 0);
    for (number, record) in (1..).zip(records) {
        let place = format!("record {number}");
        if let Some(topic) = record.topic.as_deref().filter(|topic| !spout.includes(topic)) {
            return Err(Error::setup(format_args!("{place}: the spout does not read {topic:?}, but {spout}")));
        }
        partition = Partition::new(record.topic.as_deref().unwrap_or(usual_topic(spout)), record.partition.into());
        let timestamp =
            record.timestamp.as_deref().map_or(Ok(USUAL_TIMESTAMP), time).map_err(Error::setup).at(&place)?;
        let [key, value] =
            [&record.key, &record.value].map(|part| part.as_ref().map(|part| bytes(part, record.base64)));
        let (key, value) = (key.transpose().at(&place)?, value.transpose().at(&place)?);
        let (mut batch, from) = (RawBatchBuilder::default(), numbers.len() as i64);
        for _ in 0..record.repeat {
            let offset = numbers.len() as i64;
            batch.push(RawRecord { offset, timestamp: Some(timestamp), key: key.as_deref(), value: value.as_deref() });
            record.headers.iter().for_each(|(name, value)| batch.push_header(name, Some(value.as_bytes())));
            numbers.push(number);
        }
        batches.extend((record.repeat > 0).then(|| batch.finish(partition.clone(), from..numbers.len() as i64)));
    }
    batches.push(RawBatch::gap(partition, 0..0));
    Ok((batches, numbers))
}

fn bytes(part: &Value, is_base64: bool) -> Result<Vec<u8>> {
    match part {
        Value::String(text) if is_base64 => {
            BASE64_STANDARD.decode(text.trim()).map_err(|_| Error::setup("it is not Base64"))
        }
        Value::String(text) => Ok(text.clone().into_bytes()),
        json => Ok(json.to_string().into_bytes()),
    }
}
