//! Another engine, which appends to the Iceberg tables and compacts them. Its rows have ids below zero.
//!
//! Each of its commits takes no time, so it wins every race. It copies the shape of its files from those in the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use apache_avro::Writer;
use apache_avro::types::Value;
use arrow::array::{Int64Array, RecordBatch};
use landfall_core::clock;
use parquet::arrow::ArrowWriter;
use serde_json::{Value as Json, json};

use crate::checks::iceberg::only_grows;
use crate::random::chance;
use crate::servers::hdfs::{Namespace, State};
use crate::servers::iceberg::{self, POINTER, avro, batches, data_path, field, live_entries, text};
use crate::world::World;

const METRICS: [&str; 7] = [
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
    "split_offsets",
];

pub fn act(world: &mut World) {
    let Some(pointer) = fastrand::choice(iceberg::pointers(&world.hive)) else { return };
    // The checks name a table that cannot be read.
    let Ok(Some(next)) = commit(&mut world.hdfs, &pointer, chance(0.3)) else { return };
    world.note(format_args!("another engine commits {next}"));
    let mut pointers = world.hive.tables.values_mut().filter_map(|table| table.parameters.get_mut(POINTER));
    *pointers.find(|own| **own == pointer).unwrap() = next;
    let verdict = only_grows(world);
    world.check(verdict);
}

/// Returns the new metadata file, unless the table has no rows yet.
fn commit(hdfs: &mut Namespace, pointer: &str, compacts: bool) -> Result<Option<String>, String> {
    let table = iceberg::metadata(hdfs, pointer)?;
    let Some((old_list, _)) = iceberg::lists(&table).find(|(_, is_current)| *is_current) else { return Ok(None) };
    let mut manifests = Vec::from_iter(avro(hdfs, old_list)?.map(Result::unwrap));
    let mut partitions = BTreeMap::<String, Vec<Value>>::new();
    for manifest in &manifests {
        for entry in live_entries(hdfs, text(manifest, "manifest_path"))? {
            partitions.entry(format!("{:?}", field(field(&entry, "data_file"), "partition"))).or_default().push(entry);
        }
    }
    // It serves as the snapshot's id, and less than zero as the new row's.
    let unique = hdfs.files.len() as i64;
    let (location, sequence) =
        (table["location"].as_str().unwrap(), table["last-sequence-number"].as_i64().unwrap() + 1);
    let (mut entries, mut total) = (Vec::new(), 0);
    for (number, old) in partitions.values().take(if compacts { usize::MAX } else { 1 }).enumerate() {
        let mut rows = old.iter().map(|entry| batches(hdfs, data_path(entry))).collect::<Result<Vec<_>, _>>()?.concat();
        if !compacts {
            rows = vec![with_id(&rows[0], -unique)];
        }
        total += rows.iter().map(|batch| batch.num_rows() as i64).sum::<i64>();
        entries.push(write_data(hdfs, &format!("{location}/data/rival-{unique}-{number}.parquet"), &rows, &old[0]));
    }
    let Some(mut listed) = manifests.first().cloned().filter(|_| !entries.is_empty()) else { return Ok(None) };

    let [manifest, list] = ["manifest", "list"].map(|kind| format!("{location}/metadata/rival-{unique}-{kind}.avro"));
    let length = write_avro(hdfs, &manifest, text(&listed, "manifest_path"), &entries)?;
    set(&mut listed, "manifest_path", manifest.as_str().into());
    set(&mut listed, "partitions", null());
    for (status, files, rows) in [("added", entries.len() as i32, total), ("existing", 0, 0), ("deleted", 0, 0)] {
        set(&mut listed, &format!("{status}_files_count"), files.into());
        set(&mut listed, &format!("{status}_rows_count"), rows.into());
    }
    let numbers = [
        ("manifest_length", length),
        ("sequence_number", sequence),
        ("min_sequence_number", sequence),
        ("added_snapshot_id", unique),
    ];
    numbers.into_iter().for_each(|(name, number)| set(&mut listed, name, number.into()));
    manifests.retain(|_| !compacts);
    manifests.push(listed);
    write_avro(hdfs, &list, old_list, &manifests)?;

    let snapshot = json!({
        "snapshot-id": unique, "parent-snapshot-id": table["current-snapshot-id"], "sequence-number": sequence,
        "timestamp-ms": clock::now(), "manifest-list": list, "summary": { "operation": if compacts { "replace" } else { "append" } },
    });
    let version: u32 = pointer.rsplit('/').next().unwrap()[..5].parse().unwrap();
    let next = format!("{location}/metadata/{:05}-rival-{unique}.metadata.json", version + 1);
    put(hdfs, &next, with_snapshot(table.clone(), pointer, snapshot).to_string().into());
    Ok(Some(next))
}

