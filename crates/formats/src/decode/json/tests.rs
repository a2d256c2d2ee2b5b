use landfall_core::record::RawBatch;
use proptest::prelude::*;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::decode::MAX_RECORD_BYTES;
use crate::decode::testing::{Spout, any_json, damaged, seeded};

fn spout(schema: &str) -> Spout {
    Spout::new(&format!("format = 'json'\nschema = '{schema}'"))
}

#[test]
fn every_hive_type_is_read() {
    for (hive_type, value, shown) in [
        ("BOOLEAN", "true", "true"),
        ("BOOLEAN", r#""FALSE""#, "false"),
        ("TINYINT", "-128", "-128"),
        ("SMALLINT", r#"" 300 ""#, "300"),
        ("INT", "1.0e3", "1000"),
        ("BIGINT", "9223372036854775807", "9223372036854775807"),
        ("FLOAT", "0.1", "0.1"),
        ("DOUBLE", r#""-2.5""#, "-2.5"),
        ("DECIMAL(38,18)", "12345678901234567890.123456789012345678", "12345678901234567890.123456789012345678"),
        ("STRING", r#"" a\t\"\u00e9\ud83d\ude00\/ ""#, " a\t\"é😀/ "),
        ("STRING", "1.50", "1.50"),
        ("STRING", r#"{"b": [1]}"#, r#"{"b": [1]}"#),
        ("VARCHAR(2)", r#""東京""#, "東京"),
        ("BINARY", r#""/wA=""#, "ff00"),
        ("DATE", r#""2026-03-01""#, "2026-03-01"),
        ("TIMESTAMP", r#""2026-03-01 10:05:00.5+01:00""#, "2026-03-01T09:05:00.500"),
        ("ARRAY<ARRAY<INT>>", "[[1, null], [], null]", "[[1, ∅], [], ∅]"),
        ("MAP<INT,MAP<STRING,INT>>", r#"{"2": {"a": 1, "A": null}, "\u0031": {}}"#, "{2: {a: 1, A: ∅}, 1: {}}"),
        ("STRUCT<x: INT, y: INT>", r#"{"Y": 1, "z": 2}"#, "{x: ∅, y: 1}"),
    ] {
        let records = [r#"{"a":null}"#.to_owned(), format!(r#"{{"a":{value}}}"#), "{}".to_owned()];
        assert_eq!(spout(&format!("a {hive_type}")).outcomes(records), ["∅", shown, "∅"], "{hive_type}");
    }
}

#[test]
fn the_way_a_record_was_saved_changes_nothing() {
    let records = ["{\"id\":1,\"größe\":2}", "\u{feff} { \"GRÖßE\" : \"2\" ,\r\n \"\\u0049d\": 1 }\r\n", "", " \r\n"];
    assert_eq!(spout("Id INT, Größe INT").outcomes(records), ["1|2", "1|2", "filtered", "filtered"]);
}

#[test]
fn the_keys_of_earlier_records_excuse_no_missing_comma_and_no_other_name() {
    let forgotten = format!(r#""{}":0"#, "k".repeat(200));
    let records = [
        r#"{"a":1,"name_of_over_16_bytes_1":2}"#.to_owned(),
        r#"{"a":1,"name_of_over_16_bytes_2":2}"#.to_owned(),
        r#"{"a":1"name_of_over_16_bytes_1":2}"#.to_owned(),
        format!(r#"{{{forgotten}"a":1}}"#),
        format!(r#"{{{forgotten},"a":1}}"#),
        r#"{,"a":1}"#.to_owned(),
    ];
    let outcomes = spout("a INT, name_of_over_16_bytes_1 INT").outcomes(records);
    let verdicts = Vec::from_iter(outcomes.iter().map(|outcome| outcome.split(':').next().unwrap()));
    assert_eq!(verdicts, ["1|2", "1|∅", "rejected", "rejected", "1|∅", "rejected"]);
}

#[test]
fn a_reason_names_the_field_and_the_value() {
    let spout = spout("n INT, v VARCHAR(3), b BINARY, s STRUCT<l: ARRAY<MAP<STRING,TINYINT>>>");
    for (record, reason) in [
        (r#"{"n":1.5}"#, "field `n`: `1.5` does not fit int: it has a fraction"),
        (r#"{"n":""}"#, "field `n`: `` does not fit int: if it stands for null"),
        (r#"{"n":[1]}"#, "field `n`: `[1]` does not fit int"),
        (r#"{"n":1,"n":1}"#, "field `n`: it is given twice"),
        (r#"{"b":1234}"#, "field `b`: `1234` does not fit binary"),
        (r#"{"v":"a\nbc"}"#, "field `v`: `a\\nbc` does not fit varchar(3): it is too long"),
        (r#"{"s":{"l":[{},{"k":128}]}}"#, "field `s.l[1][k]`: `128` does not fit tinyint: it is out of range"),
        (r#"{"s":{"l":[{"k":1,"j":1,"k":1}]}}"#, "field `s.l[0][k]`: it is given twice"),
        (r#"{"n":1,}"#, "invalid JSON at byte 7: expected a key in double quotes, found `}`"),
        (r#"{"n":1}x"#, "invalid JSON at byte 7: expected nothing more"),
        ("null", "`null` is not a JSON object"),
    ] {
        spout.assert_rejects(record, reason);
    }
    spout.assert_rejects(b"{\"other\":\"\xff\"}", "the value is not valid UTF-8 at byte 10");
    spout.assert_rejects(json!({ "n": "é".repeat(9999) }).to_string(), &format!("field `n`: `{}…` ", "é".repeat(80)));
}

#[test]
fn an_object_in_which_nothing_listed_occurs_is_rejected() {
    let schema = "a INT, s STRUCT<x: INT>";
    for (record, others) in [(r#"{"b":1,"c":{"a":1}}"#, "b, c"), (r#"{"s":{"y":1},"b":1}"#, "s.y, b")] {
        spout(schema).assert_rejects(record, &format!("the object has no field that `schema` lists, but `{others}`"));
    }
    let sparse =
        ["{}", r#"{"b":1,"a":null}"#, r#"{"b":1,"s":{}}"#, r#"{"s":{"y":1,"x":null}}"#, r#"{"a":1,"s":{"y":1}}"#];
    assert_eq!(spout(schema).outcomes(sparse), ["∅|∅", "∅|∅", "∅|{x: ∅}", "∅|{x: ∅}", "1|{x: ∅}"]);
    let lenient = Spout::new("format = { type = 'json', other_objects = 'null' }\nschema = 'a INT'");
    assert_eq!(lenient.outcome(r#"{"b":1}"#), "∅");
}

#[test]
fn size_and_nesting_have_limits() {
    let nested = |depth| format!(r#"{{"a":null,"other":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let spout = spout("a INT");
    assert_eq!(spout.outcome(nested(63)), "∅");
    spout.assert_rejects(nested(64), "arrays and objects nest more than 64 deep");
    spout.assert_rejects(vec![b' '; MAX_RECORD_BYTES + 1], "the value has 67108865 bytes, and the limit is 64 MiB");
}

#[test]
fn a_key_joins_its_row_and_a_tombstone_is_a_row_of_nulls() {
    let spout = Spout::new("format = 'json'\nschema = 'a INT'\nkey_field = 'k'");
    let row = Some(&br#"{"a":1}"#[..]);
    let source = RawBatch::of(&[(Some(b"\xff"), row), (Some(b"x"), Some(b"")), (Some(b"y"), None), (None, row)]);
    assert_eq!(
        spout.outcomes_of(&source),
        ["rejected: the key is not valid UTF-8 at byte 0", "filtered", "y|∅", "∅|1"]
    );
}

#[test]
fn mistakes_name_their_key() {
    for (toml, start) in [
        ("format = 'json'", "schema: JSON and CSV need a column list"),
        ("format = 'json'\nschema = 'a NUMBR'", "schema: column `a`"),
        ("format = 'json'\nschema = 'a INT'\nkey_field = 'A'", "key_field: the value has a field `A` too"),
        ("format = 'json'\nschema = 'a INT'\nvalue_field = 'v'", "value_field: only the text and bytes"),
        ("format = { type = 'json', time_format = '' }", "format.time_format: unknown key; did you mean `timestamp_"),
    ] {
        Spout::refuses(toml, start);
    }
}

const NESTED: &str = "n BIGINT, t STRING, s STRUCT<l: ARRAY<BOOLEAN>, m: MAP<STRING,SMALLINT>>";

/// A record of [`NESTED`], and its row.
fn record() -> impl Strategy<Value = (String, String)> {
    let map = prop::collection::btree_map("[a-c\"]{0,2}", any::<i16>(), 0..3);
    (any::<i64>(), "(?s).*", prop::collection::vec(any::<bool>(), 0..3), map, any_json()).prop_map(
        |(n, t, l, m, other)| {
            let entries = Vec::from_iter(m.iter().map(|(key, value)| format!("{key}: {value}"))).join(", ");
            let row = format!("{n}|{t}|{{l: {l:?}, m: {{{entries}}}}}");
            (json!({ "n": n, "other": other, "s": { "l": l, "m": m }, "t": t }).to_string(), row)
        },
    )
}

const PLAIN: &str = "l BIGINT, i INT, b BOOLEAN, t STRING, s STRUCT<i: INT, t: STRING>";

/// A record whose values are mostly of [`PLAIN`]'s types, or of fields that it does not list.
fn plain_record() -> impl Strategy<Value = Vec<u8>> {
    let value =
        |usual: &'static str| prop_oneof![8 => usual, 1 => "null", 1 => any_json().prop_map(|any| any.to_string())];
    let [long, int, boolean, text] =
        ["-?(0|[1-9][0-9]{0,19})", "-?[1-9][0-9]{0,9}", "true|false", "\"[a é]{0,70}\""].map(value);
    let other = prop_oneof![long.clone(), boolean.clone(), text.clone()];
    (long, int, boolean, text, other, "|| ").prop_map(|(l, i, b, t, o, gap)| {
        let record = format!(
            r#"{{"l":_{l},_"x":_{o},"b":{b},"s":{{"t":{t},"i":{i}}},"y":{{"a":_{o},_"b":{l}}},"t":_{t},"i":{i}}}"#
        );
        record.replace('_', &gap).into_bytes()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_serde_writes_is_read(records in prop::collection::vec(record(), 0..5)) {
        let (records, rows): (Vec<String>, Vec<String>) = records.into_iter().unzip();
        prop_assert_eq!(spout(NESTED).outcomes(records), rows);
    }

    #[test]
    fn records_stand_alone(records in damaged(record().prop_map(|(record, _)| record.into_bytes()))) {
        spout(NESTED).assert_independent(&records);
    }

    /// A column with marks for null takes no short cut, and a record alone has no key guessed. Serde judges the skipping.
    #[test]
    fn the_short_cuts_change_no_outcome(records in damaged(plain_record())) {
        let marked = Spout::new(&format!("format = {{ type = 'json', nulls = ['never'] }}\nschema = '{PLAIN}'"));
        let outcomes = spout(PLAIN).outcomes(&records);
        prop_assert_eq!(&outcomes, &Vec::from_iter(records.iter().map(|record| marked.outcome(record))));
        for (record, outcome) in records.iter().zip(outcomes) {
            let values = Vec::from_iter(serde_json::Deserializer::from_slice(record).into_iter::<IgnoredAny>());
            match values[..] {
                [Ok(_)] => prop_assert!(!outcome.contains("invalid JSON"), "{}", outcome),
                [.., Err(_)] => prop_assert!(outcome.contains("rejected"), "{}", outcome),
                _ => {}
            }
        }
    }

    #[test]
    fn serde_agrees_on_what_is_json(values in damaged(any_json().prop_map(|value| value.to_string().into_bytes()))) {
        let spout = spout("a INT");
        for value in values {
            let record = format!(r#"{{"a":null,"other":{}}}"#, String::from_utf8_lossy(&value));
            prop_assert_eq!(spout.outcome(&record) == "∅", serde_json::from_str::<IgnoredAny>(&record).is_ok(), "{}", record);
        }
    }
}
