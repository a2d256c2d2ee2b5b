//! LIKE and ILIKE. As in Hive, a backslash is a plain character unless `%` or `_` follows it.

use std::cell::OnceCell;

use arrow::datatypes::DataType::Boolean;
use landfall_core::error::Result;
use regex::{Regex, RegexBuilder};

use super::{Function, function};
use crate::call::Outcome;
use crate::coerce::text;
use crate::node::Node;

pub const FUNCTIONS: &[Function] = &[
    function(&["ilike"], &[text, text], |args| like(args, true)),
    function(&["like"], &[text, text], |args| like(args, false)),
];

/// A pattern may come from a record, and parsing one takes many times its size in memory.
const MAX_COMPILED: usize = 1 << 20;

fn like(args: Vec<Node>, any_case: bool) -> Result<Node> {
    let varies = args[1].as_constant().is_none();
    Node::call(args, Boolean, move |call| {
        let (text, source) = (call.text(0), call.text(1));
        let mut pattern = Pattern::new(if varies { "" } else { source(0) }, any_case);
        call.booleans(|row| {
            if varies && pattern.source != source(row) {
                pattern = Pattern::new(source(row), any_case);
            }
            pattern.matches(text(row))
        })
    })
}

/// The patterns that need no regular expression: plain text, with or without a `%` at each end.
#[derive(Clone, Copy)]
enum Shape {
    Whole,
    Start,
    End,
    Within,
    Other,
}

struct Pattern<'a> {
    source: &'a str,
    any_case: bool,
    shape: Shape,
    /// Without the `%` at its ends.
    core: &'a str,
    /// Holds `None` if the pattern is too long.
    regex: OnceCell<Option<Regex>>,
}

impl<'a> Pattern<'a> {
    fn new(source: &'a str, any_case: bool) -> Self {
        let core = source.trim_matches('%');
        let shape = match (source.starts_with('%'), source.ends_with('%')) {
            _ if core.contains(['%', '_', '\\']) || (any_case && !core.is_ascii()) => Shape::Other,
            (false, false) => Shape::Whole,
            (false, true) => Shape::Start,
            (true, false) => Shape::End,
            (true, true) => Shape::Within,
        };
        Self { source, any_case, shape, core, regex: OnceCell::new() }
    }

    fn matches(&self, text: &str) -> Outcome<bool> {
        let is_core = |part: &str| if self.any_case { part.eq_ignore_ascii_case(self.core) } else { part == self.core };
        // Beyond ASCII there are other cases of ASCII letters, such as the Kelvin sign.
        let shape = if self.any_case && !text.is_ascii() { Shape::Other } else { self.shape };
        Ok(match shape {
            Shape::Whole => is_core(text),
            Shape::Start => text.get(..self.core.len()).is_some_and(is_core),
            Shape::End => text.get(text.len().saturating_sub(self.core.len())..).is_some_and(is_core),
            Shape::Within if !self.any_case => text.contains(self.core),
            Shape::Within | Shape::Other => {
                let regex = self.regex.get_or_init(|| self.compile()).as_ref();
                regex.ok_or_else(|| "the pattern of LIKE is too long".to_owned())?.is_match(text)
            }
        })
    }

    fn compile(&self) -> Option<Regex> {
        if self.source.len() > MAX_COMPILED {
            return None;
        }
        // A search with an open end is faster than one that runs to the end of the text.
        let mut regex = String::from(if self.source.starts_with('%') { "" } else { "^" });
        let mut rest = self.source.trim_start_matches('%').chars().peekable();
        let mut end = "$";
        while let Some(next) = rest.next() {
            match next {
                '%' if rest.peek().is_none() => end = "",
                '%' => regex.push_str(".*"),
                '_' => regex.push('.'),
                _ => {
                    let plain = rest.next_if(|after| next == '\\' && matches!(after, '%' | '_')).unwrap_or(next);
                    regex.push_str(&regex::escape(plain.encode_utf8(&mut [0; 4])));
                }
            }
        }
        RegexBuilder::new(&(regex + end)).case_insensitive(self.any_case).dot_matches_new_line(true).build().ok()
    }
}
