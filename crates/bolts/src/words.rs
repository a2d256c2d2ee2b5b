//! Finds the words of a whole column at once, as a bit for each byte.

use arrow::array::{Array, BinaryArray, Int32Array, StringArray};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use landfall_core::error::Result;
use landfall_core::record::known_utf8;
use multiversion::multiversion;

/// A word of up to this many bytes is copied as a whole block, which needs no call and no loop.
const BLOCK: usize = 16;

pub struct Words<'a> {
    texts: &'a StringArray,
    /// From the start of the first text, which in a slice is not that of the column.
    bytes: &'a [u8],
    /// Mark the first byte of each word.
    firsts: Vec<u64>,
    /// Mark the bytes that no word runs on into: white space, the first of each text, and those beyond the end.
    stops: Vec<u64>,
}

impl<'a> Words<'a> {
    pub fn of(texts: &'a StringArray) -> Self {
        let offsets = texts.value_offsets();
        let (base, end) = (offsets[0] as usize, offsets[texts.len()] as usize);
        let bytes = &texts.value_data()[base..end];
        let spaces = spaces(bytes);
        let mut stops = spaces.clone();
        offsets.iter().map(|&offset| offset as usize - base).for_each(|at| stops[at / 64] |= 1 << (at % 64));
        let mut before = 0;
        let firsts = spaces.iter().zip(&stops).map(|(&own, &stops)| {
            let follows_space = own << 1 | std::mem::replace(&mut before, own) >> 63;
            !own & (follows_space | stops)
        });
        Self { texts, bytes, firsts: firsts.collect(), stops }
    }

    pub fn counts(&self) -> Int32Array {
        Int32Array::new(count_between(&self.firsts, self.texts.value_offsets()).into(), self.texts.nulls().cloned())
    }

    /// How many words each text has, and all of them.
    pub fn cut(&self) -> Result<(Vec<usize>, StringArray)> {
        let counts = self.counts();
        let mut words = gather(self, counts.values().iter().sum::<i32>() as usize);
        if let Some(nulls) = counts.nulls() {
            // A null may hide bytes.
            let each =
                nulls.iter().zip(counts.values()).flat_map(|(is_text, &n)| std::iter::repeat_n(is_text, n as usize));
            let shown = arrow::compute::filter(&words, &BooleanBuffer::from_iter(each).into())?;
            words = shown.to_data().into();
        }
        Ok((counts.iter().map(|count| count.unwrap_or(0) as usize).collect(), known_utf8(words)?))
    }

    /// Marks the byte after each word, so it has one bit for each of `firsts`.
    fn ends(&self) -> Vec<u64> {
        let mut before = 0;
        let ends = self.firsts.iter().zip(&self.stops).map(|(&firsts, &stops)| {
            let letters = firsts | !stops;
            stops & (letters << 1 | std::mem::replace(&mut before, letters) >> 63)
        });
        ends.collect()
    }
}

/// How many bits are set from each offset to the next. The first bit is that of the first offset.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn count_between(bits: &[u64], offsets: &[i32]) -> Vec<i32> {
    let (mut earlier, mut total) = (vec![0; bits.len()], 0);
    for (earlier, bits) in earlier.iter_mut().zip(bits) {
        (*earlier, total) = (total, total + bits.count_ones());
    }
    let (mut counts, mut passed) = (vec![0; offsets.len() - 1], 0);
    for (count, &end) in counts.iter_mut().zip(&offsets[1..]) {
        let at = (end - offsets[0]) as usize;
        let next = earlier[at / 64] + (bits[at / 64] & !(u64::MAX << (at % 64))).count_ones();
        (*count, passed) = ((next - passed) as i32, next);
    }
    counts
}

/// All `count` words, end to end.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn gather(words: &Words<'_>, count: usize) -> BinaryArray {
    let (bytes, mut values, mut filled) = (words.bytes, vec![0; words.bytes.len() + BLOCK], 0);
    // Each is at first where its word starts in `bytes`.
    let mut offsets = places(&words.firsts, count);
    for (offset, end) in offsets.iter_mut().zip(places(&words.ends(), count)) {
        let (start, length, at) = (*offset as u32 as usize, (end - *offset) as u32, filled as usize);
        match bytes.get(start..start + BLOCK) {
            Some(block) if length as usize <= BLOCK => values[at..at + BLOCK].copy_from_slice(block),
            _ => copy_long(&bytes[start..][..length as usize], &mut values[at..]),
        }
        (*offset, filled) = (filled as i32, filled + length);
    }
    offsets.push(filled as i32);
    values.truncate(filled as usize);
    debug_assert!(offsets.is_sorted());
    // SAFETY: the offsets ascend, since each word has one end, after its start. Together they are no longer than the column.
    BinaryArray::new(unsafe { OffsetBuffer::new_unchecked(offsets.into()) }, values.into(), None)
}

