//! What the `local` and `s3` sinks both do, beyond the contract of every sink.

use std::io::Read;

use serde_json::{Value, json};

use crate::partitions::send;
use crate::support::stores::Store;
use crate::support::{Pipeline, assert_contains, assert_each_once, kafka, s3, sandbox, wait_until};

macro_rules! in_both_stores {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn local() {
                super::$test(super::Store::Local);
            }

            #[test]
            fn s3() {
                super::$test(super::Store::S3);
            }
        }
    )*};
}

in_both_stores!(
    every_format_is_written_and_counted,
    awkward_values_name_folders_that_are_declared_complete,
    dead_letters_show_soon_and_are_replayed_once,
    each_topic_has_columns_and_a_ledger_of_its_own,
    hundreds_of_folders_stay_within_memory
);

/// Reads JSON into the sink `out`, whose `path` starts with `out`.
pub fn pipeline(store: Store, schema: &str, path: &str, settings: &str) -> Pipeline {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "name = '$NAME'\nspout = {{ topics = ['$NAME'], format = 'json', schema = '{schema}' }}\n[sinks.out]\n{}{settings}",
        store.keys(path)
    ));
    pipeline
}

/// Of text whose first field is the id.
pub fn ids(store: Store, pipeline: &Pipeline) -> Vec<u64> {
    store.lines(pipeline, "out").iter().map(|line| line.split(',').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn the_pipeline_without_hadoop_needs_only_kafka_and_s3() {
    let mut pipeline = Pipeline::new(2);
    let shipped = include_str!("../../config/no-hadoop.toml").replace("no-hadoop", "$NAME").replace("orders", "$NAME");
    pipeline.define(&shipped.replace("/var/lib/landfall/$NAME", &Store::Local.path(&pipeline, "disk")));
    pipeline.file("servers.toml", &format!("kafka.brokers = '{}'", sandbox::address(9092)));
    pipeline.overlay(&format!("s3.endpoint = 'http://{}'", s3::address()));
    pipeline.variables = vec![("S3_ACCESS_KEY", s3::ACCESS_KEY.into()), ("S3_SECRET_KEY", s3::SECRET_KEY.into())];
    let order = |id: i32, region: &str| json!({ "id": id, "region": region, "total": 9.5 });
    send(&pipeline.name, 0, [order(1, "eu"), order(2, "us")]);
    send(&pipeline.name, 1, [order(3, "eu")]);

    let found = ["keys: from the TOML", "S3 prefix", "local folder", "granted: read, write"];
    assert_contains(&pipeline.ok("check"), &found);
    let folder = pipeline.fill("/archive/$NAME");
    assert!(s3::names(&folder).is_empty() && !pipeline.folder().join("disk").exists(), "`check` left something");
    pipeline.run_to_end();
    assert_contains(&pipeline.ok("audit"), &["disk: counted 3 rows", "bucket: counted 3 rows"]);

    let mut text = String::new();
    for name in s3::names(&folder).iter().filter(|name| name.ends_with(".jsonl.gz")) {
        let bytes = s3::read(&format!("{folder}/{name}")).unwrap();
        flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
    }
    let id = |line: &str| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap();
    assert_each_once("the bucket", text.lines().map(id).collect(), 1..4);
    let table = "CREATE EXTERNAL TABLE $NAME (id BIGINT, total DECIMAL(10,2)) STORED AS PARQUET";
    let query =
        format!("{table} LOCATION 'file://{}'; SELECT * FROM $NAME", Store::Local.path(&pipeline, "disk/region=eu"));
    let mut rows = sandbox::sql(&pipeline.fill(&query));
    rows.sort();
    assert_eq!(rows, ["1\t9.50", "3\t9.50"]);
}

fn every_format_is_written_and_counted(store: Store) {
    let formats = [
        ("text", "k0,0\n"),
        ("json", "{\"key\":\"k0\""),
        ("sequence", "SEQ"),
        ("avro", "Obj\u{1}"),
        ("orc", "ORC"),
        ("parquet", "PAR1"),
    ];
    let sink =
        |(name, _): (&str, _)| format!("[sinks.{name}]\n{}format = '{name}'\nrotate.records = 60\n", store.keys(name));
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!("name = '$NAME'\nspout.topics = ['$NAME']\n{}", formats.map(sink).concat()));
    pipeline.produce(0..100);
    pipeline.run_to_end();
    let audit = pipeline.ok("audit");
    for (name, start) in formats {
        let files = Vec::from_iter(store.files(&pipeline, name).into_values());
        assert!(files.len() == 2 && files[0].starts_with(start.as_bytes()), "{name}");
        assert_contains(&audit, &[&format!("{name}: counted 100 rows")]);
        store.assert_tidy(&pipeline, name);
    }

    let lost = format!("{}/{}", store.path(&pipeline, "parquet"), store.names(&pipeline, "parquet")[1]);
    if store == Store::S3 {
        s3::delete(&lost)
    } else {
        std::fs::remove_file(lost).unwrap()
    }
    assert_contains(&pipeline.fails("audit"), &["parquet", "60"]);
}

fn awkward_values_name_folders_that_are_declared_complete(store: Store) {
    let settings = "fields = ['id']\nsuccess_file.time = 'at'";
    let pipeline = pipeline(store, "id INT, k STRING, at TIMESTAMP", "out/{k}/{at:%F}", settings);
    let values = ["..", "a/b", "%41", "a b+c&d", "é#?", "_landfall", "late"];
    let day = |value: &str| if value == "late" { "2020-03-03 00:00:00" } else { "2020-03-01 00:00:00" };
    send(&pipeline.name, 0, values.iter().enumerate().map(|(id, k)| json!({ "id": id, "k": k, "at": day(k) })));
    pipeline.run_to_end();
    let names = store.names(&pipeline, "out");
    let complete = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix("/2020-03-01/_SUCCESS")));
    assert_eq!(complete, ["%2541", "%2E.", "%5Flandfall", "a b+c&d", "a%2Fb", "é%23%3F"]);
    assert_eq!(names.len(), 13, "{names:?}");
    assert_each_once("the files", ids(store, &pipeline), 0..7);
    assert_contains(&pipeline.ok("audit"), &["counted 7 rows"]);
    store.assert_tidy(&pipeline, "out");
}

