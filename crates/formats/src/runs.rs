//! How far a run of like bytes goes, tested many at a time. A loop over each would guess wrong at every end.

/// How many digits `bytes` start with.
#[inline(always)]
pub fn digits(bytes: &[u8]) -> usize {
    run(bytes, blocks::other_than_digits, |byte| byte.is_ascii_digit())
}

/// How many bytes come before a quote, a backslash or a control character.
#[inline(always)]
pub fn plain_text(bytes: &[u8]) -> usize {
    // Two blocks hold most texts.
    let (pairs, tail) = bytes.as_chunks::<32>();
    for (index, pair) in pairs.iter().enumerate() {
        let [low, high] = [0, 1].map(|half| u32::from(blocks::other_than_plain(&pair.as_chunks().0[half])));
        if let bits @ 1.. = low | high << 16 {
            return 32 * index + bits.trailing_zeros() as usize;
        }
    }
    32 * pairs.len() + run(tail, blocks::other_than_plain, is_plain)
}

/// How many bytes both start with.
#[inline(always)]
pub fn equal(one: &[u8; 16], other: &[u8; 16]) -> usize {
    blocks::differences(one, other).trailing_zeros() as usize
}

fn is_plain(byte: u8) -> bool {
    byte != b'"' && byte != b'\\' && byte >= b' '
}

#[inline(always)]
fn run(bytes: &[u8], others: impl Fn(&[u8; 16]) -> u16, belongs: impl Fn(u8) -> bool) -> usize {
    let (blocks, tail) = bytes.as_chunks();
    for (index, block) in blocks.iter().enumerate() {
        if let bits @ 1.. = others(block) {
            return 16 * index + bits.trailing_zeros() as usize;
        }
    }
    16 * blocks.len() + tail.iter().take_while(|&&byte| belongs(byte)).count()
}

/// A bit for each byte that ends a run.
#[cfg(target_arch = "x86_64")]
mod blocks {
    use std::arch::x86_64::*;

    #[inline(always)]
    pub fn other_than_digits(block: &[u8; 16]) -> u16 {
        // SAFETY: every x86-64 processor has SSE2, and it reads 16 bytes, in any alignment.
        unsafe {
            let values = _mm_sub_epi8(_mm_loadu_si128(block.as_ptr().cast()), _mm_set1_epi8(b'0' as i8));
            !_mm_movemask_epi8(_mm_cmpeq_epi8(_mm_min_epu8(values, _mm_set1_epi8(9)), values)) as u16
        }
    }

    #[inline(always)]
    pub fn other_than_plain(block: &[u8; 16]) -> u16 {
        // SAFETY: as above.
        unsafe {
            let bytes = _mm_loadu_si128(block.as_ptr().cast());
            let [quotes, backslashes] = [b'"', b'\\'].map(|byte| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8)));
            let controls = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), controls)) as u16
        }
    }

    #[inline(always)]
    pub fn differences(one: &[u8; 16], other: &[u8; 16]) -> u16 {
        // SAFETY: as above.
        unsafe {
            let (one, other) = (_mm_loadu_si128(one.as_ptr().cast()), _mm_loadu_si128(other.as_ptr().cast()));
            !_mm_movemask_epi8(_mm_cmpeq_epi8(one, other)) as u16
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod blocks {
    pub fn other_than_digits(block: &[u8; 16]) -> u16 {
        block.iter().rev().fold(0, |bits, byte| bits << 1 | u16::from(!byte.is_ascii_digit()))
    }

    pub fn other_than_plain(block: &[u8; 16]) -> u16 {
        block.iter().rev().fold(0, |bits, &byte| bits << 1 | u16::from(!super::is_plain(byte)))
    }

    pub fn differences(one: &[u8; 16], other: &[u8; 16]) -> u16 {
        one.iter().zip(other).rev().fold(0, |bits, (one, other)| bits << 1 | u16::from(one != other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_in_any_place_is_judged_as_it_would_be_alone() {
        for (place, byte) in (0..90).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut bytes = [b'7'; 90];
            bytes[place] = byte;
            assert_eq!(digits(&bytes), if byte.is_ascii_digit() { 90 } else { place });
            assert_eq!(plain_text(&bytes), if is_plain(byte) { 90 } else { place });
            assert_eq!(equal(bytes.first_chunk().unwrap(), &[b'7'; 16]), if byte == b'7' { 16 } else { place.min(16) });
        }
    }
}
