//! Kafka's record batches, of format 2, as a fetch gives them for one partition.
//!
//! A position moves only past what a batch's checksum vouches for, and anything that does not add up
//! is a fault, never a gap. This file and `codecs` use nothing else of landfall, so the fuzzer includes them.

use std::collections::HashSet;
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::codecs::{Fault, Inflater};

/// The base offset and the length, which counts what follows them.
const PREFIX: usize = 12;
/// Every format has its number here.
const MAGIC_AT: usize = 16;
/// The checksum covers a batch from here on.
const CHECKED_FROM: usize = 21;
const HEADER: usize = 61;

const CODEC: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;

/// What a record's header is reckoned to take in memory, besides its name and value.
const HEADER_COST: usize = 32;
const MALFORMED: Fault = Fault::Damaged("a record is malformed");

/// Where records go.
pub trait Columns {
    fn is_full(&self) -> bool;
    fn push(&mut self, offset: i64, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>);
    /// To the record that was pushed last.
    fn push_header(&mut self, name: &[u8], value: Option<&[u8]>);
}

/// A transaction that was aborted, as the broker lists them beside the batches.
#[derive(Clone, Copy, Debug)]
pub struct Aborted {
    pub producer: i64,
    pub first_offset: i64,
}

/// The committed records in a slice of a partition's log.
pub struct LogSlice {
    log: Bytes,
    walk: Walk,
    next: i64,
    /// Those that have not begun yet, the earliest last.
    aborted: Vec<Aborted>,
    /// The producers that are in the middle of one.
    aborting: HashSet<i64>,
    open: Option<Open>,
}

/// The batch whose records are being read.
struct Open {
    batch: Batch,
    /// Of its records, once decompressed.
    bytes_read: usize,
    records_left: i32,
    /// No further record may lie before this.
    floor: i64,
}

impl LogSlice {
    /// `log` answers a fetch at `from`. It may begin before that, and end in the middle of a batch.
    pub fn new(log: Bytes, from: i64, high_watermark: i64, mut aborted: Vec<Aborted>) -> Self {
        aborted.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        let walk = Walk { at: 0, floor: 0, horizon: high_watermark.max(from) };
        Self { log, walk, next: from, aborted, aborting: HashSet::new(), open: None }
    }

    /// The first offset that `read` has not accounted for.
    pub fn next_offset(&self) -> i64 {
        self.next
    }

    /// The offset at which `read` will end unless it fails, and the leader's epoch there. `None` if it will not move.
    pub fn reach(&self) -> Option<(i64, i32)> {
        let mut walk = self.walk;
        let last = std::iter::from_fn(|| walk.step(&self.log).ok()?).last()?;
        (last.offsets.end > self.next).then_some((last.offsets.end, last.leader_epoch))
    }

    /// Reads until `columns` are full, and says whether the slice is used up. Until then, `inflater` serves no other.
    /// After a fault, what was read up to `next_offset` is sound, and the slice is spent.
    pub fn read(&mut self, inflater: &mut Inflater, columns: &mut impl Columns) -> Result<bool, Fault> {
        loop {
            if let Some(open) = &mut self.open {
                let records = open.batch.records(&self.log, inflater);
                let outcome = open.read(records, self.next, inflater.limit(), columns);
                self.next = self.next.max(open.floor);
                if !outcome? {
                    return Ok(false);
                }
                // Compaction may have removed the batch's last records, or all.
                self.next = self.next.max(open.batch.offsets.end);
                self.open = None;
                inflater.release();
            }
            let Some(batch) = self.walk.step(&self.log)? else { return Ok(true) };
            self.enter(batch, inflater)?;
        }
    }

