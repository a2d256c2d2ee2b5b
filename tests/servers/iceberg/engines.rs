//! Trino, Spark and pyiceberg read our tables. That a filter prunes shows in an answer that needs no file that is gone.

use serde_json::{Value, json};

use crate::support::lake::Lake;
use crate::support::sandbox;

const SCHEMA: &str = "id BIGINT, seen TIMESTAMP, n INT, name STRING, price DECIMAL(20,2), born DATE, bytes BINARY, ratio DOUBLE, \
    nest STRUCT<tags: ARRAY<STRING>, counts: MAP<STRING, INT>>";
/// Each leaves only one of `FILES`. The first two need the partitions, and the others the bounds.
const FILTERS: [(&str, std::ops::Range<u64>); 5] = [
    ("seen >= $DAY", 20..30),
    ("id = 25", 25..26),
    ("n >= 20", 20..30),
    ("name >= 'é20'", 20..30),
    ("price >= 20.00", 20..30),
];

/// Three commits of ten rows, of which the last is on a later day. Its files have no bounds of `seen` and `id`.
fn filled(catalog: &'static str, location: &str) -> Lake {
    let settings = format!(
        "create = true\nmaintain = false\npartitioned_by = ['day(seen)', 'truncate(10, id)']\n{location}\n\
         properties = {{ 'write.metadata.metrics.column.id' = 'counts', 'write.metadata.metrics.column.seen' = 'counts' }}"
    );
    let lake = Lake::new(catalog, 1, SCHEMA, &settings);
    for first in [0, 10, 20] {
        lake.land((first..first + 10).map(|id| {
            json!({ "id": id, "seen": if id < 20 { "2024-02-29 23:59:59.5" } else { "2024-03-01 00:00:00.25" }, "n": id,
                    "name": format!("é{id:02}"), "price": format!("{id}.50"), "born": "1969-12-31", "bytes": "/wA=", "ratio": 0.1,
                    "nest": { "tags": ["a", null], "counts": { "k": id } } })
        }));
    }
    lake
}

/// Deletes the files of the first two commits behind the table's back.
fn lose_early_files(lake: &Lake) {
    let early = lake.table.files("n < 20");
    assert_eq!(early.len(), 2);
    early.iter().for_each(|file| drop(lake.table.run("lose", &[file["path"].as_str().unwrap()])));
}

