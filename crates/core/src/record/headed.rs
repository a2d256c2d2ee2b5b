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
    #[inline]
    fn prefix(buffer: &'a [u8], length: usize) -> Self {
        let block = buffer.first_chunk().copied().unwrap_or_else(|| padded(buffer));
        Self { head: u128::from_be_bytes(block) & Self::MASKS[length.min(Self::HEAD)], bytes: &buffer[..length] }
    }

    /// The values of `width` bytes each that lie end to end in `buffer`.
    pub fn each(buffer: &'a [u8], width: usize) -> impl Iterator<Item = Self> {
        (0..buffer.len() / width).map(move |index| Self::prefix(&buffer[index * width..], width))
    }

    /// Nulls are not told from what they hide.
    pub fn all<T: ByteArrayType<Offset = i32>>(array: &'a GenericByteArray<T>) -> impl Iterator<Item = Self> {
        let (offsets, data) = (array.value_offsets(), array.value_data());
        let spans = offsets[..array.len()].iter().zip(&offsets[1..]);
        spans.map(move |(&start, &end)| Self::prefix(&data[start as usize..], (end - start) as usize))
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
        assert!(Headed::all(&texts).eq(texts.iter().flatten().map(Headed::new)));
        for (a, b) in Headed::all(&texts).flat_map(|a| Headed::all(&texts).map(move |b| (a, b))) {
            assert_eq!(a.cmp(&b), a.bytes.cmp(b.bytes));
        }
    }
}