fn dead_letters_show_soon_and_are_replayed_once(store: Store) {
    let pipeline = pipeline(store, "id TINYINT", "out", "");
    let letters = format!("[dead_letters]\n{}", store.keys("letters"));
    pipeline.overlay(&letters);
    send(&pipeline.name, 0, [1, 300, 2].map(|id| json!({ "id": id })));
    let process = pipeline.start();
    wait_until("the letter shows", || store.lines(&pipeline, "letters").concat().contains("does not fit"));
    process.stop();

    pipeline.overlay(&format!("spout.schema = 'id INT'\n{letters}"));
    pipeline.ok("replay");
    pipeline.ok("replay");
    assert_each_once("the files", ids(store, &pipeline), [1, 2, 300]);
    pipeline.ok("audit");
    store.assert_tidy(&pipeline, "letters");
}

fn each_topic_has_columns_and_a_ledger_of_its_own(store: Store) {
    let pipeline = Pipeline::new(1);
    let spout = "spout = { topic_pattern = '$NAME-.*', format = 'json' }";
    pipeline.define(&format!("name = '$NAME'\n{spout}\n[sinks.out]\n{}format = 'json'", store.keys("out/{_topic}")));
    let records = [("$NAME-a", json!({ "a": "one" })), ("$NAME-b", json!({ "b": "two" }))];
    for (topic, record) in &records {
        kafka::create_topic(&pipeline.fill(topic), 1, &[]);
        send(&pipeline.fill(topic), 0, [record.clone()]);
        pipeline.run_to_end();
    }
    assert_eq!(store.lines(&pipeline, "out"), records.map(|(_, record)| record.to_string()));
    pipeline.ok("audit");
    store.assert_tidy(&pipeline, "out");
}

/// The rows are five times `memory`. The same run without them shows what the process needs besides.
fn hundreds_of_folders_stay_within_memory(store: Store) {
    const MEMORY_MIB: u64 = 32;
    let settings = format!("fields = ['id', 'padding']\nmemory = '{MEMORY_MIB} MiB'");
    let pipeline = pipeline(store, "id BIGINT, k INT, padding STRING", "out/k={k}", &settings);
    let (count, padding) = (16_000, "x".repeat(10_000));
    // Each batch has few folders, so that S3's small files do not take the test's time.
    let record = |id: u64| format!(r#"{{"id": {id}, "k": {}, "padding": "{padding}"}}"#, id / 25 % 320);
    kafka::produce_values(&pipeline.name, &Vec::from_iter((0..count).map(record)));
    let with_rows = pipeline.peak_memory_to_end();
    assert_contains(&pipeline.ok("audit"), &["counted 16000 rows"]);
    store.assert_tidy(&pipeline, "out");
    let files = store.names(&pipeline, "out").len();
    assert!(files == 320 || store == Store::S3, "{files} files");

    pipeline.overlay("name = '$NAME-none'\nsinks.out.where = 'length(padding) = 0'");
    let without = pipeline.peak_memory_to_end();
    // The sink's inbox is full only while it writes.
    assert!(with_rows <= without + MEMORY_MIB + 24, "{with_rows} MiB, and {without} MiB without rows");
}
