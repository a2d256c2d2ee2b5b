//! What Hive itself does with a mirror's table: it reads it, compacts it, and overwrites it with its own rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{Int32Type, Int64Type};
use bytes::Bytes;
use landfall_formats::orc::{Compression, RowId, Writer};
use orc_rust::ArrowReaderBuilder;

use super::hdfs::{Namespace, State};
use super::kafka::database::Row;
use super::metastore::{Catalog, LOCATION};

/// Each with its primary key.
type Stored = BTreeMap<RowId, (i64, Row)>;

/// The last write id in the name of a base, a delta or a delete delta.
fn write_id(name: &str) -> Option<i64> {
    name.split('_').find_map(|part| part.parse().ok()).filter(|_| !name.starts_with(['_', '.']))
}

/// The rows of a table's or partition's folder, after the writes up to `last`. `None` if a file cannot be read.
pub fn read(hive: &Catalog, hdfs: &Namespace, folder: &str, last: i64) -> Option<Stored> {
    let all = Vec::from_iter(hdfs.list(folder).filter_map(|name| Some((write_id(name)?, name))));
    let base = all.iter().filter(|(_, name)| name.starts_with("base_")).max();
    let is_valid = |(id, name): &&(i64, &str)| {
        let is_new = base.is_none_or(|(covered, _)| id > covered) && *id <= last;
        name.contains("delta_") && is_new && hive.is_visible(folder, *id as usize)
    };
    let (mut rows, mut deleted) = (Stored::new(), Vec::new());
    for (_, name) in base.into_iter().chain(all.iter().filter(is_valid)) {
        for path in hdfs.below(&format!("{folder}/{name}")).filter(|path| path.contains("/bucket_")) {
            let file = hdfs.file(path).filter(|file| !file.is_open())?;
            for events in ArrowReaderBuilder::try_new(Bytes::copy_from_slice(&file.bytes)).ok()?.build() {
                let events = events.ok()?;
                let values = events["row"].as_struct();
                for at in 0..events.num_rows() {
                    let long = |values: &ArrayRef| values.as_primitive::<Int64Type>().value(at);
                    let bucket = events["bucket"].as_primitive::<Int32Type>().value(at);
                    let id =
                        RowId { write_id: long(&events["originalTransaction"]), bucket, row: long(&events["rowId"]) };
                    // Hive looks for a row's delete only in the files of its bucket.
                    path.ends_with(&format!("{:05}", id.bucket_number())).then_some(())?;
                    if name.starts_with("delete_") {
                        deleted.push(id);
                    } else {
                        let note = values["note"].as_string::<i32>().value(at).to_owned();
                        rows.insert(id, (long(&values["id"]), Row { version: long(&values["version"]), note }));
                    }
                }
            }
        }
    }
    rows.retain(|id, _| !deleted.contains(id));
    Some(rows)
}

fn write_base(hdfs: &mut Namespace, base: &str, rows: &Stored) {
    hdfs.make_folder(base);
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(id, _)| id.bucket);
    for rows in rows.chunk_by(|one, next| one.0.bucket == next.0.bucket) {
        let longs = |value: fn(&RowId, &(i64, Row)) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|(id, row)| value(id, row))))
        };
        let ints = |value: i32| -> ArrayRef { Arc::new(Int32Array::from_value(value, rows.len())) };
        let notes = Arc::new(StringArray::from_iter_values(rows.iter().map(|(_, (_, row))| &row.note)));
        let values = [("id", longs(|_, row| row.0)), ("version", longs(|_, row| row.1.version)), ("note", notes)];
        let events = RecordBatch::try_from_iter([
            ("operation", ints(0)),
            ("originalTransaction", longs(|id, _| id.write_id)),
            ("bucket", ints(rows[0].0.bucket)),
            ("rowId", longs(|id, _| id.row)),
            ("currentTransaction", longs(|id, _| id.write_id)),
            ("row", Arc::new(StructArray::from(RecordBatch::try_from_iter(values).unwrap()))),
        ]);
        let events = events.unwrap();
        let mut writer = Writer::new(&events.schema(), Compression::None, usize::MAX).unwrap();
        writer.write(&events).unwrap();
        let index = hdfs.create(&format!("{base}/bucket_{:05}", rows[0].0.bucket_number())).unwrap();
        let file = &mut hdfs.files[index];
        file.bytes = writer.finish(&[]);
        (file.synced, file.state) = (file.bytes.len(), State::Closed);
    }
}

/// A major compaction, which stops below the first open write.
pub fn compact(hive: &mut Catalog, hdfs: &mut Namespace, folder: &str) {
    let writes = hive.snapshot(LOCATION).writes;
    let last = writes.open.first().map_or(writes.last, |open| open - 1);
    let is_due = last > 0 && hdfs.list(folder).all(|name| !name.starts_with("base_") || write_id(name) < Some(last));
    if let Some(rows) = read(hive, hdfs, folder, last).filter(|_| is_due) {
        let txn = hive.open_txn("the compactor");
        write_base(hdfs, &format!("{folder}/base_{last:07}_v{txn:07}"), &rows);
        hive.commit(txn, None).unwrap();
    }
}

/// `INSERT OVERWRITE ... SELECT *`, which gives every row another id. It does nothing while someone has the table locked.
pub fn overwrite(hive: &mut Catalog, hdfs: &mut Namespace, folder: &str) {
    let is_locked =
        !hive.queue_for(LOCATION).is_empty() || hive.open_txns().iter().any(|txn| txn.label.ends_with("read"));
    if let Some(rows) = read(hive, hdfs, folder, i64::MAX).filter(|_| !is_locked) {
        let txn = hive.open_txn("someone else");
        let write_id = hive.write_id(txn, LOCATION).unwrap();
        hive.lock_for_update(txn, LOCATION, true).unwrap();
        let renumbered = (0..).zip(rows).map(|(row, (id, values))| (RowId { write_id, row, ..id }, values));
        write_base(hdfs, &format!("{folder}/base_{write_id:07}"), &renumbered.collect());
        hive.commit(txn, None).unwrap();
    }
}

/// Deletes what the newest base has replaced, unless a transaction may still read it.
pub fn clean(hive: &Catalog, hdfs: &mut Namespace, folder: &str) {
    let names = Vec::from_iter(hdfs.list(folder).filter_map(|name| Some((write_id(name)?, name.to_owned()))));
    let base = names.iter().filter(|(_, name)| name.starts_with("base_")).max();
    if let Some((covered, base)) = base.filter(|_| hive.open_txns().is_empty()) {
        let replaced = names.iter().filter(|(id, name)| id <= covered && name != base);
        replaced.for_each(|(_, name)| hdfs.delete(&format!("{folder}/{name}")));
    }
}
