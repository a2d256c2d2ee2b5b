//! Decoded rows that remember which record each came from, and the account of those that left.

use std::convert::Infallible;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, filter_record_batch, take, take_record_batch};
use arrow::datatypes::{Schema, SchemaRef, UInt32Type};

use super::changes::{Changes, Op};
use super::raw::RawBatch;
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Rows {
    pub source: Arc<RawBatch>,
    /// For each row, the index of its record in `source`. It never descends.
    pub origins: UInt32Array,
    /// For each bolt that has split the rows, in order: which of its parts each row comes from. If some record of the
    /// batch held several rows, the spout's numbers come first, with [`Self::WHOLE`] for the other records.
    pub parts: Vec<UInt32Array>,
    pub columns: RecordBatch,
    /// Named columns that tell a sink's writer where each row goes. They are not written.
    pub routing: Option<RecordBatch>,
    /// What each row does, if the rows are a database's changes.
    pub changes: Option<Arc<Changes>>,
}

impl Rows {
    /// The part of a row that is all of its record.
    pub const WHOLE: u32 = u32::MAX;

    pub fn new(source: Arc<RawBatch>, origins: UInt32Array, schema: SchemaRef, columns: Vec<ArrayRef>) -> Result<Self> {
        let options = RecordBatchOptions::new().with_row_count(Some(origins.len()));
        let columns = RecordBatch::try_new_with_options(schema, columns, &options)?;
        Ok(Self { source, origins, parts: Vec::new(), columns, routing: None, changes: None })
    }

    /// Rows that were gathered from many batches, and have no source to look into. Each passes for a record of its own.
    pub fn loose(columns: RecordBatch) -> Self {
        let origins = (0..columns.num_rows() as u32).collect();
        Self { source: RawBatch::blank(0), origins, parts: Vec::new(), columns, routing: None, changes: None }
    }

    /// A row for each record, with no columns.
    pub fn of_records(source: Arc<RawBatch>) -> Result<Self> {
        let origins = (0..source.len() as u32).collect();
        Self::new(source, origins, Arc::new(Schema::empty()), Vec::new())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    #[inline]
    pub fn origin(&self, row: usize) -> u32 {
        self.origins.value(row)
    }

    #[inline]
    pub fn offset(&self, row: usize) -> i64 {
        self.source.offsets[self.origin(row) as usize]
    }

    /// The same rows with other columns.
    pub fn with_columns(&self, schema: SchemaRef, columns: Vec<ArrayRef>) -> Result<Self> {
        let rows = Self::new(self.source.clone(), self.origins.clone(), schema, columns)?;
        Ok(Self { parts: self.parts.clone(), routing: self.routing.clone(), changes: self.changes.clone(), ..rows })
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        // This is the usual case, and a clone does not allocate for each column.
        if rows == (0..self.len()) {
            return self.clone();
        }
        Self {
            source: self.source.clone(),
            origins: self.origins.slice(rows.start, rows.len()),
            parts: self.parts.iter().map(|parts| parts.slice(rows.start, rows.len())).collect(),
            columns: self.columns.slice(rows.start, rows.len()),
            routing: self.routing.as_ref().map(|routing| routing.slice(rows.start, rows.len())),
            changes: self.changes.as_ref().map(|changes| {
                let Ok(changes) = changes.pick(|all| Ok::<_, Infallible>(all.slice(rows.start, rows.len())));
                changes
            }),
        }
    }

    /// The rows of the records whose offsets lie in `span`.
    pub fn within(&self, span: &Range<i64>) -> Self {
        self.slice(self.range_within(span))
    }

    pub fn range_within(&self, span: &Range<i64>) -> Range<usize> {
        let records = self.source.records_in(span);
        if !records.is_empty() && records.len() == self.source.len() {
            return 0..self.len();
        }
        self.first_row_of(records.start)..self.first_row_of(records.end)
    }

    /// The first row that is not of the same record as `row`: where a commit may fall.
    pub fn end_of_record(&self, row: usize) -> usize {
        self.first_row_of(self.origin(row) + 1)
    }

    fn first_row_of(&self, record: u32) -> usize {
        self.origins.values().partition_point(|&origin| origin < record)
    }

    /// The rows for which `keep` is true. The caller accounts for the others.
    pub fn keep(&self, keep: &BooleanArray) -> Result<Self> {
        let kept = |numbers: &UInt32Array| Ok(filter(numbers, keep)?.as_primitive::<UInt32Type>().clone());
        Ok(Self {
            source: self.source.clone(),
            origins: kept(&self.origins)?,
            parts: self.parts.iter().map(kept).collect::<Result<_>>()?,
            columns: filter_record_batch(&self.columns, keep)?,
            routing: self.routing.as_ref().map(|routing| filter_record_batch(routing, keep)).transpose()?,
            changes: self.changes.as_ref().map(|changes| changes.pick(|all| filter(all, keep))).transpose()?,
        })
    }

    /// The rows at these indexes, which ascend. The caller accounts for the others.
    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        let taken = |numbers: &UInt32Array| Ok(take(numbers, rows, None)?.as_primitive::<UInt32Type>().clone());
        Ok(Self {
            source: self.source.clone(),
            origins: taken(&self.origins)?,
            parts: self.parts.iter().map(taken).collect::<Result<_>>()?,
            columns: take_record_batch(&self.columns, rows)?,
            routing: self.routing.as_ref().map(|routing| take_record_batch(routing, rows)).transpose()?,
            changes: self.changes.as_ref().map(|changes| changes.pick(|all| take(all, rows, None))).transpose()?,
        })
    }

