//! Numbers distinct byte strings from 0, in the order of their arrival, with no allocation for each.
//!
//! Most of a lookup is waiting for memory. The table is our own so that a run of strings can wait together.

use std::hash::BuildHasher;

use arrow::array::GenericByteArray;
use arrow::datatypes::ByteArrayType;
use foldhash::fast::RandomState;

use super::headed::block_at;
use crate::cpu::prefetch;

/// A string of up to this many bytes is all in its slot.
const SHORT: usize = 11;
/// How many strings are looked up together: one for each bit of a number.
const RUN: usize = u64::BITS as usize;
/// A table of so many stays in the cache, and needs no fetching ahead.
const CACHED_SLOTS: usize = 1024;
const LEAST_SLOTS: usize = 16;

pub struct Interner {
    hasher: RandomState,
    /// A power of two, and at most five eighths full. A string is in its home slot, or else in the next that was free.
    slots: Vec<Slot>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// A short string and its length plus one, or a long one's hash and a mark.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Tag(u64, u32);

#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
struct Slot {
    /// Zero if it is free.
    tag: Tag,
    id: u32,
}

/// A string that is being looked for. Its home is out of date once the table has grown.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
struct Lookup {
    tag: Tag,
    home: u32,
}

impl Tag {
    /// By length: the bits of a block that belong to the string, and those that tell its length.
    const SHAPES: [[u128; 2]; SHORT + 2] = {
        let (mut shapes, mut length) = ([[0; 2]; _], 0);
        while length <= SHORT {
            shapes[length] = [(1 << (8 * length)) - 1, (length as u128 + 1) << (8 * SHORT)];
            length += 1;
        }
        shapes
    };

    /// Of the first `length` bytes. All that are not short get the same, which is of no use.
    #[inline(always)]
    fn short(block: [u8; 16], length: usize) -> Self {
        let [mask, mark] = Self::SHAPES[length.min(SHORT + 1)];
        let bits = u128::from_le_bytes(block) & mask | mark;
        Self(bits as u64, (bits >> 64) as u32)
    }

    /// As `!=`, but with no branch.
    #[inline(always)]
    fn differs(self, other: Self) -> bool {
        (self.0 ^ other.0) | u64::from(self.1 ^ other.1) != 0
    }
}

impl Slot {
    fn is_free(&self) -> bool {
        self.tag.1 == 0
    }
}

impl Default for Interner {
    fn default() -> Self {
        let slots = vec![Slot::default(); LEAST_SLOTS];
        Self { hasher: RandomState::default(), slots, bytes: Vec::new(), ends: Vec::new() }
    }
}

impl Interner {
    /// Appends the id of each text to `ids`. A null is not told from what it hides.
    pub fn number<T: ByteArrayType<Offset = i32>>(&mut self, texts: &GenericByteArray<T>, ids: &mut Vec<u32>) {
        let offsets = texts.value_offsets();
        ids.reserve(offsets.len() - 1);
        for first in (0..offsets.len() - 1).step_by(RUN) {
            self.number_run(texts.value_data(), &offsets[first..offsets.len().min(first + RUN + 1)], ids);
        }
    }

    /// The same for values of `width` bytes each that lie end to end.
    pub fn number_fixed(&mut self, bytes: &[u8], width: usize, ids: &mut Vec<u32>) {
        let offsets: [i32; RUN + 1] = std::array::from_fn(|index| (index * width) as i32);
        ids.reserve(bytes.len() / width);
        for start in (0..bytes.len()).step_by(RUN * width) {
            self.number_run(&bytes[start..], &offsets[..=RUN.min((bytes.len() - start) / width)], ids);
        }
    }

    /// In passes, so that none has a branch on what is particular to a string, which could not be predicted.
    #[inline(never)]
    fn number_run(&mut self, bytes: &[u8], offsets: &[i32], ids: &mut Vec<u32>) {
        let text = |index: usize| &bytes[offsets[index] as usize..offsets[index + 1] as usize];
        let mut lookups = [Lookup::default(); RUN];
        let lookups = &mut lookups[..offsets.len() - 1];
        let long = self.begin_short(bytes, offsets, lookups);
        ones(long).for_each(|index| lookups[index] = self.begin(Tag(self.hasher.hash_one(text(index)), u32::MAX)));

        let start = ids.len();
        ids.resize(start + lookups.len(), 0);
        let ids = &mut ids[start..];
        let mut missed = self.guess(lookups, ids);
        let unsure = long & !missed;
        if self.slots.len() > CACHED_SLOTS {
            ones(unsure).for_each(|index| prefetch(&self.ends, ids[index] as usize));
            for index in ones(unsure) {
                let end = self.ends[ids[index] as usize];
                prefetch(&self.bytes, end.wrapping_sub((offsets[index + 1] - offsets[index]) as usize));
                prefetch(&self.bytes, end - 1);
            }
        }
        ones(unsure).for_each(|index| missed |= u64::from(self.get(ids[index]) != text(index)) << index);
        ones(missed).for_each(|index| ids[index] = self.find_or_insert(lookups[index].tag, text(index)));
    }

    /// Returns a bit for each string that is not short.
    #[inline(never)]
    fn begin_short(&self, bytes: &[u8], offsets: &[i32], lookups: &mut [Lookup]) -> u64 {
        let mut long = 0;
        for (lookup, ends) in lookups.iter_mut().zip(offsets.windows(2)).rev() {
            let length = (ends[1] - ends[0]) as usize;
            *lookup = self.begin(Tag::short(block_at(bytes, ends[0] as usize), length));
            long = 2 * long + u64::from(length > SHORT);
        }
        long
    }

