//! A database's changes, mirrored in HBase, Solr and Kafka, logged in HDFS, and replayed.

mod avro;
mod keys;
mod partitions;
mod shared_topics;

use std::collections::BTreeMap;
use std::fs;

use rdkafka::Message;
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::source::{FORMATS, Record, SCHEMA, Source};
use crate::support::{DEAD_LETTERS, Pipeline, assert_contains, hdfs, iceberg, kafka, sandbox};

const HBASE: &str = "[sinks.rows]\ntype = 'hbase'\ntable = '$NAME'\nrow_key = 'CAST(id AS STRING)'\nfamily = 'f'
    fields = ['name', 'note']\ncreate = true\n";
const SOLR: &str =
    "[sinks.search]\ntype = 'solr'\ncollection = '$NAME'\nid = 'id'\nfields = ['name AS name_s', 'note AS note_s']\n";
const TABLES: &str = "[sinks.warehouse]\ntype = 'hive'\ntable = '$NAME'\ncreate = true\ncommit_interval = '1s'
    [sinks.lake]\ntype = 'iceberg'\ntable = 'default.$NAME_lake'\ncreate = true\ncommit_interval = '1s'\n";
const LOG: &str = "[sinks.log]\ntype = 'hdfs'\npath = '/$NAME/log'\nformat = 'json'\n";

/// The `name` and the `note` of each id.
type Table = BTreeMap<u64, [Value; 2]>;

fn pipeline(format: &str, partitions: i32, sinks: &[&str]) -> Pipeline {
    let pipeline = Pipeline::new(partitions);
    if sinks.contains(&SOLR) {
        sandbox::run(&["solr", "create", &pipeline.name]);
    }
    pipeline.define(&format!(
        "name = '$NAME'\n{DEAD_LETTERS}[spout]\ntopics = ['$NAME']\nformat = 'json'\nschema = '{SCHEMA}'
        changes = {{ type = '{format}', primary_key = ['id'] }}\n{}",
        sinks.concat()
    ));
    pipeline
}

fn produce(topic: &str, partitions: i32, records: impl IntoIterator<Item = Record>) {
    let producer = kafka::producer(&[]);
    for (key, value, id) in records {
        let record = kafka::Record::to(topic).key(key.as_bytes()).partition((id % partitions as u64) as i32);
        kafka::send(&producer, kafka::Record { payload: value.as_deref().map(str::as_bytes), ..record });
    }
    producer.flush(kafka::TIMEOUT).unwrap();
}

/// Debezium's events, each as its `op`, id, name and note. `_` is the placeholder.
fn events(lines: &[&str]) -> Vec<Record> {
    let event = |line: &&str| {
        let mut words = line.split(' ').map(|word| word.replace('_', "__debezium_unavailable_value"));
        let (op, id) = (words.next().unwrap(), words.next().map_or(0, |id| id.parse().unwrap()));
        let row = json!({"id": id, "name": words.next(), "note": words.next()});
        let value = json!({"op": op, (if op == "d" { "before" } else { "after" }): row});
        (json!({ "id": id }).to_string(), Some(value.to_string()), id)
    };
    lines.iter().map(event).collect()
}

fn table(rows: &[(u64, &str, &str)]) -> Table {
    rows.iter().map(|&(id, name, note)| (id, [name.into(), note.into()])).collect()
}

fn of_rows<'a>(rows: impl IntoIterator<Item = &'a Value>, [name, note]: [&str; 2]) -> Table {
    let id = |row: &Value| row["id"].to_string().trim_matches('"').parse().unwrap();
    rows.into_iter().map(|row| (id(row), [row[name].clone(), row[note].clone()])).collect()
}

fn in_hbase(name: &str) -> Table {
    let mut rows = Table::new();
    for ((row, column), value) in sandbox::cells(name) {
        let value = Some(value.replace(r"\xC3\xA9", "é")).filter(|value| !value.is_empty());
        rows.entry(row.parse().unwrap()).or_default()[usize::from(column == "f:note")] = json!(value);
    }
    rows
}

fn in_solr(name: &str) -> Table {
    of_rows(&sandbox::documents(name), ["name_s", "note_s"])
}

