//! What `split` and `explode` share: a row for each part of a field.
//!
//! The part takes the place of the whole, which would otherwise be copied once for each part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, NullArray, StringArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, FieldSource, Reads, Rows, as_utf8};

/// A row is rejected if the copies of its other fields would take more bytes than this. Unread ones count too, so that
/// adding a sink changes no row's fate.
const MAX_COPIED: usize = 64 << 20;

pub struct FanOut {
    pub schema: SchemaRef,
    /// The column of the parts. If the whole is one of Kafka's fields, it is a new last one.
    column: usize,
    /// No other field is copied.
    pub read_after: Reads,
}

impl FanOut {
    /// Without a `name`, the parts keep that of the `whole`.
    pub fn plan(whole: &str, name: Option<&str>, data_type: DataType, input: &Schema) -> Result<Self> {
        let (whole, field) = FieldSource::find(whole, input)?;
        let name = name.unwrap_or(field.name());
        let mut fields = input.fields().to_vec();
        let column = if let FieldSource::Column(column) = whole { column } else { fields.len() };
        if FieldSource::find(name, input).is_ok_and(|(source, _)| source != FieldSource::Column(column)) {
            return Err(Error::setup(format_args!("there is a field `{name}` already; choose another name")));
        }
        fields.splice(column..fields.len().min(column + 1), [Arc::new(Field::new(name, data_type, true))]);
        Ok(Self { schema: Arc::new(Schema::new(fields)), column, read_after: Reads::All })
    }

    /// `counts` says how many of `parts` belong to each row. A row that has none is filtered.
    pub fn apply(&self, rows: &Rows, counts: &[usize], mut parts: ArrayRef, account: &mut Account) -> Result<Rows> {
        let mut kept = counts.to_vec();
        account.added.reserve(counts.len());
        // No row is larger than all together, which spares measuring most.
        let all_bytes: usize = self.others(rows).map(|values| values.get_array_memory_size()).sum();
        for (row, &count) in counts.iter().enumerate() {
            if count == 0 {
                account.filter([rows.origin(row)], "it has no parts");
            } else if count * all_bytes <= MAX_COPIED || count * self.copied_bytes(rows, row)? <= MAX_COPIED {
                account.added.push((rows.origin(row), count - 1));
            } else {
                let reason = format!("copying the other fields for each of {count} parts would take more than 64 MiB");
                account.reject_row(rows, row, reason);
                kept[row] = 0;
            }
        }
        if kept != counts {
            parts = filter(&parts, &repeat(kept.iter().map(|&count| count > 0), counts).into())?;
        }
        let (mut fields, mut columns) = (self.schema.fields().to_vec(), Vec::new());
        for (index, field) in fields.iter_mut().enumerate() {
            columns.push(if index == self.column {
                parts.clone()
            } else if self.read_after.includes(index) {
                copies(rows.columns.column(index), &kept)?
            } else {
                *field = Arc::new(Field::new(field.name(), DataType::Null, true));
                Arc::new(NullArray::new(parts.len()))
            });
        }
        let inherit = |numbers: &UInt32Array| sequences::<0>(numbers.values().iter().copied(), &kept);
        let parts = rows.parts.iter().map(inherit).chain([sequences::<1>(std::iter::repeat(0), &kept)]).collect();
        Ok(Rows {
            routing: None,
            changes: None,
            parts,
            ..Rows::new(rows.source.clone(), inherit(&rows.origins), Schema::new(fields).into(), columns)?
        })
    }

    fn others<'a>(&self, rows: &'a Rows) -> impl Iterator<Item = &'a ArrayRef> + use<'a> {
        let columns = rows.columns.columns();
        columns.iter().take(self.column).chain(columns.iter().skip(self.column + 1))
    }

    fn copied_bytes(&self, rows: &Rows, row: usize) -> Result<usize> {
        let row = UInt32Array::from(vec![row as u32]);
        self.others(rows).map(|values| Ok(take(values, &row, None)?.to_data().get_slice_memory_size()?)).sum()
    }
}

fn repeat<T: Copy>(values: impl Iterator<Item = T>, counts: &[usize]) -> Vec<T> {
    let mut copies = Vec::with_capacity(counts.iter().sum());
    values.zip(counts).for_each(|(value, &count)| copies.resize(copies.len() + count, value));
    copies
}

