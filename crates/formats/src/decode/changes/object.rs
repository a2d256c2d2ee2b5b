//! A JSON object whose values stay as they were spelled, so that a row can be put together from several.

use std::borrow::Cow;
use std::rc::Rc;

use landfall_core::record::text::excerpt;
use serde_json::Value;

use crate::decode::fault::Fault;
use crate::decode::json::scan::{Scanner, Token};

#[derive(Clone, Default)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let (mut json, mut members) = (Scanner::new(text), Vec::with_capacity(8));
        if json.peek() != Some(b'{') {
            return Err(Fault::new(format_args!("`{}` is not a JSON object", excerpt(text))));
        }
        json.token()?;
        while let Some(key) = json.next_key()? {
            members.push((key.into_text(), json.spelled_value()?));
        }
        json.finish().map(|()| Self(members))
    }

    /// Names match in any case, but the exact one wins.
    fn place(&self, name: &str) -> Option<usize> {
        let exact = self.0.iter().position(|(own, _)| own == name);
        exact.or_else(|| self.0.iter().position(|(own, _)| own.eq_ignore_ascii_case(name)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.place(name).is_some()
    }

    /// `None` for a null too.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        Some(self.0[self.place(name)?].1).filter(|&value| value != "null")
    }

    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        text_of(self.get(name)?)
    }

    pub fn set(&mut self, name: Cow<'a, str>, value: &'a str) {
        match self.0.iter_mut().find(|(own, _)| *own == name) {
            Some(member) => member.1 = value,
            None => self.0.push((name, value)),
        }
    }

    /// With the values of `other` in place of its own.
    pub fn overlaid(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(name, value)| self.set(name.clone(), value));
        self
    }

    /// The same for a key, whose names may be in another case.
    pub fn with_key(mut self, key: Self) -> Self {
        for (name, value) in key.0 {
            match self.place(&name) {
                Some(place) => self.0[place].1 = value,
                None => self.0.push((name, value)),
            }
        }
        self
    }

    /// With just those members. `None` if one is missing or null.
    pub fn only(&self, names: &[String]) -> Option<Self> {
        let member = |name: &String| Some(self.0[self.place(name)?].clone()).filter(|(_, value)| *value != "null");
        names.iter().map(member).collect::<Option<_>>().map(Self)
    }

    pub fn spell(&self) -> String {
        let members = self.0.iter().map(|(name, value)| format!("{}:{value}", Value::from(&**name)));
        format!("{{{}}}", Vec::from_iter(members).join(","))
    }
}

/// What a JSON string says.
pub fn text_of(value: &str) -> Option<Cow<'_, str>> {
    if let Ok(Token::Text(quoted)) = Scanner::new(value).token() { Some(quoted.into_text()) } else { None }
}

pub fn items(array: &str) -> Result<Vec<&str>, Fault> {
    let (mut json, mut items) = (Scanner::new(array), Vec::new());
    let Token::Array = json.token()? else {
        return Err(Fault::new(format_args!("`{}` is not a JSON array", excerpt(array))));
    };
    while json.next_item()? {
        items.push(json.spelled_value()?);
    }
    Ok(items)
}

/// Takes Kafka Connect's envelope off. It remembers the last one's schema, which is most of each record.
#[derive(Default)]
pub struct Unwrapper {
    /// All before the payload.
    head: String,
    schema: Option<Rc<str>>,
}

pub struct Unwrapped<'a> {
    /// The part of the envelope's schema that describes the row.
    pub schema: Option<Rc<str>>,
    /// `None` if the payload is null.
    pub payload: Option<&'a str>,
}

impl Unwrapper {
    /// `row` is the payload's field that holds the row, unless the payload is the row.
    pub fn unwrap<'a>(&mut self, text: &'a str, row: Option<&str>) -> Unwrapped<'a> {
        let is_one_value = |payload: &&str| {
            let mut json = Scanner::new(payload);
            json.skip_value().is_ok() && json.peek().is_none()
        };
        let known = Some(&self.head).filter(|head| !head.is_empty()).and_then(|head| text.strip_prefix(head));
        let known = known.and_then(|rest| rest.strip_suffix('}')).filter(is_one_value);
        let (schema, payload) = match known.or_else(|| self.learn(text, row)) {
            Some(payload) => (self.schema.clone(), payload.trim()),
            None => (None, text),
        };
        Unwrapped { schema, payload: Some(payload).filter(|&payload| payload != "null") }
    }

    fn learn<'a>(&mut self, text: &'a str, row: Option<&str>) -> Option<&'a str> {
        let first = text.strip_prefix('{')?.trim_start();
        let envelope =
            (first.starts_with("\"schema\"") || first.starts_with("\"payload\"")).then(|| Object::parse(text));
        let [(first, one), (second, other)] = &envelope?.ok()?.0[..] else { return None };
        let (schema, payload, is_last) = match (&**first, &**second) {
            ("schema", "payload") => (*one, *other, true),
            ("payload", "schema") => (*other, *one, false),
            _ => return None,
        };
        let schema: Value = serde_json::from_str(schema).ok()?;
        if !schema.is_null() && !schema["type"].is_string() {
            return None;
        }
        let mut fields = schema["fields"].as_array().into_iter().flatten();
        let of_row = row.map_or(Some(&schema), |row| fields.find(|field| field["field"] == row));
        self.schema = of_row.filter(|schema| schema["type"] == "struct").map(|schema| schema.to_string().into());
        self.head =
            if is_last { text[..payload.as_ptr().addr() - text.as_ptr().addr()].to_owned() } else { String::new() };
        Some(payload)
    }
}
