//! Parquet files, marked so that Hive and Spark read dates and times as they are.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Rows};
use parquet::basic::Compression;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, KeyValue, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::columnar::Stripes;
use super::parquet_schema::stored_schema;
use super::values::Unit;
use super::{int96, internal};
use crate::parquet::{ParquetWriter, for_impala_3};

/// A row group that has begun takes some 100 KiB for each column. With many files open, fewer rows are cheaper as
/// they are.
const WAITING_BYTES: usize = 2 << 20;

/// They say that all is in UTC and the Gregorian calendar, but for INT96 before 1582. Without them, Hive takes early
/// dates for Julian ones, and Spark 3 fails on them and on any time before 1900.
const MARKS: [(&str, &str); 5] = [
    ("writer.date.proleptic", "true"),
    ("writer.time.zone", "UTC"),
    ("org.apache.spark.version", "3.1.0"),
    ("org.apache.spark.legacyINT96", ""),
    ("org.apache.spark.timeZone", "UTC"),
];

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Parquet {
    /// The codec of the file's pages.
    compression: Codec,
    /// Writes timestamps as 64-bit numbers of this unit, and cuts off what is finer. Unless it is set they are INT96,
    /// which keeps nanoseconds, and is the only form that Hive 3, Hive 4 and Spark all read.
    timestamps: Option<Unit>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Codec {
    None,
    Snappy,
    Gzip,
    Zstd,
}

impl Default for Parquet {
    fn default() -> Self {
        Self { compression: Codec::Snappy, timestamps: None }
    }
}

impl Parquet {
    pub fn screen(&self, rows: Rows, account: &mut Account) -> Result<Rows> {
        match self.timestamps {
            Some(unit) => unit.screen(rows, account),
            None => int96::screen(rows, account),
        }
    }

    pub fn writer(&self, schema: &SchemaRef) -> Result<Writer> {
        let compression = match self.compression {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Zstd => Compression::ZSTD(Default::default()),
        };
        let schema = convert(self.timestamps, &RecordBatch::new_empty(Arc::clone(schema)))?.schema();
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_key_value_metadata(Some(MARKS.map(|(key, value)| KeyValue::new(key.into(), value.to_owned())).into()));
        let stored = stored_schema(&schema).map_err(Error::setup)?;
        let properties = for_impala_3(int96::set_up(properties, &stored), &schema, &stored).build();
        let file = ParquetWriter::new(schema, &stored, properties).map_err(Error::setup)?;
        Ok(Writer { file, timestamps: self.timestamps, waiting: Vec::new(), waiting_bytes: 0 })
    }
}

fn convert(timestamps: Option<Unit>, rows: &RecordBatch) -> Result<RecordBatch> {
    timestamps.map_or_else(|| int96::convert(rows), |unit| unit.convert(rows))
}

pub struct Writer {
    file: ParquetWriter,
    timestamps: Option<Unit>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

impl Writer {
    fn write_waiting(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting).iter().try_for_each(|rows| self.file.write(rows).map_err(internal))
    }
}

impl Stripes for Writer {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let rows = convert(self.timestamps, rows)?;
        if self.file.has_open_row_group() {
            return self.file.write(&rows).map_err(internal);
        }
        // A copy, since a slice would keep its whole batch.
        let rows = take_record_batch(&rows, &UInt32Array::from_iter_values(0..rows.num_rows() as u32))?;
        self.waiting_bytes += rows.get_array_memory_size();
        self.waiting.push(rows);
        if self.waiting_bytes >= WAITING_BYTES { self.write_waiting() } else { Ok(()) }
    }

    fn held(&self) -> usize {
        self.waiting_bytes + self.file.held()
    }

    fn estimate(&self) -> usize {
        self.waiting_bytes / 2 + self.file.estimate()
    }

    fn end_stripe(&mut self) -> Result<Vec<u8>> {
        self.write_waiting()?;
        self.file.end_row_group().map_err(internal)
    }

    fn finish(mut self) -> Result<Vec<u8>> {
        self.write_waiting()?;
        self.file.finish().and_then(|(end, _)| int96::retype(end)).map_err(internal)
    }
}

/// How many bytes at the end of a file describe it, given its last few.
pub fn tail_length(end: &[u8]) -> Option<u64> {
    Some((FooterTail::try_new(end.last_chunk()?).ok()?.metadata_length() + FOOTER_SIZE) as u64)
}

pub fn rows(tail: Bytes) -> Option<u64> {
    let metadata = ParquetMetaDataReader::decode_metadata(&tail[..tail.len() - FOOTER_SIZE]).ok()?;
    metadata.file_metadata().num_rows().try_into().ok()
}
