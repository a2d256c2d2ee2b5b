//! What the changes of one commit come to for each key.

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::interleave;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Interner, Rows};

use super::key::key_bytes;
use crate::writer::{Refusals, Sent};

/// A batch, and a row in it.
type Place = (u32, u32);

/// All rows that it is given have the same columns.
pub struct NetChanges {
    key: Vec<usize>,
    batches: Vec<Batch>,
    ids: Interner,
    /// By the key's id.
    entries: Vec<Entry>,
    bytes: usize,
}

struct Batch {
    columns: RecordBatch,
    keys: BinaryArray,
    /// The rows with their records, if some lack columns and so may have to be refused.
    partial: Option<Rows>,
}

#[derive(Default)]
struct Entry {
    /// The last whole row or delete, and whether it is a delete.
    base: Option<(Place, bool)>,
    /// The partial updates since.
    updates: Vec<Place>,
    /// Instead of a `base`, if the row has come here from another key that has only a stored row.
    moved: Option<Box<Moved>>,
}

struct Moved {
    /// The keys that the row has had. Its values are under the last of them that is stored.
    from: Vec<Place>,
    /// What the key had come to before. If the source repeats a move that has been applied, the updates go on from that.
    replaced: Entry,
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.base.is_none() && self.updates.is_empty()
    }

    /// A row that has its key.
    fn latest(&self) -> Option<Place> {
        self.updates.last().copied().or(self.base.map(|(place, _)| place))
    }

    /// Takes over the row that `old` was, until it was deleted at `place`.
    fn inherit(&mut self, mut old: Self, place: Place) {
        // A key that is in use can be given to a row only in a repeat.
        let is_in_use = self.base.map_or(!self.updates.is_empty(), |(_, is_delete)| !is_delete);
        match old.base {
            _ if is_in_use => {}
            Some((_, true)) => self.updates.append(&mut old.updates),
            Some((_, false)) => *self = old,
            None => {
                let (mut from, had_none) = old.moved.map_or((Vec::new(), true), |it| (it.from, it.replaced.is_empty()));
                from.extend(had_none.then_some(place));
                let moved = Some(Box::new(Moved { from, replaced: std::mem::take(self) }));
                *self = Self { base: None, updates: old.updates, moved };
            }
        }
    }
}

/// One row for each key, in the order in which the keys first came.
pub struct Net {
    /// As [`key_bytes`] gives them. Each key's stored row, if it has one, is to be deleted.
    pub keys: BinaryArray,
    /// The key of the stored row that has the values which each lacks. It is another where the row's key has changed.
    pub stored_keys: BinaryArray,
    /// Those that are no deletes are to be inserted.
    pub rows: RecordBatch,
    pub is_delete: BooleanArray,
    /// By column: the rows that must take its value from their stored row. See [`Self::partial_rows`].
    pub absent: Vec<Option<BooleanArray>>,
}

impl NetChanges {
    /// `key` is the primary key's columns.
    pub fn new(key: Vec<usize>) -> Self {
        Self { key, batches: Vec::new(), ids: Interner::default(), entries: Vec::new(), bytes: 0 }
    }

    /// Takes all the rows. It keeps their columns until the end, those of outdated rows too.
    pub fn add(&mut self, rows: &Rows) -> Result<()> {
        let changes = rows.changes.as_ref().ok_or_else(|| Error::halt("internal error: the rows are no changes"))?;
        let keys = key_bytes(&Vec::from_iter(self.key.iter().map(|&column| rows.columns.column(column).clone())))?;
        let (batch, mut ids, mut has_partial) = (self.batches.len() as u32, Vec::with_capacity(rows.len()), false);
        self.ids.number(&keys, &mut ids);
        let mut deleted = Entry::default();
        for (row, id) in ids.into_iter().enumerate() {
            if id as usize == self.entries.len() {
                self.entries.push(Entry::default());
            }
            let (entry, place) = (&mut self.entries[id as usize], (batch, row as u32));
            if changes.is_partial(row) {
                if rows.is_rekeyed(row) {
                    entry.inherit(std::mem::take(&mut deleted), (batch, row as u32 - 1));
                }
                entry.updates.push(place);
                has_partial = true;
            } else {
                let base = Some((place, changes.is_delete(row)));
                deleted = std::mem::replace(entry, Entry { base, ..Entry::default() });
            }
        }
        let partial = has_partial.then(|| rows.clone());
        self.bytes += rows.columns.get_array_memory_size() + 2 * keys.get_array_memory_size();
        self.bytes += partial.as_ref().map_or(0, |rows| rows.source.memory_size());
        self.batches.push(Batch { columns: rows.columns.clone(), keys, partial });
        Ok(())
    }

    /// Whether it has been given no rows.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// What it holds. [`Self::finish`] needs as much again at most.
    pub fn memory_size(&self) -> usize {
        self.bytes + self.entries.capacity() * (size_of::<Entry>() + 32)
    }

    /// Whether some key has only partial updates, which must be laid over its stored row.
    pub fn needs_stored_rows(&self) -> bool {
        self.entries.iter().any(|entry| entry.base.is_none() && !entry.updates.is_empty())
    }

