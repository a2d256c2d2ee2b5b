//! `landfall backfill`, and `landfall audit` over ranges of time and deleted partitions.

use std::ops::Range;
use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use rdkafka::producer::Producer;
use serde_json::Value;

use crate::support::{
    DEAD_LETTERS, Pipeline, assert_contains, assert_each_once, hdfs, kafka, sandbox, table_lines, wait_until,
};

const HOUR: i64 = 3_600_000;
/// Recent, or Kafka would delete the records.
static FIRST_HOUR: LazyLock<i64> = LazyLock::new(|| (Utc::now().timestamp_millis() / HOUR - 6) * HOUR);

const SPOUT: &str = "name = '$NAME'\nspout = { topics = ['$NAME'], format = 'csv', schema = 'id BIGINT' }\n";
const FILES: &str = "[sinks.files]\ntype = 'hdfs'\npath = '/$NAME/files/h={_timestamp:%Y%m%d%H}'\nrotate.age = '1s'
    success_file = { time = '_timestamp', idle = '1s' }\n";

fn spell(hour: i64, pattern: &str) -> String {
    DateTime::from_timestamp_millis(*FIRST_HOUR + hour * HOUR).unwrap().format(pattern).to_string()
}

fn hours(hours: Range<i64>) -> String {
    format!("--from {} --until {}", spell(hours.start, "%FT%R"), spell(hours.end, "%FT%R"))
}

fn place(hour: i64) -> String {
    spell(hour, "h=%Y%m%d%H")
}

fn folder(pipeline: &Pipeline, hour: i64) -> String {
    format!("/{}/files/{}", pipeline.name, place(hour))
}

fn ids(pipeline: &Pipeline, hour: i64) -> Vec<u64> {
    hdfs::lines(&folder(pipeline, hour)).iter().map(|line| line.parse().unwrap()).collect()
}

/// Each record is its hour and its value. They go to the partitions in turn.
fn produce(pipeline: &Pipeline, records: impl IntoIterator<Item = (i64, String)>) {
    let producer = kafka::producer(&[]);
    for (index, (hour, value)) in (0..).zip(records) {
        let record = kafka::Record::to(&pipeline.name).payload(value.as_bytes()).partition(index % pipeline.partitions);
        kafka::send(&producer, record.timestamp(*FIRST_HOUR + hour * HOUR + i64::from(index) % HOUR));
    }
    producer.flush(kafka::TIMEOUT).unwrap();
}

/// A hundred to each hour.
fn numbered(ids: Range<u64>) -> impl Iterator<Item = (i64, String)> {
    ids.map(|id| (id as i64 / 100, id.to_string()))
}

fn has_success(pipeline: &Pipeline, hour: i64) -> bool {
    hdfs::list(&folder(pipeline, hour)).contains(&"_SUCCESS".to_owned())
}

#[test]
fn one_hour_is_redone_beside_the_running_pipeline() {
    let pipeline = Pipeline::new(2);
    pipeline.define(&format!("{SPOUT}{DEAD_LETTERS}{FILES}"));
    // One record of the hour comes after the next hour's, one of the hour before comes within it, and one is bad.
    let strays = [(0, "1000".to_owned()), (1, "bad".to_owned())];
    produce(&pipeline, numbered(0..150).chain(strays).chain(numbered(150..300)).chain([(1, "1001".to_owned())]));
    let process = pipeline.start();
    pipeline.await_no_lag();
    wait_until("the hours are complete", || has_success(&pipeline, 0) && has_success(&pipeline, 1));
    let backfill = format!("backfill --sink files {}", hours(1..2));
    let preview = table_lines(&pipeline.ok(&backfill)).join("\n");
    assert_contains(&preview, &[&format!("{} 101 101", place(1)), "come twice", "nothing was changed"]);

    hdfs::delete(&folder(&pipeline, 1));
    assert_contains(&pipeline.fails("audit"), &[&format!("{} holds 0 rows, but Kafka's records make 101", place(1))]);
    assert_contains(&pipeline.ok(&format!("{backfill} --yes")), &["is finished"]);
    assert!(has_success(&pipeline, 1));
    assert_contains(&pipeline.ok(&format!("{backfill} --yes")), &["add --again"]);
    produce(&pipeline, numbered(300..400));
    pipeline.await_no_lag();
    assert_contains(
        &pipeline.ok("audit"),
        &["files: counted 402 rows", "backfills have written 101", "\nevery record"],
    );
    process.stop();
    assert_each_once("hour 0", ids(&pipeline, 0), (0..100).chain([1000]));
    assert_each_once("hour 1", ids(&pipeline, 1), (100..200).chain([1001]));
    assert_each_once("hours 2 and 3", [ids(&pipeline, 2), ids(&pipeline, 3)].concat(), 200..400);
    assert_eq!(pipeline.letters().len(), 1);

    assert_contains(&pipeline.ok(&format!("{backfill} --again --yes")), &["is finished"]);
    assert_eq!((ids(&pipeline, 1).len(), pipeline.letters().len()), (202, 1));
    assert_contains(&pipeline.fails(&format!("audit {}", hours(1..2))), &["holds 101 rows twice"]);
    // The rows that came twice do not make up for those of another hour.
    hdfs::delete(&folder(&pipeline, 2));
    assert_contains(&pipeline.fails("audit"), &[&format!("{} holds 0 rows", place(2))]);
    assert_contains(&pipeline.fails(&format!("backfill --sink files {}", hours(5..6))), &["Kafka has no record from"]);
    assert_contains(&pipeline.fails(&format!("backfill --sink file {}", hours(1..2))), &["did you mean `files`?"]);
}

