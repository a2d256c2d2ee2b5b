//! In a replay into a mirror, sees to it that a change never undoes a later one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, interleave, take};
use landfall_api::sink::SinkPlan;
use landfall_core::error::Result;
use landfall_core::record::{Account, Partition, Rows};

use super::changes::row_keys;
use crate::lettered::{RecordId, RowId, row_id};

type KeyInPartition = (Partition, Vec<u8>);

/// What has followed the letters' changes in their partitions, since only a partition orders records.
#[derive(Default)]
pub struct Outdated {
    /// The letters' changes that no whole row and no delete has followed, by partition and key. Each has its table.
    standing: BTreeMap<KeyInPartition, Vec<(RowId, String)>>,
    /// For each of those, by column, the last value that a partial update has given its row since.
    updates: BTreeMap<RowId, BTreeMap<String, ArrayRef>>,
    found: BTreeSet<RowId>,
}

impl Outdated {
    /// Takes a mirror's prepared rows, in the order of their partition.
    pub fn follow(
        &mut self,
        sink: &dyn SinkPlan,
        table: &str,
        rows: &Rows,
        letters: &BTreeSet<RecordId>,
    ) -> Result<()> {
        let (Some(keys), Some(changes)) = (row_keys(sink, rows)?, &rows.changes) else { return Ok(()) };
        for row in 0..rows.len() {
            let id = row_id(rows, row);
            let key = (id.0.partition.clone(), keys.value(row).to_vec());
            if !changes.is_partial(row) {
                self.standing
                    .remove(&key)
                    .into_iter()
                    .flatten()
                    .for_each(|(earlier, _)| drop(self.updates.remove(&earlier)));
            }
            for (earlier, _) in self.standing.get(&key).into_iter().flatten() {
                let columns = rows.columns.schema_ref().fields().iter().zip(rows.columns.columns()).enumerate();
                for (_, (field, values)) in columns.filter(|&(column, _)| !changes.is_absent(column, row)) {
                    let value = take(values, &UInt32Array::from(vec![row as u32]), None)?;
                    self.updates.entry(earlier.clone()).or_default().insert(field.name().clone(), value);
                }
            }
            if letters.contains(&id.0) {
                self.standing.entry(key).or_default().push((id.clone(), table.to_owned()));
                self.updates.insert(id.clone(), BTreeMap::new());
                self.found.insert(id);
            }
        }
        Ok(())
    }

    /// All of the table that came before it in the partition is deleted.
    pub fn truncate(&mut self, partition: &Partition, table: &str) {
        for (_, changes) in self.standing.iter_mut().filter(|((own, _), _)| own == partition) {
            changes.extract_if(.., |(_, own)| own == table).for_each(|(id, _)| drop(self.updates.remove(&id)));
        }
    }

    /// Whether a replay would write anything.
    pub fn has_standing(&self) -> bool {
        !self.updates.is_empty()
    }

    /// The changes that still stand, each brought up to date.
    pub fn screen(&self, rows: Rows, account: &mut Account) -> Result<Rows> {
        let rows = rows.screen(account, |row| {
            let reason =
                "Kafka no longer has the change, so a later one may have replaced it; take a new snapshot of the row";
            (!self.found.contains(&row_id(&rows, row))).then(|| reason.to_owned())
        })?;
        let stands = Vec::from_iter((0..rows.len()).map(|row| self.updates.contains_key(&row_id(&rows, row))));
        let outdated = (0..rows.len()).filter(|&row| !stands[row]);
        account.filter(outdated.map(|row| rows.origin(row)), "a later change has replaced it");
        self.brought_up_to_date(rows.keep(&stands.into())?)
    }

    fn brought_up_to_date(&self, rows: Rows) -> Result<Rows> {
        let Some(mut changes) = rows.changes.as_deref().cloned() else { return Ok(rows) };
        let upserts = (0..rows.len()).filter(|&row| !changes.is_delete(row));
        let updated = Vec::from_iter(upserts.filter_map(|row| Some((row, self.updates.get(&row_id(&rows, row))?))));
        let mut columns = rows.columns.columns().to_vec();
        for (column, field) in rows.columns.schema_ref().fields().iter().enumerate() {
            let (mut sources, mut picks) =
                (vec![columns[column].clone()], Vec::from_iter((0..rows.len()).map(|row| (0, row))));
            for (row, value) in updated.iter().filter_map(|(row, values)| Some((*row, values.get(field.name())?))) {
                picks[row] = (sources.len(), 0);
                sources.push(cast(value, field.data_type())?);
            }
            columns[column] = interleave(&Vec::from_iter(sources.iter().map(|values| values as &dyn Array)), &picks)?;
            if let Some(Some(absent)) = changes.absent.get_mut(column) {
                *absent = BooleanArray::from(Vec::from_iter(
                    (0..rows.len()).map(|row| absent.value(row) && picks[row].0 == 0),
                ));
            }
        }
        let columns = RecordBatch::try_new(rows.columns.schema(), columns)?;
        Ok(Rows { columns, changes: Some(Arc::new(changes)), ..rows })
    }
}