    /// For `Writer::send`: takes out the partial updates that have no row to update, since nulls would stand for values
    /// that the source has. `is_stored` is asked about the keys that have nothing but partial updates here.
    pub fn refuse_orphans(&mut self, mut is_stored: impl FnMut(&[u8]) -> bool) -> Result<Vec<Sent>> {
        let mut orphans = Vec::new();
        let mut is_stored = |(batch, row): Place| is_stored(self.batches[batch as usize].keys.value(row as usize));
        for entry in &mut self.entries {
            while let Some(mut moved) = entry.moved.take() {
                moved.from.retain(|&place| is_stored(place));
                let is_repeat = moved.replaced.is_empty() && entry.latest().is_some_and(&mut is_stored);
                if !moved.from.is_empty() && !is_repeat {
                    entry.moved = Some(moved);
                    break;
                }
                moved.replaced.updates.append(&mut entry.updates);
                *entry = moved.replaced;
            }
            let Some(&last) = entry.updates.last().filter(|_| entry.moved.is_none()) else { continue };
            if entry.base.map_or_else(|| !is_stored(last), |(_, is_delete)| is_delete) {
                orphans.append(&mut entry.updates);
            }
        }
        orphans.sort_unstable();
        let mut refusals = Refusals::default();
        for own in orphans.chunk_by(|one, next| one.0 == next.0) {
            let Some(rows) = &self.batches[own[0].0 as usize].partial else { continue };
            refusals.screen(rows, |row| {
                own.binary_search(&(own[0].0, row as u32)).ok()?;
                let (changes, fields) = (rows.changes.as_ref()?, rows.columns.schema_ref().fields());
                let name = fields[(0..fields.len()).find(|&column| changes.is_absent(column, row))?].name();
                Some(format!("the change lacks the value of `{name}`, and the table has no row to take it from"))
            })?;
        }
        Ok(refusals.take())
    }

    /// Leaves it empty. `None` if no key is changed. It comes after [`Self::refuse_orphans`].
    pub fn finish(&mut self) -> Result<Option<Net>> {
        let Self { batches, mut entries, .. } = std::mem::replace(self, Self::new(self.key.clone()));
        entries.retain(|entry| !entry.is_empty());
        let Some(first) = batches.first().filter(|_| !entries.is_empty()) else { return Ok(None) };
        let wide = |(batch, row): Place| (batch as usize, row as usize);
        let oldest = entries.iter().map(|entry| wide(entry.base.map_or_else(|| entry.updates[0], |(place, _)| place)));
        let oldest = Vec::from_iter(oldest);
        let updated = Vec::from_iter(entries.iter().enumerate().filter(|(_, entry)| !entry.updates.is_empty()));
        let (mut columns, mut absent) = (Vec::new(), Vec::new());
        for column in 0..first.columns.num_columns() {
            let has_value = |&(batch, row): &(usize, usize)| {
                let changes = batches[batch].partial.as_ref().and_then(|rows| rows.changes.as_ref());
                !changes.is_some_and(|changes| changes.is_absent(column, row))
            };
            let (mut picks, mut lacks) = (oldest.clone(), None);
            for &(row, entry) in &updated {
                match entry.updates.iter().rev().copied().map(wide).find(has_value) {
                    Some(place) => picks[row] = place,
                    None if entry.base.is_none() => lacks.get_or_insert_with(|| vec![false; picks.len()])[row] = true,
                    None => {}
                }
            }
            let sources = Vec::from_iter(batches.iter().map(|batch| batch.columns.column(column).as_ref()));
            columns.push(interleave(&sources, &picks)?);
            absent.push(lacks.map(BooleanArray::from));
        }
        let all_keys = Vec::from_iter(batches.iter().map(|batch| &batch.keys as &dyn Array));
        let keys_at = |place: fn(&Entry) -> Option<Place>| {
            let keys = interleave(&all_keys, &Vec::from_iter(entries.iter().filter_map(place).map(wide)))?;
            Ok::<BinaryArray, Error>(keys.as_binary().clone())
        };
        let keys = keys_at(Entry::latest)?;
        let stored_keys = match entries.iter().any(|entry| entry.moved.is_some()) {
            true => {
                keys_at(|entry| entry.moved.as_ref().and_then(|moved| moved.from.last().copied()).or(entry.latest()))?
            }
            false => keys.clone(),
        };
        let is_delete = entries.iter().map(|entry| entry.base.is_some_and(|(_, is_delete)| is_delete));
        Ok(Some(Net {
            keys,
            stored_keys,
            rows: RecordBatch::try_new(first.columns.schema(), columns)?,
            is_delete: Vec::from_iter(is_delete).into(),
            absent,
        }))
    }
}

impl Net {
    /// The rows that lack some column, ascending.
    pub fn partial_rows(&self) -> UInt32Array {
        let masks = Vec::from_iter(self.absent.iter().flatten());
        let rows = (0..self.rows.num_rows()).filter(|&row| masks.iter().any(|absent| absent.value(row)));
        UInt32Array::from_iter_values(rows.map(|row| row as u32))
    }
}

#[cfg(test)]
mod tests;
