//! What is read from Kafka, and from where on.

use rdkafka::producer::Producer;

use crate::support::kafka::{self, Record, TIMEOUT};
use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, hdfs, table_lines, wait_until};

const SINK: Sink = Sink::Synced;

#[test]
fn reads_every_codec() {
    let pipeline = Pipeline::into_sinks(1, &[SINK]);
    for (first, codec) in (0..).step_by(200).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let producer = kafka::producer(&[("compression.type", codec), ("linger.ms", "1000")]);
        (first..first + 200).for_each(|id| pipeline.send(&producer, id));
        producer.flush(TIMEOUT).unwrap();
    }
    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 0..1000);
}

#[test]
fn passes_over_aborted_transactions_and_their_markers() {
    let pipeline = Pipeline::into_sinks(1, &[SINK]);
    let producer = kafka::transactional_producer(&pipeline.name);
    for (ids, commits) in [(0..10, true), (100..110, false), (10..20, true), (110..120, false)] {
        producer.begin_transaction().unwrap();
        ids.for_each(|id| pipeline.send(&producer, id));
        producer.flush(TIMEOUT).unwrap();
        if commits { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }.unwrap();
    }
    producer.begin_transaction().unwrap();
    pipeline.send(&producer, 20);
    producer.flush(TIMEOUT).unwrap();

    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 0..20);
    assert_eq!(pipeline.reached(SINK), 44);
    producer.commit_transaction(TIMEOUT).unwrap();
    wait_until("the marker is written", || pipeline.lag() == 2);
    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 0..21);
    assert_eq!(pipeline.lag(), 0);
}

#[test]
fn passes_over_compaction_gaps() {
    let pipeline = Pipeline::into_sinks(1, &[SINK]);
    kafka::delete_topic(&pipeline.name);
    kafka::create_topic(
        &pipeline.name,
        1,
        &[("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")],
    );
    pipeline.produce(0..2000);
    pipeline.produce(2000..2001);
    wait_until("the log is compacted", || kafka::consume(&pipeline.name).len() <= 961);
    let left = kafka::consume(&pipeline.name).len() as u64;
    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 2001 - left..2001);
    assert_eq!(pipeline.lag(), 0);
    pipeline.ok("audit");
}

#[test]
fn starts_at_a_time_and_only_once() {
    let pipeline = Pipeline::into_sinks(2, &[SINK]);
    let producer = kafka::producer(&[]);
    let noon = chrono::Utc::now().timestamp_millis() / 1000 * 1000 - 60_000;
    for (id, timestamp) in [(0, noon - 1), (1, noon), (2, noon + 1)] {
        let (key, value) = (format!("k{id}"), id.to_string());
        kafka::send(
            &producer,
            Record::to(&pipeline.name).partition(0).key(key.as_bytes()).payload(value.as_bytes()).timestamp(timestamp),
        );
    }
    producer.flush(TIMEOUT).unwrap();
    pipeline.overlay(&format!("spout.start = {}", chrono::DateTime::from_timestamp_millis(noon).unwrap().to_rfc3339()));
    pipeline.run_to_end();
    pipeline.overlay("spout.start = 'latest'");
    pipeline.produce(3..10);
    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 1..10);
}

#[test]
fn takes_over_from_storm_at_the_groups_offset() {
    let pipeline = Pipeline::into_sinks(1, &[SINK]);
    pipeline.overlay("spout.group = '$NAME-storm'");
    pipeline.produce(0..900);
    kafka::commit(
        &pipeline.fill("$NAME-storm"),
        &pipeline.name,
        700,
        r#"{"topologyId":"wc-1-1488443173","taskId":4,"threadName":"main"}"#,
    );
    pipeline.run_to_end();
    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 700..900);
}

#[test]
fn new_partitions_are_read_whole_even_from_latest() {
    let mut pipeline = Pipeline::into_sinks(1, &[SINK]);
    pipeline.overlay("spout.start = 'latest'");
    pipeline.produce(0..100);
    pipeline.run_to_end();
    let process = pipeline.start();
    pipeline.produce(100..200);
    pipeline.await_no_lag();
    pipeline.partitions = 3;
    kafka::grow_topic(&pipeline.name, 3);
    pipeline.produce(200..300);
    pipeline.await_no_lag();
    process.stop();
    SINK.assert_holds(&pipeline, 100..300);
}

