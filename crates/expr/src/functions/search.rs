//! Functions that look for one text in another. Positions count characters, from 1, and 0 means not found.

use arrow::datatypes::DataType::{Boolean, Int32, Utf8};
use arrow::datatypes::{Int32Type, Int64Type};
use foldhash::HashMap;
use landfall_core::error::Result;
use memchr::{memchr_iter, memmem, memrchr_iter};

use super::strings::{byte_of, count, length};
use super::{Function, function, with_default};
use crate::coerce::{text, whole};
use crate::node::Node;

pub const FUNCTIONS: &[Function] = &[
    function(&["ends_with"], &[text, text], |args| test(args, |text, part| text.ends_with(part))),
    function(&["find_in_set"], &[text, text], find_in_set),
    function(&["instr"], &[text, text], instr),
    function(&["levenshtein"], &[short_text, short_text], levenshtein),
    function(&["locate"], &[text, text, whole], locate).optional(1),
    function(&["split_part"], &[text, text, whole], split_part),
    function(&["starts_with"], &[text, text], |args| test(args, |text, part| text.starts_with(part))),
    function(&["substring_index"], &[text, text, whole], substring_index),
];

fn test(args: Vec<Node>, holds: fn(&str, &str) -> bool) -> Result<Node> {
    Node::call(args, Boolean, move |call| {
        let (text, part) = (call.text(0), call.text(1));
        call.booleans(|row| Ok(holds(text(row), part(row))))
    })
}

fn find_in_set(args: Vec<Node>) -> Result<Node> {
    let positions = args[1].constant_text("the list").ok().map(|list| {
        let mut positions = HashMap::default();
        for (item, position) in list.split(',').zip(1..) {
            positions.entry(item.to_owned()).or_insert(position);
        }
        positions
    });
    Node::call(args, Int32, move |call| {
        let (sought, list) = (call.text(0), call.text(1));
        call.numbers::<Int32Type>(|row| {
            Ok(match &positions {
                Some(positions) => positions.get(sought(row)).copied().unwrap_or(0),
                None => list(row).split(',').position(|item| item == sought(row)).map_or(0, |index| index as i32 + 1),
            })
        })
    })
}

fn instr(args: Vec<Node>) -> Result<Node> {
    let finder = args[1].constant_text("the part").ok().map(|part| memmem::Finder::new(part).into_owned());
    Node::call(args, Int32, move |call| {
        let (text, part) = (call.text(0), call.text(1));
        call.numbers::<Int32Type>(|row| {
            let found = match &finder {
                Some(finder) => finder.find(text(row).as_bytes()),
                None => occurrence(text(row), part(row), 1),
            };
            Ok(found.map_or(0, |at| length(&text(row)[..at]) as i32 + 1))
        })
    })
}

fn locate(args: Vec<Node>) -> Result<Node> {
    Node::call(with_default(args, 2, 1_i64)?, Int32, |call| {
        let (needle, text, from) = (call.text(0), call.text(1), call.number::<Int64Type>(2));
        call.numbers::<Int32Type>(|row| {
            let start = byte_of(text(row), count(from(row)).saturating_sub(1));
            let found = text(row)[start..].find(needle(row)).map(|at| text(row)[..start + at].chars().count() + 1);
            Ok(found.filter(|&position| (1..=position).contains(&count(from(row)))).unwrap_or(0) as i32)
        })
    })
}

/// For `levenshtein`, whose time is the product of two lengths.
fn short_text(node: Node) -> Result<Node> {
    const MAX_CHARS: usize = 5000;
    Node::call(vec![text(node)?], Utf8, |call| {
        let text = call.text(0);
        call.slices(|row| match text(row).chars().nth(MAX_CHARS) {
            Some(_) => Err(format!("levenshtein takes at most {MAX_CHARS} characters").into()),
            None => Ok(text(row)),
        })
    })
}

fn levenshtein(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Int32, |call| {
        let (from, to) = (call.text(0), call.text(1));
        // Each character of `to`, with the distance from what has been read of `from` to the text that it ends.
        let mut distances: Vec<(char, i32)> = Vec::new();
        call.numbers::<Int32Type>(|row| {
            distances.clear();
            distances.extend(to(row).chars().zip(1..));
            let mut last = distances.len() as i32;
            for (read, index) in from(row).chars().zip(0..) {
                let mut diagonal = index;
                last = index + 1;
                for (wanted, distance) in &mut distances {
                    last = (diagonal + i32::from(read != *wanted)).min(last.min(*distance) + 1);
                    diagonal = std::mem::replace(distance, last);
                }
            }
            Ok(last)
        })
    })
}

/// The byte at which `part` starts for the `n`th time, counted from the end if `n` is negative. Matches do not overlap.
fn occurrence(text: &str, part: &str, n: i64) -> Option<usize> {
    let (text, skipped) = (text.as_bytes(), (n.unsigned_abs() as usize).checked_sub(1)?);
    match (part.as_bytes(), n) {
        (&[byte], 1..) => memchr_iter(byte, text).nth(skipped),
        (&[byte], _) => memrchr_iter(byte, text).nth(skipped),
        (part, 1) => memmem::find(text, part),
        (part, 2..) => memmem::find_iter(text, part).nth(skipped),
        (part, _) => memmem::rfind_iter(text, part).nth(skipped),
    }
}

/// What stands before the `n`th separator, or after it if `n` counts from the end. With fewer, it is all of `text`.
fn up_to<'a>(text: &'a str, separator: &str, n: i64) -> &'a str {
    occurrence(text, separator, n).map_or(text, |at| if n > 0 { &text[..at] } else { &text[at + separator.len()..] })
}

/// A part that is not there is empty, and an empty separator splits nothing.
fn split_part(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Utf8, |call| {
        let (text, separator, n) = (call.text(0), call.text(1), call.number::<Int64Type>(2));
        call.slices(|row| {
            let (text, separator, n) = (text(row), separator(row), n(row));
            let rest = match n {
                0 => return Err("there is no part 0; the first is 1 and the last is -1".to_owned().into()),
                _ if separator.is_empty() => return Ok(if n.unsigned_abs() == 1 { text } else { "" }),
                1 | -1 => text,
                2.. => occurrence(text, separator, n - 1).map_or("", |at| &text[at + separator.len()..]),
                _ => occurrence(text, separator, n + 1).map_or("", |at| &text[..at]),
            };
            Ok(up_to(rest, separator, n.signum()))
        })
    })
}

fn substring_index(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Utf8, |call| {
        let (text, separator, n) = (call.text(0), call.text(1), call.number::<Int64Type>(2));
        call.slices(|row| {
            Ok(if n(row) == 0 || separator(row).is_empty() { "" } else { up_to(text(row), separator(row), n(row)) })
        })
    })
}
