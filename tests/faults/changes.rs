//! A database's changes go through kills and freezes into the sinks that mirror it, while Hive rewrites its table.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::chaos::{Raise, harass, start};
use crate::support::database::{Database, SPOUT};
use crate::support::iceberg::Table;
use crate::support::sandbox::{self, sql};
use crate::support::{Pipeline, Process};

const SINKS: &str = "
[sinks.hbase]
type = 'hbase'
table = '$NAME'
row_key = 'CAST(id AS STRING)'
family = 'f'
fields = ['region', 'CAST(version AS STRING) AS version', 'note']
create = true

[sinks.hive]
type = 'hive'
table = '$NAME'
partitioned_by = ['region']
clustered_by = { fields = ['id'], buckets = 2 }
commit_interval = '1s'
create = true

[sinks.iceberg]
type = 'iceberg'
table = '$NAME_lake'
partitioned_by = ['region']
commit_interval = '1s'
create = true
";

#[test]
fn short() {
    weather(Duration::from_secs(30));
}

#[test]
#[ignore = "long"]
fn long() {
    weather(Duration::from_secs(180));
}

fn weather(length: Duration) {
    let pipeline = Pipeline::new(4);
    pipeline.define(&format!("{SPOUT}{SINKS}"));
    let mut database = Database::new(&pipeline, 2000);
    database.change(500);
    pipeline.run_to_end();
    let mut processes: Vec<Process> = (0..3).map(|_| start(&pipeline)).collect();
    let (began, calm) = (Instant::now(), AtomicBool::new(false));
    let (tally, rounds) = scope(|threads| {
        threads.spawn(|| {
            while !calm.load(Ordering::Relaxed) {
                database.change(25);
                sleep(Duration::from_millis(50));
            }
        });
        let rival = threads.spawn(|| rewrite_hive(&pipeline, &calm));
        let raise = Raise(&calm);
        let tally = harass(&pipeline, &mut processes, || began.elapsed() > length);
        drop(raise);
        (tally, rival.join().unwrap())
    });
    // Once more, since the last rewrite may have come after the last commit.
    database.change(500);
    pipeline.await_no_lag();
    println!("{} changes went through {tally:?} and {rounds} rewrites", database.changes);

    database.assert_equals_hive(&pipeline.name);
    database.assert_equals("HBase", hbase_lines(&pipeline.name));
    database.assert_equals_iceberg(&iceberg_table(&pipeline));
}

/// Until `calm`, gives Hive's rows other ids but the same values, and sees that each key shows once in both tables.
/// Returns how often.
fn rewrite_hive(pipeline: &Pipeline, calm: &AtomicBool) -> usize {
    let mut rounds = 0;
    while !calm.load(Ordering::Relaxed) {
        let twins = sql(&pipeline.fill(&format!(
            "ALTER TABLE $NAME PARTITION (region = 'north') COMPACT '{}';
             UPDATE $NAME SET note = concat(note, '') WHERE id % 3 = 0;
             SELECT id FROM $NAME GROUP BY id HAVING count(*) > 1",
            ["major", "minor"][rounds % 2]
        )));
        assert_eq!(twins, [""; 0]);
        let ids = iceberg_table(pipeline).ids("");
        assert!(ids.is_sorted_by(|one, next| one < next), "Iceberg shows a key twice");
        rounds += 1;
        sleep(Duration::from_secs(4));
    }
    rounds
}

fn iceberg_table(pipeline: &Pipeline) -> Table {
    Table::new("hive", &pipeline.fill("$NAME_lake"))
}

fn hbase_lines(table: &str) -> Vec<String> {
    let mut rows = BTreeMap::<String, BTreeMap<String, String>>::new();
    for ((id, column), value) in sandbox::cells(table) {
        rows.entry(id).or_default().insert(column, value.replace("\\xC3\\xB6", "ö"));
    }
    let line = |(id, cells): (String, BTreeMap<_, String>)| {
        let values = ["f:region", "f:version", "f:note"].map(|column| cells.get(column).map_or("NULL", String::as_str));
        format!("{id}\t{}", values.join("\t"))
    };
    rows.into_iter().map(line).collect()
}
