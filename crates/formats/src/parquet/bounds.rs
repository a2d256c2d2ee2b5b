//! The least and the greatest of some values, by which a reader skips a page, a row group or a file.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use landfall_core::record::Headed;
use parquet::basic::Type;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// How a column's values are stored and ordered. A value is the bytes that Parquet stores, without a length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Int32,
    Int64,
    Float,
    Double,
    Text,
    Binary,
    /// Of so many bytes, with no order.
    Opaque(usize),
}

#[derive(Clone)]
pub struct Bound {
    pub value: Vec<u8>,
    /// Whether it is one of the values, and was not cut.
    is_exact: bool,
}

impl Kind {
    /// `None` unless Parquet stores the values as Arrow holds them.
    pub fn of(data_type: &DataType, stored: Type) -> Option<Self> {
        Some(match (data_type, stored) {
            _ if cfg!(target_endian = "big") => return None,
            (DataType::Int32 | DataType::Date32, Type::INT32) => Self::Int32,
            (DataType::Int64 | DataType::Timestamp(..) | DataType::Time64(_), Type::INT64) => Self::Int64,
            (DataType::Float32, Type::FLOAT) => Self::Float,
            (DataType::Float64, Type::DOUBLE) => Self::Double,
            (DataType::Utf8, Type::BYTE_ARRAY) => Self::Text,
            (DataType::Binary, Type::BYTE_ARRAY) => Self::Binary,
            (&DataType::FixedSizeBinary(width @ 1..), _) => Self::Opaque(width as usize),
            _ => return None,
        })
    }

    /// `None` if each value has its own.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Int32 | Self::Float => Some(4),
            Self::Int64 | Self::Double => Some(8),
            Self::Opaque(width) => Some(width),
            Self::Text | Self::Binary => None,
        }
    }

    /// Those of strings are cut to `length` characters or bytes. NaNs have no place in the order, and are left out.
    pub fn bounds<'a>(self, values: impl Iterator<Item = &'a [u8]>, length: usize) -> Option<[Bound; 2]> {
        let exact = |value: &[u8]| Bound { value: value.to_vec(), is_exact: true };
        Some(match self {
            Self::Int32 => ends(values.map(int32))?.map(|end| exact(&end.to_le_bytes())),
            Self::Int64 => ends(values.map(int64))?.map(|end| exact(&end.to_le_bytes())),
            Self::Float => {
                float_ends(values.map(|value| float(value).into()))?.map(|end| exact(&(end as f32).to_le_bytes()))
            }
            Self::Double => float_ends(values.map(double))?.map(|end| exact(&end.to_le_bytes())),
            Self::Text | Self::Binary => {
                let ([least, greatest], is_text) =
                    (ends(values.map(Headed::new))?.map(|end| end.bytes), self == Self::Text);
                let lower = cut(least, is_text, length).to_vec();
                let upper = cut_upwards(greatest, is_text, length).unwrap_or_else(|| greatest.to_vec());
                [(lower, least), (upper, greatest)].map(|(value, end)| Bound { is_exact: value == end, value })
            }
            Self::Opaque(_) => return None,
        })
    }

    /// The bounds of the values of both.
    pub fn join(self, [least, greatest]: [Bound; 2], [low, high]: [Bound; 2]) -> [Bound; 2] {
        let order = |one: &Bound, other: &Bound| self.compare(&one.value, &other.value);
        [std::cmp::min_by(least, low, order), std::cmp::max_by(greatest, high, order)]
    }

    fn compare(self, one: &[u8], other: &[u8]) -> Ordering {
        match self {
            Self::Int32 => int32(one).cmp(&int32(other)),
            Self::Int64 => int64(one).cmp(&int64(other)),
            Self::Float => float(one).total_cmp(&float(other)),
            Self::Double => double(one).total_cmp(&double(other)),
            Self::Text | Self::Binary | Self::Opaque(_) => one.cmp(other),
        }
    }

    pub fn statistics(self, bounds: Option<&[Bound; 2]>, nulls: u64) -> Statistics {
        // The oldest readers compare all values as signed, so only numbers go into the fields that those read.
        fn of<T>(bounds: Option<&[Bound; 2]>, nulls: u64, is_signed: bool, read: fn(&[u8]) -> T) -> ValueStatistics<T> {
            let [least, greatest] = [0, 1].map(|end| bounds.map(|bounds| read(&bounds[end].value)));
            let is_exact = |end: usize| bounds.is_some_and(|bounds| bounds[end].is_exact);
            ValueStatistics::new(least, greatest, None, Some(nulls), false)
                .with_min_is_exact(is_exact(0))
                .with_max_is_exact(is_exact(1))
                .with_backwards_compatible_min_max(is_signed)
        }
        match self {
            Self::Int32 => Statistics::Int32(of(bounds, nulls, true, int32)),
            Self::Int64 => Statistics::Int64(of(bounds, nulls, true, int64)),
            Self::Float => Statistics::Float(of(bounds, nulls, true, float)),
            Self::Double => Statistics::Double(of(bounds, nulls, true, double)),
            Self::Text | Self::Binary => Statistics::ByteArray(of(bounds, nulls, false, |end| end.to_vec().into())),
            Self::Opaque(_) => Statistics::FixedLenByteArray(of(bounds, nulls, false, |end| end.to_vec().into())),
        }
    }
}

