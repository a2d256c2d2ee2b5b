use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use landfall_core::error::Kind;
use landfall_core::record::{Partition, RawBatch};

use super::super::testing::*;
use crate::fetch::answers::{Answer, Logs, Metadata};
use crate::fetch::backlog::Backlog;
use crate::fetch::batches::{Aborted, LogSlice};
use crate::fetch::codecs::{Fault, Inflater};
use crate::fetch::wire::Wire;

const LIMIT: usize = 1 << 20;

/// The records, the offset that was reached, and the fault that ended it.
fn read(mut slice: LogSlice, at_a_time: usize) -> (Vec<Record>, i64, Option<Fault>) {
    let (mut inflater, mut columns) = (Inflater::new(LIMIT), Collected { records: Vec::new(), room: 0 });
    let end = slice.reach().map_or(slice.next_offset(), |(offset, _)| offset);
    loop {
        columns.room += at_a_time;
        let outcome = slice.read(&mut inflater, &mut columns);
        assert!(columns.records.last().is_none_or(|last| last.offset < slice.next_offset()));
        assert!(outcome != Ok(true) || slice.next_offset() == end, "the next fetch starts where this one ends");
        if outcome != Ok(false) {
            return (columns.records, slice.next_offset(), outcome.err());
        }
    }
}

fn slice(log: &[u8]) -> LogSlice {
    LogSlice::new(Bytes::copy_from_slice(log), 0, 10_000, Vec::new())
}

fn plain(offsets: Range<i64>, codec: Codec, value: &[u8]) -> Vec<u8> {
    let records = offsets.clone().map(|offset| Record { offset, value: Some(value.into()), ..Record::default() });
    batch(offsets, &records.collect::<Vec<_>>(), codec, 0, -1)
}

/// A partition that three transactional producers and a plain one wrote to, and that was then compacted.
#[derive(Default)]
struct Log {
    batches: Vec<(Range<i64>, Vec<u8>)>,
    committed: Vec<Record>,
    /// With the offset of each one's marker.
    aborted: Vec<(Aborted, i64)>,
    end: i64,
}

impl Log {
    fn random(rng: &mut Rng) -> Self {
        let (mut log, mut open) = (Self::default(), [None, None, None]);
        for _ in 0..rng.usize(1..40) {
            let producer = rng.usize(..4);
            if producer < 3 && open[producer].is_some() && rng.bool() {
                log.finish(producer, open[producer].take(), rng.bool());
                continue;
            }
            let (first, records) = log.write(rng, (producer < 3).then_some(producer as i64));
            match open.get_mut(producer) {
                Some(transaction) => transaction.get_or_insert((first, Vec::new())).1.extend(records),
                None => log.committed.extend(records),
            }
        }
        open.into_iter().enumerate().for_each(|(producer, transaction)| log.finish(producer, transaction, rng.bool()));
        log.committed.sort_by_key(|record| record.offset);
        log
    }

    fn write(&mut self, rng: &mut Rng, producer: Option<i64>) -> (i64, Vec<Record>) {
        let first = self.end + if rng.u8(..4) == 0 { rng.i64(1..9) } else { 0 };
        self.end = first + rng.i64(1..8);
        let bytes = |rng: &mut Rng| {
            let longest = if rng.u8(..100) == 0 { 80_000 } else { 200 };
            (rng.u8(..4) > 0).then(|| [rng.u8(..), rng.u8(..), 7].repeat(rng.usize(..longest) / 3))
        };
        let mut records = Vec::new();
        for offset in first..self.end {
            let headers = (0..rng.usize(..3)).map(|_| (bytes(rng).unwrap_or_default(), bytes(rng))).collect();
            let record =
                Record { offset, timestamp: rng.i64(-1..1 << 50), key: bytes(rng), value: bytes(rng), headers };
            records.extend((rng.u8(..3) > 0).then_some(record));
        }
        let (codec, is_stamped) = (rng.choice(Codec::ALL).unwrap(), rng.u8(..5) == 0);
        let attributes = producer.map_or(0, |_| TRANSACTIONAL) | if is_stamped { LOG_APPEND_TIME } else { 0 };
        self.batches
            .push((first..self.end, batch(first..self.end, &records, codec, attributes, producer.unwrap_or(0))));
        records.iter_mut().filter(|_| is_stamped).for_each(|record| record.timestamp = APPENDED_AT);
        (first, records)
    }

