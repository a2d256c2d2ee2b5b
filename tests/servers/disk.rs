//! What is particular to the `local` sink.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::json;

use crate::partitions::send;
use crate::stores::{ids, pipeline};
use crate::support::stores::Store::Local;
use crate::support::{PROGRAM, Pipeline, assert_contains, assert_each_once, kafka, sandbox, wait_until};

/// A power cut loses what has not been synced. So nothing may be unsynced when the ledger moves on, and no file may get
/// its name before the ledger that lists it is synced.
#[test]
fn all_that_a_commit_rests_on_is_on_the_disk_before_it() {
    // With so little memory, most files are closed and opened again.
    let settings = "fields = ['id']\nrotate.records = 3\nmemory = '1 KiB'";
    let mut pipeline = pipeline(Local, "id INT, k INT", "out/k={k}/deep/er", settings);
    send(&pipeline.name, 0, (0..200).map(|id| json!({ "id": id, "k": id % 20 })));
    let calls = "openat,write,fsync,fdatasync,/^rename,/^mkdir";
    let script = format!("#!/bin/sh\nexec strace -f -y -z -qq -s 0 -o trace -e trace={calls} {PROGRAM} \"$@\"");
    pipeline.program = pipeline.file("traced", &script);
    fs::set_permissions(&pipeline.program, fs::Permissions::from_mode(0o755)).unwrap();
    pipeline.run_to_end();
    assert_each_once("the files", ids(Local, &pipeline), 0..200);

    let (root, path) = (Local.path(&pipeline, "out"), Regex::new(r#""(/[^"]*)"|\(\d+<(/[^>]*)>"#).unwrap());
    let (mut unsynced, mut commits, mut published) = (BTreeSet::<PathBuf>::new(), 0, 0);
    for line in fs::read_to_string(pipeline.folder().join("trace")).unwrap().lines() {
        let call = line.split('(').next().unwrap().rsplit(' ').next().unwrap();
        let found = path.captures_iter(line).map(|found| Path::new(found.get(1).or(found.get(2)).unwrap().as_str()));
        let paths = Vec::from_iter(found.filter(|path| path.starts_with(&root) || Path::new(&root).starts_with(path)));
        let parent = |path: &Path| path.parent().unwrap().to_owned();
        match (call, &paths[..]) {
            ("fsync" | "fdatasync", &[path]) => _ = unsynced.remove(path),
            ("write", &[path]) => _ = unsynced.insert(path.to_owned()),
            (_, &[path]) if call.starts_with("mkdir") || line.contains("O_CREAT") => _ = unsynced.insert(parent(path)),
            (_, &[from, to]) if call.starts_with("rename") => {
                if line.contains("/HEAD.") {
                    assert!(unsynced.is_empty(), "{unsynced:?} at {line}");
                    commits += 1;
                } else if line.contains("/staging/") {
                    assert!(!unsynced.iter().any(|path| path == from || path.ends_with("ledger")), "{line}");
                    published += 1;
                }
                unsynced.extend([parent(from), parent(to)]);
            }
            _ => {}
        }
    }
    assert!(unsynced.is_empty() && commits >= 3, "{unsynced:?} after {commits} commits");
    assert_eq!(published, Local.names(&pipeline, "out").len());
}

/// Nothing stops its writes, as HDFS's leases would.
#[test]
fn a_zombie_cannot_add_to_a_tailed_file() {
    let settings = "sync.interval = '100ms'\ncommit_interval = '100ms'";
    let pipeline = pipeline(Local, "id INT", "out", settings);
    send(&pipeline.name, 0, (0..10).map(|id| json!({ "id": id })));
    let mut zombie = pipeline.start();
    pipeline.await_no_lag();
    zombie.signal("STOP");
    let name = &Local.names(&pipeline, "out")[0];
    let mut descriptors = fs::read_dir(format!("/proc/{}/fd", zombie.id())).unwrap().map(|entry| entry.unwrap().path());
    let held = descriptors.find(|link| fs::read_link(link).is_ok_and(|path| path.ends_with(name))).unwrap();

    send(&pipeline.name, 0, (10..20).map(|id| json!({ "id": id })));
    pipeline.run_to_end();
    // The file had just its committed length, and yet what the zombie holds is no longer the file of that name.
    assert!(fs::read_link(held).unwrap().to_string_lossy().ends_with(" (deleted)"));
    zombie.signal("TERM");
    zombie.signal("CONT");
    zombie.exit_code();
    assert_each_once("the files", ids(Local, &pipeline), 0..20);
    Local.assert_tidy(&pipeline, "out");
}

#[test]
fn a_kill_cuts_a_tailed_file_back_to_its_commit() {
    let pipeline = pipeline(Local, "id INT", "out", "sync.interval = '100ms'\ncommit_interval = '3s'");
    send(&pipeline.name, 0, (0..10).map(|id| json!({ "id": id })));
    let process = pipeline.start();
    pipeline.await_no_lag();
    send(&pipeline.name, 0, (10..20).map(|id| json!({ "id": id })));
    wait_until("it can be tailed", || ids(Local, &pipeline).len() == 20);
    drop(process);
    pipeline.run_to_end();
    assert_each_once("the files", ids(Local, &pipeline), 0..20);
    assert_contains(&pipeline.ok("audit"), &["counted 20 rows"]);
    Local.assert_tidy(&pipeline, "out");
}

#[test]
fn hive_reads_a_table_on_the_disk() {
    let settings = "format = 'parquet'\nhive_table = '$NAME'\ncreate = true";
    let pipeline = pipeline(Local, "id INT, k STRING", "out/k={k}", settings);
    for (id, k) in [(1, "a/b c"), (2, "x"), (3, "a/b c")] {
        send(&pipeline.name, 0, [json!({ "id": id, "k": k })]);
        pipeline.run_to_end();
    }
    assert_contains(&pipeline.ok("check"), &["the table's columns fit"]);
    let mut rows = sandbox::sql(&pipeline.fill("SELECT * FROM $NAME"));
    rows.sort();
    assert_eq!(rows, ["1\ta/b c", "2\tx", "3\ta/b c"]);
    assert_contains(&pipeline.ok("audit"), &["counted 3 rows"]);

    // The same path in HDFS is another place.
    let elsewhere = format!("sinks.out = {{ type = 'hdfs', path = '{}/k={{k}}' }}", Local.path(&pipeline, "out"));
    pipeline.overlay(&elsewhere);
    assert_contains(&pipeline.fails("check"), &["is not under hdfs.url"]);
}

#[test]
fn another_disk_than_the_ledgers_stops_the_run_and_repeats_nothing() {
    let pipeline = pipeline(Local, "id INT", "out", "");
    send(&pipeline.name, 0, [json!({ "id": 1 })]);
    pipeline.run_to_end();
    fs::rename(Local.path(&pipeline, "out"), Local.path(&pipeline, "away")).unwrap();
    send(&pipeline.name, 0, [json!({ "id": 2 })]);
    assert_contains(&pipeline.fails("run --until-end"), &["the sink's own record of its position is gone"]);
    assert!(ids(Local, &pipeline).is_empty());

    pipeline.file("file", "");
    pipeline.overlay("sinks.out.path = 'file/below'");
    assert_contains(&pipeline.fails("check"), &["/file/below", "Not a directory"]);
}

#[test]
fn the_starter_needs_nothing_but_kafka() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&include_str!("../../src/cli/starter.toml").replace("events", "$NAME"));
    pipeline.file("servers.toml", "");
    pipeline.overlay(&format!("kafka.brokers = '{}'\nhttp.listen = '127.0.0.1:0'", sandbox::address(9092)));
    kafka::produce_values(&pipeline.name, &[r#"{"id": 1, "name": " Ada ", "amount": 9.5}"#, "bad"]);
    pipeline.ok("check");
    pipeline.run_to_end();
    assert_eq!(Local.lines(&pipeline, &pipeline.fill("data/$NAME")), [r#"{"id":1,"name":"Ada","amount":9.5}"#]);
    assert_eq!(Local.lines(&pipeline, &pipeline.fill("data/$NAME-dead-letters")).len(), 1);
}
