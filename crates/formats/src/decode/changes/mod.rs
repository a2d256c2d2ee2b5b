//! A database's changes, as rows with the columns of its tables.
//!
//! Each format is taken apart into the same [`images`], and the spout's `format` decides what their values mean. JSON is
//! taken apart first ([`json_records`], [`from_json`]), since only its text tells a missing column from a null. Other
//! formats are decoded first ([`from_columns`]). Both follow the same [`rules`].

mod config;
mod ddl;
mod event;
mod first_changes;
mod from_columns;
mod from_json;
mod images;
mod json_records;
mod keys;
mod object;
mod placeholder;
mod rules;
mod tables;
#[cfg(test)]
mod tests;
mod truncates;

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use indexmap::IndexMap;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::changes::{Op, schema_of, spell};
use landfall_core::record::{Account, RawBatch, Rows};

pub use self::config::ChangeFormat;
use self::config::Truncates;
use self::from_columns::{enter_notices, row_columns};
use self::from_json::Drafts;
use self::images::Images;
pub use self::images::Named;
use self::json_records::{Grouping, Sorter};
use self::keys::Keys;
use self::placeholder::Placeholder;
use self::tables::{GuessedTables, TableId, Tables, key_columns, scope};
use super::charset::Charset;
use super::key::Key;
use super::registered::Planned;
use super::{Decoder, Group, Guesses, InputFormat, Shape};

pub struct ChangeReader {
    format: ChangeFormat,
    placeholder: Placeholder,
    /// If the values are JSON.
    charset: Option<Charset>,
    values: Values,
    /// Reads the mark of a delete in upserts, if `schema` may leave that out.
    marks: Option<Box<dyn Decoder>>,
    /// With whether the user has chosen it.
    key: Option<(Arc<Key>, bool)>,
    /// If all topics have the same columns and the same primary key.
    fixed: Option<SchemaRef>,
    tables: Arc<Tables>,
    named: Named,
}

enum Values {
    Listed(Arc<dyn Decoder>),
    Following(GuessedTables),
}

/// The changes to one table.
pub struct TableChanges {
    pub topic: Arc<str>,
    /// Empty where a topic holds one table.
    pub table: Arc<str>,
    /// Their schema is the same `Arc` until the table's columns change.
    pub rows: Rows,
}

impl ChangeReader {
    /// Errors start with the key under `[spout]`.
    pub fn plan(format: &ChangeFormat, values: &InputFormat, shape: &Shape<'_>, named: Named) -> Result<Self> {
        let settings = format.settings();
        check(format, values, shape)?;
        let is_wrapped = matches!((format, values), (ChangeFormat::Debezium(_), InputFormat::Avro(..)));
        let wrapped = shape.columns()?.filter(|_| is_wrapped).map(|row| {
            let row = spell(&Field::new_struct("", row.fields().clone(), true));
            format!("op STRING, before {row}, after {row}")
        });
        let (mut values, mut charset) = (values.clone(), None);
        if let InputFormat::Json(_, json) = &mut values {
            charset = Some(json.for_changes(format.names_tables()));
        }
        let schema = wrapped.as_deref().or(shape.schema);
        let of_values = Shape { schema, key_format: None, key_schema: None, is_changes: true, ..*shape };
        let tables = Arc::<Tables>::default();
        let planned = match values.plan_values(&Shape { skips_tombstones: false, ..of_values })? {
            Planned::Fixed(decoder) => Values::Listed(decoder.into()),
            Planned::Following(schemas, _) => Values::Following(GuessedTables { schemas, tables: tables.clone() }),
        };
        let marks = matches!(format, ChangeFormat::Upsert(_)).then(|| plan_marks(&values, &of_values)).flatten();
        let mut fixed = None;
        if let (Values::Listed(decoder), Some(key)) = (&planned, &settings.primary_key) {
            let rows = if is_wrapped { row_columns(decoder.schema()) } else { Some(decoder.schema().clone()) };
            let rows =
                rows.ok_or_else(|| Error::setup("format: its schema lacks Debezium's `op`, `before` and `after`"))?;
            fixed = Some(schema_of(&rows, &key_columns(key, &rows).at("changes.primary_key")?));
        }
        let key = match (shape.key()?, values.like_for_keys().filter(|_| shape.registry.is_some())) {
            (Some(chosen), _) => Some((chosen, true)),
            (None, Some(usual)) => Shape { key_format: Some(&usual), ..*shape }.key()?.map(|key| (key, false)),
            (None, None) => None,
        };
        let placeholder = Placeholder::new(&settings.placeholder);
        Ok(Self { format: format.clone(), placeholder, charset, values: planned, marks, key, fixed, tables, named })
    }

    /// `None` if each table has its own columns or its own primary key, which only its records tell.
    pub fn schema(&self) -> Option<&SchemaRef> {
        self.fixed.as_ref()
    }

    /// Whether a topic may hold many tables, each with its own columns.
    pub fn has_shared_topics(&self) -> bool {
        self.format.names_tables() && matches!(self.values, Values::Following(_))
    }

