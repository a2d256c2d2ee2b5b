//! Files are judged by orc-rust's reader.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches, max, max_string, min, min_string};
use arrow::datatypes::{Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampNanosecondType};
use bytes::Bytes;
use fastrand::Rng;
use landfall_core::error::Kind;
use landfall_core::record::Timestamp;
use landfall_core::record::schema::{TIMESTAMP, parse_columns};
use orc_rust::ArrowReaderBuilder;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};
use orc_rust::stripe::Stripe;

use super::*;
use crate::testing::{FLAT, NESTED, as_read, batches, times};

const CODECS: [Compression; 4] = [Compression::None, Compression::Zlib, Compression::Snappy, Compression::Zstd];

fn write(batches: &[RecordBatch], compression: Compression, stripe_bytes: usize) -> Bytes {
    let mut writer = Writer::new(&batches[0].schema(), compression, stripe_bytes).unwrap();
    let mut file = Vec::new();
    for batch in batches {
        writer.write(batch).unwrap();
        file.extend(writer.take_bytes());
    }
    file.extend(writer.finish(&[]));
    file.into()
}

fn read(mut file: Bytes) -> (RecordBatch, FileMetadata) {
    let builder = ArrowReaderBuilder::try_new(file.clone()).unwrap();
    let schema = builder.schema();
    let batches: Vec<_> = builder.build().map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), read_metadata(&mut file).unwrap())
}

fn one_column(array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("a", Arc::new(array) as ArrayRef)]).unwrap()
}

#[test]
fn every_type_reads_back() {
    let schema = parse_columns(&format!("{FLAT}, {NESTED}")).unwrap();
    let mut most_stripes = 0;
    for seed in 0..24 {
        let batches = batches(&mut Rng::with_seed(seed as u64), &schema);
        let (found, metadata) = read(write(&batches, CODECS[seed % 4], [1, 300_000, usize::MAX][seed % 3]));
        let written = as_read(&batches);
        for (index, field) in schema.fields().iter().enumerate() {
            assert!(found.column(index) == written.column(index), "seed {seed}, column {}", field.name());
        }
        most_stripes = most_stripes.max(metadata.stripe_metadatas().len());
    }
    assert!(most_stripes > 5);
}

fn assert_true_of(rows: &RecordBatch, statistics: &[ColumnStatistics]) {
    assert_eq!(statistics.len(), 1 + rows.num_columns());
    assert_eq!(statistics[0].number_of_values(), rows.num_rows() as u64);
    assert_true_of_columns(rows, &statistics[1..]);
}

fn assert_true_of_columns(rows: &RecordBatch, statistics: &[ColumnStatistics]) {
    for (column, said) in rows.columns().iter().zip(statistics) {
        assert_eq!(said.number_of_values() as usize, column.len() - column.null_count());
        assert_eq!(said.has_null(), column.null_count() > 0);
        let bounds = |unit: i64| {
            let numbers = cast(column, &DataType::Int64).unwrap();
            let numbers = numbers.as_primitive::<Int64Type>();
            (min(numbers).unwrap().div_euclid(unit), max(numbers).unwrap().div_euclid(unit))
        };
        match said.type_statistics() {
            Some(&TypeStatistics::Integer { min, max, sum }) => {
                let numbers = cast(column, &DataType::Int64).unwrap();
                let total: i128 = numbers.as_primitive::<Int64Type>().iter().flatten().map(i128::from).sum();
                assert_eq!(((min, max), sum), (bounds(1), total.try_into().ok()));
            }
            Some(&TypeStatistics::Bucket { true_count }) => {
                assert_eq!(true_count as usize, column.as_boolean().true_count())
            }
            Some(&TypeStatistics::Double { min, max, sum }) => {
                let floats = cast(column, &DataType::Float64).unwrap();
                let floats = floats.as_primitive::<Float64Type>().iter().flatten();
                let (nans, mut numbers): (Vec<_>, Vec<_>) = floats.partition(|value| value.is_nan());
                numbers.sort_by(f64::total_cmp);
                assert!(numbers.is_empty() || (min, max) == (numbers[0], numbers[numbers.len() - 1]));
                assert!(nans.is_empty() || sum.unwrap().is_nan());
            }
            Some(TypeStatistics::Decimal { min: least, max: most, .. }) => {
                let said = cast(&StringArray::from(vec![&**least, &**most]), column.data_type()).unwrap();
                let decimals = column.as_primitive::<Decimal128Type>();
                assert_eq!(
                    said.as_primitive::<Decimal128Type>().values(),
                    &[min(decimals).unwrap(), max(decimals).unwrap()]
                );
            }
            Some(&TypeStatistics::Binary { sum }) => {
                assert_eq!(column.as_binary::<i32>().iter().flatten().map(<[u8]>::len).sum::<usize>(), sum as usize);
            }
            Some(&TypeStatistics::Date { min, max }) => assert_eq!((min.into(), max.into()), bounds(1)),
            Some(&TypeStatistics::Timestamp { min_utc, max_utc, .. }) => {
                assert_eq!((min_utc, max_utc), bounds(1_000_000));
            }
            Some(TypeStatistics::String { lower_bound, upper_bound, sum, .. }) => {
                let texts = column.as_string::<i32>();
                assert_eq!((min_string(texts), max_string(texts)), (Some(&**lower_bound), Some(&**upper_bound)));
                assert_eq!(texts.iter().flatten().map(str::len).sum::<usize>(), *sum as usize);
            }
            _ => assert_eq!(said.number_of_values(), 0),
        }
    }
}

