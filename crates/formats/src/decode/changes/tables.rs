//! What a process has learnt of the source's tables: each one's primary key and columns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::{Schema, SchemaRef};
use landfall_core::error::{Error, Result, suggest};
use landfall_core::record::changes::schema_of;
use landfall_core::record::schema::hive_type;
use landfall_core::sync::lock;
use serde_json::{Map, Value};

use crate::decode::fault::Fault;
use crate::decode::names::Names;
use crate::decode::{Decoder, Guesses, Schemas};

/// A topic, and the table's name as `_type` has it. That is empty where a topic holds one table.
pub type TableId = (Arc<str>, Arc<str>);

#[derive(Default)]
pub struct Tables {
    known: Mutex<HashMap<TableId, Table>>,
    /// The table of each topic that must hold just one.
    only: Mutex<HashMap<Arc<str>, String>>,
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
            return Err(Error::setup(format_args!(
                "the primary key in {} was `{}`, and now is `{}`; name columns that tell all its rows apart in `spout.changes.primary_key`",
                id.0,
                table.key.join(", "),
                key.join(", ")
            )));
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

    /// Whether `table` is the topic's one. A truncate does not decide that, since it is often about another.
    pub fn is_only(&self, topic: &Arc<str>, table: &str, decides: bool) -> Result<bool, Fault> {
        let mut only = lock(&self.only);
        match only.get(topic) {
            Some(known) if known != table && decides => Err(Fault::new(format_args!(
                "the topic holds the changes of both `{known}` and `{table}`; name those to read in \
                 `spout.changes.tables`"
            ))
            .barrier()),
            Some(known) => Ok(known == table),
            None => {
                only.extend(decides.then(|| (topic.clone(), table.to_owned())));
                Ok(true)
            }
        }
    }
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
        Some(Map::from_iter(ids.iter().filter_map(own))).filter(|tables| !tables.is_empty()).map(Value::Object)
    }

    fn revisions(&self) -> u64 {
        self.schemas.guesses().map_or(0, Guesses::revisions)
    }

    fn agree(&self, topic: &Arc<str>, proposal: Value) -> Result<()> {
        let (Some(guesses), Value::Object(tables)) = (self.schemas.guesses(), proposal) else { return Ok(()) };
        // What was guessed before the pipeline read the topic as changes has lists where these have tables.
        let mut tables = tables.into_iter().filter(|(_, columns)| columns.is_object());
        tables.try_for_each(|(table, columns)| guesses.agree(&scope(&(topic.clone(), table.into())).into(), columns))
    }
}
