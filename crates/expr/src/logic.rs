//! SQL's logic of three values, in which NULL stands for a truth that is not known.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType::Boolean;
use landfall_core::error::Result;

use crate::node::Node;

/// The rows that hold `truth`, and so are not NULL.
pub fn rows_where(values: &BooleanArray, truth: bool) -> BooleanBuffer {
    let matching = if truth { values.values().clone() } else { !values.values() };
    values.nulls().map_or_else(|| matching.clone(), |present| &matching & present.inner())
}

/// OR if one side that is true `decides` the result, and AND if one that is false does.
pub fn connect(left: &BooleanArray, right: &BooleanArray, decides: bool) -> BooleanArray {
    if left.null_count() + right.null_count() == 0 {
        return if decides { left.values() | right.values() } else { left.values() & right.values() }.into();
    }
    let decided = &rows_where(left, decides) | &rows_where(right, decides);
    let opposite = &rows_where(left, !decides) & &rows_where(right, !decides);
    let known = &decided | &opposite;
    BooleanArray::new(if decides { decided } else { opposite }, Some(known.into()))
}

pub fn not_if(negated: bool, node: Node) -> Result<Node> {
    if !negated {
        return Ok(node);
    }
    Node::call(vec![node], Boolean, |call| {
        let values = call.args[0].array.as_boolean();
        Ok(Arc::new(BooleanArray::new(!values.values(), values.nulls().cloned())))
    })
}

/// `IS TRUE` or `IS FALSE`, which is never NULL.
pub fn is(node: Node, truth: bool) -> Result<Node> {
    Node::call_with_nulls(vec![node], Boolean, move |call| {
        Ok(Arc::new(BooleanArray::from(rows_where(call.args[0].array.as_boolean(), truth))))
    })
}

pub fn is_not_null(args: Vec<Node>) -> Result<Node> {
    Node::call_with_nulls(args, Boolean, |call| {
        Ok(Arc::new(BooleanArray::from(call.args[0].present_among(&call.wanted))))
    })
}