    fn finish(&mut self, producer: usize, transaction: Option<(i64, Vec<Record>)>, commits: bool) {
        let (Some((first_offset, records)), producer) = (transaction, producer as i64) else { return };
        match commits {
            true => self.committed.extend(records),
            false => self.aborted.push((Aborted { producer, first_offset }, self.end)),
        }
        self.batches.push((self.end..self.end + 1, marker(self.end, producer, commits)));
        self.end += 1;
    }

    /// As a broker answers: from the batch that holds `from`, with at least that one whole.
    fn fetch(&self, from: i64, max_bytes: usize) -> LogSlice {
        let batches =
            Vec::from_iter(self.batches.iter().filter(|(span, _)| span.end > from).map(|(_, bytes)| &bytes[..]));
        let mut bytes = batches.concat();
        bytes.truncate(max_bytes.max(batches[0].len()));
        let aborted = self.aborted.iter().filter(|(_, marker)| *marker >= from).map(|(aborted, _)| *aborted);
        LogSlice::new(bytes.into(), from, self.end, aborted.collect())
    }
}

#[test]
fn any_log_gives_its_committed_records_from_anywhere_and_in_any_portions() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let log = Log::random(rng);
        let from = if rng.bool() { 0 } else { rng.i64(0..log.end) };
        let (mut next, mut all) = (from, Vec::new());
        while next < log.end {
            let (records, reached, fault) = read(log.fetch(next, rng.usize(..6000)), rng.usize(1..20));
            assert!(fault.is_none() && reached > next, "seed {seed}: {fault:?} at {next}");
            all.extend(records);
            next = reached;
        }
        assert_eq!(next, log.end, "seed {seed}");
        assert!(all.iter().eq(log.committed.iter().filter(|record| record.offset >= from)), "seed {seed}");
    }
}

#[test]
fn no_flipped_bit_changes_a_record_or_passes_one_over() {
    for codec in Codec::ALL {
        let batches = [plain(0..3, codec, b"first"), plain(3..5, codec, b"second"), plain(5..6, codec, b"third")];
        let (log, second) = (batches.concat(), batches[0].len()..batches[0].len() + batches[1].len());
        let (sound, ..) = read(slice(&log), 9);
        // The base offset has a test of its own.
        for bit in 8 * (second.start + 8)..8 * second.end {
            let mut damaged = log.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let (records, reached, _) = read(slice(&damaged), 9);
            assert_eq!(records, sound[..reached as usize], "{codec:?}, bit {bit}");
        }
    }
}

#[test]
fn a_base_offset_that_cannot_be_right_is_a_fault() {
    for base in [-1, 2, 10_001, i64::MAX - 1] {
        let mut second = plain(3..6, Codec::None, b"x");
        second[..8].copy_from_slice(&base.to_be_bytes());
        let (_, reached, fault) = read(slice(&[plain(0..3, Codec::None, b"x"), second].concat()), 9);
        assert_eq!((reached, fault), (3, Some(Fault::Damaged("a batch's offset is out of order"))), "{base}");
    }
    // These were written after the broker had noted its high watermark.
    let late = [plain(0..3, Codec::None, b"x"), plain(3..6, Codec::None, b"x")].concat();
    assert_eq!(read(LogSlice::new(late.into(), 0, 0, Vec::new()), 9).1, 6);
}

