//! Hive's TIMESTAMP: a wall-clock time in the years 1 to 9999, to the nanosecond. It is UTC wherever a zone matters.
//!
//! Arrow's own timestamps have 64 bits, which hold only 584 years of nanoseconds. So a column of these is one of Arrow's
//! intervals: no months, the days since 1970, and the nanoseconds of the day. Those sort as the times do, and come apart
//! without a division. Arrow's casts and formatters do not know what they mean, so convert them only through this file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, IntervalMonthDayNano, IntervalMonthDayNanoType};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};

pub type TimestampType = IntervalMonthDayNanoType;
pub type TimestampArray = PrimitiveArray<TimestampType>;

/// In nanoseconds.
pub const MILLI: i64 = 1_000_000;
pub const SECOND: i64 = 1000 * MILLI;
const DAY: i64 = 86_400 * SECOND;

/// The years 1 to 9999, in days since 1970.
const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    days: i32,
    nanos_of_day: i64,
}

impl Timestamp {
    /// `count` times `unit` nanoseconds since 1970, if that is in range. The unit divides a day.
    #[inline]
    pub fn from_count(count: i64, unit: i64) -> Option<Self> {
        let days = count.div_euclid(DAY / unit).try_into().ok()?;
        Self { days, nanos_of_day: count.rem_euclid(DAY / unit) * unit }.in_range()
    }

    #[inline(always)]
    pub fn from_nanos(nanos: i128) -> Option<Self> {
        nanos.try_into().map_or_else(|_| Self::from_distant_nanos(nanos), |nanos| Self::from_count(nanos, 1))
    }

    /// Dividing 128 bits is slow, and few times need it.
    #[cold]
    fn from_distant_nanos(nanos: i128) -> Option<Self> {
        let days = nanos.div_euclid(DAY.into()).try_into().ok()?;
        Self { days, nanos_of_day: nanos.rem_euclid(DAY.into()) as i64 }.in_range()
    }

    /// It may be out of range, and is then fit only for comparing.
    pub fn midnight(days: i32) -> Self {
        Self { days, nanos_of_day: 0 }
    }

    #[inline]
    pub fn in_range(self) -> Option<Self> {
        DAYS.contains(&self.days).then_some(self)
    }

    /// Since 1970.
    pub fn days(self) -> i32 {
        self.days
    }

    pub fn nanos_of_day(self) -> i64 {
        self.nanos_of_day
    }

    /// The whole units since 1970, of a microsecond or more each.
    #[inline]
    pub fn count(self, unit: i64) -> i64 {
        i64::from(self.days).wrapping_mul(DAY / unit).wrapping_add(self.nanos_of_day / unit)
    }

    /// Since 1970. 64 bits hold those from 1677-09-21 to 2262-04-11.
    #[inline]
    pub fn nanos(self) -> Option<i64> {
        i128::from(self).try_into().ok()
    }

    /// A time beyond the calendar is the calendar's end.
    #[inline]
    pub fn time(self) -> NaiveDateTime {
        let (seconds, nanos) = (self.nanos_of_day / SECOND, self.nanos_of_day % SECOND);
        let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds as u32, nanos as u32);
        NaiveDate::from_epoch_days(self.days).zip(time).map_or(NaiveDateTime::MAX, |(date, time)| date.and_time(time))
    }

    #[inline]
    pub fn at(column: &dyn Array, index: usize) -> Self {
        column.as_primitive::<TimestampType>().value(index).into()
    }

    pub fn all(column: &dyn Array) -> impl Iterator<Item = Option<Self>> {
        column.as_primitive::<TimestampType>().iter().map(|time| time.map(Self::from))
    }

    pub fn column(times: impl IntoIterator<Item = Option<Self>>) -> ArrayRef {
        Arc::new(TimestampArray::from_iter(times.into_iter().map(|time| time.map(IntervalMonthDayNano::from))))
    }

    /// A column of another type, with the same nulls.
    pub fn map<T: ArrowPrimitiveType>(column: &dyn Array, convert: impl Fn(Self) -> T::Native) -> PrimitiveArray<T> {
        column.as_primitive::<TimestampType>().unary(|time| convert(time.into()))
    }
}

/// It may be out of range. A leap second is the next minute's first.
impl From<NaiveDateTime> for Timestamp {
    #[inline]
    fn from(time: NaiveDateTime) -> Self {
        let nanos = i64::from(time.num_seconds_from_midnight()) * SECOND + i64::from(time.nanosecond());
        Self { days: time.date().to_epoch_days() + i32::from(nanos >= DAY), nanos_of_day: nanos % DAY }
    }
}

/// The nanoseconds since 1970.
impl From<Timestamp> for i128 {
    #[inline]
    fn from(time: Timestamp) -> Self {
        Self::from(time.days) * Self::from(DAY) + Self::from(time.nanos_of_day)
    }
}

impl From<IntervalMonthDayNano> for Timestamp {
    #[inline]
    fn from(value: IntervalMonthDayNano) -> Self {
        Self { days: value.days, nanos_of_day: value.nanoseconds }
    }
}

impl From<Timestamp> for IntervalMonthDayNano {
    #[inline]
    fn from(time: Timestamp) -> Self {
        Self::new(0, time.days, time.nanos_of_day)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::time::nanos_since_1970;

    #[test]
    fn every_form_of_a_time_agrees_and_sorts_alike() {
        let texts = "0001-01-01T00:00:00 1500-03-01T01:02:03.000000004 1969-12-31T23:59:59.999999999 \
                     1970-01-01T00:00:00 2026-03-01T09:05:00.250 9999-12-31T23:59:59.999999999";
        let times = Vec::from_iter(texts.split(' ').map(|text| text.parse::<NaiveDateTime>().unwrap()));
        for &time in &times {
            let (ours, nanos) = (Timestamp::from(time), nanos_since_1970(time));
            assert_eq!((ours.time(), i128::from(ours), Timestamp::from_nanos(nanos)), (time, nanos, Some(ours)));
            assert_eq!(ours.count(MILLI), time.and_utc().timestamp_millis());
            assert_eq!(ours.nanos(), time.and_utc().timestamp_nanos_opt());
        }
        let column = Timestamp::column(times.iter().map(|&time| Some(time.into())));
        assert!(column.as_primitive::<TimestampType>().values().is_sorted());
        let beyond = [nanos_since_1970(times[0]) - 1, nanos_since_1970(times[5]) + 1, i128::MIN, i128::MAX];
        assert_eq!(beyond.map(Timestamp::from_nanos), [None; 4]);
        assert_eq!(Timestamp::from_count(i64::MAX, MILLI), None);
    }

    #[test]
    fn a_leap_second_is_the_next_day() {
        let time = Timestamp::from("2016-12-31T23:59:60.5".parse::<NaiveDateTime>().unwrap());
        assert_eq!(time.time().to_string(), "2017-01-01 00:00:00.500");
    }
}
