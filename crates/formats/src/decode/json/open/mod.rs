//! JSON without a `schema`: each topic's columns are the fields that its records have brought so far.
//!
//! An object with a field that can get no column is also kept whole in the column [`OVERFLOW`].

mod agreement;
mod connect;
mod kind;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, Field, SchemaRef};
use async_trait::async_trait;
use indexmap::IndexMap;
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::VIRTUAL_COLUMNS;
use landfall_core::record::{Account, RawBatch, Rows};
use landfall_core::sync::lock;

use self::agreement::Columns;
use self::kind::{Members, Room, plain};
use super::envelope::Envelopes;
use super::format::JsonFormat;
use super::items;
use super::object::ObjectReader;
use super::scan::{Scanner, Token};
use crate::decode::fault::Fault;
use crate::decode::framing::framed_json;
use crate::decode::table::Table;
use crate::decode::unframed::Unframed;
use crate::decode::{Decoder, Group, Guesses, Schemas};

const OVERFLOW: &str = "landfall_overflow";

/// The width of the metastore's column for it in some versions.
const LONGEST_NAME: usize = 128;

pub struct OpenSchemas {
    /// That of a topic which has shown nothing yet.
    blank: Shared,
    /// The [`plain`] name of the key's column.
    key: Option<String>,
    topics: Mutex<HashMap<Arc<str>, Shared>>,
    primary_keys: Mutex<HashMap<String, Vec<String>>>,
    agreed: Mutex<HashMap<Arc<str>, Agreed>>,
    revisions: AtomicU64,
}

/// A topic's columns, with the last decoder that was found to have just those.
type Agreed = (Columns, Weak<Unframed<OpenDecoder>>);

type Shared = Arc<Unframed<OpenDecoder>>;

struct OpenDecoder {
    table: Table,
    format: JsonFormat,
    members: Members,
    /// How many fields it has, at any depth.
    fields: usize,
    /// The place of [`OVERFLOW`] among the value's columns.
    overflow: Option<usize>,
}

impl OpenSchemas {
    /// The table has no columns but the key's.
    pub fn new(table: Table, format: JsonFormat, key: Option<&str>) -> Self {
        let blank = OpenDecoder { table, format, members: Members::default(), fields: 0, overflow: None };
        Self {
            blank: blank.shared(),
            key: key.map(plain),
            topics: Mutex::default(),
            primary_keys: Mutex::default(),
            agreed: Mutex::default(),
            revisions: AtomicU64::new(0),
        }
    }

    fn decoder(&self, topic: &Arc<str>, source: &RawBatch, records: &[u32]) -> Shared {
        let known = lock(&self.topics).get(topic).unwrap_or(&self.blank).clone();
        if known.decoder.covers_all(source, records) {
            return known;
        }
        let primary_key = lock(&self.primary_keys).get(&**topic).cloned().unwrap_or_default();
        let (blank, key) = (&self.blank.decoder.table, self.key.as_deref());
        // Another worker may have widened it meanwhile, and none may until this one has.
        let mut topics = lock(&self.topics);
        let latest = topics.entry(topic.clone()).or_insert_with(|| self.blank.clone());
        if let Some(wider) = latest.decoder.widened(blank, key, &primary_key, source, records) {
            if wider.overflow.is_some() && latest.decoder.overflow.is_none() {
                tracing::warn!(
                    "some fields of {topic} get no column, since it has more than `format.max_fields` or their names \
                     clash; each object that has one is kept whole in `{OVERFLOW}`"
                );
            }
            *latest = wider.shared();
        }
        latest.clone()
    }
}

#[async_trait(?Send)]
impl Schemas for OpenSchemas {
    fn guesses(&self) -> Option<&dyn Guesses> {
        Some(self)
    }

    fn set_primary_key(&self, topic: String, columns: &[String]) {
        lock(&self.primary_keys).insert(topic, columns.to_vec());
    }

