//! What depends on the metastore's version, its database or its listeners.

use std::collections::BTreeSet;

use crate::support::database::{Database, SPOUT};
use crate::support::{DEAD_LETTERS, Pipeline, Sink, assert_contains, hdfs, sandbox};

/// With the variant `hive/3.1`.
mod hive_3 {
    use std::sync::atomic::{AtomicI64, Ordering};

    use crate::support::metastore::{Answer, proxy};
    use crate::support::sandbox::{self, sql};
    use crate::support::{Pipeline, Sink, assert_contains, wait_until};

    /// In the metastore's own database.
    fn count(pipeline: &Pipeline, rows: &str) -> usize {
        sandbox::run(&["backend", &pipeline.fill(&format!("SELECT count(*) FROM {rows}"))]).trim().parse().unwrap()
    }

    #[test]
    fn check_says_what_it_can_do() {
        let found = Pipeline::into_sinks(1, &[Sink::Hive]).ok("check");
        assert_contains(&found, &["version 3.0", "of Hive 3: yes; stores positions with a commit: no"]);
    }

    #[test]
    fn counts_do_not_come_from_stale_statistics() {
        let pipeline = Pipeline::into_sinks(1, &[Sink::Hive]);
        sql(&pipeline.fill(
            "CREATE TABLE $NAME (key STRING, value STRING) STORED AS ORC TBLPROPERTIES ('transactional'='true')",
        ));
        let row_count =
            "TABLE_PARAMS p JOIN TBLS t ON p.TBL_ID = t.TBL_ID WHERE TBL_NAME = '$NAME' AND PARAM_KEY = 'numRows'";
        assert_eq!(count(&pipeline, row_count), 1);
        pipeline.produce(0..100);
        pipeline.run_to_end();
        assert_eq!(count(&pipeline, row_count), 0);
        assert_eq!(sql(&pipeline.fill("SELECT count(*) FROM $NAME")), ["100"]);
    }

    #[test]
    fn the_records_of_commits_to_the_positions_are_dropped() {
        let pipeline = Pipeline::into_sinks(1, &[Sink::Hive]);
        pipeline.overlay("sinks.hive.commit_interval = '10ms'");
        let process = pipeline.start();
        // With the claim, one more than it takes.
        for id in 0..100 {
            pipeline.produce(id..id + 1);
            pipeline.await_reached(Sink::Hive, id as i64 + 1);
        }
        let records = "COMPLETED_TXN_COMPONENTS WHERE CTC_TABLE LIKE 'landfall_$NAME%'";
        wait_until("the cleaner has been there", || count(&pipeline, records) < 10);
        process.stop();
        pipeline.produce(100..110);
        pipeline.run_to_end();
        Sink::Hive.assert_holds(&pipeline, 0..110);
    }

    #[test]
    fn an_aborted_write_to_the_positions_is_cleaned_up() {
        static LOST: AtomicI64 = AtomicI64::new(0);
        let pipeline = Pipeline::into_sinks(1, &[Sink::Hive]);
        pipeline.produce(0..10);
        pipeline.run_to_end();
        // The next claim is aborted as it commits.
        pipeline.overlay(&proxy(|server, method, arguments| {
            let txn = arguments.get(1).and_then(|request| request.int(1)).filter(|_| method == "commit_txn");
            if txn.is_some_and(|txn| {
                txn > 0 && LOST.compare_exchange(0, txn, Ordering::Relaxed, Ordering::Relaxed).is_ok()
            }) {
                assert!(matches!(server.call("abort_txn", &arguments), Answer::Reply(_)));
            }
            server.call(method, &arguments)
        }));
        pipeline.produce(10..20);
        pipeline.run_to_end();
        let lost = LOST.load(Ordering::Relaxed);
        assert_ne!(lost, 0);
        wait_until("the abort is forgotten", || count(&pipeline, &format!("TXNS WHERE TXN_ID = {lost}")) == 0);
        pipeline.produce(20..30);
        pipeline.run_to_end();
        Sink::Hive.assert_holds(&pipeline, 0..30);
    }
}

/// With the variant `hive/queries`.
#[test]
fn rows_are_found_after_a_rebalancing_compaction_has_given_them_other_ids() {
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "{SPOUT}[sinks.hive]\ntype = 'hive'\ntable = '$NAME'\ncommit_interval = '200ms'\ncreate = true"
    ));
    let (mut database, process) = (Database::new(&pipeline, 200), pipeline.start());
    for _ in 0..2 {
        database.change(200);
        pipeline.await_no_lag();
    }
    sandbox::sql(&pipeline.fill("ALTER TABLE $NAME COMPACT 'rebalance' CLUSTERED INTO 3 BUCKETS AND WAIT"));
    let buckets = sandbox::sql(&pipeline.fill("SELECT DISTINCT ROW__ID.bucketid FROM $NAME"));
    assert_eq!(buckets.len(), 3, "{buckets:?}");
    database.change(200);
    pipeline.await_no_lag();
    database.assert_equals_hive(&pipeline.name);
    process.stop();
}

