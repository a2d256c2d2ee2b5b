use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Decimal, Schema};
use landfall_core::error::{Kind, Result};
use landfall_core::record::RawBatch;
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::decode::testing::{Spout, damaged, seeded};
use crate::registry::mock::MockRegistry;

fn record_of(fields: Json) -> Json {
    json!({ "type": "record", "name": "Event", "namespace": "test", "fields": fields })
}

pub fn with_file(schema: &impl std::fmt::Display, settings: &str) -> Result<Spout> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{schema}\r\n")).unwrap();
    Spout::plan(&format!("format = {{ type = 'avro', schema_file = '{}' }}\n{settings}", file.path().display()))
}

fn datum(schema: &Json, values: Vec<Value>) -> Vec<u8> {
    let names = schema["fields"].as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap().to_owned());
    let schema = Schema::parse_str(&schema.to_string()).unwrap();
    let writer = GenericDatumWriter::builder(&schema).build().unwrap();
    writer.write_value_to_vec(Value::Record(names.zip(values).collect())).unwrap()
}

pub fn framed(id: u32, datum: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], datum].concat()
}

fn money(scale: u8) -> Json {
    json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale })
}

fn decimal(unscaled: i32) -> Value {
    Value::Decimal(Decimal::new(unscaled.to_be_bytes()).unwrap())
}

#[test]
fn avro_types_get_hive_types() {
    let logical = |base, name| json!({ "type": base, "logicalType": name });
    let uuid = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    for (avro_type, value, hive_type, shown) in [
        (json!("boolean"), true.into(), "boolean", "true"),
        (json!("float"), 0.1f32.into(), "float", "0.1"),
        (json!("bytes"), Value::Bytes(vec![255]), "binary", "ff"),
        (json!(["null", "int"]), Value::Union(0, Value::Null.into()), "int", "∅"),
        (json!(["string", "long"]), Value::Union(1, Value::Long(7).into()), "string", "7"),
        (json!({ "type": "enum", "name": "E", "symbols": ["A", "B"] }), Value::Enum(1, "B".into()), "string", "B"),
        (money(2), decimal(-5), "decimal(9,2)", "-0.05"),
        (logical("string", "uuid"), Value::Uuid(uuid.parse().unwrap()), "string", uuid),
        (logical("int", "date"), Value::Date(-1), "date", "1969-12-31"),
        (logical("long", "timestamp-micros"), Value::TimestampMicros(1), "timestamp", "1970-01-01T00:00:00.000001"),
    ] {
        let schema = record_of(json!([{ "name": "a", "type": avro_type }]));
        let spout = with_file(&schema, "").unwrap();
        assert_eq!(spout.columns(), format!("a {hive_type}"));
        assert_eq!(spout.outcome(datum(&schema, vec![value])), shown);
    }
}

#[test]
fn a_number_that_stands_for_null_does_so_in_a_long_as_in_an_int() {
    let schema = record_of(json!([{ "name": "a", "type": "int" }, { "name": "b", "type": "long" }]));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, schema.to_string()).unwrap();
    let path = file.path().display();
    let spout = Spout::new(&format!("format = {{ type = 'avro', schema_file = '{path}', nulls = ['-1'] }}"));
    assert_eq!(spout.outcome(datum(&schema, vec![Value::Int(-1), Value::Long(-1)])), "∅|∅");
    assert_eq!(spout.outcome(datum(&schema, vec![Value::Int(1), Value::Long(2)])), "1|2");
}

#[test]
fn an_edited_schema_file_changes_the_rules_though_the_columns_stay() {
    let rules = |id_type| {
        let schema = record_of(json!([{ "name": "id", "type": id_type }]));
        with_file(&schema, "schema = 'id BIGINT'").unwrap().decoder.outside_rules()
    };
    assert_eq!(rules("int"), rules("int"));
    assert_ne!(rules("int"), rules("string"));
}