    /// Opens a batch, or passes it if it holds nothing for a reader.
    fn enter(&mut self, batch: Batch, inflater: &mut Inflater) -> Result<(), Fault> {
        if crc_fast::crc32_iscsi(&self.log[batch.bytes.start + CHECKED_FROM..batch.bytes.end]) != batch.checksum {
            return Err(Fault::Damaged("a batch's checksum is wrong"));
        }
        while let Some(begun) = self.aborted.pop_if(|transaction| transaction.first_offset < batch.offsets.end) {
            self.aborting.insert(begun.producer);
        }
        let is_aborted = batch.has(TRANSACTIONAL) && self.aborting.contains(&batch.producer);
        if batch.count > 0 && (batch.has(CONTROL) || !is_aborted) {
            if batch.has(CODEC) {
                inflater.inflate(batch.attributes & CODEC, &self.log[batch.body()])?;
            }
            if !batch.has(CONTROL) {
                self.open = Some(Open { bytes_read: 0, records_left: batch.count, floor: 0, batch });
                return Ok(());
            }
            // A marker's key is a version and then a type, which is 0 for an abort.
            let marker = Record::take(&mut batch.records(&self.log, inflater));
            if marker.and_then(|marker| marker.key?.get(2..4)).ok_or(MALFORMED)? == [0, 0] {
                self.aborting.remove(&batch.producer);
            }
        }
        self.next = self.next.max(batch.offsets.end);
        Ok(())
    }
}

impl Open {
    /// Pushes the records from the offset `from` on, and says whether the batch is used up.
    #[inline(never)]
    fn read(&mut self, records: &[u8], from: i64, limit: usize, columns: &mut impl Columns) -> Result<bool, Fault> {
        let (batch, mut rest) = (&self.batch, &records[self.bytes_read..]);
        while self.records_left > 0 {
            if columns.is_full() {
                self.bytes_read = records.len() - rest.len();
                return Ok(false);
            }
            let record = Record::take(&mut rest).ok_or(MALFORMED)?;
            let offset = batch.offsets.start.wrapping_add(record.offset_delta);
            if offset < self.floor || !batch.offsets.contains(&offset) {
                return Err(Fault::Damaged("a record's offset is out of order"));
            } else if record.header_count > limit / HEADER_COST {
                return Err(Fault::TooLarge);
            }
            if offset >= from {
                let timestamp = match batch.has(LOG_APPEND_TIME) {
                    true => batch.max_timestamp,
                    false => batch.base_timestamp.wrapping_add(record.timestamp_delta),
                };
                columns.push(offset, timestamp, record.key, record.value);
                let mut headers = record.headers;
                while let Some((name, value)) = header(&mut headers) {
                    columns.push_header(name, value);
                }
            }
            self.floor = offset + 1;
            self.records_left -= 1;
        }
        if rest.is_empty() { Ok(true) } else { Err(Fault::Damaged("a batch holds more than its count of records")) }
    }
}

/// Goes from one batch's header to the next.
#[derive(Clone, Copy)]
struct Walk {
    at: usize,
    /// Where the batch before ended.
    floor: i64,
    /// No gap reaches beyond this. Records may, since the broker notes its high watermark before it reads.
    horizon: i64,
}

struct Batch {
    bytes: Range<usize>,
    offsets: Range<i64>,
    leader_epoch: i32,
    checksum: u32,
    attributes: i16,
    base_timestamp: i64,
    max_timestamp: i64,
    producer: i64,
    count: i32,
}

impl Walk {
    /// `None` if no whole batch is left.
    fn step(&mut self, log: &[u8]) -> Result<Option<Batch>, Fault> {
        // A broker cuts any batch short but the first. To fetch that again would go on for ever.
        let cut_short = match self.at == 0 && !log.is_empty() {
            true => Err(Fault::Damaged("the broker sent no whole batch")),
            false => Ok(None),
        };
        let rest = &log[self.at..];
        match rest.get(MAGIC_AT) {
            None => return cut_short,
            Some(0 | 1) => return Err(Fault::OldFormat),
            Some(2) => {}
            Some(_) => return Err(Fault::Damaged("a batch is of an unknown format")),
        }
        let Some(mut header) = rest.get(..HEADER) else { return cut_short };
        let (base, length, leader_epoch) = (header.get_i64(), header.get_i32(), header.get_i32());
        let (_magic, checksum, attributes) = (header.get_u8(), header.get_u32(), header.get_i16());
        let (last_delta, base_timestamp, max_timestamp) = (header.get_i32(), header.get_i64(), header.get_i64());
        let (producer, _epoch, _sequence) = (header.get_i64(), header.get_i16(), header.get_i32());
        let count = header.get_i32();

        let size = usize::try_from(length).map_or(0, |length| PREFIX + length);
        if size < HEADER || last_delta < 0 || count < 0 {
            return Err(Fault::Damaged("a batch's header is malformed"));
        } else if size > rest.len() {
            return cut_short;
        }
        // The checksum does not cover the base offset.
        let is_in_order = (self.floor..=self.floor.max(self.horizon)).contains(&base);
        let end = base.checked_add(i64::from(last_delta) + 1).filter(|_| is_in_order);
        let offsets = base..end.ok_or(Fault::Damaged("a batch's offset is out of order"))?;
        let bytes = self.at..self.at + size;
        (self.at, self.floor) = (bytes.end, offsets.end);
        Ok(Some(Batch {
            bytes,
            offsets,
            leader_epoch,
            checksum,
            attributes,
            base_timestamp,
            max_timestamp,
            producer,
            count,
        }))
    }
}

