//! Rows for tests, and a way to look at them.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use landfall_core::record::schema::parse_columns;
use landfall_core::record::{Account, RawBatch, Rows};

use crate::selection::Selection;

/// Rows with the one field `value`, from records whose key is `k`.
pub fn texts(values: &[Option<&str>]) -> Rows {
    let records: Vec<_> = values.iter().map(|value| (Some(&b"k"[..]), value.map(str::as_bytes))).collect();
    let (schema, column) = (parse_columns("value STRING").unwrap(), Arc::new(StringArray::from(values.to_vec())));
    Rows::new(RawBatch::of(&records), (0..values.len() as u32).collect(), schema, vec![column]).unwrap()
}

pub fn select(items: &[&str], rows: &Rows) -> Rows {
    let items: Vec<String> = items.iter().map(|item| item.to_string()).collect();
    Selection::plan(&items, &rows.columns.schema()).unwrap().apply(rows, &mut Account::default()).unwrap()
}

/// For each row, its offset and its values, with spaces between.
pub fn show(rows: &Rows) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = rows.columns.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap());
    let columns: Vec<_> = columns.collect();
    let line =
        |row| columns.iter().fold(rows.offset(row).to_string(), |line, column| format!("{line} {}", column.value(row)));
    (0..rows.len()).map(line).collect()
}
