//! How a column's value becomes a partition's.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU32;

use chrono::{Datelike, NaiveDate};

use super::literal::Literal;
use super::types::Primitive;

const HOUR_MICROS: i64 = 3_600_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Bucket(NonZeroU32),
    Truncate(NonZeroU32),
    Year,
    Month,
    Day,
    Hour,
    Void,
}

impl Transform {
    /// Spark's names, such as `days`, count too.
    pub fn new(name: &str, argument: Option<&str>) -> Option<Self> {
        let width = || argument?.trim().parse::<i32>().ok()?.try_into().ok().and_then(NonZeroU32::new);
        Some(match (name.trim().to_lowercase().as_str(), argument) {
            ("bucket", _) => Self::Bucket(width()?),
            ("truncate", _) => Self::Truncate(width()?),
            ("identity", None) => Self::Identity,
            ("year" | "years", None) => Self::Year,
            ("month" | "months", None) => Self::Month,
            ("day" | "days" | "date", None) => Self::Day,
            ("hour" | "hours" | "date_hour", None) => Self::Hour,
            ("void", None) => Self::Void,
            _ => return None,
        })
    }

    /// As the metadata spells it, such as `bucket[4]`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
            Some((name, argument)) => Self::new(name, Some(argument)),
            None => Self::new(text, None),
        }
    }

    /// `None` if it takes no such column.
    pub fn result(self, source: Primitive) -> Option<Primitive> {
        use Primitive::{Binary, Boolean, Date, Decimal, Double, Float, Int, Long, String, Timestamp, Timestamptz};
        match (self, source) {
            // The least value, rounded down, must still fit in the bytes that a manifest has for it.
            (Self::Truncate(width), Decimal(precision, _)) => {
                let least = 1 - 10_i128.pow(precision.into());
                let least = least - least.rem_euclid(width.get().into());
                (least >> (8 * Primitive::decimal_bytes(precision) - 1) == -1).then_some(source)
            }
            (Self::Identity | Self::Void, _) | (Self::Truncate(_), Int | Long | String | Binary) => Some(source),
            (Self::Bucket(_), Boolean | Float | Double) => None,
            (Self::Bucket(_), _)
            | (Self::Year | Self::Month, Date | Timestamp | Timestamptz)
            | (Self::Hour, Timestamp | Timestamptz) => Some(Int),
            (Self::Day, Date | Timestamp | Timestamptz) => Some(Date),
            _ => None,
        }
    }

    pub fn apply(self, value: Literal<'_>, source: Primitive) -> Option<Literal<'_>> {
        let number = if let Literal::Number(number) = value { number } else { 0 };
        let days =
            || if source == Primitive::Date { number as i64 } else { (number as i64).div_euclid(24 * HOUR_MICROS) };
        let months = || {
            let date = NaiveDate::from_epoch_days(days() as i32)?;
            Some(i64::from(date.year() - 1970) * 12 + i64::from(date.month0()))
        };
        let whole = match self {
            Self::Identity => return Some(value),
            Self::Void => return None,
            Self::Truncate(width) => return Some(truncate(value, width.get(), source)),
            Self::Bucket(count) => ((hash(&value, source) & i32::MAX as u32) % count).into(),
            Self::Year => months()?.div_euclid(12),
            Self::Month => months()?,
            Self::Day => days(),
            Self::Hour => (number as i64).div_euclid(HOUR_MICROS),
        };
        Some(Literal::Number(whole.into()))
    }
}