#[test]
fn a_schema_picks_and_types_fields() {
    let schema = record_of(json!([
        { "name": "id", "type": "long" }, { "name": "price", "type": "double" }, { "name": "next", "type": ["null", "Event"] },
    ]));
    let error = |settings| with_file(&schema, settings).err().unwrap().to_string();
    assert_eq!(
        error("schema = 'prize INT'"),
        "schema: `format.schema_file` has no field `prize`; did you mean `price`?"
    );

    let spout = with_file(&schema, "schema = 'PRICE DECIMAL(4,2), id TINYINT'").unwrap();
    let event =
        |id, price| datum(&schema, vec![Value::Long(id), Value::Double(price), Value::Union(0, Value::Null.into())]);
    assert_eq!(spout.outcome(event(1, 0.1)), "0.10|1");
    spout.assert_rejects(event(300, 0.1), "field `id`: `300` does not fit tinyint: it is out of range");
    spout.assert_rejects(
        [event(1, 0.1), vec![0; 2]].concat(),
        "the value does not match its Avro schema: 2 bytes are left",
    );
}

#[test]
fn false_lengths_and_deep_nesting_are_refused() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0x01];
    for (avro_type, bytes, cause) in [
        (json!("string"), &huge[..], "it ends early"),
        (json!({ "type": "array", "items": "null" }), &huge, "too many empty items"),
        (json!(["null", "Event"]), &[2; 100_000], "more than 100 deep"),
    ] {
        let spout = with_file(&record_of(json!([{ "name": "a", "type": avro_type }])), "schema = 'a STRING'").unwrap();
        let outcome = spout.outcome(bytes);
        assert!(outcome.starts_with("rejected: ") && outcome.contains(cause), "{outcome}");
    }
}

#[test]
fn a_schema_may_have_comments() {
    let text = r#"/* Licence: "é" */ {"type": "enum", // one
        "name": "E", "symbols": ["a\\\"//b"]} // two"#;
    assert_eq!(with_file(&text, "").unwrap().outcome([0]), r#"a\"//b"#);
}

#[test]
fn a_short_schema_cannot_stand_for_endless_work() {
    let doubled = (0..30).fold(json!({ "type": "record", "name": "T0", "fields": [] }), |inner, level| {
        let fields = json!([{ "name": "a", "type": inner }, { "name": "b", "type": format!("T{level}") }]);
        json!({ "type": "record", "name": format!("T{}", level + 1), "fields": fields })
    });
    assert!(with_file(&doubled, "").err().unwrap().to_string().contains("more than 20000 fields"));
    assert!(with_file(&doubled, "schema = 'a STRING'").unwrap().outcome([]).contains("too many empty items"));

    let link = |n: u32| json!({ "type": "record", "name": format!("T{n}"), "fields": [{ "name": "a", "type": format!("T{}", n - 1) }] });
    let chain =
        Json::from_iter([json!({ "type": "fixed", "name": "T0", "size": 0 })].into_iter().chain((1..600).map(link)));
    assert!(with_file(&chain, "").err().unwrap().to_string().contains("it nests more than 500 deep"));
}

pub fn with_registry(mock: &MockRegistry, settings: &str) -> Result<Spout> {
    Spout::plan(&format!(
        "format = {{ type = 'avro', subject = 's' }}\nregistry.url = 'http://{}'\n{settings}",
        mock.address
    ))
}

#[test]
fn old_versions_are_read_as_the_newest() {
    let old = record_of(json!([
        { "name": "gone", "type": "string" }, { "name": "number", "type": "int" }, { "name": "sum", "type": money(1) },
    ]));
    let new = record_of(json!([
        { "name": "id", "type": "long", "aliases": ["number"] }, { "name": "sum", "type": money(2) },
        { "name": "unit", "type": "string", "default": "EUR" }, { "name": "note", "type": ["null", "string"], "default": null },
    ]));
    let mock = MockRegistry::start();
    for (path, schema) in [("/schemas/ids/1", &old), ("/schemas/ids/2", &new), ("/subjects/s/versions/latest", &new)] {
        mock.answer(path, 200, json!({ "schema": schema.to_string() }));
    }
    mock.answer("/subjects/s/versions?deleted=true", 200, "[1]");
    mock.answer("/subjects/s/versions/1?deleted=true", 200, json!({ "id": 1 }));
    mock.answer("/schemas/ids/3", 200, json!({ "schema": "", "schemaType": "PROTOBUF" }));
    let first = framed(1, &datum(&old, vec!["x".into(), 1.into(), decimal(15)]));
    let second =
        framed(2, &datum(&new, vec![2i64.into(), decimal(15), "USD".into(), Value::Union(1, Box::new("n".into()))]));

    let spout = with_registry(&mock, "").unwrap();
    assert_eq!(spout.columns(), "id bigint, sum decimal(9,2), unit string, note string");
    for _ in 0..2 {
        assert_eq!(spout.outcomes([&first, &second, &first]), ["1|1.50|EUR|∅", "2|0.15|USD|n", "1|1.50|EUR|∅"]);
    }
    let calls = mock.requests().len();
    spout.outcomes([&first, &second]);
    assert_eq!(mock.requests().len(), calls);
    spout.assert_rejects(framed(3, b""), "the schema with id 3: it is for PROTOBUF");
    spout.assert_rejects(framed(4, b""), "the registry has no schema with id 4");
    spout.assert_rejects("{}", "the value does not start with a schema's id");
    assert_eq!(with_registry(&mock, "schema = 'unit STRING, id INT'").unwrap().outcome(&first), "EUR|1");
}

