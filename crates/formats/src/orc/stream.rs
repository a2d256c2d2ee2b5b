//! One stream of a column in one stripe: encoded and compressed as it fills, with the places where row groups start.

use arrow::array::BooleanBufferBuilder;
use orc_rust::proto::stream::Kind;

use super::codec::{CHUNK_BYTES, Compression};
use super::rle::{self, MAX_INTEGERS, Sign};

/// What a stream holds, which says which of its fields is filled.
#[derive(Clone, Copy)]
pub enum Form {
    /// `bytes`, as they are.
    Plain,
    /// `bits`, in runs of bytes.
    Bits,
    /// `integers`, in runs of bytes.
    Tiny,
    /// `integers`, in version 2 of their encoding.
    Integers(Sign),
}

pub struct Stream {
    pub kind: Kind,
    form: Form,
    compression: Compression,
    pub bits: BooleanBufferBuilder,
    pub integers: Vec<i64>,
    pub bytes: Vec<u8>,
    compressed: Vec<u8>,
    /// The length of what went into `compressed`.
    settled: usize,
    /// For each row group, the numbers by which a reader seeks to its start.
    pub positions: Vec<Vec<u64>>,
}

impl Stream {
    pub fn new(kind: Kind, form: Form, compression: Compression) -> Self {
        let (bits, integers, positions) = (BooleanBufferBuilder::new(0), Vec::new(), Vec::new());
        Self {
            kind,
            form,
            compression,
            bits,
            integers,
            bytes: Vec::new(),
            compressed: Vec::new(),
            settled: 0,
            positions,
        }
    }

    /// Works off what has piled up. The rest waits, so that small batches still make long runs and whole chunks.
    pub fn settle(&mut self) {
        if let Form::Integers(sign) = self.form {
            let whole = self.integers.len() - self.integers.len() % MAX_INTEGERS;
            rle::write_integers(&self.integers[..whole], sign, &mut self.bytes);
            self.integers.drain(..whole);
        }
        let whole = self.bytes.len() - self.bytes.len() % CHUNK_BYTES;
        if whole > 0 {
            // In larger steps than a vector's own, since each copies it to fresh pages. Room that stays unused touches none.
            if self.compressed.capacity() - self.compressed.len() < whole {
                self.compressed.reserve_exact(3 * self.compressed.len() + whole);
            }
            self.compression.compress(&self.bytes[..whole], &mut self.compressed);
            self.settled += whole;
            self.bytes.drain(..whole);
            self.bytes.shrink_to(2 * CHUNK_BYTES);
        }
    }

    /// A group starts a new run, so no reader has to skip into one; only into a byte of bits.
    pub fn start_group(&mut self) {
        self.end_runs();
        self.settle();
        let mut position = vec![self.compressed.len() as u64];
        match self.compression {
            Compression::None => position[0] += self.bytes.len() as u64,
            _ => position.push(self.bytes.len() as u64),
        }
        match self.form {
            Form::Plain => {}
            Form::Bits => position.extend([0, self.bits.len() as u64]),
            Form::Tiny | Form::Integers(_) => position.push(0),
        }
        self.positions.push(position);
    }

    /// Leaves only the bits that do not fill a byte.
    fn end_runs(&mut self) {
        match self.form {
            Form::Plain => {}
            Form::Bits => {
                let bits = self.bits.finish();
                let (whole, rest) = (bits.len() / 8, bits.len() % 8);
                // ORC counts bits from the top of a byte, and Arrow from the bottom.
                let bytes = Vec::from_iter(bits.values()[..whole].iter().map(|byte| byte.reverse_bits()));
                rle::write_bytes(&bytes, &mut self.bytes);
                self.bits.append_buffer(&bits.slice(8 * whole, rest));
            }
            Form::Tiny => {
                rle::write_bytes(&Vec::from_iter(self.integers.iter().map(|&value| value as u8)), &mut self.bytes);
            }
            Form::Integers(sign) => rle::write_integers(&self.integers, sign, &mut self.bytes),
        }
        self.integers.clear();
    }

    pub fn held(&self) -> usize {
        self.bits.capacity() / 8 + 8 * self.integers.capacity() + self.bytes.capacity() + self.compressed.len()
    }

    /// Roughly its length in the file. All bytes count alike, so that one ratio corrects it however many are compressed yet.
    pub fn estimate(&self) -> usize {
        let length = self.settled + self.integers.len() + self.bytes.len();
        if self.compression == Compression::None { length } else { length / 2 }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bits.append_n(self.bits.len().next_multiple_of(8) - self.bits.len(), false);
        self.end_runs();
        self.compression.compress(&self.bytes, &mut self.compressed);
        self.compressed
    }
}
