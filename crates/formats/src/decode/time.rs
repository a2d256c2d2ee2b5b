//! Dates and timestamps from text: ISO 8601, a stated pattern, or a count of a stated unit.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime};
use landfall_core::record::Timestamp;
use landfall_core::record::text::{Number, Why};
use landfall_core::record::time::{DAY, Pattern, SECOND, Unread, Written, iso, nanos_since_1970};
use schemars::JsonSchema;
use serde::Deserialize;

use super::dates::unambiguous;

const NOT_IN_RANGE: Why = "it is not in the years 1 to 9999";

// The keys that every typed format has.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValueFormats {
    /// How timestamps are written, besides ISO 8601: a strftime pattern, or `epoch_seconds`,
    /// `epoch_millis`, `epoch_micros`, `epoch_nanos` or `epoch_days`.
    timestamp_format: Option<TimeFormat>,
    /// As `timestamp_format`, for dates.
    date_format: Option<TimeFormat>,
    /// How the times of single columns of `schema` are written, by name, such as
    /// `{ made = "epoch_millis", "after.born" = "epoch_days" }`.
    #[serde(default)]
    column_formats: BTreeMap<String, TimeFormat>,
    /// The values that stand for null, such as `["", "0000-00-00"]`. In CSV the default is `['\N']`, and for the ready-made
    /// log patterns `["-"]`.
    pub(super) nulls: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
enum TimeFormat {
    Count(Epoch),
    Pattern(Pattern),
}

/// A unit of time since 1970 began in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Epoch {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Epoch {
    #[inline]
    pub fn nanos(self) -> i128 {
        match self {
            Self::Days => DAY,
            Self::Seconds => SECOND,
            Self::Millis => 1_000_000,
            Self::Micros => 1_000,
            Self::Nanos => 1,
        }
    }
}

impl TryFrom<String> for TimeFormat {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(Self::Count(match text.trim().to_lowercase().as_str() {
            "epoch_days" => Epoch::Days,
            "epoch_seconds" => Epoch::Seconds,
            "epoch_millis" => Epoch::Millis,
            "epoch_micros" => Epoch::Micros,
            "epoch_nanos" => Epoch::Nanos,
            _ => {
                let pattern = Some(Pattern::new(text.trim())?).filter(Pattern::has_whole_date);
                return pattern.map(Self::Pattern).ok_or_else(|| {
                    format!(
                        "`{text}` is neither a strftime pattern with a whole date, such as \"%d/%m/%Y %H:%M:%S\", nor \
                         `epoch_seconds`, `epoch_millis`, `epoch_micros`, `epoch_nanos` or `epoch_days`"
                    )
                });
            }
        }))
    }
}

impl ValueFormats {
    /// Those of a struct's member.
    pub fn within(self: &Arc<Self>, member: &str) -> Arc<Self> {
        if self.column_formats.is_empty() {
            return self.clone();
        }
        let (mut own, member) = (Self { column_formats: BTreeMap::new(), ..Self::clone(self) }, member.to_lowercase());
        for (path, format) in &self.column_formats {
            match path.to_lowercase().strip_prefix(&member) {
                Some("") => (own.timestamp_format, own.date_format) = (Some(format.clone()), Some(format.clone())),
                Some(rest) => {
                    own.column_formats.extend(rest.strip_prefix('.').map(|rest| (rest.into(), format.clone())))
                }
                None => {}
            }
        }
        Arc::new(own)
    }

    /// The keys of `column_formats`.
    pub fn named_columns(&self) -> impl Iterator<Item = &str> {
        self.column_formats.keys().map(String::as_str)
    }

    pub fn timestamp(&self, text: &str) -> Result<Timestamp, Why> {
        let format = self.timestamp_format.as_ref();
        to_timestamp(read(text, format, Written::utc).map_err(|unread| match unread {
            Unread::Bad(why) => why,
            _ if Number::parse(text).is_some() => {
                "a number needs a unit; set `format.timestamp_format`, such as to \"epoch_millis\""
            }
            _ if format.is_some() => "it is neither ISO 8601 nor `format.timestamp_format`",
            _ => "it is not ISO 8601; set `format.timestamp_format` to its pattern",
        })?)
    }

