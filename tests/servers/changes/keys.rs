//! Updates that change a row's primary key, and lack some of its values.

use serde_json::{Value, json};

use super::{HBASE, TABLES, in_hbase, of_rows, pipeline, produce, table};
use crate::support::{Pipeline, assert_contains, iceberg, sandbox};

/// Each of Maxwell's events is its `type`, `data` and `old`.
fn land(pipeline: &Pipeline, events: &[(&str, Value, Value)]) {
    let record = |(kind, data, old): &(&str, Value, Value)| {
        let event = json!({"database": "d", "table": "t", "type": kind, "data": data, "old": old});
        (String::new(), Some(event.to_string()), 0)
    };
    produce(&pipeline.name, 1, events.iter().map(record));
    pipeline.run_to_end();
}

#[test]
fn a_value_goes_along_to_the_new_key_or_else_stays_under_the_old() {
    let pipeline = pipeline("maxwell", 1, &[HBASE, TABLES]);
    let insert = |id: u8, note: &str| ("insert", json!({"id": id, "name": "a", "note": note, "score": 0}), Value::Null);
    let update = |id: u8, data: Value| ("update", data, json!({ "id": id }));
    land(&pipeline, &[insert(1, "stored")]);
    let (first, second) = (update(1, json!({"id": 2})), update(3, json!({"id": 4, "name": "b"})));
    land(&pipeline, &[first, insert(3, "fresh"), update(3, json!({"note": "newer"})), second]);

    let lake = iceberg::Table::new("hive", &pipeline.fill("$NAME_lake")).rows("");
    assert_eq!((lake.len(), of_rows(&lake, ["name", "note"])), (2, table(&[(2, "a", "stored"), (4, "b", "newer")])));
    let in_hive = sandbox::sql(&pipeline.fill("SELECT id, name, note FROM $NAME ORDER BY id"));
    assert_eq!(in_hive, ["2\ta\tstored", "4\tb\tnewer"]);
    assert_eq!(in_hbase(&pipeline.name), table(&[(1, "a", "stored"), (3, "a", "newer")]));
    let letters = pipeline.letters();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["offset"])), [1, 4]);
    assert_contains(&letters[1].to_string(), &["sinks\":[\"rows\"]", "lacks the value of `f:note`"]);

    // The source sends one of the rows again, and its letter then only has the old key to delete.
    land(&pipeline, &[("bootstrap-insert", insert(2, "stored").1, Value::Null)]);
    pipeline.ok("replay");
    assert_eq!(in_hbase(&pipeline.name), table(&[(2, "a", "stored"), (3, "a", "newer")]));
}