fn truncate(value: Literal<'_>, width: u32, source: Primitive) -> Literal<'_> {
    match value {
        Literal::Number(number) => {
            let cut = number - number.rem_euclid(width.into());
            // Next to a type's least value, Java wraps around.
            Literal::Number(match source {
                Primitive::Int => (cut as i32).into(),
                Primitive::Long => (cut as i64).into(),
                _ => cut,
            })
        }
        Literal::Bytes(bytes) => {
            let mut starts = (0..bytes.len()).filter(|&at| source == Primitive::Binary || bytes[at] & 0xc0 != 0x80);
            let end = starts.nth(width as usize).unwrap_or(bytes.len());
            Literal::Bytes(match bytes {
                Cow::Borrowed(bytes) => bytes[..end].into(),
                Cow::Owned(bytes) => bytes[..end].to_vec().into(),
            })
        }
        Literal::Float(_) => value,
    }
}

fn hash(value: &Literal<'_>, source: Primitive) -> u32 {
    let murmur = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).unwrap_or_default();
    match (value, source) {
        (Literal::Bytes(bytes), _) => murmur(bytes),
        (Literal::Float(_), _) | (_, Primitive::Decimal(..)) => murmur(&value.to_bytes(source)),
        (&Literal::Number(number), _) => murmur(&(number as i64).to_le_bytes()),
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(count) => write!(formatter, "bucket[{count}]"),
            Self::Truncate(width) => write!(formatter, "truncate[{width}]"),
            plain => formatter.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use Literal::Number;

    use super::*;

    fn bytes(bytes: &[u8]) -> Literal<'_> {
        Literal::Bytes(bytes.into())
    }

    #[test]
    fn hashes_are_those_of_the_specification() {
        let uuid = 0xf79c3e09_677c_4bbd_a479_3f349cb785e7_u128.to_be_bytes();
        for (source, value, wanted) in [
            (Primitive::Int, Number(34), 2017239379),
            (Primitive::Long, Number(34), 2017239379),
            (Primitive::Decimal(9, 2), Number(1420), -500754589),
            (Primitive::Date, Number(17486), -653330422),
            (Primitive::Time, Number(81_068_000_000), -662762989),
            (Primitive::Timestamp, Number(1_510_871_468_000_000), -2047944441),
            (Primitive::Timestamptz, Number(1_510_871_468_000_001), -1207196810),
            (Primitive::String, bytes(b"iceberg"), 1210000089),
            (Primitive::Uuid, bytes(&uuid), 1488055340),
            (Primitive::Fixed(4), bytes(&[0, 1, 2, 3]), -188683207),
        ] {
            assert_eq!(hash(&value, source) as i32, wanted, "{source}");
        }
    }

    #[test]
    fn transforms_round_down_also_before_1970() {
        for (transform, source, value, wanted) in [
            ("bucket[10]", Primitive::Date, Number(17486), Number((-653330422 & i32::MAX) as i128 % 10)),
            ("truncate[10]", Primitive::Int, Number(1), Number(0)),
            ("truncate[10]", Primitive::Long, Number(-1), Number(-10)),
            ("truncate[50]", Primitive::Decimal(9, 2), Number(1065), Number(1050)),
            ("truncate[3]", Primitive::String, bytes(b"iceberg"), bytes(b"ice")),
            ("truncate[2]", Primitive::String, bytes("é😀x".as_bytes()), bytes("é😀".as_bytes())),
            ("truncate[3]", Primitive::Binary, bytes(&[1, 0x80, 3, 4, 5]), bytes(&[1, 0x80, 3])),
            ("year", Primitive::Date, Number(17486), Number(47)),
            ("month", Primitive::Date, Number(17486), Number(574)),
            ("hour", Primitive::Timestamp, Number(1_510_871_468_000_000), Number(419_686)),
        ] {
            assert_eq!(Transform::parse(transform).unwrap().apply(value, source), Some(wanted), "{transform}");
        }
        for transform in [Transform::Year, Transform::Month, Transform::Day, Transform::Hour] {
            assert_eq!(transform.apply(Number(-1), Primitive::Timestamp), Some(Number(-1)));
        }
        let narrow = |transform| Transform::parse(transform).unwrap().result(Primitive::Decimal(2, 0)).is_some();
        assert_eq!(["truncate[64]", "truncate[200]"].map(narrow), [true, false]);
        assert_eq!(["bucket[0]", "bucket", "day[1]", "zorder"].map(Transform::parse), [None; 4]);
    }
}
