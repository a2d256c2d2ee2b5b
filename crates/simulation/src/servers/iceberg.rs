//! Iceberg tables as a reader finds them: from the metastore's pointer, through lists and manifests, to the rows.

use std::collections::{BTreeMap, BTreeSet};

use apache_avro::Reader;
use apache_avro::types::Value;
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value as Json;

use super::hdfs::Namespace;
use super::metastore::Catalog;

/// Of the sink's table. If it has several, theirs start like this.
pub const LOCATION: &str = "/warehouse/lake";
pub const POINTER: &str = "metadata_location";
const DELETED: Value = Value::Int(2);

type Result<T> = std::result::Result<T, String>;

pub fn pointers(catalog: &Catalog) -> Vec<String> {
    catalog.tables.values().filter_map(|table| table.parameters.get(POINTER)).cloned().collect()
}

fn bytes<'a>(hdfs: &'a Namespace, path: &str) -> Result<&'a [u8]> {
    let file = hdfs.file(path).filter(|file| !file.is_open());
    file.map(|file| &file.bytes[..]).ok_or_else(|| format!("Iceberg needs {path}, which is missing or open"))
}

pub fn metadata(hdfs: &Namespace, pointer: &str) -> Result<Json> {
    serde_json::from_slice(bytes(hdfs, pointer)?).map_err(|error| format!("{pointer}: {error}"))
}

/// Each snapshot's manifest list, and whether it is the current one.
pub fn lists(metadata: &Json) -> impl Iterator<Item = (&str, bool)> {
    metadata["snapshots"].as_array().into_iter().flatten().map(|snapshot| {
        (snapshot["manifest-list"].as_str().unwrap(), snapshot["snapshot-id"] == metadata["current-snapshot-id"])
    })
}

pub fn avro<'a>(hdfs: &'a Namespace, path: &str) -> Result<Reader<'a, &'a [u8]>> {
    Reader::new(bytes(hdfs, path)?).map_err(|error| format!("{path}: {error}"))
}

pub fn field<'a>(record: &'a Value, name: &str) -> &'a Value {
    let Value::Record(fields) = record else { panic!("{record:?} is no record") };
    &fields.iter().find(|(own, _)| own == name).unwrap().1
}

pub fn text<'a>(record: &'a Value, name: &str) -> &'a str {
    let Value::String(text) = field(record, name) else { panic!("{name} is no text") };
    text
}

pub fn live_entries(hdfs: &Namespace, manifest: &str) -> Result<Vec<Value>> {
    Ok(avro(hdfs, manifest)?.map(|entry| entry.unwrap()).filter(|entry| *field(entry, "status") != DELETED).collect())
}

pub fn data_path(entry: &Value) -> &str {
    text(field(entry, "data_file"), "file_path")
}

pub fn batches(hdfs: &Namespace, path: &str) -> Result<Vec<RecordBatch>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(bytes(hdfs, path)?));
    let reader = reader.and_then(|reader| reader.build()).map_err(|error| format!("{path}: {error}"))?;
    Ok(reader.map(|batch| batch.unwrap()).collect())
}

/// What all the tables hold.
#[derive(Default)]
pub struct Contents {
    /// The files of the tables' current versions, for all their snapshots.
    pub needed: BTreeSet<String>,
    /// The metadata files of earlier versions that they still name.
    pub logged: BTreeSet<String>,
    pub ids: Vec<i64>,
}

/// No file changes once it is committed, so each is read once.
#[derive(Default)]
pub struct Cache {
    children: BTreeMap<String, Vec<String>>,
    ids: BTreeMap<String, Vec<i64>>,
}

impl Cache {
    pub fn read(&mut self, hdfs: &Namespace, catalog: &Catalog) -> Result<Contents> {
        let mut contents = Contents::default();
        for pointer in pointers(catalog) {
            let metadata = metadata(hdfs, &pointer)?;
            let log = metadata["metadata-log"].as_array().into_iter().flatten();
            contents.logged.extend(log.map(|entry| entry["metadata-file"].as_str().unwrap().to_owned()));
            for (list, is_current) in lists(&metadata) {
                contents.needed.insert(list.to_owned());
                let path = |manifest: Value| text(&manifest, "manifest_path").to_owned();
                for manifest in self.children(list, || Ok(avro(hdfs, list)?.map(|own| path(own.unwrap())).collect()))? {
                    if !contents.needed.insert(manifest.clone()) && !is_current {
                        continue;
                    }
                    let paths = |entries: Vec<Value>| entries.iter().map(|entry| data_path(entry).to_owned()).collect();
                    for file in self.children(&manifest, || live_entries(hdfs, &manifest).map(paths))? {
                        if is_current {
                            contents.ids.extend(self.ids(hdfs, &file)?);
                        }
                        contents.needed.insert(file);
                    }
                }
            }
            contents.needed.insert(pointer);
        }
        contents.needed.iter().try_for_each(|path| bytes(hdfs, path).map(drop)).map(|()| contents)
    }

    fn children(&mut self, path: &str, read: impl Fn() -> Result<Vec<String>>) -> Result<Vec<String>> {
        if !self.children.contains_key(path) {
            self.children.insert(path.to_owned(), read()?);
        }
        Ok(self.children[path].clone())
    }

    fn ids(&mut self, hdfs: &Namespace, path: &str) -> Result<&[i64]> {
        if !self.ids.contains_key(path) {
            let of = |batch: &RecordBatch| batch["id"].as_primitive::<Int64Type>().values().to_vec();
            self.ids.insert(path.to_owned(), batches(hdfs, path)?.iter().flat_map(of).collect());
        }
        Ok(&self.ids[path])
    }
}
