//! Where each key's row is. It follows the table's snapshots, and reads its own process's files as it does anyone's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray};
use arrow::compute::{cast, interleave};
use arrow::datatypes::DataType;
use landfall_api::changes::key_bytes;
use landfall_core::config::Size;
use landfall_core::error::{Error, Result};

use crate::iceberg::data::{Deletes, FileReader};
use crate::iceberg::spec::{Content, Field, Metadata, Tuple};
use crate::iceberg::table::{Contents, LiveFile, Mark};
use crate::mirror::KeyIndex;

/// A file's number, and a row's position in it.
type Place = (u32, u32);

#[derive(Clone, PartialEq)]
pub struct PrimaryKey {
    pub columns: Vec<Field>,
    pub index_memory: Size,
}

/// A column of the table in a type that `key_bytes` takes.
pub fn comparable(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Timestamp(..) | DataType::Time64(_) => cast(values, &DataType::Int64)?,
        DataType::FixedSizeBinary(_) => cast(values, &DataType::Binary)?,
        _ => values.clone(),
    })
}

pub struct RowIndex {
    key: PrimaryKey,
    places: KeyIndex<Place>,
    /// The latest snapshot that it has begun to read.
    seen: Option<Mark>,
    is_whole: bool,
    numbers: HashMap<String, u32>,
    /// By their numbers, each with whether its rows are in `places`.
    files: BTreeMap<u32, (Arc<LiveFile>, bool)>,
    next_number: u32,
    /// The delete files that it has read.
    applied: HashSet<String>,
}