#[test]
fn statistics_are_true_of_each_row_group_each_stripe_and_the_file() {
    let schema = parse_columns(FLAT).unwrap();
    let mut later_groups = 0;
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed as u64);
        let batches = Vec::from_iter((0..8).flat_map(|_| batches(&mut rng, &schema)));
        let mut file = write(&batches, CODECS[seed % 4], [100_000, usize::MAX][seed % 2]);
        let (rows, metadata) = read(file.clone());
        assert!(rows.columns() == as_read(&batches).columns());
        assert_true_of(&rows, metadata.column_file_statistics());
        let mut start = 0;
        for stripe in metadata.stripe_metadatas() {
            let rows = rows.slice(start, stripe.number_of_rows() as usize);
            start += rows.num_rows();
            assert_true_of(&rows, stripe.column_statistics());
            let index = Stripe::new(&mut file, &metadata, metadata.root_data_type(), stripe).unwrap();
            let index = index.read_row_indexes(&metadata).unwrap();
            for (group, first) in (0..rows.num_rows()).step_by(GROUP_ROWS).enumerate() {
                let said = (1..=rows.num_columns()).map(|id| index.row_group_stats(id, group).unwrap().clone());
                assert_true_of_columns(
                    &rows.slice(first, GROUP_ROWS.min(rows.num_rows() - first)),
                    &Vec::from_iter(said),
                );
                later_groups += group;
            }
        }
    }
    assert!(later_groups > 0);
}

#[test]
fn a_dictionary_is_kept_only_while_values_repeat() {
    let size = |texts: Vec<String>| {
        let rows = [one_column(StringArray::from(texts))];
        let file = write(&rows, Compression::None, usize::MAX);
        assert!(read(file.clone()).0.columns() == rows[0].columns());
        file.len()
    };
    let text = |number: usize| format!("{number:020}");
    assert!(size((0..70_000).map(|row| text(row % 200)).collect()) < 80_000);
    // A dictionary would add an id to each of the 20 bytes.
    let later_distinct = (0..70_000_usize).map(|row| text(row.saturating_sub(10_000) * 7919 % 1_000_003));
    assert!((1_400_000..1_402_000).contains(&size(later_distinct.collect())));
}

#[test]
fn the_bounds_of_a_few_words_are_those_of_the_row_groups_own() {
    let words = [["a", "z"], ["m", "é"], ["z", "m"]];
    let rows =
        [one_column(StringArray::from_iter_values((0..3 * GROUP_ROWS).map(|row| words[row / GROUP_ROWS][row % 2])))];
    let mut file = write(&rows, Compression::None, usize::MAX);
    let metadata = read(file.clone()).1;
    let stripe = Stripe::new(&mut file, &metadata, metadata.root_data_type(), &metadata.stripe_metadatas()[0]).unwrap();
    let index = stripe.read_row_indexes(&metadata).unwrap();
    for group in 0..words.len() {
        let said = index.row_group_stats(1, group).unwrap().clone();
        assert_true_of_columns(&rows[0].slice(group * GROUP_ROWS, GROUP_ROWS), &[said]);
    }
}

#[test]
fn a_char_is_padded_and_a_varchar_is_not() {
    let texts: ArrayRef = Arc::new(StringArray::from(vec![Some("é"), None, Some("abc")]));
    let rows = RecordBatch::try_new(parse_columns("a char(3), b varchar(3)").unwrap(), vec![texts.clone(); 2]).unwrap();
    let (found, metadata) = read(write(&[rows], Compression::None, 1));
    assert_eq!(found.column(0).as_string::<i32>(), &StringArray::from(vec![Some("é  "), None, Some("abc")]));
    assert_eq!(found.column(1), &texts);
    let types = metadata.root_data_type().children().iter().map(|column| column.data_type().to_string());
    assert_eq!(Vec::from_iter(types), ["CHAR(3)", "VARCHAR(3)"]);
}

