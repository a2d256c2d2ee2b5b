//! Dates and times from text, for a column and a CAST alike: ISO 8601, or a strftime pattern.

use chrono::format::{self, Fixed, Item, Numeric, ParseErrorKind, Parsed, StrftimeItems};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::text::Why;

/// In nanoseconds.
pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;

/// A time as it was written, and how far its zone is ahead of UTC.
pub struct Written {
    pub local: NaiveDateTime,
    offset_seconds: i32,
}

impl Written {
    /// A time beyond the calendar is the calendar's end.
    pub fn utc(&self) -> NaiveDateTime {
        if self.offset_seconds == 0 {
            return self.local;
        }
        self.local.checked_sub_signed(TimeDelta::seconds(self.offset_seconds.into())).unwrap_or(NaiveDateTime::MAX)
    }
}

pub fn nanos_since_1970(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp()) * SECOND + i128::from(time.and_utc().timestamp_subsec_nanos())
}

pub enum Unread {
    /// The text has another form.
    NoMatch,
    Bad(Why),
}

const NO_SUCH_TIME: Unread = Unread::Bad("there is no such date or time");

/// A strftime pattern for reading.
#[derive(Clone, Debug)]
pub struct Pattern(Vec<Item<'static>>);

impl Pattern {
    pub fn new(strftime: &str) -> Result<Self, String> {
        // The point may be missing with the fraction.
        let items = strftime_items(&strftime.replace(".%f", "%.f"))?;
        let has_hour_of_12 = items.iter().any(|item| matches!(item, Item::Numeric(Numeric::Hour12, _)));
        if items.contains(&Item::Fixed(Fixed::TimezoneName)) {
            Err("`%Z` names a zone, which is ambiguous; use `%z`, an offset".to_owned())
        } else if has_hour_of_12
            && !items.iter().any(|item| matches!(item, Item::Fixed(Fixed::LowerAmPm | Fixed::UpperAmPm)))
        {
            Err(format!("`{strftime}` has an hour of 12 but no AM or PM; use `%H`, or add `%p`"))
        } else {
            Ok(Self(items))
        }
    }

    /// Whether it reads back the date that it writes.
    pub fn has_whole_date(&self) -> bool {
        let (sample, mut text) = (DateTime::from_timestamp_nanos(1_700_000_000_000_000_000), String::new());
        sample.format_with_items(self.0.iter()).write_to(&mut text).is_ok()
            && self.read(&text).is_ok_and(|written| written.local.date() == sample.date_naive())
    }

    /// What the pattern leaves out is the start of the year, the month or the day.
    pub fn read(&self, text: &str) -> Result<Written, Unread> {
        let mut parts = self.parts(text)?;
        if parts.timestamp().is_none() {
            // A setter leaves alone a part that was read.
            if parts.ordinal().or(parts.isoweek()).or(parts.week_from_mon()).or(parts.week_from_sun()).is_none() {
                _ = (parts.set_month(1), parts.set_day(1));
            }
            if parts.hour_mod_12().is_none() {
                _ = parts.set_hour(0);
            }
            _ = (parts.set_minute(0), parts.set_second(0));
        }
        let offset_seconds = parts.offset().unwrap_or(0);
        let local = parts.to_naive_datetime_with_offset(offset_seconds).map_err(|_| NO_SUCH_TIME)?;
        Ok(Written { local, offset_seconds })
    }

    /// Item by item, since chrono takes a number of any length, and `%f` for a count of nanoseconds.
    fn parts(&self, mut text: &str) -> Result<Parsed, Unread> {
        // A flaw counts only if all of the text has the pattern's form.
        let (mut parts, mut flaw, mut after_number) = (Parsed::new(), None, false);
        for item in &self.0 {
            let length = if let Item::Numeric(Numeric::Nanosecond, _) = item {
                let mut rest = Cursor(text.as_bytes());
                parts.set_nanosecond(rest.fraction()?.into()).map_err(|_| NO_SUCH_TIME)?;
                text.len() - rest.0.len()
            } else {
                let length = match format::parse_and_remainder(&mut parts, text, [item].into_iter()) {
                    Ok(rest) => text.len() - rest.len(),
                    Err(error) if matches!(error.kind(), ParseErrorKind::OutOfRange | ParseErrorKind::Impossible) => {
                        flaw.get_or_insert(NO_SUCH_TIME);
                        text.bytes().take(width(item)).take_while(u8::is_ascii_digit).count()
                    }
                    Err(_) => return Err(Unread::NoMatch),
                };
                if length < width(item) && after_number {
                    flaw.get_or_insert(Unread::Bad("it is ambiguous without its leading zeros"));
                } else if length < width(item) && width(item) == 4 {
                    flaw.get_or_insert(Unread::Bad("its year lacks a century; use `%y` in the pattern"));
                }
                length
            };
            (text, after_number) = (&text[length..], width(item) > 0);
        }
        if text.is_empty() { flaw.map_or(Ok(parts), Err) } else { Err(Unread::NoMatch) }
    }
}

/// The digits of an item that is a number, with its leading zeros.
fn width(item: &Item<'_>) -> usize {
    match item {
        Item::Numeric(Numeric::Year | Numeric::IsoYear, _) => 4,
        Item::Numeric(Numeric::Ordinal, _) => 3,
        Item::Numeric(Numeric::Quarter | Numeric::NumDaysFromSun | Numeric::WeekdayFromMon | Numeric::Timestamp, _) => {
            1
        }
        Item::Numeric(..) => 2,
        _ => 0,
    }
}

pub fn strftime_items(strftime: &str) -> Result<Vec<Item<'static>>, String> {
    let unknown = |_| format!("`{strftime}` has a `%` that strftime does not know");
    StrftimeItems::new(strftime).parse_to_owned().map_err(unknown)
}

