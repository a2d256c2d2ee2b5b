//! Adds documents to a Solr collection. One replaces the last with its id, so a replay ends in the same state.

use std::num::NonZeroU16;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, TimestampMillisecondType};
use async_trait::async_trait;
use bytes::Bytes;
use landfall_api::Client;
use landfall_api::access::Access;
use landfall_api::changes::with_op;
use landfall_api::claims::Claim;
use landfall_api::rights::{Resource, Rights};
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Input, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_core::config::Interval;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::changes::Op;
use landfall_core::record::schema::TIMESTAMP;
use landfall_core::record::timestamp::MILLI;
use landfall_core::record::{Account, Positions, Reads, Rows, Timestamp};
use landfall_expr::Selection;
use landfall_formats::encode::{OutputFormat, as_text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::client::Solr;
use super::commands::{commands, request};
use crate::posting::{Endpoint, PostWriter};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// A collection, an alias or a core. It must exist.
    collection: String,
    /// SQL for a document's id. It replaces the last one with that id. Null or empty makes a dead letter.
    id: String,
    /// The collection's `uniqueKey`, which gets the id.
    #[serde(default = "default_id_field")]
    id_field: String,
    /// The most documents in one request, which also ends at 1 MiB. Rows are sent as soon as they arrive.
    #[serde(default = "default_batch_size")]
    batch_size: NonZeroU16,
    /// Solr's `commitWithin`: how soon searches find a document.
    #[serde(default = "default_visible_within")]
    visible_within: Interval,
}

fn default_id_field() -> String {
    "id".to_owned()
}

fn default_batch_size() -> NonZeroU16 {
    const { NonZeroU16::new(5000).unwrap() }
}

fn default_visible_within() -> Interval {
    Interval::secs(1)
}

impl Config {
    pub fn plan(self, input: &Input<'_>, solr: Client<Solr>) -> Result<Box<dyn SinkPlan>> {
        let Self { collection, id, id_field, .. } = &self;
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !collection.chars().all(is_legal) || collection.trim_matches('.').is_empty() {
            return Err(Error::setup(format_args!("collection: `{collection}` is not a Solr collection's name")));
        }
        let mut columns = input.values()?.into_columns();
        // With `id = "id"`, the field is the id, and no second one.
        columns.retain(|(name, _)| name != id_field || !name.eq_ignore_ascii_case(id.trim()));
        columns.insert(0, (id_field.clone(), input.row_name(id).at("id")?));
        let selection = Selection::of(columns).at("fields")?;
        let fields = selection.schema().fields().iter().enumerate().map(|(index, field)| {
            Field::new(field.name(), if index == 0 { DataType::Utf8 } else { solr_type(field.data_type()) }, true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields.chain([Field::new("", DataType::Binary, true)]))));
        Ok(Box::new(SolrPlan { solr, config: Arc::new(self), selection, schema, is_mirror: input.is_mirrored() }))
    }
}

/// Solr wants a zone on its dates, and would take an object for a command to update a field, or for a child document.
fn solr_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Date32 | &TIMESTAMP => DataType::Timestamp(TimeUnit::Millisecond, Some("+00:00".into())),
        DataType::List(item) if !item.data_type().is_nested() => DataType::new_list(solr_type(item.data_type()), true),
        nested if nested.is_nested() => DataType::Utf8,
        plain => plain.clone(),
    }
}

/// Makes timestamps, and arrays of them, Arrow's own.
fn in_millis(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        &TIMESTAMP => Arc::new(Timestamp::map::<TimestampMillisecondType>(values, |time| time.count(MILLI))),
        DataType::List(_) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            let items = in_millis(&items);
            Arc::new(ListArray::new(
                Field::new_list_field(items.data_type().clone(), true).into(),
                offsets,
                items,
                nulls,
            ))
        }
        _ => values.clone(),
    }
}

struct SolrPlan {
    solr: Client<Solr>,
    config: Arc<Config>,
    /// The id, then the other fields.
    selection: Selection,
    /// The same as Solr takes them, and then the id as the bytes that a replay compares.
    schema: SchemaRef,
    is_mirror: bool,
}

impl SinkPlan for SolrPlan {
    fn describe(&self) -> String {
        format!("Solr {}", self.config.collection)
    }

    fn output(&self) -> Option<String> {
        Some(format!("solr {}", self.config.collection))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Repeatable
    }