#[test]
fn random_changes_in_every_format_leave_hbase_and_solr_equal_to_a_map() {
    for (seed, format) in (0..).zip(FORMATS) {
        let with_solr = matches!(format, "debezium" | "goldengate");
        let pipeline = pipeline(format, 3, if with_solr { &[HBASE, SOLR] } else { &[HBASE] });
        pipeline.overlay("workers = 2");
        if seed % 2 == 1 {
            pipeline.use_gateway();
        }
        let mut source = Source::new(format, seed, 60, 3);
        for changes in [600, 100] {
            produce(&pipeline.name, 3, (0..changes).flat_map(|_| source.change()));
            pipeline.run_to_end();
        }
        let expected = of_rows(source.rows.values(), ["name", "note"]);
        assert_eq!(in_hbase(&pipeline.name), expected, "{format}");
        if with_solr {
            assert_eq!(in_solr(&pipeline.name), expected, "{format}");
            pipeline.ok("audit");
        }
    }
}

#[test]
fn a_delete_spares_the_columns_of_others() {
    for through_gateway in [false, true] {
        let sink = |name: &str, keys: &str| {
            format!(
                "[sinks.{name}]\ntype = 'hbase'\ntable = '$NAME'\nrow_key = 'CAST(id AS STRING)'\ncreate = true\n{keys}\n"
            )
        };
        let (mirror, log) = (
            sink("mirror", "columns = { 'f:name' = 'name' }"),
            sink("log", "columns = { 'f:last' = '_op' }\nchanges = 'log'"),
        );
        let pipeline = pipeline("debezium", 1, &[&mirror, &log]);
        if through_gateway {
            pipeline.use_gateway();
        }
        for lines in [["c 1 a a", "c 2 b b"], ["d 1", "u 2 c c"]] {
            produce(&pipeline.name, 1, events(&lines));
            pipeline.run_to_end();
        }
        let cells =
            sandbox::cells(&pipeline.name).into_iter().map(|((row, column), value)| format!("{row} {column} {value}"));
        assert_eq!(Vec::from_iter(cells), ["1 f:last delete", "2 f:last update", "2 f:name c"]);
    }
}

#[test]
fn a_topic_gets_keys_and_tombstones_and_files_get_the_log() {
    let topic =
        "[sinks.out]\ntype = 'kafka'\ntopic = '$NAME-out'\ncreate = true\npartitions = 1\nwhere = 'score > 3'\n";
    let (pipeline, mut source) = (pipeline("debezium", 1, &[topic, LOG]), Source::new("debezium", 7, 20, 1));
    source.has_partial_updates = false;
    let records = Vec::from_iter((0..300).flat_map(|_| source.change()));
    produce(&pipeline.name, 1, records.clone());
    pipeline.run_to_end();
    let mut latest = BTreeMap::new();
    for record in kafka::consume(&pipeline.fill("$NAME-out")) {
        let id = serde_json::from_slice::<Value>(record.key().unwrap()).unwrap()["id"].as_u64().unwrap();
        latest.insert(id, record.payload().map(|value| serde_json::from_slice::<Value>(value).unwrap()));
    }
    let wanted = source.rows.into_values().filter(|row| row["score"].as_u64() > Some(3));
    assert_eq!(Vec::from_iter(latest.into_values().flatten()), Vec::from_iter(wanted));

    let op =
        |line: &String, name: &str| serde_json::from_str::<Value>(line).unwrap()[name].as_str().unwrap().to_owned();
    let logged = Vec::from_iter(
        hdfs::lines(&pipeline.fill("/$NAME/log")).iter().map(|line| op(line, "_op")[..1].replace('i', "c")),
    );
    assert_eq!(logged, Vec::from_iter(records.iter().filter_map(|(_, value, _)| Some(op(value.as_ref()?, "op")))));
}