    /// As [`Decoder::outside_rules`].
    pub fn outside_rules(&self) -> Vec<u8> {
        if let Values::Listed(decoder) = &self.values { decoder.outside_rules() } else { Vec::new() }
    }

    pub fn guesses(&self) -> Option<&dyn Guesses> {
        let Values::Following(tables) = &self.values else { return None };
        tables.schemas.guesses().map(|_| tables as &dyn Guesses)
    }

    /// As [`Decoder::decode`]. With a fixed [`Self::schema`], there is just one table. Tombstones are to be listed too.
    pub async fn read(
        &self,
        source: &Arc<RawBatch>,
        records: UInt32Array,
        account: &mut Account,
    ) -> Result<Vec<TableChanges>> {
        let mut keys = Keys::read(source, &records, &self.format, self.key.as_ref()).await?;
        let mut all = match self.charset {
            Some(charset) => self.read_json(source, &records, charset, &mut keys, account).await?,
            None => self.read_columns(source, records, &mut keys, account).await?,
        };
        if let Some(schema) = self.fixed.as_ref().filter(|_| all.is_empty()) {
            let columns = RecordBatch::new_empty(schema.clone());
            all.push((TableId::default(), schema.clone(), Images { columns, absent: Vec::new(), changes: Vec::new() }));
        }
        let rows = all.into_iter().map(|((topic, table), schema, images)| {
            Ok(TableChanges { topic, table, rows: images.into_rows(source, &schema, self.named, account)? })
        });
        rows.collect()
    }

    fn table_schema(
        &self,
        id: &TableId,
        key: &[String],
        decoder: &Arc<dyn Decoder>,
        rows: &Schema,
    ) -> Result<SchemaRef> {
        self.fixed.clone().map_or_else(|| self.tables.schema(id, key, decoder, rows).at(&id.0), Ok)
    }

    async fn read_json(
        &self,
        source: &RawBatch,
        records: &UInt32Array,
        charset: Charset,
        keys: &mut Keys<'_>,
        account: &mut Account,
    ) -> Result<Vec<(TableId, SchemaRef, Images)>> {
        let grouping = match (&self.fixed, &self.values) {
            (Some(_), _) => Grouping::All,
            (None, Values::Listed(_)) => Grouping::Topic,
            (None, Values::Following(_)) => Grouping::Table,
        };
        let Self { format, placeholder, tables, named, .. } = self;
        let sorter = Sorter { format, placeholder, charset, tables, grouping, has_before: named.before };
        let mut all = Vec::new();
        for (id, (mut drafts, key)) in sorter.sort(source, records.values(), keys, account)? {
            let batch = drafts.take_batch(&scope(&id));
            let decoder = match &self.values {
                _ if drafts.ops().next().is_none() => continue,
                Values::Listed(decoder) => Some(decoder.clone()),
                Values::Following(GuessedTables { schemas, .. }) => {
                    schemas.set_primary_key(scope(&id), &key);
                    let groups =
                        schemas.sort(&batch, (0..batch.len() as u32).collect(), &mut Account::default()).await?;
                    let last = || tables.get(&id).columns.map(|(decoder, _)| decoder);
                    groups.into_iter().next().map(|group| group.decoder).or_else(last)
                }
            };
            let has_only_truncates = drafts.ops().all(|(_, op)| op == Op::Truncate);
            if has_only_truncates && !self.has_shared_topics() && (decoder.is_none() || key.is_empty()) {
                return Err(lone_truncate(source, &drafts));
            } else if has_only_truncates && decoder.is_none() {
                account.filter(drafts.ops().map(|(record, _)| record), "it truncates a table that has had no values");
                continue;
            }
            let schema = decoder.as_ref().map(|decoder| self.table_schema(&id, &key, decoder, decoder.schema()));
            match (decoder, schema) {
                (Some(decoder), Some(Ok(schema))) => all.push((id, schema, drafts.decode(&batch, &*decoder).await?)),
                (_, Some(Err(error))) if grouping == Grouping::Topic => return Err(error),
                // No record so far has had a value for the key, or it would have a column.
                (_, schema) => {
                    let reason =
                        schema.and_then(Result::err).map_or("its row has no values".into(), |why| why.to_string());
                    let mut records = Vec::from_iter(drafts.ops().map(|(record, _)| record));
                    records.dedup();
                    records.into_iter().for_each(|record| account.reject(record, reason.clone()));
                }
            }
        }
        Ok(all)
    }