impl Batch {
    fn has(&self, attribute: i16) -> bool {
        self.attributes & attribute != 0
    }

    fn body(&self) -> Range<usize> {
        self.bytes.start + HEADER..self.bytes.end
    }

    fn records<'a>(&self, log: &'a [u8], inflater: &'a Inflater) -> &'a [u8] {
        if self.has(CODEC) { inflater.output() } else { &log[self.body()] }
    }
}

struct Record<'a> {
    timestamp_delta: i64,
    offset_delta: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    header_count: usize,
    headers: &'a [u8],
}

// Each of these takes its part off the front of `input`, and gives `None` if that is malformed.

impl<'a> Record<'a> {
    #[inline(always)]
    fn take(input: &mut &'a [u8]) -> Option<Self> {
        // The first byte is for attributes, of which there are none.
        let body = &mut nullable(input)??.get(1..)?;
        let (timestamp_delta, offset_delta) = (varint(body)?, varint(body)?);
        let (key, value) = (nullable(body)?, nullable(body)?);
        let (header_count, headers) = (usize::try_from(varint(body)?).ok()?, *body);
        for _ in 0..header_count {
            header(body)?;
        }
        body.is_empty().then_some(Self { timestamp_delta, offset_delta, key, value, header_count, headers })
    }
}

#[inline(always)]
fn header<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((nullable(input)??, nullable(input)?))
}

#[inline(always)]
fn nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let bits = varint_bits(input)?;
    if bits & 1 == 1 { Some(None) } else { input.split_off(..usize::try_from(bits >> 1).ok()?).map(Some) }
}

/// The sign is in the lowest bit.
#[inline(always)]
fn varint(input: &mut &[u8]) -> Option<i64> {
    varint_bits(input).map(|bits| (bits >> 1) as i64 ^ -((bits & 1) as i64))
}

/// Seven to a byte, the lowest first.
#[inline(always)]
fn varint_bits(input: &mut &[u8]) -> Option<u64> {
    let (bits, length) = match **input {
        [only @ ..0x80, ..] => (u64::from(only), 1),
        [low, high @ ..0x80, ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, 2),
        _ => long_varint(input)?,
    };
    *input = &input[length..];
    Some(bits)
}

/// Its bits, and its length in bytes.
#[inline(never)]
fn long_varint(input: &[u8]) -> Option<(u64, usize)> {
    let length = 1 + input.iter().take(10).position(|&byte| byte < 0x80)?;
    Some((input[..length].iter().rev().fold(0, |bits, byte| bits << 7 | u64::from(byte & 0x7f)), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_varint_of_any_length_is_read_to_its_end_and_no_further() {
        let longest = |first: u8| [&[first][..], &[0xff; 8], &[0x01]].concat();
        let cases = [
            (vec![0x01], -1),
            (vec![0x7e], 63),
            (vec![0x80, 0x01], 64),
            (vec![0xfe, 0x7f], 8191),
            (vec![0x80, 0x80, 0x01], 8192),
            (longest(0xfe), i64::MAX),
            (longest(0xff), i64::MIN),
        ];
        for (bytes, number) in cases {
            let followed = [&bytes[..], &[0x02]].concat();
            let mut rest = &followed[..];
            assert_eq!((varint(&mut rest), rest), (Some(number), &[0x02][..]));
            assert_eq!(varint(&mut &bytes[..bytes.len() - 1]), None);
        }
        assert_eq!(varint(&mut &[&[0x80; 10][..], &[0x01]].concat()[..]), None);
    }
}
