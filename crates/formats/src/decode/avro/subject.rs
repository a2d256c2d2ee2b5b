//! The schemas that a registry's ids stand for, and which of them may be read as the subject's newest version.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::Field;
use landfall_core::error::{Error, Locate, Result};
use tokio::sync::{Mutex, OnceCell};

use super::matching::{Gaps, Versions};
use super::route::Version;
use super::types::AvroSchema;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::registry::{Registered, Registry};

/// A version, or why its records are rejected.
type Usable = Result<Arc<Version>, String>;

pub struct Subject {
    registry: Registry,
    name: String,
    takes_all_fields: bool,
    /// Asked for once, so that the columns stay as they are for the whole run.
    pub newest: OnceCell<AvroSchema>,
    /// Each id is judged once, so that its records fare alike for the whole run.
    versions: Mutex<HashMap<u32, Usable>>,
    /// The id of each version of the subject that has been asked for.
    ids: Mutex<HashMap<i32, u32>>,
}

impl Subject {
    pub fn new(registry: Registry, name: String, takes_all_fields: bool) -> Self {
        let (newest, versions, ids) = Default::default();
        Self { registry, name, takes_all_fields, newest, versions, ids }
    }

    pub async fn newest(&self) -> Result<&AvroSchema> {
        self.newest.get_or_try_init(|| self.fetch_newest()).await
    }

    async fn fetch_newest(&self) -> Result<AvroSchema> {
        let found = self.registry.newest(&self.name).await.at("format.subject")?;
        let found =
            found.ok_or_else(|| Error::setup("the registry has no such subject; it is usually `<topic>-value`"));
        found.and_then(|found| parse(&found).map_err(Error::setup)).at(format_args!("format.subject: `{}`", self.name))
    }

    pub async fn version(&self, id: u32, row: &Column) -> Result<Usable> {
        if let Some(known) = self.versions.lock().await.get(&id) {
            return Ok(known.clone());
        }
        // Before the id: a registry that lacks the subject is the wrong one, and would lack every id.
        let newest = self.newest().await?;
        let Some(registered) = self.registry.by_id(id).await? else {
            return Ok(Err(format!("the registry has no schema with id {id}")));
        };
        let matched = parse(&registered).and_then(|schema| {
            let versions = Versions { written: &schema, newest, takes_all_fields: self.takes_all_fields };
            let (route, gaps) = versions.route(row)?;
            Ok((Version { schema, route }, gaps))
        });
        let version = match matched {
            Ok((version, gaps)) if self.fits_whole(&version.schema, newest, &gaps) || self.has(id).await? => {
                if self.takes_all_fields && !gaps.dropped.is_empty() {
                    self.check_dropped(id, &version.schema, &gaps, row).await?;
                }
                Ok(Arc::new(version))
            }
            Ok(_) => Err(Fault::new(format_args!(
                "it is no version of the subject `{}`, and has other fields; read it with a pipeline for its own \
                 subject, or register it in this one and restart",
                self.name
            ))),
            Err(fault) => Err(fault),
        };
        let version = version.map_err(|fault| format!("the schema with id {id}: {fault}"));
        Ok(self.versions.lock().await.entry(id).or_insert(version).clone())
    }

    /// Whether a schema can be read whatever its subject. Its name alone says little: Debezium calls every table's record
    /// `Value`, and Kafka Connect every one without a name `ConnectDefault`.
    fn fits_whole(&self, written: &AvroSchema, newest: &AvroSchema, gaps: &Gaps) -> bool {
        let [own, wanted] = [written, newest].map(|schema| BTreeSet::from_iter(schema.field_names()));
        !gaps.lacks_fields
            && (!self.takes_all_fields || gaps.dropped.is_empty())
            && (written.root.name() == newest.root.name() || own == wanted)
    }

    async fn has(&self, id: u32) -> Result<bool> {
        for version in self.registry.versions(&self.name).await?.into_iter().rev() {
            let known = self.ids.lock().await.get(&version).copied();
            let found = if known.is_some() { known } else { self.registry.id(&self.name, version).await? };
            self.ids.lock().await.extend(found.map(|found| (version, found)));
            if found == Some(id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Halts if a new start would have a column for something that this run must drop. That start gives the record its
    /// whole row, so what becomes of a record does not depend on when it is read.
    async fn check_dropped(&self, id: u32, written: &AvroSchema, gaps: &Gaps, row: &Column) -> Result<()> {
        let newest = self.fetch_newest().await?;
        let dropped_then = match newest.columns() {
            Ok(columns) => {
                let row = Column::new(&Field::new_struct("", columns, true), &row.times);
                let matched = Versions { written, newest: &newest, takes_all_fields: true }.route(&row);
                matched.map_or_else(|_| gaps.dropped.clone(), |(_, then)| then.dropped)
            }
            // That start asks for a `schema`.
            Err(_) => BTreeSet::new(),
        };
        if let Some(new) = gaps.dropped.difference(&dropped_then).next() {
            return Err(Error::halt(format_args!(
                "the schema with id {id} has `{new}`, which `{}` has gained since this run began; start landfall again, \
                 and its records land with it",
                self.name
            )));
        }
        for gone in &gaps.dropped {
            tracing::warn!(
                "the schema with id {id} has `{gone}`, which the newest version lacks; `schema` can list it"
            );
        }
        Ok(())
    }
}

fn parse(registered: &Registered) -> Result<AvroSchema, Fault> {
    match registered.format.as_str() {
        "AVRO" => AvroSchema::parse(&registered.text, &registered.references),
        other => Err(Fault::new(format_args!("it is for {other}, not for Avro"))),
    }
}