/// From each of `firsts` on, as many numbers as `counts` says, `STEP` apart. They are written in runs that may go too
/// far, since a loop over each would guess wrong at every end.
fn sequences<const STEP: u32>(firsts: impl Iterator<Item = u32>, counts: &[usize]) -> UInt32Array {
    const RUN: usize = 32;
    let (mut numbers, mut filled) = (vec![0; counts.iter().sum::<usize>() + RUN], 0);
    for (mut next, &count) in firsts.zip(counts) {
        let end = filled + count;
        while filled < end {
            numbers[filled..][..RUN].iter_mut().for_each(|number| (*number, next) = (next, next + STEP));
            filled += RUN;
        }
        filled = end;
    }
    numbers.truncate(filled);
    numbers.into()
}

/// Each value, as often as `counts` says.
fn copies(values: &ArrayRef, counts: &[usize]) -> Result<ArrayRef> {
    if let Some(texts) = values.as_string_opt().and_then(|texts| short_copies(texts, counts)) {
        return Ok(Arc::new(texts));
    }
    take(values, &sequences::<0>(0.., counts), None).map_err(|error| {
        Error::halt(format_args!("cannot copy fields ({error}); drop large fields in a `select` bolt first"))
    })
}

/// Keys, ids and the like are copied as whole blocks, which takes no call for each. `None` if a text is longer.
fn short_copies(texts: &StringArray, counts: &[usize]) -> Option<StringArray> {
    const BLOCK: usize = 48;
    let lengths = || texts.offsets().lengths().zip(counts);
    let total = lengths().map(|(length, count)| (length <= BLOCK).then_some(length * count)).sum::<Option<usize>>()?;
    i32::try_from(total).ok()?;
    let mut offsets = Vec::with_capacity(1 + counts.iter().sum::<usize>());
    offsets.push(0);
    let (mut bytes, mut filled, mut block) = (vec![0; total + BLOCK], 0, [0; BLOCK]);
    for (row, (length, &count)) in lengths().enumerate() {
        block[..length].copy_from_slice(texts.value(row).as_bytes());
        offsets.extend((0..count).map(|_| {
            bytes[filled..][..BLOCK].copy_from_slice(&block);
            filled += length;
            filled as i32
        }));
    }
    bytes.truncate(total);
    let nulls = texts.nulls().map(|nulls| repeat(nulls.iter(), counts).into());
    as_utf8(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_is_not_copied_still_counts_towards_the_limit() {
        use crate::testing::{select, texts};
        let rows = select(&["value", "value AS unread"], &texts(&[Some(&"a".repeat(1 << 20))]));
        let mut fan_out = FanOut::plan("value", None, DataType::Utf8, &rows.columns.schema()).unwrap();
        fan_out.read_after = Reads::NONE;
        for (count, kept) in [(60, 60), (70, 0)] {
            let parts = Arc::new(StringArray::from(vec!["a"; count]));
            assert_eq!(fan_out.apply(&rows, &[count], parts, &mut Account::default()).unwrap().len(), kept);
        }
    }

    #[test]
    fn sequences_of_any_length_follow_one_another() {
        let counts = [0, 1, 31, 0, 32, 33, 100, 2, 0];
        assert_eq!(sequences::<0>(7.., &counts).values(), &repeat(7.., &counts));
        let expected = (7..).zip(counts).flat_map(|(first, count)| (first..).take(count));
        assert_eq!(sequences::<1>(7.., &counts).values(), &Vec::from_iter(expected));
    }

    #[test]
    fn short_texts_are_copied_as_any_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest in 0..30 {
            let text = |_| (random.u8(..5) > 0).then(|| "é".repeat(random.usize(..=longest)));
            let texts = StringArray::from_iter((0..20).map(text)).slice(3, 15);
            let counts = Vec::from_iter((0..15).map(|_| random.usize(..4)));
            let expected = StringArray::from(repeat(texts.iter(), &counts));
            assert_eq!(copies(&(Arc::new(texts) as ArrayRef), &counts).unwrap().as_string(), &expected);
        }
    }
}
