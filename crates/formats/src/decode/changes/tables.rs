//! What a process has learnt of the source's tables: each one's primary key and columns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::{Schema, SchemaRef};
use landfall_core::error::{Error, Result, suggest};
use landfall_core::record::changes::schema_of;
use landfall_core::record::schema::hive_type;
use landfall_core::sync::lock;
use serde_json::{Map, Value, json};

use super::first_changes::{FirstChange, FirstChanges};
use crate::decode::fault::Fault;
use crate::decode::names::Names;
use crate::decode::{Decoder, Guesses, Schemas};

/// A topic, and the table's name as `_type` has it. That is empty where a topic holds one table.
pub type TableId = (Arc<str>, Arc<str>);

/// The member of a proposal that lists the [`FirstChange`]s. No table's type has a space.
const FIRST_CHANGES: &str = "first changes";

#[derive(Default)]
pub struct Tables {
    known: Mutex<HashMap<TableId, Table>>,
    /// The table of each topic that must hold just one.
    only: Mutex<HashMap<Arc<str>, String>>,
    pub first_changes: FirstChanges,
}

#[derive(Clone, Default)]
pub struct Table {
    /// Empty until a record has told it.
    pub key: Vec<String>,
    /// The last decoder, and the schema of the changes that it gives under that key.
    pub columns: Option<(Arc<dyn Decoder>, SchemaRef)>,
}

impl Tables {
    pub fn get(&self, id: &TableId) -> Table {
        lock(&self.known).get(id).cloned().unwrap_or_default()
    }

    /// Rows that were stored under one key cannot be found by another.
    pub fn learn_key(&self, id: &TableId, key: Vec<String>) -> Result<()> {
        let mut known = lock(&self.known);
        let table = known.entry(id.clone()).or_default();
        if table.key.is_empty() {
            *table = Table { key, columns: None };
        } else if !is_same_key(&table.key, &key) {
            return Err(key_changed(&id.0, &table.key, &key));
        }
        Ok(())
    }

    /// The same schema for as long as the decoder is. `rows` are the columns of its rows.
    pub fn schema(&self, id: &TableId, key: &[String], decoder: &Arc<dyn Decoder>, rows: &Schema) -> Result<SchemaRef> {
        let mut known = lock(&self.known);
        let table = known.entry(id.clone()).or_default();
        if let Some((_, schema)) = table.columns.as_ref().filter(|(known, _)| Arc::ptr_eq(known, decoder)) {
            return Ok(schema.clone());
        }
        let schema = schema_of(rows, &key_columns(key, rows)?);
        // Another worker may have learnt a key that this one's records do not show.
        if table.key.is_empty() || !key.is_empty() {
            table.columns = Some((decoder.clone(), schema.clone()));
        }
        Ok(schema)
    }

    /// Fails unless `table` is the topic's one.
    pub fn check_only(&self, topic: &Arc<str>, table: &str) -> Result<(), Fault> {
        let mut only = lock(&self.only);
        let known = only.entry(topic.clone()).or_insert_with(|| table.to_owned());
        if known == table {
            return Ok(());
        }
        Err(Fault::new(format_args!(
            "the topic holds the changes of both `{known}` and `{table}`; name those to read in `spout.changes.tables`"
        ))
        .barrier())
    }
}

pub fn key_changed(place: &str, old: &[String], new: &[String]) -> Error {
    Error::setup(format_args!(
        "the primary key in {place} was `{}`, and now is `{}`. Name columns that tell all its rows apart in \
         `spout.changes.primary_key`, or for one of many tables in `primary_keys`. If the mirror lacks those, make it anew \
         from a snapshot",
        old.join(", "),
        new.join(", ")
    ))
}

pub fn is_same_key(one: &[String], other: &[String]) -> bool {
    one.len() == other.len() && one.iter().all(|name| other.iter().any(|own| own.eq_ignore_ascii_case(name)))
}

pub fn key_columns(key: &[String], rows: &Schema) -> Result<Vec<usize>> {
    let names = || rows.fields().iter().map(|field| field.name().as_str());
    let find =
        |name: &String| match Names::new(names()).find(name).map(|column| (column, rows.field(column).data_type())) {
            Some((_, nested)) if nested.is_nested() => Err(Error::setup(format_args!(
                "`{name}` is in the primary key, which can hold no {}",
                hive_type(nested)
            ))),
            Some((column, _)) => Ok(column),
            None => Err(Error::setup(format_args!(
                "the primary key's `{name}` is not among the columns; {}",
                suggest(name, names())
            ))),
        };
    key.iter().map(find).collect()
}

/// What the decoders take for the topic of a table's images, so that each table gets its own columns.
pub fn scope((topic, table): &TableId) -> String {
    format!("{topic} {table}")
}

/// Columns that are guessed for each table, as the guesses of its topic.
pub struct GuessedTables {
    pub schemas: Box<dyn Schemas>,
    pub tables: Arc<Tables>,
}

impl Guesses for GuessedTables {
    fn proposal(&self, topic: &str) -> Option<Value> {
        let ids = Vec::from_iter(lock(&self.tables.known).keys().filter(|(own, _)| &**own == topic).cloned());
        let own = |id: &TableId| Some((id.1.to_string(), self.schemas.guesses()?.proposal(&scope(id))?));
        let firsts = Some(self.tables.first_changes.unagreed(topic)).filter(|firsts| !firsts.is_empty());
        let firsts = firsts.map(|firsts| (FIRST_CHANGES.to_owned(), json!(firsts)));
        Some(Map::from_iter(ids.iter().filter_map(own).chain(firsts)))
            .filter(|tables| !tables.is_empty())
            .map(Value::Object)
    }

    fn revisions(&self) -> u64 {
        self.schemas.guesses().map_or(0, Guesses::revisions)
    }

    fn agree(&self, topic: &Arc<str>, proposal: Value) -> Result<()> {
        let (Some(guesses), Value::Object(mut tables)) = (self.schemas.guesses(), proposal) else { return Ok(()) };
        let firsts = tables.remove(FIRST_CHANGES).map(serde_json::from_value::<Vec<FirstChange>>).transpose();
        let firsts = firsts.map_err(|error| Error::halt(format_args!("it is damaged ({error})")))?;
        firsts.into_iter().flatten().for_each(|first| self.tables.first_changes.note(topic, first, true));
        // What was guessed before the pipeline read the topic as changes has lists where these have tables.
        let mut tables = tables.into_iter().filter(|(_, columns)| columns.is_object());
        tables.try_for_each(|(table, columns)| guesses.agree(&scope(&(topic.clone(), table.into())).into(), columns))
    }
}
