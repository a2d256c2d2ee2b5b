//! The bucket file of an insert delta in a Hive full-ACID table.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::{Field, Fields, SchemaRef};
use landfall_core::error::Result;

use super::Writer;
use super::codec::Compression;

const OPERATION_INSERT: i32 = 0;
/// Version 1 of Hive's `BucketCodec`. The bucket follows in bits 27 to 16, and the statement is 0.
const BUCKET_CODEC: i32 = 1 << 29;

/// Writes one bucket's file of the delta of one write id. After an error it must be dropped.
pub struct AcidWriter {
    pub(crate) writer: Writer,
    write_id: i64,
    /// Encoded.
    bucket: i32,
    rows: i64,
}

impl AcidWriter {
    /// `row` has the table's columns in the table's order, without the partition keys.
    pub fn new(
        row: &SchemaRef,
        write_id: i64,
        bucket: u16,
        compression: Compression,
        stripe_bytes: usize,
    ) -> Result<Self> {
        let bucket = BUCKET_CODEC | i32::from(bucket) << 16;
        let lower_case = |field: &Field| field.clone().with_name(field.name().to_lowercase()).with_nullable(true);
        let fields: Fields = row.fields().iter().map(|field| lower_case(field)).collect();
        let schema = events(StructArray::new_null(fields, 0), write_id, bucket, 0)?.schema();
        Ok(Self { writer: Writer::new(&schema, compression, stripe_bytes)?, write_id, bucket, rows: 0 })
    }

    /// Columns match the schema by position and type; their names do not count.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.writer.write(&events(rows.clone().into(), self.write_id, self.bucket, self.rows)?)?;
        self.rows += rows.num_rows() as i64;
        Ok(())
    }

    /// The stripes finished since the last call, to be appended to the file.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        self.writer.take_bytes()
    }

    /// The rest of the file.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.writer.end_stripe();
        // Each stripe's last key. Hive trusts it: a wrong one loses rows or brings deleted ones back.
        let mut key_index = String::new();
        let mut rows = 0;
        for stripe in &self.writer.stripes {
            rows += stripe.number_of_rows();
            key_index += &format!("{},{},{};", self.write_id, self.bucket, rows - 1);
        }
        Ok(self.writer.finish(&[
            ("hive.acid.key.index", &key_index),
            ("hive.acid.stats", &format!("{rows},0,0")),
            ("hive.acid.version", "2"),
        ]))
    }
}

/// Wraps each row in the event that inserts it. Hive knows an ACID file by these six names.
fn events(rows: StructArray, write_id: i64, bucket: i32, first_row_id: i64) -> Result<RecordBatch> {
    let rows: ArrayRef = Arc::new(rows);
    let count = rows.len();
    let write_ids: ArrayRef = Arc::new(Int64Array::from_value(write_id, count));
    Ok(RecordBatch::try_from_iter([
        ("operation", Arc::new(Int32Array::from_value(OPERATION_INSERT, count)) as ArrayRef),
        ("originalTransaction", write_ids.clone()),
        ("bucket", Arc::new(Int32Array::from_value(bucket, count))),
        ("rowId", Arc::new(Int64Array::from_iter_values(first_row_id..first_row_id + count as i64))),
        ("currentTransaction", write_ids),
        ("row", rows),
    ])?)
}
