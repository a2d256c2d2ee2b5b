//! Columns that follow the records: for each topic and type of record, all the fields that have been met.
//!
//! Whether a record is rejected depends on its schema and on the subject's newest version, and not on other records.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::UInt32Array;
use arrow::datatypes::Fields;
use async_trait::async_trait;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, RawBatch};
use landfall_core::sync::lock;

use super::catalog::{Catalog, Found, Lookup, Version, VersionKey};
use super::decoder::{RegistryDecoder, admit};
use super::language::RecordType;
use crate::decode::merge::{Clash, finished, merge};
use crate::decode::table::needs_schema;
use crate::decode::time::ValueFormats;
use crate::decode::{Decoder, Group, Schemas, Shape};

pub struct Following<T> {
    catalog: Arc<Catalog<T>>,
    times: ValueFormats,
    key_field: Option<String>,
    skips_tombstones: bool,
    topics: Mutex<HashMap<Arc<str>, Topic>>,
}

/// The index of a version's type or group, or why its records are rejected.
type Place = Result<usize, String>;

#[derive(Default)]
struct Topic {
    versions: HashMap<VersionKey, Place>,
    types: Vec<Merged>,
}

struct Merged {
    name: Arc<str>,
    fields: Fields,
    decoder: Arc<dyn Decoder>,
}

impl<T: RecordType> Following<T> {
    pub fn new(catalog: Catalog<T>, times: &ValueFormats, shape: &Shape<'_>) -> Result<Self> {
        if !shape.skips_tombstones && !shape.is_changes && !catalog.has_subject() {
            return Err(Error::setup(
                "tombstones: a tombstone names no schema; to keep it, give `schema` or `format.subject`",
            ));
        }
        let catalog = Arc::new(catalog);
        // This finds the mistakes that need no columns.
        RegistryDecoder::new(catalog.clone(), &Fields::empty(), times, shape)?;
        let (key_field, skips_tombstones) = (shape.key_field.map(str::to_owned), shape.skips_tombstones);
        Ok(Self { catalog, times: times.clone(), key_field, skips_tombstones, topics: Mutex::default() })
    }

    fn decoder(&self, fields: &Fields) -> Result<RegistryDecoder<T>> {
        let shape =
            Shape { key_field: self.key_field.as_deref(), skips_tombstones: self.skips_tombstones, ..Shape::default() };
        RegistryDecoder::new(self.catalog.clone(), &finished(fields), &self.times, &shape)
    }

    /// With the columns of the subject's newest version. It fails at a field that is registered later.
    pub async fn into_only_decoder(self) -> Result<Box<dyn Decoder>> {
        let Some(newest) = self.catalog.only_newest().await? else {
            return Err(Error::setup(
                "schema: list the columns, since each topic or type of record could have its own",
            ));
        };
        let mut decoder = self.decoder(&newest.columns(&newest).map_err(needs_schema)?)?;
        decoder.only_type = Some(newest);
        Ok(Box::new(decoder))
    }

    /// Makes room for a version's fields, and returns the index of its type.
    fn follow(&self, topic: &mut Topic, version: &Version<T>) -> Result<Place> {
        if let Some(known) = topic.versions.get(&version.key()) {
            return Ok(known.clone());
        }
        let outcome = match admit(version, None) {
            Ok(newest) => Ok(self.add(&mut topic.types, version, newest)?),
            Err(fault) => Err(format!("{}: {fault}", version.known.title)),
        };
        Ok(topic.versions.entry(version.key()).or_insert(outcome).clone())
    }

    fn add(&self, types: &mut Vec<Merged>, version: &Version<T>, newest: &T) -> Result<usize> {
        let [wanted, own] = [newest, version.written()].map(|of| of.columns(newest).map_err(needs_schema));
        // An old version's values are converted to the newest's types, as they would be after a restart.
        let mut fields = merge(&wanted?, &own?, Clash::KeepFirst).map_err(Error::setup)?;
        let at = types.iter().position(|known| *known.name == *newest.name());
        if let Some(at) = at {
            fields = merge(&types[at].fields, &fields, Clash::Refuse).map_err(|fault| {
                Error::setup(format_args!(
                    "{}: {fault}; read this topic with a pipeline whose `schema` gives the field a type that both fit",
                    version.known.title
                ))
            })?;
            if fields == types[at].fields {
                return Ok(at);
            }
        }
        let decoder = Arc::new(self.decoder(&fields)?);
        let merged = Merged { name: newest.name().into(), fields, decoder };
        match at {
            Some(at) => types[at] = merged,
            None => types.push(merged),
        }
        Ok(at.unwrap_or(types.len() - 1))
    }

    /// A group for each type among the versions, and each version's group.
    fn groups(&self, versions: &[Version<T>]) -> Result<(Vec<Group>, Vec<Place>)> {
        let (mut topics, mut types, mut places) = (lock(&self.topics), Vec::new(), Vec::new());
        for version in versions {
            let topic = topics.entry(version.topic.clone()).or_default();
            let index = self.follow(topic, version).at(format_args!("topic `{}`", version.topic))?;
            places.push(index.map(|index| {
                let own = (&version.topic, index);
                types.iter().position(|&known| known == own).unwrap_or_else(|| {
                    types.push(own);
                    types.len() - 1
                })
            }));
        }
        let groups = types.into_iter().map(|(topic, index)| {
            let Merged { name, decoder, .. } = &topics[topic].types[index];
            Group { record_type: name.clone(), decoder: decoder.clone(), records: Vec::<u32>::new().into() }
        });
        Ok((groups.collect(), places))
    }
}

#[async_trait(?Send)]
impl<T: RecordType> Schemas for Following<T> {
    fn names_types(&self) -> bool {
        T::HAS_NAMES
    }

    fn has_one_subject(&self) -> bool {
        self.catalog.has_one_subject()
    }

    async fn sort(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Vec<Group>> {
        let Lookup { mut versions, mut found } = self.catalog.look_up(source, &records).await?;
        for (&record, found) in records.values().iter().zip(&mut found) {
            if matches!(found, Found::Tombstone) && !self.skips_tombstones {
                versions.push(self.catalog.usual(&source.address(record).0.topic).await?);
                *found = Found::Payload(versions.len() - 1, &[]);
            }
        }
        let (groups, places) = self.groups(&versions)?;
        let mut members = vec![Vec::new(); groups.len()];
        for (&record, found) in records.values().iter().zip(found) {
            match found {
                Found::Payload(version, _) | Found::Sample(Some(version), _) => match &places[version] {
                    Ok(group) => members[*group].push(record),
                    Err(reason) => account.reject(record, reason.clone()),
                },
                Found::Rejected(reason) => account.reject(record, reason),
                Found::Tombstone | Found::Sample(None, _) => account.filter([record], "it is a tombstone"),
            }
        }
        Ok(groups.into_iter().zip(members).map(|(group, records)| Group { records: records.into(), ..group }).collect())
    }
}
