//! A log that is closed or full costs only its lines.

use std::io::{self, PipeWriter, Write};

use crate::support::{Pipeline, Sink};

fn lands_and_stops_with(log: PipeWriter) {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Kafka]);
    pipeline.produce(0..100);
    let mut process = pipeline.spawn_into("run", log);
    pipeline.await_reached(Sink::Kafka, 100);
    process.signal("TERM");
    assert_eq!(process.exit_code(), Some(0));
    Sink::Kafka.assert_holds(&pipeline, 0..100);
}

#[test]
fn a_closed_log_stops_nothing() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    lands_and_stops_with(writer);
}

#[test]
fn a_full_log_stops_nothing() {
    let (_unread, writer) = io::pipe().unwrap();
    let mut filling = writer.try_clone().unwrap();
    // It ends when the reader is dropped.
    std::thread::spawn(move || while filling.write_all(&[b'.'; 4096]).is_ok() {});
    lands_and_stops_with(writer);
}
