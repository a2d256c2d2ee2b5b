//! The schemas that a registry's ids stand for, and which of them belong to a topic's subject.
//!
//! What is found out about an id is kept, so that its records fare alike for the whole run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::UInt32Array;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::RawBatch;
use landfall_core::sync::lock;

use super::language::{Fit, RecordType, as_sample};
use crate::decode::Shape;
use crate::decode::fault::Fault;
use crate::decode::framing::{Framed, Framing};
use crate::registry::{Registered, Registry, SchemaId};

const TOPIC: &str = "{_topic}";

pub struct Catalog<T> {
    registry: Registry,
    template: Option<String>,
    pub fit: Fit,
    is_trial: bool,
    /// By name. Without a template, all topics share the empty one.
    subjects: Mutex<HashMap<String, Subject<T>>>,
}

struct Subject<T> {
    newest: Option<Arc<Newest<T>>>,
    /// With the reason, if a schema's records are rejected.
    schemas: HashMap<SchemaId, Result<Arc<Known<T>>, String>>,
    /// The ids of each version that has been asked for.
    ids: HashMap<i64, Vec<SchemaId>>,
}

struct Newest<T> {
    ids: Vec<SchemaId>,
    text: String,
    known: Arc<Known<T>>,
}

/// A schema that records were written with.
pub struct Known<T> {
    /// Names it in a reason.
    pub title: String,
    pub subject: Option<String>,
    /// Whether it is a version of the subject, or there is no subject.
    pub is_version: bool,
    pub types: Arc<[T]>,
    /// Those of the subject's newest version when this one was met, or else its own.
    pub newest: Arc<[T]>,
}

/// One of a schema's types, as it occurs in a topic.
pub struct Version<T> {
    pub topic: Arc<str>,
    pub known: Arc<Known<T>>,
    pub index: usize,
}

/// Stands for a [`Version`] whatever its topic. The catalog keeps each schema, so its address is never another's.
pub type VersionKey = (usize, usize);

impl<T: RecordType> Version<T> {
    pub fn key(&self) -> VersionKey {
        (Arc::as_ptr(&self.known).addr(), self.index)
    }

    pub fn written(&self) -> &T {
        &self.known.types[self.index]
    }

    /// The same type in the newest version.
    pub fn newest(&self) -> Option<&T> {
        let same = self.known.newest.iter().filter(|newest| self.written().is_same_type(newest));
        same.min_by_key(|newest| newest.full_name() != self.written().full_name())
    }
}

/// What a record turns out to be. The numbers are indexes of versions.
pub enum Found<'a> {
    Payload(usize, &'a [u8]),
    /// Without a version, it is read by the columns alone.
    Sample(Option<usize>, &'a str),
    Tombstone,
    Rejected(String),
}

pub struct Lookup<'a, T> {
    pub versions: Vec<Version<T>>,
    /// For each listed record.
    pub found: Vec<Found<'a>>,
}

impl<T> Lookup<'_, T> {
    fn place(&mut self, topic: &Arc<str>, known: &Arc<Known<T>>, index: usize) -> usize {
        let is_same =
            |met: &Version<T>| Arc::ptr_eq(&met.known, known) && met.index == index && are_same(&met.topic, topic);
        self.versions.iter().rposition(is_same).unwrap_or_else(|| {
            self.versions.push(Version { topic: topic.clone(), known: known.clone(), index });
            self.versions.len() - 1
        })
    }
}

impl<T: RecordType> Catalog<T> {
    pub fn new(template: Option<&str>, fit: Fit, shape: &Shape<'_>) -> Result<Self> {
        let registry = shape.registry.ok_or_else(|| {
            Error::setup(match template {
                Some(_) => "format.subject: add a `[registry]` section with its `url`",
                None => "format: name the file that holds the schema, or add a `[registry]` section with its `url`",
            })
        })?;
        if template.is_some_and(|template| template.is_empty() || template.replace(TOPIC, "").contains(['{', '}'])) {
            return Err(Error::setup("format.subject: write a name, in which only `{_topic}` may stand in braces"));
        }
        let (registry, template) = (Registry::new(registry).at("format.subject")?, template.map(str::to_owned));
        Ok(Self { registry, template, fit, is_trial: shape.is_trial, subjects: Mutex::default() })
    }

