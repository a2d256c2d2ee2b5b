//! A database's changes, as far as they need no server.

use std::collections::BTreeMap;

use ::landfall::PipelineConfig;
use arrow::array::{AsArray, RecordBatch};
use landfall_api::changes::NetChanges;
use landfall_core::config::Layers;
use landfall_core::record::{RawBatch, Rows};
use landfall_engine::flow::Flow;
use landfall_formats::encode::OutputFormat;
use serde_json::{Value, json};

use crate::landfall;
use crate::source::{FORMATS, SCHEMA, Source};

fn pipeline(changes: &str, rest: &str) -> String {
    format!(
        "name = 'mirror'\nspout = {{ topics = ['t'], format = 'json', schema = '{SCHEMA}', changes = {changes} }}\n{rest}"
    )
}

/// A table, kept as the writers of Hive and Iceberg keep theirs.
fn commit(net: &mut NetChanges, table: &mut BTreeMap<Vec<u8>, Value>) {
    assert!(net.refuse_orphans(|key| table.contains_key(key)).unwrap().is_empty());
    let Some(net) = net.finish().unwrap() else { return };
    let fields: RecordBatch = net.rows.project(&[0, 1, 2, 3]).unwrap();
    let objects = OutputFormat::Json.column(&Rows::loose(fields.clone())).unwrap();
    for (row, object) in objects.as_binary::<i32>().iter().flatten().enumerate() {
        let (stored, mut new) = (table.remove(net.keys.value(row)), serde_json::from_slice::<Value>(object).unwrap());
        for (field, absent) in fields.schema_ref().fields().iter().zip(&net.absent) {
            if absent.as_ref().is_some_and(|absent| absent.value(row)) {
                new[field.name()] = stored.as_ref().unwrap()[field.name()].clone();
            }
        }
        table.extend((!net.is_delete.value(row)).then(|| (net.keys.value(row).to_vec(), new)));
    }
}

#[tokio::test]
async fn each_commit_of_random_changes_leaves_a_table_equal_to_a_map() {
    for (seed, format) in (0..100).zip(FORMATS.into_iter().cycle()) {
        let (mut source, mut random) = (Source::new(format, seed, 12, 1), fastrand::Rng::with_seed(seed));
        // A row that moves into a filter needs all its values.
        let least = if random.bool() { 0 } else { 4 };
        source.has_partial_updates = least == 0;
        let changes = format!("{{ type = '{format}'{} }}", if random.bool() { ", primary_key = ['id']" } else { "" });
        let rest = format!(
            "bolts = [{{ type = 'filter', where = 'score >= {least}' }}, {{ type = 'select', fields = ['id AS k', 'name', 'upper(note) AS note', 'score'] }}]
            sinks.out = {{ type = 'solr', collection = 'c', id = 'k', id_field = 'k' }}"
        );
        let config = PipelineConfig::read(&Layers::of(&pipeline(&changes, &rest)).unwrap()).unwrap();
        let plan = config.plan().await.unwrap();
        let (mut net, mut table) = (NetChanges::new(vec![0]), BTreeMap::new());
        for _ in 0..30 {
            let records = Vec::from_iter((0..random.usize(1..12)).flat_map(|_| source.change()));
            let batch =
                records.iter().map(|(key, value, _)| (Some(key.as_bytes()), value.as_deref().map(str::as_bytes)));
            let batch = RawBatch::of(&Vec::from_iter(batch));
            let flow = Flow::trial(&plan, &[0, 1, 2, 3], batch.clone()).await.unwrap();
            let totals = flow.totals(&[3, 2, 1, 0], &batch.span);
            assert_eq!(
                (totals.read + totals.added, totals.rejected),
                (totals.written + totals.filtered, 0),
                "{format} {seed}"
            );
            flow.step(3).rows.iter().for_each(|rows| net.add(rows).unwrap());
            if random.bool() {
                commit(&mut net, &mut table);
                let wanted = source.rows.values().filter(|row| row["score"].as_u64() >= Some(least)).map(|row| {
                    let note = row["note"].as_str().map(str::to_uppercase);
                    json!({"k": row["id"].to_string(), "name": row["name"], "note": note, "score": row["score"]})
                });
                let mut found = Vec::from_iter(table.values().cloned());
                found.sort_by_key(|row| row["k"].as_str().unwrap().parse::<u64>().unwrap());
                assert_eq!(found, Vec::from_iter(wanted), "{format}, seed {seed}");
            }
        }
    }
}

