//! Rows as Kafka records.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use landfall_api::changes::Changes;
use landfall_api::kafka::{Outgoing, Subscription, is_topic_name};
use landfall_api::sink::Input;
use landfall_core::config::Size;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::changes::primary_key;
use landfall_core::record::text::shorten;
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::{Expression, Selection, Template};
use landfall_formats::encode::letter::Envelope;
use landfall_formats::encode::{OutputFormat, as_bytes};

use super::config::Config;

pub const KEY_COLUMN: usize = 1;

/// The columns of prepared rows are the topic, the key and the value, and then each header.
const FIRST_HEADER: usize = 3;
/// Of the reason in a letter that only points to its record.
const LONGEST_REASON: usize = 200;

/// What a topic takes, as far as the broker tells.
#[derive(Default)]
pub struct TopicRules {
    pub is_compacted: bool,
    /// The largest batch in bytes, if that is less than `max_record_size`.
    pub max_batch: Option<usize>,
    pub partitions: i32,
    /// If it cannot be made: the topic whose name differs only in `.` and `_`.
    pub collides_with: Option<Arc<str>>,
}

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
    /// Whether it writes the latest row of each key, and a tombstone for a delete.
    pub is_mirror: bool,
    /// In a mirror without `key`: the input's columns that make the key.
    key_columns: Option<Vec<usize>>,
}

impl RecordLayout {
    pub fn plan(config: &Config, input: &Input<'_>) -> Result<Self> {
        let key =
            config.key.as_deref().map_or_else(|| Expression::plan("NULL", input.schema), |sql| input.row_name(sql));
        let (mut parts, is_mirror) = (vec![key.at("key")?], input.is_mirrored());
        let key_columns = (is_mirror && config.key.is_none()).then(|| primary_key(input.schema, input.schema));
        let topic = Template::plan(&config.topic, input.schema).at("topic")?.in_zone(config.timezone);
        if let Some(name) = input.unstable_field(&topic) {
            return Err(Error::setup(format_args!(
                "topic: an update to `{name}` would leave the row in its old topic too. Give each topic a sink with a `where`"
            )));
        }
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
                let (format, fields) = (format.clone().unwrap_or(OutputFormat::Json), input.values()?);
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
            topic,
            is_mirror,
            key_columns: key_columns.transpose().at("input")?,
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
        let key = Reads::Only(self.key_columns.iter().flatten().copied().collect());
        self.selection.reads().and(&self.topic.reads()).and(&key)
    }

    pub fn records(&self, rows: &Rows, limit: Size, account: &mut Account) -> Result<Rows> {
        let (mut parts, mut rows) = self.selection.apply_beside(rows, account)?;
        if let Some(changes) = parts.changes.clone().filter(|_| self.is_mirror) {
            let reason = "the change lacks some of the row's values, and its record would replace one that has them";
            let whole = parts.screen(account, |row| changes.is_partial(row).then(|| reason.to_owned()))?;
            rows = rows.take(&whole.places_in(&parts).map(|row| row as u32).collect())?;
            parts = Rows { changes: whole.changes.as_ref().map(|changes| Changes::new(changes.ops()).into()), ..whole };
        }
        // A null must not pass for a part of a topic's name, so it is spelled in a way that none allows.
        let topics = Arc::new(self.topic.render(&rows, |value, out| out.push_str(value.unwrap_or("<null>")))?);
        let (key_and_headers, content) = parts.columns.columns().split_at(self.schema.fields().len() - 2);
        let value = match &self.format {
            Some((format, schema)) => format.column(&parts.with_columns(schema.clone(), content.to_vec())?)?,
            None => to_bytes(&content[0])?,
        };
        let mut columns: Vec<ArrayRef> = key_and_headers.iter().map(to_bytes).collect::<Result<_>>()?;
        columns.insert(0, topics);
        columns.insert(
            2,
            match parts.changes.as_ref().filter(|_| self.is_mirror) {
                Some(changes) => nullif(&value, &changes.removals().into())?,
                None => value,
            },
        );
        if let Some(key) = &self.key_columns {
            columns[KEY_COLUMN] = OutputFormat::Json.column(&Rows::loose(rows.columns.project(key)?))?;
        }
        let records = parts.with_columns(self.schema.clone(), columns)?;
        let (mut headers, mut is_source) = (Vec::new(), HashMap::new());
        let mut is_source = |row: usize| {
            let topic = topics_of(&records).value(row);
            *is_source.entry(topic).or_insert_with(|| self.source.includes(topic))
        };
        records.screen(account, |row| match outgoing(&records, row, &mut headers) {
            record if !is_topic_name(record.topic) => Some(bad_topic(record.topic)),
            record if is_internal(record.topic) => Some(format!("the topic `{}` is not for records", record.topic)),
            record if self.is_mirror && record.key.is_none() => Some("the key is null".to_owned()),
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

/// Kafka's own topics, which take no producer's records, and landfall's, which such records would damage.
fn is_internal(topic: &str) -> bool {
    topic.starts_with("__landfall-")
        || matches!(topic, "__consumer_offsets" | "__transaction_state" | "__share_group_state" | "__cluster_metadata")
}

fn to_bytes(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(as_bytes(values)?))
}

/// Of the rows that `RecordLayout::records` made.
pub fn topics_of(records: &Rows) -> &StringArray {
    records.columns.column(0).as_string()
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
    rules: &TopicRules,
    send: impl AsyncFnOnce(&Outgoing<'_>) -> Result<()>,
) -> Result<()> {
    let (source, record, topic) = (&letters.source, letters.origin(row), &config.topic);
    let (envelope, key) = (Envelope::of(letters, row), source.key(record));
    // The letters about one record go to one partition, where a replay can tell which is the last.
    let keyless = envelope.partition.checked_rem(rules.partitions);
    let added = envelope.headers();
    let own = source.headers(record).map(|header| (header.name, header.value));
    let headers = Vec::from_iter(own.chain(added.iter().map(|(name, value)| (*name, Some(value.as_bytes())))));
    let partition = keyless.filter(|_| key.is_none());
    let whole = Outgoing { topic, partition, key, value: source.value(record), headers: &headers };
    if whole.size() <= rules.max_batch.unwrap_or(config.max_record_size.0 as usize) {
        return send(&whole).await;
    }
    let (partition, offset) = source.address(record);
    tracing::warn!(
        "the dead letter for {partition} at offset {offset} exceeds dead_letters.max_record_size or its topic's limit, so it only points to the record"
    );
    let added = Envelope { reason: shorten(&envelope.reason, LONGEST_REASON), ..envelope }.headers();
    let mut headers: Headers<'_> = added.iter().map(|(name, value)| (*name, Some(value.as_bytes()))).collect();
    headers.push((Envelope::OMITTED, Some(b"true")));
    send(&Outgoing { topic, partition: keyless, headers: &headers, ..Outgoing::default() }).await
}
