//! A short value together with what follows it in its batch. Such a block is copied or tested whole, which takes no call,
//! and no branch on the value's length that could not be predicted.

const MOST: usize = 64;

#[derive(Clone, Copy)]
pub struct Block<'a, const SIZE: usize = MOST> {
    bytes: &'a [u8; SIZE],
    /// Of the value that they start with.
    length: usize,
}

impl<'a, const SIZE: usize> Block<'a, SIZE> {
    /// `None` unless `value` is short, and is a part of `batch` that is not near its end.
    #[inline(always)]
    pub fn of(value: &[u8], batch: &'a [u8]) -> Option<Self> {
        let start = value.as_ptr().addr().wrapping_sub(batch.as_ptr().addr());
        let bytes = batch.get(start..)?.first_chunk()?;
        (value.len() <= SIZE).then_some(Self { bytes, length: value.len() })
    }

    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        static HIGH_BITS: [[u8; MOST]; 2] = [[0x80; MOST], [0; MOST]];
        let masks = &HIGH_BITS.as_flattened()[MOST - self.length..][..SIZE];
        self.bytes.iter().zip(masks).fold(0, |all, (byte, mask)| all | byte & mask) == 0
    }

    /// Appends `value`: as a block if it has one, and else in the usual way.
    #[inline(always)]
    pub fn append(value: &[u8], batch: &'a [u8], output: &mut Vec<u8>) {
        let Some(block) = Self::of(value, batch) else { return output.extend_from_slice(value) };
        let end = output.len() + block.length;
        append_sized(block.bytes, output);
        output.truncate(end);
    }
}

/// For bytes whose length the compiler knows. In a large function, `extend_from_slice` stays a call that does not know it.
#[inline(always)]
pub fn append_sized(bytes: &[u8], output: &mut Vec<u8>) {
    if output.capacity() - output.len() < bytes.len() {
        output.reserve(bytes.len());
    }
    // SAFETY: there is room, the two cannot overlap, and the new length covers only what has been written.
    unsafe {
        output.as_mut_ptr().add(output.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        output.set_len(output.len() + bytes.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_counts() {
        let mut batch = vec![b'a'; 300];
        batch[100] = 0xc3;
        for value in (0..=batch.len()).flat_map(|end| (0..=end).map(move |start| start..end)) {
            let block = <Block>::of(&batch[value.clone()], &batch);
            assert_eq!(block.is_some(), value.len() <= MOST && value.start + MOST <= batch.len());
            assert!(block.is_none_or(|block| block.is_ascii() != value.contains(&100)));
            let mut output = vec![7];
            <Block>::append(&batch[value.clone()], &batch, &mut output);
            assert_eq!(output[1..], batch[value]);
        }
        assert!(<Block>::of(&batch[..5], &batch[1..]).is_none());
        assert!(<Block>::of(&batch.clone()[..5], &batch).is_none());
    }
}
