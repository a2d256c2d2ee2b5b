//! Works out a spout's settings from the records of a topic.

use std::num::NonZeroUsize;
use std::sync::Arc;

use landfall_api::kafka::{Fetcher, Kafka, Subscription};
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::RawBatch;
use landfall_engine::operate::sample::{Choice, take};
use landfall_engine::spout::SpoutConfig;
use landfall_formats::decode::{Gzip, framed_json, settings_for};
use landfall_formats::infer::{Inferred, infer};
use landfall_kafka::KafkaConfig;
use landfall_net::kerberos::KerberosConfig;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::sample::Whence;
use super::terminal::legible;

pub const SAMPLE: NonZeroUsize = NonZeroUsize::new(1000).expect("it is not zero");

/// In which Confluent's and Cloudera's serializers may name the schema, instead of before the value.
const FRAME_HEADERS: [&str; 2] = ["__value_schema_id", "value.schema.version.id"];

/// As much of the TOML as it takes to read a topic. The files need not be a whole pipeline yet.
#[derive(Deserialize)]
pub struct Servers {
    pub kafka: Option<KafkaConfig>,
    pub kerberos: Option<KerberosConfig>,
    pub registry: Option<IgnoredAny>,
    pub spout: Option<SpoutConfig>,
}

impl Servers {
    pub fn kafka(&self) -> Result<Arc<dyn Kafka>> {
        let fetcher = self.spout.as_ref().map_or(Fetcher::default(), |spout| spout.fetcher);
        // The client must name a group, which it never joins or asks about.
        landfall_kafka::connect(self.kafka.as_ref(), "landfall", fetcher)?
    }
}

pub struct Recognized {
    /// To stand under `[spout]`.
    pub toml: String,
    pub sampled: usize,
    /// A line for each record that these settings reject.
    pub rejected: Vec<String>,
}

pub async fn recognize(
    kafka: &dyn Kafka,
    topics: Subscription,
    whence: &Whence,
    count: NonZeroUsize,
) -> Result<Recognized> {
    let choice = whence.choice(topics, count);
    let batches = take(kafka, &choice).await?;
    let records = Vec::from_iter(batches.iter().flat_map(|batch| {
        (0..batch.len() as u32).filter_map(move |record| Some((batch, record, unwrapped(batch, record)?)))
    }));
    if records.is_empty() {
        return Err(Error::setup(format_args!("there are no records with values in {} to go by", choice.topics)));
    }
    let values = Vec::from_iter(records.iter().map(|(_, _, value)| value.as_slice()));
    let mut recognized = Recognized { toml: String::new(), sampled: values.len(), rejected: Vec::new() };
    // The latest record tells what the producers do now.
    if let Some(settings) = settings_for(&Vec::from_iter(values.iter().rev().copied())) {
        return Ok(Recognized { toml: settings?, ..recognized });
    } else if values.iter().filter(|value| is_text(value)).count() * 2 < values.len() {
        let toml = "# The values are binary. Bare Avro or Protobuf needs the file of its schema.\nformat = \"bytes\"\n";
        return Ok(Recognized { toml: toml.to_owned(), ..recognized });
    }
    let (mut inferred, mut skipped) = (infer(&values).ok(), 0);
    if inferred.as_ref().is_some_and(|inferred| is_csv(inferred) && !inferred.toml.contains("\nformat.header")) {
        // A file that was sent line by line has its header at the start of the topic.
        let first = take(kafka, &Choice { from: Some(Start::Earliest), offset: None, count: 1, ..choice }).await?;
        let first = first.first().and_then(|batch| unwrapped(batch, 0)).unwrap_or_default();
        let headed = infer(&[&[first.as_slice()][..], &values].concat());
        if let Some(headed) = headed.ok().filter(|headed| headed.toml.contains("\nformat.header")) {
            (inferred, skipped) = (Some(headed), 1);
        }
    }
    let Some(inferred) = inferred.filter(|inferred| !is_csv(inferred) || is_table(inferred, values.len())) else {
        let has_binary_keys = batches.iter().any(|batch| batch.keys.iter().flatten().any(|key| !is_text(key)));
        let key = if has_binary_keys { "key_format = \"bytes\"\n" } else { "" };
        return Ok(Recognized { toml: format!("format = \"text\"\n{key}"), ..recognized });
    };
    for reject in &inferred.rejected {
        let Some((batch, record, _)) = (reject.record as usize).checked_sub(skipped).map(|index| &records[index])
        else {
            continue;
        };
        let (partition, offset) = batch.address(*record);
        recognized
            .rejected
            .push(format!("offset {offset} of {partition} would be rejected: {}", legible(&reject.reason)));
    }
    Ok(Recognized { toml: inferred.toml, ..recognized })
}

/// The value as a decoder would see it, with any frame that is not JSON's in front.
fn unwrapped(batch: &RawBatch, record: u32) -> Option<Vec<u8>> {
    let (mut value, mut inflated) = (batch.value(record)?, Vec::new());
    if Gzip::starts(value) && Gzip::inflate_value(value, &mut inflated).is_ok() {
        value = &inflated;
    }
    let frame =
        batch.headers(record).rfind(|header| FRAME_HEADERS.contains(&header.name)).and_then(|header| header.value);
    let whole = match frame {
        // A GUID names the schema as a number would, and only the latter can be told from other bytes.
        Some([1, guid @ ..]) if guid.len() >= 16 && !guid.starts_with(&[0; 5]) => {
            [&[0, 0, 0, 0, 1], &guid[16..], value].concat()
        }
        frame => [frame.unwrap_or_default(), value].concat(),
    };
    Some(framed_json(&whole).map_or_else(|| whole.clone(), <[u8]>::to_vec))
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && !bytes.contains(&0)
}

fn is_csv(inferred: &Inferred) -> bool {
    inferred.toml.starts_with("format.type = \"csv\"")
}

/// Prose passes for CSV too, with its first sentence as the header. A table has several columns, not all of them text.
fn is_table(inferred: &Inferred, records: usize) -> bool {
    let columns = Vec::from_iter(inferred.toml.lines().filter(|line| line.starts_with("    ")));
    let is_typed = columns.iter().any(|column| !column.trim_end_matches(',').ends_with(" STRING"));
    columns.len() > 1 && is_typed && inferred.rejected.len() * 5 <= records
}
