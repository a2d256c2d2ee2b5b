//! Sorts a batch of JSON records into the changes of each table.

use std::sync::Arc;

use indexmap::IndexMap;
use landfall_core::error::Result;
use landfall_core::record::changes::Op;
use landfall_core::record::{Account, RawBatch};

use super::config::{ChangeFormat, Truncates};
use super::event::{self, Event, RowChange};
use super::from_json::{Context, Drafts};
use super::keys::Keys;
use super::object::{Object, Unwrapped, Unwrapper};
use super::placeholder::Placeholder;
use super::tables::{TableId, Tables, is_same_key};
use crate::decode::charset::Charset;
use crate::decode::fault::Fault;
use crate::decode::framing::{explained, framed_json};

pub struct Sorter<'a> {
    pub format: &'a ChangeFormat,
    pub placeholder: &'a Placeholder,
    pub charset: Charset,
    pub tables: &'a Tables,
    pub grouping: Grouping,
    pub has_before: bool,
}

/// Which records share their columns and their key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    All,
    Topic,
    Table,
}

/// A table's changes, and its primary key.
pub type Sorted = IndexMap<TableId, (Drafts, Vec<String>)>;

impl Sorter<'_> {
    pub fn sort(
        &self,
        source: &RawBatch,
        records: &[u32],
        keys: &mut Keys<'_>,
        account: &mut Account,
    ) -> Result<Sorted> {
        let (mut sorted, mut envelopes, mut scratch) = (Sorted::new(), Unwrapper::default(), String::new());
        let (configured, none) = (self.format.settings().primary_key.as_ref(), Arc::<str>::default());
        for &record in records {
            let topic = &source.address(record).0.topic;
            let read = self.text(source.value(record), &mut scratch).and_then(|text| {
                let row = matches!(self.format, ChangeFormat::Debezium(_)).then_some("after");
                let Unwrapped { schema, payload } = envelopes.unwrap(text, row);
                let event = self.event(payload)?;
                Ok((self.why_unwanted(topic, &event)?, event, schema))
            });
            let (event, schema) = match read {
                Ok((None, event, schema)) => (event, schema),
                Ok((Some(why), ..)) => {
                    account.filter([record], why);
                    continue;
                }
                Err(fault) => {
                    account.barriers.extend(fault.is_barrier().then_some(record));
                    let is_json = source.value(record).is_some_and(|value| value.starts_with(b"{"));
                    let reason = fault.to_string();
                    account.reject(record, if is_json { reason } else { explained(&reason, source, record) });
                    continue;
                }
            };
            let id = match (self.grouping, &event.table) {
                (Grouping::All, _) => (none.clone(), none.clone()),
                (Grouping::Table, Some(table)) => (topic.clone(), type_name(table).into()),
                _ => (topic.clone(), none.clone()),
            };
            let known = || configured.cloned().unwrap_or_else(|| self.tables.get(&id).key);
            let (drafts, key) = sorted.entry(id.clone()).or_insert_with(|| (Drafts::default(), known()));
            if configured.is_none()
                && let Some(own) = event.key.filter(|own| !own.is_empty()).or_else(|| keys.names(record))
                && !is_same_key(&own, key)
            {
                self.tables.learn_key(&id, own.clone())?;
                *key = own;
            }
            let is_tombstone = event.changes[0].op == Op::Tombstone;
            let context = Context { record, key, schema, has_before: self.has_before };
            let checked = self.check_delete(&event.changes[0], key, || keys.names(record));
            match checked.and_then(|()| drafts.add(event.changes, &context, || keys.row(record, key))) {
                Ok(()) => {}
                Err(_) if is_tombstone => account.filter([record], "it is a tombstone"),
                Err(fault) => account.reject(record, fault.to_string()),
            }
        }
        Ok(sorted)
    }

    /// `in_record` gives the fields of the record's key.
    fn check_delete(
        &self,
        change: &RowChange<'_>,
        key: &[String],
        in_record: impl FnOnce() -> Option<Vec<String>>,
    ) -> Result<(), Fault> {
        let (ChangeFormat::Debezium(_), Op::Delete, Some(before)) = (self.format, change.op, &change.before) else {
            return Ok(());
        };
        let (Some(in_record), before) = (in_record(), Object::parse(before)?) else { return Ok(()) };
        let mut others = key.iter().filter(|name| !in_record.iter().any(|own| own.eq_ignore_ascii_case(name)));
        others.try_for_each(|name| {
            before.get(name).map_or(Ok(()), |value| event::check_deleted_key(name, value.trim_matches('"')))
        })
    }

    fn text<'a>(&self, value: Option<&'a [u8]>, scratch: &'a mut String) -> Result<&'a str, Fault> {
        let Some(value) = value else { return Ok("null") };
        let text = self.charset.decode("value", framed_json(value).unwrap_or(value), scratch)?;
        Ok(text.trim_start_matches('\u{feff}').trim())
    }

    fn event<'a>(&self, payload: Option<&'a str>) -> Result<Event<'a>, Fault> {
        let by_key = |op| Ok(Event { changes: vec![RowChange::whole(op, None)], ..Event::default() });
        match (self.format, payload) {
            (ChangeFormat::Debezium(_), None) => by_key(Op::Tombstone),
            (ChangeFormat::Upsert(_), None) => by_key(Op::Delete),
            (_, None | Some("")) => Ok(Event::default()),
            (ChangeFormat::Upsert(_), Some(row)) => event::upsert(row, self.placeholder),
            (ChangeFormat::Debezium(_), Some(text)) => event::debezium(&Object::parse(text)?, self.placeholder),
            (ChangeFormat::Maxwell(_), Some(text)) => event::maxwell(&Object::parse(text)?),
            (ChangeFormat::Canal(_), Some(text)) => event::canal(&Object::parse(text)?),
            (ChangeFormat::Goldengate(_), Some(text)) => event::goldengate(&Object::parse(text)?),
        }
    }

    fn why_unwanted(&self, topic: &Arc<str>, event: &Event<'_>) -> Result<Option<&'static str>, Fault> {
        let (settings, Some(first)) = (self.format.settings(), event.changes.first()) else {
            return Ok(Some("it changes no row"));
        };
        let is_truncate = first.op == Op::Truncate;
        let is_wanted = match &event.table {
            Some(table) if settings.tables.is_none() && self.grouping != Grouping::Table => {
                self.tables.is_only(topic, table, !is_truncate)?
            }
            // `_type` spells `a_b.c` as it does `a.b_c`.
            Some(table) if self.grouping == Grouping::Table && settings.wants(table) => {
                self.tables.is_only(&format!("{topic} {}", type_name(table)).into(), table, !is_truncate)?
            }
            table => table.as_ref().is_none_or(|table| settings.wants(table)),
        };
        Ok(if !is_wanted {
            Some("it is about another table")
        } else {
            (is_truncate && settings.truncates == Truncates::Skip).then_some("it is a truncate")
        })
    }
}

fn type_name(table: &str) -> String {
    table.replace(|c: char| !c.is_alphanumeric(), "_")
}