    fn reads(&self) -> Reads {
        self.selection.reads()
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let mut rows = self.selection.apply(rows, account)?;
        // Solr would take an update that sets no field for a whole document.
        if let Some(changes) = rows.changes.clone().filter(|_| rows.columns.num_columns() > 1) {
            let sets = |row: usize| {
                changes.op(row) == Op::Insert
                    || (1..rows.columns.num_columns()).any(|column| !changes.is_absent(column, row))
            };
            account.filter(
                (0..rows.len()).filter(|&row| !sets(row)).map(|row| rows.origin(row)),
                "it changes none of the fields",
            );
            rows = rows.keep(&Vec::from_iter((0..rows.len()).map(sets)).into())?;
        }
        let convert = |(values, field): (&ArrayRef, &Arc<Field>)| match field.data_type() {
            DataType::Utf8 => Ok(Arc::new(as_text(values)?) as ArrayRef),
            other => Ok(cast(&in_millis(values), other)?),
        };
        let mut columns: Vec<_> =
            rows.columns.columns().iter().zip(self.schema.fields()).map(convert).collect::<Result<_>>()?;
        columns.push(cast(&columns[0], &DataType::Binary)?);
        let rows = rows.with_columns(self.schema.clone(), columns)?;
        let ids = rows.columns.column(0).as_string::<i32>();
        rows.screen(account, |row| {
            (ids.is_null(row) || ids.value(row).is_empty()).then(|| "the id is null or empty".into())
        })
    }

    fn key_column(&self) -> Option<usize> {
        Some(self.schema.fields().len() - 1)
    }

    fn primary_key(&self) -> Option<&[usize]> {
        self.is_mirror.then_some(&[0][..])
    }

    fn preview(&self, prepared: &Rows) -> Result<Rows> {
        with_op(Collection::members(prepared)?)
    }

    fn list_rights(&self, _: &Identity, rights: &mut Rights) {
        rights.need(CollectionResource(self.config.collection.clone()), [Access::Query, Access::Update]);
    }

    fn bind(&self, _: Identity) -> Result<Box<dyn Sink>> {
        Ok(Box::new(SolrSink { solr: self.solr.clone()?, config: self.config.clone(), is_mirror: self.is_mirror }))
    }
}

struct CollectionResource(String);

impl Resource for CollectionResource {
    fn kind(&self) -> &'static str {
        "Solr collection"
    }

    fn name(&self) -> String {
        self.0.clone()
    }
}

#[derive(Clone)]
struct SolrSink {
    solr: Arc<Solr>,
    config: Arc<Config>,
    is_mirror: bool,
}

#[async_trait(?Send)]
impl Sink for SolrSink {
    async fn probe(&self) -> Result<String> {
        let Config { collection, id_field, visible_within, .. } = &*self.config;
        if let Some(key) = self.solr.unique_key(collection).await?.filter(|key| key != id_field) {
            return Err(Error::setup(format_args!(
                "the unique key of `{collection}` is `{key}`; set `id_field` to that"
            )));
        }
        // A refusal that is about no document would otherwise make a dead letter of each.
        match self.solr.add(collection, Bytes::from_static(b"[]"), visible_within.0).await? {
            Some(why) => Err(Error::setup(format_args!("`{collection}` takes no update. {why}"))),
            None => Ok("the collection exists and takes updates".to_owned()),
        }
    }

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        self.probe().await?;
        let collection = Collection { sink: self.clone(), group: group.clone() };
        Ok((Box::new(PostWriter::new(collection, self.config.batch_size.get().into())), claim.copy.clone()))
    }
}

struct Collection {
    sink: SolrSink,
    group: Rc<dyn ConsumerGroup>,
}

#[async_trait(?Send)]
impl Endpoint for Collection {
    async fn post(&self, documents: Bytes) -> Result<Option<String>> {
        // A worker that was frozen and has lost its partitions stops here, before it puts old documents over new ones.
        self.group.fencing_timestamp().await?;
        let SolrSink { solr, config, is_mirror } = &self.sink;
        if *is_mirror {
            let (body, content_type) = request(&documents, &config.id_field)?;
            return solr.update(&config.collection, body.into(), Some(content_type), config.visible_within.0).await;
        }
        solr.add(&config.collection, documents, config.visible_within.0).await
    }

    fn items(&self, rows: &Rows) -> Result<ArrayRef> {
        let fields = Self::members(rows)?;
        if self.sink.is_mirror { commands(&fields) } else { OutputFormat::Json.column(&fields) }
    }

    fn members(rows: &Rows) -> Result<Rows> {
        let fields = rows.columns.project(&Vec::from_iter(0..rows.columns.num_columns() - 1))?;
        rows.with_columns(fields.schema(), fields.columns().to_vec())
    }
}
