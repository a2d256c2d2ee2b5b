//! What becomes of a database's changes on their way into a sink, which either mirrors them or keeps their log.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanArray};
use arrow::compute::{not, nullif};
use landfall_api::changes::{Changes, Op, key_bytes};
use landfall_api::sink::SinkPlan;
use landfall_core::error::Result;
use landfall_core::record::changes::key_name;
use landfall_core::record::{Account, Rows};
use landfall_expr::Condition;

/// Runs the sink's `where` and its `prepare`. Of a mirror, each truncate is entered among the account's barriers.
pub fn prepare(sink: &dyn SinkPlan, condition: Option<&Condition>, rows: &Rows, account: &mut Account) -> Result<Rows> {
    if sink.primary_key().is_none() {
        let rows = without(rows, Op::Tombstone, "it is a tombstone", account)?;
        // In a log, a column that a change lacks is null.
        let rows = with_changes(rows, |changes| changes.absent.clear());
        let rows = condition.map_or_else(|| Ok(rows.clone()), |condition| condition.apply_plainly(&rows, account))?;
        return sink.prepare(&rows, account).map(|rows| Rows { changes: None, ..rows });
    }
    let rows = condition.map_or_else(|| Ok(rows.clone()), |condition| condition.apply(rows, account))?;
    let earlier = account.filtered.len();
    let rows = without(&rows, Op::Truncate, "it is a truncate, before which the sink stops", account)?;
    account.barriers.extend_from_slice(&account.filtered[earlier..]);
    let rows = with_changes(rows, |changes| {
        *changes = changes.with_ops(changes.ops().map(|op| if op == Op::Tombstone { Op::Delete } else { op }));
    });
    sink.prepare(&with_bare_deletes(&rows)?, account)
}

/// Of a mirror's prepared rows, rejects those that are new under their key and lack a value which the sink cannot take from
/// the old key. The old row then stays, since it has the only copy. `has_letter` is asked about a record and its part.
pub fn settle_new_keys(
    sink: &dyn SinkPlan,
    rows: Rows,
    account: &mut Account,
    has_letter: impl Fn(u32, u32) -> bool,
) -> Result<Rows> {
    let Some(changes) = rows.changes.clone() else { return Ok(rows) };
    if changes.absent.iter().all(Option::is_none) && changes.ops().all(|op| op != Op::Rekey) {
        return Ok(rows);
    }
    let route = |row: usize| rows.routing.as_ref().map(|routing| routing.slice(row, 1));
    let rows = rows.screen(account, |row| {
        let column = (0..changes.absent.len()).find(|&column| changes.is_absent(column, row))?;
        let name = rows.columns.schema_ref().field(column).name();
        let is_moved = || sink.moves_values() && rows.is_rekeyed(row) && route(row) == route(row - 1);
        (changes.op(row) != Op::Update && !is_moved())
            .then(|| format!("the row is new under its key, and lacks the value of `{name}`"))
    })?;
    let (Some(changes), Some(parts)) = (&rows.changes, rows.parts.first()) else { return Ok(rows) };
    let rejected = BTreeSet::from_iter(account.rejected.iter().filter_map(|it| Some((it.record, *it.parts.first()?))));
    let stays = Vec::from_iter((0..rows.len()).map(|row| {
        let insert = (changes.op(row) == Op::Rekey).then(|| (rows.origin(row), parts.value(row) + 1));
        insert.is_some_and(|(record, part)| rejected.contains(&(record, part)) || has_letter(record, part))
    }));
    let spared = (0..rows.len()).filter(|&row| stays[row]).map(|row| rows.origin(row));
    account.filter(spared, "the row keeps its old key until the letter about its new one is replayed");
    rows.keep(&not(&stays.into())?)
}

fn with_changes(mut rows: Rows, edit: impl FnOnce(&mut Changes)) -> Rows {
    if let Some(changes) = &mut rows.changes {
        edit(Arc::make_mut(changes));
    }
    rows
}

fn without(rows: &Rows, unwanted: Op, reason: &str, account: &mut Account) -> Result<Rows> {
    let Some(changes) = rows.changes.as_ref().filter(|changes| changes.ops().any(|op| op == unwanted)) else {
        return Ok(rows.clone());
    };
    account.filter((0..rows.len()).filter(|&row| changes.op(row) == unwanted).map(|row| rows.origin(row)), reason);
    rows.keep(&BooleanArray::from(Vec::from_iter(changes.ops().map(|op| op != unwanted))))
}

/// Leaves a delete nothing but its key, so that no old value can have it rejected.
fn with_bare_deletes(rows: &Rows) -> Result<Rows> {
    let Some(deletes) = rows.changes.as_ref().map(|changes| changes.removals()).filter(|it| it.count_set_bits() > 0)
    else {
        return Ok(rows.clone());
    };
    let (deletes, schema) = (BooleanArray::from(deletes), rows.columns.schema());
    let columns =
        schema.fields().iter().zip(rows.columns.columns()).map(|(field, values)| {
            if key_name(field).is_some() { Ok(values.clone()) } else { nullif(values, &deletes) }
        });
    rows.with_columns(schema.clone(), columns.collect::<Result<_, _>>()?)
}

/// For a mirror's prepared rows: bytes that are equal for the changes to one row of one table. `None` in any other sink.
pub fn row_keys(sink: &dyn SinkPlan, rows: &Rows) -> Result<Option<BinaryArray>> {
    let Some(key) = sink.primary_key() else { return Ok(None) };
    let route = sink.route_column().and_then(|name| rows.routing.as_ref()?.column_by_name(name));
    let route = route.filter(|route| route.as_string_opt::<i32>().is_some());
    let columns: Vec<ArrayRef> = key.iter().map(|&column| rows.columns.column(column)).chain(route).cloned().collect();
    key_bytes(&columns).map(Some)
}
