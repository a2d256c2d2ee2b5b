//! A table that looks after itself.

use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::iceberg::Table;
use crate::support::lake::{Lake, ids};
use crate::support::{Process, assert_each_once, kafka, sandbox, wait_until};

/// With these, all that is not tagged may go at once.
const FORGETFUL: [(&str, u32); 4] = [
    ("history.expire.max-snapshot-age-ms", 1),
    ("history.expire.min-snapshots-to-keep", 3),
    ("commit.manifest.min-count-to-merge", 4),
    ("write.metadata.previous-versions-max", 2),
];

fn forgetful(catalog: &'static str) -> Lake {
    Lake::of_ids(catalog, &String::from_iter(FORGETFUL.map(|(key, value)| format!("properties.'{key}' = {value}\n"))))
}

fn commit_each(lake: &Lake, range: Range<u64>) {
    range.for_each(|id| lake.await_landed(ids(id..id + 1)));
}

#[test]
fn a_table_of_our_own_stays_small_while_it_is_written() {
    for catalog in ["hive", "rest"] {
        let lake = forgetful(catalog);
        let process = lake.pipeline.start();
        commit_each(&lake, 0..15);
        wait_until("it is tidy", || lake.table.files("").len() < 10 && lake.table.snapshots().len() == 3);
        process.stop();
        lake.pipeline.run_to_end();
        let metadata = lake.table.metadata();
        assert!(metadata["manifests"].as_u64().unwrap() <= 4, "{metadata}");
        assert_eq!(metadata["metadata-log"].as_array().unwrap().len(), 2);
        assert_eq!(lake.table.orphans(), [""; 0]);
        lake.assert_holds(0..15);
    }
}

#[test]
fn a_file_that_is_lost_holds_up_no_other_partition() {
    let lake = Lake::of_ids("rest", "partitioned_by = ['truncate(100, id)']");
    lake.land(ids(0..1));
    std::fs::remove_file(lake.table.files("")[0]["path"].as_str().unwrap().trim_start_matches("file:")).unwrap();
    let process = lake.pipeline.start();
    (1..12).for_each(|id| lake.await_landed(ids(id..id + 1).chain(ids(100 + id..101 + id))));
    let healthy = || lake.table.files("").iter().filter(|file| file["partition"] == "id_trunc=100").count();
    wait_until("the other partition is merged", || healthy() < 10);
    process.await_log("is missing");
    process.stop();
    assert_eq!(lake.table.orphans(), [""; 0]);
}

#[test]
fn a_run_to_the_end_finishes_its_upkeep_though_another_worker_is_done_first() {
    // With one more row to land, and with none.
    for end in [13, 12] {
        let lake = forgetful("hive");
        lake.pipeline.overlay("sinks.lake.maintain = false");
        let process = lake.pipeline.start();
        commit_each(&lake, 0..12);
        process.stop();

        lake.pipeline.overlay("workers = 4\nsinks.lake.maintain = true");
        lake.land(ids(12..end));
        // The last row's file may have come after the merge.
        assert!(lake.table.files("").len() <= 2);
        assert_eq!(lake.table.snapshots().len(), 3);
        lake.assert_holds(0..end);
    }
}

#[test]
fn anothers_table_is_looked_after_only_when_we_are_told_to() {
    let lake = Lake::of_ids("hive", "");
    let properties = FORGETFUL.map(|(key, value)| format!("{key}={value}"));
    lake.table.run("create", &[&["id long", ""][..], &properties.each_ref().map(String::as_str)].concat());
    let process = lake.pipeline.start();
    commit_each(&lake, 0..12);
    process.stop();
    lake.pipeline.run_to_end();
    let counts = || [lake.table.files("").len(), lake.table.snapshots().len()];
    assert_eq!((counts(), &lake.table.metadata()["manifests"]), ([12, 12], &json!(12)));

    lake.pipeline.overlay("sinks.lake.maintain = true");
    lake.pipeline.run_to_end();
    assert_eq!(counts(), [1, 3]);
    lake.assert_holds(0..12);
}

