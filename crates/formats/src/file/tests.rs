//! Files are judged by other readers: those of orc-rust, parquet, apache-avro, flate2 and zstd.

use std::io::Read;
use std::sync::Arc;

use ::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use apache_avro::types::Value;
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::*;
use bytes::Bytes;
use fastrand::Rng;
use futures::executor::block_on;
use landfall_core::record::schema::parse_columns;
use landfall_core::record::timestamp::TimestampType;
use landfall_core::record::{Account, RawBatch, Rows, Timestamp};

use super::{FileFormat, Room};
use crate::testing::{FLAT, NESTED, as_read, batches, times};

const ALL: Room = Room { bytes: u64::MAX, records: u64::MAX };
const FORMATS: [&str; 12] = [
    "type = 'text'",
    "type = 'text'\ncompression = 'gzip'",
    "type = 'json'\ncompression = 'snappy'",
    "type = 'bytes'\ncompression = 'zstd'",
    "type = 'bytes'\nframing = 'length'",
    "type = 'avro'",
    "type = 'sequence'",
    "type = 'sequence'\ncompression = 'snappy'\nvalue_class = 'text'",
    "type = 'orc'",
    "type = 'orc'\ncompression = 'none'",
    "type = 'parquet'",
    "type = 'parquet'\ncompression = 'zstd'",
];

fn format(toml: &str) -> FileFormat {
    landfall_core::config::parse(toml).unwrap()
}

/// Each record has three rows.
fn rows(columns: RecordBatch) -> Rows {
    let origins = (0..columns.num_rows() as u32).map(|row| row / 3).collect();
    Rows { source: RawBatch::of(&[]), origins, parts: Vec::new(), columns, routing: None, changes: None }
}

fn column(values: impl Array + 'static) -> Rows {
    rows(RecordBatch::try_from_iter_with_nullable([("a", Arc::new(values) as ArrayRef, true)]).unwrap())
}

fn words(rng: &mut Rng, count: usize) -> Rows {
    column(StringArray::from_iter_values((0..count).map(|_| format!("a word and {}", rng.u32(..1_000_000)))))
}

/// With a flush after every other batch.
fn write(format: &FileFormat, batches: &[RecordBatch]) -> Bytes {
    let (mut encoder, mut file) = (format.encoder(&batches[0].schema()).unwrap(), Vec::new());
    for (index, batch) in batches.iter().enumerate() {
        assert_eq!(encoder.write(&rows(batch.clone()), ALL).unwrap(), batch.num_rows());
        if index % 2 == 1 {
            encoder.flush().unwrap();
        }
        file.extend(encoder.take_bytes());
    }
    file.extend(encoder.finish().unwrap());
    file.into()
}

fn count(format: &FileFormat, file: &[u8], length: usize) -> landfall_core::error::Result<(u64, u64)> {
    let within = |offset: u64| file.len().min(offset as usize);
    let read = async |bytes: std::ops::Range<u64>| Ok(file[within(bytes.start)..within(bytes.end)].to_vec().into());
    block_on(format.count_rows(length as u64, read))
}

fn read_parquet(file: Bytes) -> RecordBatch {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let schema = builder.schema().clone();
    concat_batches(&schema, &builder.build().unwrap().collect::<Result<Vec<_>, _>>().unwrap()).unwrap()
}

#[test]
fn parquet_reads_back() {
    let schema = parse_columns(&format!("{FLAT}, {NESTED}")).unwrap();
    for (seed, codec) in (0..8).zip(["none", "snappy", "gzip", "zstd"].iter().cycle()) {
        let batches = batches(&mut Rng::with_seed(seed), &schema);
        let found = read_parquet(write(&format(&format!("type = 'parquet'\ncompression = '{codec}'")), &batches));
        for (found, written) in found.columns().iter().zip(as_read(&batches).columns()) {
            // The cast only renames the parts of lists and maps.
            assert!(&cast(found, written.data_type()).unwrap() == written, "seed {seed}, {}", written.data_type());
        }
    }
}

