//! Rust values as constants of an expression.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int8Array, Int32Array, Int64Array, StringArray};

/// A Rust value that can be a constant of an expression.
pub trait Literal {
    /// An array of one.
    fn into_array(self) -> ArrayRef;
}

impl Literal for bool {
    fn into_array(self) -> ArrayRef {
        Arc::new(BooleanArray::from(vec![self]))
    }
}

impl Literal for i8 {
    fn into_array(self) -> ArrayRef {
        Arc::new(Int8Array::from(vec![self]))
    }
}

impl Literal for i32 {
    fn into_array(self) -> ArrayRef {
        Arc::new(Int32Array::from(vec![self]))
    }
}

impl Literal for i64 {
    fn into_array(self) -> ArrayRef {
        Arc::new(Int64Array::from(vec![self]))
    }
}

impl Literal for f64 {
    fn into_array(self) -> ArrayRef {
        Arc::new(Float64Array::from(vec![self]))
    }
}

impl Literal for &str {
    fn into_array(self) -> ArrayRef {
        Arc::new(StringArray::from(vec![self]))
    }
}
