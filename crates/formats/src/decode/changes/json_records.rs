//! Sorts a batch of JSON records into the changes of each table.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use landfall_core::error::Result;
use landfall_core::record::changes::Op;
use landfall_core::record::{Account, RawBatch};

use super::config::{ChangeFormat, Truncates};
use super::ddl::Truncated;
use super::event::{self, Event, RowChange};
use super::first_changes::{FirstChange, Place};
use super::from_json::{Context, Drafts};
use super::keys::Keys;
use super::object::{Object, Unwrapped, Unwrapper};
use super::placeholder::Placeholder;
use super::rules::check_deleted_key;
use super::tables::{TableId, Tables, is_same_key, key_changed};
use super::truncates::{affects_any, filled_tables};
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
        let mut noted = HashSet::new();
        for &record in records {
            let topic = &source.address(record).0.topic;
            let read = self.text(source.value(record), &mut scratch).and_then(|text| {
                let row = matches!(self.format, ChangeFormat::Debezium(_)).then_some("after");
                let Unwrapped { schema, payload } = envelopes.unwrap(text, row);
                let event = self.event(payload)?;
                Ok((self.why_unwanted(topic, &event)?, event, schema))
            });
            let (event, schema) = match read {
                Ok((None, event, _)) if !event.truncated.is_empty() => {
                    self.truncate(source, record, &event.truncated, &mut sorted, account);
                    continue;
                }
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
            let named = (topic, event.table.unwrap_or_default());
            let id = self.id(topic, &named.1);
            let (drafts, key) = self.entry(&mut sorted, &id, &named.1);
            if self.format.settings().key_of(&named.1).is_none()
                && let Some(own) = event.key.filter(|own| !own.is_empty()).or_else(|| keys.names(record))
                && !is_same_key(&own, key)
            {
                let first = self.tables.first_changes.key(topic, &named.1);
                if let Some(first) = first.filter(|first| !is_same_key(first, &own)) {
                    if self.grouping != Grouping::Table || named.1.is_empty() {
                        return Err(key_changed(topic, &first, &own));
                    }
                    // The other tables go on.
                    account.reject(record, key_changed(&named.1, &first, &own).to_string());
                    continue;
                }
                self.tables.learn_key(&id, own.clone())?;
                *key = own;
            }
            if !noted.contains(&named) {
                let first = FirstChange { table: named.1.clone(), place: Place::of(source, record), key: key.clone() };
                self.tables.first_changes.note(topic, first, false);
                noted.insert(named);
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

    fn id(&self, topic: &Arc<str>, table: &str) -> TableId {
        match self.grouping {
            Grouping::All => TableId::default(),
            Grouping::Topic => (topic.clone(), Arc::default()),
            Grouping::Table => (topic.clone(), type_name(table).into()),
        }
    }

    fn entry<'s>(&self, sorted: &'s mut Sorted, id: &TableId, table: &str) -> &'s mut (Drafts, Vec<String>) {
        let key = || self.format.settings().key_of(table).cloned().unwrap_or_else(|| self.tables.get(id).key);
        sorted.entry(id.clone()).or_insert_with(|| (Drafts::default(), key()))
    }

    /// Gives a truncate to each table that the record is about.
    fn truncate(
        &self,
        source: &RawBatch,
        record: u32,
        truncated: &[Truncated],
        sorted: &mut Sorted,
        account: &mut Account,
    ) {
        let (settings, topic) = (self.format.settings(), &source.address(record).0.topic);
        let (place, mut known) = (Place::of(source, record), self.tables.first_changes.all(topic));
        known.retain(|first| settings.wants(&first.table));
        let tables = if self.grouping == Grouping::Table && self.format.names_tables() {
            account.needs_history = Some(record);
            filled_tables(truncated, place, known)
        } else {
            let all = FirstChange { table: String::new(), place, key: Vec::new() };
            Vec::from_iter(affects_any(truncated, settings, &known).then_some(all))
        };
        match tables.len() {
            0 => account.filter([record], "it truncates no table whose rows are read"),
            1 => {}
            count => account.added.push((record, count - 1)),
        }
        for FirstChange { table, key: first_key, .. } in tables {
            let id = self.id(topic, &table);
            let (drafts, key) = self.entry(sorted, &id, &table);
            if key.is_empty() && self.tables.learn_key(&id, first_key.clone()).is_ok() {
                *key = first_key;
            }
            drafts.add_truncate(record);
        }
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
        check_deleted_key(key, &in_record, |name| Some(before.get(name)?.trim_matches('"').to_owned()))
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
        let settings = self.format.settings();
        match &event.table {
            _ if !event.truncated.is_empty() => {
                return Ok((settings.truncates == Truncates::Skip).then_some("it is a truncate"));
            }
            _ if event.changes.is_empty() => return Ok(Some("it changes no row")),
            Some(table) if !settings.wants(table) => return Ok(Some("it is about another table")),
            // `_type` spells `a_b.c` as it does `a.b_c`.
            Some(table) if self.grouping == Grouping::Table => {
                self.tables.check_only(&format!("{topic} {}", type_name(table)).into(), table)?;
            }
            Some(table) if settings.tables.is_none() => self.tables.check_only(topic, table)?,
            _ => {}
        }
        Ok(None)
    }
}

fn type_name(table: &str) -> String {
    table.replace(|c: char| !c.is_alphanumeric(), "_")
}
