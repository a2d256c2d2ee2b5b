//! ORC's run-length encodings: one for bytes, and version 2 of the one for integers, in all its four forms.

use landfall_core::varint::write_varint;
use multiversion::multiversion;

const MIN_RUN: usize = 3;
const MAX_BYTE_RUN: usize = 130;
const MAX_BYTE_LITERALS: usize = 128;

pub const MAX_INTEGERS: usize = 512;
const MAX_SHORT_REPEAT: usize = 10;
const DIRECT: u8 = 1;
const PATCHED_BASE: u8 = 2;
const DELTA: u8 = 3;
/// The widths that ORC has a code for, which is their index.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];
/// A base has a sign bit, and a patch shares 64 bits with a gap of up to 8.
const MAX_PATCHED_BITS: u32 = 56;
const MAX_GAP: usize = 255;

#[derive(Clone, Copy)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    fn encode(self, value: i64) -> u64 {
        match self {
            Self::Signed => ((value << 1) ^ (value >> 63)) as u64,
            Self::Unsigned => value as u64,
        }
    }
}

pub fn write_bytes(mut values: &[u8], output: &mut Vec<u8>) {
    let repeats = |values: &[u8]| values.iter().take(MAX_BYTE_RUN).take_while(|&&value| value == values[0]).count();
    while !values.is_empty() {
        let mut count = repeats(values);
        if count >= MIN_RUN {
            output.extend([(count - MIN_RUN) as u8, values[0]]);
        } else {
            let most = values.len().min(MAX_BYTE_LITERALS);
            count = (1..most).find(|&start| repeats(&values[start..]) >= MIN_RUN).unwrap_or(most);
            output.push((count as u8).wrapping_neg());
            output.extend_from_slice(&values[..count]);
        }
        values = &values[count..];
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub fn write_integers(values: &[i64], sign: Sign, output: &mut Vec<u8>) {
    for block in values.chunks(MAX_INTEGERS) {
        // Among narrow values, a short run saves less than its header and that of the next values cost.
        let worthwhile = MIN_RUN + 31 / aligned(widest(block.iter().map(|&value| sign.encode(value)))) as usize;
        let (mut written, mut start) = (0, 0);
        for run in block.chunk_by(|a, b| a == b) {
            if run.len() >= worthwhile {
                write_varying(&block[written..start], sign, output);
                write_repeat(sign.encode(run[0]), run.len(), output);
                written = start + run.len();
            }
            start += run.len();
        }
        write_varying(&block[written..], sign, output);
    }
}

fn write_repeat(value: u64, count: usize, output: &mut Vec<u8>) {
    if count <= MAX_SHORT_REPEAT {
        let bytes = bits(value).div_ceil(8);
        output.push((bytes as u8 - 1) << 3 | (count - MIN_RUN) as u8);
        pack([value], 8 * bytes, output);
    } else {
        write_header(DELTA, 0, count, output);
        write_varint(value.into(), output);
        write_signed_varint(0, output);
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn write_varying(values: &[i64], sign: Sign, output: &mut Vec<u8>) {
    let Some(&first) = values.first() else { return };
    let (least, most) = values.iter().fold((first, first), |(least, most), &value| (least.min(value), most.max(value)));
    let width = aligned(bits(sign.encode(least) | sign.encode(most)));
    if values.len() > MIN_RUN && most.checked_sub(least).is_some() {
        // The first step gives the direction of all.
        if (first < values[1] && values.is_sorted()) || (first > values[1] && values.iter().rev().is_sorted()) {
            return write_delta(values, sign, output);
        }
        if let Some(narrower) = patched_width(values, least, most, width) {
            return write_patched(values, least, narrower, output);
        }
    }
    write_header(DIRECT, code(width), values.len(), output);
    pack(values.iter().map(|&value| sign.encode(value)), width, output);
}

fn write_delta(values: &[i64], sign: Sign, output: &mut Vec<u8>) {
    let first_step = values[1] - values[0];
    let steps = values[1..].windows(2).map(|pair| pair[1].abs_diff(pair[0]));
    let is_fixed = steps.clone().all(|step| step == first_step.unsigned_abs());
    // The code of one bit means a fixed step here.
    let width = if is_fixed { 1 } else { aligned(widest(steps.clone())).max(2) };
    write_header(DELTA, code(width), values.len(), output);
    write_varint(sign.encode(values[0]).into(), output);
    write_signed_varint(first_step.into(), output);
    if !is_fixed {
        pack(steps, width, output);
    }
}

/// A width below `direct` that holds the distance from `least` of 19 values in 20, if that pays.
#[inline(always)]
fn patched_width(values: &[i64], least: i64, most: i64, direct: u32) -> Option<u32> {
    let range = bits(most.abs_diff(least));
    if range.max(bits(least.unsigned_abs())) > MAX_PATCHED_BITS {
        return None;
    }
    let (mut usual, mut outliers) = (range, 0);
    // Most values are spread evenly. This count tells so much sooner than one for each width.
    if range > 2 && values.iter().filter(|&&value| (value - least) >> (range - 2) > 0).count() <= values.len() / 20 {
        let mut counts = [0; 65];
        values.iter().for_each(|value| counts[bits(value.abs_diff(least)) as usize] += 1);
        while outliers + counts[usual as usize] <= values.len() / 20 {
            outliers += counts[usual as usize];
            usual -= 1;
        }
    }
    // Odd widths leave the codec no patterns, so they must save more than a bit.
    let width = if usual + 1 < range { WIDTHS[code(usual) as usize] } else { aligned(range) };
    let patch_bits = if width < range { outliers * (range - width + 8) as usize } else { 0 };
    (width as usize * values.len() + patch_bits + 64 < direct as usize * values.len()).then_some(width)
}

fn write_patched(values: &[i64], base: i64, width: u32, output: &mut Vec<u8>) {
    // Each is the gap from the one before, and the bits above `width`.
    let (mut patches, mut count, mut last) = ([(0, 0); 31], 0, 0);
    for (index, value) in values.iter().enumerate().filter(|(_, value)| value.abs_diff(base) >> width > 0) {
        while index - last > MAX_GAP {
            (patches[count], count, last) = ((MAX_GAP as u64, 0), count + 1, last + MAX_GAP);
        }
        (patches[count], count, last) = (((index - last) as u64, value.abs_diff(base) >> width), count + 1, index);
    }
    // Readers want at least one, and a patch of zero changes nothing.
    let patches = &patches[..count.max(1)];
    let gap_width = widest(patches.iter().map(|patch| patch.0));
    let patch_code = code(widest(patches.iter().map(|patch| patch.1)));
    let patch_width = WIDTHS[patch_code as usize];
    let base_bytes = bits(base.unsigned_abs()) / 8 + 1;

    write_header(PATCHED_BASE, code(width), values.len(), output);
    output.extend([(base_bytes as u8 - 1) << 5 | patch_code, (gap_width as u8 - 1) << 5 | patches.len() as u8]);
    pack([base.unsigned_abs() | u64::from(base < 0) << (8 * base_bytes - 1)], 8 * base_bytes, output);
    pack(values.iter().map(|value| value.abs_diff(base) & ((1 << width) - 1)), width, output);
    let entries = patches.iter().map(|(gap, patch)| gap << patch_width | patch);
    pack(entries, WIDTHS[code(gap_width + patch_width) as usize], output);
}

/// Big-endian, and padded to a whole byte.
fn pack(values: impl IntoIterator<Item = u64>, width: u32, output: &mut Vec<u8>) {
    let (mut buffer, mut filled) = (0_u128, 0);
    for value in values {
        (buffer, filled) = (buffer << width | u128::from(value), filled + width);
        if filled >= 64 {
            filled -= 64;
            output.extend_from_slice(&((buffer >> filled) as u64).to_be_bytes());
        }
    }
    output.extend_from_slice(&((buffer << (64 - filled)) as u64).to_be_bytes()[..filled.div_ceil(8) as usize]);
}

fn bits(value: u64) -> u32 {
    (value | 1).ilog2() + 1
}

fn widest(values: impl Iterator<Item = u64>) -> u32 {
    bits(values.fold(0, |all, value| all | value))
}

/// A width at which values keep to the edges of bytes, where the codec finds their patterns.
fn aligned(bits: u32) -> u32 {
    if bits < 8 { bits.next_power_of_two() } else { bits.next_multiple_of(8) }
}

/// That of the least width with so many bits.
fn code(bits: u32) -> u8 {
    WIDTHS.partition_point(|&width| width < bits) as u8
}

fn write_header(form: u8, width_code: u8, count: usize, output: &mut Vec<u8>) {
    let [high, low] = (count as u16 - 1).to_be_bytes();
    output.extend([form << 6 | width_code << 1 | high, low]);
}

pub fn write_signed_varint(value: i128, output: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 127)) as u128, output);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples of ORC's specification.
    #[test]
    fn each_form_is_chosen_where_it_is_shortest() {
        let patched = [2030, 2000, 2020, 1_000_000].into_iter().chain((2040..=2190).step_by(10));
        let cases: [(Vec<i64>, &str); 4] = [
            (vec![10_000; 5], "0a2710"),
            (vec![23_713, 43_806, 57_005, 48_879], "5e035ca1ab1edeadbeef"),
            (patched.collect(), "8e132b2107d01e00147028323c46505a646e78828c96a0aab4befce8"),
            (vec![2, 3, 5, 7, 11, 13, 17, 19, 23, 29], "c609020222424246"),
        ];
        for (values, expected) in cases {
            let mut output = Vec::new();
            write_integers(&values, Sign::Unsigned, &mut output);
            assert_eq!(String::from_iter(output.iter().map(|byte| format!("{byte:02x}"))), expected);
        }
    }
}
