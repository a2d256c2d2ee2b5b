//! The settings of the sinks that write files into a folder: `hdfs`, `local` and `s3`.

use std::num::NonZeroU64;
use std::time::Duration;

use landfall_core::config::{Interval, Size, Zone};
use landfall_core::error::{Error, Locate, Result};
use landfall_formats::file::{FileFormat, Room};
use schemars::JsonSchema;
use serde::Deserialize;

use super::destination::Destination;
use crate::hive::catalog::Evolve;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The folder, which is made if it is missing. It is a template, such as `/data/dt={time:%Y-%m-%d}`.
    pub(super) path: String,
    /// The start of each file's name, also a template; by default, the names of the pipeline and the sink.
    pub(super) prefix: Option<String>,
    /// The end of each file's name; by default, the format's usual one.
    extension: Option<String>,
    /// The zone in which the templates spell times; by default, UTC.
    #[serde(default)]
    pub(super) timezone: Zone,
    /// How the rows are written; by default, as text with commas, or as the text of `hive_table` is delimited.
    #[serde(default)]
    pub(super) format: FileFormat,
    /// When a file ends.
    #[serde(default)]
    pub(super) rotate: Rotate,
    /// Lets a file grow under its final name, where it can be tailed. Otherwise only whole files appear. Not in S3.
    pub(super) sync: Option<Sync>,
    /// With `sync`: how often the ledger records how much of the open files is final; by default, every 10 s.
    pub(super) commit_interval: Option<Interval>,
    /// How much a process holds of the rows for this sink's open files.
    #[serde(default = "default_memory")]
    pub(super) memory: Size,
    /// An external table, which gets each folder as a partition. It is a template, such as `raw.{_topic}`.
    pub(super) hive_table: Option<String>,
    /// Makes `hive_table` if it is missing.
    #[serde(default)]
    pub(super) create: bool,
    /// What becomes of the fields and struct members that `hive_table` lacks.
    #[serde(default)]
    pub(super) evolve: Evolve,
    /// Conditions on the written fields, such as `"id IS NOT NULL"`. A row for which one is false is a dead letter.
    /// They must include each NOT NULL and CHECK of `hive_table`.
    #[serde(default)]
    pub(super) constraints: Vec<String>,
    /// Writes `_SUCCESS` into a folder once every Kafka partition has passed its time.
    pub(super) success_file: Option<SuccessFile>,
    #[serde(skip)]
    pub(super) destination: Destination,
}

/// The same keys, for this machine's disk.
#[derive(Deserialize, JsonSchema)]
pub struct OnDisk<C>(pub(super) C);

/// The same keys and one more, for S3.
#[derive(Deserialize, JsonSchema)]
pub struct InBucket<C>(pub(super) (BucketKey, C));

#[derive(Deserialize, JsonSchema)]
pub struct BucketKey {
    /// It must exist. It may be left out if `path` starts with `s3://BUCKET`.
    pub bucket: Option<String>,
}

fn default_memory() -> Size {
    Size::mib(256)
}

/// A file ends at whichever limit it reaches first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rotate {
    /// By default 128 MiB, or none with `on_change`.
    size: Option<Size>,
    /// So many rows.
    records: Option<NonZeroU64>,
    /// Since its first record. By default 10 minutes, or none with `on_change`.
    age: Option<Interval>,
    /// Since its last record.
    pub idle: Option<Interval>,
    /// A field. Each of its values gets a file of its own.
    pub on_change: Option<String>,
}

impl Rotate {
    /// What a file of so many bytes and records still takes.
    pub fn room(&self, bytes: u64, records: u64) -> Room {
        let size = self.size.or(self.on_change.is_none().then_some(Size::mib(128)));
        Room {
            bytes: size.map_or(u64::MAX, |size| size.0).saturating_sub(bytes),
            records: self.records.map_or(u64::MAX, NonZeroU64::get).saturating_sub(records),
        }
    }

