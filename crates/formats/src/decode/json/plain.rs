//! A short cut for the commonest values: text without escapes, whole numbers, booleans and null.
//!
//! Each function takes its part off the front of `rest`. If it gives `None`, it has changed nothing, and the
//! [`Scanner`](super::scan::Scanner) reads that part or says what is wrong with it.

use crate::decode::column::{Column, Plain};
use crate::runs;

/// So many digits always fit 64 bits.
const MOST_DIGITS: usize = 18;

/// Adds a member's value to its column.
#[inline(always)]
pub fn push(rest: &mut &[u8], column: &mut Column) -> Option<()> {
    let mut value = after_space(rest);
    match column.plain {
        Plain::Text if let Some(text) = text(&mut value) => column.push_variable(text),
        Plain::Long if let Some(number) = integer(&mut value) => column.push_fixed(number),
        Plain::Int if let Some(number) = integer(&mut value) => column.push_fixed(i32::try_from(number).ok()?),
        Plain::Boolean if let Some(truth) = boolean(&mut value) => column.push_fixed(u8::from(truth)),
        _ => {
            value = value.strip_prefix(b"null")?;
            column.push_null();
        }
    }
    *rest = value;
    Some(())
}

/// Passes a member's value.
#[inline(always)]
pub fn skip(rest: &mut &[u8]) -> Option<()> {
    let mut value = after_space(rest);
    match value.first()? {
        b'"' => text(&mut value).map(drop)?,
        b'-' | b'0'..=b'9' => integer(&mut value).map(drop)?,
        b'n' => value = value.strip_prefix(b"null")?,
        _ => boolean(&mut value).map(drop)?,
    }
    *rest = value;
    Some(())
}

/// Passes a key and its value, with the comma before them unless they come first.
#[inline(always)]
pub fn skip_member(rest: &mut &[u8], is_first: bool) -> Option<()> {
    let mut member = if is_first { *rest } else { after_space(rest.strip_prefix(b",")?) };
    text(&mut member)?;
    member = member.strip_prefix(b":")?;
    skip(&mut member).map(|()| *rest = member)
}

/// Python writes one after each comma and colon.
#[inline(always)]
fn after_space(bytes: &[u8]) -> &[u8] {
    if let [b' ', rest @ ..] = bytes { rest } else { bytes }
}

#[inline(always)]
fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let inside = rest.strip_prefix(b"\"")?;
    let (text, after) = inside.split_at(runs::plain_text(inside));
    *rest = after.strip_prefix(b"\"")?;
    Some(text)
}

#[inline(always)]
fn boolean(rest: &mut &[u8]) -> Option<bool> {
    let word = rest.first_chunk::<5>()?;
    // Without a branch on which it is, which could not be predicted.
    let (is_true, is_false) = (word.starts_with(b"true"), word == b"false");
    *rest = (is_true | is_false).then_some(&rest[4 + usize::from(is_false)..])?;
    Some(is_true)
}

#[inline(always)]
fn integer(rest: &mut &[u8]) -> Option<i64> {
    let (is_negative, unsigned) = if let [b'-', unsigned @ ..] = rest { (true, unsigned) } else { (false, *rest) };
    let (digits, after) = unsigned.split_at(runs::digits(unsigned));
    if matches!(digits, [] | [b'0', _, ..]) || digits.len() > MOST_DIGITS || matches!(after, [b'.' | b'e' | b'E', ..]) {
        return None;
    }
    let number = match unsigned.first_chunk::<16>() {
        Some(&block) if digits.len() <= block.len() => {
            // Leading zeros take the place of what follows the digits.
            let padded = u128::from_le_bytes(block) << (8 * (block.len() - digits.len()));
            eight_digits(padded as u64) * 100_000_000 + eight_digits((padded >> 64) as u64)
        }
        _ => digits.iter().fold(0, |number, digit| 10 * number + i64::from(digit - b'0')),
    };
    *rest = after;
    Some(if is_negative { -number } else { number })
}

/// The first is in the lowest byte. Neighbours are joined into numbers of two digits, of four, and of eight.
#[inline(always)]
fn eight_digits(digits: u64) -> i64 {
    let twos = (digits & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8;
    let fours = (twos & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
    ((fours & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_of_any_length_is_read_whatever_follows_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = random.i64(..) >> random.u32(..64);
            let after = &",12345678901234567890"[..random.usize(..20)];
            let text = format!("{number}{after}");
            let (mut rest, fits) = (text.as_bytes(), number.unsigned_abs() < 10_u64.pow(MOST_DIGITS as u32));
            let expected = if fits { (Some(number), after.as_bytes()) } else { (None, text.as_bytes()) };
            assert_eq!((integer(&mut rest), rest), expected);
        }
        for text in ["", "-", "+1", "01", "-00", "1.0", "1e3", "1E3", "x"] {
            assert_eq!(integer(&mut text.as_bytes()), None, "{text}");
        }
    }
}
