//! Selections and conditions over a database's changes, in which a row may be a delete or lack some columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::SchemaRef;
use landfall_core::error::Result;
use landfall_core::record::changes::{Changes, key_name};
use landfall_core::record::{Account, FieldSource, Rows};

use crate::node::{Node, Step};
use crate::three_valued::rows_where;
use crate::{Condition, Expression, Screen};

/// The columns that `node` reads and that can change while a row keeps its key.
fn changeable(node: &Node, rows: &Rows) -> Vec<usize> {
    let (reads, fields) = (Node::reads([node]), rows.columns.schema_ref().fields());
    Vec::from_iter((0..fields.len()).filter(|&column| reads.includes(column) && key_name(&fields[column]).is_none()))
}

fn first_absent<'a>(rows: &'a Rows, changes: &Changes, columns: &[usize], row: usize) -> &'a str {
    let column = columns.iter().find(|&&column| changes.is_absent(column, row));
    column.map_or("", |&column| rows.columns.schema_ref().field(column).name())
}

/// A value is absent where all that it is made of is. Where only some of that is, it cannot be known, and the row is
/// rejected. In a delete, a value that cannot be computed is null, so that a bad value never keeps its row alive.
pub(crate) fn select(
    expressions: &[Expression],
    schema: &SchemaRef,
    changes: &Changes,
    screen: &mut Screen<'_>,
) -> Result<Rows> {
    let (rows, removals) = (screen.rows, changes.removals());
    let (mut columns, mut absent) = (Vec::<ArrayRef>::new(), Vec::new());
    for expression in expressions {
        let inputs = changeable(&expression.root, rows);
        let lacking = changes.lacking(inputs.iter().copied());
        screen.spared = (!inputs.is_empty()).then(|| &removals | &lacking);
        let values = screen.evaluate(expression)?;
        for row in lacking.set_indices().filter(|&row| !inputs.iter().all(|&column| changes.is_absent(column, row))) {
            let name = first_absent(rows, changes, &inputs, row);
            screen.reject(row, format!("{}: the change lacks the value of `{name}`", expression.sql));
        }
        let lacking = (lacking.count_set_bits() > 0).then(|| BooleanArray::from(lacking));
        columns.push(lacking.as_ref().map_or_else(|| Ok(values.clone()), |lacking| nullif(&values, lacking))?);
        absent.push(lacking);
    }
    let mut changes = changes.clone();
    changes.absent = absent;
    Ok(Rows { changes: Some(Arc::new(changes)), ..rows.with_columns(schema.clone(), columns)? })
}

/// The rows that the condition could have let pass, had the key had other values. A part of it that names `_op` or
/// `_before` is about the change itself, and counts as it is.
fn could_pass(node: &Node, rows: &Rows) -> Result<BooleanBuffer> {
    let is_about_change =
        || Node::fields([node]).iter().any(|field| matches!(field, FieldSource::Op | FieldSource::Before));
    Ok(match node.step() {
        Step::And(sides) => &could_pass(&sides[0], rows)? & &could_pass(&sides[1], rows)?,
        Step::Or(sides) => &could_pass(&sides[0], rows)? | &could_pass(&sides[1], rows)?,
        _ if !changeable(node, rows).is_empty() && !is_about_change() => BooleanBuffer::new_set(rows.len()),
        _ => {
            let (values, faults) = node.evaluate(rows)?;
            let mut holds = Vec::from_iter(rows_where(values.as_boolean(), true).iter());
            faults.iter().for_each(|fault| holds[fault.row] = false);
            holds.into()
        }
    })
}

/// A row that no longer meets the condition becomes a delete, and a delete passes whatever values it has.
pub(crate) fn filter(condition: &Condition, rows: &Rows, changes: &Changes, account: &mut Account) -> Result<Rows> {
    let (Condition(expression), removals) = (condition, changes.removals());
    let (inputs, could_pass) = (changeable(&expression.root, rows), could_pass(&expression.root, rows)?);
    let lacking = &changes.lacking(inputs.iter().copied()) & &could_pass;
    let mut screen = Screen::new(rows, account);
    screen.spared = Some(&removals | &lacking);
    let holds = rows_where(screen.evaluate(expression)?.as_boolean(), true);
    for row in lacking.set_indices() {
        let name = first_absent(rows, changes, &inputs, row);
        screen.reject(row, format!("{}: the change lacks the value of `{name}`", expression.sql));
    }
    let passed = screen.passed().map_or_else(|| BooleanBuffer::new_set(rows.len()), |passed| passed.values().clone());
    let rows = rows.as_deletes(&(&could_pass & &!&holds));
    let removals = rows.changes.as_ref().map_or(removals, |changes| changes.removals());
    let stays = &holds | &(&could_pass & &removals);
    let filtered = &passed & &!&stays;
    account.filter(filtered.set_indices().map(|row| rows.origin(row)), format_args!("{} is not true", expression.sql));
    rows.keep(&(&passed & &stays).into())
}