fn with_snapshot(mut table: Json, pointer: &str, snapshot: Json) -> Json {
    let (id, now) = (snapshot["snapshot-id"].clone(), snapshot["timestamp-ms"].clone());
    table["last-sequence-number"] = snapshot["sequence-number"].clone();
    table["current-snapshot-id"] = id.clone();
    table["refs"]["main"]["snapshot-id"] = id.clone();
    let before = std::mem::replace(&mut table["last-updated-ms"], now.clone());
    for (key, entry) in [
        ("snapshots", snapshot),
        ("snapshot-log", json!({ "snapshot-id": id, "timestamp-ms": now })),
        ("metadata-log", json!({ "metadata-file": pointer, "timestamp-ms": before })),
    ] {
        table[key].as_array_mut().unwrap().push(entry);
    }
    table
}

/// The first row, which keeps its partition.
fn with_id(rows: &RecordBatch, id: i64) -> RecordBatch {
    let mut columns = rows.slice(0, 1).columns().to_vec();
    columns[rows.schema().index_of("id").unwrap()] = Arc::new(Int64Array::from(vec![id]));
    RecordBatch::try_new(rows.schema(), columns).unwrap()
}

/// Returns its entry, which has the partition of `like`.
fn write_data(hdfs: &mut Namespace, path: &str, rows: &[RecordBatch], like: &Value) -> Value {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows[0].schema(), None).unwrap();
    rows.iter().for_each(|batch| writer.write(batch).unwrap());
    let length = put(hdfs, path, writer.into_inner().unwrap());
    let (mut entry, mut file) = (like.clone(), field(like, "data_file").clone());
    set(&mut file, "file_path", path.into());
    set(&mut file, "file_size_in_bytes", length.into());
    set(&mut file, "record_count", Value::Long(rows.iter().map(|batch| batch.num_rows() as i64).sum()));
    METRICS.iter().for_each(|name| set(&mut file, name, null()));
    set(&mut entry, "data_file", file);
    set(&mut entry, "status", Value::Int(1));
    ["snapshot_id", "sequence_number", "file_sequence_number"].iter().for_each(|name| set(&mut entry, name, null()));
    entry
}

/// With the schema of the file `like`. Returns its length.
fn write_avro(hdfs: &mut Namespace, path: &str, like: &str, records: &[Value]) -> Result<i64, String> {
    let schema = avro(hdfs, like)?.writer_schema().clone();
    let mut writer = Writer::new(&schema, Vec::new()).unwrap();
    records.iter().for_each(|record| _ = writer.unvalidated_append_value_ref(record).unwrap());
    Ok(put(hdfs, path, writer.into_inner().unwrap()))
}

fn put(hdfs: &mut Namespace, path: &str, bytes: Vec<u8>) -> i64 {
    let index = hdfs.create(path).unwrap();
    let file = &mut hdfs.files[index];
    (file.synced, file.bytes, file.state) = (bytes.len(), bytes, State::Closed);
    file.synced as i64
}

fn set(record: &mut Value, name: &str, value: Value) {
    let Value::Record(fields) = record else { panic!("{record:?} is no record") };
    fields.iter_mut().find(|(own, _)| own == name).unwrap().1 = value;
}

fn null() -> Value {
    Value::Union(0, Value::Null.into())
}