#[test]
fn long_text_spans_chunks_and_has_short_bounds() {
    let mut rng = Rng::with_seed(1);
    let noise: String = (0..250_000).map(|_| rng.char('\u{10000}'..)).collect();
    let (least, most) = (format!("a{}", "é".repeat(500_000)), format!("z{noise}"));
    let rows = [one_column(StringArray::from(vec![&*most, "m", &*least]))];
    for codec in CODECS {
        let (found, metadata) = read(write(&rows, codec, usize::MAX));
        assert!(found.columns() == rows[0].columns());
        let Some(TypeStatistics::String { lower_bound, upper_bound, .. }) =
            metadata.column_file_statistics()[1].type_statistics()
        else {
            panic!("there are no bounds");
        };
        assert!(*lower_bound < least && *upper_bound > most && lower_bound.len() + upper_bound.len() <= 2048);
    }
}

#[test]
fn only_the_last_999_ms_of_1969_read_late() {
    let written = [i64::MIN, -1_000_000_001, -1_000_000_000, -999_000_001, -999_000_000, -1, 0, i64::MAX];
    let times = written.map(|nanos| Timestamp::from_count(nanos, 1));
    let (found, _) = read(write(&[one_column(Timestamp::column(times))], Compression::None, 1));
    let found = found.column(0).as_primitive::<TimestampNanosecondType>().values();
    let is_late = Vec::from_iter(found.iter().zip(written).map(|(&found, written)| found != written));
    assert_eq!(is_late, [false, false, false, false, true, true, false, false]);
    assert_eq!(is_late, times.map(|time| reads_late(time.unwrap())));
}

#[test]
fn statistics_reach_the_years_1_and_9999() {
    let rows = one_column(times(&["2026-03-01T00:00:00", "9999-12-31T23:59:59.999", "0001-01-01T00:00:00"]));
    let metadata = read_metadata(&mut write(&[rows], Compression::None, 1)).unwrap();
    let said = metadata.column_file_statistics()[1].type_statistics();
    assert!(matches!(
        said,
        Some(TypeStatistics::Timestamp { min_utc: -62_135_596_800_000, max_utc: 253_402_300_799_999, .. })
    ));
}

#[test]
fn stripes_end_at_their_limit_of_memory() {
    let mut rng = Rng::with_seed(2);
    let rows = [one_column(Int64Array::from_iter_values((0..600_000).map(|_| rng.i64(..))))];
    let (_, metadata) = read(write(&rows, Compression::Snappy, 2_000_000));
    let (_, full) = metadata.stripe_metadatas().split_last().unwrap();
    let sizes: Vec<_> = full.iter().map(|stripe| stripe.data_length() as usize).collect();
    assert!(!sizes.is_empty() && sizes.iter().all(|size| (1_400_000..2_000_000).contains(size)), "{sizes:?}");
}

#[test]
fn an_acid_file_numbers_its_rows_and_indexes_its_stripes() {
    let rows = one_column(Int32Array::from_iter_values(0..1500));
    let mut writer = AcidWriter::new(&parse_columns("Count int").unwrap(), 42, 0, Compression::Zlib, 1).unwrap();
    assert!(writer.take_bytes().is_empty());
    writer.write(&rows).unwrap();
    let start = writer.take_bytes();
    writer.write(&rows.slice(0, 7)).unwrap();
    let (events, metadata) = read([start, writer.finish().unwrap()].concat().into());

    let column = |name| cast(&events[name], &DataType::Int64).unwrap().as_primitive::<Int64Type>().values().to_vec();
    assert_eq!(column("rowId"), Vec::from_iter(0..1507));
    for (name, value) in
        [("operation", 0), ("originalTransaction", 42), ("bucket", 1 << 29), ("currentTransaction", 42)]
    {
        assert_eq!(column(name), [value; 1507]);
    }
    let counts = events["row"].as_struct()["count"].as_primitive::<Int32Type>();
    assert_eq!(counts.values(), &Vec::from_iter((0..1500).chain(0..7)));
    let text = |key: &str| str::from_utf8(&metadata.user_custom_metadata()[key]).unwrap();
    assert_eq!(text("hive.acid.key.index"), "42,536870912,1023;42,536870912,1499;42,536870912,1506;");
    assert_eq!((text("hive.acid.stats"), text("hive.acid.version")), ("1507,0,0", "2"));
}