#[test]
fn a_failing_registry_rejects_nothing() {
    let mock = MockRegistry::start();
    let spout = with_registry(&mock, "schema = 'a STRUCT<n: INT>'").unwrap();
    assert!(mock.requests().is_empty());
    let record = framed(1, &[14]);
    let failure = || spout.decode(&RawBatch::of(&[(None, Some(&record))])).unwrap_err();
    assert!(failure().to_string().starts_with("format.subject: `s`: the registry has no such subject"));

    let part = json!({ "type": "record", "name": "test.Part", "fields": [{ "name": "n", "type": "int" }] });
    let whole = record_of(json!([{ "name": "a", "type": "Part" }]));
    let whole = json!({ "schema": whole.to_string(), "references": [{ "subject": "part", "version": 1 }] });
    mock.answer("/subjects/part/versions/1?deleted=true", 200, json!({ "schema": part.to_string() }));
    mock.answer("/subjects/s/versions/latest", 200, &whole);
    mock.answer("/schemas/ids/1", 503, "");
    assert_eq!(failure().kind(), Kind::Outage);

    mock.answer("/schemas/ids/1", 200, &whole);
    assert_eq!(spout.outcome(&record), "{n: 7}");
}

fn nested() -> Json {
    record_of(json!([
        { "name": "n", "type": "long" }, { "name": "t", "type": "string" }, { "name": "d", "type": money(0) },
        { "name": "m", "type": { "type": "map", "values": { "type": "array", "items": "int" } } },
    ]))
}

/// A datum of [`nested`], and its row.
fn record() -> impl Strategy<Value = (Vec<u8>, String)> {
    // With one entry, since the writer's order of several is random.
    (any::<i64>(), ".*", -999_999_999..=999_999_999, "[a-c]*", prop::collection::vec(any::<i32>(), 0..3)).prop_map(
        |(n, t, d, key, items)| {
            let row = format!("{n}|{t}|{d}|{{{key}: {items:?}}}");
            let map = Value::Map([(key, Value::Array(items.into_iter().map(Value::Int).collect()))].into());
            (datum(&nested(), vec![n.into(), t.into(), decimal(d), map]), row)
        },
    )
}

#[test]
fn a_map_is_ordered_by_key() {
    let schema = record_of(json!([{ "name": "m", "type": { "type": "map", "values": "int" } }]));
    let map = Value::Map(('a'..='f').map(|key| (key.to_string(), Value::Int(0))).collect());
    assert_eq!(
        with_file(&schema, "").unwrap().outcome(datum(&schema, vec![map])),
        "{a: 0, b: 0, c: 0, d: 0, e: 0, f: 0}"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_is_read(records in prop::collection::vec(record(), 0..5)) {
        let (datums, rows): (Vec<Vec<u8>>, Vec<String>) = records.into_iter().unzip();
        prop_assert_eq!(with_file(&nested(), "").unwrap().outcomes(datums), rows);
    }

    #[test]
    fn records_stand_alone(datums in damaged(record().prop_map(|(datum, _)| datum))) {
        with_file(&nested(), "").unwrap().assert_independent(&datums);
    }
}
