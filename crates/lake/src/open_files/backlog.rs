//! Rows that wait in memory, unsorted, for files that have no upload under way.
//!
//! A batch may hold only a row or two for each of hundreds of files. Those are gathered once many
//! batches have come, so that neither an encoder nor the store is troubled for a handful.

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use landfall_core::error::Result;
use landfall_core::record::Rows;

/// How many rows are gathered at a time.
const CHUNK: usize = 4096;

#[derive(Default)]
pub struct Backlog {
    batches: Vec<RecordBatch>,
    bytes: usize,
}

/// A batch of the backlog, and a row in it.
#[derive(Clone, Copy)]
pub struct Ticket(u32, u32);

impl Backlog {
    /// Returns a ticket for each row.
    pub fn push(&mut self, rows: RecordBatch) -> impl Iterator<Item = Ticket> + use<> {
        let (batch, count) = (self.batches.len() as u32, rows.num_rows());
        self.bytes += rows.get_array_memory_size() + count * size_of::<Ticket>();
        self.batches.push(rows);
        (0..count as u32).map(move |row| Ticket(batch, row))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The rows of `tickets`, which ascend.
    pub fn gather<'a>(&'a self, tickets: &'a [Ticket]) -> impl Iterator<Item = Result<Rows>> + 'a {
        tickets.chunks(CHUNK).map(|tickets| {
            let (mut batches, mut places) = (Vec::new(), Vec::with_capacity(tickets.len()));
            for run in tickets.chunk_by(|left, right| left.0 == right.0) {
                places.extend(run.iter().map(|ticket| (batches.len(), ticket.1 as usize)));
                batches.push(&self.batches[run[0].0 as usize]);
            }
            Ok(Rows::loose(interleave_record_batch(&batches, &places)?))
        })
    }
}
