//! The bucket files of Hive's full-ACID tables, as one more kind of file.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use landfall_core::error::Result;

use super::FileEncoder;
use super::columnar::{Columnar, Stripes};
use crate::orc::{AcidWriter, Compression};

/// Deltas are small and soon compacted, so larger stripes would only take memory.
pub const ACID_STRIPE_BYTES: usize = 8 << 20;

/// `row` has the table's columns in the table's order, without the partition keys.
pub fn acid_encoder(
    row: &SchemaRef,
    write_id: i64,
    bucket: u16,
    compression: Compression,
) -> Result<Box<dyn FileEncoder>> {
    let writer = AcidWriter::new(row, write_id, bucket, compression, usize::MAX)?;
    Ok(Box::new(Columnar::new(writer, ACID_STRIPE_BYTES)))
}

impl Stripes for AcidWriter {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.write(rows)
    }

    fn held(&self) -> usize {
        self.writer.held()
    }

    fn estimate(&self) -> usize {
        self.writer.estimate()
    }

    fn end_stripe(&mut self) -> Result<Vec<u8>> {
        Stripes::end_stripe(&mut self.writer)
    }

    fn finish(self) -> Result<Vec<u8>> {
        self.finish()
    }
}
