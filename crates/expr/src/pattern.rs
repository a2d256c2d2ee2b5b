//! Regular expressions, and replacements that are written as Java's are.

use std::sync::LazyLock;

use landfall_core::error::{Error, Result};
use regex::{CaptureLocations, Regex};

use crate::call::check_growth;

/// An escape, the start of a class, a count, flags that end in `U`, two hyphens, or a character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\\[pPx]\{[[:word:] =]*\}|\\.|\[\^?\]?|\{[0-9,]+\}|\(\?[a-z]*U|--|.")
        .expect("it is a valid pattern")
});

const POSIX_CLASSES: &[&str] = &[
    "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper",
    "XDigit",
];

pub fn compile(pattern: &str) -> Result<Regex> {
    let invalid = |cause: &str| Error::setup(format_args!("`{pattern}` is not a valid pattern: {cause}"));
    Regex::new(&from_java(pattern).map_err(invalid)?).map_err(|error| {
        // The lines before the last draw the pattern, which is not quite the user's.
        invalid(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Translates or refuses what Rust would accept with another meaning than Java's.
fn from_java(pattern: &str) -> Result<String, &'static str> {
    let (mut translated, mut open_classes, mut after_quantifier) = (String::new(), 0, false);
    for token in TOKEN.find_iter(pattern).map(|token| token.as_str()) {
        let in_class = open_classes > 0;
        match token {
            "+" if after_quantifier => return Err("a possessive quantifier is not supported; remove its `+`"),
            _ if !in_class && token.starts_with("(?") => {
                return Err(r"the flag `U` is not supported; use Unicode's classes, such as `\p{L}`");
            }
            _ if let Some(name) = ascii_class(token) => {
                let not = if token.as_bytes()[1].is_ascii_uppercase() { "^" } else { "" };
                translated += &format!("[[:{not}{}:]]", name.to_lowercase());
            }
            r"\v" => translated += r"[\n-\r\x85\u2028\u2029]",
            // To Rust these are the ends of a word, and operators on classes.
            r"\<" | r"\>" => translated += &token[1..],
            "--" if in_class => translated += r"-\-",
            "~" => translated += r"\~",
            _ => translated += token,
        }
        open_classes += i32::from(token.starts_with('[')) - i32::from(in_class && token == "]");
        after_quantifier = !in_class && token.starts_with(['*', '+', '?', '{']);
    }
    Ok(translated)
}

/// In Java these are ASCII, and so a `\d+` that matches can be cast to a number.
fn ascii_class(escape: &str) -> Option<&str> {
    match escape {
        r"\d" | r"\D" => Some("Digit"),
        r"\s" | r"\S" => Some("Space"),
        r"\w" | r"\W" => Some("Word"),
        _ => {
            let name = escape.strip_prefix(r"\p{").or(escape.strip_prefix(r"\P{"))?.strip_suffix('}');
            name.filter(|name| POSIX_CLASSES.contains(name))
        }
    }
}

/// Replaces every match of a pattern. A clone has its own working memory, so make one per batch.
#[derive(Clone)]
pub struct Replacement {
    pattern: Regex,
    /// Text, each followed by a group.
    pieces: Vec<(String, usize)>,
    tail: String,
    groups: CaptureLocations,
}

impl Replacement {
    pub fn of_text(text: &str, with: &str) -> Result<Self> {
        Ok(Self::plain(compile(&regex::escape(text))?, with))
    }

    /// In `with`, `$1` and `${name}` are groups, and a backslash makes the next character plain.
    pub fn of_pattern(pattern: &str, with: &str) -> Result<Self> {
        let mut replacement = Self::plain(compile(pattern)?, "");
        let mut chars = with.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => replacement.tail.push(chars.next().unwrap_or('\\')),
                '$' => {
                    let (group, rest) = group(&replacement.pattern, chars.as_str()).ok_or_else(|| {
                        let advice = "write `\\$` for a dollar sign";
                        Error::setup(format_args!("a `$` in `{with}` names no group of `{pattern}`; {advice}"))
                    })?;
                    replacement.pieces.push((std::mem::take(&mut replacement.tail), group));
                    chars = rest.chars();
                }
                _ => replacement.tail.push(c),
            }
        }
        Ok(replacement)
    }

    fn plain(pattern: Regex, with: &str) -> Self {
        Self { groups: pattern.capture_locations(), pattern, pieces: Vec::new(), tail: with.to_owned() }
    }

    /// Writes the new text to `out`, which must be empty. Fails if the text grows past the limit.
    pub fn apply(&mut self, text: &str, out: &mut String) -> Result<(), String> {
        let (mut copied, mut from) = (0, 0);
        while let Some(found) = (from <= text.len()).then(|| self.pattern.find_at(text, from)).flatten() {
            out.push_str(&text[copied..found.start()]);
            if !self.pieces.is_empty() {
                self.pattern.captures_read_at(&mut self.groups, text, found.start());
            }
            for (plain, group) in &self.pieces {
                out.push_str(plain);
                out.push_str(self.groups.get(*group).map_or("", |(start, end)| &text[start..end]));
                check_growth(out.len().saturating_sub(text.len()))?;
            }
            out.push_str(&self.tail);
            check_growth(out.len().saturating_sub(text.len()))?;
            copied = found.end();
            from = copied + if found.is_empty() { text[copied..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        }
        out.push_str(&text[copied..]);
        check_growth(out.len().saturating_sub(text.len()))
    }
}

/// The group that `after` a dollar sign names, and the text that follows it.
fn group<'a>(pattern: &Regex, after: &'a str) -> Option<(usize, &'a str)> {
    let numbered = |digits: &str| {
        let number = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()));
        number.filter(|&number| number < pattern.captures_len())
    };
    if let Some(braced) = after.strip_prefix('{') {
        let (name, rest) = braced.split_once('}')?;
        return Some((numbered(name).or_else(|| pattern.capture_names().position(|group| group == Some(name)))?, rest));
    }
    [2, 1].into_iter().find_map(|digits| Some((numbered(after.get(..digits)?)?, &after[digits..])))
}