    /// A date stays as it was written, whatever its zone.
    pub fn date(&self, text: &str) -> Result<i32, Why> {
        let format = self.date_format.as_ref();
        // No count of days, and no count of seconds at midnight, has eight digits that are a date.
        if format.is_none() && text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            let written = iso(&format!("{text}T0000")).ok().filter(|_| !text.starts_with('0'));
            if let Some(written) = written {
                return to_date(nanos_since_1970(written.local));
            }
        }
        to_date(read(text, format, |written| written.local).map_err(|unread| match unread {
            Unread::Bad(why) => why,
            _ if Number::parse(text).is_some() => {
                "a number needs a unit; set `format.date_format`, such as to \"epoch_days\" or \"%Y%m%d\""
            }
            _ if format.is_some() => "it is neither ISO 8601 nor `format.date_format`",
            _ => "it is not ISO 8601; set `format.date_format` to its pattern",
        })?)
    }
}

pub fn to_timestamp(nanos: i128) -> Result<Timestamp, Why> {
    Timestamp::from_nanos(nanos).ok_or(NOT_IN_RANGE)
}

pub fn to_date(nanos: i128) -> Result<i32, Why> {
    match Timestamp::from_nanos(nanos) {
        Some(time) if time.nanos_of_day() == 0 => Ok(time.days()),
        None if nanos % DAY == 0 => Err(NOT_IN_RANGE),
        _ => Err("it has a time of day"),
    }
}

/// As Hive prints it.
pub fn spell(nanos: i128, unit: Epoch) -> Option<String> {
    let time = DateTime::from_timestamp(nanos.div_euclid(SECOND).try_into().ok()?, nanos.rem_euclid(SECOND) as u32)?;
    Some(if unit == Epoch::Days { time.date_naive().to_string() } else { time.naive_utc().to_string() })
}

/// In nanoseconds since 1970.
fn read(text: &str, format: Option<&TimeFormat>, time: impl Fn(&Written) -> NaiveDateTime) -> Result<i128, Unread> {
    let written = match format {
        Some(&TimeFormat::Count(unit)) if let Some(count) = Number::parse(text) => {
            let (scale, factor) = if unit == Epoch::Days { (0, DAY) } else { (unit.nanos().ilog10() as i8, 1) };
            return Ok(count.exact(scale).map_err(Unread::Bad)?.saturating_mul(factor));
        }
        Some(TimeFormat::Pattern(pattern)) => match pattern.read(text) {
            Err(Unread::NoMatch) => iso(text),
            matched => matched,
        },
        _ => iso(text),
    };
    let written = if let Err(Unread::NoMatch) = written { unambiguous(text) } else { written };
    Ok(nanos_since_1970(time(&written?)))
}

#[cfg(test)]
mod tests {
    use landfall_core::config::parse;
    use proptest::prelude::*;

    use super::*;
    use crate::decode::testing::seeded;

    /// 2026-03-01 09:05:00 UTC
    const MORNING: i128 = 1_772_355_900_000_000_000;

    fn formats(format: &str) -> ValueFormats {
        parse(&format!("timestamp_format = '{format}'\ndate_format = '{format}'")).unwrap()
    }

    #[test]
    fn iso_8601_has_many_spellings() {
        let plain = ValueFormats::default();
        let spellings = "2026-03-01T09:05:00Z|2026-03-01t09:05:00z|2026-03-01 09:05|2026/3/1 9:05|20260301T090500Z|\
                         2026-03-01 09:05:00,000000000000 UTC|2026-03-01T14:35:00+05:30|2026-03-01 04:05:00 -0500|\
                         2026-03-01 10:05:00+01";
        for text in spellings.split('|') {
            assert_eq!(plain.timestamp(text).map(i128::from), Ok(MORNING), "{text}");
        }
        assert_eq!(plain.timestamp("2026-03-01 09:05:00.44").map(i128::from), Ok(MORNING + 440_000_000));
        assert_eq!(plain.date("1970-01-02T00:00:00+09:00"), Ok(1));
        assert_eq!([plain.date("0001-01-01"), plain.date("9999-12-31")], [Ok(-719_162), Ok(2_932_896)]);
    }

