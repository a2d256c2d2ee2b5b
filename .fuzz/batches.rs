//! Feeds the fetcher's parser of record batches: `cargo +nightly fuzz run --fuzz-dir .fuzz batches`.
//! See `docs/internals/fetcher.md`.

#![no_main]
// The fuzzer uses only a part of each of these.
#![allow(dead_code)]

#[path = "../crates/kafka/src/fetch/batches.rs"]
mod batches;
#[path = "../crates/kafka/src/fetch/codecs.rs"]
mod codecs;
#[path = "../crates/kafka/src/fetch/testing.rs"]
mod testing;

use batches::{Aborted, LogSlice};
use testing::{Codec, Collected, Record, TRANSACTIONAL, batch, marker, seal};

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    if let [from, portion, log @ ..] = input {
        read(log.to_vec(), i64::from(*from), usize::from(*portion) + 1);
    }
});

fn read(mut log: Vec<u8>, from: i64, portion: usize) {
    // No mutation would get past the checksum otherwise.
    seal(&mut log);
    let mut slice = LogSlice::new(log.into(), from, 1000, vec![Aborted { producer: 1, first_offset: 3 }]);
    let end = slice.reach().map_or(from, |(offset, _)| offset);
    let (mut inflater, mut columns) = (codecs::Inflater::new(1 << 18), Collected { records: Vec::new(), room: 0 });
    let mut outcome = Ok(false);
    while outcome == Ok(false) {
        columns.room += portion;
        outcome = slice.read(&mut inflater, &mut columns);
    }
    assert!(columns.records.is_sorted_by(|a, b| a.offset < b.offset));
    assert!(columns.records.iter().all(|record| (from..slice.next_offset()).contains(&record.offset)));
    assert!(if outcome.is_ok() { slice.next_offset() == end } else { slice.next_offset() <= end });
}

/// Adds a sound log in each codec to the corpus.
fn sow() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/batches");
    std::fs::create_dir_all(folder).unwrap();
    let record = |offset| {
        let headers = vec![(b"name".into(), Some(vec![1])), (Vec::new(), None)];
        Record { offset, timestamp: 1 << 40, key: None, value: Some(b"word ".repeat(9)), headers }
    };
    for codec in Codec::ALL {
        let log = [
            vec![1, 1],
            batch(0..3, &[record(0), record(2)], codec, 0, -1),
            batch(3..4, &[record(3)], codec, TRANSACTIONAL, 1),
            marker(4, 1, false),
            batch(7..9, &[record(7)], codec, TRANSACTIONAL, 1),
        ];
        std::fs::write(format!("{folder}/{codec:?}"), log.concat()).unwrap();
    }
}