#[test]
fn a_pattern_picks_up_new_topics_and_matches_whole_names() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!("name = '$NAME'\nspout = {{ topic_pattern = '$NAME(-\\d+)?', start = 'latest' }}\n{}fields = ['_topic', '_offset', 'value']", SINK.toml()));
    kafka::produce_values(&pipeline.name, &["before"]);
    pipeline.run_to_end();
    let process = pipeline.start();
    kafka::produce_values(&pipeline.name, &["first"]);
    pipeline.await_no_lag();
    for topic in ["$NAME-2x", "$NAME-2"].map(|name| pipeline.fill(name)) {
        kafka::create_topic(&topic, 1, &[]);
        kafka::produce_values(&topic, &["second"]);
    }
    wait_until("the new topic has landed", || kafka::lag(&pipeline.name, &pipeline.fill("$NAME-2")) == 0);
    process.stop();
    assert_eq!(
        hdfs::lines(&SINK.folder(&pipeline)),
        ["$NAME,1,first", "$NAME-2,0,second"].map(|line| pipeline.fill(line))
    );
}

#[test]
fn null_and_empty_are_told_apart() {
    let records: [[Option<&[u8]>; 2]; 4] =
        [[Some(b"a"), Some(b"text")], [Some(b"b"), None], [Some(b"c"), Some(b"")], [None, Some(b"text")]];
    let cases = [
        ("skip", "spout 4 3 1 0", &["a,text", "c,", "NULL,text"][..]),
        ("keep", "spout 4 4 0 0", &["a,text", "b,NULL", "c,", "NULL,text"]),
    ];
    for (tombstones, counts, lines) in cases {
        let pipeline = Pipeline::into_sinks(1, &[SINK]);
        pipeline.overlay(&format!(
            "spout.tombstones = '{tombstones}'\nsinks.synced.format = {{ type = 'text', null = 'NULL' }}"
        ));
        kafka::produce(&pipeline.name, &records);
        assert_eq!(table_lines(&pipeline.run_to_end())[1], counts);
        assert_eq!(hdfs::lines(&SINK.folder(&pipeline)), lines);
    }
}

#[test]
fn without_dead_letters_the_run_stops_at_the_bad_record() {
    let pipeline = Pipeline::into_sinks(1, &[SINK]);
    pipeline.produce(0..10);
    kafka::produce_values(&pipeline.name, &[b"\xff"]);
    pipeline.produce(10..20);
    for _ in 0..2 {
        assert_contains(&pipeline.fails("run"), &["offset 10 of", "not valid UTF-8", "Add a [dead_letters] section"]);
        SINK.assert_holds(&pipeline, 0..10);
    }
    pipeline.overlay(DEAD_LETTERS);
    pipeline.run_to_end();
    SINK.assert_holds(&pipeline, 0..20);
    assert_eq!(pipeline.letters().len(), 1);
}

#[test]
fn a_missing_topic_is_named() {
    let pipeline = Pipeline::into_sinks(1, &[SINK]);
    pipeline.overlay("spout.topics = ['$NAME', '$NAME-typo']");
    assert_contains(&pipeline.fails("run"), &[&pipeline.fill("spout.topics: Kafka has no topic `$NAME-typo`")]);
}

#[test]
fn a_csv_header_in_another_order_stops_every_run_until_the_format_matches() {
    let pipeline = Pipeline::new(1);
    let spout = "spout = { topics = ['$NAME'], format = { type = 'csv' }, schema = 'a INT, b INT' }";
    pipeline.define(&format!("name = '$NAME'\n{spout}\n{DEAD_LETTERS}{}", Sink::Synced.set_up(&pipeline)));
    kafka::produce_values(&pipeline.name, &["a,b", "1,2", "x,2", "b,a", "4,3"]);
    for _ in 0..2 {
        let complaint = pipeline.fails("run --until-end");
        assert!(complaint.contains("spout stops at offset 3"), "{complaint}");
        assert_eq!(hdfs::lines(&Sink::Synced.folder(&pipeline)), ["1,2"]);
    }
    pipeline.overlay("spout.format.header = 'b,a'");
    pipeline.run_to_end();
    let mut rows = hdfs::lines(&Sink::Synced.folder(&pipeline));
    rows.sort();
    assert_eq!((rows, pipeline.letters().len()), (vec!["1,2".to_owned(), "3,4".to_owned()], 1));
    pipeline.ok("audit");
}