const DEBEZIUM: &str = "{ type = 'debezium', primary_key = ['id'] }";

/// The lines that `landfall try` prints for an HBase sink behind `bolt`, from Debezium's events as `op`, `id` and `name`.
fn tried(bolt: &str, events: &[(&str, u8, &str)]) -> Vec<String> {
    let event = |&(op, id, name): &(&str, u8, &str)| {
        let row = json!({"id": id, "name": name.replace('_', "__debezium_unavailable_value"), "note": "n"});
        format!("{}\n", json!({"op": op, "before": row, "after": row}))
    };
    let sink = "sinks.out = { type = 'hbase', table = 't', row_key = '_primary_key', family = 'f', fields = ['name', 'note'] }";
    let toml = pipeline(DEBEZIUM, &format!("bolts = [{{ {bolt} }}]\n{sink}"));
    landfall("try pipeline.toml", &toml, String::from_iter(events.iter().map(event))).lines()
}

#[test]
fn a_row_that_a_bolt_drops_is_deleted_unless_it_could_never_have_passed() {
    let events =
        [("c", 1, "spam"), ("u", 1, "spam"), ("d", 1, "spam"), ("u", 1, "_"), ("u", 1, "ham"), ("d", 2, "ham")];
    let has = |lines: &[String], start: &str| lines.iter().any(|line| line.starts_with(start));
    for (bolt, last) in [
        ("type = 'filter', where = \"id = 1 AND name <> 'spam'\"", "6 filter id = 1"),
        ("type = 'cleanse', field = 'name', drop_containing = ['spam']", "6 delete 2"),
    ] {
        let lines = tried(bolt, &events);
        assert_eq!(lines[2..5], ["2 delete 1", "3 delete 1", "5 update 1 ham n"]);
        assert!(has(&lines, last) && has(&lines, "rejected: 1 row"), "{lines:?}");
        assert!(lines.iter().any(|line| line.ends_with("the change lacks the value of `name`")), "{lines:?}");
    }
    let lines = tried("type = 'filter', where = \"_op <> 'delete' AND _before.id = 1\"", &events);
    assert!(has(&lines, "4 partial update 1 NULL n") && has(&lines, "dropped: 2 rows"), "{lines:?}");
}

#[test]
fn no_way_to_write_a_condition_loses_a_delete_or_a_truncate() {
    let filtered = |condition: &str, events: &[(&str, u8, &str)]| {
        tried(&format!("type = 'filter', where = \"{condition}\""), events)
    };
    let events = [("r", 1, "ham"), ("u", 1, "spam"), ("d", 1, "spam")];
    assert_eq!(filtered("NOT (_op = 'snapshot' OR name = 'spam')", &events)[2..4], ["2 delete 1", "3 delete 1"]);
    assert_eq!(filtered("_before.name <> name", &events)[2], "3 delete 1");
    let lines = filtered("id > 0", &[("t", 1, "")]);
    assert!(lines.contains(&"1 out it is a truncate, before which the sink stops".to_owned()), "{lines:?}");
}

#[test]
fn a_value_is_kept_with_what_it_is_made_of() {
    let select =
        |name: &str| tried(&format!("type = 'select', fields = ['id', \"{name} AS name\", 'note']"), &[("u", 1, "_")]);
    assert_eq!(select("coalesce(name, 'none')")[2], "1 partial update 1 NULL n");
    assert!(select("concat(name, note)").contains(&"rejected: 1 row".to_owned()));
}

