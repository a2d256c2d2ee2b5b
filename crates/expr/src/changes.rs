//! Selections and conditions over a database's changes, in which a row may be a delete or lack some columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{Schema, SchemaRef};
use landfall_core::error::{Error, Result};
use landfall_core::record::changes::{Changes, Op, key_name};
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

fn names(node: &Node, field: FieldSource) -> bool {
    Node::fields([node]).contains(&field)
}

/// Fails unless AND, OR and NOT alone join what a condition says of `_op` to what it says of the row's values. Nothing
/// else tells a row that has moved out from a change that is not wanted.
pub(crate) fn check_condition(node: &Node, input: &Schema) -> Result<()> {
    let is_changeable =
        |field: &FieldSource| matches!(*field, FieldSource::Column(column) if key_name(input.field(column)).is_none());
    match node.step() {
        Step::And(sides) | Step::Or(sides) => sides.iter().try_for_each(|side| check_condition(side, input)),
        Step::Call { args, .. } if node.is_not => check_condition(&args[0], input),
        _ if names(node, FieldSource::Op) && Node::fields([node]).iter().any(is_changeable) => {
            Err(Error::setup("join what it says of `_op` to what it says of the columns only by AND, OR and NOT"))
        }
        _ => Ok(()),
    }
}

/// The rows for which the condition could have been `truth`, had their keys had other values.
fn could_be(truth: bool, node: &Node, rows: &Rows, changes: &Changes) -> Result<BooleanBuffer> {
    let side = |node: &Node| could_be(truth, node, rows, changes);
    let has_values = || !changeable(node, rows).is_empty();
    Ok(match (node.step(), truth) {
        (Step::And(sides), true) | (Step::Or(sides), false) => &side(&sides[0])? & &side(&sides[1])?,
        (Step::And(sides) | Step::Or(sides), _) => &side(&sides[0])? | &side(&sides[1])?,
        (Step::Call { args, .. }, _) if node.is_not => could_be(!truth, &args[0], rows, changes)?,
        _ if has_values() && !names(node, FieldSource::Before) => BooleanBuffer::new_set(rows.len()),
        _ => {
            let (values, faults) = node.evaluate(rows)?;
            let mut holds = Vec::from_iter(rows_where(values.as_boolean(), truth).iter());
            faults.iter().for_each(|fault| holds[fault.row] = false);
            // A removal has no new values to compare with `_before`, and a truncate has not even a key.
            let is_of_values = has_values() || names(node, FieldSource::Before);
            let is_of_row = |field: &FieldSource| matches!(field, FieldSource::Column(_) | FieldSource::PrimaryKey);
            let is_of_row = Node::fields([node]).iter().any(is_of_row);
            for (holds, op) in holds.iter_mut().zip(changes.ops()) {
                *holds |= (is_of_values && op.removes()) || (is_of_row && op == Op::Truncate);
            }
            holds.into()
        }
    })
}

/// A row that no longer meets the condition becomes a delete, and a delete passes whatever values it has.
pub(crate) fn filter(condition: &Condition, rows: &Rows, changes: &Changes, account: &mut Account) -> Result<Rows> {
    let (Condition(expression), removals) = (condition, changes.removals());
    let (inputs, could_pass) = (changeable(&expression.root, rows), could_be(true, &expression.root, rows, changes)?);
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
