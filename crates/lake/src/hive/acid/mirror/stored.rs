//! Completes the updates that hold only some columns, from the rows that they replace.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::FieldRef;
use landfall_api::changes::Net;
use landfall_core::error::{Error, Result};
use landfall_formats::orc::RowId;

use super::bucket_file::{BucketFile, bucket_files, column};
use super::index::{Place, RowIndex};
use crate::concurrent::each;
use crate::hive::acid::folders::Folder;
use crate::hive::acid::format::bucket_name;
use crate::hive::acid::table::AcidTable;
use crate::store::Store;

/// The partial updates among a commit's changes.
pub struct Partials<'a> {
    net: &'a Net,
    index: &'a RowIndex,
    /// The index of each among the changes, and its stored row.
    rows: Vec<(usize, Place)>,
}

/// Stored values, and the changes that each row of them belongs to.
struct Found {
    rows: Vec<usize>,
    columns: Vec<ArrayRef>,
}

impl<'a> Partials<'a> {
    pub fn new(net: &'a Net, index: &'a RowIndex) -> Result<Self> {
        let stored = |&row: &u32| {
            let newest = index.find(net.stored_keys.value(row as usize)).max_by_key(|place| place.id());
            // When the change is read again, it becomes a dead letter.
            let gone = || Error::outage("someone has just deleted a row whose values an update keeps");
            Ok((row as usize, newest.ok_or_else(gone)?))
        };
        Ok(Self { net, index, rows: net.partial_rows().values().iter().map(stored).collect::<Result<_>>()? })
    }

    /// The names of the changes' partitions. A partition key that an update lacks keeps its value.
    pub fn complete_names(&self, names: StringArray, fields: &[usize]) -> Result<StringArray> {
        if fields.iter().all(|&field| self.net.absent[field].is_none()) {
            return Ok(names);
        }
        let mut names = Vec::from_iter(names.iter().map(|name| name.unwrap_or_default().to_owned()));
        for &(row, place) in &self.rows {
            let steps = names[row].split('/').zip(self.index.partition(place.partition())?.0.split('/')).zip(fields);
            let is_absent = |field: usize| self.net.absent[field].as_ref().is_some_and(|absent| absent.value(row));
            names[row] =
                Vec::from_iter(steps.map(|((new, old), &field)| if is_absent(field) { old } else { new })).join("/");
        }
        Ok(StringArray::from(names))
    }

    /// `arranged` are the changes with the table's columns. An update says nothing of a column without a field, either.
    pub async fn complete(&self, store: &dyn Store, table: &AcidTable, arranged: RecordBatch) -> Result<RecordBatch> {
        let lacking = |index: usize| match table.mapping.field_of(index) {
            Some(field) => Some((index, Some(self.net.absent[field].as_ref()?))),
            None => Some((index, None)),
        };
        let lacking: Vec<(usize, Option<&BooleanArray>)> = (0..arranged.num_columns()).filter_map(lacking).collect();
        if self.rows.is_empty() || lacking.is_empty() {
            return Ok(arranged);
        }
        let found = self.read(store, &Vec::from_iter(lacking.iter().map(|&(index, _)| column(table, index)))).await?;
        let mut columns = arranged.columns().to_vec();
        for (read, &(index, absent)) in lacking.iter().enumerate() {
            let mut picks = Vec::from_iter((0..arranged.num_rows()).map(|row| (found.len(), row)));
            for (source, Found { rows, .. }) in found.iter().enumerate() {
                let kept = rows.iter().enumerate().filter(|&(_, &row)| absent.is_none_or(|absent| absent.value(row)));
                kept.for_each(|(at, &row)| picks[row] = (source, at));
            }
            let sources = found.iter().map(|found| &found.columns[read]).chain([arranged.column(index)]);
            columns[index] = interleave(&Vec::<&dyn Array>::from_iter(sources.map(AsRef::as_ref)), &picks)?;
        }
        Ok(RecordBatch::try_new(arranged.schema(), columns)?)
    }

    async fn read(&self, store: &dyn Store, columns: &[FieldRef]) -> Result<Vec<Found>> {
        // By a partition's path and a folder's name, and then by bucket. A write with several statements has a delta for each.
        let mut wanted = BTreeMap::<(&str, &str), (&Folder, BTreeMap<u16, Vec<(RowId, usize)>>)>::new();
        for &(row, place) in &self.rows {
            let (partition, id) = (self.index.partition(place.partition())?.1, place.id());
            for folder in partition.folders.holding(id.write_id) {
                let (_, buckets) =
                    wanted.entry((&partition.location, &folder.name)).or_insert((folder, BTreeMap::new()));
                buckets.entry(id.bucket_number()).or_default().push((id, row));
            }
        }
        let files = each(wanted, async |((location, _), (folder, buckets))| {
            let (paths, mut files) = (bucket_files(store, location, folder).await?, Vec::new());
            for (bucket, mut ids) in buckets {
                ids.sort_unstable();
                let start = format!("{location}/{}/{}", folder.name, bucket_name(bucket));
                files.extend(
                    paths.iter().filter(|path| path.starts_with(&start)).map(|path| (path.clone(), ids.clone())),
                );
            }
            Ok(files)
        });
        let files = files.await?.into_iter().flatten();
        let found = each(files, async |(path, ids)| read_rows(store, &path, &ids, columns).await).await?;
        let found = Vec::from_iter(found.into_iter().flatten());
        if found.iter().map(|found| found.rows.len()).sum::<usize>() != self.rows.len() {
            return Err(Error::outage("a row whose values an update keeps is not in the file that its id names"));
        }
        Ok(found)
    }
}

/// Those of the rows that are in this file. Their ids ascend, and each comes with the index of its change.
async fn read_rows(
    store: &dyn Store,
    path: &str,
    mut ids: &[(RowId, usize)],
    columns: &[FieldRef],
) -> Result<Vec<Found>> {
    let Some(file) = BucketFile::open(store, path).await? else { return Ok(Vec::new()) };
    let (last_ids, mut found) = (file.reader.last_ids(), Vec::new());
    for stripe in 0..file.reader.stripes() {
        let last = last_ids.as_ref().map(|last_ids| last_ids[stripe]);
        let has_more =
            |ids: &[(RowId, usize)]| ids.first().is_some_and(|&(next, _)| last.is_none_or(|last| next <= last));
        if !has_more(ids) {
            continue;
        }
        let scan = file.scan(stripe, columns, |events| {
            let (here, later) = ids.split_at(ids.partition_point(|(id, _)| Some(id) <= events.ids.last()));
            let (places, rows): (Vec<u32>, Vec<usize>) =
                here.iter().filter_map(|(id, row)| Some((events.ids.binary_search(id).ok()? as u32, *row))).unzip();
            let places = UInt32Array::from(places);
            let columns = events.columns.iter().map(|values| take(values, &places, None)).collect::<Result<_, _>>()?;
            found.extend((!rows.is_empty()).then_some(Found { rows, columns }));
            ids = later;
            Ok(has_more(ids))
        });
        scan.await?;
    }
    Ok(found)
}
