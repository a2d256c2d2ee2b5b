//! Types, bounds and schemas that change.

use serde_json::{Value, json};

use crate::support::lake::{Lake, ids};
use crate::support::{DEAD_LETTERS, assert_contains};

const EVERY_TYPE: &str = "id BIGINT, b BOOLEAN, tiny TINYINT, small SMALLINT, i INT, f FLOAT, d DOUBLE, \
    d9 DECIMAL(9,2), d18 DECIMAL(18,0), d38 DECIMAL(38,10), s STRING, v VARCHAR(3), bin BINARY, day DATE, at TIMESTAMP, \
    list ARRAY<ARRAY<INT>>, map MAP<STRING, STRUCT<x: DATE>>, numbered MAP<INT, STRING>, \
    nest STRUCT<a: STRUCT<b: BIGINT>, items: ARRAY<STRUCT<at: TIMESTAMP, price: DECIMAL(5,2)>>>";

fn lowest() -> Value {
    json!({ "id": 0, "b": false, "tiny": -128, "small": -32768, "i": i32::MIN, "f": -1.5, "d": -1e300,
            "d9": "-9999999.99", "d18": "-999999999999999999", "d38": "-9999999999999999999999999999.9999999999",
            "s": "", "v": "", "bin": "", "day": "0001-01-01", "at": "0001-01-01T00:00:00",
            "list": [], "map": {}, "numbered": {}, "nest": { "a": { "b": i64::MIN }, "items": [] } })
}

fn highest() -> Value {
    json!({ "id": 1, "b": true, "tiny": 127, "small": 32767, "i": i32::MAX, "f": 0.25, "d": 0.1,
            "d9": "1.28", "d18": "999999999999999999", "d38": "9999999999999999999999999999.9999999999",
            "s": "日本語😀", "v": "abc", "bin": "/wA=", "day": "9999-12-31", "at": "9999-12-31T23:59:59.999999",
            "list": [[1, null], null, []], "map": { "k": { "x": "1969-12-31" }, "none": null }, "numbered": { "-1": "a" },
            "nest": { "a": { "b": i64::MAX }, "items": [{ "at": "1969-12-31T23:59:59.5", "price": "-0.01" }, null] } })
}

#[test]
fn every_type_comes_back_with_its_bounds_and_null_count() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::new(catalog, 1, EVERY_TYPE, "create = true");
        lake.land([lowest(), highest(), json!({ "id": 2 })]);
        let (lowest, mut highest, mut empty) = (lowest(), highest(), lowest());
        highest["bin"] = json!("ff00");
        empty.as_object_mut().unwrap().values_mut().for_each(|value| *value = Value::Null);
        empty["id"] = json!(2);
        assert_eq!(lake.table.rows(""), [lowest.clone(), highest.clone(), empty]);

        let [file] = &lake.table.files("")[..] else { panic!("there is more than one file") };
        let is_flat = |(name, value): &(&String, &Value)| *name != "id" && !value.is_array() && !value.is_object();
        for (name, value) in lowest.as_object().unwrap().iter().filter(is_flat) {
            let found = json!([file["lower"][name], file["upper"][name], file["nulls"][name]]);
            assert_eq!(found, json!([value, highest[name], 1]), "{name}");
        }
        assert_eq!([&file["lower"]["nest.a.b"], &file["upper"]["nest.a.b"]], [i64::MIN, i64::MAX]);
        lake.table.assert_sound();
    }
}

#[test]
fn bounds_hold_for_long_text_and_for_numbers_without_an_order() {
    let lake = Lake::new(
        "rest",
        1,
        "id BIGINT, s STRING, bin BINARY, d DOUBLE, f FLOAT",
        "create = true\npartitioned_by = ['truncate(10, id)']",
    );
    let last = char::MAX.to_string();
    let texts =
        ["z".repeat(200), "é".repeat(200), last.repeat(200), format!("a{}", last.repeat(200)), "\u{d7ff}".repeat(200)];
    // The bytes are all 0xff.
    let of_text =
        (0..).step_by(10).zip(&texts).map(|(id, text)| json!({ "id": id, "s": text, "bin": "/".repeat(400) }));
    let numbers =
        [(100, "NaN"), (101, "1.5"), (110, "NaN"), (120, "-0.0"), (121, "0.0"), (130, "-Infinity"), (131, "Infinity")];
    lake.land(of_text.chain(numbers.map(|(id, number)| json!({ "id": id, "d": number, "f": number }))));
    lake.table.assert_sound();
    for (id, text) in (0..).step_by(10).zip(&texts) {
        assert_eq!(lake.table.ids(&format!("s = '{text}'")), [id]);
    }
    let first = &lake.table.files("id = 0")[0];
    assert!(first["upper"]["s"].as_str().unwrap().len() <= 16, "the bound is not cut: {first}");
    assert_eq!(lake.table.ids("d is nan"), [100, 110]);
    assert_eq!(lake.table.ids("id < 110 and d = 1.5"), [101]);
}