    /// Starts to fetch the tag's slots.
    #[inline(always)]
    fn begin(&self, tag: Tag) -> Lookup {
        let home = self.home(tag);
        prefetch(&self.slots, home);
        prefetch(&self.slots, home + 1);
        Lookup { tag, home: home as u32 }
    }

    /// Gives each the id in its home slot, or else in the next. Returns a bit for each whose tag is in neither.
    #[inline(never)]
    fn guess(&self, lookups: &[Lookup], ids: &mut [u32]) -> u64 {
        let (slots, mut missed) = (&self.slots[..], 0);
        for (id, &Lookup { tag, home }) in ids.iter_mut().zip(lookups).rev() {
            let is_next = slots[home as usize].tag.differs(tag);
            let slot = &slots[(home as usize + usize::from(is_next)) & (slots.len() - 1)];
            (*id, missed) = (slot.id, 2 * missed + u64::from(slot.tag.differs(tag)));
        }
        missed
    }

    #[inline(always)]
    fn home(&self, Tag(low, high): Tag) -> usize {
        self.hasher.hash_one(u128::from(high) << 64 | u128::from(low)) as usize & (self.slots.len() - 1)
    }

    /// The first slot from the tag's home on that is free, or for which `is_it` holds.
    #[inline(always)]
    fn probe(&self, tag: Tag, is_it: impl Fn(&Slot) -> bool) -> usize {
        let mut at = self.home(tag);
        while !self.slots[at].is_free() && !is_it(&self.slots[at]) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    #[inline(always)]
    fn find_or_insert(&mut self, tag: Tag, text: &[u8]) -> u32 {
        let at = self.probe(tag, |slot| !slot.tag.differs(tag) && (text.len() <= SHORT || self.get(slot.id) == text));
        if !self.slots[at].is_free() {
            return self.slots[at].id;
        }
        let id = self.len() as u32;
        self.slots[at] = Slot { tag, id };
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        if 8 * self.len() > 5 * self.slots.len() {
            self.grow();
        }
        id
    }

    #[inline(never)]
    fn grow(&mut self) {
        let larger = vec![Slot::default(); 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| !slot.is_free()) {
            let at = self.probe(slot.tag, |_| false);
            self.slots[at] = slot;
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start..self.ends[id as usize]]
    }

    /// The strings of these ids, each once.
    pub fn distinct(&self, ids: &[u32]) -> impl Iterator<Item = &[u8]> + Clone + use<'_> {
        let mut is_used = vec![false; self.len()];
        ids.iter().for_each(|&id| is_used[id as usize] = true);
        // Without a branch for each, which could not be predicted.
        let (mut used, mut count) = (vec![0; self.len() + 1], 0);
        for (id, is_used) in (0..).zip(is_used) {
            used[count] = id;
            count += usize::from(is_used);
        }
        used.truncate(count);
        used.into_iter().map(|id| self.get(id))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Of all the strings together.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.slots[..]) + self.bytes.len() + size_of_val(&self.ends[..])
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        if !self.ends.is_empty() {
            self.slots.fill(Slot::default());
        }
        self.bytes.clear();
        self.ends.clear();
    }
}

/// The places of the bits that are set, ascending.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::BinaryArray;
    use indexmap::IndexSet;

    use super::*;

    #[test]
    fn strings_that_differ_in_one_byte_or_in_length_differ_in_id() {
        let (mut interner, mut random) = (Interner::default(), fastrand::Rng::with_seed(1));
        for count in [20_000, 0, 1, RUN, RUN + 1] {
            let text = |_| {
                let mut text = vec![0; random.usize(..40)];
                if let Some(byte) = text.get_mut(random.usize(..40)) {
                    *byte = [0, 1, 255][random.usize(..3)];
                }
                text
            };
            let (texts, mut ids, mut expected) = (Vec::from_iter((0..count).map(text)), Vec::new(), IndexSet::new());
            interner.clear();
            interner.number(&BinaryArray::from_iter_values(&texts), &mut ids);
            assert_eq!(ids, Vec::from_iter(texts.iter().map(|text| expected.insert_full(text).0 as u32)));
            assert!(ids.iter().map(|&id| interner.get(id)).eq(texts.iter().map(Vec::as_slice)));
            let (slice, mut again) = (BinaryArray::from_iter_values(&texts).slice(count / 3, count / 2), vec![7]);
            interner.number(&slice, &mut again);
            assert_eq!(again[1..], ids[count / 3..][..count / 2]);
            let distinct = expected.iter().filter(|text| texts[..count / 50].contains(text));
            assert!(interner.distinct(&ids[..count / 50]).eq(distinct.map(|text| &text[..])));
        }
    }

    #[test]
    fn values_of_one_width_are_numbered_as_any_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for (width, count) in [1, 4, SHORT, SHORT + 1, 16].into_iter().flat_map(|it| [0, RUN, 700].map(|n| (it, n))) {
            let bytes = Vec::from_iter((0..width * count).map(|_| u8::from(random.usize(..width + 1) == 0)));
            let (mut ids, mut expected) = (Vec::new(), Vec::new());
            Interner::default().number_fixed(&bytes, width, &mut ids);
            Interner::default().number(&BinaryArray::from_iter_values(bytes.chunks(width)), &mut expected);
            assert_eq!(ids, expected);
        }
    }
}
