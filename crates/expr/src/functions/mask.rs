//! Hive's functions for hiding personal data in text.

use std::ops::Range;

use arrow::datatypes::DataType::{Null, Utf8};
use arrow::datatypes::Int64Type;
use landfall_core::error::{Error, Result};

use super::strings::count;
use super::{Conversion, Function, encodings, function, with_default};
use crate::coerce::{self, text, whole};
use crate::node::Node;

const PARTIAL: &[Conversion] = &[string, whole, text, text, text, text];

pub const FUNCTIONS: &[Function] = &[
    function(&["mask"], &[string, text, text, text, text], |mut args| {
        args.insert(1, Node::literal(0_i64)?);
        mask(args, |_, length| 0..length)
    })
    .optional(4),
    function(&["mask_first_n"], PARTIAL, |args| mask(args, |n, _| 0..n)).optional(5),
    function(&["mask_last_n"], PARTIAL, |args| mask(args, |n, length| length - n..length)).optional(5),
    function(&["mask_show_first_n"], PARTIAL, |args| mask(args, |n, length| n..length)).optional(5),
    function(&["mask_show_last_n"], PARTIAL, |args| mask(args, |n, length| 0..length - n)).optional(5),
    function(&["mask_hash"], &[string], |mut args| {
        encodings::sha2(vec![coerce::bytes(args.remove(0))?, Node::literal(256_i64)?])
    }),
];

/// Hive masks numbers and dates in other ways, so they are not taken for text.
fn string(node: Node) -> Result<Node> {
    if matches!(node.data_type, Utf8 | Null) { text(node) } else { Err(coerce::mismatch("a STRING", &node)) }
}

/// `hidden` gives the characters to mask, from the function's `n` and the text's length.
fn mask(args: Vec<Node>, hidden: fn(usize, usize) -> Range<usize>) -> Result<Node> {
    let mut args = with_default(args, 1, 4_i64)?;
    let mut masks = [Some('X'), Some('x'), Some('n'), None];
    for (mask, arg) in masks.iter_mut().zip(args.split_off(2)) {
        *mask = match arg.constant_text("a mask")? {
            "-1" => None,
            one if one.chars().count() == 1 => one.chars().next(),
            other => return Err(Error::setup(format_args!("a mask is one character, or -1 for none, not `{other}`"))),
        };
    }
    let [upper, lower, digit, other] = masks;
    let masked = move |c: char| match c {
        _ if c.is_uppercase() => upper,
        _ if c.is_lowercase() => lower,
        _ if c.is_numeric() => digit,
        _ => other,
    };
    Node::call(args, Utf8, move |call| {
        let (text, n) = (call.text(0), call.number::<Int64Type>(1));
        call.texts(|row, out| {
            let length = text(row).chars().count();
            let hidden = hidden(count(n(row)).min(length), length);
            let chars = text(row).chars().enumerate();
            out.extend(chars.map(|(index, c)| masked(c).filter(|_| hidden.contains(&index)).unwrap_or(c)));
            Ok(())
        })
    })
}
