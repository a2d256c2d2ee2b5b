//! Which key followed which in the objects before. Programs write theirs in one order, so guessing
//! the next spares both scanning for it and looking it up.

use crate::runs;

/// Spellings of keys beyond this many are not remembered, and nor are longer ones.
const MAX_KEYS: usize = 64;
const MAX_KEY_BYTES: usize = 128;

#[derive(Clone)]
pub struct KeyOrder {
    keys: Vec<Key>,
    first: Successors,
}

/// The last two that were seen, the latest first. With two, a key that only some objects have costs no search.
type Successors = [u8; 2];

/// It is beyond all keys.
const NO_KEY: u8 = u8::MAX;

#[derive(Clone)]
struct Key {
    /// As it once stood in an object: from the end of what came before it, up to and with its colon. So it has a comma
    /// unless it came first.
    spelling: Box<[u8]>,
    /// Its first bytes. Most keys are compared by these alone.
    head: [u8; 16],
    member: Option<usize>,
    next: Successors,
}

/// How far an object has been read.
#[derive(Clone, Copy)]
pub struct Place {
    /// `None` at the start, and [`NO_KEY`] after a key that is not remembered.
    last: Option<u8>,
    next: Successors,
}

impl Default for KeyOrder {
    fn default() -> Self {
        Self { keys: Vec::new(), first: [NO_KEY; 2] }
    }
}

impl KeyOrder {
    pub fn start(&self) -> Place {
        Place { last: None, next: self.first }
    }

    /// If `rest` starts with a key that is expected, passes it and returns the index of its member, if it has one.
    #[inline(always)]
    pub fn guess(&self, place: &mut Place, rest: &mut &[u8]) -> Option<Option<usize>> {
        for index in place.next {
            let key = self.keys.get(usize::from(index))?;
            if key.starts(rest) {
                (*place, *rest) = (Place { last: Some(index), next: key.next }, &rest[key.spelling.len()..]);
                return Some(key.member);
            }
        }
        None
    }

    /// Returns the place after the key. `passed` is as [`super::scan::Scanner::next_spelled_key`] gives it.
    pub fn learn(&mut self, place: Place, passed: &str, member: Option<usize>) -> Place {
        let passed = passed.as_bytes();
        let index = self.keys.iter().position(|key| *key.spelling == *passed).unwrap_or(self.keys.len());
        if index == self.keys.len() {
            if index == MAX_KEYS || passed.len() > MAX_KEY_BYTES {
                return Place { last: Some(NO_KEY), next: [NO_KEY; 2] };
            }
            let head = std::array::from_fn(|at| passed.get(at).copied().unwrap_or(0));
            self.keys.push(Key { spelling: passed.into(), head, member, next: [NO_KEY; 2] });
        }
        let before = match place.last {
            None => Some(&mut self.first),
            Some(last) => self.keys.get_mut(usize::from(last)).map(|key| &mut key.next),
        };
        if let Some(next) = before {
            *next = [index as u8, next[0]];
        }
        Place { last: Some(index as u8), next: self.keys[index].next }
    }
}

impl Key {
    #[inline(always)]
    fn starts(&self, bytes: &[u8]) -> bool {
        match bytes.first_chunk() {
            Some(block) if self.spelling.len() <= block.len() => runs::equal(block, &self.head) >= self.spelling.len(),
            _ => bytes.starts_with(&self.spelling),
        }
    }
}