/// The place of each bit that is set, of which there are `count`. They are written in runs that may go too far, since a
/// loop over each would guess wrong at every end.
#[inline(always)]
fn places(bits: &[u64], count: usize) -> Vec<i32> {
    const RUN: usize = 14;
    let (mut places, mut found) = (vec![0; count + RUN], 0);
    for (base, &bits) in (0_u32..).step_by(64).zip(bits) {
        let (mut rest, mut at) = (bits, found);
        loop {
            for place in &mut places[at..at + RUN] {
                (*place, rest) = ((base + rest.trailing_zeros()) as i32, rest & rest.wrapping_sub(1));
            }
            at += RUN;
            if rest == 0 {
                break;
            }
        }
        found += bits.count_ones() as usize;
    }
    places.truncate(count);
    places
}

/// Out of line, or LLVM may join it with the copy of a block into one call.
#[inline(never)]
fn copy_long(word: &[u8], room: &mut [u8]) {
    room[..word.len()].copy_from_slice(word);
}

/// Java's `\s`, which unlike Rust's ASCII whitespace takes in the vertical tab.
pub fn is_space(byte: u8) -> bool {
    (byte == b' ') | (byte.wrapping_sub(b'\t') <= b'\r' - b'\t')
}

/// A bit for each byte that is white space, and for each beyond the end.
fn spaces(bytes: &[u8]) -> Vec<u64> {
    let (blocks, rest) = bytes.as_chunks::<64>();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        let halves = unsafe { spaces_with_avx2([blocks.as_flattened(), &last]) };
        return halves.as_chunks().0.iter().map(|&[low, high]| u64::from(low) | u64::from(high) << 32).collect();
    }
    blocks.iter().chain([&last]).map(spaces_in).collect()
}

fn spaces_in(block: &[u8; 64]) -> u64 {
    let flags = block.map(|byte| u8::from(is_space(byte)));
    // The product gathers the lowest bits of eight bytes in its highest byte.
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}

/// For each 32 bytes. If it joined the pairs too, LLVM would take them apart bit by bit.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn spaces_with_avx2(parts: [&[u8]; 2]) -> Vec<u32> {
    use std::arch::x86_64::*;
    let mut halves = Vec::with_capacity((parts[0].len() + parts[1].len()) / 32);
    for part in parts {
        for half in part.as_chunks::<32>().0 {
            // SAFETY: it reads 32 bytes, in any alignment.
            let bytes = unsafe { _mm256_loadu_si256(half.as_ptr().cast()) };
            let from_tab = _mm256_sub_epi8(bytes, _mm256_set1_epi8(b'\t' as i8));
            let capped = _mm256_min_epu8(from_tab, _mm256_set1_epi8((b'\r' - b'\t') as i8));
            let is_blank = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b' ' as i8));
            halves.push(_mm256_movemask_epi8(_mm256_or_si256(_mm256_cmpeq_epi8(capped, from_tab), is_blank)) as u32);
        }
    }
    halves
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, BooleanArray};

    use super::*;

    #[test]
    fn finds_what_splitting_each_text_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let long = "x".repeat(150);
        let dense = "a ".repeat(40);
        let pieces =
            [&long, &dense, " ", "\t", "\u{b}", "\r\n", "a", "é", "\u{a0}", "\u{8}", "\u{e}", "seventeen-letters"];
        for _ in 0..500 {
            let mut text =
                |_| (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let texts = StringArray::from_iter_values((0..9).map(&mut text));
            let hidden = BooleanArray::from_iter((0..9).map(|_| Some(random.u8(..12) == 0)));
            let texts = arrow::compute::nullif(&texts, &hidden).unwrap().slice(random.usize(..4), random.usize(..6));
            let texts = texts.as_string::<i32>();
            let words =
                |text| str::split(text, |c| u8::try_from(c).is_ok_and(is_space)).filter(|word| !word.is_empty());
            let counts = Int32Array::from_iter(texts.iter().map(|text| Some(words(text?).count() as i32)));
            assert_eq!(Words::of(texts).counts(), counts);
            let all = StringArray::from_iter_values(Vec::from_iter(texts.iter().flatten().flat_map(words)));
            let counts = Vec::from_iter(counts.iter().map(|count| count.unwrap_or(0) as usize));
            assert_eq!(Words::of(texts).cut().unwrap(), (counts, all));
        }
    }

    #[test]
    fn every_processor_sees_the_same_spaces() {
        let bytes = Vec::from_iter(0..=u8::MAX);
        assert_eq!(spaces(&bytes)[..4], Vec::from_iter(bytes.as_chunks().0.iter().map(spaces_in)));
        assert_eq!(spaces(&bytes)[..2], [1 << b' ' | 0b11111 << b'\t', 0]);
    }
}
