//! A real PostgreSQL under `pgbench`, captured by Debezium's embedded engine, and mirrored in HBase, Hive and Iceberg.

use std::collections::BTreeMap;
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Pipeline, iceberg, kafka, sandbox, wait_for, wait_until};

/// For all three sinks to take over from a killed process.
const PATIENCE: Duration = Duration::from_secs(400);

const PIPELINE: &str = "
name = '$NAME'
workers = 2
spout = { topic_pattern = '$NAME[.]public[.].*', format = 'json', changes = 'debezium' }
sinks.rows = { type = 'hbase', table = '$NAME', row_key = \"concat(_topic, '/', _primary_key)\", family = 'c', create = true }
sinks.warehouse = { type = 'hive', table = 'default.{_topic}', create = true, evolve = 'add_columns', commit_interval = '3s' }
sinks.lake = { type = 'iceberg', table = 'default.{_topic}_lake', create = true, evolve = 'add_columns', commit_interval = '3s' }
";

/// Each with its columns, of which the first is the key. `story` is so large that an update does not repeat it.
const TABLES: [(&str, &[&str]); 3] = [
    ("pgbench_accounts", &["aid", "bid", "abalance", "note"]),
    ("pgbench_tellers", &["tid", "tbalance", "story"]),
    ("pgbench_branches", &["bid", "bbalance"]),
];

const SETUP: &str = "
DELETE FROM pgbench_accounts WHERE aid > 10000;
ALTER TABLE pgbench_tellers ADD story text, ALTER story SET STORAGE EXTERNAL;
UPDATE pgbench_tellers SET story = repeat(md5(tid::text), 100)";

/// Deletes a row, inserts or updates another, and changes the key of a third.
const CHURN: &str = r"
\set gone random(1, 10000)
\set new random(1, 10000)
\set moved random(1, 10000)
DELETE FROM pgbench_accounts WHERE aid = :gone;
INSERT INTO pgbench_accounts (aid, bid, abalance) VALUES (:new, 1, 7) ON CONFLICT (aid) DO UPDATE SET abalance = :gone;
UPDATE pgbench_accounts SET aid = nextval('keys') WHERE aid = :moved;
";

/// Dropping it is a `kill -9`.
struct Running(Child);

impl Running {
    fn start(arguments: &[&str]) -> Self {
        Self(Command::new("scripts/sandbox/sandbox").args(arguments).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn written(topic: &str) -> i64 {
    kafka::ends(topic).iter().sum()
}

/// The values of each row, with tabs between them and nothing for a null, in the order of the key.
fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| row.split('\t').next().unwrap().parse::<u64>().unwrap());
    rows
}

#[track_caller]
fn assert_same(what: &str, found: Vec<String>, expected: &[String]) {
    let first = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((first, found.len()), (None, expected.len()), "{what}");
}

/// An INT is four bytes, of which HBase's client spells the unprintable ones as `\xNN`.
fn from_cell(column: &str, cell: &str) -> String {
    if cell.is_empty() || ["note", "story"].contains(&column) {
        return cell.to_owned();
    }
    let mut parts = cell.split(r"\x");
    let mut bytes = Vec::from(parts.next().unwrap());
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    i32::from_be_bytes(bytes.try_into().unwrap()).to_string()
}

#[test]
#[ignore = "fetches PostgreSQL and Debezium, and takes minutes"]
fn all_three_tables_equal_the_database_after_kills() {
    sandbox::run(&["up", "debezium"]);
    let pipeline = Pipeline::new(1);
    let (name, psql) = (&*pipeline.name, |sql: &str| sandbox::run(&["psql", &pipeline.name, sql]));
    let topics = TABLES.map(|(table, _)| format!("{name}.public.{table}"));
    topics.iter().for_each(|topic| kafka::create_topic(topic, 3, &[]));
    pipeline.define(PIPELINE);
    sandbox::run(&["psql", "postgres", &format!("CREATE DATABASE {name}")]);
    sandbox::run(&["pgbench", "--initialize", "--quiet", name]);
    psql(&format!("{SETUP}; CREATE SEQUENCE keys START 200000"));
    let churn = pipeline.file("churn.sql", CHURN);

    let capture = || Running::start(&["debezium", name, "table.exclude.list=public.pgbench_history"]);
    let (mut debezium, mut landfall) = (capture(), pipeline.start());
    wait_until("the snapshot is in Kafka", || written(&topics[0]) >= 10_000);
    for round in 0..6 {
        if round == 2 {
            psql("ALTER TABLE pgbench_accounts ADD note text");
        } else if round > 2 {
            psql(&format!("UPDATE pgbench_accounts SET note = 'round {round}' WHERE aid % 50 = {round}"));
        }
        let script = [
            "--no-vacuum",
            "--rate=200",
            "--transactions=1000",
            "--builtin=tpcb-like",
            "--file",
            churn.to_str().unwrap(),
        ];
        let (mut load, reached) = (Running::start(&[&["pgbench"], &script[..], &[name]].concat()), written(&topics[0]));
        // Each kill falls among changes, and after the process has committed some.
        let lag = || kafka::lag(name, &topics[0]);
        wait_for(PATIENCE, "some changes have landed", || {
            written(&topics[0]) > reached + 500 && written(&topics[0]) - lag() > reached
        });
        drop(landfall);
        landfall = pipeline.start();
        if round % 2 == 1 {
            drop(debezium);
            wait_until("the slot is free", || {
                psql(&format!("SELECT active FROM pg_replication_slots WHERE slot_name = '{name}'")) == "f\n"
            });
            debezium = capture();
        }
        assert!(load.0.wait().unwrap().success());
    }
    psql("UPDATE pgbench_branches SET filler = 'the end'");
    wait_until("Debezium has sent all", || {
        kafka::values(&kafka::consume(&topics[2])).iter().any(|value| value.contains("the end"))
    });
    wait_for(PATIENCE, "all has landed", || topics.iter().all(|topic| kafka::lag(name, topic) == 0));
    landfall.stop();
    drop(debezium);

    let cells: BTreeMap<_, _> = sandbox::cells(name);
    for ((table, columns), topic) in TABLES.into_iter().zip(&topics) {
        let expected = sorted(psql(&format!("SELECT {} FROM {table}", columns.join(","))).lines().map(str::to_owned));
        println!("{table}: {} rows after {} records", expected.len(), written(topic));

        let keys = cells.keys().map(|(row, _)| row).filter(|row| row.starts_with(&format!("{topic}/")));
        let rows = std::collections::BTreeSet::from_iter(keys).into_iter().map(|row| {
            let cell = |column: &&str| {
                from_cell(column, cells.get(&(row.clone(), format!("c:{column}"))).map_or("", |cell| cell))
            };
            Vec::from_iter(columns.iter().map(cell)).join("\t")
        });
        assert_same(&format!("{table} in HBase"), sorted(rows), &expected);

        let mirror = topic.replace('.', "_");
        let rows = sandbox::sql(&format!("SELECT {} FROM {mirror}", columns.join(",")));
        assert_same(&format!("{table} in Hive"), sorted(rows.iter().map(|row| row.replace("NULL", ""))), &expected);

        let rows = iceberg::Table::new("hive", &format!("{mirror}_lake")).rows("").into_iter().map(|row| {
            let value = |column: &&str| match &row[*column] {
                Value::Null => String::new(),
                value => value.to_string().trim_matches('"').to_owned(),
            };
            Vec::from_iter(columns.iter().map(value)).join("\t")
        });
        assert_same(&format!("{table} in Iceberg"), sorted(rows), &expected);
    }
    psql(&format!("SELECT pg_drop_replication_slot('{name}')"));
}
