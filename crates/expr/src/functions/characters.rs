//! Functions that change or drop the characters of a text, one by one.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::Utf8;
use foldhash::HashMap;
use landfall_core::error::Result;

use super::{Function, function, with_default};
use crate::coerce::text;
use crate::node::Node;

pub const FUNCTIONS: &[Function] = &[
    function(&["initcap"], &[text], initcap),
    function(&["lower", "lcase"], &[text], |args| change_case(args, <[u8]>::to_ascii_lowercase, lower)),
    function(&["ltrim"], &[text, text], |args| trim(args, true, false)).optional(1),
    function(&["reverse"], &[text], reverse),
    function(&["rtrim"], &[text, text], |args| trim(args, false, true)).optional(1),
    function(&["translate"], &[text, text, text], translate),
    function(&["trim"], &[text, text], |args| trim(args, true, true)).optional(1),
    function(&["upper", "ucase"], &[text], |args| change_case(args, <[u8]>::to_ascii_uppercase, upper)),
];

/// ASCII keeps its length, so a column of nothing else is converted in one pass.
fn change_case(args: Vec<Node>, of_ascii: fn(&[u8]) -> Vec<u8>, of_any: fn(&str, &mut String)) -> Result<Node> {
    Node::call(args, Utf8, move |call| {
        let texts = call.args[0].array.as_string::<i32>();
        let offsets = texts.offsets();
        let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
        if bytes.is_ascii() {
            let offsets = if offsets[0] == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
            return Ok(Arc::new(StringArray::try_new(offsets, of_ascii(bytes).into(), texts.nulls().cloned())?));
        }
        call.texts(|row, out| {
            of_any(texts.value(row), out);
            Ok(())
        })
    })
}

fn lower(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else if text.contains('Σ') {
        // The one letter whose lower case depends on its place in the word.
        out.push_str(&text.to_lowercase());
    } else {
        text.chars().flat_map(char::to_lowercase).for_each(|lower| out.push(lower));
    }
}

fn upper(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_uppercase();
    } else {
        text.chars().flat_map(char::to_uppercase).for_each(|upper| out.push(upper));
    }
}

/// A word starts only after white space, as in Hive.
fn initcap(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Utf8, |call| {
        let text = call.text(0);
        call.texts(|row, out| {
            for word in text(row).split_inclusive(char::is_whitespace) {
                let mut chars = word.chars();
                out.extend(chars.next().into_iter().flat_map(char::to_uppercase));
                out.extend(chars.flat_map(char::to_lowercase));
            }
            Ok(())
        })
    })
}

fn reverse(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Utf8, |call| {
        let text = call.text(0);
        call.texts(|row, out| {
            out.extend(text(row).chars().rev());
            Ok(())
        })
    })
}

/// Unless it is given characters it drops only spaces, and no other white space, as in Hive.
fn trim(args: Vec<Node>, start: bool, end: bool) -> Result<Node> {
    Node::call(with_default(args, 1, " ")?, Utf8, move |call| {
        let (text, characters) = (call.text(0), call.text(1));
        call.slices(|row| {
            let (text, characters) = (text(row), characters(row));
            let listed = |found: char| characters.chars().any(|listed| listed == found);
            let text = if start { text.trim_start_matches(listed) } else { text };
            Ok(if end { text.trim_end_matches(listed) } else { text })
        })
    })
}

fn translate(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Utf8, |call| {
        let (text, from, to) = (call.text(0), call.text(1), call.text(2));
        let (mut table, mut filled_for) = (Translation::new(), ("", ""));
        call.texts(|row, out| {
            if filled_for != (from(row), to(row)) {
                filled_for = (from(row), to(row));
                table.fill(from(row), to(row));
            }
            out.extend(text(row).chars().filter_map(|old| table.get(old)));
            Ok(())
        })
    })
}

/// What each listed character becomes: another one, or nothing.
struct Translation {
    ascii: [Option<Option<char>>; 128],
    others: HashMap<char, Option<char>>,
}

impl Translation {
    fn new() -> Self {
        Self { ascii: [None; 128], others: HashMap::default() }
    }

    /// A character that `from` repeats goes by its first place.
    fn fill(&mut self, from: &str, to: &str) {
        self.ascii.fill(None);
        self.others.clear();
        let mut to = to.chars();
        for old in from.chars() {
            let new = to.next();
            match self.ascii.get_mut(old as usize) {
                Some(entry) => entry.get_or_insert(new),
                None => self.others.entry(old).or_insert(new),
            };
        }
    }

    fn get(&self, old: char) -> Option<char> {
        self.ascii.get(old as usize).copied().unwrap_or_else(|| self.others.get(&old).copied()).unwrap_or(Some(old))
    }
}
