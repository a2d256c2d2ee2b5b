//! Byte strings that carry their start as a number, which settles most comparisons without a call or a loop.

use arrow::array::{Array, GenericByteArray};
use arrow::datatypes::ByteArrayType;

/// Sorts as its bytes do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Headed<'a> {
    /// The first `HEAD` bytes, big-endian and padded with zeros.
    pub head: u128,
    pub bytes: &'a [u8],
}

impl<'a> Headed<'a> {
    const HEAD: usize = 16;

    /// By length: the bits of a head that are not padding.
    const MASKS: [u128; Headed::HEAD + 1] = {
        let (mut masks, mut length) = ([0; _], 1);
        while length <= Self::HEAD {
            masks[length] = u128::MAX << (8 * (Self::HEAD - length));
            length += 1;
        }
        masks
    };

    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::prefix(bytes, bytes.len())
    }

    /// The first `length` bytes of `buffer`. Reading on beyond them spares a branch on the length.
    #[inline(always)]
    fn prefix(buffer: &'a [u8], length: usize) -> Self {
        let block = buffer.first_chunk().copied().unwrap_or_else(|| padded(buffer));
        Self { head: u128::from_be_bytes(block) & Self::MASKS[length.min(Self::HEAD)], bytes: &buffer[..length] }
    }
}

/// A column of byte strings. Unlike an iterator's steps, its calls are sure to be inlined.
pub trait ByteStrings {
    fn count(&self) -> usize;

    /// A null is not told from what it hides.
    fn headed(&self, index: usize) -> Headed<'_>;
}

impl<T: ByteArrayType<Offset = i32>> ByteStrings for GenericByteArray<T> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn headed(&self, index: usize) -> Headed<'_> {
        let (start, end) = (self.value_offsets()[index], self.value_offsets()[index + 1]);
        Headed::prefix(&self.value_data()[start as usize..], (end - start) as usize)
    }
}

/// Values of `width` bytes each that lie end to end.
pub struct FixedWidth<'a> {
    pub bytes: &'a [u8],
    pub width: usize,
}

impl ByteStrings for FixedWidth<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.bytes.len() / self.width
    }

    #[inline(always)]
    fn headed(&self, index: usize) -> Headed<'_> {
        Headed::prefix(&self.bytes[index * self.width..], self.width)
    }
}

#[cold]
fn padded(short: &[u8]) -> [u8; Headed::HEAD] {
    let mut block = [0; _];
    block[..short.len()].copy_from_slice(short);
    block
}

#[cfg(test)]
mod tests {
    use arrow::array::BinaryArray;

    use super::*;

    #[test]
    fn compares_as_its_bytes_do_whatever_follows_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            |_| Vec::from_iter((0..random.usize(..20)).map(|_| [0, 1, 255][random.usize(..40).saturating_sub(37)]));
        let texts = BinaryArray::from_iter_values((0..300).map(&mut text)).slice(1, 299);
        let all = || (0..texts.count()).map(|index| texts.headed(index));
        assert!(all().eq(texts.iter().flatten().map(Headed::new)));
        for (a, b) in all().flat_map(|a| all().map(move |b| (a, b))) {
            assert_eq!(a.cmp(&b), a.bytes.cmp(b.bytes));
        }
    }
}
