//! landfall's own fetcher and librdkafka read the same records.

use std::process::Command;

use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::Producer;
use serde_json::Value;

use crate::support::kafka::{self, Record, TIMEOUT};
use crate::support::{Pipeline, Sink, assert_contains, hdfs, sandbox, wait_until};

const EVERYTHING: &str = "
    spout = { topics = ['$NAME'], format = 'bytes', tombstones = 'keep' }
    [sinks.all]
    type = 'hdfs'
    format = 'json'
    fields = ['_partition', '_offset', '_timestamp', 'key', 'md5(value) AS value', '_headers']";

/// Reads the topic from the offset `from` with each fetcher, and with fetches that are smaller than any batch.
fn assert_fetchers_agree(pipeline: &Pipeline, from: i64) {
    pipeline.define(EVERYTHING);
    let committed = kafka::consume(&pipeline.name);
    let mut expected = Vec::from_iter(committed.iter().map(|record| (record.partition().into(), record.offset())));
    expected.retain(|&(_, offset)| offset >= from);
    expected.sort();
    let address = |line: &String| {
        let row: Value = serde_json::from_str(line).unwrap();
        (row["_partition"].as_i64().unwrap(), row["_offset"].as_i64().unwrap())
    };
    let [theirs, ours @ ..] =
        [("librdkafka", 1 << 20), ("native", 1 << 20), ("native", 100)].map(|(fetcher, bytes)| {
            let name = format!("{}-{fetcher}-{bytes}", pipeline.name);
            pipeline.overlay(&format!(
                "name = '{name}'\nspout.fetcher = '{fetcher}'\nsinks.all.path = '/$NAME/{name}'
            kafka.properties.'max.partition.fetch.bytes' = {bytes}"
            ));
            kafka::commit(&name, &pipeline.name, from, "");
            pipeline.run_to_end();
            let positions = kafka::committed(&name, &pipeline.name).into_iter().map(|(offset, _)| offset);
            assert_eq!(positions.collect::<Vec<_>>(), kafka::ends(&pipeline.name), "{name}");
            let mut lines = hdfs::lines(&format!("/{}/{name}", pipeline.name));
            lines.sort_by_cached_key(address);
            assert_eq!(lines.iter().map(address).collect::<Vec<_>>(), expected, "{name}");
            lines
        });
    for (ours, theirs) in ours.iter().flat_map(|lines| lines.iter().zip(&theirs)) {
        assert_eq!(ours, theirs);
    }
}

/// To partition 0. Two producers' transactions overlap, and the one that ends last is aborted.
fn produce_with_librdkafka(topic: &str, codec: &str) {
    let [kept, aborted] = ["kept", "aborted"].map(|id| {
        let id = format!("{topic}-{id}");
        let producer = kafka::producer(&[("compression.type", codec), ("linger.ms", "100"), ("transactional.id", &id)]);
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        producer
    });
    for (producer, ids) in [(&kept, 0..200), (&aborted, 200..300), (&kept, 300..400)] {
        for id in ids {
            let (key, value) =
                ((id % 50).to_string(), format!("{codec}{id}").repeat(if id == 99 { 300_000 } else { id % 30 }));
            let header = Header { key: "é", value: (id % 3 == 0).then_some(&key) };
            let mut record = Record::to(topic).partition(0).key(key.as_bytes()).payload(value.as_bytes());
            record.headers = (id % 2 == 0).then(|| OwnedHeaders::new().insert(header));
            kafka::send(producer, record);
        }
        producer.flush(TIMEOUT).unwrap();
    }
    kept.commit_transaction(TIMEOUT).unwrap();
    aborted.abort_transaction(TIMEOUT).unwrap();
}

#[test]
fn on_every_codec_of_both_producers_from_inside_a_batch() {
    let pipeline = Pipeline::new(2);
    let jars = sandbox::run(&["classpath", "kafka"]);
    let mut java = Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"])
        .args(["-cp", jars.trim(), "tests/data/Produce.java", &sandbox::address(9092), &pipeline.name])
        .spawn()
        .unwrap();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        produce_with_librdkafka(&pipeline.name, codec);
    }
    assert!(java.wait().unwrap().success());
    assert_eq!(kafka::consume(&pipeline.name).len(), 2 * 5 * 300);
    assert_fetchers_agree(&pipeline, 7);
}

#[test]
fn on_a_compacted_topic_with_the_brokers_timestamps() {
    let pipeline = Pipeline::new(1);
    kafka::delete_topic(&pipeline.name);
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "1"),
        ("min.cleanable.dirty.ratio", "0"),
        ("message.timestamp.type", "LogAppendTime"),
        ("max.message.bytes", "20000000"),
    ];
    kafka::create_topic(&pipeline.name, 1, &settings);
    for codec in ["none", "lz4"] {
        produce_with_librdkafka(&pipeline.name, codec);
    }
    kafka::await_transactions(&pipeline.name);
    kafka::produce(&pipeline.name, &[[Some(b"last"), None]]);
    wait_until("the log is compacted", || kafka::consume(&pipeline.name).len() == 51);
    assert_fetchers_agree(&pipeline, 0);
}

#[test]
fn librdkafka_reads_where_a_setting_is_beyond_the_fetcher() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::Synced]);
    pipeline.produce(0..100);
    let setting = "workers = 2\nkafka.properties.'topic.blacklist' = 'none'\n";
    pipeline.overlay(&format!("{setting}spout.fetcher = 'native'"));
    assert_contains(&pipeline.fails("run --until-end"), &["spout.fetcher: the setting `topic.blacklist` is beyond"]);
    pipeline.overlay(setting);
    let process = pipeline.start();
    pipeline.await_no_lag();
    let log = process.stop();
    assert_eq!(
        log.matches("librdkafka reads, which takes more CPU, since the setting `topic.blacklist`").count(),
        1,
        "{log}"
    );
    Sink::Synced.assert_holds(&pipeline, 0..100);
}

#[test]
fn a_batch_that_unpacks_beyond_the_limit_holds_up_its_partition_until_that_is_raised() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Synced]);
    pipeline.produce(0..10);
    let producer = kafka::producer(&[("compression.type", "zstd")]);
    kafka::send(&producer, Record::to(&pipeline.name).payload(&vec![b'0'; 3_000_000]));
    producer.flush(TIMEOUT).unwrap();
    pipeline.overlay("[kafka.properties]\n'fetch.max.bytes' = 1000000\n'receive.message.max.bytes' = 2000000");
    let process = pipeline.start();
    process.await_log("/0 at offset 10: a batch unpacks to more than kafka.properties.'receive.message.max.bytes'");
    pipeline.await_reached(Sink::Synced, 10);
    process.stop();
    assert_eq!(pipeline.lag(), 1);
    pipeline.overlay("sinks.synced.where = 'length(value) < 9'");
    pipeline.run_to_end();
    assert_eq!(pipeline.lag(), 0);
    Sink::Synced.assert_holds(&pipeline, 0..10);
}
