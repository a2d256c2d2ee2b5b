//! A process stays within its `memory`, whatever its sinks' own limits would allow.

use rdkafka::producer::Producer;

use crate::support::{Pipeline, assert_contains, kafka};

/// Each of four partitions gets the values in turn.
fn fill(pipeline: &Pipeline, count: usize, value: impl Fn(usize) -> String) {
    let producer = kafka::producer(&[("compression.type", "lz4")]);
    for number in 0..count {
        let (value, partition) = (value(number), number as i32 % 4);
        kafka::send(&producer, kafka::Record::to(&pipeline.name).payload(value.as_bytes()).partition(partition));
    }
    producer.flush(kafka::TIMEOUT).unwrap();
}

/// It may be over for a moment. Without a budget, these runs take about half as much again.
fn assert_lands_within(pipeline: &Pipeline, mib: u64, toml: &str, rows: usize) {
    pipeline.define(&format!("name = '$NAME'\nmemory = '{mib} MiB'\nspout.topics = ['$NAME']\n{toml}"));
    let peak = pipeline.peak_memory_to_end();
    assert!(peak <= mib * 5 / 4, "{peak} MiB");
    assert_contains(&pipeline.ok("audit"), &[&format!("counted {rows} rows")]);
}

#[test]
fn workers_take_turns_at_large_records() {
    let (pipeline, value) = (Pipeline::new(4), "some words ".repeat(1_400_000));
    fill(&pipeline, 16, |_| value.clone());
    let sinks =
        ["a", "b", "c", "d"].map(|name| format!("sinks.{name} = {{ type = 'hdfs', path = '/$NAME/{name}' }}\n"));
    assert_lands_within(&pipeline, 320, &format!("workers = 4\n{}", sinks.concat()), 16);
}

#[test]
fn sinks_share_what_is_free() {
    let (pipeline, padding) = (Pipeline::new(4), "x".repeat(10_000));
    fill(&pipeline, 24_000, |id| format!(r#"{{"k": {}, "padding": "{padding}"}}"#, id / 100 % 60));
    let sink = |name| format!("sinks.{name} = {{ type = 'local', path = '{name}/k={{k}}', memory = '8 GiB' }}\n");
    let spout = "workers = 2\nspout.format = 'json'\nspout.schema = 'k INT, padding STRING'\n";
    assert_lands_within(&pipeline, 192, &format!("{spout}{}{}", sink("a"), sink("b")), 24_000);
}

#[test]
fn keys_that_outgrow_it_stop_the_run_with_nothing_lost() {
    let (pipeline, padding) = (Pipeline::new(4), "x".repeat(10_000));
    fill(&pipeline, 8000, |id| format!("{id}{padding}"));
    pipeline.define(
        "name = '$NAME'\nspout.topics = ['$NAME']\nsinks.out = { type = 'local', path = 'out', fields = ['n'] }
         bolts = [{ type = 'aggregate', group_by = ['value'], compute = ['count(*) AS n'] }]",
    );
    pipeline.overlay("memory = '64 MiB'");
    assert_contains(&pipeline.fails("run --until-end"), &["take more than the process's `memory`"]);
    pipeline.overlay("");
    pipeline.run_to_end();
    assert_contains(&pipeline.ok("audit"), &["counted 8000 rows"]);
}
