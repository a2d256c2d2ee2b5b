//! What ORC and Parquet files share: when a stripe or row group ends, and how large the file will be.

use arrow::array::RecordBatch;
use landfall_core::error::Result;
use landfall_core::record::Rows;

use super::{FileEncoder, Room};

/// A stripe ends when it takes this much memory. Ending and sending it takes up to twice as much again, in each worker.
pub const STRIPE_BYTES: usize = 32 << 20;
/// About what a writer remembers of each column of a finished stripe.
const FOOTER_BYTES: usize = 1 << 10;

/// A writer that holds a stripe of rows in memory.
pub trait Stripes {
    fn write(&mut self, rows: &RecordBatch) -> Result<()>;

    /// The memory that the open stripe takes.
    fn held(&self) -> usize;

    /// Roughly what the open stripe will take in the file.
    fn estimate(&self) -> usize;

    /// Ends the open stripe, if there is one, and returns the file's bytes since the last call.
    fn end_stripe(&mut self) -> Result<Vec<u8>>;

    fn finish(self) -> Result<Vec<u8>>;
}

pub struct Columnar<S> {
    stripes: S,
    stripe_bytes: usize,
    output: Vec<u8>,
    /// The length of the finished stripes, and what it was estimated to be. Their ratio corrects the next estimate.
    length: u64,
    estimated: u64,
    /// What the open stripe will add to the footer, and what the finished ones have.
    open_footer: usize,
    footer: usize,
}

impl<S: Stripes> Columnar<S> {
    pub fn new(stripes: S, stripe_bytes: usize) -> Self {
        Self { stripes, stripe_bytes, output: Vec::new(), length: 0, estimated: 0, open_footer: 0, footer: 0 }
    }
}

impl<S: Stripes> FileEncoder for Columnar<S> {
    fn write(&mut self, rows: &Rows, room: Room) -> Result<usize> {
        let (limit, mut taken) = (self.size().saturating_add(room.bytes), 0);
        let row_bytes = (rows.columns.get_array_memory_size() / rows.len().max(1)).max(1) as u64;
        while taken < rows.len() {
            let fitting = (limit.saturating_sub(self.size()) / row_bytes).min(room.records - taken as u64);
            let end = rows.end_of_record(taken + fitting.clamp(1, (rows.len() - taken) as u64) as usize - 1);
            self.stripes.write(&rows.slice(taken..end).columns)?;
            if self.open_footer == 0 {
                self.open_footer = rows.columns.schema_ref().flattened_fields().len() * FOOTER_BYTES;
            }
            taken = end;
            // An estimate that was never checked may be several times too high, and must not end the file.
            if self.stripes.held() >= self.stripe_bytes || (self.size() >= limit && self.estimated < limit / 8) {
                self.flush()?;
            }
            if taken as u64 >= room.records || self.size() >= limit {
                break;
            }
        }
        Ok(taken)
    }

    fn size(&self) -> u64 {
        let ratio = if self.estimated == 0 { 1.0 } else { self.length as f64 / self.estimated as f64 };
        self.length + (self.stripes.estimate() as f64 * ratio) as u64
    }

    fn held(&self) -> usize {
        self.stripes.held() + self.output.len()
    }

    fn footer(&self) -> usize {
        self.footer
    }

    fn flush(&mut self) -> Result<()> {
        self.footer += std::mem::take(&mut self.open_footer);
        self.estimated += self.stripes.estimate() as u64;
        let stripe = self.stripes.end_stripe()?;
        self.length += stripe.len() as u64;
        if self.output.is_empty() {
            self.output = stripe
        } else {
            self.output.extend(stripe)
        }
        Ok(())
    }

    fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        let rest = self.stripes.finish()?;
        Ok(if self.output.is_empty() { rest } else { [self.output, rest].concat() })
    }
}
