//! Reads a JSON value straight into its column.

use arrow::datatypes::DataType;

use super::decimals::{self, DecimalFormat};
use super::order::Place;
use super::plain;
use super::scan::{Scanner, Token};
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::scalar::{is_code, is_exact_double};

/// Scratch space that outlives a record.
pub struct JsonReader {
    decimal_format: DecimalFormat,
    /// Whether each object is first searched for keys that differ only in case. That changes nothing for an object which
    /// can be read without it, so it starts only once it has helped.
    minds_case: bool,
    /// Whether landfall chose the columns' types. Nobody has then agreed that `"007"` is 7, or that a DOUBLE may round.
    pub types_are_guessed: bool,
    unescaped: String,
    /// One for the key of each map that has been open at once.
    spare_keys: Vec<String>,
    sorted_entries: Vec<usize>,
}

impl Default for JsonReader {
    fn default() -> Self {
        Self::new(DecimalFormat::Digits)
    }
}

impl JsonReader {
    pub fn new(decimal_format: DecimalFormat) -> Self {
        let (unescaped, spare_keys, sorted_entries) = Default::default();
        Self { decimal_format, minds_case: false, types_are_guessed: false, unescaped, spare_keys, sorted_entries }
    }

    /// Adds the one value that `text` holds.
    #[inline]
    pub fn read(&mut self, text: &str, column: &mut Column) -> Result<(), Fault> {
        self.attempt(column, |reader, column| reader.whole(text, column))
    }

    /// Lets `push` add one value, and try again if keys that differ only in case may have been its trouble.
    #[inline(always)]
    pub fn attempt(
        &mut self,
        column: &mut Column,
        push: impl Fn(&mut Self, &mut Column) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let before = column.len();
        let pushed = push(self, column);
        if pushed.is_ok() || self.minds_case {
            return pushed;
        }
        self.retry(column, before, push)
    }

    #[cold]
    fn retry(
        &mut self,
        column: &mut Column,
        before: usize,
        push: impl Fn(&mut Self, &mut Column) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        column.truncate(before);
        self.minds_case = true;
        push(self, column).inspect_err(|_| self.minds_case = false)
    }

    fn whole(&mut self, text: &str, column: &mut Column) -> Result<(), Fault> {
        let mut json = Scanner::new(text);
        self.value(&mut json, column)?;
        json.finish()
    }

    /// An object or an array that a program has encoded once more. This recurses no deeper than the column nests.
    #[inline(never)]
    fn embedded(&mut self, text: &str, column: &mut Column) -> Result<(), Fault> {
        if text.trim_start().starts_with(['{', '[']) { self.whole(text, column) } else { column.push_text(text) }
    }

    /// Inlined, so that a plain value costs no call. The others recurse through functions of their own.
    #[inline(always)]
    fn value(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        // Asked before there is a token, which would otherwise have to be kept in memory for the call.
        if self.types_are_guessed {
            return self.guessed_value(json, column);
        }
        self.push(json.token()?, json, column)
    }

    #[inline(never)]
    fn guessed_value(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        self.value_from(json.token()?, json, column)
    }

