//! Files whose rows follow one another, in blocks that are each compressed alone.
//!
//! So an open file needs no compressor of its own, and is whole at the end of any block, which lets it be synced.

use landfall_core::cpu::prefetch;
use landfall_core::error::Result;
use landfall_core::record::Rows;

use super::{FileEncoder, Room, internal};

const BLOCK_BYTES: usize = 1 << 20;
/// How far beyond its end a block is fetched.
const AHEAD: usize = 1 << 10;

pub trait Layout {
    /// Runs `filling` with an encoder of `rows`, and returns its result.
    fn fill(&self, rows: &Rows, filling: Filling<'_>) -> Result<usize>;

    /// Whether `seal` changes nothing, so that rows need not wait for a block to fill.
    fn is_bare(&self) -> bool;

    /// A block of so many rows, as it stands in the file.
    fn seal(&self, block: Vec<u8>, rows: u64) -> std::io::Result<Vec<u8>>;

    /// What follows the last block.
    fn trailer(&self) -> std::io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

/// Adds whole records to a block, until it has reached `full_length` or has been given `most_rows`.
pub struct Filling<'a> {
    block: &'a mut Vec<u8>,
    rows: &'a Rows,
    full_length: u64,
    most_rows: u64,
}

impl Filling<'_> {
    /// `encode` appends a row and whatever parts it from the next. Returns how many rows it has been given.
    #[inline(always)]
    pub fn run(self, mut encode: impl FnMut(usize, &mut Vec<u8>)) -> usize {
        let (mut row, mut end) = (0, self.rows.len());
        while row < end {
            // A block's memory was last read by the thread that sent it, so it is far from this one's cache.
            prefetch(self.block, self.block.len() + AHEAD);
            prefetch(self.block, self.block.len() + AHEAD + 64);
            encode(row, self.block);
            if self.block.len() as u64 >= self.full_length || row as u64 + 1 >= self.most_rows {
                end = self.rows.end_of_record(row);
            }
            row += 1;
        }
        end
    }
}

pub struct Blocks<L> {
    layout: L,
    block: Vec<u8>,
    block_rows: u64,
    /// If the layout is bare: the length of a row in the last block, which those of the next are likely to have too.
    row_bytes: usize,
    /// The bytes not yet taken, and how many were.
    output: Vec<u8>,
    taken: u64,
}

impl<L: Layout> Blocks<L> {
    pub fn new(layout: L, header: Vec<u8>) -> Self {
        Self { layout, block: Vec::new(), block_rows: 0, row_bytes: 0, output: header, taken: 0 }
    }

    /// Adds whole records until the block has grown by `bytes`, or by `records` rows. Returns how many rows.
    fn fill(&mut self, rows: &Rows, bytes: u64, records: u64) -> Result<usize> {
        let full_length = self.block.len() as u64 + bytes;
        let likely = (self.row_bytes * rows.len().min(records as usize)).min(bytes as usize);
        self.block.reserve(likely + likely / 16);
        let taken =
            self.layout.fill(rows, Filling { block: &mut self.block, rows, full_length, most_rows: records })?;
        self.block_rows += taken as u64;
        Ok(taken)
    }
}

impl<L: Layout> FileEncoder for Blocks<L> {
    fn write(&mut self, rows: &Rows, room: Room) -> Result<usize> {
        let (limit, mut taken) = (self.size().saturating_add(room.bytes), 0);
        loop {
            let bytes = limit.saturating_sub(self.size()).min((BLOCK_BYTES - self.block.len()) as u64);
            taken += self.fill(&rows.slice(taken..rows.len()), bytes, room.records - taken as u64)?;
            // Only compressing the block tells whether the file is full.
            if self.layout.is_bare() || self.block.len() >= BLOCK_BYTES || self.size() >= limit {
                self.flush()?;
            }
            if taken == rows.len() || taken as u64 >= room.records || self.size() >= limit {
                return Ok(taken);
            }
        }
    }

    fn size(&self) -> u64 {
        self.taken + (self.output.len() + self.block.len()) as u64
    }

    fn held(&self) -> usize {
        self.output.capacity() + self.block.capacity()
    }

    fn flush(&mut self) -> Result<()> {
        if self.block_rows > 0 {
            let (block, rows) = (std::mem::take(&mut self.block), std::mem::take(&mut self.block_rows));
            self.row_bytes = if self.layout.is_bare() { block.len().div_ceil(rows as usize) } else { 0 };
            match self.layout.seal(block, rows).map_err(internal)? {
                sealed if self.output.is_empty() => self.output = sealed,
                sealed => self.output.extend(sealed),
            }
        }
        Ok(())
    }

    fn take_bytes(&mut self) -> Vec<u8> {
        self.taken += self.output.len() as u64;
        std::mem::take(&mut self.output)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        self.flush()?;
        self.output.extend(self.layout.trailer().map_err(internal)?);
        Ok(self.output)
    }
}
