//! The commands that look at a topic and change nothing: `peek`, `trace`, `try`, `infer` and `init`.

use std::io::Write;
use std::process::Command;

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::web::{HTTP, Site};
use crate::support::{DEAD_LETTERS, PROGRAM, Pipeline, Sink, assert_contains, kafka, registry, sandbox, table_lines};

const ORDERS: &str = "name = '$NAME'
    spout = { topics = ['$NAME'], format = 'json', schema = 'id INT, amount INT' }
    bolts = [{ name = 'paid', type = 'filter', where = 'amount > 0' }]
    sinks.files = { type = 'hdfs', path = '/$NAME/files' }\n";

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn peek_shows_the_latest_records_or_those_from_a_point_and_leaves_no_trace() {
    let pipeline = Pipeline::new(2);
    pipeline.define(ORDERS);
    assert_eq!(pipeline.ok("peek"), "");
    // Each transaction's marker takes an offset, and so do the records that are aborted.
    let (producer, now) = (kafka::transactional_producer(&pipeline.name), chrono::Utc::now());
    for id in 0..12 {
        let value = if id == 8 { "{\u{1b}[2J".to_owned() } else { json!({ "id": id, "amount": id - 7 }).to_string() };
        let record = kafka::Record::to(&pipeline.name).payload(value.as_bytes()).partition(id % 2);
        producer.begin_transaction().unwrap();
        kafka::send(&producer, record.timestamp(now.timestamp_millis() - 60_000 * i64::from(12 - id)));
        producer.flush(kafka::TIMEOUT).unwrap();
        if id < 10 { producer.commit_transaction(kafka::TIMEOUT) } else { producer.abort_transaction(kafka::TIMEOUT) }
            .unwrap();
    }
    kafka::await_transactions(&pipeline.name);
    let ids = |options: &str| {
        Value::from_iter(
            objects(&pipeline.ok(&format!("peek --json {options}"))).iter().map(|own| own["row"]["id"].clone()),
        )
    };
    assert_eq!(ids("--count 4"), json!([6, 7, null, 9]));
    assert_eq!(ids("--count 3 --from earliest"), json!([0, 1, 2]));
    assert_eq!(ids("--count 2 --partition 1 --offset 2"), json!([3, 5]));
    let time = (now - chrono::Duration::seconds(450)).format("%FT%TZ");
    assert_eq!(ids(&format!("--count 2 --from {time}")), json!([5, 6]));
    let shown = pipeline.ok("peek --count 2");
    assert_contains(&shown, &["_offset", "amount", ", rejected: 1 row", r"{\x1B[2J"]);
    assert_contains(&pipeline.ok("peek --count 1 --raw"), &[r#""id":9"#]);
    assert_contains(&pipeline.fails("peek --offset 1"), &["name one with --partition"]);
    assert_contains(&pipeline.fails("peek --partition 0 --offset 99"), &["Kafka has those from 0 to 11"]);
    assert_contains(&pipeline.fails("peek --topic $NAME-none"), &["Kafka has no topic"]);

    let tried = table_lines(&pipeline.ok("try --sample 3")).join("\n");
    assert_contains(
        &tried,
        &[&pipeline.fill("$NAME/1:8 9,2"), &pipeline.fill("$NAME/1:6 paid amount > 0 is not true")],
    );
    let inferred = pipeline.output("infer", b"");
    assert_contains(&String::from_utf8_lossy(&inferred.stdout), &["json", "amount BIGINT"]);
    assert_contains(
        &String::from_utf8_lossy(&inferred.stderr),
        &[&pipeline.fill("offset 8 of $NAME/0 would be rejected")],
    );
    assert_eq!(kafka::committed(&pipeline.name, &pipeline.name), [(0, String::new()), (0, String::new())]);
}

#[test]
fn trace_says_what_became_of_a_record() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!("{ORDERS}{DEAD_LETTERS}"));
    let send =
        |key: &str, value: &str| kafka::produce(&pipeline.name, &[[Some(key.as_bytes()), Some(value.as_bytes())]]);
    send("a", r#"{"id": 1, "amount": 5}"#);
    send("b", r#"{"id": 2, "amount": 0}"#);
    send("c", r#"{"id": 3, "amount": 2.5}"#);
    pipeline.run_to_end();
    send("a", r#"{"id": 4, "amount": 7}"#);
    let trace = |options: &str| table_lines(&pipeline.ok(&format!("trace {options}"))).join("\n");
    assert_contains(&trace("--partition 0 --offset 0"), &["paid passed on 1 row", "*.txt): committed", "\n1,5"]);
    assert_contains(&trace("--offset 1"), &["paid dropped: amount > 0 is not true", "no row"]);
    assert_contains(&trace("--offset 2"), &["spout rejected: field `amount`", "waits for `landfall replay`"]);
    let states = |options: &str| {
        let records = objects(&pipeline.ok(&format!("trace --json {options}")));
        Value::from_iter(records.iter().map(|record| record["components"][2]["state"].clone()))
    };
    assert_eq!(states("--key a"), json!(["committed", "pending"]));
    assert_contains(&pipeline.fails("trace --key z"), &["no record with the key \"z\""]);

    // The mended pipeline makes a row of it, which the sink does not have until the replay.
    pipeline.overlay("spout.schema = 'id INT, amount DOUBLE'");
    assert_eq!(states("--key c"), json!(["dead_letter"]));
    pipeline.ok("replay");
    assert_contains(&trace("--key c"), &["*.txt): committed", "has been replayed", "\n3,2.5"]);
}

#[test]
fn trace_follows_a_record_through_a_dedupe() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    pipeline.overlay("bolts = [{ name = 'once', type = 'dedupe', key = 'value', within = '1h', partitions = 1 }]");
    kafka::produce_values(&pipeline.name, &["x", "x"]);
    pipeline.run_to_end();
    let trace = |offset: u8| table_lines(&pipeline.ok(&format!("trace --offset {offset}"))).join("\n");
    assert_contains(&trace(0), &["once passed on 1 row", "*.txt): committed"]);
    assert_contains(&trace(1), &["once dropped: ", "*.txt): no row"]);
    assert_contains(&pipeline.fails("backfill --sink whole --from earliest --until latest"), &["behind bolt `once`"]);
}

/// Has `init` write the pipeline for these values, runs it, and returns the rows that it lands.
fn initialized(values: &[Vec<u8>], options: &[&str]) -> Vec<Value> {
    let pipeline = Pipeline::new(1);
    kafka::produce_values(&pipeline.name, values);
    let mut init = Command::new(PROGRAM);
    init.args(["init", "--topic", &pipeline.name, "--brokers", &sandbox::address(9092)]).args(options);
    let output = init.current_dir(pipeline.folder()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut run = Command::new(PROGRAM);
    run.args(["run", "pipeline.toml", "--until-end"]).env("LANDFALL_HTTP__LISTEN", "127.0.0.1:0");
    let output = run.current_dir(pipeline.folder()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let files = std::fs::read_dir(pipeline.folder().join("data").join(&pipeline.name)).unwrap();
    let files = files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    files.flat_map(|path| objects(&std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn init_writes_a_pipeline_that_lands_the_topic() {
    let of_text =
        |values: &[&str]| initialized(&Vec::from_iter(values.iter().map(|value| value.as_bytes().to_vec())), &[]);
    assert_eq!(of_text(&["{\n \"id\": 1,\n \"tags\": [\"a\"]\n}"]), [json!({ "id": 1, "tags": ["a"] })]);
    assert_eq!(of_text(&["id;city", "1;Oslo"]), [json!({ "id": 1, "city": "Oslo" })]);
    let prose = of_text(&["To be, or not", "Fly me, to the moon"]);
    assert_eq!(Vec::from_iter(prose.iter().map(|row| &row["value"])), ["To be, or not", "Fly me, to the moon"]);

    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzipped.write_all(br#"{"id": 1}"#).unwrap();
    let values = [gzipped.finish().unwrap(), registry::framed(7, br#"{"id": 2}"#)];
    assert_eq!(initialized(&values, &[]), [json!({ "id": 1 }), json!({ "id": 2 })]);
    assert_eq!(initialized(&[vec![0xff, 0xfe, 7]], &[]).len(), 1);
}

#[test]
fn init_recognizes_a_registrys_framing() {
    sandbox::run(&["up", "registry"]);
    let pipeline = Pipeline::new(1);
    let schema =
        r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"who","type":"string"}]}"#;
    let id = registry::register(&pipeline.fill("$NAME-value"), schema, json!([]));
    kafka::produce_values(&pipeline.name, &[registry::framed(id, b"\x02\x06ann")]);
    let init = |options: &[&str]| {
        let mut init = Command::new(PROGRAM);
        init.args(["init", "--topic", &pipeline.name, "--servers", "servers.toml"]).args(options);
        init.current_dir(pipeline.folder()).output().unwrap()
    };
    assert_contains(&String::from_utf8_lossy(&init(&[]).stderr), &["say where with --registry"]);
    assert!(init(&["--registry", &registry::url()]).status.success());
    assert_eq!(objects(&pipeline.ok("peek --json"))[0]["row"], json!({ "id": 1, "who": "ann" }));
    pipeline.overlay(HTTP);
    assert_contains(&table_lines(&pipeline.run_to_end()).join("\n"), &["files 1 1 0 0"]);
}

#[test]
fn status_and_offsets_speak_json() {
    let pipeline = Pipeline::into_sinks(1, &[Sink::Whole]);
    pipeline.overlay(HTTP);
    pipeline.produce(0..7);
    let process = pipeline.start();
    pipeline.await_no_lag();
    let status = objects(&Site::of(&process).ok("status --json")).remove(0);
    assert_eq!((&status["name"], &status["sinks"][0]["written"]), (&json!(pipeline.name), &json!(7)));
    process.stop();
    pipeline.produce(7..10);
    let offset = objects(&pipeline.ok("offsets show --json")).remove(0);
    assert_eq!([&offset["sink"], &offset["next"], &offset["lag"]], [&json!("whole"), &json!(7), &json!(3)]);
}
