//! Drops rows by what a text field holds, and tidies that field in the others.

use std::sync::Arc;

use arrow::array::{Array, StringBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use landfall_api::bolt::Bolt;
use landfall_api::fields::TextField;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::changes::key_name;
use landfall_core::record::text::{check_batch_text, quote};
use landfall_core::record::{Account, FieldSource, Reads, Rows};
use landfall_expr::{Replacement, compile_pattern};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The text to test and to change.
    field: String,
    /// Drops a row whose text is NULL, empty or only white space.
    #[serde(default)]
    drop_empty: bool,
    /// Drops a row whose text contains any of these, in the same letter case.
    #[serde(default)]
    drop_containing: Vec<String>,
    /// Drops a row in whose text any of these regular expressions finds a match.
    #[serde(default)]
    drop_matching: Vec<String>,
    /// Logs each dropped row at level INFO: its first 80 characters, the reason, and its topic, partition and offset.
    #[serde(default)]
    log_dropped: bool,
    /// Replacements, each made in the result of the one before.
    #[serde(default)]
    replace: Vec<Replace>,
    /// Takes white space off both ends, after the replacements.
    #[serde(default)]
    trim: bool,
    /// Changes the letter case, last of all.
    case: Option<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replace {
    /// The exact text to replace.
    text: Option<String>,
    /// Instead of `text`: a regular expression.
    pattern: Option<String>,
    /// What takes its place. After a `pattern`, `$1` and `${name}` stand for groups.
    with: String,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Case {
    Lower,
    Upper,
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn Bolt>> {
        let text = TextField::find(&self.field, input).at("field")?;
        let FieldSource::Column(column) = text.0 else {
            return Err(Error::setup(format_args!("field: `{}` is Kafka's; `select` it as a field first", self.field)));
        };
        if key_name(input.field(column)).is_some() && (!self.replace.is_empty() || self.trim || self.case.is_some()) {
            return Err(Error::setup(format_args!(
                "field: `{}` is in the primary key, and several rows could come to have the same",
                self.field
            )));
        }
        let containing = self.drop_containing.iter().map(|text| {
            let pattern = filled(text).and_then(|text| compile_pattern(&regex::escape(text)));
            Ok((pattern.at("drop_containing")?, format!("contains {text:?}")))
        });
        let matching = self.drop_matching.iter().map(|pattern| {
            Ok((filled(pattern).and_then(compile_pattern).at("drop_matching")?, format!("matches `{pattern}`")))
        });
        let replacements = self.replace.iter().enumerate();
        let replacements = replacements.map(|(index, replace)| replace.plan().at(format_args!("replace[{index}]")));
        Ok(Box::new(Cleanse {
            schema: input.clone(),
            text,
            column,
            drop_empty: self.drop_empty,
            drops: containing.chain(matching).collect::<Result<_>>()?,
            log_dropped: self.log_dropped,
            replacements: replacements.collect::<Result<_>>()?,
            trim: self.trim,
            case: self.case,
        }))
    }
}

impl Replace {
    fn plan(&self) -> Result<Replacement> {
        match (&self.text, &self.pattern) {
            (Some(text), None) => Replacement::of_text(filled(text)?, &self.with),
            (None, Some(pattern)) => Replacement::of_pattern(filled(pattern)?, &self.with),
            _ => Err(Error::setup("give either `text` or `pattern`")),
        }
    }
}

fn filled(text: &str) -> Result<&str> {
    if text.is_empty() { Err(Error::setup("an empty string is found everywhere; remove it")) } else { Ok(text) }
}

struct Cleanse {
    schema: SchemaRef,
    text: TextField,
    column: usize,
    drop_empty: bool,
    /// What to look for, and the reason to log.
    drops: Vec<(Regex, String)>,
    log_dropped: bool,
    replacements: Vec<Replacement>,
    trim: bool,
    case: Option<Case>,
}

impl Bolt for Cleanse {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn inspects(&self) -> Option<Reads> {
        Some(self.text.0.reads())
    }

    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let kept = match rows.changes.as_ref().and_then(|changes| changes.absent_in(self.column)) {
            Some(absent) if self.drop_empty || !self.drops.is_empty() => {
                let reason = || format!("the change lacks the value of `{}`", self.schema.field(self.column).name());
                self.drop_rows(&rows.screen(account, |row| absent.value(row).then(reason))?, account)?
            }
            _ => self.drop_rows(rows, account)?,
        };
        let changes_text = !self.replacements.is_empty() || self.trim || self.case.is_some();
        if changes_text { self.rewrite(&kept, account) } else { Ok(kept) }
    }
}

impl Cleanse {
    fn drop_rows(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        // Clones, so that workers do not queue for a pattern's working memory.
        let drops = self.drops.clone();
        let reason = |text: Option<&str>| {
            if self.drop_empty && text.is_none_or(|text| text.chars().all(is_blank)) {
                return Some("is empty");
            }
            drops
                .iter()
                .find(|(pattern, _)| text.is_some_and(|text| pattern.is_match(text)))
                .map(|(_, reason)| &**reason)
        };
        let (mut keep, texts) = (vec![true; rows.len()], self.text.values(rows)?);
        // Of changes, a row that is dropped may have an earlier state to delete.
        let dropped = |row: usize| reason(texts.is_valid(row).then(|| texts.value(row))).is_some();
        let rows = &match rows.changes {
            Some(_) => rows.as_deletes(&BooleanBuffer::collect_bool(rows.len(), dropped)),
            None => rows.clone(),
        };
        for (row, text) in texts.iter().enumerate() {
            let is_removal = rows.changes.as_ref().is_some_and(|changes| changes.op(row).removes());
            let Some(reason) = reason(text).filter(|_| !is_removal) else { continue };
            keep[row] = false;
            account.filter([rows.origin(row)], format_args!("{} {reason}", self.schema.field(self.column).name()));
            if self.log_dropped {
                let (source, offset) = rows.source.address(rows.origin(row));
                let (topic, partition, text) =
                    (&source.topic, source.number, text.map_or_else(|| "NULL".to_owned(), quote));
                tracing::info!(%topic, partition, offset, "dropped {text}, which {reason}");
            }
        }
        rows.keep(&keep.into())
    }

    fn rewrite(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let texts = self.text.values(rows)?;
        let mut replacements = self.replacements.clone();
        let mut cleansed = StringBuilder::with_capacity(rows.len(), texts.values().len());
        let (mut text, mut scratch) = (String::new(), String::new());
        let mut keep = vec![true; rows.len()];
        for (row, original) in texts.iter().enumerate() {
            original.unwrap_or_default().clone_into(&mut text);
            if let Err(cause) = self.tidy(&mut replacements, &mut text, &mut scratch) {
                account.reject_row(rows, row, format!("{}: {cause}", self.schema.field(self.column).name()));
                keep[row] = false;
            }
            check_batch_text(cleansed.values_slice().len() + text.len())?;
            cleansed.append_option((keep[row] && texts.is_valid(row)).then_some(&text));
        }
        let mut columns = rows.columns.columns().to_vec();
        columns[self.column] = Arc::new(cleansed.finish());
        rows.with_columns(self.schema.clone(), columns)?.keep(&keep.into())
    }

    /// `scratch` only saves allocating.
    fn tidy(&self, replacements: &mut [Replacement], text: &mut String, scratch: &mut String) -> Result<(), String> {
        for replacement in replacements {
            scratch.clear();
            replacement.apply(text, scratch)?;
            std::mem::swap(text, scratch);
        }
        if self.trim {
            text.truncate(text.trim_end_matches(is_blank).len());
            text.drain(..text.len() - text.trim_start_matches(is_blank).len());
        }
        match self.case {
            Some(Case::Lower) if text.is_ascii() => text.make_ascii_lowercase(),
            Some(Case::Upper) if text.is_ascii() => text.make_ascii_uppercase(),
            Some(Case::Lower) => *text = text.to_lowercase(),
            Some(Case::Upper) => *text = text.to_uppercase(),
            None => {}
        }
        Ok(())
    }
}

/// White space, or the byte order mark that starts a file from Windows.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::super::testing::{refusal, run, texts};
    use super::*;

    fn cleansed(settings: &str, values: &[Option<&str>]) -> (Vec<String>, Account) {
        run(&format!("type = 'cleanse'\nfield = 'value'\n{settings}"), &texts(values))
    }

    #[test]
    fn drops_by_the_text_as_it_came_and_then_replaces_in_order() {
        let settings = r#"drop_empty = true
            drop_containing = ["member_id", "a.c"]
            drop_matching = ['^#\d']
            replace = [
                { text = ", ", with = "|" }, { pattern = "[a-z],", with = "" }, { text = "X", with = "member_id" },
            ]"#;
        let values = ["one, two,3", "", " \r", "\u{feff}", "id,member_id", "#1", "abc #1", "X"].map(Some);
        let (rows, account) = cleansed(settings, &[&values[..], &[None]].concat());
        assert_eq!(rows, ["0 one|tw3", "6 abc #1", "7 member_id"]);
        assert_eq!(account.filtered, [1, 2, 3, 4, 5, 8]);
    }

    #[test]
    fn a_dollar_is_a_group_only_after_a_pattern() {
        let settings = r"replace = [{ pattern = '(\d+)-(?<b>\d+)', with = '${b}_$1x\$' }, { text = '.', with = '$1' }]";
        assert_eq!(cleansed(settings, &[Some("1-22.")]).0, ["0 22_1x$$1"]);
    }

    #[test]
    fn trims_and_changes_case_but_leaves_null_alone() {
        let values = [Some("\u{feff} Straße\u{a0}\r\n"), None, Some("ab")];
        assert_eq!(cleansed("trim = true\ncase = 'upper'", &values).0, ["0 STRASSE", "1 NULL", "2 AB"]);
        assert_eq!(cleansed("case = 'lower'", &[Some(" ÀB"), Some("AB")]).0, ["0  àb", "1 ab"]);
    }

    #[test]
    fn rejects_only_the_text_that_grows_too_much() {
        let settings = format!("replace = [{{ text = 'a', with = '{}' }}]", "b".repeat(2000));
        let (rows, account) = cleansed(&settings, &[Some(&"a".repeat(1000)), Some("c")]);
        assert_eq!(rows, ["1 c"]);
        assert_eq!(account.rejected[0].reason, "value: the value would grow by more than 1 MiB");
    }

    #[test]
    fn logs_what_it_drops_and_where_that_was() {
        let mut file = tempfile::tempfile().unwrap();
        let logger = tracing_subscriber::fmt().with_ansi(false).with_writer(file.try_clone().unwrap()).finish();
        tracing::subscriber::with_default(logger, || {
            cleansed("drop_containing = ['x']", &[Some("x, unlogged")]);
            cleansed("drop_containing = ['x']\nlog_dropped = true", &[Some("a"), Some("x\ny")]);
        });
        let mut log = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
        assert_eq!(log.lines().count(), 1, "{log}");
        assert!(log.contains(r#"dropped "x\ny", which contains "x" topic=test partition=0 offset=1"#), "{log}");
    }

    #[test]
    fn refuses_settings_that_cannot_be_meant() {
        for (settings, message) in [
            ("drop_containing = ['']", "drop_containing: an empty string is found everywhere"),
            ("drop_matching = ['(?=a)']", "drop_matching: `(?=a)` is not a valid pattern: look-around"),
            ("replace = [{ with = '' }]", "replace[0]: give either `text` or `pattern`"),
            ("replace = [{ pattern = 'a', with = '$1' }]", "replace[0]: a `$` in `$1` names no group of `a`"),
        ] {
            let refusal = refusal(&format!("type = 'cleanse'\nfield = 'value'\n{settings}"), &texts(&[]));
            assert!(refusal.starts_with(message), "{refusal}");
        }
    }
}