impl RowIndex {
    /// Brings the index in `slot` to the table's current snapshot. No call may come with an older version than the last.
    pub async fn of<'a>(
        slot: &'a mut Option<Self>,
        key: &PrimaryKey,
        contents: &Contents,
        table: &Metadata,
    ) -> Result<&'a Self> {
        let has_same_key =
            |index: &Self| index.key.columns.iter().map(|own| own.id).eq(key.columns.iter().map(|new| new.id));
        slot.take_if(|index| !has_same_key(index) || index.seen.is_some_and(|seen| !descends_from(table, seen)));
        let index = slot.get_or_insert_with(|| Self {
            key: key.clone(),
            places: KeyIndex::new(key.index_memory),
            seen: None,
            is_whole: false,
            numbers: HashMap::new(),
            files: BTreeMap::new(),
            next_number: 0,
            applied: HashSet::new(),
        });
        let current = table
            .current_snapshot()
            .map(|snapshot| Mark { id: snapshot.snapshot_id, sequence: snapshot.sequence_number });
        if !index.is_whole || index.seen != current {
            // A column may have been widened.
            index.key.columns =
                key.columns.iter().map(|column| table.schema().find(column.id).unwrap_or(column).clone()).collect();
            (index.seen, index.is_whole) = (current, false);
            index.catch_up(contents, &contents.live(table).await?).await?;
            index.is_whole = true;
        }
        Ok(index)
    }

    /// It may be cut short and done again.
    async fn catch_up(&mut self, contents: &Contents, live: &[Arc<LiveFile>]) -> Result<()> {
        let paths = HashSet::<&str>::from_iter(live.iter().map(|live| &*live.file.path));
        self.forget(&paths);
        let of = |content| live.iter().filter(move |live| live.file.content == content);
        for data in of(Content::Data) {
            if !self.numbers.contains_key(&data.file.path) {
                self.numbers.insert(data.file.path.clone(), self.next_number);
                self.files.insert(self.next_number, (data.clone(), false));
                self.next_number = self.next_number.wrapping_add(1);
            }
        }
        for deletes in of(Content::PositionDeletes) {
            if !self.applied.contains(&deletes.file.path) {
                for (path, rows) in contents.deletes(&deletes.file).await?.iter() {
                    let Some(&number) = self.numbers.get(path) else { continue };
                    rows.iter().for_each(|&row| self.places.delete((number, row)));
                }
                self.applied.insert(deletes.file.path.clone());
            }
        }
        for (&number, (data, is_read)) in self.files.iter_mut().filter(|(_, (_, is_read))| !is_read) {
            let (mut reader, mut row) =
                (FileReader::open(&contents.files, &data.file, &self.key.columns, None).await?, 0);
            while let Some(columns) = reader.next().await? {
                let keys = key_bytes(&columns.iter().map(comparable).collect::<Result<Vec<_>>>()?)?;
                self.places.insert_all(keys.iter().flatten().zip((row..).map(|row| (number, row))));
                row += keys.len() as u32;
                self.places.check_memory()?;
            }
            *is_read = true;
        }
        self.places.settle();
        Ok(())
    }

    /// Takes out the files that are not among `live`.
    fn forget(&mut self, live: &HashSet<&str>) {
        self.applied.retain(|path| live.contains(path.as_str()));
        self.numbers.retain(|path, _| live.contains(path.as_str()));
        let gone = BTreeMap::from_iter(self.files.extract_if(.., |_, (data, _)| !live.contains(&*data.file.path)));
        // To visit every key would make the cost of merging a few small files grow with the table.
        if gone.values().map(|(data, _)| data.file.rows as usize).sum::<usize>() > self.places.keys() / 16 {
            return self.places.retain(|(number, _)| !gone.contains_key(number));
        }
        for (number, (data, _)) in gone {
            (0..data.file.rows as u32).for_each(|row| self.places.delete((number, row)));
        }
    }

    pub fn has(&self, key: &[u8]) -> bool {
        self.places.find(key).next().is_some()
    }

    /// Adds the rows of these keys to those that are to be deleted in each partition, and says whether there were any.
    pub fn find_rows(&self, keys: &BinaryArray, deletes: &mut BTreeMap<(i32, Tuple), Deletes>) -> bool {
        let mut places = Vec::new();
        self.places.find_all(keys.iter().flatten(), &mut places);
        places.sort_unstable();
        for own in places.chunk_by(|one, next| one.0 == next.0) {
            let data = &self.files[&own[0].0].0;
            let rows = deletes.entry(data.partition()).or_default().entry(data.file.path.clone()).or_default();
            rows.extend(own.iter().map(|&(_, row)| row));
        }
        !places.is_empty()
    }

    /// The stored values of `columns`, with a row for each key.
    pub async fn read_rows(&self, contents: &Contents, keys: &[&[u8]], columns: &[Field]) -> Result<Vec<ArrayRef>> {
        // If someone has added a second row with the key, the newest counts.
        let newest = |key: &&[u8]| self.places.find(key).max_by_key(|place| (self.files[&place.0].0.sequence, *place));
        let wanted: Option<Vec<Place>> = keys.iter().map(newest).collect();
        let wanted = wanted.ok_or_else(|| Error::outage("someone has deleted a row while it was being updated"))?;
        let (mut sorted, mut batches, mut found) = (wanted.clone(), Vec::new(), HashMap::new());
        sorted.sort_unstable();
        for own in sorted.chunk_by(|one, next| one.0 == next.0) {
            let (file, rows) = (&self.files[&own[0].0].0.file, Vec::from_iter(own.iter().map(|&(_, row)| row)));
            let (mut reader, mut places) =
                (FileReader::open(&contents.files, file, columns, Some(&rows)).await?, own.iter());
            while let Some(batch) = reader.next().await? {
                found.extend((0..batch[0].len()).zip(&mut places).map(|(row, &place)| (place, (batches.len(), row))));
                batches.push(batch);
            }
        }
        let picks: Option<Vec<_>> = wanted.iter().map(|place| found.get(place).copied()).collect();
        let picks = picks.ok_or_else(|| Error::outage("a data file has fewer rows than it had"))?;
        let column = |column: usize| {
            Ok(interleave(&Vec::from_iter(batches.iter().map(|batch| batch[column].as_ref())), &picks)?)
        };
        (0..columns.len()).map(column).collect()
    }
}

/// Only then can no delete have been undone.
fn descends_from(table: &Metadata, seen: Mark) -> bool {
    table.history().any(|snapshot| snapshot.snapshot_id == seen.id || snapshot.parent_snapshot_id == Some(seen.id))
}
