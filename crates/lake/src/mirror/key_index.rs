//! The index from a primary key to the places of its rows in a table.
//!
//! It holds a digest of each key, so its size does not depend on the key's. The digest has 96 bits and a secret seed:
//! among a billion keys, the chance that any two share one is below one in a hundred billion.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};

use foldhash::HashSet;
use landfall_core::config::Size;
use landfall_core::error::{Error, Result};
use landfall_core::memory::{BUDGET, KeyMemory};

/// A hash table that grows needs its old memory and the new at once, so no single one may be large.
const SHARDS: usize = 256;
/// Deleted rows are taken out once they are this part of all. That visits every key, so it must be rare.
const PURGED_SHARE: usize = 8;
/// In a large index, most of a lookup is waiting for memory. So many keys take each step together, and wait side by side.
const RUN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Digest([u32; 3]);

impl Digest {
    fn shard(self) -> usize {
        self.0[2] as usize % SHARDS
    }
}

impl Hash for Digest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.0[0]) << 32 | u64::from(self.0[1]));
    }
}

/// A digest is a hash already.
#[derive(Default)]
struct Verbatim(u64);

impl Hasher for Verbatim {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

type ByDigest<V> = HashMap<Digest, V, BuildHasherDefault<Verbatim>>;

/// `P` is the place of a row, such as a file's number and a position in it. A key takes 13 bytes and a `P`, in tables
/// that are 44% to 88% full.
pub struct KeyIndex<P> {
    seeds: [RandomState; 2],
    shards: Vec<ByDigest<P>>,
    /// The further rows of keys that have several, which only someone else can have written.
    twins: ByDigest<Vec<P>>,
    /// A table's deletes name places and not keys, so these rows may still be in the maps above.
    deleted: HashSet<P>,
    limit: Size,
    in_budget: KeyMemory,
}

impl<P: Copy + Eq + Hash> KeyIndex<P> {
    /// `limit` is the sink's `index_memory`.
    pub fn new(limit: Size) -> Self {
        Self {
            seeds: [RandomState::new(), RandomState::new()],
            shards: Vec::from_iter((0..SHARDS).map(|_| ByDigest::default())),
            twins: ByDigest::default(),
            deleted: HashSet::default(),
            limit,
            in_budget: BUDGET.key_memory(),
        }
    }

    /// How many keys it has, of which an eighth may have been deleted.
    pub fn keys(&self) -> usize {
        self.shards.iter().map(HashMap::len).sum()
    }

    fn digest(&self, key: &[u8]) -> Digest {
        let (first, second) = (self.seeds[0].hash_one(key), self.seeds[1].hash_one(key));
        Digest([(first >> 32) as u32, first as u32, second as u32])
    }

    /// The places of the key's rows that are not deleted.
    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = P> + use<'_, P> {
        let digest = self.digest(key);
        let (first, twins) = (self.shards[digest.shard()].get(&digest), self.twins.get(&digest));
        first.into_iter().chain(twins.into_iter().flatten()).copied().filter(|place| !self.deleted.contains(place))
    }