/// All that the reader of full-ACID files gives of these columns.
fn read_events(file: Vec<u8>, wanted: &[arrow::datatypes::FieldRef]) -> (AcidReader, Vec<Events>) {
    let file = Bytes::from(file);
    let read = async |range: std::ops::Range<u64>| Ok(file.slice(range.start as usize..range.end as usize));
    futures::executor::block_on(async {
        let (reader, mut all) = (AcidReader::open(file.len() as u64, &read).await.unwrap(), Vec::new());
        for number in 0..reader.stripes() {
            let mut stripe = reader.stripe(number, wanted, &read).await.unwrap();
            all.extend(std::iter::from_fn(|| stripe.next_events().unwrap()));
        }
        (reader, all)
    })
}

#[test]
fn any_columns_of_an_acid_file_read_back() {
    let schema = parse_columns(&format!("{FLAT}, {NESTED}")).unwrap();
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed as u64);
        let batches = batches(&mut rng, &schema);
        let mut writer = AcidWriter::new(&schema, 7, 3, CODECS[seed % 4], [1, usize::MAX][seed % 2]).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        let mut indices = Vec::from_iter((0..schema.fields().len()).filter(|_| rng.bool()));
        rng.shuffle(&mut indices);
        let wanted = concat_batches(&schema, &batches).unwrap().project(&indices).unwrap();
        let (_, events) = read_events(writer.finish().unwrap(), wanted.schema().fields());
        let found =
            Vec::from_iter(events.iter().map(|some| RecordBatch::try_new(wanted.schema(), some.columns.clone())));
        assert!(concat_batches(&wanted.schema(), found.iter().flatten()).unwrap() == wanted, "seed {seed}");
        let ids = events.iter().flat_map(|some| &some.ids).map(|id| (id.write_id, id.bucket_number(), id.row));
        assert!(ids.eq((0..wanted.num_rows() as i64).map(|row| (7, 3, row))));
    }
}

#[test]
fn an_acid_file_is_read_with_the_types_that_its_table_has_since_got() {
    let rows = |columns: &str, json: &str| {
        let builder = arrow_json::ReaderBuilder::new(parse_columns(columns).unwrap());
        builder.build(json.as_bytes()).unwrap().next().unwrap().unwrap()
    };
    let json = r#"{"n":1,"s":[{"a":2}]} {}"#;
    let old = rows("n INT, s ARRAY<STRUCT<a: INT>>", json);
    let new = rows("added STRING, s ARRAY<STRUCT<b: INT, a: DOUBLE>>, n BIGINT", json);
    let mut writer = AcidWriter::new(&old.schema(), 1, 0, Compression::None, 1).unwrap();
    writer.write(&old).unwrap();
    assert_eq!(read_events(writer.finish().unwrap(), new.schema().fields()).1[0].columns, new.columns());
}

#[test]
fn a_delete_file_names_its_rows_and_indexes_its_stripes() {
    let ids = Vec::from_iter((0..5000).map(|row| RowId { write_id: 1 + row / 3000, bucket: 1 << 29, row }));
    let schema = parse_columns(NESTED).unwrap();
    let (reader, events) = read_events(delete_file(&schema, 9, &ids, Compression::Zlib, 1).unwrap(), schema.fields());
    assert_eq!(Vec::from_iter(events.iter().flat_map(|some| some.ids.clone())), ids);
    assert_eq!(reader.last_ids().unwrap(), [1023, 2047, 3071, 4095, 4999].map(|last| ids[last]));
    for Events { written_by, inserts, columns, .. } in events {
        assert!(written_by.iter().all(|&write_id| write_id == 9));
        assert_eq!([inserts.unwrap().null_count(), columns[0].null_count()], [written_by.len(); 2]);
    }
}

#[test]
fn a_file_may_have_no_rows() {
    let (rows, metadata) = read(write(&[RecordBatch::new_empty(parse_columns(FLAT).unwrap())], Compression::Zlib, 1));
    assert_eq!((rows.num_rows(), rows.num_columns(), metadata.stripe_metadatas().len()), (0, 13, 0));
}

#[test]
fn other_types_are_refused() {
    let schema = Arc::new(Schema::new(vec![Field::new("hits", DataType::new_list(DataType::UInt64, true), true)]));
    let error = AcidWriter::new(&schema, 1, 0, Compression::None, 1).err().unwrap();
    assert_eq!(error.kind(), Kind::Setup);
    assert!(error.to_string().contains("`hits`, of type UInt64"), "{error}");

    let mut writer = Writer::new(&Schema::new(vec![Field::new("a", TIMESTAMP, true)]), Compression::None, 1).unwrap();
    assert_eq!(writer.write(&one_column(Int64Array::from(vec![1]))).unwrap_err().kind(), Kind::Halt);
}