    pub fn age(&self) -> Option<Duration> {
        self.age.or(self.on_change.is_none().then_some(Interval::secs(600))).map(|age| age.0)
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuccessFile {
    /// The TIMESTAMP field that `path` spells, year included. Its finest part, such as `%H`, is the folder's period.
    pub time: String,
    /// How far records may be out of order. By default, not at all.
    pub lateness: Option<Interval>,
    /// A Kafka partition that has given no row for so long, and is read to its end, is not waited for.
    #[serde(default = "default_idle")]
    pub idle: Interval,
}

fn default_idle() -> Interval {
    Interval::secs(60)
}

/// Lines become durable and visible after so many, or after so long.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sync {
    /// A sync is due after so many rows. It also covers those that are queued by then.
    pub records: Option<NonZeroU64>,
    /// A sync is due after this long.
    pub interval: Interval,
}

impl Default for Sync {
    fn default() -> Self {
        Self { records: None, interval: Interval::secs(1) }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeadLetterConfig {
    /// The folder, which is made if it is missing. It must lie outside every sink's `path`.
    pub(super) path: String,
    /// When a file ends. In S3, where a letter shows only then, `age` is 10 s by default.
    #[serde(default)]
    rotate: Rotate,
}

impl Config {
    pub(super) fn of_letters(letters: DeadLetterConfig, destination: Destination) -> Result<Self> {
        let DeadLetterConfig { path, mut rotate } = letters;
        if path.contains(['{', '}']) {
            return Err(Error::setup("path: dead letters have no fields to fill in; they all go into one folder"));
        } else if rotate.on_change.is_some() {
            return Err(Error::setup("rotate.on_change: dead letters have no fields"));
        }
        // Someone who waits for a record should find its letter at once.
        let sync = if matches!(destination, Destination::S3 { .. }) {
            rotate.age.get_or_insert(Interval::secs(10));
            None
        } else {
            Some(Sync::default())
        };
        Ok(Self {
            path,
            prefix: None,
            extension: None,
            timezone: Zone::default(),
            format: FileFormat::DeadLetter,
            rotate,
            sync,
            commit_interval: None,
            memory: default_memory(),
            hive_table: None,
            create: false,
            evolve: Evolve::default(),
            constraints: Vec::new(),
            success_file: None,
            destination,
        })
    }

    /// Finds the keys that do not go together.
    pub(super) fn validate(&self) -> Result<()> {
        check_name(&self.extension(), 32).at("extension")?;
        let mistake = if self.extension().contains(['{', '}']) {
            "extension: no field can be filled into it; `prefix` takes them"
        } else if self.sync.is_some() && matches!(self.destination, Destination::S3 { .. }) {
            "sync: an object in S3 cannot be read until it is whole; remove `sync` and shorten `rotate.age`"
        } else if self.commit_interval.is_some() && self.sync.is_none() {
            "commit_interval: without `sync`, each file is one commit; set `rotate.age` instead"
        } else if self.rotate.on_change.is_some() && self.sync.is_some() {
            "rotate.on_change: with `sync`, a crash would leave a value in two files; leave `sync` out"
        } else if self.create && self.hive_table.is_none() {
            "create: it makes the `hive_table`, and there is none; folders are always made"
        } else if self.evolve != Evolve::default() && self.hive_table.is_none() {
            "evolve: it adds columns to the `hive_table`, and there is none; files always hold all `fields`"
        } else if !self.constraints.is_empty() && self.hive_table.is_none() {
            "constraints: they repeat those of the `hive_table`, and there is none"
        } else {
            return Ok(());
        };
        Err(Error::setup(mistake))
    }

    pub(super) fn extension(&self) -> String {
        self.extension.clone().unwrap_or_else(|| self.format.extension())
    }
}

pub fn check_name(name: &str, longest: usize) -> Result<()> {
    if name.contains(['/', ':']) || name.contains(char::is_control) || name.len() > longest {
        return Err(Error::setup(format_args!(
            "{name:?} must have at most {longest} bytes, and no `/`, `:` or control character"
        )));
    }
    Ok(())
}
