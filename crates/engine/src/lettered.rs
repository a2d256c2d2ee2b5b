//! The rows that have dead letters. A letter stands: the sinks that it names get its row from that letter alone.

use std::collections::BTreeMap;

use arrow::array::BooleanArray;
use landfall_core::error::Result;
use landfall_core::record::{Account, Partition, Parts, RawBatch, Reject, Rows};
use landfall_formats::encode::letter::Envelope;

use crate::excerpt::timestamp;
use crate::plan::Plan;

/// A record as users know it. The timestamp tells it from one in an earlier topic of the same name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId {
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub partition: Partition,
}

impl RecordId {
    pub fn of(source: &RawBatch, record: u32) -> Self {
        let (partition, offset) = source.address(record);
        Self { offset, timestamp: timestamp(source, record), partition: partition.clone() }
    }

    pub fn in_letter(letter: &Envelope) -> Self {
        let partition = Partition::new(letter.topic.as_str(), letter.partition);
        Self { offset: letter.offset, timestamp: letter.timestamp, partition }
    }
}

/// A record, and which part each bolt that split it has made.
pub type RowId = (RecordId, Vec<u32>);

pub fn row_id(rows: &Rows, row: usize) -> RowId {
    let parts = rows.parts.iter().map(|parts| parts.value(row)).filter(|&part| part != Rows::WHOLE);
    (RecordId::of(&rows.source, rows.origin(row)), parts.collect())
}

/// By the node of the sink that the letters name.
#[derive(Clone, Default)]
pub struct Lettered(BTreeMap<usize, BTreeMap<RecordId, Vec<Parts>>>);

impl Lettered {
    pub fn insert(&mut self, sink: usize, record: RecordId, parts: Parts) {
        self.0.entry(sink).or_default().entry(record).or_default().push(parts);
    }

    /// Whether what `node` has rejected needs no further letter for `sink`.
    pub fn covers(&self, plan: &Plan, sink: usize, source: &RawBatch, node: usize, reject: &Reject) -> bool {
        self.0.contains_key(&sink) && self.has(sink, source, reject.record, || plan.parts(node, &reject.parts))
    }

    /// Those of the rows on their way into `sink` that no letter is about.
    pub fn screen(&self, plan: &Plan, sink: usize, rows: Rows, account: &mut Account) -> Result<Rows> {
        if !self.0.contains_key(&sink) {
            return Ok(rows);
        }
        let is_free = Vec::from_iter((0..rows.len()).map(|row| {
            let parts = || plan.parts(sink, &Vec::from_iter(rows.parts.iter().map(|parts| parts.value(row))));
            !self.has(sink, &rows.source, rows.origin(row), parts)
        }));
        let lettered = (0..rows.len()).filter(|&row| !is_free[row]);
        account.filter(lettered.map(|row| rows.origin(row)), "it has a dead letter");
        rows.keep(&BooleanArray::from(is_free))
    }

    fn has(&self, sink: usize, source: &RawBatch, record: u32, parts: impl FnOnce() -> Parts) -> bool {
        let Some(letters) = self.0[&sink].get(&RecordId::of(source, record)) else { return false };
        let parts = parts();
        let is_of_row = |(name, part): (&String, &u32)| parts.get(name) == Some(part);
        // A replayed record is itself a letter, which gives way only to those about less of it.
        let replayed = source.originals.get(record as usize).map(|original| original.parts.len()).filter(|&n| n > 0);
        letters.iter().any(|letter| Some(letter.len()) > replayed && letter.iter().all(is_of_row))
    }
}
