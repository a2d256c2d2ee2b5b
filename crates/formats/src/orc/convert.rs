//! Gives the values of an ORC file the type that their column has now. Members go by name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Field};
use chrono::NaiveDate;
use landfall_core::error::{Error, Result};
use landfall_core::record::Timestamp;
use landfall_core::record::schema::{TIMESTAMP, hive_type, map_of};
use orc_rust::proto;
use orc_rust::schema::{DataType as OrcType, NamedColumn};

/// The key in a wanted column's metadata for its index among the table's, which finds it in a file without names.
pub const POSITION: &str = "orc.position";

/// 1582-10-15, in days since 1970.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
const DAY_NANOS: i128 = 86_400_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calendar {
    Gregorian,
    /// Julian before October 1582. Hive 4 writes this by default.
    Hybrid,
}

impl Calendar {
    /// Hive 3 names none, and its days are Gregorian.
    pub fn of(footer: &proto::Footer) -> Self {
        if footer.calendar() == proto::CalendarKind::JulianGregorian { Self::Hybrid } else { Self::Gregorian }
    }

    /// The Gregorian day that is spelled as this one is.
    fn gregorian(self, day: i32) -> i32 {
        if self == Self::Gregorian || day >= FIRST_GREGORIAN_DAY {
            return day;
        }
        // Counted from 1 March of the Julian year 0, each four years end with their leap day.
        let days = i64::from(day) + 719_470;
        let year = (4 * days + 3).div_euclid(1461);
        let day_of_year = days - (1461 * year).div_euclid(4);
        let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
        march.map_or(day, |march| march.to_epoch_days() + day_of_year as i32)
    }
}

/// The index of a column or member among a file's. Old files of Hive's call them `_col0`, `_col1` and so on.
pub fn find_member(stored: &[NamedColumn], wanted: &Field) -> Option<usize> {
    let is_numbered = |(index, column): (usize, &NamedColumn)| column.name() == format!("_col{index}");
    match wanted.metadata().get(POSITION).filter(|_| stored.iter().enumerate().all(is_numbered)) {
        Some(position) => position.parse().ok().filter(|&position| position < stored.len()),
        None => stored.iter().position(|column| column.name().to_lowercase() == wanted.name().to_lowercase()),
    }
}

/// What orc-rust is to give. Only as a decimal does it give a timestamp of any year.
pub fn decoded_type(orc_type: &OrcType) -> DataType {
    match orc_type {
        OrcType::Timestamp { .. } => DataType::Decimal128(38, 9),
        OrcType::Struct { children, .. } => DataType::Struct(
            children.iter().map(|child| Field::new(child.name(), decoded_type(child.data_type()), true)).collect(),
        ),
        OrcType::List { child, .. } => DataType::new_list(decoded_type(child), true),
        OrcType::Map { key, value, .. } => map_of(decoded_type(key), decoded_type(value)),
        other => other.to_arrow_data_type(),
    }
}

/// `values` have the [`decoded_type`] of `from`.
pub fn convert(values: &ArrayRef, from: &OrcType, to: &DataType, calendar: Calendar) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    let misfit =
        || Error::setup(format_args!("its values cannot be read as {}; run a major compaction", hive_type(to)));
    Ok(match (from, to) {
        (OrcType::Timestamp { .. }, &TIMESTAMP) => {
            let time = |nanos: i128| {
                let day = i32::try_from(nanos.div_euclid(DAY_NANOS)).ok()?;
                Timestamp::from_nanos(nanos + i128::from(calendar.gregorian(day) - day) * DAY_NANOS)
            };
            Timestamp::column(values.as_primitive::<Decimal128Type>().iter().map(|nanos| time(nanos?)))
        }
        (OrcType::Date { .. }, DataType::Date32) => {
            Arc::new(values.as_primitive::<Date32Type>().unary::<_, Date32Type>(|day| calendar.gregorian(day)))
        }
        (OrcType::Struct { children, .. }, DataType::Struct(members)) => {
            let member = |member: &Arc<Field>| match find_member(children, member) {
                Some(at) => {
                    convert(values.as_struct().column(at), children[at].data_type(), member.data_type(), calendar)
                }
                None => Ok(new_null_array(member.data_type(), values.len())),
            };
            Arc::new(StructArray::try_new(members.clone(), members.iter().map(member).collect::<Result<_>>()?, nulls)?)
        }
        (OrcType::List { child, .. }, DataType::List(item)) => {
            let lists = values.as_list::<i32>();
            let items = convert(lists.values(), child, item.data_type(), calendar)?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls)?)
        }
        (OrcType::Map { key, value, .. }, DataType::Map(entry, is_sorted))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let maps = values.as_map();
            let keys = convert(maps.keys(), key, pair[0].data_type(), calendar)?;
            let items = convert(maps.values(), value, pair[1].data_type(), calendar)?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, items], None)?;
            Arc::new(MapArray::try_new(entry.clone(), maps.offsets().clone(), entries, nulls, *is_sorted)?)
        }
        (OrcType::Timestamp { .. }, _) | (_, &TIMESTAMP) => return Err(misfit()),
        _ if to.is_nested() || values.data_type().is_nested() => return Err(misfit()),
        _ => cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|_| misfit())?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_date_keeps_its_spelling() {
        // Each with the Gregorian date of the same day.
        for (julian, same_day) in [
            ("1582-10-04", "1582-10-14"),
            ("1500-03-01", "1500-03-11"),
            ("1500-02-28", "1500-03-09"),
            ("0001-01-01", "0000-12-30"),
            ("1582-10-15", "1582-10-15"),
        ] {
            let day = |text: &str| text.parse::<NaiveDate>().unwrap().to_epoch_days();
            assert_eq!(Calendar::Hybrid.gregorian(day(same_day)), day(julian), "{julian}");
        }
    }
}
