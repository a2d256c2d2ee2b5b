//! The sink's keys, and the table that they describe.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use landfall_core::config::{Interval, Size};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::FieldSource;
use landfall_core::record::schema::{max_chars, parse_column, parse_columns};
use landfall_expr::Selection;
use landfall_formats::file::FileFormat;
use landfall_formats::orc::Compression;
use schemars::JsonSchema;
use serde::Deserialize;

use super::buckets::Bucketing;
use super::partitions::Partitioning;
use crate::hive::catalog::{Conditions, Evolve, Mapping, Naming, check_fit, storage_for};
use crate::hive::metastore::{Buckets, Column, Storage, Table};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// `database.table`, which may be a template such as `raw.{_topic}`. Fields go to the columns of the same name.
    pub(super) table: String,
    /// The columns of the table that `create` makes; by default, the fields as they are.
    schema: Option<String>,
    /// Makes the table if it is missing.
    #[serde(default)]
    pub(super) create: bool,
    /// The fields that are the table's partition keys, in their order. Partitions are added as rows need them.
    #[serde(default)]
    partitioned_by: Vec<String>,
    /// The table's buckets. Those of an existing table are followed without it.
    clustered_by: Option<ClusteredBy>,
    /// Has `create` make an insert-only table instead of a full-ACID one. An existing one is recognised without it.
    /// With `spout.changes`, such a table keeps the log of changes.
    #[serde(default)]
    pub(super) insert_only: bool,
    /// The files of an insert-only table, as in the HDFS sink. An existing table in ORC, Parquet, delimited text or
    /// SequenceFiles is followed without it.
    pub(super) format: Option<FileFormat>,
    /// What becomes of the fields and struct members that the table lacks.
    #[serde(default)]
    pub(super) evolve: Evolve,
    /// Conditions on the written fields, such as `"id IS NOT NULL"`. A row for which one is false is a dead letter.
    /// They must include each NOT NULL and CHECK of the table.
    #[serde(default)]
    constraints: Vec<String>,
    /// Each worker commits this often while it has rows: a delta in each partition that got some, which every query
    /// must open until Hive compacts it.
    #[serde(default = "default_commit_interval")]
    pub(super) commit_interval: Interval,
    /// What each worker may hold for this sink. It commits early rather than take more.
    #[serde(default = "default_memory")]
    pub(super) worker_memory: Size,
    /// With `spout.changes`: what a process may hold for each table's index from primary key to row. The default has
    /// room for 20 million keys. The sink stops if it needs more.
    #[serde(default = "default_index_memory")]
    pub(super) index_memory: Size,
    /// The codec of ORC files, if there is no `format`. By default it is the table's `orc.compress`, or else zlib.
    pub(super) compression: Option<Compression>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ClusteredBy {
    /// The fields whose hash picks a row's bucket.
    fields: Vec<String>,
    /// How many buckets each partition has, up to 4,096.
    buckets: i32,
}

fn default_commit_interval() -> Interval {
    Interval::secs(15)
}

fn default_memory() -> Size {
    Size::mib(256)
}

fn default_index_memory() -> Size {
    Size::mib(1024)
}

/// All that is known before any server is asked.
pub struct AcidSettings {
    pub config: Config,
    pub selection: Selection,
    pub conditions: Arc<Conditions>,
    /// The table that `create` makes.
    pub blueprint: Table,
    /// If the pipeline names the keys.
    pub partitioning: Option<Partitioning>,
    /// The indices of the fields that are not among those keys.
    pub stored: Vec<usize>,
    /// The fields bound for a VARCHAR or CHAR, and how many characters that holds.
    pub limits: Vec<(String, usize)>,
}

