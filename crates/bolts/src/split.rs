//! Makes a row of each word, or other part, of a text field.

use std::sync::Arc;

use arrow::array::{ArrayBuilder, StringArray, StringBuilder};
use arrow::datatypes::{DataType, SchemaRef};
use landfall_api::bolt::Bolt;
use landfall_api::fields::TextField;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::compile_pattern;
use memchr::memmem::Finder;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::fan_out::FanOut;
use crate::words::{Words, is_space};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The text to split. Its parts take its place.
    field: String,
    /// The name of the field that holds a part. By default it is that of `field`.
    into: Option<String>,
    /// The exact text between parts. Without this or `pattern`, it is any white space.
    delimiter: Option<String>,
    /// A regular expression for the text between parts.
    pattern: Option<String>,
    /// Makes rows of empty parts too.
    #[serde(default)]
    keep_empty: bool,
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn Bolt>> {
        let text = TextField::find(&self.field, input).at("field")?;
        let separator = match (self.delimiter.as_deref(), self.pattern.as_deref()) {
            (None, None) => Separator::Space,
            (Some(""), None) => {
                return Err(Error::setup("delimiter: it is empty; leave it out to split at white space"));
            }
            (Some(delimiter), None) => Separator::Text(Finder::new(delimiter).into_owned().into()),
            (None, Some(pattern)) => Separator::Pattern(compile_pattern(pattern).at("pattern")?),
            (Some(_), Some(_)) => return Err(Error::setup("pattern: give either `delimiter` or `pattern`")),
        };
        let fan_out = FanOut::plan(&self.field, self.into.as_deref(), DataType::Utf8, input).at("into")?;
        Ok(Box::new(Split { text, separator, keep_empty: self.keep_empty, fan_out }))
    }
}

#[derive(Clone)]
enum Separator {
    Space,
    Text(Box<Finder<'static>>),
    Pattern(Regex),
}

struct Split {
    text: TextField,
    separator: Separator,
    keep_empty: bool,
    fan_out: FanOut,
}

impl Bolt for Split {
    fn schema(&self) -> &SchemaRef {
        &self.fan_out.schema
    }

    fn keeps_fields(&self) -> bool {
        true
    }

    fn splits(&self) -> bool {
        true
    }

    fn prune(&mut self, read_after: &Reads) -> Reads {
        self.fan_out.read_after = read_after.clone();
        Reads::All
    }

    fn inspects(&self) -> Option<Reads> {
        Some(self.text.0.reads())
    }

    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let texts = self.text.values(rows)?;
        // A clone, so that workers do not queue for a pattern's working memory.
        let (counts, parts) = match &self.separator.clone() {
            Separator::Space if !self.keep_empty => Words::of(&texts).cut()?,
            Separator::Space => self.cut(&texts, |text| text.split(|c| u8::try_from(c).is_ok_and(is_space))),
            Separator::Text(delimiter) => self.cut(&texts, |text| between(text, delimiter)),
            Separator::Pattern(pattern) => self.cut(&texts, |text| pattern.split(text)),
        };
        self.fan_out.apply(rows, &counts, Arc::new(parts), account)
    }
}

impl Split {
    /// How many parts each text has, and all of them.
    fn cut<'a, Parts: Iterator<Item = &'a str>>(
        &self,
        texts: &'a StringArray,
        split: impl Fn(&'a str) -> Parts,
    ) -> (Vec<usize>, StringArray) {
        let mut parts = StringBuilder::with_capacity(0, texts.values().len());
        let counts = texts.iter().map(|text| {
            let before = parts.len();
            let kept = text.into_iter().flat_map(&split).filter(|part| self.keep_empty || !part.is_empty());
            kept.for_each(|part| parts.append_value(part));
            parts.len() - before
        });
        (counts.collect(), parts.finish())
    }
}

/// As `str::split`, but the search is set up once and tests many bytes at a time.
fn between<'a>(text: &'a str, delimiter: &Finder<'_>) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(end) = delimiter.find(text.as_bytes()) else { return Some(text) };
        rest = Some(&text[end + delimiter.needle().len()..]);
        Some(&text[..end])
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{refusal, run, select, texts};

    const SPLIT: &str = "type = 'split'\nfield = 'value'\n";

    #[test]
    fn makes_a_row_of_each_word_and_accounts_for_all() {
        let rows =
            select(&["value", "_offset * 10 AS n"], &texts(&[Some(" a\tb  c\r\n"), Some(" "), None, Some("東京")]));
        let (rows, account) = run(&format!("{SPLIT}into = 'word'"), &rows);
        assert_eq!(rows, ["0 a 0", "0 b 0", "0 c 0", "3 東京 30"]);
        assert_eq!((account.added, account.filtered), (vec![(0, 2), (3, 0)], vec![1, 2]));
    }

    #[test]
    fn splits_at_a_delimiter_or_a_pattern() {
        let rows = texts(&[Some("a||b1.c")]);
        assert_eq!(run(&format!("{SPLIT}delimiter = '|'"), &rows).0, ["0 a", "0 b1.c"]);
        assert_eq!(run(&format!("{SPLIT}delimiter = '|'\nkeep_empty = true"), &rows).0, ["0 a", "0 ", "0 b1.c"]);
        assert_eq!(run(&format!("{SPLIT}pattern = '[^a-z]+'"), &rows).0, ["0 a", "0 b", "0 c"]);
    }

    #[test]
    fn any_delimiter_parts_a_text_as_the_standard_library_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for delimiter in ["|", "||", "é", "a|é"].repeat(200) {
            let text = String::from_iter((0..random.usize(..80)).map(|_| ['a', '|', 'é', 'è'][random.usize(..4)]));
            assert!(super::between(&text, &super::Finder::new(delimiter)).eq(text.split(delimiter)), "{text}");
        }
    }

    #[test]
    fn rejects_a_row_whose_copies_would_be_huge() {
        let long = "a ".repeat(10_000);
        let rows = texts(&[Some(&long), Some("b")]);
        assert_eq!(run(SPLIT, &rows).0.len(), 10_001);
        let (rows, account) = run(SPLIT, &select(&["value", "value AS copy"], &rows));
        assert_eq!(rows, ["1 b b"]);
        assert!(account.rejected[0].reason.contains("10000 parts"));
        let few_but_wide = "a ".repeat(100) + &"b".repeat(900_000);
        let (rows, account) =
            run(SPLIT, &select(&["value", "value AS copy"], &texts(&[Some(&few_but_wide), Some("b")])));
        assert_eq!(rows, ["1 b b"]);
        assert!(account.rejected[0].reason.contains("101 parts"));
    }

    #[test]
    fn refuses_a_name_that_is_taken() {
        let refusal = refusal(&format!("{SPLIT}into = 'N'"), &select(&["value", "1 AS n"], &texts(&[])));
        assert_eq!(refusal, "into: there is a field `N` already; choose another name");
    }
}
