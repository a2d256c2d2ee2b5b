//! ORC files, through our own writer.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use landfall_core::error::Result;
use landfall_core::record::{Account, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

use super::columnar::Stripes;
use super::screen::screen_times;
use crate::orc::{Compression, Writer, reads_late};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Orc {
    /// The codec of the file's streams.
    compression: Compression,
}

impl From<Compression> for Orc {
    fn from(compression: Compression) -> Self {
        Self { compression }
    }
}

impl Orc {
    pub fn writer(&self, schema: &Schema) -> Result<Writer> {
        Writer::new(schema, self.compression, usize::MAX)
    }
}

/// Rejects the rows that no ORC file can hold.
pub fn screen(rows: Rows, account: &mut Account) -> Result<Rows> {
    let fault = "in the last 999 ms of 1969, which ORC's readers take for a second later; cut it with \
                 date_trunc('second', ...), or make it NULL";
    screen_times(rows, account, reads_late, fault)
}

impl Stripes for Writer {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.write(rows)
    }

    fn held(&self) -> usize {
        self.held()
    }

    fn estimate(&self) -> usize {
        self.estimate()
    }

    fn end_stripe(&mut self) -> Result<Vec<u8>> {
        self.end_stripe();
        Ok(self.take_bytes())
    }

    fn finish(self) -> Result<Vec<u8>> {
        Ok(self.finish(&[]))
    }
}
