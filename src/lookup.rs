//! The keys of `lookup`, which choose between a table in HBase, a local file and a file in HDFS.

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::access::{Access, Accesses};
use landfall_api::bolt::AsyncBolt;
use landfall_api::rights::{Resource, Rights};
use landfall_bolts::file_lookup::{self, LocalFile, ReferenceFile};
use landfall_core::config::{Interval, Size};
use landfall_core::error::{Error, Result};
use landfall_formats::decode::ReferenceFormat;
use landfall_hbase::client::HBase;
use landfall_hbase::lookup::{self as table_lookup, Cells};
use landfall_lake::store::Store;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::cases::StandIns;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// In HBase, `table` or `namespace:table`. It must exist.
    table: Option<String>,
    /// Instead of `table`: a CSV or JSON file. It is a local path, or `hdfs:///path` for one in `[hdfs]`.
    file: Option<String>,
    /// SQL for the row's key. In HBase its bytes are those of the HBase sink, so an INT is 4 bytes and not its digits.
    row_key: String,
    /// A Hive column list: the file's columns, or the qualifiers in their exact case, which become new fields, and their types.
    schema: String,
    /// A change in the table or the file takes effect within this time. Missing rows are remembered too.
    #[serde(default = "default_cache")]
    cache: Interval,
    /// With `table`: the family of the cells.
    family: Option<String>,
    /// With `table`: how numbers and booleans are stored. By default, each cell is judged by its length.
    cells: Option<Cells>,
    /// With `table`: each process empties its cache when it holds this much. By default 64 MiB.
    cache_size: Option<Size>,
    /// With `file`: the column that holds the key. It is read as the type of `row_key`.
    key_column: Option<String>,
    /// With `file`: what it holds. By default, its first line decides between JSON and CSV, and gives the delimiter.
    format: Option<ReferenceFormat>,
    /// In a test: the JSON that is read instead.
    #[serde(skip)]
    stand_in: Option<String>,
}

fn default_cache() -> Interval {
    Interval::secs(30)
}

impl Config {
    /// Has it read a test's rows instead. Without any, a local file is still read, and what is on a server is empty.
    pub fn stand_in(&mut self, stand_ins: &StandIns) {
        let rows = self.table.as_ref().or(self.file.as_ref()).and_then(|name| stand_ins.get(name));
        if rows.is_some() || self.file.as_ref().is_none_or(|name| name.contains("://")) {
            self.stand_in = Some(json!(rows.cloned().unwrap_or_default()).to_string());
        }
    }

    pub fn plan(
        self,
        input: &SchemaRef,
        hbase: Client<dyn HBase>,
        hdfs: Client<dyn Store>,
    ) -> Result<Box<dyn AsyncBolt>> {
        let Self { table, file, row_key, schema, cache, family, cells, cache_size, key_column, format, stand_in } =
            self;
        if let (Some(json), Some(name)) = (stand_in, table.as_ref().or(file.as_ref())) {
            let (name, key_column) = (format!("lookups.{name}"), key_column.unwrap_or_else(|| "row_key".to_owned()));
            let config = file_lookup::Config { name, key_column, format: None, row_key, schema, cache: cache.0 };
            return config.plan(input, Box::new(StandIn(json)));
        }
        let required = |value: Option<String>, key: &str, with: &str| {
            value.ok_or_else(|| Error::setup(format_args!("{key}: this key is required with `{with}`")))
        };
        match (table, file) {
            (Some(table), None) => {
                only_with("file", &[("key_column", key_column.is_some()), ("format", format.is_some())])?;
                let (family, cache_size) = (required(family, "family", "table")?, cache_size.unwrap_or(Size::mib(64)));
                table_lookup::Config { table, row_key, family, schema, cells, cache, cache_size }.plan(input, hbase)
            }
            (None, Some(name)) => {
                let others =
                    [("family", family.is_some()), ("cells", cells.is_some()), ("cache_size", cache_size.is_some())];
                only_with("table", &others)?;
                let file: Box<dyn ReferenceFile> = match name.split_once("://") {
                    None => Box::new(LocalFile(name.clone().into())),
                    Some(("hdfs" | "viewfs", _)) => Box::new(HdfsFile { store: hdfs, location: name.clone() }),
                    Some(_) => return Err(Error::setup("file: it is either a local path or `hdfs:///path`")),
                };
                let key_column = required(key_column, "key_column", "file")?;
                file_lookup::Config { name, key_column, format, row_key, schema, cache: cache.0 }.plan(input, file)
            }
            _ => Err(Error::setup("table: set either `table`, for HBase, or `file`")),
        }
    }
}

/// Each key comes with whether it is set.
fn only_with(other: &str, keys: &[(&str, bool)]) -> Result<()> {
    match keys.iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(Error::setup(format_args!("{key}: it applies only with `{other}`; remove it"))),
        None => Ok(()),
    }
}

struct StandIn(String);

#[async_trait(?Send)]
impl ReferenceFile for StandIn {
    async fn read(&self, _: u64) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.0.clone().into_bytes()))
    }
}

#[derive(Clone)]
struct HdfsFile {
    store: Client<dyn Store>,
    /// It need not name the NameNode.
    location: String,
}

#[async_trait(?Send)]
impl ReferenceFile for HdfsFile {
    async fn read(&self, most: u64) -> Result<Option<Vec<u8>>> {
        let store = self.store.clone()?;
        let path = if self.location.contains(":///") { self.name() } else { store.path_of(&self.location)? };
        Ok(store.read(&path, 0..most).await?.map(Vec::from))
    }

    fn list_rights(&self, rights: &mut Rights) {
        rights.need(self.clone(), [Access::Read]);
    }
}

#[async_trait(?Send)]
impl Resource for HdfsFile {
    fn kind(&self) -> &'static str {
        "HDFS path"
    }

    fn name(&self) -> String {
        self.location.match_indices('/').nth(2).map_or("/", |(slash, _)| &self.location[slash..]).to_owned()
    }

    async fn try_out(&self, _: &Accesses) -> Result<Vec<Access>> {
        Ok(Vec::from_iter(self.read(1).await?.map(|_| Access::Read)))
    }
}
