//! What Debezium sends for a large value that has not changed, and that the database has therefore left out of its log.
//!
//! It is a text, which takes the form of its column: those bytes, an array or a map of just that text, an array of its
//! bytes as numbers, or an array of one UUID that is made from it.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::Result;
use memchr::memmem::Finder;
use serde_json::{Value, json};

use super::object::Object;
use crate::decode::fault::Fault;
use crate::encode::as_text;

const DEFAULT: &str = "__debezium_unavailable_value";
/// Java's `UUID.nameUUIDFromBytes` of that.
const DEFAULT_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

pub struct Placeholder {
    text: String,
    /// As compact JSON.
    forms: Vec<String>,
    /// Each form holds one of these.
    signs: Vec<Finder<'static>>,
}

impl Placeholder {
    pub fn new(text: &str) -> Self {
        let (encoded, uuid) = (BASE64_STANDARD.encode(text), (text == DEFAULT).then_some(DEFAULT_UUID));
        let mut plain = vec![json!(text), json!(encoded), json!(text.as_bytes())];
        let mut nested = vec![json!([text]), json!([encoded]), json!({ text: text })];
        plain.extend(uuid.map(|uuid| json!([uuid])));
        // A map as a JSON string, which is how an `hstore` goes by default.
        nested.push(json!(nested[2].to_string()));
        let sign = |form: &Value| Finder::new(form.to_string().trim_matches(['"', '[', ']'])).into_owned();
        let signs = plain.iter().map(sign).collect();
        Self { text: text.to_owned(), forms: plain.iter().chain(&nested).map(Value::to_string).collect(), signs }
    }

    fn is(&self, json: &str) -> bool {
        let compact = || serde_json::from_str::<Value>(json).map(|value| value.to_string());
        self.may_be_in(json) && compact().is_ok_and(|json| self.forms.contains(&json))
    }

    fn may_be_in(&self, json: &str) -> bool {
        self.signs.iter().any(|sign| sign.find(json.as_bytes()).is_some())
    }

    /// The object without the members that hold it. It is borrowed if there are none.
    pub fn remove_from<'a>(&self, row: &'a str) -> Result<Cow<'a, str>, Fault> {
        if !self.may_be_in(row) {
            return Ok(row.into());
        }
        let mut members = Object::parse(row)?;
        let count = members.0.len();
        members.0.retain(|(_, value)| !self.is(value));
        Ok(if members.0.len() < count { members.spell().into() } else { row.into() })
    }

    /// The rows of a column that hold it, if any do.
    pub fn find(&self, values: &ArrayRef) -> Result<Option<BooleanArray>> {
        let found = match values.data_type() {
            DataType::Binary => {
                Vec::from_iter(values.as_binary::<i32>().iter().map(|value| value == Some(self.text.as_bytes())))
            }
            DataType::Utf8 | DataType::List(_) | DataType::Map(..) => {
                let is_it = |text: &str| text == self.text || (text.starts_with(['[', '{']) && self.is(text));
                Vec::from_iter(as_text(values)?.iter().map(|text| text.is_some_and(is_it)))
            }
            _ => Vec::new(),
        };
        Ok(found.contains(&true).then(|| found.into()))
    }
}
