//! Patterns for dates and times: Java's, as in Hive, or strftime's if there is a `%` in them.

use chrono::format::Item;
use chrono::{DateTime, NaiveDateTime, Timelike};
use landfall_core::error::{Error, Result};
use landfall_core::record::time::{Pattern, strftime_items};

/// Java's letters, with the strftime for reading them and, if it differs, for writing.
const JAVA: &[(&str, &str, Option<&str>)] = &[
    ("yyyy", "%Y", None),
    ("uuuu", "%Y", None),
    ("y", "%Y", None),
    ("yy", "%y", None),
    ("MMMM", "%B", None),
    ("MMM", "%b", None),
    ("MM", "%m", None),
    ("M", "%-m", None),
    ("dd", "%d", None),
    ("d", "%-d", None),
    ("DDD", "%j", None),
    ("D", "%-j", None),
    ("EEEE", "%A", None),
    ("EEE", "%a", None),
    ("E", "%a", None),
    ("HH", "%H", None),
    ("H", "%-H", None),
    ("hh", "%I", None),
    ("h", "%-I", None),
    ("a", "%p", None),
    ("mm", "%M", None),
    ("m", "%-M", None),
    ("ss", "%S", None),
    ("s", "%-S", None),
    ("SSS", "%3f", None),
    ("SSSSSS", "%6f", None),
    ("SSSSSSSSS", "%9f", None),
    ("Z", "%#z", Some("+0000")),
    ("X", "%#z", Some("Z")),
    ("XX", "%#z", Some("Z")),
    ("XXX", "%#z", Some("Z")),
];

pub fn for_reading(pattern: &str) -> Result<Pattern> {
    Pattern::new(&translate(pattern, false)?).map_err(Error::setup)
}

/// A pattern for writing.
pub struct TimeFormat {
    items: Vec<Item<'static>>,
    has_fraction: bool,
}

impl TimeFormat {
    pub fn new(pattern: &str) -> Result<Self> {
        Self::strftime(&translate(pattern, true)?)
    }

    pub fn strftime(pattern: &str) -> Result<Self> {
        let items = strftime_items(pattern).map_err(Error::setup)?;
        let sample = |nanos| {
            let (time, mut text) = (DateTime::from_timestamp_nanos(nanos).naive_utc(), String::new());
            time.format_with_items(items.iter()).write_to(&mut text).map(|()| text)
        };
        match sample(0) {
            Ok(whole) => Ok(Self { has_fraction: sample(999_999_999) != Ok(whole), items }),
            Err(_) => Err(Error::setup(format_args!("`{pattern}` asks for a zone, but times have none; write `Z`"))),
        }
    }

    /// Drops a fraction of a second that it would not write.
    pub fn truncate(&self, moment: NaiveDateTime) -> NaiveDateTime {
        moment.with_nanosecond(0).filter(|_| !self.has_fraction).unwrap_or(moment)
    }

    pub fn write(&self, moment: NaiveDateTime, out: &mut String) {
        // Only a zone can fail, and planning has refused that.
        _ = moment.format_with_items(self.items.iter()).write_to(out);
    }
}

fn translate(pattern: &str, writing: bool) -> Result<String> {
    if pattern.contains('%') {
        return Ok(pattern.to_owned());
    }
    let mut strftime = String::new();
    let (mut rest, mut quoted) = (pattern, false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if rest.starts_with("''") {
            strftime.push('\'');
            length = 2;
        } else if first == '\'' {
            quoted = !quoted;
        } else if quoted || !first.is_ascii_alphabetic() {
            strftime.push(first);
        } else {
            length = rest.len() - rest.trim_start_matches(first).len();
            let run = &rest[..length];
            let known = JAVA.iter().find(|(letters, ..)| *letters == run);
            strftime.push_str(match known {
                Some((_, read, written)) => written.filter(|_| writing).unwrap_or(read),
                None if first == 'S' && !writing => "%f",
                None => {
                    let advice = match first {
                        'Y' => "the year is `yyyy`",
                        'S' => "a fraction is written with `SSS`, `SSSSSS` or `SSSSSSSSS`",
                        _ => "put plain text in single quotes",
                    };
                    let problem = format!("`{run}` in the time pattern `{pattern}` is not supported");
                    return Err(Error::setup(format_args!("{problem}; {advice}")));
                }
            });
        }
        rest = &rest[length..];
    }
    if (strftime.contains("%I") || strftime.contains("%-I")) && !strftime.contains("%p") {
        return Err(Error::setup(format_args!("`{pattern}` has an hour of 12 but no AM or PM; use `HH`, or add `a`")));
    }
    Ok(strftime)
}
