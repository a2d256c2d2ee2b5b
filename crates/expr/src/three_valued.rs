//! SQL's logic of three values, in which NULL stands for a truth that is not known.

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;

/// The rows that hold `truth`, and so are not NULL.
pub fn rows_where(values: &BooleanArray, truth: bool) -> BooleanBuffer {
    let matching = if truth { values.values().clone() } else { !values.values() };
    values.nulls().map_or_else(|| matching.clone(), |present| &matching & present.inner())
}

/// OR if one side that is true `decides` the result, and AND if one that is false does.
pub fn connect(left: &BooleanArray, right: &BooleanArray, decides: bool) -> BooleanArray {
    if left.null_count() + right.null_count() == 0 {
        return if decides { left.values() | right.values() } else { left.values() & right.values() }.into();
    }
    let decided = &rows_where(left, decides) | &rows_where(right, decides);
    let opposite = &rows_where(left, !decides) & &rows_where(right, !decides);
    let known = &decided | &opposite;
    BooleanArray::new(if decides { decided } else { opposite }, Some(known.into()))
}
