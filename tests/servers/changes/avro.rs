//! Debezium's changes in Avro, with their schemas in a real registry.

use serde_json::json;

use super::{HBASE, in_hbase, of_rows, table};
use crate::support::registry::{framed, register, url};
use crate::support::{Pipeline, iceberg, kafka, sandbox};

#[test]
fn a_mirror_takes_its_columns_and_its_key_from_the_registry() {
    sandbox::run(&["up", "registry"]);
    let pipeline = Pipeline::new(1);
    pipeline.define(&format!(
        "name = '$NAME'\nregistry.url = '{}'\nspout = {{ topics = ['$NAME'], format = 'avro', changes = 'debezium' }}
         sinks.lake = {{ type = 'iceberg', table = 'default.$NAME', create = true }}\n{HBASE}",
        url()
    ));
    let record = |name: &str, fields| json!({"type": "record", "name": name, "fields": fields});
    let (id, text) = (json!({"name": "id", "type": "long"}), |name: &str| json!({"name": name, "type": "string"}));
    let row = record("Value", json!([id, text("name"), text("note")]));
    let images =
        [json!({"name": "before", "type": ["null", row]}), json!({"name": "after", "type": ["null", "Value"]})];
    let schemas =
        [("key", record("Key", json!([id]))), ("value", record("Envelope", json!([images[0], images[1], text("op")])))];
    let [key, value] =
        schemas.map(|(part, schema)| register(&format!("{}-{part}", pipeline.name), &schema.to_string(), json!([])));

    // Avro doubles a number, a length, and the index of a union's branch.
    let text = |text: &str| [&[text.len() as u8 * 2], text.as_bytes()].concat();
    let event = |op: &str, id: u8, name: &str, note: &str| {
        let row = [vec![2, id * 2], text(name), text(note)].concat();
        let images = if op == "d" { [row, vec![0]] } else { [vec![0], row] };
        (framed(key, &[id * 2]), Some(framed(value, &[images.concat(), text(op)].concat())))
    };
    let first =
        vec![event("r", 1, "a", "large"), event("c", 2, "b", "b"), event("c", 3, "c", "c"), event("c", 4, "d", "d")];
    let tombstone = (framed(key, &[6]), None);
    let second = vec![event("u", 1, "new", "__debezium_unavailable_value"), event("d", 2, "", ""), tombstone];
    for records in [first, second] {
        kafka::produce(
            &pipeline.name,
            &Vec::from_iter(records.iter().map(|(key, value)| [Some(&key[..]), value.as_deref()])),
        );
        pipeline.run_to_end();
    }
    let (expected, lake) =
        (table(&[(1, "new", "large"), (4, "d", "d")]), iceberg::Table::new("hive", &pipeline.name).rows(""));
    assert_eq!((lake.len(), of_rows(&lake, ["name", "note"])), (2, expected.clone()));
    assert_eq!(in_hbase(&pipeline.name), expected);
}