#[test]
fn readers_skip_files_by_their_bounds_and_null_counts() {
    let lake = Lake::new("rest", 1, "id BIGINT, name STRING, place STRUCT<x: INT>", "create = true\nmaintain = false");
    for (first, name) in [(0, json!("ada")), (10, json!("bob")), (20, Value::Null)] {
        lake.land((first..first + 10).map(|id| json!({ "id": id, "name": name, "place": { "x": -id } })));
    }
    for (filter, expected) in
        [("id >= 20", 20..30), ("name = 'bob'", 10..20), ("name is null", 20..30), ("place.x > -10", 0..10)]
    {
        assert_eq!((lake.table.files(filter).len(), lake.table.ids(filter)), (1, Vec::from_iter(expected)), "{filter}");
    }
    assert_eq!(lake.table.files("id > 29").len(), 0);
}

#[test]
fn an_existing_table_decides_its_columns() {
    let schema = "id INT, extra STRING, u STRING, zoned TIMESTAMP, f FLOAT, price DECIMAL(5,2), s STRUCT<b: INT, a: INT>, `first name` STRING";
    let lake = Lake::new("hive", 1, schema, "create = true\npartitioned_by = ['extra']");
    let columns = "s struct<a long, c string, b int>, Price decimal(20,2), f double, zoned timestamptz, u uuid, \
                   `first name` string, unfilled list<time>, id long not null";
    lake.table.run("create", &[columns, "bucket(4, u), `first name`"]);
    let before = lake.table.metadata();
    let uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let full = json!({ "id": 1, "extra": "x", "u": uuid, "zoned": "2024-02-29T13:00:00+01:00", "f": 1.5, "price": 9.99,
                       "s": { "a": 1, "b": 2 }, "first name": "Ada" });
    lake.pipeline.overlay(DEAD_LETTERS);
    lake.land([full, json!({ "extra": "it has no id" }), json!({ "id": 2, "u": "no uuid" })]);

    let expected = json!({ "id": 1, "u": uuid, "zoned": "2024-02-29T12:00:00Z", "f": 1.5, "Price": "9.99",
                           "s": { "a": 1, "b": 2, "c": null }, "first name": "Ada", "unfilled": null });
    assert_eq!(lake.table.rows(&format!("u = '{uuid}'")), [expected]);
    lake.assert_holds([1]);
    let letters = lake.pipeline.letters();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["offset"])), [1, 2], "{letters:?}");
    let after = lake.table.metadata();
    assert_eq!([&after["schemas"], &after["partition-specs"]], [&before["schemas"], &before["partition-specs"]]);
}

#[test]
fn a_table_that_cannot_hold_the_fields_is_refused() {
    for (columns, column) in [("id int", "id"), ("id date", "id"), ("id long, needed string not null", "needed")] {
        let lake = Lake::of_ids("rest", "");
        lake.table.run("create", &[columns]);
        lake.send(ids(0..1));
        for words in ["check", "run --until-end"] {
            assert_contains(&lake.pipeline.fails(words), &[&lake.table.name, &format!("`{column}`")]);
        }
        assert_eq!(lake.table.rows(""), [""; 0]);
    }
}