#[test]
fn parquets_times_are_int96_unless_a_unit_is_set() {
    use ::parquet::basic::Type;
    let times = column(Timestamp::column(
        [Some(i64::MIN), None, Some(-1), Some(i64::MAX)].map(|nanos| Timestamp::from_count(nanos?, 1)),
    ))
    .columns;
    for (unit, stored) in [("", Type::INT96), ("timestamps = 'nanos'", Type::INT64)] {
        let file = write(&format(&format!("type = 'parquet'\n{unit}")), std::slice::from_ref(&times));
        let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
        let chunk = reader.metadata().row_group(0).column(0);
        assert_eq!((chunk.column_type(), chunk.statistics().is_some()), (stored, stored == Type::INT64));
        assert_eq!(read_parquet(file).column(0), as_read(std::slice::from_ref(&times)).column(0));
    }
}

/// Impala refuses any other length than the least.
#[test]
fn parquets_decimals_are_the_fewest_bytes_that_hold_them() {
    let most_digits = [2, 4, 6, 9, 11, 14, 16, 18, 21, 23, 26, 28, 31, 33, 35, 38];
    for digits in 1..=38 {
        let most = 10i128.pow(digits.into()) - 1;
        let values = arrow::array::Decimal128Array::from(vec![Some(most), None, Some(-most), Some(0)]);
        let rows = column(values.with_precision_and_scale(digits, 1).unwrap()).columns;
        let file = write(&format("type = 'parquet'"), std::slice::from_ref(&rows));
        let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
        let (chunk, length) =
            (reader.metadata().row_group(0).column(0), most_digits.partition_point(|&n| n < digits) + 1);
        assert_eq!(chunk.column_descr().type_length(), length as i32, "{digits}");
        assert_eq!(chunk.statistics().unwrap().min_bytes_opt(), Some(&(-most).to_be_bytes()[16 - length..]));
        assert_eq!(read_parquet(file).column(0), rows.column(0));
    }
}

/// Spark takes a file of its version 3.1 or later for Gregorian, except where a `legacy` mark says otherwise.
#[test]
fn spark_is_told_the_calendar() {
    let times = [column(Timestamp::column([Timestamp::from_nanos(0)])).columns];
    let reader = ParquetRecordBatchReaderBuilder::try_new(write(&format("type = 'parquet'"), &times)).unwrap();
    let marks = reader.metadata().file_metadata().key_value_metadata().unwrap().iter();
    let marks = marks.filter_map(|mark| Some((mark.key.strip_prefix("org.apache.spark.")?, mark.value.as_deref()?)));
    assert_eq!(Vec::from_iter(marks), [("version", "3.1.0"), ("legacyINT96", ""), ("timeZone", "UTC")]);
    let file = write(&format("type = 'avro'"), &times);
    assert_eq!(apache_avro::Reader::new(&file[..]).unwrap().user_metadata()["org.apache.spark.version"], b"3.1.0");
}

#[test]
fn a_coarser_unit_cuts_times_toward_the_past() {
    let times = column(Timestamp::column([-1, 1999].map(Timestamp::from_nanos))).columns;
    let found = read_parquet(write(&format("type = 'parquet'\ntimestamps = 'micros'"), &[times]));
    assert_eq!(found.column(0).as_primitive::<TimestampMicrosecondType>().values(), &[-1, 1]);
}

