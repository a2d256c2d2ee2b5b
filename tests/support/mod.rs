//! Drives the `landfall` binary against the sandbox's servers, and reads back with their own readers.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

pub mod browser;
pub mod database;
pub mod gate;
pub mod hdfs;
pub mod iceberg;
pub mod kafka;
pub mod lake;
pub mod metastore;
mod pipeline;
pub mod receiver;
pub mod registry;
pub mod s3;
pub mod sandbox;
mod sinks;
pub mod source;
pub mod stores;
pub mod totals;
pub mod web;

use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use pipeline::{PROGRAM, Pipeline, Process};
pub use sinks::{DEAD_LETTERS, FOREIGN, Sink, assert_each_once, key_of};

/// Generous, since it is there to end a test that hangs and not to judge speed.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_for(PATIENCE, what, condition);
}

#[track_caller]
pub fn wait_for(patience: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let (began, mut is_late) = (Instant::now(), false);
    while !condition() {
        assert!(!is_late, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(200));
        // One look may take long, as when it queues for Hive, and then tells of the past.
        is_late = began.elapsed() > patience;
    }
}

/// An address that refuses connections. No one else can take its port until the socket is dropped.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// A printed table's lines, with single spaces between the cells.
pub fn table_lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn output_of(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}
