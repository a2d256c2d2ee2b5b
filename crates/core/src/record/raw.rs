//! Records as Kafka holds them: a run of one partition, in columns.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{Array, BinaryArray, BooleanBufferBuilder, StringArray, TimestampMillisecondArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use super::position::Partition;

#[derive(Debug)]
pub struct RawBatch {
    pub partition: Partition,
    /// The offsets that this batch accounts for. Those that have no record were transaction
    /// markers, aborted or compacted away, so a batch without records still moves positions.
    pub span: Range<i64>,
    /// Whether Kafka had deleted the whole span before it was read.
    pub missed: bool,
    /// Ascending.
    pub offsets: Vec<i64>,
    pub timestamps: TimestampMillisecondArray,
    pub keys: BinaryArray,
    /// Null for a tombstone.
    pub values: BinaryArray,
    headers: Headers,
    /// Empty, unless the records were unwrapped from dead letters. Then there is one for each, and
    /// `partition`, `span` and `offsets` are the letters'.
    pub originals: Vec<Original>,
    /// The name of each record's type, once a spout whose columns follow its records has found them.
    pub record_types: OnceLock<StringArray>,
}

/// Where a dead letter's record was first read, and how much of it the letter is about.
#[derive(Debug)]
pub struct Original {
    pub partition: Partition,
    pub offset: i64,
    pub parts: Parts,
    /// If it has passed through a stateful bolt.
    pub verdict: Option<Verdict>,
}

/// What a stateful bolt has found a record to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    New,
    Repeat,
    /// With its time and the end of the window that was over, in Unix milliseconds.
    Late {
        time: i64,
        end: i64,
    },
}

/// Picks one of a record's rows: for each bolt that split it, which part, from 0.
pub type Parts = BTreeMap<String, u32>;

#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub name: &'a str,
    pub value: Option<&'a [u8]>,
}

/// Those of all records, end to end.
#[derive(Debug, Default)]
struct Headers {
    /// Ordered by record.
    entries: Vec<HeaderEntry>,
    names: String,
    values: Vec<u8>,
}

#[derive(Debug)]
struct HeaderEntry {
    record: u32,
    name: Range<u32>,
    value: Option<Range<u32>>,
}

impl Headers {
    fn size(&self) -> usize {
        size_of_val(&self.entries[..]) + self.names.len() + self.values.len()
    }
}

impl RawBatch {
    /// Few enough that the records are still in the processor's cache when they are freed.
    pub const MAX_RECORDS: usize = 2048;
    /// A batch that holds this much takes no further record.
    pub const FULL_BYTES: usize = 1 << 20;

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What a stateful bolt has found the record to be, if it has passed through one.
    pub fn verdict(&self, record: u32) -> Option<Verdict> {
        self.originals.get(record as usize)?.verdict
    }

    /// The partition and the offset by which users know a record.
    #[inline]
    pub fn address(&self, record: u32) -> (&Partition, i64) {
        match self.originals.get(record as usize) {
            Some(original) => (&original.partition, original.offset),
            None => (&self.partition, self.offsets[record as usize]),
        }
    }

    #[inline]
    pub fn key(&self, record: u32) -> Option<&[u8]> {
        cell(&self.keys, record as usize)
    }

    #[inline]
    pub fn value(&self, record: u32) -> Option<&[u8]> {
        cell(&self.values, record as usize)
    }

    #[inline]
    pub fn headers(&self, record: u32) -> impl DoubleEndedIterator<Item = Header<'_>> {
        let Headers { entries, names, values } = &self.headers;
        let first = entries.partition_point(|entry| entry.record < record);
        let end = entries.partition_point(|entry| entry.record <= record);
        let wide = |range: &Range<u32>| range.start as usize..range.end as usize;
        entries[first..end].iter().map(move |entry| Header {
            name: &names[wide(&entry.name)],
            value: entry.value.as_ref().map(|value| &values[wide(value)]),
        })
    }

    /// The records whose offsets lie in `span`.
    pub fn records_in(&self, span: &Range<i64>) -> Range<u32> {
        // The usual case, which needs no search.
        if matches!(&self.offsets[..], [first, .., last] if span.contains(first) && span.contains(last)) {
            return 0..self.len() as u32;
        }
        let index = |bound: i64| self.offsets.partition_point(|&offset| offset < bound) as u32;
        index(span.start)..index(span.end)
    }

    pub fn memory_size(&self) -> usize {
        self.keys.get_array_memory_size()
            + self.values.get_array_memory_size()
            + self.len() * 2 * size_of::<i64>()
            + self.headers.size()
    }
}

#[inline]
fn cell(column: &BinaryArray, row: usize) -> Option<&[u8]> {
    column.is_valid(row).then(|| column.value(row))
}

type KeyAndValue<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

#[derive(Clone, Copy, Default)]
pub struct RawRecord<'a> {
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// On plain vectors, since Arrow's builders cost several calls for each record.
pub struct RawBatchBuilder {
    offsets: Vec<i64>,
    timestamps: Vec<i64>,
    untimed: Vec<usize>,
    keys: Cells,
    values: Cells,
    headers: Headers,
}

struct Cells {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    nulls: Vec<usize>,
}

