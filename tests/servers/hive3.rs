//! Exactly once against a real metastore of Hive 3.1, read back and compacted by that version's own code.

use crate::support::database::{Database, SPOUT};
use crate::support::sandbox::{self, address};
use crate::support::{Pipeline, Process, Sink, assert_each_once, hdfs, key_of, wait_until};

fn hive3(pipeline: &Pipeline, words: &str) -> Vec<String> {
    let words = pipeline.fill(&format!("hive3 {words}"));
    sandbox::run(&words.split(' ').collect::<Vec<_>>()).lines().map(str::to_owned).collect()
}

fn on_hive_3(partitions: i32, sink: Sink) -> Pipeline {
    sandbox::run(&["up", "hive3"]);
    let pipeline = Pipeline::new(partitions);
    let metastore = format!("hive.metastore = ['thrift://{}']", address(9183));
    pipeline.define(&format!("name = '$NAME'\nspout.topics = ['$NAME']\n{metastore}\n{}", sink.toml()));
    pipeline
}

#[track_caller]
fn assert_holds(pipeline: &Pipeline, table: &str, ids: std::ops::Range<u64>) {
    let id = |row: String| {
        let row: serde_json::Value = serde_json::from_str(row.split('\t').next().unwrap()).unwrap();
        let id = row["value"].as_str().unwrap().parse().unwrap();
        assert_eq!(row["key"], format!("k{}", key_of(id)));
        id
    };
    assert_each_once(table, hive3(pipeline, &format!("scan {table}")).into_iter().map(id).collect(), ids);
}

/// A process that holds rows in a transaction, and would not commit them by itself.
fn caught_midway(pipeline: &Pipeline) -> Process {
    pipeline.overlay("sinks.bucketed.commit_interval = '1h'");
    let process = pipeline.start();
    let table = pipeline.fill("/warehouse/hive3/$NAME_bucketed");
    let staging = hdfs::list(&table).into_iter().find(|name| name.starts_with("_landfall")).unwrap();
    wait_until("a delta is staged", || !hdfs::list(&format!("{table}/{staging}")).is_empty());
    pipeline.overlay("");
    process
}

#[test]
#[ignore = "long: needs root, for a network namespace"]
fn kills_and_zombies_lose_and_repeat_nothing() {
    let pipeline = on_hive_3(4, Sink::Bucketed);
    pipeline.produce(0..1000);
    pipeline.run_to_end();

    pipeline.produce(1000..2000);
    let mut zombie = caught_midway(&pipeline);
    zombie.signal("STOP");
    assert_holds(&pipeline, "$NAME_bucketed", 0..1000);
    pipeline.run_to_end();
    // Told to stop as it wakes, it tries to commit what it holds.
    zombie.signal("TERM");
    zombie.signal("CONT");
    zombie.exit_code();

    // Each is killed when it has just written its positions, on one side of the commit or the other.
    let store =
        hdfs::list("/warehouse/hive3").into_iter().find(|name| name.starts_with(&pipeline.fill("landfall_$NAME")));
    let store = format!("/warehouse/hive3/{}", store.unwrap());
    pipeline.overlay("workers = 2\nsinks.bucketed.commit_interval = '100ms'");
    for round in 2..5 {
        let _process = pipeline.start();
        pipeline.produce(round * 1000..round * 1000 + 500);
        pipeline.await_no_lag();
        let before = hdfs::list(&store).pop();
        pipeline.produce(round * 1000 + 500..(round + 1) * 1000);
        let began = std::time::Instant::now();
        while hdfs::list(&store).pop() <= before {
            assert!(began.elapsed().as_secs() < 120, "no commit came");
        }
    }
    pipeline.run_to_end();
    assert_holds(&pipeline, "$NAME_bucketed", 0..5000);
    pipeline.ok("audit");
    assert_eq!(hdfs::list(&store).len(), 1, "only the last positions are kept");
    let is_left = |txn: &String| txn.contains(&pipeline.name) && txn.contains("OPEN");
    assert!(!hive3(&pipeline, "txns").iter().any(is_left));

    hive3(&pipeline, "compact $NAME_bucketed");
    assert_holds(&pipeline, "$NAME_bucketed", 0..5000);
}

#[test]
#[ignore = "long: needs root, for a network namespace"]
fn positions_count_only_if_their_transaction_committed() {
    let pipeline = on_hive_3(1, Sink::Hive);
    pipeline.produce(0..100);
    pipeline.run_to_end();
    pipeline.overlay("sinks.hive.commit_interval = '1h'");
    pipeline.produce(100..200);
    let process = pipeline.start();
    let writing = || {
        hive3(&pipeline, "txns")
            .into_iter()
            .find(|txn| txn.contains(&pipeline.name) && txn.contains("OPEN") && txn.ends_with("-write"))
    };
    wait_until("a transaction is open", || writing().is_some());
    let txn = writing().unwrap().split('\t').next().unwrap().to_owned();
    drop(process);

    // What it would have left, had it died just before its commit.
    let store =
        hdfs::list("/warehouse/hive3").into_iter().find(|name| name.starts_with(&pipeline.fill("landfall_$NAME")));
    let store = format!("/warehouse/hive3/{}", store.unwrap());
    let last = hdfs::lines(&format!("{store}/{}", hdfs::list(&store).pop().unwrap())).remove(0);
    let [write_id, _, value] = last.split('\x01').collect::<Vec<_>>()[..] else { panic!("{last}") };
    let (write_id, ahead) = (write_id.parse::<u64>().unwrap() + 1, value.replacen(r#""next":100"#, r#""next":200"#, 1));
    assert_ne!(ahead, value);
    let path = format!("{store}/delta_{write_id:07}_{write_id:07}_0000/000000_0");
    hdfs::write(&path, format!("{write_id}\x01{txn}\x01{ahead}\n"));

    hive3(&pipeline, &format!("abort {txn}"));
    pipeline.run_to_end();
    assert_holds(&pipeline, "$NAME", 0..200);
}

#[test]
#[ignore = "long: needs root, for a network namespace"]
fn a_mirror_equals_its_source_with_several_workers_and_after_a_compaction() {
    let pipeline = on_hive_3(4, Sink::Hive);
    pipeline.define(&format!(
        "workers = 2\n{SPOUT}hive.metastore = ['thrift://{}']
         [sinks.hive]\ntype = 'hive'\ntable = '$NAME'\ncreate = true\ncommit_interval = '200ms'
         partitioned_by = ['region']\nclustered_by = {{ fields = ['id'], buckets = 2 }}",
        address(9183)
    ));
    let scan = || {
        let line = |row: &String| {
            let (row, region) = row.split_once('\t').unwrap();
            let row: serde_json::Value = serde_json::from_str(row).unwrap();
            format!("{}\t{region}\t{}\t{}", row["id"], row["version"], row["note"].as_str().unwrap())
        };
        hive3(&pipeline, "scan $NAME").iter().map(line).collect()
    };
    let (mut database, processes) = (Database::new(&pipeline, 300), [pipeline.start(), pipeline.start()]);
    for round in 0..4 {
        database.change(400);
        pipeline.await_no_lag();
        if round == 1 {
            database.assert_equals("the table", scan());
            hive3(&pipeline, "compact $NAME");
        }
    }
    database.assert_equals("the compacted table", scan());
    // Hive 3 would abort the later of two updates that overlap.
    for log in processes.map(Process::stop) {
        assert!(!log.contains("was aborted"), "{log}");
    }
}
