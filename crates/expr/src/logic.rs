//! NOT, and the tests for truth and for NULL.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::datatypes::DataType::Boolean;
use landfall_core::error::Result;

use crate::node::Node;
use crate::three_valued::rows_where;

pub fn not_if(negated: bool, node: Node) -> Result<Node> {
    if !negated {
        return Ok(node);
    }
    let mut not = Node::call(vec![node], Boolean, |call| {
        let values = call.args[0].array.as_boolean();
        Ok(Arc::new(BooleanArray::new(!values.values(), values.nulls().cloned())))
    })?;
    not.is_not = true;
    Ok(not)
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
