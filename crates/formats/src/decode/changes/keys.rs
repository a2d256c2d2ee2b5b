//! The records' keys, as the columns of a primary key and their values.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow::datatypes::DataType;
use landfall_core::error::Result;
use landfall_core::record::{Account, RawBatch};
use serde_json::Value;

use super::config::ChangeFormat;
use super::object::{Object, Unwrapped, Unwrapper, items, text_of};
use crate::decode::framing::framed_json;
use crate::decode::key::Key;
use crate::encode::as_text;

/// Those of one batch.
pub struct Keys<'a> {
    source: &'a RawBatch,
    format: &'a ChangeFormat,
    /// What a decoder has made of them, and each record's place in that.
    decoded: Option<(StringArray, Vec<Option<u32>>)>,
    /// Whether a key that the decoder has not read may be JSON or plain text.
    takes_text: bool,
    /// Whether the user has said that a key is text, which is then a value even if it looks like JSON.
    is_literal: bool,
    envelopes: Unwrapper,
}

/// A key's columns as a JSON object.
pub struct KeyRow {
    pub json: String,
    /// If Kafka Connect's envelope states it.
    pub schema: Option<Rc<str>>,
    /// Whether the key has no fields, and so is only taken for the column's value.
    pub is_plain: bool,
}

/// A column of the primary key whose values have one spelling: whole numbers, or text.
pub struct KeyColumn<'a> {
    name: &'a str,
    texts: StringArray,
    is_text: bool,
}

impl<'a> KeyColumn<'a> {
    pub fn new(name: &'a str, values: &ArrayRef) -> Option<Self> {
        let is_text = *values.data_type() == DataType::Utf8;
        let texts = (is_text || values.data_type().is_integer()).then(|| as_text(values))?.ok()?;
        Some(Self { name, texts, is_text })
    }

    /// `None` if it is null, or if a key with this text could mean another value.
    fn plain_value(&self, row: usize) -> Option<&str> {
        let value = self.texts.is_valid(row).then(|| self.texts.value(row))?;
        let is_plain = || value.trim() == value && !value.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
        (!self.is_text || is_plain()).then_some(value)
    }
}

impl<'a> Keys<'a> {
    /// The decoder comes with whether the user has chosen it.
    pub async fn read(
        source: &'a RawBatch,
        records: &UInt32Array,
        format: &'a ChangeFormat,
        decoder: Option<&(Arc<Key>, bool)>,
    ) -> Result<Self> {
        let mut keys = Self {
            source,
            format,
            decoded: None,
            takes_text: true,
            is_literal: false,
            envelopes: Unwrapper::default(),
        };
        if let Some((decoder, is_chosen)) = decoder {
            // A key that cannot be read is as none, which matters only to the records that need theirs.
            let (values, places) = decoder.read(source, &mut records.clone(), &mut Account::default()).await?;
            (keys.decoded, keys.takes_text) = (Some((as_text(&values)?, places)), !is_chosen);
            let has_one_column = format.settings().primary_key.as_ref().is_some_and(|key| key.len() == 1);
            keys.is_literal = *is_chosen
                && *values.data_type() == DataType::Utf8
                && has_one_column
                && matches!(format, ChangeFormat::Upsert(_));
        }
        Ok(keys)
    }

    fn with<T>(&mut self, record: u32, work: impl FnOnce(Unwrapped<'_>) -> Option<T>) -> Option<T> {
        let decoded =
            self.decoded.as_ref().and_then(|(texts, places)| Some(texts.value(places[record as usize]? as usize)));
        let text = decoded.or_else(|| {
            let key = self.source.key(record).filter(|_| self.takes_text)?;
            str::from_utf8(framed_json(key).unwrap_or(key)).ok().filter(|text| !text.contains('\0'))
        })?;
        work(if self.is_literal {
            Unwrapped { schema: None, payload: Some(text) }
        } else {
            self.envelopes.unwrap(text, None)
        })
    }

    /// The names of the key's fields, if it has any.
    pub fn names(&mut self, record: u32) -> Option<Vec<String>> {
        let format = self.format;
        self.with(record, |key| {
            let names = fields(key.payload?, format)?.0.into_iter().map(|(name, _)| name.into_owned());
            Some(Vec::from_iter(names)).filter(|names| !names.is_empty())
        })
    }

    /// Whether the key is just the usual spelling of the values that `row` has, so that reading it would tell nothing new.
    pub fn spells(&mut self, record: u32, columns: &[KeyColumn<'_>], row: usize) -> bool {
        let is_literal = self.is_literal;
        let spells = |key: Unwrapped<'_>| {
            let mut rest = key.payload.filter(|_| key.schema.is_none())?;
            if matches!(columns, [only] if only.plain_value(row) == Some(rest)) {
                return Some(true);
            } else if is_literal {
                return None;
            }
            for (index, column) in columns.iter().enumerate() {
                let (opening, quote) = (if index == 0 { "{\"" } else { ",\"" }, if column.is_text { "\"" } else { "" });
                let parts = [opening, column.name, "\":", quote, column.plain_value(row)?, quote];
                rest = parts.into_iter().filter(|part| !part.is_empty()).try_fold(rest, str::strip_prefix)?;
            }
            Some(rest == "}")
        };
        self.with(record, spells) == Some(true)
    }

    /// `None` unless the key has a value for each of `columns`. One without fields is the value of the only column.
    pub fn row(&mut self, record: u32, columns: &[String]) -> Option<KeyRow> {
        let (format, is_literal) = (self.format, self.is_literal);
        self.with(record, |Unwrapped { schema, payload }| {
            let payload = payload.filter(|_| !columns.is_empty())?;
            if let Some(fields) = fields(payload, format).filter(|_| !is_literal) {
                return Some(KeyRow { json: fields.only(columns)?.spell(), schema, is_plain: false });
            }
            let ([column], ChangeFormat::Upsert(_)) = (columns, format) else { return None };
            // In a column of text, the spaces around a number belong to the key.
            let is_number = |key: &Value| key.is_i64() && payload.trim() == payload;
            let is_json = serde_json::from_str::<Value>(payload).is_ok_and(|key| is_number(&key) || key.is_string());
            let value =
                if is_json && !is_literal { Cow::Borrowed(payload) } else { Value::from(payload).to_string().into() };
            Some(KeyRow { json: Object(vec![(column.into(), &value)]).spell(), schema: None, is_plain: true })
        })
    }
}

/// Maxwell's key is `{"database": "d", "table": "t", "pk.id": 1}` or `["d", "t", [{"id": 1}]]`.
fn fields<'a>(key: &'a str, format: &ChangeFormat) -> Option<Object<'a>> {
    let ChangeFormat::Maxwell(_) = format else { return Object::parse(key).ok() };
    if let Ok(Object(members)) = Object::parse(key) {
        let members =
            members.into_iter().filter_map(|(name, value)| Some((name.strip_prefix("pk.")?.to_owned().into(), value)));
        return Some(Object(members.collect()));
    }
    let [_, table, columns] = items(key).ok()?[..] else { return None };
    text_of(table)?;
    let columns = items(columns).ok()?.into_iter().map(|column| Object::parse(column).ok());
    Some(Object(columns.collect::<Option<Vec<_>>>()?.into_iter().flat_map(|column| column.0).collect()))
}
