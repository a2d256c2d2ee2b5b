//! What the rest of a pipeline decides about the spout's records.

use crate::landfall;

const HIVE: &str = "type = 'hive', table = 'out'";

/// What `try` prints for a record whose key is a Java `long`.
fn with_binary_key(bolts: &str, sink: &str) -> String {
    let pipeline = format!("name = 'keys'\nspout.topics = ['in']\nbolts = [{bolts}]\nsinks.out = {{ {sink} }}");
    let outcome = landfall("try pipeline.toml --key-separator =", &pipeline, b"\0\0\0\0\0\0\0\xc8=hello");
    outcome.out + &outcome.err
}

#[test]
fn a_binary_key_that_nothing_uses_rejects_no_record() {
    let only_value = format!("{HIVE}, fields = ['value']");
    let words = "{ type = 'filter', where = 'value <> \"\"' }, { type = 'cleanse', field = 'value', trim = true }, \
                 { type = 'split', field = 'value' }, { type = 'word_count', field = 'value' }";
    for (bolts, sink) in [
        ("", only_value.as_str()),
        ("", &format!("{HIVE}, fields = ['_key AS raw', 'value'], where = 'value <> \"\"'")),
        ("", "type = 'hdfs', path = '/out/{value}', fields = ['value']"),
        ("", "type = 'hbase', table = 'out', row_key = '_key', family = 'f', fields = ['value']"),
        ("", "type = 'kafka', topic = 'out', key = '_key', value = 'value'"),
        ("{ type = 'select', fields = ['value'] }", HIVE),
        ("{ type = 'dedupe', key = 'value', within = '1h' }", &only_value),
        (words, &only_value),
        (&format!("{words}, {{ type = 'aggregate', group_by = ['value'], compute = ['count(*) AS n'] }}"), HIVE),
    ] {
        let printed = with_binary_key(bolts, sink);
        assert!(printed.contains("hello") && printed.contains("rejected: 0 rows"), "{bolts} {sink}: {printed}");
    }
}

#[test]
fn a_binary_key_that_is_used_anywhere_is_not_taken_for_null() {
    let only_value = format!("{HIVE}, fields = ['value']");
    for (bolts, sink) in [
        ("", HIVE),
        ("", &format!("{only_value}, where = 'key IS NULL'")),
        ("", "type = 'hdfs', path = '/out/{key}', fields = ['value']"),
        ("", "type = 'hbase', table = 'out', row_key = 'key', family = 'f', fields = ['value']"),
        ("", "type = 'kafka', topic = 'out_{key}', value = 'value'"),
        ("{ type = 'split', field = 'value' }", HIVE),
        ("{ type = 'filter', where = 'key IS NULL' }", &only_value),
        ("{ type = 'cleanse', field = 'key', drop_empty = true }", &only_value),
        ("{ type = 'dedupe', key = 'key', within = '1h' }", &only_value),
    ] {
        let printed = with_binary_key(bolts, sink);
        assert!(printed.contains("the key is not valid UTF-8 at byte 7"), "{bolts} {sink}: {printed}");
    }
}

#[test]
fn an_envelope_without_a_payload_is_a_tombstone() {
    for (tombstones, rows) in [("skip", "0 rows"), ("keep", "1 row")] {
        let pipeline = format!(
            "name = 'cdc'\nsinks.out = {{ {HIVE} }}
             spout = {{ topics = ['in'], format = 'json', schema = 'id INT', tombstones = '{tombstones}' }}"
        );
        let lines = landfall("try pipeline.toml", &pipeline, r#"{"schema":null,"payload":null}"#).lines();
        assert_eq!(lines[0], format!("out (Hive default.out): {rows}"));
    }
}
