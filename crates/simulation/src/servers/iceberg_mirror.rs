//! The rows of an Iceberg table that mirrors the database, less those that position deletes name.

use std::collections::BTreeSet;

use apache_avro::types::Value;
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::hdfs::Namespace;
use super::iceberg::{avro, batches, data_path, field, lists, live_entries, metadata, pointers, text};
use super::kafka::database::Row;
use super::metastore::Catalog;

const DATA: Value = Value::Int(0);

/// Each with its primary key.
pub fn read(hive: &Catalog, hdfs: &Namespace) -> Result<Vec<(i64, Row)>, String> {
    let Some(pointer) = pointers(hive).pop() else { return Ok(Vec::new()) };
    let (metadata, mut entries) = (metadata(hdfs, &pointer)?, Vec::new());
    for (list, _) in lists(&metadata).filter(|&(_, is_current)| is_current) {
        for manifest in avro(hdfs, list)? {
            entries.extend(live_entries(hdfs, text(&manifest.unwrap(), "manifest_path"))?);
        }
    }
    let (data, deletes): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| *field(field(entry, "data_file"), "content") == DATA);
    // A reader applies a delete only in its own partition.
    let partition = |entry: &Value| format!("{:?}", field(field(entry, "data_file"), "partition"));
    let mut deleted = BTreeSet::new();
    for entry in deletes {
        for batch in batches(hdfs, data_path(entry))? {
            let places = batch["file_path"]
                .as_string::<i32>()
                .iter()
                .flatten()
                .zip(batch["pos"].as_primitive::<Int64Type>().values());
            deleted.extend(places.map(|(path, &position)| (partition(entry), path.to_owned(), position)));
        }
    }
    let mut rows = Vec::new();
    for entry in data {
        let mut place = (partition(entry), data_path(entry).to_owned(), 0);
        for batch in batches(hdfs, data_path(entry))? {
            for at in 0..batch.num_rows() {
                let [id, version] = ["id", "version"].map(|name| batch[name].as_primitive::<Int64Type>().value(at));
                let note = batch["note"].as_string::<i32>().value(at).to_owned();
                rows.extend((!deleted.contains(&place)).then_some((id, Row { version, note })));
                place.2 += 1;
            }
        }
    }
    Ok(rows)
}
