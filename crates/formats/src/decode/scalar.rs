//! Which values fit which types. A value is taken exactly or refused: nothing is cut or wrapped,
//! and only FLOAT and DOUBLE round.

use std::mem::discriminant;
use std::str::FromStr;

use arrow::datatypes::{ArrowNativeType, DataType};
use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::record::Timestamp;
use landfall_core::record::schema::TIMESTAMP;
use landfall_core::record::text::{NOT_A_NUMBER, Number, OUT_OF_RANGE, Why, boolean, float};

use super::column::{Column, Plain};
use super::fault::Fault;
use super::time::{self, Epoch};

const ZERO_DATE: &str = "0000-00-00";

impl Column {
    /// Reads text as the column's type. Spaces around it count only in a STRING.
    #[inline(always)]
    pub fn push_text(&mut self, text: &str) -> Result<(), Fault> {
        if self.is_null(text) {
            self.push_null();
            return Ok(());
        }
        let pushed = match (self.data_type(), self.max_chars) {
            (DataType::Utf8, Some(most)) if text.len() > most && text.chars().nth(most).is_some() => {
                Err("it is too long")
            }
            (DataType::Utf8, _) => {
                self.push_variable(text.as_bytes());
                Ok(())
            }
            _ => self.push_parsed(text.trim()),
        };
        pushed.map_err(|why| self.misfit(text, advice(text, why)))
    }

    /// Whether `format.nulls` lists the text. Empty text is a value of a STRING all the same.
    #[inline(always)]
    pub fn is_null(&self, text: &str) -> bool {
        self.has_null_marks && self.is_null_mark(text)
    }

    /// Not inlined, or each place that adds a value would hold a copy.
    #[inline(never)]
    fn is_null_mark(&self, text: &str) -> bool {
        !(text.trim().is_empty() && *self.data_type() == DataType::Utf8)
            && self.times.nulls.as_deref().is_some_and(|marks| is_among(marks, text.trim()))
    }

    fn push_parsed(&mut self, text: &str) -> Result<(), Why> {
        match *self.data_type() {
            DataType::Boolean => self.push_fixed(u8::from(boolean(text)?)),
            DataType::Int8 => self.push_fixed(whole::<i8>(text)?),
            DataType::Int16 => self.push_fixed(whole::<i16>(text)?),
            DataType::Int32 => self.push_fixed(whole::<i32>(text)?),
            DataType::Int64 => self.push_fixed(whole::<i64>(text)?),
            DataType::Float32 => self.push_fixed(float::<f32>(text)?),
            DataType::Float64 => self.push_fixed(float::<f64>(text)?),
            DataType::Decimal128(precision, scale) => self.push_fixed(decimal(text, precision, scale)?),
            DataType::Date32 => self.push_fixed(self.times.date(text)?),
            TIMESTAMP => self.push_timestamp(self.times.timestamp(text)?),
            DataType::Binary => self.push_variable(&BASE64_STANDARD.decode(text).map_err(|_| "it is not Base64")?),
            _ => return Err(""),
        }
        Ok(())
    }

    /// A number or a boolean, spelled out.
    #[inline(always)]
    pub fn push_literal(&mut self, text: &str) -> Result<(), Fault> {
        match self.data_type() {
            _ if self.is_null(text) => self.push_null(),
            // `1234` and `true` happen to be Base64.
            DataType::Binary => return Err(self.misfit(text, "")),
            // The usual cases, for which nothing need be trimmed or tried in turn.
            DataType::Int64 if let Ok(number) = text.parse::<i64>() => self.push_fixed(number),
            DataType::Int32 if let Ok(number) = text.parse::<i32>() => self.push_fixed(number),
            DataType::Boolean if matches!(text, "true" | "false") => self.push_fixed(u8::from(text == "true")),
            _ => return self.push_text(text),
        }
        Ok(())
    }

    /// Keeps the rarer cases out of the loops of the binary formats.
    #[inline(never)]
    fn push_spelled(&mut self, text: &str) -> Result<(), Fault> {
        self.push_literal(text)
    }

    #[inline(always)]
    pub fn push_bool(&mut self, value: bool) -> Result<(), Fault> {
        match self.plain {
            Plain::Boolean => self.push_fixed(u8::from(value)),
            _ => return self.push_spelled(if value { "true" } else { "false" }),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_integer(&mut self, value: impl itoa::Integer + TryInto<i64> + TryInto<i32>) -> Result<(), Fault> {
        match self.plain {
            Plain::Long if let Ok(number) = value.try_into() => self.push_fixed::<i64>(number),
            Plain::Int if let Ok(number) = value.try_into() => self.push_fixed::<i32>(number),
            _ => return self.push_digits(value),
        }
        Ok(())
    }

    #[inline(never)]
    fn push_digits(&mut self, value: impl itoa::Integer) -> Result<(), Fault> {
        self.push_spelled(itoa::Buffer::new().format(value))
    }

    /// Goes into another type than `own` by its shortest spelling, so that 0.1 fits a DECIMAL.
    #[inline(always)]
    pub fn push_float(&mut self, value: impl ArrowNativeType, own: &DataType) -> Result<(), Fault> {
        if discriminant(self.data_type()) != discriminant(own) || self.has_null_marks {
            return self.push_spelled(&format!("{value:?}"));
        }
        self.push_fixed(value);
        Ok(())
    }

    /// Whether any text goes into it as it is.
    #[inline(always)]
    pub fn takes_any_text(&self) -> bool {
        self.plain == Plain::Text
    }

    /// A string or bytes of a binary format, which needs no Base64.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        if *self.data_type() == DataType::Binary {
            self.push_variable(bytes);
            return Ok(());
        }
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => self.push_text(text),
            Err(_) => Err(self.misfit(&String::from_utf8_lossy(bytes), "it is not valid UTF-8")),
        }
    }

    /// A time whose unit the format states. A numeric column gets the bare count.
    #[inline(always)]
    pub fn push_time(&mut self, count: i128, unit: Epoch) -> Result<(), Fault> {
        match *self.data_type() {
            TIMESTAMP if let Some(time) = Timestamp::from_nanos(count * unit.nanos()) => self.push_timestamp(time),
            _ => return self.push_other_time(count, unit),
        }
        Ok(())
    }

    fn push_other_time(&mut self, count: i128, unit: Epoch) -> Result<(), Fault> {
        let nanos = count * unit.nanos();
        let spelled = || time::spell(nanos, unit);
        let pushed = match self.data_type() {
            &TIMESTAMP => time::to_timestamp(nanos).map(|value| self.push_timestamp(value)),
            DataType::Date32 => time::to_date(nanos).map(|value| self.push_fixed(value)),
            DataType::Utf8 if let Some(text) = spelled() => return self.push_text(&text),
            _ => return self.push_integer(count),
        };
        pushed.map_err(|why| self.misfit(&spelled().unwrap_or_else(|| count.to_string()), why))
    }
}

