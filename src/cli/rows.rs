//! Rows and records, spelled for people and for programs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::datatypes::{Field, Schema};
use landfall_core::error::Result;
use landfall_core::record::{RawBatch, Rows};
use landfall_engine::excerpt::{spell_time, timestamp};
use landfall_formats::encode::{OutputFormat, as_bytes};
use serde_json::{Value, json};

use super::terminal::{is_unprintable, legible};

pub fn names(rows: &Rows) -> Vec<String> {
    rows.columns.schema_ref().fields().iter().map(|field| legible(field.name())).collect()
}

/// A table cell for bytes that may be null.
pub fn or_null(bytes: Option<&[u8]>) -> String {
    legible(bytes.unwrap_or(b"NULL"))
}

/// Each row's cells, for a table.
pub fn cells(rows: &Rows) -> Result<Vec<Vec<String>>> {
    let columns: Vec<BinaryArray> = rows.columns.columns().iter().map(as_bytes).collect::<Result<_>>()?;
    let mut columns = Vec::from_iter(columns.iter().map(BinaryArray::iter));
    let row = |_| columns.iter_mut().map(|column| or_null(column.next().flatten())).collect();
    Ok((0..rows.len()).map(row).collect())
}

/// Each row as the text of a JSON object, whose numbers keep all their digits.
pub fn objects(rows: &Rows) -> Result<Vec<String>> {
    let objects = OutputFormat::Json.column(&with_legible_bytes(rows)?)?;
    Ok(objects.as_binary::<i32>().iter().flatten().map(|object| String::from_utf8_lossy(object).into_owned()).collect())
}

/// The text of a JSON object with one more member, whose value is JSON text already.
pub fn with_member(object: &Value, name: &str, json: &str) -> String {
    let object = object.to_string();
    format!("{},\"{name}\":{json}}}", &object[..object.len() - 1])
}

/// All that Kafka has of a record but its value.
pub fn envelope(batch: &RawBatch, record: u32) -> Value {
    let headers = batch.headers(record).map(|header| (header.name, header.value.map(as_text)));
    json!({
        "topic": &*batch.partition.topic,
        "partition": batch.partition.number,
        "offset": batch.offsets[record as usize],
        "timestamp": timestamp(batch, record).map(spell_time),
        "key": batch.key(record).map(as_text),
        "headers": Value::from_iter(headers),
    })
}

fn with_legible_bytes(rows: &Rows) -> Result<Rows> {
    let columns = Vec::from_iter(rows.columns.columns().iter().map(|values| match values.as_binary_opt::<i32>() {
        Some(bytes) => Arc::new(bytes.iter().map(|value| value.map(as_text)).collect::<StringArray>()) as ArrayRef,
        None => values.clone(),
    }));
    let mut fields = Vec::<Field>::new();
    for (field, values) in rows.columns.schema_ref().fields().iter().zip(&columns) {
        let mut name = field.name().clone();
        // Only a Kafka header can repeat a name, such as `key`.
        while fields.iter().any(|earlier| *earlier.name() == name) {
            name.insert_str(0, "headers.");
        }
        fields.push(Field::new(name, values.data_type().clone(), true));
    }
    rows.with_columns(Arc::new(Schema::new(fields)), columns)
}

pub fn as_text(bytes: &[u8]) -> String {
    let text = str::from_utf8(bytes).ok().filter(|text| text.chars().all(|c| c.is_whitespace() || !is_unprintable(c)));
    text.map_or_else(|| legible(bytes), str::to_owned)
}

/// A count with its noun, such as `1 row`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
