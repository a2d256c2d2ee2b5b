//! The type of a column, from its values.

use indexmap::IndexMap;
use landfall_core::record::schema::MAX_NESTING;
use landfall_core::record::text::Number;

use crate::decode::Fault;
use crate::decode::column_list::identifier;
use crate::decode::json::scan::{Scanner, Token};
use crate::decode::scalar::{decimal, is_code, is_exact_double};
use crate::decode::time::ValueFormats;

/// Narrowest first. STRING takes whatever these do not.
const TYPES: [&str; 6] = ["BOOLEAN", "BIGINT", "DECIMAL(38,0)", "DOUBLE", "DATE", "TIMESTAMP"];

/// A nested object with more keys than this has data for keys.
const MAX_MEMBERS: usize = 200;

/// The narrowest type that holds every value so far.
#[derive(Default)]
pub enum Guess {
    #[default]
    OnlyNulls,
    /// Which of [`TYPES`] still fit.
    Scalar([bool; TYPES.len()]),
    Array(Box<Guess>),
    /// By name in lower case, with its first spelling.
    Object(IndexMap<String, (String, Guess)>),
}

const STRING: Guess = Guess::Scalar([false; TYPES.len()]);

impl Guess {
    pub fn add_scalar(&mut self, fits: [bool; TYPES.len()]) {
        *self = match self {
            Self::OnlyNulls => Self::Scalar(fits),
            Self::Scalar(so_far) => Self::Scalar(std::array::from_fn(|index| so_far[index] && fits[index])),
            _ => STRING,
        };
    }

    pub fn add_json(&mut self, json: &mut Scanner<'_>, depth: usize) -> Result<(), Fault> {
        let token = json.token()?;
        match (token, &self) {
            (Token::Array, Self::OnlyNulls) if depth < MAX_NESTING => *self = Self::Array(Box::default()),
            (Token::Object, Self::OnlyNulls) if depth < MAX_NESTING => *self = Self::Object(IndexMap::new()),
            _ => {}
        }
        match (token, self) {
            (Token::Null, _) => {}
            (Token::Literal(text), guess) => guess.add_scalar(fits(text, true)),
            (Token::Text(quoted), guess) => guess.add_scalar(fits(quoted.text(&mut String::new()), false)),
            (Token::Array, Self::Array(item)) => {
                while json.next_item()? {
                    item.add_json(json, depth + 1)?;
                }
            }
            (Token::Object, Self::Object(members)) => {
                while let Some(key) = json.next_key()? {
                    let name = key.text(&mut String::new()).to_owned();
                    members
                        .entry(name.to_lowercase())
                        .or_insert((name, Self::OnlyNulls))
                        .1
                        .add_json(json, depth + 1)?;
                }
            }
            (nested, guess) => *guess = json.whole(nested).map(|_| STRING)?,
        }
        Ok(())
    }

    fn spell(&self) -> String {
        match self {
            Self::Scalar(fits) if let Some(index) = fits.iter().position(|&fits| fits) => TYPES[index].to_owned(),
            Self::OnlyNulls | Self::Scalar(_) => "STRING".to_owned(),
            Self::Array(item) => format!("ARRAY<{}>", item.spell()),
            Self::Object(members) if members.is_empty() || members.len() > MAX_MEMBERS || members.contains_key("") => {
                "MAP<STRING, STRING>".to_owned()
            }
            Self::Object(members) => {
                let members = members.values().map(|(name, guess)| format!("{}: {}", identifier(name), guess.spell()));
                format!("STRUCT<{}>", Vec::from_iter(members).join(", "))
            }
        }
    }
}

/// Which of [`TYPES`] would lose nothing of the text. Only a `literal` can be a number or a boolean.
pub fn fits(text: &str, literal: bool) -> [bool; TYPES.len()] {
    let (text, times) = (text.trim(), ValueFormats::default());
    let number = literal && !is_code(text) && Number::parse(text).is_some();
    let has_time = text.contains(':') || matches!(text.as_bytes().get(8), Some(b'T' | b't'));
    [
        literal && ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)),
        number && text.parse::<i64>().is_ok(),
        number && text.parse::<i128>().is_ok() && decimal(text, 38, 0).is_ok(),
        (number && is_exact_double(text)) || (literal && matches!(text, "NaN" | "Infinity" | "-Infinity")),
        !has_time && Number::parse(text).is_none() && times.date(text).is_ok(),
        times.timestamp(text).is_ok(),
    ]
}

pub fn columns(guesses: impl Iterator<Item = (String, Guess)>) -> Vec<String> {
    let named = guesses.filter(|(name, _)| !name.is_empty());
    named.map(|(name, guess)| format!("{} {}", identifier(&name), guess.spell())).collect()
}
