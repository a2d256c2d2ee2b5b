//! Booleans and numbers from text, for a column and a CAST alike, and values as messages show them.

use std::str::FromStr;

use crate::error::Error;

/// What is wrong with a value, as the end of a sentence.
pub type Why = &'static str;

pub const NOT_A_NUMBER: Why = "it is not a number";
pub const OUT_OF_RANGE: Why = "it is out of range";

pub fn boolean(text: &str) -> Result<bool, Why> {
    let among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["false", "f", "no", "n", "off", "0"]) {
        Ok(false)
    } else if among(["true", "t", "yes", "y", "on", "1"]) {
        Ok(true)
    } else {
        Err("it is neither true nor false")
    }
}

pub fn float<T: FromStr + Copy + Into<f64>>(text: &str) -> Result<T, Why> {
    let value: T = text.parse().map_err(|_| NOT_A_NUMBER)?;
    let overflowed = value.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    if overflowed { Err(OUT_OF_RANGE) } else { Ok(value) }
}

/// The parts of a number in decimal notation.
pub struct Number<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        let exponent: i32 = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        let number = Self { negative: text.starts_with('-'), whole, fraction, exponent: exponent.into() };
        (whole.len() + fraction.len() > 0).then_some(number)
    }

    /// The number times ten to the `scale`, which must come out whole.
    pub fn exact(&self, scale: i8) -> Result<i128, Why> {
        match self.scaled(scale).ok_or(OUT_OF_RANGE)? {
            (value, Rest::Nothing) => Ok(value),
            _ if scale == 0 => Err("it has a fraction"),
            _ => Err("it has too many digits after the point"),
        }
    }

    /// The number times ten to the `scale`, with a half rounded away from zero.
    pub fn rounded(&self, scale: i8) -> Option<i128> {
        match self.scaled(scale)? {
            (value, Rest::HalfOrMore) => value.checked_add(if self.negative { -1 } else { 1 }),
            (value, _) => Some(value),
        }
    }

    pub fn truncated(&self) -> Option<i128> {
        Some(self.scaled(0)?.0)
    }

    fn scaled(&self, scale: i8) -> Option<(i128, Rest)> {
        // How many digits stand before the point once it has moved.
        let mut wanted = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let (mut value, mut rest) = (0_i128, Rest::Nothing);
        for digit in self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0') {
            if wanted > 0 {
                value = value.checked_mul(10)?.checked_add(digit.into())?;
            } else if digit != 0 {
                rest = if wanted == 0 && digit >= 5 { Rest::HalfOrMore } else { Rest::BelowHalf };
                break;
            }
            wanted -= 1;
        }
        if wanted > 0 && value != 0 {
            value = value.checked_mul(10_i128.checked_pow(wanted.min(39) as u32)?)?;
        }
        Some((if self.negative { -value } else { value }, rest))
    }
}

/// What stands after the point.
enum Rest {
    Nothing,
    BelowHalf,
    HalfOrMore,
}

/// The start of a value, fit for one line of a log.
pub fn excerpt(value: &str) -> String {
    let mut shown = String::new();
    for c in shorten(value, 80).chars() {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// An [`excerpt`] as a string of SQL.
pub fn quote(value: &str) -> String {
    format!("\"{}\"", excerpt(value))
}

pub fn shorten(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Arrow's offsets have 32 bits.
const MAX_BATCH_TEXT: usize = 1 << 30;

/// No one row is at fault, so this stops the run and rejects nothing.
pub fn check_batch_text(bytes: usize) -> crate::error::Result<()> {
    if bytes > MAX_BATCH_TEXT {
        return Err(Error::halt("one batch would give more than 1 GiB of text; make the values shorter"));
    }
    Ok(())
}