#[test]
fn a_backfill_that_is_killed_or_stopped_goes_on_where_it_was() {
    let pipeline = Pipeline::new(2);
    pipeline.define(&format!("{SPOUT}{FILES}"));
    produce(
        &pipeline,
        (0..20_000).map(|id| (0, id.to_string())).chain([(1, "20000".to_owned()), (1, "20001".to_owned())]),
    );
    pipeline.run_to_end();
    hdfs::delete(&folder(&pipeline, 0));
    // So many files make it take long.
    pipeline.overlay("sinks.files.rotate.records = 20");
    let backfill = format!("backfill --sink files {} --yes", hours(0..1));
    let files = || hdfs::list(&folder(&pipeline, 0)).len();
    let process = pipeline.spawn(&backfill);
    wait_until("it has begun", || files() > 2);
    drop(process);
    let (killed_at, mut process) = (files(), pipeline.spawn(&backfill));
    wait_until("it has gone on", || files() > killed_at + 2);
    process.signal("TERM");
    assert_eq!(process.exit_code(), Some(1));
    assert_contains(&process.log(), &["goes on where it stopped", "run the same command again"]);
    assert!(!has_success(&pipeline, 0));

    // The pipeline lands this one, so the backfill must not.
    produce(&pipeline, [(0, "20002".to_owned())]);
    pipeline.overlay("");
    pipeline.run_to_end();
    pipeline.ok(&backfill);
    assert_each_once("the hour", ids(&pipeline, 0), (0..20_000).chain([20_002]));
    pipeline.ok("audit");
}

#[test]
fn after_a_mended_pipeline_each_row_comes_once_from_the_backfill_or_from_a_replay() {
    for letters in [DEAD_LETTERS, "dead_letters = { type = 'kafka', topic = '$NAME-letters', create = true }\n"] {
        let pipeline = Pipeline::new(1);
        let reject = |ids: &str| {
            let cast = format!("CAST(if(id IN ({ids}), 'no', CAST(id AS STRING)) AS BIGINT) AS id");
            pipeline
                .define(&format!("{SPOUT}{letters}bolts = [{{ type = 'select', fields = [\"{cast}\"] }}]\n{FILES}"));
        };
        reject("1, 2, 3");
        produce(&pipeline, numbered(0..200));
        pipeline.run_to_end();
        reject("2, 3");
        pipeline.ok("replay");

        // 1 was replayed, 2 passes now and has a letter, 3 has one and needs it, and 4 needs a first one.
        reject("3, 4");
        hdfs::delete(&folder(&pipeline, 0));
        pipeline.ok(&format!("backfill --sink files {} --yes", hours(0..1)));
        assert_each_once("the backfill", ids(&pipeline, 0), (0..2).chain(5..100));
        pipeline.ok(&format!("audit {}", hours(0..2)));
        reject("-1");
        pipeline.ok("replay");
        assert_each_once("the replay", ids(&pipeline, 0), 0..100);
        pipeline.ok("audit");
    }
}

