//! In a replay to a sink that keeps one row for each key, leaves out the rows that later records have replaced.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::nullif;
use landfall_api::sink::SinkPlan;
use landfall_core::error::Result;
use landfall_core::record::{Account, Offsets, Rows};

use super::outdated_changes::Outdated;
use crate::lettered::{RecordId, RowId, row_id};

/// What the topics that feed one sink say of its letters.
#[derive(Default)]
pub struct Replaced {
    /// After all that the pipeline had written to the sink, and before it wrote any record that was not looked at.
    pub as_of: i64,
    /// The letters' records that Kafka still had.
    pub found: BTreeSet<RecordId>,
    pub rows: BTreeSet<RowId>,
    /// By the names of the sink's `partial_columns`.
    pub values: BTreeSet<(RowId, String)>,
    /// Instead of the last three, if the sink mirrors changes.
    pub outdated: Outdated,
    /// If nothing else would keep the replay from undoing what the pipeline writes meanwhile: how far the topics were read.
    pub alone_since: Option<Offsets>,
}

impl Replaced {
    /// The rows that are still the last of their keys, as `SinkPlan::key_column` describes them.
    pub fn screen(&self, sink: &dyn SinkPlan, rows: Rows, account: &mut Account) -> Result<Rows> {
        if sink.primary_key().is_some() {
            let rows = self.outdated.screen(rows, account)?;
            let times: ArrayRef = Arc::new(Int64Array::from_value(self.as_of, rows.len()));
            let routing =
                sink.is_fenced_by_time().then(|| RecordBatch::try_from_iter([("as_of", times)])).transpose()?;
            return Ok(Rows { routing: routing.or(rows.routing), ..rows });
        } else if sink.key_column().is_none() {
            return Ok(rows);
        }
        let ids = Vec::from_iter((0..rows.len()).map(|row| row_id(&rows, row)));
        // Kafka may have deleted its successors too, but those were written after its own time.
        let as_of = |(record, _): &RowId| match record.timestamp {
            Some(time) if !self.found.contains(record) => time.clamp(0, self.as_of),
            _ => self.as_of,
        };
        let times: ArrayRef = Arc::new(Int64Array::from_iter_values(ids.iter().map(as_of)));
        let is_last = Vec::from_iter(ids.iter().map(|id| !self.rows.contains(id)));
        let replaced = (0..rows.len()).filter(|&row| !is_last[row]);
        account.filter(replaced.map(|row| rows.origin(row)), "a later record has replaced it");
        let (columns, routing) =
            (self.unreplaced(&rows.columns, &ids)?, RecordBatch::try_from_iter([("as_of", times)])?);
        Rows { columns, routing: Some(routing), ..rows }.keep(&BooleanArray::from(is_last))
    }

    fn unreplaced(&self, columns: &RecordBatch, ids: &[RowId]) -> Result<RecordBatch> {
        if self.values.is_empty() {
            return Ok(columns.clone());
        }
        let unreplaced = columns.schema_ref().fields().iter().zip(columns.columns()).map(|(field, values)| {
            let is_replaced = ids.iter().map(|id| self.values.contains(&(id.clone(), field.name().clone())));
            nullif(values, &BooleanArray::from(Vec::from_iter(is_replaced)))
        });
        Ok(RecordBatch::try_new(columns.schema(), unreplaced.collect::<Result<_, _>>()?)?)
    }
}