    /// As `value`, once its first token has been read.
    #[inline(always)]
    pub fn value_from<'a>(
        &mut self,
        token: Token<'a>,
        json: &mut Scanner<'a>,
        column: &mut Column,
    ) -> Result<(), Fault> {
        if self.types_are_guessed {
            check_guess(token, column)?;
        }
        self.push(token, json, column)
    }

    #[inline(always)]
    fn push<'a>(&mut self, token: Token<'a>, json: &mut Scanner<'a>, column: &mut Column) -> Result<(), Fault> {
        match (token, column.data_type()) {
            (Token::Null, _) => column.push_null(),
            (Token::Literal(text), _) => column.push_literal(text)?,
            (Token::Text(quoted), &DataType::Decimal128(precision, scale)) => {
                self.decimal_format.push(quoted.text(&mut self.unescaped), precision, scale, column)?;
            }
            (Token::Text(quoted), DataType::Struct(_) | DataType::Map(..) | DataType::List(_)) => {
                self.embedded(quoted.text(&mut String::new()), column)?;
            }
            (Token::Text(quoted), number) if self.decimal_format == DecimalFormat::Base64 && number.is_numeric() => {
                decimals::push_unless_base64(quoted.text(&mut self.unescaped), column)?;
            }
            (Token::Text(quoted), _) => column.push_text(quoted.text(&mut self.unescaped))?,
            (Token::Object, DataType::Struct(_)) => self.members(json, column)?,
            (Token::Object, DataType::Map(..)) => self.entries(json, column)?,
            (Token::Object, DataType::Decimal128(..)) => decimals::push_scaled(json.whole(token)?, column)?,
            (Token::Array, DataType::List(_)) => self.items(json, column)?,
            (nested, DataType::Utf8) => column.push_text(json.whole(nested)?)?,
            (nested, _) => return Err(column.misfit(json.whole(nested)?, "")),
        }
        Ok(())
    }

    fn items(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        while json.next_item()? {
            column.item(|item| self.value(json, item))?;
        }
        column.end_array();
        Ok(())
    }

    fn members(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        if self.minds_case {
            return self.members_by(json, column, |reader, _, json, member| reader.value(json, member));
        }
        // The short cuts work on `rest`, which stays in registers. The scanner catches up when it is needed.
        let (mut place, mut rest) = (column.key_order.start(), json.rest());
        loop {
            let index = match column.key_order.guess(&mut place, &mut rest) {
                Some(index) => index,
                None => {
                    json.resume(rest);
                    let Some((index, next)) = self.unexpected_key(json, column, place)? else { break };
                    (place, rest) = (next, json.rest());
                    index
                }
            };
            let taken = match index {
                Some(index) => column.open_member(index).and_then(|member| plain::push(&mut rest, member)),
                None => plain::skip(&mut rest),
            };
            if taken.is_none() {
                json.resume(rest);
                self.other_value(json, column, index)?;
                rest = json.rest();
            }
        }
        column.end_struct();
        Ok(())
    }

    /// The index of its member, if it has one, and the place after it. `None` at the end of the object.
    #[inline(never)]
    fn unexpected_key(
        &mut self,
        json: &mut Scanner<'_>,
        column: &mut Column,
        place: Place,
    ) -> Result<Option<(Option<usize>, Place)>, Fault> {
        Ok(json.next_spelled_key()?.map(|(key, passed)| {
            let index = column.find(key.text(&mut self.unescaped));
            (index, column.key_order.learn(place, passed, index))
        }))
    }

    #[inline(never)]
    fn other_value(&mut self, json: &mut Scanner<'_>, column: &mut Column, index: Option<usize>) -> Result<(), Fault> {
        match index {
            Some(index) => column.member(index, |member| self.value(json, member)),
            None => json.skip_value(),
        }
    }

    /// Lets `push` add the value of each key that names a member. A key in another case gives way to the exact one.
    #[inline(never)]
    pub fn members_by(
        &mut self,
        json: &mut Scanner<'_>,
        column: &mut Column,
        push: impl Fn(&mut Self, &str, &mut Scanner<'_>, &mut Column) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let exact = if self.minds_case { exact_keys(json.clone(), column) } else { Vec::new() };
        let mut scratch = String::new();
        while let Some(key) = json.next_key()? {
            let key = key.text(&mut scratch);
            let wins = |&index: &usize| exact.get(index) != Some(&true) || column.children()[index].name() == key;
            match column.find(key).filter(wins) {
                Some(index) => column.member(index, |member| push(self, key, json, member))?,
                None => json.skip_value()?,
            }
        }
        column.end_struct();
        Ok(())
    }

    fn entries(&mut self, json: &mut Scanner<'_>, column: &mut Column) -> Result<(), Fault> {
        let mut scratch = self.spare_keys.pop().unwrap_or_default();
        while let Some(key) = json.next_key()? {
            column.entry(key.text(&mut scratch), |value| self.value(json, value))?;
        }
        self.spare_keys.push(scratch);
        column.end_map(&mut self.sorted_entries)
    }
}

#[inline(never)]
fn check_guess(token: Token<'_>, column: &Column) -> Result<(), Fault> {
    let mut scratch = String::new();
    let text = match token {
        Token::Literal(text) => text,
        Token::Text(quoted) if *column.data_type() != DataType::Utf8 => quoted.text(&mut scratch).trim(),
        _ => return Ok(()),
    };
    let is_exact = match column.data_type() {
        DataType::Boolean => matches!(text, "true" | "false"),
        DataType::Float64 => !is_code(text) && is_exact_double(text),
        DataType::Int64 => !is_code(text),
        _ => true,
    };
    let why = "the field's earlier values gave it that type; give another in `schema`";
    if is_exact || column.is_null(text) { Ok(()) } else { Err(column.misfit(text, why)) }
}

/// For each member, whether the object that has been opened spells its name exactly. Broken JSON is left to the caller.
fn exact_keys(mut json: Scanner<'_>, column: &Column) -> Vec<bool> {
    let (mut exact, mut scratch) = (vec![false; column.children().len()], String::new());
    while let Ok(Some(key)) = json.next_key() {
        let key = key.text(&mut scratch);
        if let Some(index) = column.find(key) {
            exact[index] |= column.children()[index].name() == key;
        }
        if json.skip_value().is_err() {
            break;
        }
    }
    exact
}