#[test]
fn a_replayed_change_never_undoes_a_later_one() {
    let pipeline = pipeline("debezium", 1, &[HBASE, SOLR, TABLES]);
    // A replay cannot read the letters in a file that the pipeline still has open.
    let in_kafka = "dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }\n";
    pipeline.define(
        &fs::read_to_string(pipeline.folder().join("pipeline.toml"))
            .unwrap()
            .replace(&pipeline.fill(DEAD_LETTERS), in_kafka),
    );
    let picky = "if(CAST(if(name = 'bad', name, '1') AS INT) = 1, name, NULL) AS name";
    pipeline.overlay(&format!("bolts = [{{ type = 'select', fields = ['id', \"{picky}\", 'note', 'score'] }}]"));
    let replaced = ["c 1 a a", "u 1 bad b", "u 1 c c"];
    let deleted = ["c 2 a a", "u 2 bad b", "d 2 bad b"];
    let partly_replaced = ["c 3 a a", "u 3 bad b", "u 3 c _"];
    let last = ["c 4 a a", "u 4 bad _"];
    let never_landed = ["c 5 bad b", "u 5 c _"];
    produce(&pipeline.name, 1, events(&[&replaced[..], &deleted, &partly_replaced, &last, &never_landed].concat()));
    let running = pipeline.start();
    pipeline.await_no_lag();
    assert_eq!(in_solr(&pipeline.name), table(&[(1, "c", "c"), (3, "c", "a"), (4, "a", "a")]));

    pipeline.overlay("");
    assert_contains(&pipeline.fails("replay"), &["` mirrors changes", "Stop the pipeline"]);
    running.stop();
    pipeline.ok("replay");
    let expected = table(&[(1, "c", "c"), (3, "c", "b"), (4, "bad", "a"), (5, "c", "b")]);
    assert_eq!((in_hbase(&pipeline.name), in_solr(&pipeline.name)), (expected.clone(), expected.clone()));
    let lake = iceberg::Table::new("hive", &pipeline.fill("$NAME_lake")).rows("");
    assert_eq!((lake.len(), of_rows(&lake, ["name", "note"])), (4, expected));
    let in_hive = sandbox::sql(&pipeline.fill("SELECT id, name, note FROM $NAME ORDER BY id"));
    assert_eq!(in_hive, ["1\tc\tc", "3\tc\tb", "4\tbad\ta", "5\tc\tb"]);
}

#[test]
fn a_change_that_kafka_has_deleted_is_not_replayed() {
    let pipeline = pipeline("debezium", 1, &[HBASE]);
    pipeline.overlay("sinks.rows.fields = ['CAST(CAST(name AS INT) AS STRING) AS name']");
    produce(&pipeline.name, 1, events(&["c 1 bad a", "d 1"]));
    pipeline.run_to_end();
    kafka::delete_records(&pipeline.name, 2);
    pipeline.overlay("");
    pipeline.ok("replay");
    assert_eq!(in_hbase(&pipeline.name), Table::new());
    assert!(
        pipeline.letters().iter().any(|letter| letter["reason"].to_string().contains("Kafka no longer has the change"))
    );
}

#[test]
fn a_truncate_stops_a_mirror_after_all_that_came_before() {
    let pipeline = pipeline("debezium", 1, &[HBASE]);
    produce(&pipeline.name, 1, events(&["c 1 a a", "t", "c 2 b b"]));
    for _ in 0..2 {
        assert_contains(
            &pipeline.fails("run --until-end"),
            &["sinks.rows: the record at offset 1", "truncates the table"],
        );
        assert_eq!(in_hbase(&pipeline.name), table(&[(1, "a", "a")]));
    }
    pipeline.overlay("spout.changes.truncates = 'skip'");
    pipeline.run_to_end();
    assert_eq!(in_hbase(&pipeline.name), table(&[(1, "a", "a"), (2, "b", "b")]));
}

#[test]
fn each_topic_has_the_primary_key_of_its_records() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'\nspout = { topic_pattern = '$NAME-db.*', format = 'json', changes = 'debezium' }
        sinks.out = { type = 'kafka', topic = 'copy-{_topic}', create = true }",
    );
    let rows =
        [("a", r#"{"id":1}"#, r#"{"id":1,"v":"x"}"#), ("b", r#"{"x":"p","y":"q"}"#, r#"{"x":"p","y":"q","id":1}"#)];
    for (table, key, row) in rows {
        let (topic, insert) = (format!("{}-db.{table}", pipeline.name), format!(r#"{{"op":"c","after":{row}}}"#));
        kafka::create_topic(&topic, 1, &[]);
        // Compaction has left nothing of the delete but its tombstone.
        produce(&topic, 1, [(key.to_owned(), Some(insert), 0), (key.to_owned(), None, 0)]);
    }
    pipeline.run_to_end();
    for (table, key, row) in rows {
        let records = kafka::consume(&format!("copy-{}-db.{table}", pipeline.name));
        let found = Vec::from_iter(records.iter().map(|record| (record.key(), record.payload())));
        assert_eq!(found, [(Some(key.as_bytes()), Some(row.as_bytes())), (Some(key.as_bytes()), None)]);
    }
}
