//! Rows as Kafka records.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use landfall_api::kafka::{Outgoing, Subscription, is_topic_name};
use landfall_api::sink::Input;
use landfall_core::config::Size;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::{Expression, Selection, Template};
use landfall_formats::encode::letter::Envelope;
use landfall_formats::encode::{OutputFormat, as_bytes};

use super::config::Config;

/// The columns of prepared rows are the topic, the key and the value, and then each header.
const FIRST_HEADER: usize = 3;

pub enum Content {
    Rows(Box<RecordLayout>),
    DeadLetters,
}

pub struct RecordLayout {
    topic: Template,
    /// What the spout reads.
    source: Subscription,
    /// The key, each header, and then the value or the fields that make it.
    selection: Selection,
    /// With the fields under their own names. `None` if the value is one expression.
    format: Option<(OutputFormat, SchemaRef)>,
    schema: SchemaRef,
}

impl RecordLayout {
    pub fn plan(config: &Config, input: &Input<'_>) -> Result<Self> {
        let mut parts = vec![Expression::plan(config.key.as_deref().unwrap_or("NULL"), input.schema).at("key")?];
        parts.extend(input.expressions("headers", &config.headers)?.into_iter().map(|(_, value)| value));
        let format = match (&config.value, &config.format, input.fields) {
            (Some(sql), None, None) => {
                parts.push(Expression::plan(sql, input.schema).at("value")?);
                None
            }
            (Some(_), ..) => {
                return Err(Error::setup("value: it is the whole value, so leave out `format` and `fields`"));
            }
            (None, format, _) => {
                let (format, fields) = (format.clone().unwrap_or(OutputFormat::Json), input.selection()?);
                format.validate().map_err(|error| error.within("format"))?;
                let schema = fields.schema().clone();
                parts.extend(fields.into_columns().into_iter().map(|(_, value)| value));
                Some((format, schema))
            }
        };
        let names = ["key", "value"].into_iter().chain(config.headers.keys().map(String::as_str));
        let fields = [Field::new("topic", DataType::Utf8, true)]
            .into_iter()
            .chain(names.map(|name| Field::new(name, DataType::Binary, true)));
        Ok(Self {
            topic: Template::plan(&config.topic, input.schema).at("topic")?.in_zone(config.timezone),
            source: input.subscription.clone(),
            selection: Selection::of((0..).map(|index: usize| index.to_string()).zip(parts))?,
            format,
            schema: Arc::new(Schema::new(fields.collect::<Vec<Field>>())),
        })
    }

    pub fn fixed_topic(&self) -> Option<&str> {
        self.topic.constant()
    }

    /// With `*` for what depends on the rows.
    pub fn topics(&self) -> String {
        self.topic.wildcard()
    }

    pub fn reads(&self) -> Reads {
        self.selection.reads().and(&self.topic.reads())
    }

    pub fn records(&self, rows: &Rows, limit: Size, account: &mut Account) -> Result<Rows> {
        let (parts, rows) = self.selection.apply_beside(rows, account)?;
        // A null must not pass for a part of a topic's name, so it is spelled in a way that none allows.
        let topics = Arc::new(self.topic.render(&rows, |value, out| out.push_str(value.unwrap_or("<null>")))?);
        let (key_and_headers, content) = parts.columns.columns().split_at(self.schema.fields().len() - 2);
        let value = match &self.format {
            Some((format, schema)) => format.column(&parts.with_columns(schema.clone(), content.to_vec())?)?,
            None => to_bytes(&content[0])?,
        };
        let mut columns: Vec<ArrayRef> = key_and_headers.iter().map(to_bytes).collect::<Result<_>>()?;
        columns.insert(0, topics);
        columns.insert(2, value);
        let records = parts.with_columns(self.schema.clone(), columns)?;
        let (mut headers, mut is_source) = (Vec::new(), HashMap::new());
        let mut is_source = |row: usize| {
            let topic = topics_and_keys(&records).0.value(row);
            *is_source.entry(topic).or_insert_with(|| self.source.includes(topic))
        };
        records.screen(account, |row| match outgoing(&records, row, &mut headers) {
            record if !is_topic_name(record.topic) => Some(bad_topic(record.topic)),
            // A fixed topic was checked with the plan.
            record if self.fixed_topic().is_none() && is_source(row) => {
                Some(format!("the spout reads `{}` too, so the record would go round for ever", record.topic))
            }
            record => (record.size() as u64 > limit.0)
                .then(|| format!("the record has {} bytes, and `max_record_size` is {limit}", record.size())),
        })
    }
}

pub fn bad_topic(name: &str) -> String {
    format!("`{name:.260}` is not a topic's name, which has up to 249 letters, digits, `.`, `_` and `-`")
}

fn to_bytes(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(as_bytes(values)?))
}

/// Of the rows that `RecordLayout::records` made.
pub fn topics_and_keys(records: &Rows) -> (&StringArray, &BinaryArray) {
    (records.columns.column(0).as_string(), records.columns.column(1).as_binary())
}

pub type Headers<'a> = Vec<(&'a str, Option<&'a [u8]>)>;

/// A row that `RecordLayout::records` made. `headers` is room to reuse.
pub fn outgoing<'rows: 'room, 'room>(
    records: &'rows Rows,
    row: usize,
    headers: &'room mut Headers<'rows>,
) -> Outgoing<'room> {
    let bytes = |index: usize| {
        let column = records.columns.column(index).as_binary::<i32>();
        column.is_valid(row).then(|| column.value(row))
    };
    let fields = records.columns.schema_ref().fields().iter().enumerate().skip(FIRST_HEADER);
    headers.clear();
    headers.extend(fields.map(|(index, field)| (field.name().as_str(), bytes(index))));
    Outgoing {
        topic: records.columns.column(0).as_string::<i32>().value(row),
        partition: None,
        key: bytes(1),
        value: bytes(2),
        headers,
    }
}

/// Calls `send` with a dead letter: the original record, with the envelope in further headers.
pub async fn with_letter(
    letters: &Rows,
    row: usize,
    config: &Config,
    send: impl AsyncFnOnce(&Outgoing<'_>) -> Result<()>,
) -> Result<()> {
    let (source, record, topic) = (&letters.source, letters.origin(row), &config.topic);
    let envelope = Envelope::of(letters, row).headers();
    let mut headers: Headers<'_> = source.headers(record).map(|header| (header.name, header.value)).collect();
    let own_headers = headers.len();
    headers.extend(envelope.iter().map(|(name, value)| (*name, Some(value.as_bytes()))));
    let whole =
        Outgoing { topic, partition: None, key: source.key(record), value: source.value(record), headers: &headers };
    if whole.size() as u64 <= config.max_record_size.0 {
        return send(&whole).await;
    }
    let (partition, offset) = source.address(record);
    tracing::warn!(
        "the dead letter for {partition} at offset {offset} exceeds dead_letters.max_record_size, so it only points to the record"
    );
    headers.push((Envelope::OMITTED, Some(b"true")));
    send(&Outgoing { topic, headers: &headers[own_headers..], ..Outgoing::default() }).await
}