    async fn sort(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Vec<Group>> {
        // Only the records of dead letters come from several topics.
        let mut by_topic = IndexMap::<&Arc<str>, Vec<u32>>::new();
        for run in records.values().chunk_by(|&a, &b| source.address(a).0.topic == source.address(b).0.topic) {
            by_topic.entry(&source.address(run[0]).0.topic).or_default().extend(run);
        }
        let mut groups = Vec::new();
        for (topic, records) in by_topic {
            let decoder = self.decoder(topic, source, &records);
            if self.key.is_none() && decoder.schema().fields().is_empty() {
                let rows = decoder.decode(source, records.into(), account).await?;
                account.filter(rows.origins.values().iter().copied(), "it has no value, and its topic no column yet");
            } else {
                groups.push(Group { record_type: "".into(), decoder, records: records.into() });
            }
        }
        Ok(groups)
    }
}

impl Guesses for OpenSchemas {
    fn proposal(&self, topic: &str) -> Option<serde_json::Value> {
        let own = lock(&self.topics).get(topic)?.clone();
        let is_agreed = lock(&self.agreed).get(topic).is_some_and(|(_, decoder)| decoder.as_ptr() == Arc::as_ptr(&own));
        serde_json::to_value(Some(own).filter(|own| !is_agreed && !Arc::ptr_eq(own, &self.blank))?.decoder.columns())
            .ok()
    }

    fn revisions(&self) -> u64 {
        self.revisions.load(Ordering::SeqCst)
    }

    fn agree(&self, topic: &Arc<str>, proposal: serde_json::Value) -> Result<()> {
        let proposal =
            serde_json::from_value(proposal).map_err(|error| Error::halt(format_args!("it is damaged ({error})")))?;
        let (mut topics, mut agreed, most) =
            (lock(&self.topics), lock(&self.agreed), self.blank.decoder.format.max_fields.get().into());
        let (own, (agreed, decoder)) = (
            topics.entry(topic.clone()).or_insert_with(|| self.blank.clone()),
            agreed.entry(topic.clone()).or_default(),
        );
        agreed.absorb(&proposal, most);
        let mut columns = agreed.clone();
        let fields = columns.absorb(&own.decoder.columns(), most);
        let is_all_agreed = columns == *agreed;
        if columns != own.decoder.columns() || !columns.members.0.keys().eq(own.decoder.members.0.keys()) {
            *own = own.decoder.with(&self.blank.decoder.table, columns, fields).shared();
            self.revisions.fetch_add(1, Ordering::SeqCst);
        }
        *decoder = if is_all_agreed { Arc::downgrade(own) } else { Weak::new() };
        Ok(())
    }
}

impl OpenDecoder {
    fn columns(&self) -> Columns {
        Columns { members: self.members.clone(), overflow: self.overflow }
    }

    fn with(&self, blank: &Table, Columns { members, overflow }: Columns, fields: usize) -> Self {
        let mut columns = members.fields().to_vec();
        if let Some(index) = overflow {
            columns.insert(index, Field::new(OVERFLOW, DataType::Utf8, true).into());
        }
        Self { table: blank.with_fields(&columns.into()), format: self.format.clone(), members, fields, overflow }
    }

    fn shared(self) -> Shared {
        Arc::new(Unframed { decoder: Box::new(self), is_json: true })
    }

    /// Whether `visit` holds for the text of each record. What is no text is left for `decode` to reject.
    fn all_texts(&self, source: &RawBatch, records: &[u32], mut visit: impl FnMut(&str) -> bool) -> bool {
        let mut scratch = String::new();
        records.iter().filter_map(|&record| source.value(record)).all(|value| {
            let text = self.format.encoding.decode("value", framed_json(value).unwrap_or(value), &mut scratch);
            text.map_or(true, |text| visit(text.trim_start_matches('\u{feff}')))
        })
    }

    fn covers_all(&self, source: &RawBatch, records: &[u32]) -> bool {
        let mut survey = Survey::new(self);
        self.all_texts(source, records, |text| survey.covers_value(text))
    }

