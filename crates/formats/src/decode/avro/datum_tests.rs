//! Holds the reading of plain values against apache-avro's, on sound and damaged records.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{BigDecimal, Decimal, Schema};
use chrono::{DateTime, NaiveDate};
use fastrand::Rng;

use super::tests::with_file;

const SCHEMA: &str = r#"{"type": "record", "name": "All", "fields": [
    {"name": "a", "type": "int"}, {"name": "b", "type": ["null", "long"]}, {"name": "c", "type": "boolean"},
    {"name": "d", "type": ["string", "null"]}, {"name": "e", "type": {"type": "int", "logicalType": "date"}},
    {"name": "f", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "g", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}},
    {"name": "h", "type": "string"}]}"#;

fn record(random: &mut Rng) -> Value {
    let number = |random: &mut Rng, bits: u32| random.i64(..) >> random.u32(64 - bits..64);
    let text = |random: &mut Rng| {
        String::from_iter((0..random.usize(..80)).map(|_| if random.u8(..60) == 0 { '東' } else { 'a' }))
    };
    let values = [
        Value::Int(number(random, 32) as i32),
        if random.bool() {
            Value::Union(0, Value::Null.into())
        } else {
            Value::Union(1, Value::Long(number(random, 64)).into())
        },
        Value::Boolean(random.bool()),
        if random.bool() {
            Value::Union(1, Value::Null.into())
        } else {
            Value::Union(0, Value::String(text(random)).into())
        },
        Value::Date(number(random, 20) as i32),
        Value::TimestampMicros(number(random, 56)),
        Value::Decimal(Decimal::new(&i128::from(number(random, 64)).to_be_bytes()[random.usize(..16)..]).unwrap()),
        Value::String(text(random)),
    ];
    Value::Record(('a'..).map(String::from).zip(values).collect())
}

/// `None` for a value that its column cannot hold.
fn spell(value: Value) -> Option<String> {
    let is_in_range = |date: &NaiveDate| (1..=9999).contains(&chrono::Datelike::year(date));
    Some(match value {
        Value::Record(fields) => {
            fields.into_iter().map(|(_, value)| spell(value)).collect::<Option<Vec<_>>>()?.join("|")
        }
        Value::Union(_, inner) => spell(*inner)?,
        Value::Null => "∅".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Long(number) => number.to_string(),
        Value::Boolean(value) => value.to_string(),
        Value::String(text) => text,
        Value::Date(days) => NaiveDate::from_epoch_days(days).filter(is_in_range)?.to_string(),
        Value::TimestampMicros(count) => {
            format!(
                "{:?}",
                DateTime::from_timestamp_micros(count).filter(|time| is_in_range(&time.date_naive()))?.naive_utc()
            )
        }
        Value::Decimal(digits) => {
            let number = Some(BigDecimal::new(digits.into(), 2)).filter(|number| number.digits() <= 20)?;
            format!("{number:.2}")
        }
        other => unreachable!("the schema has no {other:?}"),
    })
}

#[test]
fn records_are_read_as_apache_avro_reads_them() {
    let (schema, mut random) = (Schema::parse_str(SCHEMA).unwrap(), Rng::with_seed(1));
    let writer = GenericDatumWriter::builder(&schema).build().unwrap();
    let reader = GenericDatumReader::builder(&schema).build().unwrap();
    let datums = Vec::from_iter((0..2000).map(|_| {
        let mut datum = writer.write_value_to_vec(record(&mut random)).unwrap();
        match (random.u8(..4), random.usize(..datum.len())) {
            (0, at) => datum[at] ^= 1 << random.u8(..8),
            (1, at) => datum.truncate(at),
            _ => {}
        }
        datum
    }));
    let mut rows = 0;
    for (datum, outcome) in datums.iter().zip(with_file(&SCHEMA, "").unwrap().outcomes(&datums)) {
        // apache-avro takes the end of its input for a null, so a byte follows that a sound record leaves.
        let padded = [&datum[..], &[0]].concat();
        let mut rest = &padded[..];
        match reader.read_value(&mut rest).ok().filter(|_| rest.len() == 1).and_then(spell) {
            Some(row) => assert_eq!(outcome, row, "{datum:x?}"),
            None => assert!(outcome.starts_with("rejected: "), "{datum:x?}: {outcome}"),
        }
        rows += usize::from(!outcome.starts_with("rejected: "));
    }
    assert!((1000..1500).contains(&rows), "{rows}");
}
