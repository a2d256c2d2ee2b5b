//! What a row group, a stripe or a file says about a column. Readers skip rows on its word.

use arrow::array::{Array, StringArray};
use arrow::datatypes::{Decimal128Type, DecimalType};
use landfall_core::record::Headed;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{
    self, BinaryStatistics, BucketStatistics, ColumnStatistics, DateStatistics, DecimalStatistics, DoubleStatistics,
    IntegerStatistics, StringStatistics, TimestampStatistics,
};

/// Longer text is cut, as by ORC's own writers.
const MAX_BOUND_BYTES: usize = 1024;
const NANOS_PER_MILLI: i128 = 1_000_000;

#[derive(Default)]
pub struct Statistics {
    /// Nulls do not count.
    pub values: u64,
    pub has_null: bool,
    /// Of the integers, of the lengths of text or binary values, or of the booleans that are true.
    pub sum: i128,
    numbers: Option<(i128, i128)>,
    /// The least, the greatest and the sum. Only the sum tells of a NaN.
    floats: Option<(f64, f64, f64)>,
    texts: Option<(String, String)>,
}

impl Statistics {
    pub fn see_numbers<T: Ord + Copy + Into<i128>>(&mut self, numbers: impl Iterator<Item = T>) {
        let seen = bounds(numbers).map(|(least, most)| (least.into(), most.into()));
        self.numbers = bounds(self.numbers.into_iter().chain(seen).flat_map(|(least, most)| [least, most]));
    }

    pub fn see_floats(&mut self, floats: impl Iterator<Item = f64>) {
        self.floats = self.floats.into_iter().chain(floats.map(|value| (value, value, value))).reduce(combined);
    }

    /// None of them is null.
    pub fn see_texts(&mut self, texts: &StringArray) {
        let mut rows = (0..texts.len()).map(|row| (Headed::at(texts, row), row));
        let Some(first) = rows.next() else { return };
        let (mut least, mut most) = (first, first);
        for text in rows {
            if text.0 < least.0 {
                least = text;
            } else if text.0 > most.0 {
                most = text;
            }
        }
        self.widen_texts(texts.value(least.1), texts.value(most.1));
    }

    pub fn widen_texts(&mut self, least: &str, most: &str) {
        let (least, most) = (prefix(least), above(most));
        let known = self.texts.get_or_insert_with(|| (least.to_owned(), most.clone()));
        if least < known.0.as_str() {
            least.clone_into(&mut known.0);
        }
        if most > known.1 {
            known.1 = most;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.has_null |= other.has_null;
        self.sum += other.sum;
        self.see_numbers(other.numbers.into_iter().flat_map(|(least, most)| [least, most]));
        self.floats = self.floats.into_iter().chain(other.floats).reduce(combined);
        if let Some((least, most)) = &other.texts {
            self.widen_texts(least, most);
        }
    }

    pub fn to_proto(&self, orc_type: &proto::Type) -> ColumnStatistics {
        let mut proto = ColumnStatistics {
            number_of_values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        let (least, most) = self.numbers.unzip();
        let sum = self.sum.try_into().ok();
        match orc_type.kind() {
            Kind::Boolean => proto.bucket_statistics = Some(BucketStatistics { count: vec![self.sum as u64] }),
            Kind::Byte | Kind::Short | Kind::Int | Kind::Long => {
                let [minimum, maximum] = [least, most].map(|bound| Some(bound? as i64));
                proto.int_statistics = Some(IntegerStatistics { minimum, maximum, sum });
            }
            Kind::Float | Kind::Double => {
                // Java's readers put -0.0 below 0.0, though SQL has them equal.
                proto.double_statistics = Some(DoubleStatistics {
                    minimum: self.floats.map(|(least, ..)| if least == 0.0 { -0.0 } else { least }),
                    maximum: self.floats.map(|(_, most, _)| if most == 0.0 { 0.0 } else { most }),
                    sum: self.floats.map(|(.., sum)| sum),
                });
            }
            Kind::Decimal => {
                let text = |digits| Decimal128Type::format_decimal(digits, 38, orc_type.scale() as i8);
                proto.decimal_statistics =
                    Some(DecimalStatistics { minimum: least.map(text), maximum: most.map(text), sum: None });
            }
            Kind::Date => {
                let [minimum, maximum] = [least, most].map(|days| Some(days? as i32));
                proto.date_statistics = Some(DateStatistics { minimum, maximum });
            }
            Kind::Timestamp => {
                let millis = |nanos: i128| nanos.div_euclid(NANOS_PER_MILLI) as i64;
                // The format stores one more than the remainder.
                let remainder = |nanos: i128| nanos.rem_euclid(NANOS_PER_MILLI) as i32 + 1;
                proto.timestamp_statistics = Some(TimestampStatistics {
                    minimum_utc: least.map(millis),
                    maximum_utc: most.map(millis),
                    minimum_nanos: least.map(remainder),
                    maximum_nanos: most.map(remainder),
                    ..Default::default()
                });
            }
            Kind::String | Kind::Varchar | Kind::Char => {
                // Cut bounds go here too: Hive 3 knows no other fields for them, and takes a column without for null.
                let (minimum, maximum) = self.texts.clone().unzip();
                proto.string_statistics = Some(StringStatistics { minimum, maximum, sum, ..Default::default() });
            }
            Kind::Binary => proto.binary_statistics = Some(BinaryStatistics { sum }),
            _ => {}
        }
        proto
    }
}

fn bounds<T: Ord + Copy>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(least, most), value| (least.min(value), most.max(value))))
}

fn combined(a: (f64, f64, f64), b: (f64, f64, f64)) -> (f64, f64, f64) {
    (a.0.min(b.0), a.1.max(b.1), a.2 + b.2)
}

fn prefix(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_BOUND_BYTES)]
}

/// The text if it is short, or else a short one that sorts after it.
fn above(text: &str) -> String {
    let raised = |(index, last)| Some(format!("{}{}", &text[..index], char::from_u32(u32::from(last) + 1)?));
    let cut = (text.len() > MAX_BOUND_BYTES).then(|| prefix(text).char_indices().rev().find_map(raised));
    cut.flatten().unwrap_or_else(|| text.to_owned())
}
