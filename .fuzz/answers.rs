//! Feeds the fetcher's parser of brokers' answers: `cargo +nightly fuzz run --fuzz-dir .fuzz answers`.
//! It looks for a panic, a hang, or memory that a count in the answer merely claims.

#![no_main]
// The fuzzer uses only a part of each of these.
#![allow(dead_code)]

#[path = "../crates/kafka/src/fetch/answers.rs"]
mod answers;
#[path = "../crates/kafka/src/fetch/batches.rs"]
mod batches;
#[path = "../crates/kafka/src/fetch/codecs.rs"]
mod codecs;
#[path = "../crates/kafka/src/fetch/wire.rs"]
mod wire;

use answers::{Answer, Challenge, EpochEnds, Handshake, Logs, Metadata, Versions};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let kinds =
        [read::<Logs>, read::<Metadata>, read::<EpochEnds>, read::<Versions>, read::<Handshake>, read::<Challenge>];
    if let [kind, version, answer @ ..] = input {
        kinds[usize::from(*kind) % kinds.len()](*version, answer);
    }
});

fn read<A: Answer>(choice: u8, answer: &[u8]) {
    let version = A::VERSIONS.cycle().nth(usize::from(choice / 2)).unwrap();
    A::read(&mut wire::Wire::new(answer.to_vec().into(), version, choice % 2 == 1));
}