#[test]
fn a_backfill_never_undoes_a_later_value_in_hbase() {
    let pipeline = Pipeline::new(1);
    let sink = |mark: &str| {
        format!(
            "{SPOUT}[sinks.rows]\ntype = 'hbase'\ntable = '$NAME'\nrow_key = \"concat('k', id % 100)\"\nfamily = 'f'
            fields = [\"concat('{mark}', id) AS v\"]\ncreate = true"
        )
    };
    pipeline.define(&sink("old"));
    produce(&pipeline, numbered(1..3).chain(numbered(102..104)));
    pipeline.run_to_end();
    pipeline.define(&sink("new"));
    pipeline.ok(&format!("backfill --sink rows {} --yes", hours(0..1)));
    assert_eq!(Vec::from_iter(sandbox::cells(&pipeline.name).into_values()), ["new1", "old102", "old103"]);
    assert_contains(&pipeline.ok("audit"), &["rows: not counted: it keeps one row", "for `rows`, by the totals alone"]);
}

#[test]
fn audit_passes_over_old_partitions_that_are_gone_but_not_over_a_loss() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!("{SPOUT}{FILES}rotate.records = 50"));
    produce(&pipeline, numbered(0..400));
    pipeline.run_to_end();
    hdfs::delete(&folder(&pipeline, 0));
    assert_contains(&pipeline.ok("audit"), &[&format!("{} has been deleted, with 100 rows", place(0))]);
    assert_contains(&pipeline.fails(&format!("audit {}", hours(0..1))), &["100 missing"]);
    kafka::delete_records(&pipeline.name, 150);
    assert_contains(&pipeline.ok("audit"), &["100 committed rows are gone, but none that Kafka still has"]);
    assert_contains(&pipeline.ok(&format!("audit {}", hours(1..2))), &["it was not checked exactly"]);
    // Half an hour, whose folder also has rows from outside the range.
    let part = format!("audit --from {} --json", spell(2, "%FT%R:00.250Z"));
    let report: Value = serde_json::from_str(&pipeline.ok(&part)).unwrap();
    assert_eq!((&report["sinks"][0]["rows"]["counted"], &report["remarks"]), (&200.into(), &Value::Array(Vec::new())));

    let (name, text) = hdfs::files(&folder(&pipeline, 3)).pop_last().unwrap();
    let path = format!("{}/{name}", folder(&pipeline, 3));
    hdfs::write(&path, text.repeat(2));
    assert_contains(&pipeline.fails(&format!("audit {}", hours(3..4))), &[&place(3), "too many"]);
    hdfs::delete(&path);
    assert_contains(&pipeline.fails("audit"), &[&place(3), "missing"]);
    let output = pipeline.output("audit --from 1day --json", b"");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["ok"]), (Some(1), &false.into()));
    pipeline.ok(&format!("audit {}", hours(2..3)));
}

/// Three hours of records, in folders of the local disk.
fn landed(path: &str) -> (Pipeline, tempfile::TempDir) {
    let (pipeline, folder) = (Pipeline::new(1), tempfile::tempdir().unwrap());
    let bolt =
        "bolts = [{ type = 'select', fields = ['id', 'id % 2 AS side', 'CAST(floor(id / 200) AS INT) AS half'] }]";
    let sink = format!("type = 'local', path = '{}{path}', rotate.records = 100", folder.path().display());
    pipeline.define(&format!("{SPOUT}{bolt}\nsinks.files = {{ {sink} }}"));
    produce(&pipeline, numbered(0..300));
    pipeline.run_to_end();
    (pipeline, folder)
}

#[test]
fn a_folder_that_has_rows_outside_the_range_is_named_before_and_after_they_are_lost() {
    let (pipeline, folder) = landed("/half={half}");
    let backfill = format!("backfill --sink files {}", hours(1..2));
    assert_contains(&pipeline.ok(&backfill), &["half=0 also holds 100 rows", "widen the range"]);
    std::fs::remove_dir_all(folder.path().join("half=0")).unwrap();
    pipeline.ok(&format!("{backfill} --yes"));
    assert_contains(&pipeline.fails(&format!("audit {}", hours(1..2))), &["half=0", "100 missing"]);
}

#[test]
fn a_partition_that_is_not_by_time_is_never_taken_for_an_old_one() {
    let (pipeline, folder) = landed("/side={side}");
    std::fs::remove_dir_all(folder.path().join("side=0")).unwrap();
    assert_contains(&pipeline.fails("audit"), &["side=0 holds 0 rows"]);
}