/// Whether a DOUBLE gives back the number as it was written.
pub fn is_exact_double(text: &str) -> bool {
    let Ok(double) = float::<f64>(text) else { return false };
    if text.len() <= 15 && !text.contains(['e', 'E']) {
        return true;
    }
    let digits = text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E')).filter(u8::is_ascii_digit);
    // Beyond this a DOUBLE skips whole numbers.
    let keeps_units = double.abs() < 2_f64.powi(53) || text.contains(['e', 'E']);
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    (keeps_units && digits.skip_while(|&digit| digit == b'0').count() <= 17)
        || ((1..=100).contains(&places) && format!("{double:.places$}") == text)
}

/// Postcodes and telephone numbers would lose their first characters as numbers.
pub fn is_code(text: &str) -> bool {
    matches!(text.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

/// MySQL's zero date stands for its zero timestamps too.
pub fn is_among(marks: &[String], text: &str) -> bool {
    marks.iter().any(|mark| mark == text || (mark == ZERO_DATE && is_zero_date(text)))
}

fn is_zero_date(text: &str) -> bool {
    text.strip_prefix(ZERO_DATE).is_some_and(|time| time.bytes().all(|byte| b"0 T:.Z".contains(&byte)))
}

#[cold]
fn advice(text: &str, why: Why) -> Why {
    let is_no_value = text.trim().is_empty() || is_zero_date(text.trim());
    if is_no_value { "if it stands for null, list it in `format.nulls`" } else { why }
}

fn whole<T: FromStr + TryFrom<i128>>(text: &str) -> Result<T, Why> {
    text.parse().or_else(|_| scaled(text, 0)?.try_into().map_err(|_| OUT_OF_RANGE))
}

pub fn decimal(text: &str, precision: u8, scale: i8) -> Result<i128, Why> {
    let value = scaled(text, scale)?;
    if value.unsigned_abs() < 10u128.pow(precision.into()) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

fn scaled(text: &str, scale: i8) -> Result<i128, Why> {
    Number::parse(text).ok_or(NOT_A_NUMBER)?.exact(scale)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::decode::testing::seeded;

    #[test]
    fn whole_numbers_are_exact() {
        for text in ["120", "+120", "0120", "120.", "120.000", "1.2e2", "12E+1", "1200e-1"] {
            assert_eq!(whole::<i8>(text), Ok(120), "{text}");
        }
        assert_eq!(whole::<i64>("9007199254740993.0"), Ok(9_007_199_254_740_993));
        assert_eq!(whole::<i8>("0e999999999"), Ok(0));
        for text in ["128", "-129", "1e999999999", &"9".repeat(100)] {
            assert_eq!(whole::<i8>(text), Err(OUT_OF_RANGE), "{text}");
        }
        for text in ["1.5", "1e-999999999"] {
            assert_eq!(whole::<i8>(text), Err("it has a fraction"), "{text}");
        }
        for text in ["", "-", ".", "1,000", "1 000", "0x10", "1e", "e1", "--1", "1.2.3", "NaN", "１"] {
            assert_eq!(whole::<i8>(text), Err(NOT_A_NUMBER), "{text}");
        }
    }

    #[test]
    fn decimals_are_never_rounded() {
        assert_eq!(decimal("-.5", 5, 2), Ok(-50));
        assert_eq!(decimal("999.99000", 5, 2), Ok(99_999));
        assert_eq!(decimal("1000", 5, 2), Err(OUT_OF_RANGE));
        assert_eq!(decimal("1.005", 5, 2), Err("it has too many digits after the point"));
    }

    #[test]
    fn floats_do_not_overflow_into_infinity() {
        assert_eq!(float::<f32>("1e39"), Err(OUT_OF_RANGE));
        assert_eq!(float::<f64>("1e39"), Ok(1e39));
        assert_eq!(float::<f64>("-Infinity"), Ok(f64::NEG_INFINITY));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn all_38_digits_survive(value in 1 - 10i128.pow(38)..10i128.pow(38), scale in 0..=38i8) {
            let digits = format!("{:039}", value.abs());
            let (whole, fraction) = digits.split_at(39 - scale as usize);
            let sign = if value < 0 { "-" } else { "" };
            prop_assert_eq!(decimal(&format!("{sign}{whole}.{fraction}"), 38, scale), Ok(value));
            prop_assert_eq!(decimal(&format!("{value}e-{scale}"), 38, scale), Ok(value));
        }
    }
}
