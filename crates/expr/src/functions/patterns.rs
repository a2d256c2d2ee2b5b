//! Functions that take a regular expression. It is a constant, and so is checked while planning.
//!
//! Each batch works with a clone, so that workers do not queue for a pattern's working memory.

use std::sync::Arc;

use arrow::array::{ListBuilder, MapBuilder, StringBuilder};
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use indexmap::IndexMap;
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::map_of;
use regex::Regex;

use super::{Function, function, with_default};
use crate::call::Miss;
use crate::coerce::{text, whole};
use crate::node::Node;
use crate::pattern::{Replacement, compile};

pub const FUNCTIONS: &[Function] = &[
    function(&["rlike", "regexp", "regexp_like"], &[text, text], rlike),
    function(&["regexp_extract"], &[text, text, whole], regexp_extract).optional(1),
    function(&["regexp_replace"], &[text, text, text], regexp_replace),
    function(&["split"], &[text, text], split),
    function(&["str_to_map"], &[text, text, text], str_to_map).optional(2),
];

fn pattern(arg: &Node) -> Result<Regex> {
    compile(arg.constant_text("the pattern")?)
}

fn rlike(args: Vec<Node>) -> Result<Node> {
    let pattern = pattern(&args[1])?;
    Node::call(args, Boolean, move |call| {
        let (text, pattern) = (call.text(0), pattern.clone());
        call.booleans(|row| Ok(pattern.is_match(text(row))))
    })
}

/// Empty if nothing matches, but NULL if the match does without the group.
fn regexp_extract(args: Vec<Node>) -> Result<Node> {
    let args = with_default(args, 2, 1_i64)?;
    let pattern = pattern(&args[1])?;
    let group = args[2].constant_whole();
    let last = pattern.captures_len() - 1;
    let group =
        group.and_then(|group| usize::try_from(group).ok()).filter(|&group| group <= last).ok_or_else(|| {
            Error::setup(match last {
                0 => "the pattern has no group; add `, 0` after it for the whole match".to_owned(),
                _ => format!("the third argument must be a group of the pattern: from 0, the whole match, to {last}"),
            })
        })?;
    Node::call(args, Utf8, move |call| {
        let (text, pattern) = (call.text(0), pattern.clone());
        let mut groups = pattern.capture_locations();
        call.slices(|row| match pattern.captures_read(&mut groups, text(row)) {
            Some(_) => groups.get(group).map(|(start, end)| &text(row)[start..end]).ok_or(Miss::Null),
            None => Ok(""),
        })
    })
}

fn regexp_replace(args: Vec<Node>) -> Result<Node> {
    let (pattern, with) = (args[1].constant_text("the pattern")?, args[2].constant_text("the replacement")?);
    let replacement = Replacement::of_pattern(pattern, with)?;
    Node::call(args, Utf8, move |call| {
        let (text, mut replacement) = (call.text(0), replacement.clone());
        call.texts(|row, out| Ok(replacement.apply(text(row), out)?))
    })
}

fn split(args: Vec<Node>) -> Result<Node> {
    let pattern = pattern(&args[1])?;
    Node::call(args, DataType::new_list(Utf8, true), move |call| {
        let (text, pattern) = (call.text(0), pattern.clone());
        let mut lists = ListBuilder::new(StringBuilder::new());
        for row in 0..call.rows() {
            lists.append_option(call.wanted.value(row).then(|| {
                // In Java, an empty match at the start does not make an empty first part.
                let empty_start = pattern.find(text(row)).is_some_and(|first| first.end() == 0);
                pattern.split(text(row)).skip(empty_start.into()).map(Some)
            }));
        }
        Ok(Arc::new(lists.finish()))
    })
}

fn str_to_map(args: Vec<Node>) -> Result<Node> {
    let args = with_default(with_default(args, 1, ",")?, 2, ":")?;
    let separators = (pattern(&args[1])?, pattern(&args[2])?);
    Node::call(args, map_of(Utf8, Utf8), move |call| {
        let (text, (between, within)) = (call.text(0), separators.clone());
        let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
        let mut entries = IndexMap::new();
        for row in 0..call.rows() {
            if call.wanted.value(row) {
                entries.extend(between.split(text(row)).map(|entry| {
                    within.find(entry).map_or((entry, None), |at| (&entry[..at.start()], Some(&entry[at.end()..])))
                }));
            }
            for (key, value) in entries.drain(..) {
                maps.keys().append_value(key);
                maps.values().append_option(value);
            }
            maps.append(call.wanted.value(row))?;
        }
        Ok(Arc::new(maps.finish()))
    })
}
