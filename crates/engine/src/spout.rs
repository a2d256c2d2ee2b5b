//! Where records come from: which topics, from where on, and how they become rows.

use std::sync::Arc;

use arrow::array::{Array, StringArray, UInt32Array};
use arrow::datatypes::{Schema, SchemaRef};
use landfall_api::kafka::{Fetcher, Subscription, is_topic_name};
use landfall_core::config::Start;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, RawBatch, Reads, Rows};
use landfall_expr::names_field;
use landfall_formats::decode::{
    ChangeFormat, ChangeReader, Decoder, Group, Guesses, Gzip, InputFormat, Named, Schemas, Shape, TableChanges,
};
use landfall_formats::registry::RegistryConfig;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpoutConfig {
    /// The topics to read. Only committed records are read.
    topics: Option<Vec<String>>,
    /// Instead of `topics`: a regular expression for whole names. New topics are noticed within 10 s.
    topic_pattern: Option<String>,
    /// The consumer group; by default, the pipeline's `name`. Give Storm's, and the pipeline takes over at its offsets.
    group: Option<String>,
    /// `"earliest"`, `"latest"`, or a time such as `2026-03-01T12:00:00Z`. It applies once, where the group has no
    /// offset.
    #[serde(default)]
    pub start: Start,
    /// What a record's value holds; by default, text.
    #[serde(default)]
    format: InputFormat,
    /// Reads the records as changes to a database's tables, which the sinks then mirror.
    changes: Option<ChangeFormat>,
    /// The value's columns, as a Hive column list. Without it, each topic of JSON or of a registry's schemas has its own.
    schema: Option<String>,
    /// For text and bytes, and with `key_format`, renames the field `key`. Otherwise it adds the key as a first, STRING
    /// column.
    key_field: Option<String>,
    /// What a record's key holds. The key becomes the first column: a STRUCT of its fields, or the value itself if it
    /// has none.
    key_format: Option<InputFormat>,
    /// The key's fields, as a Hive column list. Without it, a key whose schema is in `[registry]` is a STRING.
    key_schema: Option<String>,
    /// For text and bytes, renames the field `value`.
    value_field: Option<String>,
    /// What becomes of a record without a value.
    #[serde(default)]
    tombstones: Tombstones,
    /// What to do when Kafka has deleted records that a sink still needs.
    #[serde(default)]
    out_of_range: OutOfRange,
    /// Keeps a copy of the group's offsets in the topic `__landfall-<name>-offsets`, if a sink has no other record of
    /// its position. Without it, such a sink starts over once Kafka has forgotten the group.
    #[serde(default = "yes")]
    pub backup: bool,
    /// What reads the records from Kafka.
    #[serde(default)]
    pub fetcher: Fetcher,
    /// Lets a binary format take samples in JSON.
    #[serde(skip)]
    pub is_trial: bool,
    /// The fields of changes that are made only for a pipeline which names them.
    #[serde(skip)]
    named: Named,
}

fn yes() -> bool {
    true
}

/// What becomes of a record without a value.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Tombstones {
    /// It counts as filtered.
    #[default]
    Skip,
    /// It is a row of nulls.
    Keep,
}

/// What to do when Kafka has deleted records that a sink still needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutOfRange {
    #[default]
    Stop,
    /// Log and count the loss, and go on with the oldest record there is.
    Skip,
}

pub struct Spout {
    pub subscription: Subscription,
    /// What an error about a missing topic starts with.
    pub topics_key: &'static str,
    pub out_of_range: OutOfRange,
    tombstones: Tombstones,
    gzip: Gzip,
    columns: Columns,
}

enum Columns {
    Fixed(Box<dyn Decoder>),
    /// With a schema that has none, which stands for them in the plan.
    Following(Box<dyn Schemas>, SchemaRef),
    /// With the same stand-in.
    Changes(Box<ChangeReader>, SchemaRef),
}

/// The rows of one kind of record. With fixed columns, there is just one, and it has no kind.
pub type Decoded = (Option<Kind>, Rows);