/// With the variant `hive/events`.
#[test]
fn a_listener_hears_of_each_file_and_its_partition() {
    let pipeline = Pipeline::into_sinks(2, &[Sink::Hive, Sink::Bucketed, Sink::Parted]);
    pipeline.overlay(
        "sinks.flat = { type = 'hdfs', path = '/$NAME/flat', format = 'orc', hive_table = '$NAME_flat', create = true }",
    );
    assert_contains(&pipeline.ok("check"), &["version 4.0.1", "takes write notifications: yes"]);
    for ids in [0..200, 200..400] {
        pipeline.produce(ids);
        pipeline.run_to_end();
    }
    let mut expected = BTreeSet::new();
    for table in ["/warehouse/managed/$NAME", "/warehouse/managed/$NAME_bucketed", "/$NAME/parted", "/$NAME/flat"] {
        let table = pipeline.fill(table);
        let files = Vec::from_iter(hdfs::tree(&table).into_keys().filter(|path| !path.ends_with("_SUCCESS")));
        assert!(files.len() >= 2, "{table}: {files:?}");
        for path in files {
            let file = format!("hdfs://{}{table}/{path}", sandbox::address(8020));
            let folder = file.rsplit_once('/').unwrap().0;
            let (kind, (folder, delta)) = match table.starts_with("/warehouse") {
                true => ("write", folder.rsplit_once('/').unwrap()),
                false => ("insert", (folder, "")),
            };
            let partition = if path.contains('=') { folder } else { "" };
            expected.insert(format!("event\t{kind}\t{file}\t\t{delta}\t{partition}"));
        }
    }
    let log = sandbox::log("hive/metastore");
    let heard = log.lines().filter(|line| line.starts_with("event\t") && line.contains(&pipeline.name));
    assert_eq!(BTreeSet::from_iter(heard.map(str::to_owned)), expected);
}

/// Lands one record for each of `VALUES` in a partition of that value, through both sinks. Returns the values that
/// each table has, and the reasons of the dead letters.
fn partitioned_by_value() -> ([Vec<String>; 2], Vec<String>) {
    let pipeline = Pipeline::new(1);
    let cases = (0..).zip(VALUES).map(|(id, value)| format!("WHEN '{id}' THEN '{value}'"));
    let fields = format!("fields = ['value', \"CASE value {} END AS place\"]", Vec::from_iter(cases).join(" "));
    pipeline.define(&format!(
        "name = '$NAME'\nspout.topics = ['$NAME']\n{DEAD_LETTERS}
         [[bolts]]\ntype = 'select'\n{fields}
         [sinks.managed]\ntype = 'hive'\ntable = '$NAME_managed'\ncreate = true\npartitioned_by = ['place']
         [sinks.external]\ntype = 'hdfs'\npath = '/$NAME/external/place={{place}}'\nformat = 'orc'
         hive_table = '$NAME_external'\ncreate = true"
    ));
    pipeline.produce(0..VALUES.len() as u64);
    pipeline.run_to_end();
    let places = |table: &str| {
        let mut rows = sandbox::sql(&pipeline.fill(&format!("SELECT value, place FROM $NAME_{table}")));
        rows.sort();
        rows.iter().map(|row| row.split_once('\t').unwrap().1.to_owned()).collect()
    };
    let reasons = pipeline.letters().iter().map(|letter| letter["reason"].as_str().unwrap().to_owned()).collect();
    (["managed", "external"].map(places), reasons)
}

const VALUES: [&str; 6] = ["東京", "paris", "Paris", "é€", "??", "łódź"];

/// With the variant `hive/mariadb`.
#[test]
fn mariadb_takes_the_partitions_that_latin1_can_name() {
    let (tables, reasons) = partitioned_by_value();
    assert_eq!(tables, [&VALUES[1..5], &VALUES[1..5]]);
    assert_eq!(reasons.len(), 4, "{reasons:?}");
    assert_contains(&reasons[0], &["`place=東京` has the character `東`, which the metastore's database cannot keep"]);
    assert_contains(&reasons[3], &["`place=łódź` has the character `ł`"]);
}

/// With the variant `hive/postgresql`.
#[test]
fn postgresql_takes_every_partition() {
    let (tables, reasons) = partitioned_by_value();
    assert_eq!(tables, [VALUES, VALUES]);
    assert!(reasons.is_empty(), "{reasons:?}");
}