#[test]
fn a_loss_among_the_rows_from_before_a_move_is_found() {
    let (pipeline, folder) = landed("/h={_timestamp:%Y%m%d%H}");
    produce(&pipeline, numbered(300..302));
    pipeline.ok("offsets set --to latest --yes");
    pipeline.ok(&format!("audit {}", hours(0..4)));
    std::fs::remove_dir_all(folder.path().join(place(1))).unwrap();
    for command in ["audit".to_owned(), format!("audit {}", hours(1..2))] {
        assert_contains(&pipeline.fails(&command), &[&format!("{} holds 0 rows", place(1))]);
    }
}

#[test]
fn a_single_folder_whose_oldest_file_is_gone_passes_for_a_later_range() {
    let (pipeline, folder) = landed("");
    let files = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    std::fs::remove_file(files.filter(|path| path.is_file()).min().unwrap()).unwrap();
    assert_contains(&pipeline.ok(&format!("audit {}", hours(2..3))), &["it lacks 100"]);
    assert_contains(&pipeline.fails(&format!("audit {}", hours(0..3))), &["100 missing"]);
}

#[test]
fn hives_rows_are_counted_through_compactions_deletes_and_a_backfill() {
    let pipeline = Pipeline::new(1);
    let sink = |name: &str, keys: &str| {
        format!(
            "[sinks.{name}]\ntype = 'hive'\ntable = '$NAME_{name}'\ncreate = true\npartitioned_by = ['h']\n{keys}
            fields = ['id', \"date_format(_timestamp, 'yyyyMMddHH') AS h\"]\n"
        )
    };
    pipeline.define(&[SPOUT, &sink("full", ""), &sink("plain", "insert_only = true")].concat());
    for ids in [0..250, 250..300] {
        produce(&pipeline, numbered(ids));
        pipeline.run_to_end();
    }
    let (table, partition) = (pipeline.fill("$NAME_full"), |hour| spell(hour, "PARTITION (h='%Y%m%d%H')"));
    sandbox::compact(&[format!("{table} {}", partition(2))], "major");
    let counts = ["full: counted 300 rows in its table", "plain: counted 300 rows in its table", "\nevery record"];
    assert_contains(&pipeline.ok("audit"), &counts);

    sandbox::sql(&format!(
        "ALTER TABLE {table} DROP {}; DELETE FROM {table} WHERE id BETWEEN 100 AND 109",
        partition(0)
    ));
    assert_contains(&pipeline.fails("audit"), &[&format!("{} holds 90 rows, but Kafka's records make 100", place(1))]);
    pipeline.ok(&format!("backfill --sink full {} --where id<110 --yes", hours(1..2)));
    let found = sandbox::sql(&format!("SELECT id FROM {table}"));
    assert_each_once("the table", found.iter().map(|id| id.parse().unwrap()).collect(), 100..300);
    assert_contains(&pipeline.ok("audit"), &["full: counted 200 rows", &format!("{} has been deleted", place(0))]);
    assert_contains(&pipeline.ok(&format!("audit {}", hours(1..3))), &["full: counted 200 rows", "\nevery record"]);
}

#[test]
fn sinks_whose_columns_follow_the_records_are_backfilled_and_named_as_not_counted() {
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'\nspout = { topics = ['$NAME'], format = 'json' }
         sinks.files = { type = 'hdfs', path = '/$NAME/files/h={_timestamp:%Y%m%d%H}' }
         sinks.topic = { type = 'kafka', topic = '$NAME-out', value = 'id', create = true, start = 'earliest' }",
    );
    produce(&pipeline, [0, 1, 2].map(|hour| (hour, format!(r#"{{"id": "{hour}"}}"#))));
    pipeline.run_to_end();
    hdfs::delete(&folder(&pipeline, 1));
    for sink in ["files", "topic"] {
        pipeline.ok(&format!("backfill --sink {sink} {} --yes", hours(1..2)));
    }
    assert_eq!([0, 1, 2].map(|hour| ids(&pipeline, hour)), [[0], [1], [2]]);
    assert_eq!(kafka::values(&kafka::consume(&pipeline.fill("$NAME-out"))), ["0", "1", "2", "1"]);
    assert_contains(&pipeline.ok("audit"), &["for `files`, `topic`, by the totals alone"]);
}
