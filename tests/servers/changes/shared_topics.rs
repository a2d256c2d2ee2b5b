//! A topic in which Maxwell writes the changes of many tables.

use serde_json::{Value, json};

use super::produce;
use crate::support::{DEAD_LETTERS, Pipeline, assert_contains, iceberg, sandbox};

const ROWS: &str = "[sinks.rows]\ntype = 'hbase'\ntable = '$NAME'\nrow_key = \"concat(_type, '/', _primary_key)\"
    family = 'f'\nfields = ['name']\ncreate = true\n";
const LAKE: &str = "[sinks.lake]\ntype = 'iceberg'\ntable = 'default.$NAME_{_type}'\ncreate = true\n";

fn pipeline(partitions: i32, sinks: &[&str]) -> Pipeline {
    let pipeline = Pipeline::new(partitions);
    pipeline.define(&format!(
        "name = '$NAME'\n{DEAD_LETTERS}[spout]\ntopics = ['$NAME']\nformat = 'json'\nchanges = 'maxwell'\n{}",
        sinks.concat()
    ));
    pipeline
}

/// Each line is a table, an id and a name to insert, or `drop` and a table. The table `log` has no primary key.
fn send(pipeline: &Pipeline, partition: u64, lines: &[&str]) {
    let record = |line: &&str| {
        let mut event = match Vec::from_iter(line.split(' '))[..] {
            ["drop", table] => json!({"type": "table-drop", "table": table}),
            [table, id, name] => json!({
                "type": "insert", "table": table, "data": {"id": id.parse::<u8>().unwrap(), "name": name},
                "primary_key_columns": if table == "log" { json!([]) } else { json!(["id"]) },
            }),
            _ => unreachable!(),
        };
        event["database"] = "d".into();
        (String::new(), Some(event.to_string()), partition)
    };
    produce(&pipeline.name, pipeline.partitions, lines.iter().map(record));
}

fn in_hbase(pipeline: &Pipeline) -> Vec<String> {
    sandbox::cells(&pipeline.name).into_iter().map(|((row, _), name)| format!("{row} {name}")).collect()
}

fn lake(pipeline: &Pipeline, table: &str) -> iceberg::Table {
    iceberg::Table::new("hive", &format!("{}_d_{table}", pipeline.name))
}

/// The offset of each letter, which must give the reason.
fn lettered(pipeline: &Pipeline, reason: &str) -> Vec<Value> {
    let letters = pipeline.letters();
    letters.iter().for_each(|letter| assert_contains(letter["reason"].as_str().unwrap(), &[reason]));
    letters.iter().map(|letter| letter["offset"].clone()).collect()
}

#[test]
fn a_table_without_a_key_waits_in_the_dead_letters_until_it_is_given_one() {
    let pipeline = pipeline(1, &[ROWS, LAKE]);
    send(&pipeline, 0, &["a 1 x", "drop log", "log 1 y", "a 2 x"]);
    pipeline.run_to_end();
    assert_eq!(
        (in_hbase(&pipeline), lake(&pipeline, "a").ids("")),
        (vec!["d_a/1 x".into(), "d_a/2 x".into()], vec![1, 2])
    );
    assert_eq!(lettered(&pipeline, "d_log: the records have no key"), [2, 2]);

    // The truncate of another table outdates no letter.
    send(&pipeline, 0, &["drop a"]);
    assert_contains(&pipeline.fails("run --until-end"), &["truncates the table d_a"]);
    pipeline.overlay("spout.changes = { type = 'maxwell', primary_keys = { 'd.log' = ['id'] } }");
    pipeline.ok("replay");
    assert_eq!((&*in_hbase(&pipeline)[2], lake(&pipeline, "log").ids("")), ("d_log/1 y", vec![1]));
}

