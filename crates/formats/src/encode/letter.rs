//! Dead letters: a bad record as Kafka held it, with where it came from and why it was rejected.
//!
//! A letter travels as a row whose one column is its envelope, and its origin is the record itself.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::Result;
use landfall_core::record::{Parts, RawBatch, Rows};
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

static SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("envelope", DataType::Utf8, false)])));

/// Each envelope comes with its record's index in `source`.
pub fn rows(source: &Arc<RawBatch>, mut letters: Vec<(u32, Envelope)>) -> Result<Rows> {
    letters.sort_by_key(|(record, _)| *record);
    let json = |envelope| serde_json::to_string(envelope).expect("strings and numbers can be written to memory");
    let envelopes = StringArray::from_iter_values(letters.iter().map(|(_, envelope)| json(envelope)));
    let origins = letters.iter().map(|(record, _)| *record).collect();
    Rows::new(source.clone(), origins, SCHEMA.clone(), vec![Arc::new(envelopes)])
}

/// All of a letter but the record's own bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub landfall: u32,
    pub pipeline: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub component: String,
    /// The sinks that lack the record.
    pub sinks: Vec<String>,
    /// Which of the record's rows they lack, if it was split before it was rejected.
    #[serde(default, skip_serializing_if = "Parts::is_empty")]
    pub parts: Parts,
    pub reason: String,
}

impl Envelope {
    /// The header of a Kafka letter with which its envelope starts.
    pub const FIRST: &str = "landfall.format";
    /// The last header of a Kafka letter that was too large to hold the record.
    pub const OMITTED: &str = "landfall.omitted";

    pub fn of(letters: &Rows, row: usize) -> Self {
        serde_json::from_str(letters.columns.column(0).as_string::<i32>().value(row)).expect("`rows` wrote it")
    }

    /// As Kafka headers, which follow the record's own.
    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let parts = Vec::from_iter(self.parts.iter().map(|(bolt, part)| format!("{bolt}={part}")));
        let headers = [
            (Self::FIRST, Some(self.landfall.to_string())),
            ("landfall.pipeline", Some(self.pipeline.clone())),
            ("landfall.topic", Some(self.topic.clone())),
            ("landfall.partition", Some(self.partition.to_string())),
            ("landfall.offset", Some(self.offset.to_string())),
            ("landfall.timestamp", self.timestamp.map(|timestamp| timestamp.to_string())),
            ("landfall.component", Some(self.component.clone())),
            ("landfall.sinks", Some(self.sinks.join(","))),
            ("landfall.parts", (!parts.is_empty()).then(|| parts.join(","))),
            ("landfall.reason", Some(self.reason.clone())),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// A letter as a line of JSON.
#[derive(Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub envelope: Envelope,
    pub key: Option<Payload>,
    pub value: Option<Payload>,
    pub headers: Vec<(String, Option<Payload>)>,
}

/// Bytes stay readable where they can.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Payload {
    Text(String),
    Bytes { base64: String },
}

impl From<&[u8]> for Payload {
    fn from(bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Bytes { base64: BASE64_STANDARD.encode(bytes) },
        }
    }
}

pub(super) fn write_json(letters: &Rows, row: usize, out: &mut Vec<u8>) {
    let (source, record) = (&letters.source, letters.origin(row));
    let headers = source.headers(record).map(|header| (header.name.to_owned(), header.value.map(Payload::from)));
    let line = Line {
        envelope: Envelope::of(letters, row),
        key: source.key(record).map(Payload::from),
        value: source.value(record).map(Payload::from),
        headers: headers.collect(),
    };
    serde_json::to_writer(out, &line).expect("strings and numbers can be written to memory");
}