    /// The index of each row in `all`, which these are some of.
    pub fn places_in<'a>(&'a self, all: &'a Self) -> impl Iterator<Item = usize> + 'a {
        let mut places = 0..all.len();
        (0..self.len()).filter_map(move |row| {
            places.find(|&place| {
                all.origin(place) == self.origin(row)
                    && all.parts.iter().zip(&self.parts).all(|(theirs, own)| theirs.value(place) == own.value(row))
            })
        })
    }

    /// Of changes: whether the row is new under its key, lacks some values, and follows the delete of its old key.
    pub fn is_rekeyed(&self, row: usize) -> bool {
        let (Some(changes), Some(parts), Some(old)) = (&self.changes, self.parts.first(), row.checked_sub(1)) else {
            return false;
        };
        changes.op(old) == Op::Rekey
            && (self.origin(old), parts.value(old) + 1) == (self.origin(row), parts.value(row))
            && changes.is_partial(row)
    }

    /// Of changes: makes a delete of each `dropped` row that may have an earlier state, which is any but an insert.
    pub fn as_deletes(&self, dropped: &BooleanBuffer) -> Self {
        let Some(changes) = &self.changes else { return self.clone() };
        let ops = changes.ops().zip(dropped).map(|(op, is_dropped)| match op {
            Op::Update | Op::Upsert | Op::Snapshot if is_dropped => Op::Delete,
            _ => op,
        });
        let mut changes = changes.with_ops(ops);
        let whole = !&changes.removals();
        changes.absent.iter_mut().flatten().for_each(|absent| *absent = (absent.values() & &whole).into());
        Self { changes: Some(Arc::new(changes)), ..self.clone() }
    }

    /// Rejects each row for which `fault` gives a reason, and returns the others.
    pub fn screen(&self, account: &mut Account, mut fault: impl FnMut(usize) -> Option<String>) -> Result<Self> {
        let mut passed: Option<Vec<bool>> = None;
        for row in 0..self.len() {
            if let Some(reason) = fault(row) {
                account.reject_row(self, row, reason);
                passed.get_or_insert_with(|| vec![true; self.len()])[row] = false;
            }
        }
        passed.map_or_else(|| Ok(self.clone()), |passed| self.keep(&passed.into()))
    }
}

/// What one component did to a batch, besides passing rows on. Each list names source records by
/// index, in any order: rows in + added = rows out + filtered + rejected.
#[derive(Debug, Default)]
pub struct Account {
    /// Each with a number of rows. The other lists have an entry for each row.
    pub added: Vec<(u32, usize)>,
    pub filtered: Vec<u32>,
    pub rejected: Vec<Reject>,
    /// Those of the rejected records after which the next ones would be misread, so that a run must stop there.
    pub barriers: Vec<u32>,
    /// The last record whose meaning depends on what the topic's other partitions held before it.
    pub needs_history: Option<u32>,
    /// Why each of `filtered` was dropped. Only a trial asks for that, since it allocates for each row.
    pub why_filtered: Option<Vec<String>>,
}

impl Account {
    pub fn filter(&mut self, records: impl IntoIterator<Item = u32>, reason: impl Display) {
        self.filtered.extend(records);
        if let Some(reasons) = &mut self.why_filtered {
            reasons.resize(self.filtered.len(), reason.to_string());
        }
    }

    pub fn reject(&mut self, record: u32, reason: String) {
        self.rejected.push(Reject { record, parts: Vec::new(), reason });
    }

    pub fn reject_row(&mut self, rows: &Rows, row: usize, reason: String) {
        let parts = rows.parts.iter().map(|parts| parts.value(row)).collect();
        self.rejected.push(Reject { record: rows.origin(row), parts, reason });
    }
}

/// A bad record. It is data, bound for the dead letters, and not an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    pub record: u32,
    /// As in `Rows`.
    pub parts: Vec<u32>,
    pub reason: String,
}