fn assert_same(found: &Value, values: &dyn Array, row: usize) {
    let number = || cast(&values.slice(row, 1), &DataType::Int64).unwrap().as_primitive::<Int64Type>().value(0);
    match found {
        Value::Union(_, inner) => assert_same(inner, values, row),
        Value::Null => assert!(values.is_null(row)),
        _ if values.is_null(row) => panic!("{found:?} for a null"),
        Value::Boolean(value) => assert_eq!(*value, values.as_boolean().value(row)),
        Value::Int(value) | Value::Date(value) => assert_eq!(i64::from(*value), number()),
        Value::Long(value) | Value::TimestampNanos(value) => assert_eq!(*value, number()),
        Value::TimestampMillis(value) => assert_eq!(*value, number().div_euclid(1_000_000)),
        Value::Float(value) => assert_eq!(value.to_bits(), values.as_primitive::<Float32Type>().value(row).to_bits()),
        Value::Double(value) => assert_eq!(value.to_bits(), values.as_primitive::<Float64Type>().value(row).to_bits()),
        Value::String(value) => assert_eq!(value, values.as_string::<i32>().value(row)),
        Value::Bytes(value) => assert_eq!(value, values.as_binary::<i32>().value(row)),
        Value::Decimal(value) => {
            let bytes = Vec::<u8>::try_from(value).unwrap();
            let digits = bytes[1..].iter().fold(i128::from(bytes[0] as i8), |high, &byte| high << 8 | i128::from(byte));
            assert_eq!(digits, values.as_primitive::<Decimal128Type>().value(row));
        }
        Value::Array(items) => {
            let written = values.as_list::<i32>().value(row);
            assert_eq!(items.len(), written.len());
            items.iter().enumerate().for_each(|(index, item)| assert_same(item, &written, index));
        }
        Value::Map(entries) => {
            let written = values.as_map().value(row);
            let last: std::collections::HashMap<_, _> =
                written.column(0).as_string::<i32>().iter().flatten().zip(0..).collect();
            assert_eq!(entries.len(), last.len());
            entries.iter().for_each(|(key, value)| assert_same(value, written.column(1), last[&**key]));
        }
        Value::Record(members) => {
            assert_eq!(Vec::from_iter(members.iter().map(|(name, _)| &**name)), values.as_struct().column_names());
            members.iter().for_each(|(name, value)| assert_same(value, &values.as_struct()[name], row));
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn avro_reads_back() {
    let schema = parse_columns(&format!("{FLAT}, {}", NESTED.replace("map<int", "map<string"))).unwrap();
    for (seed, codec) in (0..4).zip(["none", "deflate", "snappy", "zstd"]) {
        let batches = batches(&mut Rng::with_seed(seed), &schema);
        let unit = ["millis", "nanos"][seed as usize % 2];
        let file = write(&format(&format!("type = 'avro'\ncompression = '{codec}'\ntimestamps = '{unit}'")), &batches);
        let found: Vec<_> = apache_avro::Reader::new(&file[..]).unwrap().map(Result::unwrap).collect();
        let written = arrow::array::StructArray::from(as_read(&batches));
        assert_eq!(found.len(), written.len());
        found.iter().enumerate().for_each(|(row, record)| assert_same(record, &written, row));
    }
}

#[test]
fn compressed_lines_are_the_plain_ones() {
    let mut rng = Rng::with_seed(1);
    let batches = [10, 70_000, 1, 0, 500].map(|count| words(&mut rng, count).columns);
    let file = |codec| write(&format(&format!("type = 'json'\ncompression = '{codec}'")), &batches);
    let mut unzipped = Vec::new();
    flate2::read::MultiGzDecoder::new(&file("gzip")[..]).read_to_end(&mut unzipped).unwrap();
    assert!(unzipped == file("none") && zstd::decode_all(&file("zstd")[..]).unwrap() == unzipped);
}

#[test]
fn bytes_are_written_as_they_are() {
    let values = [Some(&b"\xff\0"[..]), None, Some(b"ended\r\n"), Some(b"two\nlines"), Some(b"a\rb")];
    let values = Rows { origins: (0..5).collect(), ..column(BinaryArray::from_opt_vec(values.into())) };
    let cases: [(_, &[u8], &[u32]); 2] = [
        ("lines", b"\xff\0\n\nended\r\n", &[3, 4]),
        ("length", b"\0\0\0\x02\xff\0\xff\xff\xff\xff\0\0\0\x07ended\r\n\0\0\0\x09two\nlines\0\0\0\x03a\rb", &[]),
    ];
    for (framing, expected, rejected) in cases {
        let (format, mut account) = (format(&format!("type = 'bytes'\nframing = '{framing}'")), Account::default());
        assert_eq!(write(&format, &[format.screen(values.clone(), &mut account).unwrap().columns]), expected);
        assert_eq!(Vec::from_iter(account.rejected.iter().map(|reject| reject.record)), rejected);
    }
}

#[test]
fn avro_cuts_no_time_unless_told_to() {
    let at = |nanos| Timestamp::from_nanos(nanos).map(IntervalMonthDayNano::from);
    let times = [Some(vec![at(1_000_000), None]), Some(vec![at(0), at(-1)]), None, Some(vec![])];
    let times = column(arrow::array::ListArray::from_iter_primitive::<TimestampType, _, _>(times));
    let mut account = Account::default();
    assert_eq!(format("type = 'avro'\ntimestamps = 'millis'").screen(times.clone(), &mut account).unwrap().len(), 4);
    assert_eq!(format("type = 'avro'").screen(times, &mut account).unwrap().len(), 3);
    assert!(account.rejected[0].reason.starts_with("`a` has a time finer than a millisecond"));
}

#[test]
fn a_time_that_a_file_cannot_hold_is_rejected() {
    let texts = "0001-01-01T00:00:00 1582-10-04T23:59:59 1582-10-05T00:00:00 1582-10-14T23:59:59 1582-10-15T00:00:00 \
                 1969-12-31T23:59:59.999 2026-03-01T00:00:00 9999-12-31T00:00:00";
    let rows = Rows { origins: (0..8).collect(), ..column(times(&Vec::from_iter(texts.split(' ')))) };
    let cases: [(&str, &[u32]); 6] = [
        ("type = 'orc'", &[5]),
        ("type = 'avro'", &[]),
        ("type = 'parquet'", &[2, 3]),
        ("type = 'parquet'\ntimestamps = 'micros'", &[]),
        ("type = 'parquet'\ntimestamps = 'nanos'", &[0, 1, 2, 3, 4, 7]),
        ("type = 'avro'\ntimestamps = 'nanos'", &[0, 1, 2, 3, 4, 7]),
    ];
    for (toml, rejected) in cases {
        let mut account = Account::default();
        assert_eq!(format(toml).screen(rows.clone(), &mut account).unwrap().len(), rows.len() - rejected.len());
        assert_eq!(Vec::from_iter(account.rejected.iter().map(|reject| reject.record)), rejected, "{toml}");
    }
}

#[test]
fn a_columnar_file_that_compresses_well_ends_near_its_size() {
    for kind in ["orc", "parquet"] {
        let (format, mut rng, limit) =
            (format(&format!("type = '{kind}'\ncompression = 'zstd'")), Rng::with_seed(3), 1 << 20);
        let mut rows = || column(StringArray::from_iter_values((0..3000).map(|_| format!("{:420x}", rng.u64(..)))));
        let (mut encoder, mut length) = (format.encoder(&rows().columns.schema()).unwrap(), 0);
        while encoder.size() < limit {
            encoder.write(&rows(), Room { bytes: limit - encoder.size(), ..ALL }).unwrap();
            length += encoder.take_bytes().len();
        }
        length += encoder.finish().unwrap().len();
        assert!((800_000..1_300_000).contains(&length), "{kind}: {length}");
    }
}

#[test]
fn a_file_ends_between_records_near_its_size_and_is_counted() {
    for toml in FORMATS {
        let (format, mut rng, limit) = (format(toml), Rng::with_seed(2), 200_000);
        let (mut encoder, mut file, mut total) =
            (format.encoder(&words(&mut rng, 0).columns.schema()).unwrap(), vec![], 0);
        assert_eq!(encoder.write(&words(&mut rng, 30), Room { records: 4, ..ALL }).unwrap(), 6, "{toml}");
        while encoder.size() < limit {
            let taken = encoder.write(&words(&mut rng, 3000), Room { bytes: limit - encoder.size(), ..ALL }).unwrap();
            assert!(taken > 0 && taken % 3 == 0, "{toml}");
            total += taken as u64;
            file.extend(encoder.take_bytes());
        }
        file.extend(encoder.finish().unwrap());
        assert!((160_000..240_000).contains(&file.len()), "{toml}: {}", file.len());
        assert_eq!(count(&format, &file, file.len()).unwrap(), (6 + total, file.len() as u64), "{toml}");
        let (rows, bytes) = count(&format, &file[..file.len() / 2], file.len()).unwrap();
        assert!(rows < total && bytes < file.len() as u64, "{toml}");
    }
}

#[test]
fn a_flush_frees_the_memory_and_what_can_be_synced_is_then_whole() {
    for toml in FORMATS {
        let (format, rows) = (format(toml), words(&mut Rng::with_seed(3), 20_000));
        let mut encoder = format.encoder(&rows.columns.schema()).unwrap();
        encoder.write(&rows.slice(0..3), ALL).unwrap();
        assert!(encoder.held() < 4000, "{toml}: {}", encoder.held());
        encoder.write(&rows, ALL).unwrap();
        assert!(encoder.held() > 50_000, "{toml}");
        encoder.flush().unwrap();
        let file = encoder.take_bytes();
        assert_eq!((encoder.held(), encoder.size()), (0, file.len() as u64), "{toml}");
        match format.validate(&rows.columns.schema(), true) {
            Ok(()) => assert_eq!(count(&format, &file, file.len()).unwrap().0, 20_003, "{toml}"),
            Err(refusal) => {
                assert!(refusal.to_string().starts_with("sync: ORC and Parquet files cannot be read until"));
                assert!(count(&format, &file, file.len()).unwrap_err().to_string().contains("footer is missing"));
            }
        }
    }
}

#[test]
fn what_cannot_be_written_or_read_by_hive_is_refused_with_the_reason() {
    for (toml, columns, message) in [
        ("type = 'bytes'", "a binary, b binary", "fields: the format `bytes` writes one field"),
        ("type = 'bytes'", "a int", "fields: the format `bytes` writes one field"),
        ("type = 'avro'", "a struct<`b c`:int>", "format: `a`: `b c`: Avro's names"),
        ("type = 'avro'", "`1a` int", "format: `1a`: Avro's names"),
        ("type = 'avro'", "a array<map<int,int>>", "format: `a`: the keys of Avro's maps are strings"),
        ("type = 'text'\ndelimiter = ''", "a int", "format.delimiter: it must not be empty"),
        ("type = 'sequence'\nkey = 'b'", "a int", "format.key: "),
        ("type = 'sequence'\nkey = 'a'", "a string, b int", "format.key: `a` must be a TIMESTAMP or an integer"),
        ("type = 'sequence'\nkey = 'a'", "a int", "format.key: it is the only field"),
        ("type = 'sequence'\nkey = 'a'", "a int, b int", "Hive does not read a SequenceFile's keys"),
        ("type = 'text'\nescape = 'none'\ndelimiter = '||'", "a int", "Hive needs a format.delimiter"),
        ("type = 'json'", "a array<decimal(16,2)>", "Hive would misread `a`: it takes JSON's numbers for doubles"),
        ("type = 'json'\ncompression = 'gzip'", "a int", "Hive knows the codec by a file's name"),
        ("type = 'bytes'", "a binary", "Hive would misread `a`: it decodes a BINARY line"),
        ("type = 'bytes'\nframing = 'length'", "a binary", "Hive reads bytes only as lines"),
        ("type = 'avro'\ntimestamps = 'micros'", "a timestamp", "Hive would misread `a`: it takes Avro's timestamps"),
    ] {
        let (format, schema) = (format(toml), parse_columns(columns).unwrap());
        let error = format.validate(&schema, false).and_then(|()| format.hive_storage(&schema, ".data").map(drop));
        let error = error.unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
