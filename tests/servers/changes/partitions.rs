//! Keys that come from two partitions.

use super::{HBASE, events, in_hbase, of_rows, pipeline, produce, table};
use crate::support::{Pipeline, Process, assert_contains, iceberg, kafka, wait_until};

fn send(pipeline: &Pipeline, partition: u64, lines: &[&str]) {
    produce(&pipeline.name, i32::MAX, events(lines).into_iter().map(|(key, value, _)| (key, value, partition)));
}

#[test]
fn a_key_from_a_second_partition_stops_a_mirror_until_a_person_decides() {
    let pipeline = pipeline("debezium", 2, &[HBASE]);
    send(&pipeline, 1, &["c 1 a a"]);
    let mut running = pipeline.start();
    pipeline.await_task("rows", 1);
    send(&pipeline, 0, &["c 2 b b", "u 1 c c"]);
    assert_eq!(running.exit_code(), Some(1));
    assert_contains(&running.log(), &[&pipeline.fill("the key `1` at offset 1 of $NAME/0 has also come from $NAME/1")]);

    let remedy = pipeline.fill("--sink rows --topic $NAME --to group");
    assert_contains(&pipeline.fails("run --until-end"), &["a key has come from two partitions", &remedy]);
    assert_eq!(in_hbase(&pipeline.name), table(&[(1, "a", "a"), (2, "b", "b")]));
    pipeline.ok(&format!("offsets set {remedy} --yes"));
    pipeline.run_to_end();
    assert_eq!(in_hbase(&pipeline.name), table(&[(1, "c", "c"), (2, "b", "b")]));
}

#[test]
fn a_topic_may_gain_partitions_once_the_mirror_has_caught_up() {
    let pipeline = pipeline("debezium", 1, &[HBASE]);
    send(&pipeline, 0, &["c 1 a a", "c 2 a a"]);
    let running = pipeline.start();
    pipeline.await_task("rows", 2);
    kafka::grow_topic(&pipeline.name, 2);
    send(&pipeline, 0, &["u 2 b b"]);
    send(&pipeline, 1, &["u 1 b b", "r 1 c c"]);
    pipeline.await_task("rows", 5);
    running.stop();
    assert_eq!(in_hbase(&pipeline.name), table(&[(1, "c", "c"), (2, "b", "b")]));
}

#[test]
fn a_new_partition_never_overtakes_a_change_that_another_process_has_yet_to_commit() {
    let slow = "[sinks.lake]\ntype = 'iceberg'\ntable = 'default.$NAME'\ncreate = true\ncommit_interval = '1h'\n";
    let pipeline = pipeline("debezium", 1, &[slow]);
    send(&pipeline, 0, &["c 1 a a"]);
    pipeline.run_to_end();
    kafka::grow_topic(&pipeline.name, 2);
    let mut processes = [pipeline.start(), pipeline.start()];
    wait_until("both have partitions", || kafka::members(&pipeline.name).len() == 2);
    send(&pipeline, 0, &["u 1 b b"]);
    send(&pipeline, 1, &["u 1 c c"]);
    let reason = pipeline.fill("the key `1` at offset 0 of $NAME/1 has also come from $NAME/0");
    // The other commits its change when it takes over, and then stops too.
    assert_eq!(processes.each_mut().map(Process::exit_code), [Some(1); 2]);
    assert_contains(&processes.each_ref().map(Process::log).concat(), &[&reason]);
    assert_eq!(
        of_rows(&iceberg::Table::new("hive", &pipeline.name).rows(""), ["name", "note"]),
        table(&[(1, "b", "b")])
    );
}