/// The records that have the same columns.
pub struct Kind {
    pub topic: Arc<str>,
    /// Empty in a format that has no named types.
    pub record_type: Arc<str>,
}

impl SpoutConfig {
    pub fn group<'a>(&'a self, pipeline: &'a str) -> &'a str {
        self.group.as_deref().unwrap_or(pipeline)
    }

    /// Looks through all settings of the pipeline, since its bolts and sinks may be planned only once records have come.
    pub fn note_named_fields(&mut self, pipeline: &Value) {
        match pipeline {
            _ if self.changes.is_none() => {}
            Value::String(setting) => {
                self.named.before |= names_field(setting, "_before");
                self.named.primary_key |= names_field(setting, "_primary_key");
            }
            Value::Array(items) => items.iter().for_each(|item| self.note_named_fields(item)),
            Value::Object(table) => table.values().for_each(|value| self.note_named_fields(value)),
            _ => {}
        }
    }

    fn shape<'a>(&'a self, registry: Option<&'a RegistryConfig>) -> Shape<'a> {
        Shape {
            schema: self.schema.as_deref(),
            key_field: self.key_field.as_deref(),
            value_field: self.value_field.as_deref(),
            registry,
            skips_tombstones: self.tombstones == Tombstones::Skip,
            key_format: self.key_format.as_ref(),
            key_schema: self.key_schema.as_deref(),
            is_key: false,
            is_changes: false,
            is_trial: self.is_trial,
        }
    }

    /// One subject for all topics gives fixed columns, unless they are to `follow` the records even so. An error starts with
    /// the key at fault.
    pub async fn plan(&self, registry: Option<&RegistryConfig>, follow: bool) -> Result<Spout> {
        let shape = self.shape(registry);
        Ok(Spout {
            subscription: self.subscription()?,
            topics_key: "spout.topics",
            out_of_range: self.out_of_range,
            tombstones: self.tombstones,
            gzip: self.format.gzip(),
            columns: self.columns(&shape, follow).await?,
        })
    }

    async fn columns(&self, shape: &Shape<'_>, follow: bool) -> Result<Columns> {
        let none = Arc::new(Schema::empty());
        if let Some(changes) = &self.changes {
            return Ok(Columns::Changes(ChangeReader::plan(changes, &self.format, shape, self.named)?.into(), none));
        }
        Ok(match self.format.open_schemas(shape)? {
            Some(schemas) if follow || !schemas.has_one_subject() => Columns::Following(schemas, none),
            _ => Columns::Fixed(self.format.plan(shape).await?),
        })
    }

    pub fn subscription(&self) -> Result<Subscription> {
        match (&self.topics, &self.topic_pattern) {
            (Some(topics), None) if !topics.is_empty() => match topics.iter().find(|topic| !is_topic_name(topic)) {
                Some(topic) => Err(Error::setup(format_args!(
                    "topics: `{topic}` is not a topic's name; a pattern goes in `topic_pattern`"
                ))),
                None => Ok(Subscription::Topics(
                    topics.iter().cloned().collect::<indexmap::IndexSet<String>>().into_iter().collect(),
                )),
            },
            (None, Some(pattern)) => {
                let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^({pattern})$")));
                whole.map(Subscription::Pattern).map_err(|error| Error::setup(error).at("topic_pattern"))
            }
            _ => Err(Error::setup("topics: set either `topics` or `topic_pattern`")),
        }
    }
}

impl Spout {
    pub fn schema(&self) -> &SchemaRef {
        match &self.columns {
            Columns::Fixed(decoder) => decoder.schema(),
            Columns::Following(_, none) => none,
            Columns::Changes(reader, none) => reader.schema().unwrap_or(none),
        }
    }

    /// Whether each topic and type of record has columns of its own, which only the records tell.
    pub fn follows_records(&self) -> bool {
        match &self.columns {
            Columns::Fixed(_) => false,
            Columns::Following(..) => true,
            Columns::Changes(reader, _) => reader.schema().is_none(),
        }
    }

    /// Whether its rows are a database's changes.
    pub fn reads_changes(&self) -> bool {
        matches!(self.columns, Columns::Changes(..))
    }

