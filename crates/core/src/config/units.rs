//! Sizes, durations and points in a topic, as they are typed.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A positive number of bytes, typed with a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", title = "size")]
pub struct Size(pub u64);

impl Size {
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // "128m" is 128 MiB to Hadoop and 128 MB to others, so the unit must be spelled out.
        match text.trim().parse() {
            Ok(ByteSize(bytes @ 1..)) if text.trim_end().ends_with(['B', 'b', 'i']) => Ok(Self(bytes)),
            Ok(ByteSize(1..)) if text.trim_end().ends_with(char::is_alphabetic) => Err(format!(
                "`{text}` could count in 1,000s or in 1,024s; spell the unit out, as in \"128 MB\" or \"128 MiB\""
            )),
            _ => Err(format!(
                "`{text}` is not a size; write it above zero and with a unit, such as \"128 MiB\" or \"500 kB\""
            )),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).fmt(formatter)
    }
}

/// A positive length of time, typed with a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", title = "duration")]
pub struct Interval(pub Duration);

impl Interval {
    /// Longer ones would overflow a clock.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

    pub const fn secs(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_end().ends_with('M') {
            return Err(format!("`{text}` could be minutes or months; write `m` for minutes"));
        }
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(duration) if duration > Self::LONGEST => Err(format!("`{text}` is longer than 100 years")),
            Ok(duration) if !duration.is_zero() => Ok(Self(duration)),
            Ok(_) => {
                Err(format!("`{text}` is not a duration above zero; raise it, or leave the key out for its default"))
            }
            Err(_) => Err(format!(
                "`{text}` is not a duration; write it above zero and with a unit, such as \"500ms\", \"15s\" or \"10m\""
            )),
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}

/// A point in every partition of a topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", title = "start")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    /// The first record whose timestamp is at least this.
    Time(DateTime<Utc>),
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_uppercase();
        match upper.as_str() {
            "EARLIEST" => Ok(Self::Earliest),
            "LATEST" => Ok(Self::Latest),
            time => {
                let read = |time: &str| arrow::compute::kernels::cast_utils::string_to_datetime(&Utc, time);
                // An hour is often typed without its seconds.
                let (minute, zone) = time.split_at_checked("2026-03-01T12:00".len()).unwrap_or((time, ""));
                let time = read(time).or_else(|_| read(&format!("{minute}:00{zone}")));
                time.map(Self::Time)
                    .map_err(|_| format!("`{text}` is not `earliest`, `latest` or a time such as 2026-03-01T12:00:00Z"))
            }
        }
    }
}

impl fmt::Display for Start {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => formatter.write_str("earliest"),
            Self::Latest => formatter.write_str("latest"),
            Self::Time(time) => formatter.write_str(&time.to_rfc3339()),
        }
    }
}

/// Reads any scalar as text, so that a bare number gets the advice to add a unit.
fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(deserializer: D) -> Result<T, D::Error> {
    config::Value::deserialize(deserializer)?.to_string().parse().map_err(de::Error::custom)
}

macro_rules! serde_as_text {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                from_text(deserializer)
            }
        }

        /// For the defaults in the schema.
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.to_string().replace(".0 ", " "))
            }
        }
    )*};
}

serde_as_text!(Size, Interval, Start);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_need_a_whole_unit() {
        for text in ["128 MiB", "128mib", " 0.125 GiB "] {
            assert_eq!(text.parse(), Ok(Size(134_217_728)), "{text}");
        }
        assert_eq!("128Mi".parse(), Ok(Size::mib(128)));
        assert_eq!("128 MB".parse(), Ok(Size(128_000_000)));
        for text in ["128", "128m", "0 B", "-1 MiB", "10s", "1,5 MiB", ""] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit() {
        for text in ["90s", "1m 30s", "90 Seconds", "90S"] {
            assert_eq!(text.parse(), Ok(Interval::secs(90)), "{text}");
        }
        for text in ["15", "0s", "10M", "1 MiB", "500000years", ""] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_utc_unless_they_say_otherwise() {
        let midnight = Start::Time(DateTime::from_timestamp(1_772_323_200, 0).unwrap());
        for text in ["2026-03-01", "2026-03-01 00:00:00", "2026-03-01t00:00:00z", "2026-03-01T01:00:00+01:00"] {
            assert_eq!(text.parse(), Ok(midnight), "{text}");
        }
        for text in ["2026-03-01 00:00", "2026-03-01t00:00z", "2026-03-01T01:00+01:00"] {
            assert_eq!(text.parse(), Ok(midnight), "{text}");
        }
        assert_eq!("Latest".parse(), Ok(Start::Latest));
        assert!("01/03/2026".parse::<Start>().is_err());
    }
}