    pub fn has_subject(&self) -> bool {
        self.template.is_some()
    }

    pub fn has_one_subject(&self) -> bool {
        self.template.as_ref().is_some_and(|template| !template.contains(TOPIC))
    }

    fn subject_of(&self, topic: &str) -> Option<String> {
        self.template.as_ref().map(|template| template.replace(TOPIC, topic))
    }

    fn with<R>(&self, subject: &str, work: impl FnOnce(&mut Subject<T>) -> R) -> R {
        let empty = || Subject { newest: None, schemas: HashMap::new(), ids: HashMap::new() };
        work(lock(&self.subjects).entry(subject.to_owned()).or_insert_with(empty))
    }

    /// The first type of the newest version, if all topics have one subject.
    pub async fn only_newest(&self) -> Result<Option<T>> {
        let Some(subject) = self.template.as_ref().filter(|_| self.has_one_subject()) else {
            return Ok(None);
        };
        Ok(Some(self.newest(subject).await?.known.types[0].clone()))
    }

    /// The text of that version, if it has been fetched.
    pub fn newest_text(&self) -> Option<String> {
        Some(lock(&self.subjects).get(self.template.as_ref()?)?.newest.as_ref()?.text.clone())
    }

    /// The type of a record that names none. Without a subject, it is taken from the usual one.
    pub async fn usual(&self, topic: &Arc<str>) -> Result<Version<T>> {
        let subject = self.subject_of(topic).unwrap_or_else(|| format!("{topic}-value"));
        Ok(Version { topic: topic.clone(), known: self.newest(&subject).await?.known.clone(), index: 0 })
    }

    /// As it was when it was first asked for.
    async fn newest(&self, subject: &str) -> Result<Arc<Newest<T>>> {
        match self.with(subject, |known| known.newest.clone()) {
            Some(newest) => Ok(newest),
            None => self.fetch_newest(subject).await,
        }
    }

    async fn fetch_newest(&self, subject: &str) -> Result<Arc<Newest<T>>> {
        let found = self.registry.newest(subject, T::FORMAT == "PROTOBUF").await.at("format.subject")?;
        let at = |error: Error| error.at(format_args!("format.subject: `{subject}`"));
        let found =
            found.ok_or_else(|| at(Error::setup("the registry has no such subject; it is usually `<topic>-value`")))?;
        if let Some(same) = self
            .with(subject, |known| known.newest.clone())
            .filter(|first| first.text == found.text && first.ids == found.ids)
        {
            return Ok(same);
        }
        let types: Arc<[T]> = parse(&found).map_err(|fault| at(Error::setup(fault)))?;
        let (title, name) = (format!("the newest version of `{subject}`"), Some(subject.to_owned()));
        let known = Known { title, subject: name, is_version: true, newest: types.clone(), types }.into();
        let newest = Arc::new(Newest { ids: found.ids, text: found.text, known });
        // Listed columns hold to one version for the whole run, so that they do not mix its units with another's.
        Ok(self.with(subject, |known| {
            let first = known.newest.get_or_insert_with(|| newest.clone());
            if self.fit == Fit::All && first.text != newest.text { newest } else { first.clone() }
        }))
    }

    async fn schema(&self, topic: &str, id: SchemaId) -> Result<Result<Arc<Known<T>>, String>> {
        let subject = self.subject_of(topic);
        let name = subject.as_deref().unwrap_or_default();
        if let Some(known) = self.with(name, |known| known.schemas.get(&id).cloned()) {
            return Ok(known);
        }
        // Before the id: a registry that lacks the subject is the wrong one, and would lack every id.
        let newest = match (&subject, self.fit) {
            (None, _) => None,
            (Some(subject), Fit::All) => Some(self.fetch_newest(subject).await?),
            (Some(subject), _) => Some(self.newest(subject).await?),
        };
        let (types, is_version) = match &newest {
            Some(newest) if newest.ids.contains(&id) => (Ok(newest.known.types.clone()), true),
            _ => match self.registry.by_id(id, subject.as_deref(), T::FORMAT == "PROTOBUF").await? {
                Some(found) => (parse(&found), subject.is_none() || self.has(name, id, &found).await?),
                None => return Ok(Err(format!("the registry has no schema with {id}"))),
            },
        };
        let title = format!("the schema with {id}");
        let known = types.map_err(|fault| format!("{title}: {fault}")).map(|types| {
            let newest = newest.map_or_else(|| types.clone(), |newest| newest.known.types.clone());
            Arc::new(Known { title, subject: subject.clone(), is_version, types, newest })
        });
        Ok(self.with(name, |subject| subject.schemas.entry(id).or_insert(known).clone()))
    }