#[test]
fn a_row_keeps_its_old_key_if_a_bolt_rejects_it_under_the_new() {
    let tried = |condition: &str| {
        let rest = format!(
            "bolts = [{{ type = 'filter', where = \"{condition}\" }}]\nsinks.out = {{ type = 'hive', table = 't', fields = ['id', 'note'] }}"
        );
        let toml = pipeline("{ type = 'maxwell', primary_key = ['id'] }", &rest);
        let event = json!({"table": "t", "type": "update", "data": {"id": 2, "score": 1}, "old": {"id": 1}});
        let lines = landfall("try pipeline.toml", &toml, event.to_string()).lines();
        ["1 delete 1 NULL", "1 partial update 2 NULL"].map(|row| lines.iter().any(|line| line == row))
    };
    assert_eq!(["score = 1", "score = 2", "note = 'x'"].map(tried), [[true, true], [true, false], [false, false]]);
}

#[test]
fn what_cannot_be_right_on_changes_is_refused() {
    let hbase = "sinks.out = { type = 'hbase', table = 't', family = 'f', row_key = 'id' }";
    let behind = |bolt: &str| format!("bolts = [{{ type = {bolt} }}]\n{hbase}");
    let with = |keys: &str| hbase.replace("row_key = 'id'", keys);
    let cases = [
        (behind("'filter', where = \"if(_op = 'update', score > 0, true)\""), "only by AND, OR and NOT"),
        (behind("'split', field = 'name'"), "bolts[0]: `split` cannot work on `spout.changes`"),
        (behind("'aggregate', group_by = ['id'], compute = ['count(*) AS n']"), "`aggregate` cannot work on"),
        (behind("'select', fields = ['id % 10 AS id']"), "`id` is in the primary key, so it must reach the sink"),
        (with("row_key = 'concat(id, name)'"), "row_key: `name` is not in the primary key"),
        (with("row_key = 'concat(id, _offset)'"), "row_key: `_offset` is not in the primary key"),
        (with("row_key = '_topic'"), "row_key: `id` is in the primary key, and without it"),
        (with("row_key = 'id', skip_nulls = true"), "skip_nulls: with `spout.changes`"),
        ("sinks.out = { type = 'kafka', topic = 't_{score}' }".to_owned(), "topic: an update to `score` would leave"),
        ("sinks.out = { type = 'hdfs', path = '/t', changes = 'mirror' }".to_owned(), "cannot update or delete"),
    ];
    for (rest, reason) in cases {
        let outcome = landfall("check --offline pipeline.toml", &pipeline(DEBEZIUM, &rest), "");
        assert!(outcome.complaint().contains(reason), "{rest}: {}", outcome.err);
    }
}

#[test]
fn a_sink_chooses_among_the_tables_of_a_topic_and_never_among_records_without_types() {
    let toml = |spout: &str| {
        format!(
            "name = 'mirror'\nspout = {{ topics = ['t'], {spout} }}\nregistry.url = 'http://127.0.0.1:1'
            sinks.out = {{ type = 'hive', table = 't', record_types = ['Shop.customers'], fields = ['id', 'name'] }}"
        )
    };
    let event = |table: &str, data: Value| json!({"database": "shop", "table": table, "type": "insert", "data": data, "primary_key_columns": ["id"]});
    let events =
        format!("{}\n{}", event("customers", json!({"id": 1, "name": "a"})), event("orders", json!({"id": 2})));
    let lines = landfall("try pipeline.toml", &toml("format = 'json', changes = 'maxwell'"), events).lines();
    assert_eq!(Vec::from_iter(lines.iter().filter(|line| line.contains(" insert "))), ["1 insert 1 a"], "{lines:?}");

    for spout in ["format = 'json'", "format = 'json_schema'", "format = 'avro', changes = 'debezium'"] {
        let outcome = landfall("check --offline pipeline.toml", &toml(spout), "");
        assert!(outcome.complaint().contains("these records have no types"), "{}", outcome.complaint());
    }
}
