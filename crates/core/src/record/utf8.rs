//! A whole column of bytes as text, checked in one pass and not copied.

use arrow::array::{BinaryArray, StringArray};

use crate::error::{Error, Result};

/// `None` unless every value is UTF-8. Arrow's own check reads the first byte of each value even if all are ASCII.
pub fn as_utf8(bytes: BinaryArray) -> Option<StringArray> {
    let (offsets, values, nulls) = bytes.into_parts();
    if !values.is_ascii() {
        let text = simdutf8::basic::from_utf8(&values).ok()?;
        offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)).then_some(())?;
    }
    // SAFETY: the parts are those of a sound array, its bytes are UTF-8, and no offset lies within a character.
    Some(unsafe { StringArray::new_unchecked(offsets, values, nulls) })
}

/// For values that were cut out of text.
pub fn known_utf8(bytes: BinaryArray) -> Result<StringArray> {
    as_utf8(bytes).ok_or_else(|| Error::halt("internal error: a character was split"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_arrow_also_on_characters_that_span_two_values() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 6] = [b"a", b"", "東".as_bytes(), &[b'a'; 70], b"\xc3", b"\xa9"];
        for _ in 0..3000 {
            let values = (0..random.usize(..5)).map(|_| pieces.get(random.usize(..=pieces.len())));
            let bytes = BinaryArray::from_iter(values);
            assert_eq!(as_utf8(bytes.clone()), StringArray::try_from_binary(bytes).ok());
        }
    }
}