    async fn read_columns(
        &self,
        source: &Arc<RawBatch>,
        records: UInt32Array,
        keys: &mut Keys<'_>,
        account: &mut Account,
    ) -> Result<Vec<(TableId, SchemaRef, Images)>> {
        let (settings, mut all) = (self.format.settings(), Vec::new());
        for Group { decoder, records, .. } in self.groups(source, records, account).await? {
            let Some(&first) = records.values().first() else { continue };
            let is_wrapped = matches!(self.format, ChangeFormat::Debezium(_));
            let Some(columns) =
                (if is_wrapped { row_columns(decoder.schema()) } else { Some(decoder.schema().clone()) })
            else {
                enter_notices(decoder.schema(), records.values(), account);
                continue;
            };
            let id = (source.address(first).0.topic.clone(), Arc::default());
            if settings.primary_key.is_none() {
                let mut names = records.values().iter().filter_map(|&record| keys.names(record));
                names.try_for_each(|names| self.tables.learn_key(&id, names))?;
            }
            let key = settings.primary_key.clone().unwrap_or_else(|| self.tables.get(&id).key);
            let (schema, key) = (self.table_schema(&id, &key, &decoder, &columns)?, key_columns(&key, &columns)?);
            let marks = match &self.marks {
                Some(marks) => Some(marks.decode(source, records.clone(), &mut Account::default()).await?),
                None => None,
            };
            let rows = decoder.decode(source, records, account).await?;
            let mut images = match is_wrapped {
                true => from_columns::debezium(&rows, &columns, &key, &self.placeholder, keys, account).await?,
                false => {
                    from_columns::upserts(&rows, marks.as_ref().unwrap_or(&rows), &key, &self.placeholder, keys).await?
                }
            };
            if settings.truncates == Truncates::Skip {
                let truncates = images.changes.extract_if(.., |change| change.op == Op::Truncate);
                account.filter(truncates.map(|change| change.record), "it is a truncate");
            }
            if !images.changes.is_empty() {
                all.push((id, schema, images));
            }
        }
        Ok(all)
    }

    /// Only the records of dead letters come from several topics.
    async fn groups(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Vec<Group>> {
        let decoder = match &self.values {
            Values::Following(tables) => return tables.schemas.sort(source, records, account).await,
            Values::Listed(decoder) => decoder,
        };
        let mut by_topic = IndexMap::<_, Vec<u32>>::new();
        let topic = |&record: &u32| self.fixed.is_none().then(|| &source.address(record).0.topic);
        for run in records.values().chunk_by(|one, next| topic(one) == topic(next)) {
            by_topic.entry(topic(&run[0])).or_default().extend(run);
        }
        let group =
            |own: Vec<u32>| Group { record_type: Arc::default(), decoder: decoder.clone(), records: own.into() };
        Ok(by_topic.into_values().map(group).collect())
    }
}

/// `None` if the format has no named fields, or its file has no such field.
fn plan_marks(values: &InputFormat, shape: &Shape<'_>) -> Option<Box<dyn Decoder>> {
    let mut values = shape.schema.and(Some(values.clone()))?;
    let (InputFormat::Avro(times, _) | InputFormat::Protobuf(times, _) | InputFormat::JsonSchema(times, _)) =
        &mut values
    else {
        return None;
    };
    *times = Default::default();
    let schema = format!("`{}` STRING", rules::DELETED);
    match values.plan_values(&Shape { schema: Some(&schema), ..*shape }) {
        Ok(Planned::Fixed(decoder)) => Some(decoder),
        _ => None,
    }
}

fn check(format: &ChangeFormat, values: &InputFormat, shape: &Shape<'_>) -> Result<()> {
    let settings = format.settings();
    let fault = match (format, values) {
        _ if shape.key_field.is_some() => {
            "key_field: changes have the columns of their table; remove it, and use `_key`"
        }
        _ if !shape.skips_tombstones => "tombstones: in changes, they delete their rows; remove it",
        _ if settings.primary_key.as_ref().is_some_and(Vec::is_empty) => {
            "changes.primary_key: name a column, or leave it out"
        }
        _ if settings.primary_keys.values().any(Vec::is_empty) => "changes.primary_keys: name a column for each table",
        _ if !settings.primary_keys.is_empty() && (shape.schema.is_some() || !format.names_tables()) => {
            "changes.primary_keys: it is for the tables of one topic, each with its own columns; use `primary_key`"
        }
        _ if settings.placeholder.is_empty() || settings.placeholder.starts_with("hex:") => {
            "changes.placeholder: give its text, which must not be empty or in `hex:`"
        }
        _ if settings.tables.is_some() && !format.names_tables() => {
            "changes.tables: in this format each table has a topic; choose those in `topics` or `topic_pattern`"
        }
        (_, InputFormat::Json(..))
        | (ChangeFormat::Upsert(_), _)
        | (ChangeFormat::Debezium(_), InputFormat::Avro(..)) => {
            return Ok(());
        }
        (ChangeFormat::Debezium(_), _) => "format: Debezium's changes need \"json\" or \"avro\"",
        _ => "format: these changes need \"json\"",
    };
    Err(Error::setup(fault))
}

/// No sink can be planned for it, so it stops its whole topic.
fn lone_truncate(source: &RawBatch, drafts: &Drafts) -> Error {
    let (partition, offset) = source.address(drafts.ops().next().map_or(0, |(record, _)| record));
    Error::setup(format_args!(
        "the record at offset {offset} of {partition} truncates a table whose columns and key no other record has shown yet; set \
         `spout.changes.primary_key`, or `spout.changes.truncates = \"skip\"`"
    ))
}