    /// Whether a topic may hold the changes of many tables, each of which is a type of record.
    pub fn has_shared_topics(&self) -> bool {
        matches!(&self.columns, Columns::Changes(reader, _) if reader.has_shared_topics())
    }

    /// Whether its records have types, among which a sink can choose.
    pub fn names_types(&self) -> bool {
        self.has_shared_topics() || matches!(&self.columns, Columns::Following(schemas, _) if schemas.names_types())
    }

    /// If its columns are guessed from the records' values.
    pub fn guesses(&self) -> Option<&dyn Guesses> {
        match &self.columns {
            Columns::Fixed(_) => None,
            Columns::Following(schemas, _) => schemas.guesses(),
            Columns::Changes(reader, _) => reader.guesses(),
        }
    }

    /// Learns which of its fields have any bearing on what is written.
    pub fn prune(&mut self, used: &Reads) {
        if let (Columns::Fixed(decoder), false) = (&mut self.columns, used.includes(0)) {
            decoder.ignore_first_column();
        }
    }

    /// Adds what the TOML does not show to its checksum.
    pub fn checks(&self, of_toml: u32) -> u32 {
        let mut checksum = flate2::Crc::new();
        match &self.columns {
            Columns::Fixed(decoder) => checksum.update(&decoder.outside_rules()),
            Columns::Changes(reader, _) => checksum.update(&reader.outside_rules()),
            Columns::Following(..) => {}
        }
        checksum.sum() ^ of_toml
    }

    pub async fn rows(&self, source: &Arc<RawBatch>, account: &mut Account) -> Result<Vec<Decoded>> {
        let all = 0..source.len() as u32;
        let records = if self.tombstones == Tombstones::Skip && source.values.null_count() > 0 && !self.reads_changes()
        {
            let (records, tombstones): (Vec<u32>, Vec<u32>) =
                all.partition(|&record| source.values.is_valid(record as usize));
            account.filter(tombstones, "it is a tombstone");
            records.into()
        } else {
            UInt32Array::from_iter_values(all)
        };
        let (inflated, records) = self.gzip.inflate(source, records, account);
        let of_source = |rows: Rows| Rows { source: source.clone(), ..rows };
        let groups = match &self.columns {
            Columns::Fixed(decoder) => {
                return Ok(vec![(None, of_source(decoder.decode(&inflated, records, account).await?))]);
            }
            Columns::Changes(reader, _) => {
                return Ok(self.of_tables(source, reader.read(&inflated, records, account).await?));
            }
            Columns::Following(schemas, _) => schemas.sort(&inflated, records, account).await?,
        };
        let (mut types, mut decoded) = (vec![None; source.len()], Vec::new());
        for Group { record_type, records, .. } in groups.iter().filter(|group| !group.record_type.is_empty()) {
            records.values().iter().for_each(|&record| types[record as usize] = Some(&**record_type));
        }
        source.record_types.get_or_init(|| types.into());
        for group in groups.into_iter().filter(|group| !group.records.is_empty()) {
            let rows = group.decoder.decode(&inflated, group.records.clone(), account).await?;
            let topic = source.address(group.records.value(0)).0.topic.clone();
            decoded.push((Some(Kind { topic, record_type: group.record_type }), of_source(rows)));
        }
        Ok(decoded)
    }

    /// Where a topic holds several tables, each is a type of record.
    fn of_tables(&self, source: &Arc<RawBatch>, tables: Vec<TableChanges>) -> Vec<Decoded> {
        if self.follows_records() {
            source.record_types.get_or_init(|| StringArray::new_null(source.len()));
        }
        let decoded = tables.into_iter().map(|TableChanges { topic, table, mut rows }| {
            if let Some(changes) = rows.changes.as_mut().filter(|_| !table.is_empty()) {
                Arc::make_mut(changes).table = Some(table.clone());
            }
            (
                self.follows_records().then_some(Kind { topic, record_type: table }),
                Rows { source: source.clone(), ..rows },
            )
        });
        decoded.collect()
    }
}
