//! Single values, as partitions and bounds have them.

use std::borrow::Cow;

use super::types::Primitive;

/// Values of one type sort as Iceberg sorts them, and stay equal when their column is widened.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Literal<'a> {
    /// Also a boolean, a date, a time, or a decimal without its point.
    Number(i128),
    /// The bits of a double, changed so that they sort.
    Float(i64),
    Bytes(Cow<'a, [u8]>),
}

impl Literal<'_> {
    pub fn float(value: f64) -> Self {
        Self::Float(sortable(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64))
    }

    /// From big-endian two's complement.
    pub fn decimal(bytes: &[u8]) -> Self {
        let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
        Self::Number(bytes.iter().fold(sign, |value: i128, &byte| (value << 8) | i128::from(byte)))
    }

    pub fn as_float(&self) -> Option<f64> {
        let Self::Float(bits) = *self else { return None };
        Some(f64::from_bits(sortable(bits) as u64))
    }

    pub fn is_nan(&self) -> bool {
        self.as_float().is_some_and(f64::is_nan)
    }

    pub fn into_owned(self) -> Literal<'static> {
        match self {
            Self::Number(number) => Literal::Number(number),
            Self::Float(bits) => Literal::Float(bits),
            Self::Bytes(bytes) => Literal::Bytes(bytes.into_owned().into()),
        }
    }

    /// The specification's binary form of a single value.
    pub fn to_bytes(&self, kind: Primitive) -> Vec<u8> {
        let float = self.as_float().unwrap_or_default();
        match (self, kind) {
            (Self::Bytes(bytes), _) => bytes.to_vec(),
            (Self::Float(_), Primitive::Float) => (float as f32).to_le_bytes().into(),
            (Self::Float(_), _) => float.to_le_bytes().into(),
            (&Self::Number(number), Primitive::Boolean) => vec![number as u8],
            (&Self::Number(number), Primitive::Int | Primitive::Date) => (number as i32).to_le_bytes().into(),
            (&Self::Number(number), Primitive::Decimal(..)) => {
                let spare = ((number ^ (number >> 127)).leading_zeros() - 1) / 8;
                number.to_be_bytes()[spare as usize..].into()
            }
            (&Self::Number(number), _) => (number as i64).to_le_bytes().into(),
        }
    }
}

/// It is its own inverse.
fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_takes_the_fewest_bytes_and_floats_sort() {
        for (number, bytes) in [(0, &[0][..]), (-1, &[0xff]), (127, &[0x7f]), (128, &[0, 0x80]), (-129, &[0xff, 0x7f])]
        {
            assert_eq!(Literal::Number(number).to_bytes(Primitive::Decimal(9, 2)), bytes);
            assert_eq!(Literal::decimal(bytes), Literal::Number(number));
        }
        let floats = [f64::NEG_INFINITY, -2.0, -1.0, -0.0, 0.0, 1.5, f64::INFINITY, -f64::NAN].map(Literal::float);
        assert!(floats.is_sorted_by(|one, next| one < next));
        assert_eq!(floats[1].to_bytes(Primitive::Float), (-2.0f32).to_le_bytes());
    }
}