/// Also takes what spreadsheets make of it, as long as the year comes first: `2026/3/1 9:05`.
pub fn iso(text: &str) -> Result<Written, Unread> {
    let text = &mut Cursor(text.as_bytes());
    let year = text.digits(4, 4)?;
    let separator = b"-/".iter().find(|&&separator| text.eat(&[separator]));
    let least = if separator.is_some() { 1 } else { 2 };
    let month = text.digits(least, 2)?;
    if separator.is_some_and(|&separator| !text.eat(&[separator])) {
        return Err(Unread::NoMatch);
    }
    let day = text.digits(least, 2)?;
    let (mut time, mut offset_seconds) = (Some(NaiveTime::MIN), 0);
    if text.eat(b"Tt ") {
        let hour = text.digits(least, 2)?;
        let has_colons = text.eat(b":");
        let minute = text.digits(2, 2)?;
        let has_seconds = if has_colons { text.eat(b":") } else { text.0.first().is_some_and(u8::is_ascii_digit) };
        let second = if has_seconds { text.digits(2, 2)? } else { 0 };
        let nanos = if has_seconds && text.eat(b".,") { text.fraction()? } else { 0 };
        time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanos);
        offset_seconds = text.zone()?;
    } else if separator.is_none() {
        // Eight digits alone may be any number.
        return Err(Unread::NoMatch);
    }
    if !text.0.is_empty() {
        return Err(Unread::NoMatch);
    }
    let (date, time) = NaiveDate::from_ymd_opt(year as i32, month, day).zip(time).ok_or(NO_SUCH_TIME)?;
    Ok(Written { local: date.and_time(time), offset_seconds })
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|byte| any_of.contains(byte));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn digits(&mut self, least: usize, most: usize) -> Result<u32, Unread> {
        let (digits, rest) = self.0.split_at(self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count());
        self.0 = rest;
        let value = digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        if digits.len() < least { Err(Unread::NoMatch) } else { Ok(value) }
    }

    fn fraction(&mut self) -> Result<u32, Unread> {
        let before = self.0.len();
        let nanos = self.digits(1, 9)? * 10u32.pow(9 - (before - self.0.len()) as u32);
        while self.eat(b"0") {}
        if self.eat(b"123456789") { Err(Unread::Bad("it is finer than a nanosecond")) } else { Ok(nanos) }
    }

    fn zone(&mut self) -> Result<i32, Unread> {
        self.eat(b" ");
        if ["Z", "UTC", "GMT"].iter().any(|name| name.as_bytes().eq_ignore_ascii_case(self.0)) {
            self.0 = &[];
        }
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        if !self.eat(b"+-") {
            return Ok(0);
        }
        let hours = self.digits(2, 2)?;
        let minutes = if self.eat(b":") || !self.0.is_empty() { self.digits(2, 2)? } else { 0 };
        if hours > 18 || minutes > 59 { Err(NO_SUCH_TIME) } else { Ok(sign * (hours * 3600 + minutes * 60) as i32) }
    }
}
