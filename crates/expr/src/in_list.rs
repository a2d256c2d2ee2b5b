//! `value IN (a, b, ...)`.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType::{Binary, Boolean, Utf8};
use foldhash::HashSet;
use landfall_core::error::Result;

use crate::compare::comparable;
use crate::node::Node;
use crate::order::Comparison;
use crate::three_valued::connect;

/// Up to this many constants, comparing the column with each is faster than hashing it.
const FEW: usize = 4;

/// `args` are the value and then the list. The result is that of `value = a OR value = b OR ...`.
pub fn plan(args: Vec<Node>) -> Result<Node> {
    let mut list = comparable(args)?;
    let value = list.remove(0);
    let hashable = |item: &Node| item.data_type != Boolean && item.as_constant().is_some_and(|item| item.is_valid(0));
    let mut set = HashSet::<Box<[u8]>>::default();
    if list.iter().filter(|item| hashable(item)).count() > FEW {
        for item in list.extract_if(.., |item| hashable(item)) {
            set.extend(item.as_constant().map(|item| Elements::of(item).get(0).into()));
        }
    }
    list.insert(0, value);
    Node::call_with_nulls(list, Boolean, move |call| {
        let values = call.args[0].spread(call.rows())?;
        let in_set = if set.is_empty() {
            BooleanBuffer::new_unset(call.rows())
        } else {
            let elements = Elements::of(&values);
            BooleanBuffer::collect_bool(call.rows(), |row| set.contains(elements.get(row)))
        };
        let mut found = BooleanArray::new(in_set, values.nulls().cloned());
        for item in &call.args[1..] {
            found = connect(&found, &Comparison::Equal.apply(&values, item)?, true);
        }
        Ok(Arc::new(found))
    })
}

/// The bytes of an array's elements. Those of [`comparable`] values are equal if the values are.
enum Elements<'a> {
    Varying { offsets: &'a [i32], bytes: &'a [u8] },
    Fixed { width: usize, bytes: Buffer },
}

impl<'a> Elements<'a> {
    /// For any single value but a BOOLEAN.
    fn of(array: &'a dyn Array) -> Self {
        match array.data_type() {
            Utf8 => {
                let texts = array.as_string::<i32>();
                Self::Varying { offsets: texts.value_offsets(), bytes: texts.value_data() }
            }
            Binary => {
                let binaries = array.as_binary::<i32>();
                Self::Varying { offsets: binaries.value_offsets(), bytes: binaries.value_data() }
            }
            other => {
                let (width, data) = (other.primitive_width().unwrap_or_default(), array.to_data());
                Self::Fixed { width, bytes: data.buffers()[0].slice(data.offset() * width) }
            }
        }
    }

    fn get(&self, index: usize) -> &[u8] {
        match self {
            Self::Varying { offsets, bytes } => &bytes[offsets[index] as usize..offsets[index + 1] as usize],
            Self::Fixed { width, bytes } => &bytes[index * width..][..*width],
        }
    }
}
