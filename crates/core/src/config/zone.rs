//! The time zone in which templates spell times.

use std::str::FromStr;

use arrow::array::timezone::Tz;
use chrono::{NaiveDateTime, Offset, TimeDelta, TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

/// A name such as `Europe/Paris`, or an offset such as `+02:00`. The default is UTC.
#[derive(Clone, Copy, Debug, Default, JsonSchema)]
#[schemars(with = "String", title = "time zone")]
pub struct Zone(Option<Tz>);

impl Zone {
    /// What the zone's clocks show at a time in UTC.
    pub fn local(self, utc: NaiveDateTime) -> NaiveDateTime {
        self.0.and_then(|zone| utc.checked_add_offset(zone.offset_from_utc_datetime(&utc).fix())).unwrap_or(utc)
    }

    /// The time in UTC from which the zone's clocks never again show anything before `local`.
    pub fn passes(self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        let Some(zone) = self.0 else { return Some(local) };
        // Clocks skip whole quarters of an hour, and a day at most.
        let step = TimeDelta::minutes(15);
        let before = (0..=96).map_while(|steps| local.checked_sub_signed(TimeDelta::seconds(1) + step * steps));
        let last = before.filter_map(|time| zone.from_local_datetime(&time).latest()).next()?;
        last.naive_utc().checked_add_signed(TimeDelta::seconds(1))
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut known = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
        let name = known.find(|name| name.eq_ignore_ascii_case(text.trim())).unwrap_or(text.trim());
        let zone = name.parse().map_err(|_| format!("`{text}` is not a time zone, such as `Europe/Paris` or `+02:00`"));
        zone.map(|zone| Self(Some(zone)))
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_that_is_repeated_or_skipped_is_passed_once() {
        let zone: Zone = " europe/paris".parse().unwrap();
        for (local, utc) in [
            ("2026-07-01T03:00:00", "2026-07-01T01:00:00"),
            ("2026-03-29T02:00:00", "2026-03-29T01:00:00"),
            ("2026-03-29T03:00:00", "2026-03-29T01:00:00"),
            ("2026-10-25T02:00:00", "2026-10-25T00:00:00"),
            ("2026-10-25T03:00:00", "2026-10-25T02:00:00"),
        ] {
            assert_eq!(zone.passes(local.parse().unwrap()), utc.parse().ok(), "{local}");
        }
        assert!("Paris".parse::<Zone>().unwrap_err().contains("Europe/Paris"));
    }
}
