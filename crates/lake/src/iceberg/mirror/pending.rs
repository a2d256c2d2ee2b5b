//! The changes that a writer holds until its commit.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray};
use arrow::compute::{filter_record_batch, interleave, not};
use arrow::datatypes::{Field, Schema};
use landfall_api::changes::NetChanges;
use landfall_api::writer::Sent;
use landfall_core::config::Size;
use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;

use super::row_index::{PrimaryKey, RowIndex, comparable};
use crate::iceberg::data::Mapping;
use crate::iceberg::table::Contents;

/// To the rows' own columns it adds the key as the table stores it, by which the index knows it.
pub struct PendingChanges {
    pub key: PrimaryKey,
    /// The key's indices among the table's columns.
    key_columns: Vec<usize>,
    pub net: NetChanges,
}

impl PendingChanges {
    /// `key` is the primary key's indices among `fields`.
    pub fn new(fields: &Schema, key: &[usize], mapping: &Mapping, index_memory: Size) -> Result<Self> {
        let column_of = |&field: &usize| {
            (0..mapping.columns.len()).find(|&column| mapping.field_of(column) == Some(field)).ok_or_else(|| {
                Error::setup(format_args!(
                    "it has no column for `{}`, which is in the primary key",
                    fields.field(field).name()
                ))
            })
        };
        let key_columns = key.iter().map(column_of).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            key: PrimaryKey {
                columns: key_columns.iter().map(|&column| mapping.columns[column].clone()).collect(),
                index_memory,
            },
            net: NetChanges::new(Vec::from_iter((fields.fields().len()..).take(key.len()))),
            key_columns,
        })
    }

    pub fn add(&mut self, rows: &Rows, mapping: &Mapping) -> Result<()> {
        let (mut fields, mut columns) = (rows.columns.schema().fields().to_vec(), rows.columns.columns().to_vec());
        for stored in self.key_columns.iter().filter_map(|&column| mapping.arrange_column(&rows.columns, column)) {
            let stored = comparable(&stored?)?;
            fields.push(Field::new("key", stored.data_type().clone(), true).into());
            columns.push(stored);
        }
        self.net.add(&rows.with_columns(Arc::new(Schema::new(fields)), columns)?)
    }

    /// Takes out the partial updates that have no row to update. `index` is there if the changes need stored rows.
    pub fn refuse_orphans(&mut self, index: Option<&RowIndex>) -> Result<Vec<Sent>> {
        self.net.refuse_orphans(|key| index.is_some_and(|index| index.has(key)))
    }

    /// The keys whose stored rows are to be deleted, and the table's columns of the rows that are to be added.
    pub async fn finish(
        &mut self,
        mapping: &Mapping,
        index: Option<&RowIndex>,
        contents: &Contents,
    ) -> Result<Option<(BinaryArray, Vec<ArrayRef>)>> {
        let Some(net) = self.net.finish()? else { return Ok(None) };
        let is_kept = not(&net.is_delete)?;
        let rows = filter_record_batch(&net.rows, &is_kept)?;
        let mut columns = mapping.arrange(&rows)?;
        // A partial update says nothing of a column without a field, either.
        let lacking = |column: usize| match mapping.field_of(column) {
            Some(field) => Some((column, Some(net.absent[field].as_ref()?))),
            None => Some((column, None)),
        };
        let lacking: Vec<(usize, Option<&BooleanArray>)> = (0..columns.len()).filter_map(lacking).collect();
        let partial = net.partial_rows();
        if let Some(index) = index.filter(|_| !partial.is_empty() && !lacking.is_empty()) {
            let keys = Vec::from_iter(partial.values().iter().map(|&row| net.stored_keys.value(row as usize)));
            let fields = Vec::from_iter(lacking.iter().map(|&(column, _)| mapping.columns[column].clone()));
            let stored = index.read_rows(contents, &keys, &fields).await?;
            for ((column, absent), stored) in lacking.into_iter().zip(stored) {
                let kept = (0..is_kept.len()).filter(|&row| is_kept.value(row)).enumerate();
                let pick = |(own, row): (usize, usize)| match partial.values().binary_search(&(row as u32)) {
                    Ok(at) if absent.is_none_or(|absent| absent.value(row)) => (1, at),
                    _ => (0, own),
                };
                columns[column] =
                    interleave(&[columns[column].as_ref(), stored.as_ref()], &Vec::from_iter(kept.map(pick)))?;
            }
        }
        Ok(Some((net.keys, columns)))
    }
}
