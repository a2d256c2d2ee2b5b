//! Partition transforms. Iceberg's library computes each row's partition anew, and must agree with the file's.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::lake::Lake;

const SCHEMA: &str = "id BIGINT, i INT, b BOOLEAN, f DOUBLE, d DECIMAL(9,2), wide DECIMAL(30,2), s STRING, bin BINARY, day DATE, at TIMESTAMP";

/// They lie on both sides of zero and of 1970, where rounding down differs from cutting off.
fn records() -> Vec<Value> {
    let record = |id: i64, amount: &str, text: &str, bytes: &str, at: &str| {
        json!({ "id": id, "i": id as i32, "b": id > 0, "f": amount, "d": amount, "wide": amount, "s": text, "bin": bytes,
                "day": at[..10], "at": at })
    };
    vec![
        record(-(1 << 40) - 11, "-1.28", "", "", "0001-01-01T00:00:00"),
        record(-1, "-0.01", "a/b=c %", "/w==", "1969-12-31T23:59:59.999999"),
        record(0, "0.00", "null", "AAECAw==", "1970-01-01T00:00:00"),
        record(34, "14.20", "iceberg", "AAECBA==", "2017-11-16T22:31:08"),
        record(1 << 40, "1.28", "😀é日本", "gA==", "9999-12-31T23:59:59"),
        json!({}),
    ]
}

#[test]
fn every_transform_agrees_with_icebergs_own() {
    let over = |transform: &str, columns: &str| {
        Vec::from_iter(columns.split(' ').map(|column| transform.replace('_', column)))
    };
    let specs = [
        over("_", "id i b f d wide s bin day at"),
        over("bucket(1000, _)", "id i d wide s bin day at"),
        over("truncate(3, _)", "id i d wide s bin"),
        over("year(_)", "day at"),
        over("month(_)", "day at"),
        over("day(_)", "day at"),
        [over("hour(_)", "at"), over("void(_)", "s")].concat(),
    ];
    let sinks = specs.iter().enumerate().map(|(number, spec)| {
        format!(
            "[sinks.s{number}]\ntype = 'iceberg'\ntable = '$NAME_{number}'\ncreate = true\npartitioned_by = {spec:?}\n"
        )
    });
    let lake = Lake::new("rest", 1, SCHEMA, &format!("create = true\n{}", String::from_iter(sinks)));
    lake.land(records());
    let expected = lake.table.rows("");
    assert_eq!(expected.len(), 6);
    for (number, spec) in specs.iter().enumerate() {
        let table = crate::support::iceberg::Table::new("rest", &format!("{}_{number}", lake.pipeline.name));
        table.assert_sound();
        assert_eq!((table.rows(""), table.files("").len()), (expected.clone(), 6), "{spec:?}");
        assert_eq!(table.metadata()["partition-specs"][0]["fields"].as_array().unwrap().len(), spec.len());
        for filter in
            ["at = '1969-12-31T23:59:59.999999'", "day = '1969-12-31'", "d = '-0.01'", "s = 'a/b=c %'", "i = -1"]
        {
            assert_eq!(table.rows(filter), expected[2..3], "{filter} in {spec:?}");
        }
    }
}

#[test]
fn a_transform_that_does_not_fit_its_column_is_refused() {
    for (transform, named) in
        [("hour(day)", "day"), ("bucket(4, f)", "f"), ("year(s)", "s"), ("bucket(0, id)", "0"), ("day(gone)", "gone")]
    {
        let lake = Lake::new("rest", 1, SCHEMA, &format!("create = true\npartitioned_by = ['{transform}']"));
        assert_contains(&lake.pipeline.fails("check"), &["partitioned_by", named]);
    }
}

#[test]
fn a_member_of_a_struct_can_decide_the_partition() {
    let lake = Lake::new("rest", 1, "id BIGINT, place STRUCT<city: STRING>", "");
    lake.table.run("create", &["id long, place struct<city string>", "place.city"]);
    lake.land([json!({ "id": 1, "place": { "city": "Oslo" } }), json!({ "id": 2, "place": {} }), json!({ "id": 3 })]);
    assert_eq!((lake.table.ids("place.city = 'Oslo'"), lake.table.files("").len()), (vec![1], 2));
    lake.assert_holds(1..4);
}

#[test]
fn another_engine_changes_the_partitioning_during_a_run() {
    for catalog in ["hive", "rest"] {
        let settings = "create = true\ncommit_interval = '50ms'\nmaintain = false\npartitioned_by = ['side']";
        let lake = Lake::new(catalog, 1, "id BIGINT, side STRING", settings);
        let records =
            |first: u64| [json!({ "id": first, "side": "left" }), json!({ "id": first + 1, "side": "right" })];
        let process = lake.pipeline.start();
        lake.await_landed(records(0));
        lake.table.run("add-partition", &["truncate(10, id)"]);
        lake.await_landed(records(10));
        lake.table.run("drop-partition", &["side"]);
        lake.await_landed(records(20));
        process.stop();
        lake.land(records(30));

        for (id, partition) in
            [(1, "side=right"), (11, "side=right/id_trunc_10=10"), (21, "id_trunc_10=20"), (31, "id_trunc_10=30")]
        {
            assert_eq!(lake.table.files(&format!("id = {id}"))[0]["partition"], partition);
        }
        lake.assert_holds([0, 1, 10, 11, 20, 21, 30, 31]);
    }
}

#[test]
fn hundreds_of_partitions_fit_in_little_memory() {
    let lake = Lake::new(
        "rest",
        1,
        "id BIGINT, text STRING",
        "create = true\npartitioned_by = ['bucket(300, id)']\nworker_memory = '4 MiB'",
    );
    let text = || String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1000));
    lake.land((0..6000).map(|id| json!({ "id": id, "text": text() })));
    lake.assert_holds(0..6000);
    assert!(lake.table.files("").len() >= 300);
}