/// An engine's rows, or `None` if it fails.
fn ask(words: &[&str]) -> Option<Vec<Value>> {
    let output = std::process::Command::new("scripts/sandbox/sandbox").args(words).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    output.status.success().then(|| lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

const SQL_DAY: &str = "TIMESTAMP '2024-03-01 00:00:00'";

#[test]
#[ignore = "long: fetches Trino, which is 750 MB"]
fn trino_reads_prunes_and_shares_a_table_of_the_metastore() {
    sandbox::run(&["up", "trino"]);
    let lake = filled("hive", "");
    let trino = |query: &str| ask(&["trino", &query.replace("$TABLE", &format!("hive.{}", lake.table.name))]);
    let row = json!([25, "2024-03-01 00:00:00.250", 25, "é25", "25.50", "1969-12-31", "/wA=", 0.1, [["a", null], { "k": 25 }]]);
    assert_eq!(trino("SELECT * FROM $TABLE WHERE n + 0 = 25"), Some(vec![row]));

    let shared = Lake::of_ids("hive", "");
    shared.land(crate::support::lake::ids(0..10));
    for change in ["INSERT INTO $ VALUES 10", "DELETE FROM $ WHERE id = 0", "ALTER TABLE $ EXECUTE optimize"] {
        trino(&change.replace('$', &format!("hive.{}", shared.table.name))).unwrap();
    }
    shared.land(crate::support::lake::ids(11..20));
    shared.assert_holds(1..20);

    lose_early_files(&lake);
    for (filter, ids) in FILTERS {
        let found =
            trino(&format!("SELECT id, ratio FROM $TABLE WHERE {} ORDER BY id", filter.replace("$DAY", SQL_DAY)));
        assert_eq!(found, Some(ids.map(|id| json!([id, 0.1])).collect()), "{filter}");
    }
    assert_eq!(trino("SELECT sum(ratio) FROM $TABLE"), None);
    sandbox::run(&["down", "trino"]);
}

#[test]
#[ignore = "long: fetches Spark"]
fn spark_reads_prunes_and_shares_tables_on_hdfs_and_s3() {
    let whole = filled("rest", &format!("location = 'hdfs://{}/$NAME'", sandbox::address(8020)));
    let pruned = filled("rest", "location = 's3://lake/$NAME'");
    lose_early_files(&pruned);
    let [whole_name, pruned_name] = [&whole, &pruned].map(|lake| format!("rest.{}", lake.table.name));
    // It takes long to start, so it gets all at once.
    let mut statements = Vec::from_iter(FILTERS.map(|(filter, _)| {
        let filter = filter.replace("$DAY", &SQL_DAY.replace("TIMESTAMP", "TIMESTAMP_NTZ"));
        format!("SELECT id, ratio FROM {pruned_name} WHERE {filter} ORDER BY id")
    }));
    statements.extend([
        format!("SELECT sum(ratio) FROM {pruned_name}"),
        format!("SELECT * FROM {whole_name} WHERE n + 0 = 25"),
        format!("DELETE FROM {whole_name} WHERE id = 0"),
        format!(
            "CALL rest.system.rewrite_data_files(table => '{}', options => map('rewrite-all', 'true'))",
            whole.table.name
        ),
    ]);
    let answers = ask(&Vec::from_iter(["spark"].into_iter().chain(statements.iter().map(String::as_str)))).unwrap();

    for ((filter, ids), answer) in FILTERS.into_iter().zip(&answers) {
        assert_eq!(*answer, Value::from_iter(ids.map(|id| json!({ "id": id, "ratio": 0.1 }))), "{filter}");
    }
    let [unpruned, row, _, compacted] = &answers[FILTERS.len()..] else { panic!("{answers:?}") };
    assert!(unpruned.as_str().is_some_and(|error| error.contains("does not exist")), "{unpruned}");
    let expected = json!([{ "id": 25, "seen": "2024-03-01T00:00:00.250", "n": 25, "name": "é25", "price": 25.5, "born": "1969-12-31",
                            "bytes": "/wA=", "ratio": 0.1, "nest": { "tags": ["a", null], "counts": { "k": 25 } } }]);
    assert_eq!(*row, expected);
    assert_eq!(compacted[0]["rewritten_data_files_count"], 3, "{compacted}");
    whole.land([json!({ "id": 30 })]);
    whole.assert_holds(1..31);
}

#[test]
#[ignore = "long: fetches pyiceberg"]
fn pyiceberg_reads_and_prunes_tables_on_the_disk_and_on_s3() {
    for location in ["", "location = 's3://lake/$NAME'"] {
        let lake = filled("rest", location);
        let scan = |filter: &str| ask(&["pyiceberg", &lake.table.name, filter]);
        let expected = json!({ "id": 25, "seen": "2024-03-01 00:00:00.250000", "n": 25, "name": "é25", "price": "25.50",
                               "born": "1969-12-31", "bytes": r"b'\xff\x00'", "ratio": 0.1,
                               "nest": { "tags": ["a", null], "counts": [["k", 25]] } });
        let all = scan("true").unwrap();
        assert!(all.len() == 30 && all.contains(&expected), "{all:?}");
        lose_early_files(&lake);
        for (filter, ids) in FILTERS {
            let rows = scan(&filter.replace("$DAY", "'2024-03-01T00:00:00'")).unwrap();
            assert_eq!(
                Vec::from_iter(rows.iter().map(|row| row["id"].as_u64().unwrap())),
                Vec::from_iter(ids),
                "{filter}"
            );
        }
        assert_eq!(scan("true"), None);
    }
}

/// All other tests rest on it.
#[test]
fn the_judge_finds_false_bounds_false_partitions_and_lost_files() {
    let table = crate::support::iceberg::Table::new("rest", &format!("t{}", fastrand::u64(..)));
    table.run("create", &["id long", "truncate(10, id)"]);
    table.append([json!({ "id": 1 }), json!({ "id": 11 })]);
    table.assert_sound();
    let path = |filter| table.files(filter)[0]["path"].as_str().unwrap().trim_start_matches("file:").to_owned();
    let faults = || Value::from(table.run("verify", &[])).to_string();
    std::fs::copy(path("id = 1"), path("id = 11")).unwrap();
    crate::support::assert_contains(&faults(), &["id has 1, below its bound 11", "but has a row of id_trunc=0"]);
    std::fs::rename(path("id = 1"), path("id = 1") + ".moved").unwrap();
    assert!(faults().contains("is gone") && table.orphans()[0].ends_with(".moved"));
}
