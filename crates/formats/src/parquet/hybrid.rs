//! Parquet's hybrid of repeats and packed bits, which holds a page's dictionary ids and marks its nulls.

use landfall_core::varint::write_varint;

/// Values are packed in groups of so many.
const GROUP: usize = 8;
/// Java writes no longer run of packed values.
const MOST_PACKED: usize = 63 * GROUP;
const LEAST_REPEATS: usize = 2 * GROUP;

/// Each value has at most `bits` bits.
pub fn write_hybrid<T: Copy + Eq + Into<u32>>(values: &[T], bits: u32, output: &mut Vec<u8>) {
    let (mut written, mut at) = (0, 0);
    while let Some(next) = values.get(at..at + LEAST_REPEATS) {
        // Without a branch for each value, which could not be predicted.
        if !next.iter().fold(true, |are_equal, &value| are_equal & (value == next[0])) {
            at += GROUP;
            continue;
        }
        let count = values[at..].iter().take_while(|&&value| value == next[0]).count();
        write_packed(&values[written..at], bits, output);
        write_repeats(next[0].into(), count, bits, output);
        (written, at) = (at + count, at + count);
    }
    write_packed(&values[written..], bits, output);
}

pub fn write_repeats(value: u32, count: usize, bits: u32, output: &mut Vec<u8>) {
    write_varint((count as u128) << 1, output);
    output.extend_from_slice(&value.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

/// Zeros fill the last group, so only the end of a page may have a part of one.
fn write_packed<T: Copy + Into<u32>>(values: &[T], bits: u32, output: &mut Vec<u8>) {
    for run in values.chunks(MOST_PACKED) {
        let groups = run.len().div_ceil(GROUP);
        write_varint((groups as u128) << 1 | 1, output);
        let (end, mut word, mut filled) = (output.len() + groups * bits as usize, 0_u64, 0);
        for &value in run {
            (word, filled) = (word | u64::from(value.into()) << filled, filled + bits);
            if filled >= 32 {
                output.extend_from_slice(&(word as u32).to_le_bytes());
                (word, filled) = (word >> 32, filled - 32);
            }
        }
        output.extend_from_slice(&word.to_le_bytes());
        output.resize(end, 0);
    }
}