#[test]
fn a_batch_that_contradicts_itself_is_a_fault_even_with_the_right_checksum() {
    let at = |offset| Record { offset, ..Record::default() };
    let with = |position: usize, byte: u8| {
        let mut log = plain(0..3, Codec::None, b"x");
        log[position] = byte;
        seal(&mut log);
        log
    };
    for (log, complaint) in [
        (with(60, 2), "more than its count"),
        (with(60, 4), "a record is malformed"),
        (with(57, 0x80), "header is malformed"),
        (with(22, 5), "unknown codec"),
        (with(22, 3), "cannot be decompressed"),
        (with(16, 3), "unknown format"),
        (with(9, 1), "no whole batch"),
        (batch(0..3, &[at(1), at(1)], Codec::None, 0, -1), "record's offset"),
        (batch(0..3, &[at(3)], Codec::None, 0, -1), "record's offset"),
    ] {
        let (.., fault) = read(slice(&log), 9);
        assert!(matches!(fault, Some(Fault::Damaged(cause)) if cause.contains(complaint)), "{complaint}: {fault:?}");
    }
}

#[test]
fn random_damage_behind_the_checksum_never_panics_or_disorders() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let mut log = Vec::from_iter(Log::random(rng).batches.into_iter().take(3).flat_map(|(_, bytes)| bytes));
        for _ in 0..rng.usize(1..4) {
            let position = rng.usize(..log.len());
            log[position] = rng.u8(..);
        }
        seal(&mut log);
        assert!(read(slice(&log), 3).0.is_sorted_by(|a, b| a.offset < b.offset), "seed {seed}");
    }
}

#[test]
fn a_bomb_is_refused_and_a_batch_just_under_the_limit_is_read() {
    for codec in &Codec::ALL[1..] {
        let outcome = |size: usize| read(slice(&plain(0..1, *codec, &vec![0; size])), 9);
        assert_eq!(outcome(LIMIT), (Vec::new(), 0, Some(Fault::TooLarge)), "{codec:?}");
        assert_eq!(outcome(LIMIT - 20).0[0].value.as_ref().unwrap().len(), LIMIT - 20, "{codec:?}");
    }
    assert_eq!(Inflater::new(LIMIT).inflate(2, b"\xff\xff\xff\xff\x07"), Err(Fault::TooLarge));
    let crowded = Record { headers: vec![(Vec::new(), None); LIMIT / 8], ..Record::default() };
    assert_eq!(read(slice(&batch(0..1, &[crowded], Codec::None, 0, -1)), 9).2, Some(Fault::TooLarge));
}

#[test]
fn an_answer_that_lies_about_a_count_is_malformed() {
    let fixed = Bytes::from_static(b"\0\0\0\0\x7f\xff\xff\xff");
    assert!(Metadata::read(&mut Wire::new(fixed, 5, false)).is_none());
    let flexible = Bytes::from_static(b"\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff\x0f");
    assert!(Logs::read(&mut Wire::new(flexible, 13, true)).is_none());
}

#[test]
fn small_batches_are_merged_large_ones_are_cut_and_a_fault_comes_after_the_records_before_it() {
    let small = (0..3000).flat_map(|offset| plain(offset..offset + 1, Codec::None, b"x"));
    let mut old = plain(3005..3006, Codec::None, b"x");
    old[16] = 1;
    let log = [small.collect(), plain(3000..3005, Codec::Zstd, &vec![0; RawBatch::FULL_BYTES / 2]), old].concat();
    let (mut backlog, partition) = (Backlog::new(8 * LIMIT), Partition::new("t", 0));
    backlog.push(partition.clone(), 3005, slice(&log));
    for span in [0..2048, 2048..3002, 3002..3004, 3004..3005] {
        let batch = backlog.cut().unwrap().unwrap();
        assert_eq!((batch.span, batch.offsets), (span.clone(), span.collect()));
    }
    assert_eq!(backlog.cut().unwrap_err().kind(), Kind::Setup);
    assert_eq!(backlog.start_of(&partition), Some(3005));
}
