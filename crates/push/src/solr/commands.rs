//! Changes as Solr's update commands, which it runs in their order.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder, RecordBatch};
use landfall_core::error::Result;
use landfall_core::record::Rows;
use landfall_formats::encode::OutputFormat;
use serde_json::Value;

/// Each row as a member of one JSON object. The first column is the id.
pub fn commands(rows: &Rows) -> Result<ArrayRef> {
    let (documents, mut commands) = (OutputFormat::Json.column(rows)?, BinaryBuilder::new());
    for (row, document) in documents.as_binary::<i32>().iter().flatten().enumerate() {
        let add = |document: &[u8]| [br#""add":{"doc":"#, document, b"}"].concat();
        commands.append_value(match &rows.changes {
            Some(changes) if changes.is_delete(row) => {
                let id = Value::from(rows.columns.column(0).as_string::<i32>().value(row));
                format!(r#""delete":{{"id":{id}}}"#).into_bytes()
            }
            Some(changes) if changes.is_partial(row) => {
                add(&atomic_update(&rows.slice(row..row + 1), |column| !changes.is_absent(column, row))?)
            }
            _ => add(document),
        });
    }
    Ok(Arc::new(commands.finish()))
}

/// Sets the fields that the one row has. With `_version_` 1, Solr refuses that unless it has the document.
fn atomic_update(row: &Rows, has: impl Fn(usize) -> bool) -> Result<Vec<u8>> {
    let mut document = br#"{"_version_":1"#.to_vec();
    for (column, field) in row.columns.schema_ref().fields().iter().enumerate().filter(|&(column, _)| has(column)) {
        let set = RecordBatch::try_from_iter([("set", row.columns.column(column).clone())])?;
        let set = OutputFormat::Json.column(&Rows::loose(set))?;
        let set = set.as_binary::<i32>().value(0);
        document.extend_from_slice(format!(",{}:", Value::from(field.name().as_str())).as_bytes());
        document.extend_from_slice(if column == 0 { &set[br#"{"set":"#.len()..set.len() - 1] } else { set });
    }
    document.push(b'}');
    Ok(document)
}
