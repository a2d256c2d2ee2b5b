//! Byte strings that carry their start as a number, which settles most comparisons without a call or a loop.

use arrow::array::GenericByteArray;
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
        Self::within(bytes, 0, bytes.len())
    }

    /// A null is not told from what it hides.
    #[inline(always)]
    pub fn at<T: ByteArrayType<Offset = i32>>(texts: &'a GenericByteArray<T>, row: usize) -> Self {
        let offsets = texts.value_offsets();
        Self::within(texts.value_data(), offsets[row] as usize, offsets[row + 1] as usize)
    }

    #[inline(always)]
    fn within(buffer: &'a [u8], start: usize, end: usize) -> Self {
        let head = u128::from_be_bytes(block_at(buffer, start)) & Self::MASKS[(end - start).min(Self::HEAD)];
        Self { head, bytes: &buffer[start..end] }
    }
}

/// The bytes from `start` on, padded with zeros. Reading on beyond a short string spares a branch on its length.
#[inline(always)]
pub(super) fn block_at(buffer: &[u8], start: usize) -> [u8; Headed::HEAD] {
    buffer[start..].first_chunk().copied().unwrap_or_else(|| padded(&buffer[start..]))
}

#[cold]
fn padded(short: &[u8]) -> [u8; Headed::HEAD] {
    let mut block = [0; _];
    block[..short.len()].copy_from_slice(short);
    block
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, BinaryArray};

    use super::*;

    #[test]
    fn compares_as_its_bytes_do_whatever_follows_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            |_| Vec::from_iter((0..random.usize(..20)).map(|_| [0, 1, 255][random.usize(..40).saturating_sub(37)]));
        let texts = BinaryArray::from_iter_values((0..300).map(&mut text)).slice(1, 299);
        let all = || (0..texts.len()).map(|row| Headed::at(&texts, row));
        assert!(all().eq(texts.iter().flatten().map(Headed::new)));
        for (a, b) in all().flat_map(|a| all().map(move |b| (a, b))) {
            assert_eq!(a.cmp(&b), a.bytes.cmp(b.bytes));
        }
    }
}
