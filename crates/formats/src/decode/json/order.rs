//! Which key followed which in the objects before. Programs write theirs in one order, so guessing
//! the next spares both scanning for it and looking it up.

use super::scan::{Scanner, Spelling};

/// Spellings of keys beyond this many are not remembered, and nor are longer ones.
const MAX_KEYS: usize = 64;
const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Default)]
pub struct KeyOrder {
    keys: Vec<Key>,
    first: Successors,
}

/// The last two that were seen, the latest first. With two, a key that only some objects have costs no search.
type Successors = [Option<u8>; 2];

#[derive(Clone)]
struct Key {
    spelling: Spelling,
    member: Option<usize>,
    next: Successors,
}

/// The last key of this object that was remembered, if any.
#[derive(Default)]
pub struct Place(Option<u8>);

impl KeyOrder {
    /// If the next key is the one expected, passes it and returns the index of its member, if it has one.
    #[inline(always)]
    pub fn guess(&self, place: &mut Place, json: &mut Scanner<'_>) -> Option<Option<usize>> {
        for index in place.0.map_or(self.first, |last| self.keys[usize::from(last)].next) {
            let key = &self.keys[usize::from(index?)];
            if json.eat_key(&key.spelling) {
                place.0 = index;
                return Some(key.member);
            }
        }
        None
    }

    /// `passed` is as [`Scanner::next_spelled_key`] gives it.
    pub fn learn(&mut self, place: &mut Place, passed: &str, member: Option<usize>) {
        let index = self.keys.iter().position(|key| key.spelling.is(passed)).unwrap_or(self.keys.len());
        if index == self.keys.len() {
            if index == MAX_KEYS || passed.len() > MAX_KEY_BYTES {
                return;
            }
            self.keys.push(Key { spelling: Spelling::new(passed), member, next: [None; 2] });
        }
        let next = place.0.replace(index as u8).map_or(&mut self.first, |last| &mut self.keys[usize::from(last)].next);
        *next = [Some(index as u8), next[0]];
    }
}
