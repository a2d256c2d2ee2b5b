//! The bucket files of a delta and of a delete delta in a Hive full-ACID table.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, Int32Array, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use landfall_core::error::Result;

use super::Writer;
use super::codec::Compression;

/// Hive knows an ACID file by these names.
pub const EVENT_COLUMNS: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
pub const OPERATION_INSERT: i32 = 0;
pub const OPERATION_DELETE: i32 = 2;
/// Each stripe's last row. Hive trusts it: a wrong one loses rows or brings deleted ones back.
pub const KEY_INDEX: &str = "hive.acid.key.index";
/// How many deletes are encoded at a time. Each has a whole row of nulls.
const DELETES_PER_STEP: usize = 4096;
/// Version 1 of Hive's `BucketCodec`. The bucket follows in bits 27 to 16, and the statement is 0.
const BUCKET_CODEC: i32 = 1 << 29;

/// What a row is known by in its partition. Every file's rows are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId {
    pub write_id: i64,
    /// Encoded.
    pub bucket: i32,
    pub row: i64,
}

impl RowId {
    /// The number in the name of the row's file, and of any that deletes it.
    pub fn bucket_number(self) -> u16 {
        (if self.bucket < BUCKET_CODEC { self.bucket } else { self.bucket >> 16 & 0xfff }) as u16
    }
}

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
        let writer = Writer::new(&Schema::new(event_fields(members(row))), compression, stripe_bytes)?;
        Ok(Self { writer, write_id, bucket, rows: 0 })
    }

    /// Columns match the schema by position and type; their names do not count.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.writer.write_struct(&inserts(rows.clone().into(), self.write_id, self.bucket, self.rows)?)?;
        self.rows += rows.num_rows() as i64;
        Ok(())
    }

    /// The stripes finished since the last call, to be appended to the file.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        self.writer.take_bytes()
    }

    /// The rest of the file.
    pub fn finish(self) -> Result<Vec<u8>> {
        let Self { writer, write_id, bucket, rows } = self;
        Ok(finish(writer, |row| RowId { write_id, bucket, row: row as i64 }, &format!("{rows},0,0")))
    }
}

/// One bucket's whole file in the delete delta of `write_id`. The ids ascend.
pub fn delete_file(
    row: &SchemaRef,
    write_id: i64,
    ids: &[RowId],
    compression: Compression,
    stripe_bytes: usize,
) -> Result<Vec<u8>> {
    let nulls = StructArray::new_null(members(row), ids.len().min(DELETES_PER_STEP));
    let deletes = |ids: &[RowId]| {
        let original: [ArrayRef; 3] = [
            Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| id.write_id))),
            Arc::new(Int32Array::from_iter_values(ids.iter().map(|id| id.bucket))),
            Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| id.row))),
        ];
        events(OPERATION_DELETE, original, write_id, nulls.slice(0, ids.len()))
    };
    let mut writer = Writer::new(&Schema::new(event_fields(members(row))), compression, stripe_bytes)?;
    ids.chunks(DELETES_PER_STEP).try_for_each(|ids| writer.write_struct(&deletes(ids)?))?;
    Ok(finish(writer, |row| ids[row as usize], &format!("0,0,{}", ids.len())))
}

fn members(row: &SchemaRef) -> Fields {
    let lower_case = |field: &Field| field.clone().with_name(field.name().to_lowercase()).with_nullable(true);
    row.fields().iter().map(|field| lower_case(field)).collect()
}

/// `counts` are those of the inserts, the updates and the deletes.
fn finish(mut writer: Writer, id_of: impl Fn(u64) -> RowId, counts: &str) -> Vec<u8> {
    writer.end_stripe();
    let (mut key_index, mut rows) = (String::new(), 0);
    for stripe in &writer.stripes {
        rows += stripe.number_of_rows();
        let RowId { write_id, bucket, row } = id_of(rows - 1);
        key_index += &format!("{write_id},{bucket},{row};");
    }
    writer.finish(&[(KEY_INDEX, &key_index), ("hive.acid.stats", counts), ("hive.acid.version", "2")])
}

fn inserts(rows: StructArray, write_id: i64, bucket: i32, first_row_id: i64) -> Result<StructArray> {
    let count = rows.len();
    let ids: [ArrayRef; 3] = [
        Arc::new(Int64Array::from_value(write_id, count)),
        Arc::new(Int32Array::from_value(bucket, count)),
        Arc::new(Int64Array::from_iter_values(first_row_id..first_row_id + count as i64)),
    ];
    events(OPERATION_INSERT, ids, write_id, rows)
}

/// Wraps each row in an event. `ids` are the three parts of each [`RowId`].
fn events(operation: i32, ids: [ArrayRef; 3], write_id: i64, rows: StructArray) -> Result<StructArray> {
    let ([original, bucket, row_id], count) = (ids, rows.len());
    let (fields, operations) =
        (event_fields(rows.fields().clone()), Arc::new(Int32Array::from_value(operation, count)));
    let columns: [ArrayRef; 6] =
        [operations, original, bucket, row_id, Arc::new(Int64Array::from_value(write_id, count)), Arc::new(rows)];
    Ok(StructArray::try_new(fields, columns.into(), None)?)
}

fn event_fields(members: Fields) -> Fields {
    use DataType::{Int32, Int64, Struct};
    static NUMBERS: LazyLock<Vec<FieldRef>> = LazyLock::new(|| {
        let typed = EVENT_COLUMNS.into_iter().zip([Int32, Int64, Int32, Int64, Int64]);
        typed.map(|(name, data_type)| Field::new(name, data_type, false).into()).collect()
    });
    let [.., row] = EVENT_COLUMNS;
    NUMBERS.iter().cloned().chain([Field::new(row, Struct(members), true).into()]).collect()
}
