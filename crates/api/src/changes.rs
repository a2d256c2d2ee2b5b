//! The contract between the flow and the sinks that can update and delete, when the spout reads a database's changes.
//!
//! **Planning.** [`Input::mirror`](crate::sink::Input::mirror) gives the sink's fields and which of them are the primary
//! key, or `None` if its input is not changes. A sink that takes it returns that key from
//! [`SinkPlan::primary_key`](crate::sink::SinkPlan::primary_key), and is then a *mirror*. Any other sink keeps the log of
//! changes, with `_op`.
//!
//! **Preparing.** Rows carry [`Changes`], which say what each row does and which columns it lacks. `Selection`, `keep`,
//! `take`, `screen`, `slice` and `with_columns` keep those in step. A delete has its key, and all its other columns are
//! null, so each check that a null could fail goes through [`check`]. No key is null.
//!
//! **Writing.** A row is a delete or else an upsert, and a key's rows come in the source's order. A table's writer gives
//! them to [`NetChanges`]. It takes all the rows of each `write` or none, so no commit falls inside a source record,
//! such as the delete and the insert that change a key. A delete of a key that is not stored does nothing. An insert
//! lacks values only right after the delete of its old key, and only in a sink that
//! [moves them](crate::sink::SinkPlan::moves_values).
//!
//! **What a writer never sees.** The engine stops the sink before a truncate, and before a key that comes from a second
//! partition. In a replay it leaves out each change that a later one has outdated, and lays later partial updates over
//! the others. It replays into a mirror only while the pipeline is stopped, unless the sink
//! [has timestamps](crate::sink::SinkPlan::is_fenced_by_time) that let the pipeline win. A replay writes under an
//! identity of its own, so to each of the two the other's commits are those of another user.

mod key;
mod net;

use std::sync::Arc;

use arrow::array::{BooleanArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use landfall_core::error::Result;
pub use landfall_core::record::changes::{Changes, Op};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::Selection;

pub use self::key::key_bytes;
pub use self::net::{Net, NetChanges};

/// What a sink that keeps one row for each key writes.
pub struct Mirror {
    pub selection: Selection,
    /// The primary key's columns among those of `selection`.
    pub key: Vec<usize>,
}

/// For a bolt that has added the columns from `first` on, all made of the one at `input` in `source`. They are absent where
/// that is. `source` has these rows, and perhaps more.
pub fn inherit_absence(rows: Rows, first: usize, source: &Rows, input: usize) -> Rows {
    let (Some(changes), Some(absent)) = (&rows.changes, source.changes.as_ref().and_then(|own| own.absent_in(input)))
    else {
        return rows;
    };
    let absent = BooleanArray::from(Vec::from_iter(rows.places_in(source).map(|row| absent.value(row))));
    Rows { changes: Some(Arc::new(changes.with_absent(first..rows.columns.num_columns(), &absent))), ..rows }
}

/// For people: a mirror's prepared rows, after what each does. Any others stay as they are.
pub fn with_op(rows: Rows) -> Result<Rows> {
    let Some(changes) = &rows.changes else { return Ok(rows) };
    let name = |row: usize| if changes.is_partial(row) { "partial update" } else { changes.op(row).name() };
    let (mut fields, mut columns) = (rows.columns.schema_ref().fields().to_vec(), rows.columns.columns().to_vec());
    fields.insert(0, Field::new("change", DataType::Utf8, true).into());
    columns.insert(0, Arc::new(StringArray::from_iter_values((0..rows.len()).map(name))));
    Ok(Rows { changes: None, ..rows.with_columns(Arc::new(Schema::new(fields)), columns)? })
}

/// Runs `checks`, which only remove rows, on those that have all the columns which they read. Deletes, and updates that
/// lack such a column, pass unchecked. Rows that are not changes are all checked.
pub fn check(
    rows: Rows,
    reads: &Reads,
    account: &mut Account,
    checks: impl FnOnce(Rows, &mut Account) -> Result<Rows>,
) -> Result<Rows> {
    let Some(changes) = &rows.changes else { return checks(rows, account) };
    let read = (0..rows.columns.num_columns()).filter(|&column| reads.includes(column));
    let spared = &changes.removals() | &changes.lacking(read);
    let checked = rows.keep(&(!&spared).into())?;
    let (count, passed) = (checked.len(), checks(checked, account)?);
    if passed.len() == count {
        return Ok(rows);
    }
    let mut stays = Vec::from_iter(spared.iter());
    passed.places_in(&rows).for_each(|row| stays[row] = true);
    rows.keep(&BooleanArray::from(stays))
}
