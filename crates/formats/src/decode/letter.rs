//! Dead letters, read back from either of their stored forms.

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::record::RawBatch;
use serde::Deserialize;

use crate::encode::letter::{Envelope, FORMAT, Line, Payload};

#[derive(Debug, PartialEq, Eq)]
pub enum Reading {
    Letter(Box<Envelope>, Contents),
    /// A letter that was too large to hold its record.
    Pointer(Box<Envelope>),
    /// A letter in a format that is newer than this program.
    Newer,
    Foreign,
}

/// The record that was rejected.
#[derive(Debug, PartialEq, Eq)]
pub struct Contents {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Reading {
    pub fn of_record(batch: &RawBatch, record: u32) -> Self {
        read_record(batch, record).unwrap_or(Self::Foreign)
    }

    pub fn of_line(line: &[u8]) -> Self {
        read_line(line).unwrap_or(Self::Foreign)
    }
}

fn read_record(batch: &RawBatch, record: u32) -> Option<Reading> {
    let headers = Vec::from_iter(batch.headers(record));
    // The last, since the record may itself be another pipeline's letter.
    let (own, added) = headers.split_at(headers.iter().rposition(|header| header.name == Envelope::FIRST)?);
    let text = |name: &str| str::from_utf8(added.iter().find(|header| header.name == name)?.value?).ok();
    let list = |name: &str| text(name).unwrap_or_default().split_terminator(',');
    let part = |entry: &str| entry.split_once('=').and_then(|(bolt, part)| Some((bolt.to_owned(), part.parse().ok()?)));
    let landfall = text(Envelope::FIRST)?.parse().ok()?;
    if landfall > FORMAT {
        return Some(Reading::Newer);
    }
    let envelope = Box::new(Envelope {
        landfall,
        pipeline: text("landfall.pipeline")?.to_owned(),
        topic: text("landfall.topic")?.to_owned(),
        partition: text("landfall.partition")?.parse().ok()?,
        offset: text("landfall.offset")?.parse().ok()?,
        timestamp: text("landfall.timestamp").map(str::parse).transpose().ok()?,
        component: text("landfall.component")?.to_owned(),
        sinks: list("landfall.sinks").map(str::to_owned).collect(),
        parts: list("landfall.parts").map(part).collect::<Option<_>>()?,
        reason: text("landfall.reason")?.to_owned(),
    });
    if text(Envelope::OMITTED).is_some() {
        return Some(Reading::Pointer(envelope));
    }
    let [key, value] = [batch.key(record), batch.value(record)].map(|bytes| bytes.map(<[u8]>::to_vec));
    let headers = own.iter().map(|header| (header.name.to_owned(), header.value.map(<[u8]>::to_vec))).collect();
    Some(Reading::Letter(envelope, Contents { key, value, headers }))
}

fn read_line(line: &[u8]) -> Option<Reading> {
    #[derive(Deserialize)]
    struct Versioned {
        landfall: u32,
    }
    if serde_json::from_slice::<Versioned>(line).ok()?.landfall > FORMAT {
        return Some(Reading::Newer);
    }
    let Line { envelope, key, value, headers } = serde_json::from_slice(line).ok()?;
    let bytes = |payload: Option<Payload>| match payload {
        None => Some(None),
        Some(Payload::Text(text)) => Some(Some(text.into_bytes())),
        Some(Payload::Bytes { base64 }) => BASE64_STANDARD.decode(base64).ok().map(Some),
    };
    let headers = headers.into_iter().map(|(name, value)| Some((name, bytes(value)?))).collect::<Option<_>>()?;
    Some(Reading::Letter(Box::new(envelope), Contents { key: bytes(key)?, value: bytes(value)?, headers }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::AsArray;
    use landfall_core::record::{Partition, RawBatchBuilder, RawRecord};

    use super::*;
    use crate::encode::{OutputFormat, letter};

    fn envelope() -> Envelope {
        Envelope {
            landfall: FORMAT,
            pipeline: "p".into(),
            topic: "t".into(),
            partition: 2,
            offset: 7,
            timestamp: None,
            component: "select".into(),
            sinks: vec!["a".into(), "b".into()],
            parts: [("explode".into(), 0), ("split".into(), 3)].into(),
            reason: "bad\n".into(),
        }
    }

    /// A tombstone that was itself a letter.
    fn contents() -> Contents {
        let headers = vec![(Envelope::FIRST.into(), Some(b"9".into())), (Envelope::OMITTED.into(), None)];
        Contents { key: Some(b"\xff\0".into()), value: None, headers }
    }

    fn record(added: &[(&str, String)]) -> Arc<RawBatch> {
        let (Contents { key, headers, .. }, mut batch) = (contents(), RawBatchBuilder::with_capacity(1, 0, 0));
        batch.push(RawRecord { key: key.as_deref(), ..RawRecord::default() });
        headers.iter().for_each(|(name, value)| batch.push_header(name, value.as_deref()));
        added.iter().for_each(|(name, value)| batch.push_header(name, Some(value.as_bytes())));
        Arc::new(batch.finish(Partition::new("t", 0), 0..1))
    }

    #[test]
    fn both_forms_give_back_what_went_in() {
        let expected = Reading::Letter(Box::new(envelope()), contents());
        assert_eq!(Reading::of_record(&record(&envelope().headers()), 0), expected);
        let lines = OutputFormat::DeadLetter.column(&letter::rows(&record(&[]), vec![(0, envelope())]).unwrap());
        assert_eq!(Reading::of_line(lines.unwrap().as_binary::<i32>().value(0)), expected);
    }

    /// The letters of `tests/data/formats/1`, in either form.
    fn frozen(sinks: &[&str]) -> [Reading; 2] {
        let letter = |offset: i64, component: &str, sinks: &[&str], parts: &[(&str, u32)], reason: &str| Envelope {
            landfall: 1,
            pipeline: "frozen".into(),
            topic: "frozen".into(),
            partition: 0,
            offset,
            timestamp: Some(1798200000000 + offset),
            component: component.into(),
            sinks: sinks.iter().map(|sink| sink.to_string()).collect(),
            parts: parts.iter().map(|(bolt, part)| (bolt.to_string(), *part)).collect(),
            reason: reason.into(),
        };
        let held = |key: &[u8], value: &str, trace: &str| Contents {
            key: Some(key.to_vec()),
            value: Some(value.as_bytes().to_vec()),
            headers: vec![("trace".to_owned(), Some(trace.as_bytes().to_vec()))],
        };
        let unfit = "field `n`: `1.5` does not fit int: it has a fraction";
        let uncast = r#"CAST(if(word = 'comer', word, '1') AS INT) AS one: "comer" is not a valid INT"#;
        [
            Reading::Letter(
                Box::new(letter(3, "spout", sinks, &[], unfit)),
                held(b"\xff\0", r#"{"word":"star","n":1.5}"#, "abc"),
            ),
            Reading::Letter(
                Box::new(letter(5, "files", &["files"], &[("split", 1)], uncast)),
                held(b"k", r#"{"word":"late comer","n":1,"t":"2026-03-01 09:30:00"}"#, "def"),
            ),
        ]
    }

    #[test]
    fn format_1_opens_as_lines_and_a_newer_one_is_refused() {
        let lines = Vec::from_iter(include_str!("../../../../tests/data/formats/1/letters.jsonl").lines());
        let expected = frozen(&["totals_in", "snapshots_in", "windows_in", "dedupe_in", "files"]);
        assert_eq!([0, 1].map(|index| Reading::of_line(lines[index].as_bytes())), expected);
        let newer = lines[0].replace(r#""landfall":1"#, r#""landfall":2"#);
        assert_eq!(Reading::of_line(newer.as_bytes()), Reading::Newer);
    }

    #[test]
    fn format_1_opens_as_records_and_a_newer_one_is_refused() {
        #[derive(Deserialize)]
        struct Stored {
            key: String,
            value: String,
            headers: Vec<(String, String)>,
        }
        let read = |line: &str| {
            let Stored { key, value, headers } = serde_json::from_str::<Stored>(line).unwrap();
            let [key, value] = [key, value].map(|text| BASE64_STANDARD.decode(text).unwrap());
            let mut batch = RawBatchBuilder::with_capacity(1, 0, 0);
            batch.push(RawRecord { key: Some(key.as_slice()), value: Some(value.as_slice()), ..RawRecord::default() });
            headers.iter().for_each(|(name, value)| batch.push_header(name, Some(value.as_bytes())));
            Reading::of_record(&batch.finish(Partition::new("letters", 0), 0..1), 0)
        };
        let lines = Vec::from_iter(include_str!("../../../../tests/data/formats/1/letters-kafka.jsonl").lines());
        assert_eq!([read(lines[0]), read(lines[1])], frozen(&["files"]));
        assert_eq!(read(&lines[0].replace(r#"format","1""#, r#"format","2""#)), Reading::Newer);
    }

    #[test]
    fn what_is_not_a_whole_letter_is_told_apart() {
        let mut headers = envelope().headers();
        assert_eq!(Reading::of_record(&record(&headers[..3]), 0), Reading::Foreign);
        headers.push((Envelope::OMITTED, "true".into()));
        assert_eq!(Reading::of_record(&record(&headers), 0), Reading::Pointer(Box::new(envelope())));
        assert_eq!(Reading::of_record(&record(&[]), 0), Reading::Newer);
        assert_eq!(Reading::of_line(br#"{"landfall":2}"#), Reading::Newer);
        assert_eq!(Reading::of_line(br#"{"landfall":1}"#), Reading::Foreign);
    }
}