    #[test]
    fn nothing_is_guessed() {
        for (text, why) in [
            ("01/03/2026", "set `format.timestamp_format` to its pattern"),
            ("26-03-01", "not ISO 8601"),
            ("2026-032", "not ISO 8601"),
            ("2026-111", "not ISO 8601"),
            ("202603-01", "not ISO 8601"),
            ("2026-03-01 09:0500", "not ISO 8601"),
            ("20260301", "a number needs a unit"),
            ("2026-03-01 09:05 CST", "not ISO 8601"),
            ("1772355900", "a number needs a unit"),
            ("2026-02-29", "no such date"),
            ("2026-03-01 24:00", "no such date or time"),
            ("2026-03-01 09:05:00.0000000001", "finer than a nanosecond"),
            ("9999-12-31 23:00:00-01:00", "not in the years"),
            ("0000-12-31", "not in the years"),
        ] {
            let found = ValueFormats::default().timestamp(text).unwrap_err();
            assert!(found.contains(why), "{text}: {found}");
        }
        assert_eq!(ValueFormats::default().date("2026-03-01 09:05"), Err("it has a time of day"));
        for (format, text) in [("%Y%m%d", "2026111"), ("%d%m%Y", "1112026"), ("%F %H%M", "2026-03-01 115")] {
            assert!(formats(format).timestamp(text).unwrap_err().contains("ambiguous"), "{format}");
        }
        assert!(formats("%d/%m/%Y").date("01/03/26").unwrap_err().contains("century"));
        assert!(formats("%d/%m/%Y").date("1.3.2026").unwrap_err().contains("nor `format.date_format`"));
        assert!(formats("%Y-%d-%m").date("2026-01-13").unwrap_err().contains("no such date"));
    }

    #[test]
    fn a_stated_format_is_read_beside_iso_8601() {
        for (format, text) in [
            ("epoch_seconds", "1772355900.5"),
            ("EPOCH_MILLIS", "1.7723559005E12"),
            ("epoch_micros", "1772355900500000"),
            ("epoch_nanos", "1772355900500000000"),
            ("%d/%m/%Y %H:%M:%S.%f", "1/3/2026 09:05:00.5"),
            ("%Y-%m-%d %H:%M:%S,%f", "2026-03-01 09:05:00,500"),
            ("%m/%d/%Y %H%M%S%f", "3/1/2026 0905005"),
            ("%d-%b-%y %I:%M:%S%.f %p %z", "01-MAR-26 10:05:00.5 am +0100"),
        ] {
            assert_eq!(formats(format).timestamp(text).map(i128::from), Ok(MORNING + 500_000_000), "{format}");
            assert_eq!(formats(format).timestamp("2026-03-01 09:05").map(i128::from), Ok(MORNING), "{format}");
        }
        assert_eq!(["1.1.70", "31.12.69"].map(|text| formats("%d.%m.%y").date(text)), [Ok(0), Ok(36_524)]);
        assert_eq!([formats("%Y%m%d").date("19700103"), formats("epoch_days").date("2")], [Ok(2), Ok(2)]);
    }

    #[test]
    fn unsound_patterns_are_refused_at_load() {
        for format in ["yyyy-MM-dd", "%b-%Y", "%Y-%m-%d %I:%M", "%Y-%m-%d %H:%M %Z", "%Q", "millis", ""] {
            let error = parse::<ValueFormats>(&format!("date_format = '{format}'")).unwrap_err().to_string();
            assert!(error.starts_with("date_format: `"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_chrono_writes_is_read(seconds in -62_135_500_000..253_402_200_000_i64, nanos in 0..1_000_000_000_u32, minutes in -720..840) {
            let zone = chrono::FixedOffset::east_opt(minutes * 60).unwrap();
            let text = DateTime::from_timestamp(seconds, nanos).unwrap().with_timezone(&zone).to_rfc3339();
            prop_assert_eq!(ValueFormats::default().timestamp(&text).map(i128::from), Ok(i128::from(seconds) * SECOND + i128::from(nanos)));
        }
    }
}