#[test]
fn what_a_tag_or_a_branch_needs_stays() {
    let lake = forgetful("rest");
    let process = lake.pipeline.start();
    commit_each(&lake, 0..2);
    lake.table.run("tag", &["audited"]);
    commit_each(&lake, 2..4);
    lake.table.run("branch", &["trial"]);
    lake.table.run("append", &[r#"{"id": 100}"#, "trial"]);
    commit_each(&lake, 4..15);
    process.stop();
    lake.pipeline.run_to_end();

    assert!(lake.table.files("id = 0")[0]["records"].as_u64().unwrap() >= 10, "the tagged files were not merged");
    assert!(lake.table.snapshots().len() <= 7, "nothing has expired");
    let of = |name| Vec::from_iter(lake.table.run("scan", &["", name]).iter().map(|row| row["id"].as_u64().unwrap()));
    assert_each_once("the tag", of("audited"), 0..2);
    assert_each_once("the branch", of("trial"), (0..4).chain([100]));
    lake.assert_holds(0..15);
    assert_eq!(lake.table.orphans(), [""; 0]);
}

#[test]
fn a_merge_brings_back_no_row_that_another_engine_has_deleted() {
    let lake = Lake::of_ids("rest", "maintain = false");
    let process = lake.pipeline.start();
    lake.await_landed(ids(0..3));
    lake.table.run("delete-equal", &["id", r#"{"id": 1}"#]);
    (1..13).for_each(|round| lake.await_landed(ids(round * 3..round * 3 + 3)));
    lake.table.run("delete", &["id >= 4 and id < 10"]);
    lake.table.run("add-column", &["added string"]);
    process.stop();
    lake.pipeline.overlay("sinks.lake.maintain = true");
    lake.pipeline.run_to_end();
    assert!(lake.table.files("").len() <= 3, "{:?}", lake.table.files(""));
    lake.assert_holds([0, 2, 3].into_iter().chain(10..39));
}

#[test]
fn a_merge_that_meets_another_engines_change_undoes_none() {
    for (change, expected) in
        [(&["delete", "id < 3"][..], 3..10), (&["delete-equal", "id", r#"{"id": 0}"#], 1..10), (&["compact"], 0..10)]
    {
        let lake = Lake::of_ids("rest", "");
        let gate = lake.behind_gate();
        let process = lake.pipeline.start();
        commit_each(&lake, 0..9);
        gate.hold(r#""replace""#, || lake.send(ids(9..10)));
        lake.table.run(change[0], &change[1..]);
        gate.release();
        lake.await_landed(ids(10..11));
        process.stop();
        lake.pipeline.run_to_end();
        lake.assert_holds(expected.chain([10]));
        assert_eq!(lake.table.orphans(), [""; 0], "{change:?}");
    }
}

#[test]
fn only_our_own_orphans_are_removed_and_only_once_their_writer_is_deposed() {
    let (lake, neighbour) = (Lake::of_ids("rest", ""), Lake::of_ids("rest", ""));
    lake.land(ids(0..10));
    let holding = |lake: &Lake, range: Range<u64>, table: &Table, orphans: usize| {
        lake.pipeline.overlay(&format!("sinks.lake = {{ table = '{}', commit_interval = '1h' }}", table.name));
        lake.send(ids(range));
        let process = lake.pipeline.start();
        wait_until("a file is begun", || table.orphans().len() == orphans);
        process
    };
    let killed = holding(&lake, 10..20, &lake.table, 1);
    let ours = lake.table.orphans();
    let alive = holding(&neighbour, 20..30, &lake.table, 2);
    drop(killed);
    let folder = lake.table.metadata()["location"].as_str().unwrap().trim_start_matches("file:").to_owned();
    for name in ["data/being-written.parquet", "metadata/being-written.avro"] {
        std::fs::write(format!("{folder}/{name}"), "by another engine").unwrap();
    }
    lake.pipeline.run_to_end();
    let left = lake.table.orphans();
    assert!(left.len() == 3 && !left.contains(&ours[0]), "{left:?}");
    alive.stop();
    lake.assert_holds(0..30);
}

#[test]
fn the_manifest_of_a_snapshot_that_a_dead_process_began_goes_with_the_next_snapshot() {
    let lake = Lake::of_ids("hive", "");
    lake.land(ids(0..1));
    let metadata = lake.table.metadata();
    let list = metadata["snapshots"][0]["manifest-list"].as_str().unwrap();
    let (before, after) = list.rsplit_once("-1-").unwrap();
    let [past, begun] = [1, 2].map(|sequence| format!("{before}-{sequence}-0{after}"));
    for path in [&past, &begun] {
        sandbox::run(&["dfs", "-touchz", path]);
    }
    let process = lake.pipeline.start();
    wait_until("the claim's sweep is over", || lake.table.orphans() == [begun.as_str()]);
    lake.await_landed(ids(1..2));
    wait_until("the other is gone too", || lake.table.orphans().is_empty());
    process.stop();
    lake.assert_holds(0..2);
}

#[test]
fn a_table_that_forbids_it_loses_no_file() {
    let lake = forgetful("hive");
    lake.land(ids(0..1));
    lake.table.run("set", &["gc.enabled=false"]);
    (1..5).for_each(|id| lake.land(ids(id..id + 1)));
    assert_eq!(lake.table.snapshots().len(), 5);
    lake.assert_holds(0..5);
}

/// Each commit follows the last at once, and the merges count among them. `ICEBERG_COMMITS` gives another number.
#[test]
#[ignore = "long: 5,000 commits"]
fn thousands_of_commits_leave_the_metadata_flat_and_the_files_near_their_target() {
    const TARGET: u64 = 256 << 10;
    const ROWS: u64 = 20;
    let commits = std::env::var("ICEBERG_COMMITS").map_or(5000, |count| count.parse::<u64>().unwrap());
    let settings = format!(
        "create = true\ncommit_interval = '1ms'\nproperties = {{ 'write.target-file-size-bytes' = {TARGET}, \
         'history.expire.max-snapshot-age-ms' = 1, 'history.expire.min-snapshots-to-keep' = 100 }}"
    );
    let lake = Lake::new("rest", 1, "id BIGINT, text STRING", &settings);
    let (process, producer) = (lake.pipeline.start(), kafka::producer(&[]));
    lake.await_landed([json!({ "id": 0 })]);
    let folder = lake.table.metadata()["location"].as_str().unwrap().trim_start_matches("file:").to_owned();
    let (mut count, mut sizes) = (1, Vec::new());
    println!("commits  ms each  CPU ms each  metadata KB  manifests  data files  files in metadata/");
    for step in 1..=10 {
        let (began, cpu, before) = (Instant::now(), process.cpu_seconds(), sequence(&lake.table.metadata()));
        while let Some(last) = Some(sequence_at_least(&folder)).filter(|&last| last < step * commits / 10) {
            for id in count..count + ROWS {
                let text = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(40));
                let json = json!({ "id": id, "text": text }).to_string();
                kafka::send(&producer, kafka::Record::to(&lake.pipeline.name).payload(json.as_bytes()));
            }
            count += ROWS;
            let sent = Instant::now();
            while sequence_at_least(&folder) == last {
                assert!(sent.elapsed().as_secs() < 120, "it has stopped committing");
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        sizes.push(report(&lake, &process, &folder, (began, cpu, before)));
    }
    producer.flush(kafka::TIMEOUT).unwrap();
    lake.pipeline.await_no_lag();
    process.stop();
    lake.pipeline.run_to_end();

    assert!(sizes[9] < sizes[1] * 3 / 2, "{sizes:?}");
    let files = Vec::from_iter(lake.table.files("").iter().map(|file| file["bytes"].as_u64().unwrap()));
    let (near, other): (Vec<u64>, Vec<u64>) =
        files.iter().partition(|&&bytes| (TARGET / 2..TARGET * 3 / 2).contains(&bytes));
    println!("{count} rows; the target is {TARGET} bytes; files near it: {near:?}; the others: {other:?}");
    assert!(other.len() < 20 && near.iter().sum::<u64>() > 2 * other.iter().sum::<u64>());
    assert_eq!(lake.table.orphans(), [""; 0]);
    lake.assert_holds(0..count);
}

fn sequence(metadata: &Value) -> u64 {
    metadata["last-sequence-number"].as_u64().unwrap()
}

/// From the names of the manifest lists, which is cheap enough to ask all the time.
fn sequence_at_least(folder: &str) -> u64 {
    let names = std::fs::read_dir(format!("{folder}/metadata")).unwrap().flatten().map(|entry| entry.file_name());
    names
        .filter_map(|name| name.to_str()?.strip_suffix("-list.avro")?.split('-').nth(2)?.parse().ok())
        .max()
        .unwrap_or(0)
}

/// Prints a line for the commits since a time, a process's CPU time and a sequence number. Returns the metadata's size.
fn report(lake: &Lake, process: &Process, folder: &str, (began, cpu, before): (Instant, f64, u64)) -> usize {
    let metadata = lake.table.metadata();
    let each = |seconds: f64| 1000.0 * seconds / (sequence(&metadata) - before) as f64;
    let (size, latest) = (metadata.to_string().len(), metadata["snapshots"].as_array().unwrap().last().unwrap());
    println!(
        "{:7}  {:7.1}  {:11.1}  {:11}  {:>9}  {:>10}  {:18}",
        sequence(&metadata),
        each(began.elapsed().as_secs_f64()),
        each(process.cpu_seconds() - cpu),
        size / 1000,
        metadata["manifests"].to_string(),
        latest["summary"]["total-data-files"].as_str().unwrap(),
        std::fs::read_dir(format!("{folder}/metadata")).unwrap().count(),
    );
    size
}
