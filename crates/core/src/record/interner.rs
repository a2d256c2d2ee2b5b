//! Numbers distinct byte strings from 0, in the order of their arrival, with no allocation for each.
//!
//! Most of a lookup is waiting for memory. The table is our own so that a run of strings can wait together.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::headed::Headed;

/// A string of up to this many bytes is all in its slot.
const SHORT: usize = 11;
/// How many strings' slots are fetched before the first is looked at.
const RUN: usize = 64;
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

impl Default for Interner {
    fn default() -> Self {
        let slots = vec![Slot::FREE; LEAST_SLOTS];
        Self { hasher: RandomState::default(), slots, bytes: Vec::new(), ends: Vec::new() }
    }
}

impl Interner {
    pub fn id(&mut self, text: Headed<'_>) -> u32 {
        self.find_or_insert(self.tag(text), text.bytes)
    }

    /// Appends the id of each text to `ids`.
    pub fn number<'a>(&mut self, mut texts: impl Iterator<Item = Headed<'a>>, ids: &mut Vec<u32>) {
        let mut run = [(Slot::FREE, &[][..]); RUN];
        let (mut homes, mut found) = ([0; RUN], [Slot::FREE; RUN]);
        loop {
            let (mut count, mut has_long) = (0, false);
            for ((tagged, home), text) in run.iter_mut().zip(&mut homes).zip(&mut texts) {
                let tag = self.tag(text);
                (*tagged, *home, count) = ((tag, text.bytes), self.home(tag), count + 1);
                has_long |= text.bytes.len() > SHORT;
            }
            // With nothing between them, the processor has many of these loads under way at once.
            found.iter_mut().zip(&homes[..count]).for_each(|(slot, &home)| *slot = self.slots[home]);
            if has_long {
                self.warm(&found[..count]);
            }
            ids.extend(run[..count].iter().zip(&found).map(|(&(tag, text), slot)| {
                if slot.tag() == tag && text.len() <= SHORT { slot.id() } else { self.find_or_insert(tag, text) }
            }));
            if count < RUN {
                return;
            }
        }
    }

    /// Brings the slots' strings into the cache side by side. Comparing them would wait for one after the other.
    fn warm(&self, slots: &[Slot]) {
        let mut ends = [0; RUN];
        for (end, slot) in ends.iter_mut().zip(slots) {
            *end = self.ends.get(slot.id() as usize).copied().unwrap_or(0);
        }
        let last_bytes = ends.iter().filter_map(|end| self.bytes.get(end.wrapping_sub(1)));
        std::hint::black_box(last_bytes.fold(0, |all, byte| all ^ byte));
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
    fn find_or_insert(&mut self, tag: Slot, text: &[u8]) -> u32 {
        let at = self.probe(tag, |slot| slot.tag() == tag && (text.len() <= SHORT || self.get(slot.id()) == text));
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

#[cfg(test)]
mod tests {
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
            interner.number(texts.iter().map(|text| Headed::new(text)), &mut ids);
            assert_eq!(ids, Vec::from_iter(texts.iter().map(|text| expected.insert_full(text).0 as u32)));
            for (text, id) in texts.iter().zip(ids) {
                assert_eq!((interner.id(Headed::new(text)), interner.get(id)), (id, &text[..]));
            }
        }
    }
}
