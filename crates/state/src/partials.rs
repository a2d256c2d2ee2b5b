//! Running totals of the rows that a sender has not passed on yet: one partial result for each key.

use arrow::array::{Array, BinaryArray};
use landfall_core::error::Result;
use landfall_core::record::Interner;

use crate::definition::State;
use crate::measure::{Measure, Terms, Value};

pub struct Partials {
    /// As [`super::Keys::abridge`] gives them.
    keys: Interner,
    /// For each measure.
    columns: Vec<Column>,
    /// What the values hold on the heap.
    heap_size: usize,
}

/// By the id of the key.
enum Column {
    /// A quarter of the size of values, so more of them stay in the cache.
    Counts(Vec<i64>),
    Values(Vec<Value<'static>>),
}

impl Partials {
    pub fn new(measures: &[Measure]) -> Self {
        let column = |measure: &Measure| match measure.is_count() {
            true => Column::Counts(Vec::new()),
            false => Column::Values(Vec::new()),
        };
        Self { keys: Interner::default(), columns: measures.iter().map(column).collect(), heap_size: 0 }
    }

    pub fn add(&mut self, measures: &[Measure], keys: &BinaryArray, terms: &[Terms<'_>]) {
        let mut ids = Vec::with_capacity(keys.len());
        self.keys.number(keys, &mut ids);
        for ((measure, column), terms) in measures.iter().zip(&mut self.columns).zip(terms) {
            match (column, terms) {
                (Column::Counts(counts), Terms::Present(terms)) => {
                    counts.resize(self.keys.len(), 0);
                    for (start, end) in terms.values().set_slices() {
                        ids[start..end].iter().for_each(|&id| counts[id as usize] += 1);
                    }
                }
                (Column::Counts(_), _) => unreachable!("the terms of a count are booleans"),
                (Column::Values(values), terms) => {
                    values.resize(self.keys.len(), Value::Null);
                    self.heap_size += merge(measure, values, &ids, terms);
                }
            }
        }
    }

    /// About how much it holds.
    pub fn size(&self) -> usize {
        self.keys.bytes() + 64 * self.keys.len() * (self.columns.len() + 1) + self.heap_size
    }

    /// Shows `each` every key, encoded, with its values, and forgets them.
    pub fn drain(
        &mut self,
        state: &State,
        mut each: impl FnMut(&[u8], &mut dyn Iterator<Item = Value<'_>>),
    ) -> Result<()> {
        let keys = state.keys.encode_abridged((0..self.keys.len() as u32).map(|id| self.keys.get(id)))?;
        for (id, key) in keys.iter().flatten().enumerate() {
            let mut values = self.columns.iter().map(|column| match column {
                Column::Counts(counts) => Value::Whole(counts[id].into()),
                Column::Values(values) => values[id].borrowed(),
            });
            each(key, &mut values);
        }
        self.keys.clear();
        self.heap_size = 0;
        for column in &mut self.columns {
            match column {
                Column::Counts(counts) => counts.clear(),
                Column::Values(values) => values.clear(),
            }
        }
        Ok(())
    }
}

/// Returns how much the values have grown on the heap.
fn merge(measure: &Measure, values: &mut [Value<'static>], ids: &[u32], terms: &Terms<'_>) -> usize {
    let mut growth = 0;
    for (row, &id) in ids.iter().enumerate() {
        match (&mut values[id as usize], terms) {
            // Most sums. It would take 2^64 rows to overflow.
            (Value::Whole(sum), Terms::Whole(terms)) if terms.is_valid(row) => *sum += i128::from(terms.value(row)),
            (value, terms) => {
                let before = value.memory_size();
                measure.merge(value, &terms.get(row));
                growth += value.memory_size().saturating_sub(before);
            }
        }
    }
    growth
}