fn ends<T: Ord + Copy>(mut values: impl Iterator<Item = T>) -> Option<[T; 2]> {
    let first = values.next()?;
    Some(values.fold([first; 2], |[least, greatest], value| [least.min(value), greatest.max(value)]))
}

/// The format asks that a zero at either end take in both zeros.
fn float_ends(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    let [least, greatest] = values.fold([f64::INFINITY, f64::NEG_INFINITY], |[least, greatest], value| {
        [if value < least { value } else { least }, if value > greatest { value } else { greatest }]
    });
    (least <= greatest).then_some([if least == 0.0 { -0.0 } else { least }, greatest + 0.0])
}

#[inline]
fn int32(value: &[u8]) -> i32 {
    i32::from_le_bytes(value.try_into().unwrap_or_default())
}

#[inline]
fn int64(value: &[u8]) -> i64 {
    i64::from_le_bytes(value.try_into().unwrap_or_default())
}

#[inline]
fn float(value: &[u8]) -> f32 {
    f32::from_bits(int32(value) as u32)
}

#[inline]
fn double(value: &[u8]) -> f64 {
    f64::from_bits(int64(value) as u64)
}

/// Its first `length` characters, or else bytes.
pub fn cut(bound: &[u8], is_text: bool, length: usize) -> &[u8] {
    let mut starts = (0..bound.len()).filter(|&at| !is_text || bound[at] & 0xc0 != 0x80);
    &bound[..starts.nth(length).unwrap_or(bound.len())]
}

/// A value of at most that length which is no less. `None` if there is none.
pub fn cut_upwards(bound: &[u8], is_text: bool, length: usize) -> Option<Vec<u8>> {
    let mut start = cut(bound, is_text, length).to_vec();
    if start == bound {
        return Some(start);
    } else if !is_text {
        start.truncate(start.iter().rposition(|&byte| byte < u8::MAX)? + 1);
        *start.last_mut()? += 1;
        return Some(start);
    }
    let mut start = String::from_utf8(start).ok()?;
    loop {
        if let Some(next) = (start.pop()?..=char::MAX).nth(1) {
            start.push(next);
            return Some(start.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_upper_bound_is_rounded_up() {
        let text = |text: &str| cut_upwards(text.as_bytes(), true, 2).map(|bound| String::from_utf8(bound).unwrap());
        assert_eq!([text("éa"), text("éab")], [Some("éa".into()), Some("éb".into())]);
        assert_eq!(text("a\u{d7ff}b").unwrap(), "a\u{e000}");
        assert_eq!([text("a\u{10ffff}b"), text("\u{10ffff}\u{10ffff}b")], [Some("b".into()), None]);
        let bytes = |bytes: &[u8]| cut_upwards(bytes, false, 2);
        assert_eq!([bytes(&[1, 255, 0]), bytes(&[255, 255, 0])], [Some(vec![2]), None]);
    }

    #[test]
    fn the_ends_of_floats_have_both_zeros_and_no_nan() {
        let bits = |values: &[f64]| float_ends(values.iter().copied()).map(|ends| ends.map(f64::to_bits));
        assert_eq!(bits(&[f64::NAN, 0.0]), Some([-0.0, 0.0].map(f64::to_bits)));
        assert_eq!(bits(&[-0.0, f64::NAN]), Some([-0.0, 0.0].map(f64::to_bits)));
        assert_eq!(bits(&[f64::INFINITY]), Some([f64::INFINITY.to_bits(); 2]));
        assert_eq!(bits(&[f64::NAN]), None);
    }
}