impl AcidSettings {
    pub fn new(config: Config, selection: Selection) -> Result<Self> {
        let fields = selection.schema();
        let declared = match &config.schema {
            Some(list) => parse_columns(list).and_then(|declared| check_declared(declared, fields)).at("schema")?,
            None => fields.clone(),
        };
        let keys = partition_keys(&config.partitioned_by, &declared, fields).at("partitioned_by")?;
        let partitioning =
            (!keys.is_empty()).then(|| Partitioning::new(&keys, fields)).transpose().at("partitioned_by")?;
        let naming = config.format.as_ref().map_or(Naming::General, Naming::of_format);
        let columns = declared.fields().iter().filter(|field| !keys.contains(&Naming::General.column_for(field)));
        let is_key = |index| keys.iter().any(|key| Naming::General.field_of(&key.name, fields) == Some(index));
        let stored = (0..fields.fields().len()).filter(|&index| !is_key(index)).collect();
        let kind = if config.insert_only { "insert_only" } else { "default" };
        let parameters = [("transactional", "true"), ("transactional_properties", kind), ("bucketing_version", "2")];
        let mut blueprint = Table {
            storage: Storage::orc(),
            columns: columns.map(|field| naming.column_for(field)).collect(),
            partition_keys: keys,
            parameters: parameters.map(|(key, value)| (key.into(), value.into())).into(),
            ..Table::default()
        };
        if blueprint.columns.is_empty() {
            return Err(Error::setup("partitioned_by: a table needs a column besides its partition keys"));
        }
        if let Some(format) = &config.format {
            if !config.insert_only || config.compression.is_some() || matches!(format, FileFormat::Bytes(_)) {
                return Err(Error::setup(
                    "format: it needs `insert_only = true`, has a `compression` of its own, and cannot be bytes",
                ));
            }
            let columns = blueprint.columns.iter().map(|column| parse_column(&column.name, &column.hive_type));
            let columns = Arc::new(Schema::new(columns.collect::<Result<Vec<_>>>()?));
            format.validate(&columns, false)?;
            blueprint.storage = storage_for(format, &columns, format.codec_extension()).at("format")?;
        }
        if let Some(clustered_by) = &config.clustered_by {
            blueprint.buckets = Some(clustered_by.buckets(&blueprint, fields).at("clustered_by")?);
        }
        let limits = declared.fields().iter().filter_map(|column| Some((column.name().clone(), max_chars(column)?)));
        let conditions = Arc::new(Conditions::plan(&config.constraints, fields)?);
        Ok(Self { limits: limits.collect(), config, selection, conditions, blueprint, partitioning, stored })
    }
}

impl ClusteredBy {
    fn buckets(&self, table: &Table, fields: &Schema) -> Result<Buckets> {
        if self.fields.is_empty() {
            return Err(Error::setup("`fields` is empty; name those whose hash picks the bucket"));
        }
        let naming = Naming::of(&table.storage);
        let names = self.fields.iter().map(|name| Ok(naming.column_name(written_field(name, fields)?.name())));
        let buckets = Buckets { columns: names.collect::<Result<_>>()?, count: self.buckets, is_sorted: false };
        Bucketing::new(table, &buckets, &Mapping::new(fields, table)?.schema)?;
        Ok(buckets)
    }
}

fn written_field<'a>(name: &str, fields: &'a Schema) -> Result<&'a Field> {
    match FieldSource::find(name, fields)? {
        (FieldSource::Column(index), _) => Ok(fields.field(index)),
        _ => Err(Error::setup(format_args!("`{name}` is written only if `fields` lists it"))),
    }
}

fn check_declared(declared: SchemaRef, fields: &Schema) -> Result<SchemaRef> {
    declared.fields().iter().try_for_each(|column| check_fit(written_field(column.name(), fields)?, column))?;
    Ok(declared)
}

/// `schema` may give a key's type, but need not list it.
fn partition_keys(names: &[String], declared: &Schema, fields: &Schema) -> Result<Vec<Column>> {
    let mut keys = Vec::new();
    for name in names {
        let key = Naming::General.column_for(written_field(name, declared).or_else(|_| written_field(name, fields))?);
        if keys.contains(&key) {
            return Err(Error::setup(format_args!("`{name}` is named twice")));
        }
        keys.push(key);
    }
    Ok(keys)
}
