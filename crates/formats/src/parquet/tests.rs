//! The `parquet` crate's own writer is the judge: a file must read as one of its files does.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use bytes::Bytes;
use fastrand::Rng;
use landfall_core::record::schema::parse_columns;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;

use super::ParquetWriter;
use crate::testing::{FLAT, NESTED, as_read, batches};

/// Each of `groups` is a row group.
fn write(groups: &[Vec<RecordBatch>], properties: WriterProperties) -> Bytes {
    let schema = groups[0][0].schema();
    let stored = ArrowSchemaConverter::new().convert(&schema).unwrap();
    let (mut writer, mut file) = (ParquetWriter::new(schema, &stored, properties).unwrap(), Vec::new());
    for group in groups {
        file.extend(writer.end_row_group().unwrap());
        group.iter().for_each(|rows| writer.write(rows).unwrap());
    }
    [file, writer.finish().unwrap().0].concat().into()
}

fn write_by_the_crate(groups: &[Vec<RecordBatch>]) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), groups[0][0].schema(), None).unwrap();
    for group in groups {
        group.iter().for_each(|rows| writer.write(rows).unwrap());
        writer.flush().unwrap();
    }
    writer.into_inner().unwrap().into()
}

/// It skips the rows before `first`, by the index of the pages.
fn read(file: Bytes, first: usize) -> (RecordBatch, Arc<ParquetMetaData>) {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let options = options.with_page_index_policy(PageIndexPolicy::Required);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();
    let (schema, footer) = (reader.schema().clone(), reader.metadata().clone());
    let total = footer.file_metadata().num_rows() as usize;
    let selection = RowSelection::from_consecutive_ranges(std::iter::once(first.min(total)..total), total);
    let batches = Vec::from_iter(reader.with_row_selection(selection).build().unwrap().map(Result::unwrap));
    (concat_batches(&schema, &batches).unwrap(), footer)
}

#[test]
fn random_columns_have_the_values_and_statistics_that_the_crate_gives_them() {
    let schema = parse_columns(&format!("{FLAT}, {NESTED}")).unwrap();
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let mut group = || Vec::from_iter(batches(&mut rng, &schema).into_iter().map(|rows| as_read(&[rows])));
        let groups = [group(), group()];
        let codecs = [
            Compression::UNCOMPRESSED,
            Compression::SNAPPY,
            Compression::GZIP(Default::default()),
            Compression::ZSTD(Default::default()),
        ];
        let properties = WriterProperties::builder()
            .set_compression(codecs[seed as usize % 4])
            .set_data_page_row_count_limit([61, 700, 20_000][rng.usize(..3)])
            .set_data_page_size_limit([300, 1 << 20][rng.usize(..2)])
            .set_dictionary_page_size_limit([200, 1 << 20][rng.usize(..2)]);
        let first = rng.usize(..2) * rng.usize(..1000);
        let (rows, footer) = read(write(&groups, properties.build()), first);
        let (expected_rows, expected_footer) = read(write_by_the_crate(&groups), first);
        assert_eq!(rows, expected_rows, "seed {seed}");
        let statistics = |footer: &ParquetMetaData| {
            let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
            Vec::from_iter(chunks.map(|chunk| (chunk.num_values(), chunk.statistics().cloned())))
        };
        for (own, expected) in statistics(&footer).into_iter().zip(statistics(&expected_footer)) {
            assert_eq!(own, expected, "seed {seed}");
        }
    }
}

#[test]
fn each_page_has_its_bounds_and_only_values_that_repeat_have_a_dictionary() {
    let ids = Int64Array::from_iter((0..300).map(|id| Some(id).filter(|id| !(100..200).contains(id))));
    let texts = StringArray::from_iter_values((0..300).map(|row| ["é", "f", "g"][row / 100].repeat(99 + row % 2)));
    let rows = RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("text", Arc::new(texts))]).unwrap();
    let properties = WriterProperties::builder().set_data_page_row_count_limit(100).build();
    let (_, footer) = read(write(&[vec![rows]], properties), 0);

    let [ColumnIndexMetaData::INT64(ids), ColumnIndexMetaData::BYTE_ARRAY(texts)] =
        &footer.column_index().unwrap()[0][..]
    else {
        panic!("an index is missing")
    };
    let bounds = Vec::from_iter((0..3).map(|page| ids.min_value(page).zip(ids.max_value(page))));
    assert_eq!(bounds, [Some((&0, &99)), None, Some((&200, &299))]);
    assert_eq!(texts.min_value(0).unwrap(), "é".repeat(64).as_bytes());
    assert_eq!(texts.max_value(1).unwrap(), ("f".repeat(63) + "g").as_bytes());

    let chunks = footer.row_group(0).columns();
    let has_dictionary = |column: usize| chunks[column].encodings().any(|own| own == Encoding::PLAIN_DICTIONARY);
    assert_eq!([has_dictionary(0), has_dictionary(1)], [false, true]);
    assert!(!chunks[1].statistics().unwrap().max_is_exact());
}