    async fn has(&self, subject: &str, id: SchemaId, found: &Registered) -> Result<bool> {
        if let Some(own) = &found.subject {
            return Ok(own == subject);
        }
        for version in self.registry.versions(subject).await?.into_iter().rev() {
            let ids = match self.with(subject, |known| known.ids.get(&version).cloned()) {
                Some(ids) => ids,
                None => self.registry.ids(subject, version).await?,
            };
            if self.with(subject, |known| known.ids.entry(version).or_insert(ids).contains(&id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn look_up<'a>(&self, source: &'a RawBatch, records: &UInt32Array) -> Result<Lookup<'a, T>> {
        let mut lookup = Lookup { versions: Vec::new(), found: Vec::with_capacity(records.len()) };
        let mut met = Vec::<(&Arc<str>, SchemaId, Result<Arc<Known<T>>, String>)>::new();
        for &record in records.values() {
            let (topic, value) = (&source.address(record).0.topic, source.value(record));
            let Some(framed) = value.and_then(|value| Framed::of(self.registry.dialect, source, record, value)) else {
                let found = self.without_frame(source, record, &mut lookup).await?;
                lookup.found.push(found);
                continue;
            };
            let at = match met.iter().rposition(|&(known, id, _)| id == framed.id && are_same(known, topic)) {
                Some(at) => at,
                None => {
                    met.push((topic, framed.id, self.schema(topic, framed.id).await?));
                    met.len() - 1
                }
            };
            let found = match &met[at].2 {
                Ok(known) => match T::select(&known.types, framed) {
                    Ok(Some((index, payload))) => Found::Payload(lookup.place(topic, known, index), payload),
                    Ok(None) => Found::Tombstone,
                    Err(fault) => Found::Rejected(fault.to_string()),
                },
                Err(reason) => Found::Rejected(reason.clone()),
            };
            lookup.found.push(found);
        }
        Ok(lookup)
    }

    async fn without_frame<'a>(
        &self,
        source: &'a RawBatch,
        record: u32,
        lookup: &mut Lookup<'a, T>,
    ) -> Result<Found<'a>> {
        let Some(value) = source.value(record) else { return Ok(Found::Tombstone) };
        let sample = if self.fit == Fit::Whole { str::from_utf8(value).ok() } else { as_sample(value) };
        Ok(match (sample.filter(|_| self.is_trial), Framing::of_record(source, record)) {
            (Some(json), None) if self.fit == Fit::All => {
                let Version { topic, known, .. } = self.usual(&source.address(record).0.topic).await?;
                let (index, json) = T::select_sample(&known.types, json);
                Found::Sample(Some(lookup.place(&topic, &known, index)), json)
            }
            (Some(json), None) => Found::Sample(None, json),
            (_, Some(other)) if other != Framing::Registry(self.registry.dialect) => {
                Found::Rejected(format!("the value is in another framing; it looks like {}", other.advice()))
            }
            _ => Found::Rejected(
                "the value does not start with a schema's id, and no header holds one; a bare record needs a format \
                 with the file of its schema"
                    .to_owned(),
            ),
        })
    }
}

/// The records of a batch nearly always share their topic's name, which then need not be read.
#[inline]
fn are_same(topic: &Arc<str>, other: &Arc<str>) -> bool {
    Arc::ptr_eq(topic, other) || topic == other
}

fn parse<T: RecordType>(registered: &Registered) -> Result<Arc<[T]>, Fault> {
    match &registered.format {
        Some(other) if other != T::FORMAT => Err(Fault::new(format_args!("it is for {other}, not for {}", T::FORMAT))),
        _ => T::parse(registered).map(Into::into),
    }
}