impl Cells {
    fn with_capacity(cells: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(cells + 1);
        offsets.push(0);
        Self { offsets, bytes: Vec::with_capacity(bytes), nulls: Vec::new() }
    }

    #[inline(always)]
    fn push(&mut self, cell: Option<&[u8]>) {
        match cell {
            Some(cell) => self.bytes.extend_from_slice(cell),
            None => self.nulls.push(self.offsets.len() - 1),
        }
        self.offsets.push(self.bytes.len() as i32);
    }

    fn finish(self) -> BinaryArray {
        let nulls = nulls_at(&self.nulls, self.offsets.len() - 1);
        BinaryArray::new(OffsetBuffer::new(self.offsets.into()), self.bytes.into(), nulls)
    }
}

/// No row is listed twice.
fn nulls_at(rows: &[usize], count: usize) -> Option<NullBuffer> {
    match rows.len() {
        0 => None,
        all if all == count => Some(NullBuffer::new_null(count)),
        _ => {
            let mut valid = BooleanBufferBuilder::new(count);
            valid.append_n(count, true);
            rows.iter().for_each(|&row| valid.set_bit(row, false));
            Some(valid.finish().into())
        }
    }
}

impl Default for RawBatchBuilder {
    fn default() -> Self {
        Self::with_capacity(0, 0, 0)
    }
}

impl RawBatchBuilder {
    pub fn with_capacity(records: usize, key_bytes: usize, value_bytes: usize) -> Self {
        Self {
            offsets: Vec::with_capacity(records),
            timestamps: Vec::with_capacity(records),
            untimed: Vec::new(),
            keys: Cells::with_capacity(records, key_bytes),
            values: Cells::with_capacity(records, value_bytes),
            headers: Headers::default(),
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        let bytes = self.keys.bytes.len() + self.values.bytes.len() + self.headers.size();
        self.offsets.len() >= RawBatch::MAX_RECORDS || bytes >= RawBatch::FULL_BYTES
    }

    #[inline(always)]
    pub fn push(&mut self, record: RawRecord<'_>) {
        if record.timestamp.is_none() {
            self.untimed.push(self.offsets.len());
        }
        self.offsets.push(record.offset);
        self.timestamps.push(record.timestamp.unwrap_or(0));
        self.keys.push(record.key);
        self.values.push(record.value);
    }

    /// Adds a header to the record that was pushed last.
    pub fn push_header(&mut self, name: &str, value: Option<&[u8]>) {
        let Headers { entries, names, values } = &mut self.headers;
        let range = |start: usize, length: usize| start as u32..(start + length) as u32;
        entries.push(HeaderEntry {
            record: self.offsets.len() as u32 - 1,
            name: range(names.len(), name.len()),
            value: value.map(|value| range(values.len(), value.len())),
        });
        names.push_str(name);
        values.extend_from_slice(value.unwrap_or_default());
    }

    pub fn finish(self, partition: Partition, span: Range<i64>) -> RawBatch {
        let untimed = nulls_at(&self.untimed, self.offsets.len());
        RawBatch {
            partition,
            span,
            missed: false,
            offsets: self.offsets,
            timestamps: TimestampMillisecondArray::new(self.timestamps.into(), untimed),
            keys: self.keys.finish(),
            values: self.values.finish(),
            headers: self.headers,
            originals: Vec::new(),
            record_types: OnceLock::new(),
        }
    }
}

impl RawBatch {
    /// A batch that only moves positions.
    pub fn gap(partition: Partition, span: Range<i64>) -> Self {
        RawBatchBuilder::default().finish(partition, span)
    }

    /// Records that hold nothing, for rows that come from none.
    pub fn blank(records: usize) -> std::sync::Arc<Self> {
        let mut builder = RawBatchBuilder::with_capacity(records, 0, 0);
        (0..records as i64).for_each(|offset| builder.push(RawRecord { offset, ..RawRecord::default() }));
        builder.finish(Partition::new("", 0), 0..records as i64).into()
    }

    /// Records with these keys and values at offsets 0, 1, 2, … of `test/0`, for tests.
    pub fn of(records: &[KeyAndValue<'_>]) -> std::sync::Arc<Self> {
        let mut builder = RawBatchBuilder::default();
        for (offset, &(key, value)) in (0..).zip(records) {
            builder.push(RawRecord { offset, timestamp: Some(offset), key, value });
        }
        builder.finish(Partition::new("test", 0), 0..records.len() as i64).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn none_some_or_all_records_may_lack_each_part() {
        for lacks in [|_| false, |offset| offset % 3 == 1, |_| true] as [fn(i64) -> bool; 3] {
            let record = |offset| {
                let part = |shift, bytes: &'static [u8]| (!lacks(offset + shift)).then_some(bytes);
                (part(0, b"").map(|_| offset), part(1, b""), part(2, b"value"))
            };
            let mut builder = RawBatchBuilder::default();
            for (offset, (timestamp, key, value)) in (0..70).zip((0..).map(record)) {
                builder.push(RawRecord { offset, timestamp, key, value });
            }
            let batch = builder.finish(Partition::new("test", 0), 0..70);
            let found = (0..).zip(&batch.timestamps).map(|(row, time)| (time, batch.key(row), batch.value(row)));
            assert!(found.eq((0..70).map(record)));
        }
    }
}
