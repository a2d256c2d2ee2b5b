//! Numbers distinct byte strings from 0, in the order of their arrival, with no allocation for each.
//!
//! Most of a lookup is waiting for memory. The table is our own so that a run of strings can wait together.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::headed::{ByteStrings, Headed};

/// A string of up to this many bytes is all in its slot.
const SHORT: usize = 11;
/// How many strings' slots are fetched before the first is looked at.
const RUN: usize = 64;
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

/// A tag of 96 bits, and then an id. The tag is a short string and its length plus one, or a long one's hash and 255.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot(u128);

impl Slot {
    const FREE: Self = Self(0);

    fn tag(self) -> Self {
        Self(self.0 >> 32 << 32)
    }

    fn id(self) -> u32 {
        self.0 as u32
    }
}

/// A string that is being looked for. Its home is out of date once the table has grown, which only costs a probe.
#[derive(Clone, Copy)]
struct Lookup<'a> {
    tag: Slot,
    home: usize,
    text: &'a [u8],
}

impl Default for Interner {
    fn default() -> Self {
        let slots = vec![Slot::FREE; LEAST_SLOTS];
        Self { hasher: RandomState::default(), slots, bytes: Vec::new(), ends: Vec::new() }
    }
}

impl Interner {
    #[inline(always)]
    pub fn id(&mut self, text: Headed<'_>) -> u32 {
        let lookup = self.lookup(text);
        self.settle(self.slots[lookup.home], lookup)
    }

    /// Appends the id of each text to `ids`.
    pub fn number(&mut self, texts: &impl ByteStrings, ids: &mut Vec<u32>) {
        let (start, mut run) = (ids.len(), [Lookup { tag: Slot::FREE, home: 0, text: &[] }; RUN]);
        ids.resize(start + texts.count(), 0);
        for (first, ids) in (0..).step_by(RUN).zip(ids[start..].chunks_mut(RUN)) {
            if self.slots.len() <= CACHED_SLOTS {
                for (index, id) in (first..).zip(ids) {
                    *id = self.id(texts.headed(index));
                }
                continue;
            }
            let (run, mut has_long) = (&mut run[..ids.len()], false);
            for (index, lookup) in (first..).zip(&mut *run) {
                let text = texts.headed(index);
                *lookup = self.lookup(text);
                prefetch(&self.slots, lookup.home);
                prefetch(&self.slots, lookup.home + 1);
                has_long |= text.bytes.len() > SHORT;
            }
            if has_long {
                self.prefetch_strings(run, ids);
            }
            ids.iter_mut().zip(&*run).for_each(|(id, &lookup)| *id = self.settle(self.likely(lookup), lookup));
        }
    }

    /// Those that the run will most likely be compared with. `ids` is scratch space.
    fn prefetch_strings(&self, run: &[Lookup<'_>], ids: &mut [u32]) {
        for (id, &lookup) in ids.iter_mut().zip(run) {
            *id = self.likely(lookup).id();
            prefetch(&self.ends, *id as usize);
        }
        for (&id, lookup) in ids.iter().zip(run) {
            let end = self.ends.get(id as usize).copied().unwrap_or(0);
            prefetch(&self.bytes, end.wrapping_sub(lookup.text.len()));
            prefetch(&self.bytes, end.wrapping_sub(1));
        }
    }

    #[inline(always)]
    fn lookup<'a>(&self, text: Headed<'a>) -> Lookup<'a> {
        let tag = self.tag(text);
        Lookup { tag, home: self.home(tag), text: text.bytes }
    }

    /// The home slot, or else the next. It takes no branch, which could not be predicted.
    #[inline(always)]
    fn likely(&self, Lookup { tag, home, .. }: Lookup<'_>) -> Slot {
        self.slots[(home + usize::from(self.slots[home].tag() != tag)) & (self.slots.len() - 1)]
    }

    #[inline(always)]
    fn settle(&mut self, guess: Slot, lookup: Lookup<'_>) -> u32 {
        if self.holds(guess, lookup) { guess.id() } else { self.find_or_insert(lookup) }
    }

    #[inline(always)]
    fn holds(&self, slot: Slot, Lookup { tag, text, .. }: Lookup<'_>) -> bool {
        slot.tag() == tag && (text.len() <= SHORT || self.get(slot.id()) == text)
    }

    #[inline(always)]
    fn tag(&self, text: Headed<'_>) -> Slot {
        match text.bytes.len() {
            length @ ..=SHORT => Slot(text.head | (length as u128 + 1) << 32),
            _ => Slot(u128::from(self.hasher.hash_one(text.bytes)) << 64 | 255 << 32),
        }
    }

    #[inline(always)]
    fn home(&self, tag: Slot) -> usize {
        self.hasher.hash_one(tag.0) as usize & (self.slots.len() - 1)
    }

    /// The first slot from the tag's home on that is free, or for which `is_it` holds.
    #[inline(always)]
    fn probe(&self, tag: Slot, is_it: impl Fn(Slot) -> bool) -> usize {
        let mut at = self.home(tag);
        while self.slots[at] != Slot::FREE && !is_it(self.slots[at]) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    #[inline(never)]
    fn find_or_insert(&mut self, lookup @ Lookup { tag, text, .. }: Lookup<'_>) -> u32 {
        let at = self.probe(tag, |slot| self.holds(slot, lookup));
        if self.slots[at] != Slot::FREE {
            return self.slots[at].id();
        }
        let id = self.len() as u32;
        self.slots[at] = Slot(tag.0 | u128::from(id));
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        if 8 * self.len() > 5 * self.slots.len() {
            self.grow();
        }
        id
    }

    fn grow(&mut self) {
        let larger = vec![Slot::FREE; 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|&slot| slot != Slot::FREE) {
            let at = self.probe(slot.tag(), |_| false);
            self.slots[at] = slot;
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start..self.ends[id as usize]]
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
            self.slots.fill(Slot::FREE);
        }
        self.bytes.clear();
        self.ends.clear();
    }
}

/// Starts to bring an item into the cache. The index may be out of range.
#[inline(always)]
fn prefetch<T: Copy>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(items.as_ptr().wrapping_add(index).cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(items.get(index).copied());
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
            for (text, id) in texts.iter().zip(ids) {
                assert_eq!((interner.id(Headed::new(text)), interner.get(id)), (id, &text[..]));
            }
        }
    }
}