#[test]
fn evolve_adds_and_widens_and_keeps_every_field_id() {
    for catalog in ["hive", "rest"] {
        let settings = "create = true\nevolve = 'add_columns'\npartitioned_by = ['bucket(2, id)', 'n']";
        let narrow = "id INT, n INT, f FLOAT, d DECIMAL(5,2), s STRUCT<a: INT, l: ARRAY<STRUCT<x: INT>>>";
        let wide = "added MAP<STRING, INT>, id BIGINT, n BIGINT, f DOUBLE, d DECIMAL(20,2), \
                    s STRUCT<b: STRING, a: BIGINT, l: ARRAY<STRUCT<y: INT, x: INT>>>";
        let old = |id: u64| json!({ "id": id, "n": -1, "f": 1.5, "d": "-9.99", "s": { "a": 1, "l": [{ "x": 2 }] } });
        let new = json!({ "added": { "k": 1 }, "id": 1u64 << 40, "n": 1u64 << 41, "f": 0.1, "d": "123456789012345678.90",
                          "s": { "b": "b", "a": 1u64 << 42, "l": [{ "x": 3, "y": 4 }] } });
        let lake = Lake::new(catalog, 1, narrow, settings);
        lake.land([old(1)]);
        lake.define(wide, settings);
        lake.land([new.clone()]);
        let grown = lake.table.metadata();
        lake.define(narrow, settings);
        lake.land([old(2)]);

        let padded = |id: u64| json!({ "added": null, "id": id, "n": -1, "f": 1.5, "d": "-9.99", "s": { "a": 1, "b": null, "l": [{ "x": 2, "y": null }] } });
        assert_eq!(lake.table.rows(""), [padded(1), padded(2), new]);
        assert_eq!(lake.table.ids("id = 1 and n < 0"), [1]);
        assert_eq!(lake.table.metadata()["schemas"], grown["schemas"]);
        assert_contains(grown["columns"].as_str().unwrap(), &["struct<1: id: optional long, 2: n: optional long"]);
        lake.table.assert_sound();
    }
}

#[test]
fn a_column_that_was_dropped_comes_back_without_its_old_values() {
    let lake = Lake::new("rest", 1, "id BIGINT, name STRING", "create = true\nevolve = 'add_columns'");
    lake.land([json!({ "id": 1, "name": "dropped" })]);
    lake.table.run("drop-column", &["name"]);
    lake.land([json!({ "id": 2, "name": "new" })]);
    assert_eq!(lake.table.rows(""), [json!({ "id": 1, "name": null }), json!({ "id": 2, "name": "new" })]);
}

#[test]
fn evolve_makes_no_change_that_iceberg_forbids() {
    for (column, field) in [("int", "DOUBLE"), ("decimal(5,2)", "DECIMAL(9,4)"), ("long", "STRING")] {
        let lake = Lake::new("rest", 1, &format!("id BIGINT, x {field}"), "evolve = 'add_columns'");
        lake.table.run("create", &[&format!("id long, x {column}")]);
        lake.send([json!({ "id": 1, "x": 1 })]);
        assert_contains(&lake.pipeline.fails("run --until-end"), &["`x`"]);
        assert_eq!(lake.table.metadata()["schemas"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn another_engine_changes_the_columns_during_a_run() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::new(catalog, 1, "id INT, a STRING, b STRING, later STRING", "commit_interval = '50ms'");
        lake.table.run("create", &["id int, a string, b string"]);
        let record = |id: u64| [json!({ "id": id, "a": "a", "b": "b", "later": "later" })];
        let process = lake.pipeline.start();
        lake.await_landed(record(1));
        for [command, column] in [["add-column", "later string"], ["drop-column", "b"], ["widen", "id long"]] {
            lake.table.run(command, &[column]);
        }
        // The metastore lets no engine put a column in the place of one of another type.
        if catalog == "rest" {
            lake.table.run("move-first", &["later"]);
        }
        lake.await_landed(record(2));
        // The name now means another field id.
        lake.table.run("rename-column", &["a", "renamed"]);
        lake.table.run("add-column", &["a string"]);
        lake.await_landed(record(3));
        process.stop();
        let expected = [
            json!({ "id": 1, "renamed": "a", "a": null, "later": null }),
            json!({ "id": 2, "renamed": "a", "a": null, "later": "later" }),
            json!({ "id": 3, "renamed": null, "a": "a", "later": "later" }),
        ];
        assert_eq!(lake.table.rows(""), expected);
        lake.table.assert_sound();
    }
}