#[test]
fn a_dropped_table_stops_alone_until_its_mirror_is_emptied() {
    let pipeline = pipeline(1, &[&format!("{ROWS}where = \"_type = 'd_b'\"\n"), LAKE]);
    send(&pipeline, 0, &["drop a", "drop unknown", "a 1 old", "b 1 x"]);
    pipeline.run_to_end();
    send(&pipeline, 0, &["drop a"]);
    // The second run knows of the stop only from the group.
    for lines in [&["b 2 x"][..], &["a 2 new", "b 3 x"]] {
        let complaint = pipeline.fails("run --until-end");
        assert_contains(&complaint, &["sinks.lake: the record at offset 4", "truncates the table d_a"]);
        assert!(!complaint.contains("sinks.rows: "), "{complaint}");
        send(&pipeline, 0, lines);
    }
    pipeline.fails("run --until-end");
    assert_eq!((lake(&pipeline, "a").ids(""), lake(&pipeline, "b").ids("")), (vec![1], vec![1, 2, 3]));
    assert_eq!(in_hbase(&pipeline), ["d_b/1 x", "d_b/2 x", "d_b/3 x"]);
    assert_eq!(lettered(&pipeline, "truncates the table d_a"), [6]);

    pipeline.ok("offsets set --sink lake --to group --yes");
    assert_contains(&pipeline.fails("replay"), &["the table d_a has stopped in `lake`"]);
    assert_contains(&pipeline.fails("offsets resume --sink lake --table d_b"), &["these have: d_a"]);
    lake(&pipeline, "a").run("delete", &["id >= 0"]);
    pipeline.ok("offsets resume --sink lake --table d_a");
    pipeline.ok("replay");
    pipeline.run_to_end();
    assert_eq!((lake(&pipeline, "a").ids(""), lake(&pipeline, "b").ids("")), (vec![2], vec![1, 2, 3]));
}

#[test]
fn a_drop_is_noticed_before_its_tables_rows_in_another_partition_are_read() {
    let pipeline = pipeline(2, &[ROWS]);
    send(&pipeline, 1, &["a 1 old"]);
    send(&pipeline, 0, &["drop a", "a 2 new", "b 1 x"]);
    assert_contains(&pipeline.fails("run --until-end"), &["truncates the table d_a"]);
    assert_eq!(in_hbase(&pipeline), ["d_a/1 old", "d_b/1 x"]);

    pipeline.ok("offsets resume --sink rows --table d_a");
    pipeline.ok("replay");
    pipeline.run_to_end();
    assert_eq!(in_hbase(&pipeline), ["d_a/1 old", "d_a/2 new", "d_b/1 x"]);
}

#[test]
fn an_online_change_of_schema_stops_nothing_and_a_new_key_only_its_own_table() {
    let pipeline = pipeline(1, &[ROWS]);
    send(&pipeline, 0, &["a 1 x", "b 1 x", "_a_gho 1 x", "_a_ghc 1 heartbeat"]);
    pipeline.run_to_end();
    let side = |table| json!({"database": "d", "table": table});
    let sql = "rename /* gh-ost */ table `d`.`a` to `d`.`_a_del`, `d`.`_a_gho` to `d`.`a`";
    let events = [
        json!({"type": "table-alter", "database": "d", "old": side("a"), "def": side("_a_del"), "sql": sql}),
        json!({"type": "table-alter", "database": "d", "old": side("_a_gho"), "def": side("a"), "sql": sql}),
        json!({"type": "delete", "database": "d", "table": "b", "data": {"b_id": 1}, "primary_key_columns": ["b_id"]}),
    ];
    produce(&pipeline.name, 1, events.iter().map(|event| (String::new(), Some(event.to_string()), 0)));
    send(&pipeline, 0, &["drop _a_ghc", "drop _a_del", "a 2 y"]);
    pipeline.run_to_end();
    assert_eq!(in_hbase(&pipeline), ["d_a/1 x", "d_a/2 y", "d_b/1 x"]);
    assert_eq!(lettered(&pipeline, "the primary key in d.b was `id`, and now is `b_id`"), [6]);
}