    /// `None` if the records change nothing.
    fn widened(
        &self,
        blank: &Table,
        key: Option<&str>,
        primary_key: &[String],
        source: &RawBatch,
        records: &[u32],
    ) -> Option<Self> {
        let (mut members, mut room) = (self.members.clone(), Room(self.room()));
        let (mut survey, mut envelopes, mut adopted) = (Survey::new(self), Envelopes::default(), String::new());
        let may_add = |name: &str| may_name_a_column(name) && key != Some(&plain(name));
        self.all_texts(source, records, |text| {
            if !survey.covers_value(text) {
                for object in items::objects(text).unwrap_or_default() {
                    let (schema, payload) = unwrapped(&mut envelopes, &object);
                    if let Some(schema) = schema.filter(|&schema| schema != adopted) {
                        members.adopt(&serde_json::from_str(schema).unwrap_or_default(), 0, &mut room, &may_add);
                        schema.clone_into(&mut adopted);
                    }
                    // Broken JSON is for `decode` to reject.
                    opened(payload, |json| members.learn(json, 0, &mut room, &may_add, primary_key).map(|()| true))
                        .ok();
                }
            }
            true
        });
        let mut overflow = self.overflow;
        if overflow.is_none() {
            let mut covers =
                |object: &str| opened(unwrapped(&mut envelopes, object).1, |json| members.cover(json)).unwrap_or(true);
            let is_covered = self.all_texts(source, records, |text| {
                items::objects(text).unwrap_or_default().iter().all(|object| covers(object))
            });
            overflow = (!is_covered).then_some(members.0.len());
        }
        if members == self.members && overflow == self.overflow {
            return None;
        }
        Some(self.with(blank, Columns { members, overflow }, usize::from(self.format.max_fields.get()) - room.0))
    }

    fn room(&self) -> usize {
        usize::from(self.format.max_fields.get()) - self.fields
    }
}

fn may_name_a_column(name: &str) -> bool {
    let name = plain(name);
    name.len() <= LONGEST_NAME && name != OVERFLOW && !VIRTUAL_COLUMNS.contains(&name.as_str())
}

/// Finds out whether a decoder can read objects as it is.
struct Survey<'a> {
    decoder: &'a OpenDecoder,
    envelopes: Envelopes,
    /// The last schema of an envelope that brought nothing new.
    known_schema: String,
}

impl<'a> Survey<'a> {
    fn new(decoder: &'a OpenDecoder) -> Self {
        Self { decoder, envelopes: Envelopes::default(), known_schema: String::new() }
    }

    /// Broken JSON brings nothing.
    fn covers_value(&mut self, text: &str) -> bool {
        let is_object = text.trim_start().starts_with('{');
        match is_object.then(|| self.covers(text)) {
            Some(Ok(true)) => true,
            _ => items::objects(text).unwrap_or_default().iter().all(|object| self.covers(object).unwrap_or(true)),
        }
    }

    fn covers(&mut self, object: &str) -> Result<bool, Fault> {
        let members = &self.decoder.members;
        let (schema, payload) = unwrapped(&mut self.envelopes, object);
        if let Some(schema) = schema.filter(|&schema| schema != self.known_schema) {
            let (mut wider, room) = (members.clone(), &mut Room(self.decoder.room()));
            wider.adopt(&serde_json::from_str(schema).unwrap_or_default(), 0, room, &may_name_a_column);
            if wider != *members {
                return Ok(false);
            }
            schema.clone_into(&mut self.known_schema);
        }
        opened(payload, |json| members.cover(json))
    }
}

/// The schema of Connect's envelope and its payload, or else the object itself.
fn unwrapped<'a>(envelopes: &'a mut Envelopes, object: &'a str) -> (Option<&'a str>, &'a str) {
    let inside = object.trim_start().strip_prefix('{').unwrap_or_default();
    envelopes.open(object, inside).map_or((None, object), |envelope| (Some(envelope.schema), envelope.payload))
}

/// What `visit` says of the object, which may be inside a string. It is true of any other value.
fn opened(value: &str, visit: impl FnOnce(&mut Scanner<'_>) -> Result<bool, Fault>) -> Result<bool, Fault> {
    let (mut json, mut scratch) = (Scanner::new(value), String::new());
    let mut token = json.token()?;
    if let Token::Text(quoted) = token {
        json = Scanner::new(quoted.text(&mut scratch));
        token = json.token()?;
    }
    match token {
        Token::Object => Ok(visit(&mut json)? && json.finish().map(|()| true)?),
        _ => Ok(true),
    }
}

#[async_trait(?Send)]
impl Decoder for OpenDecoder {
    fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    async fn decode(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Rows> {
        let (mut objects, mut envelopes) = (ObjectReader::guessing(&self.format), Envelopes::default());
        items::rows(&self.table, source, &records, account, |object, row| {
            let before = row.len();
            let content = objects.read(object, row)?;
            if let Some(overflow) = self.overflow.filter(|_| row.len() > before) {
                let (_, payload) = unwrapped(&mut envelopes, object);
                let is_covered = opened(payload, |json| self.members.cover(json))?;
                row.amend_member(overflow, (!is_covered).then(|| payload.trim()));
            }
            Ok(content)
        })
    }
}