    /// Appends the places that [`Self::find`] gives for each of the keys, in any order.
    pub fn find_all<'a>(&self, keys: impl Iterator<Item = &'a [u8]>, places: &mut Vec<P>) {
        let (mut digests, mut found) = (keys.map(|key| self.digest(key)).peekable(), Vec::<P>::new());
        while digests.peek().is_some() {
            let run = Vec::from_iter(digests.by_ref().take(RUN));
            found.extend(run.iter().filter_map(|digest| self.shards[digest.shard()].get(digest)));
            found.extend(run.iter().filter_map(|digest| self.twins.get(digest)).flatten());
            places.extend(found.drain(..).filter(|place| !self.deleted.contains(place)));
        }
    }

    /// Notes that the row at this place is deleted. Give a commit's deletes before its rows, which may be among them.
    pub fn delete(&mut self, place: P) {
        self.deleted.insert(place);
    }

    /// Adds each row, unless it is deleted or is there already. Call [`Self::check_memory`] after every few thousand.
    pub fn insert_all<'a>(&mut self, rows: impl Iterator<Item = (&'a [u8], P)>) {
        let rows = Vec::from_iter(rows.filter(|(_, place)| !self.deleted.contains(place)));
        for run in rows.chunks(RUN) {
            let run = Vec::from_iter(run.iter().map(|&(key, place)| (self.digest(key), place)));
            let known = run.iter().filter(|(digest, _)| self.shards[digest.shard()].contains_key(digest));
            // That brings their slots into the cache side by side.
            std::hint::black_box(known.count());
            run.into_iter().for_each(|(digest, place)| self.insert(digest, place));
        }
    }

    fn insert(&mut self, digest: Digest, place: P) {
        match self.shards[digest.shard()].entry(digest) {
            Entry::Vacant(entry) => _ = entry.insert(place),
            Entry::Occupied(entry) if *entry.get() == place => {}
            Entry::Occupied(_) if self.twins.get(&digest).is_some_and(|twins| twins.contains(&place)) => {}
            Entry::Occupied(mut entry) if self.deleted.contains(entry.get()) => _ = entry.insert(place),
            Entry::Occupied(_) => self.twins.entry(digest).or_default().push(place),
        }
    }

    /// Forgets the places, deleted or not, for which `keep` is false. It visits every key.
    pub fn retain(&mut self, keep: impl Fn(&P) -> bool) {
        self.shards.iter_mut().for_each(|shard| shard.retain(|_, place| keep(place)));
        self.twins.retain(|_, twins| {
            twins.retain(&keep);
            !twins.is_empty()
        });
        self.deleted.retain(&keep);
    }

    /// Frees the memory of deleted rows now and then. Call it only when no row that has been deleted is still to be inserted.
    pub fn settle(&mut self) {
        if self.deleted.len() > self.keys() / PURGED_SHARE {
            let deleted = std::mem::take(&mut self.deleted);
            self.retain(|place| !deleted.contains(place));
        }
    }

    fn memory(&self) -> u64 {
        // Each slot has a byte of its own, and an eighth of them stay free.
        let table = |capacity: usize, entry: usize| (capacity + capacity / 7) * (entry + 1);
        let shards: usize = self.shards.iter().map(|shard| table(shard.capacity(), size_of::<(Digest, P)>())).sum();
        let twins = table(self.twins.capacity(), size_of::<(Digest, Vec<P>)>() + 4 * size_of::<P>());
        (shards + twins + table(self.deleted.capacity(), size_of::<P>())) as u64
    }

    /// Fails if it takes more than its limit.
    pub fn check_memory(&mut self) -> Result<()> {
        self.in_budget.set(self.memory() as usize)?;
        if self.memory() > self.limit.0 {
            self.shards.iter_mut().for_each(HashMap::shrink_to_fit);
        }
        if self.memory() > self.limit.0 {
            return Err(Error::setup(format_args!(
                "index_memory: the index of its primary keys has outgrown {} at {} keys; raise it to 100 bytes for each row",
                self.limit,
                self.keys(),
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map_also_when_a_commit_is_given_twice() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut index, mut rows) = (KeyIndex::new(Size::mib(1)), BTreeMap::<u32, u8>::new());
        for commit in 0..300 {
            let inserted = Vec::from_iter((0..rng.u32(..20)).map(|row| (commit * 100 + row, rng.u8(..40))));
            rows.extend(inserted.iter().copied());
            let deleted = Vec::from_iter(rows.keys().copied().filter(|_| rng.u8(..8) == 0));
            deleted.iter().for_each(|place| _ = rows.remove(place));
            for _ in 0..rng.u8(1..3) {
                deleted.iter().for_each(|&place| index.delete(place));
                index.insert_all(inserted.iter().map(|(place, key)| (std::slice::from_ref(key), *place)));
            }
            index.settle();
            if commit % 50 == 49 {
                index.retain(|place| place % 2 == 0);
                rows.retain(|place, _| place % 2 == 0);
            }
            for key in 0..40 {
                let mut found = Vec::from_iter(index.find(&[key]));
                found.sort_unstable();
                assert_eq!(found, Vec::from_iter(rows.keys().copied().filter(|place| rows[place] == key)));
            }
            let (keys, mut found) = (Vec::from_iter(0..40), Vec::new());
            index.find_all(keys.chunks(1), &mut found);
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter(rows.keys().copied()));
        }
    }

    #[test]
    fn memory_follows_the_live_keys_and_has_a_limit() {
        // A thousandth of ten million keys, in a thousandth of a gibibyte.
        let mut index = KeyIndex::new(Size::mib(1));
        let insert = |index: &mut KeyIndex<_>, row: u32| index.insert(index.digest(&row.to_le_bytes()), [row; 4]);
        for row in 0..200_000_u32 {
            row.checked_sub(10_000).into_iter().for_each(|old| index.delete([old; 4]));
            insert(&mut index, row);
            if row % 500 == 0 {
                index.settle();
                index.check_memory().unwrap();
            }
        }
        (200_000..240_000_u32).for_each(|row| insert(&mut index, row));
        assert!(index.check_memory().unwrap_err().to_string().starts_with("index_memory: "));
    }
}
