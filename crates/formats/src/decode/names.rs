//! Finds a field by name whatever its case, as Hive does, without allocating for ASCII names.

use std::cmp::Ordering;

#[derive(Debug, Default)]
pub struct Names {
    /// Each name in lower case with its index. Sorted by length first, which settles most comparisons.
    sorted: Vec<(String, usize)>,
    beyond_ascii: bool,
}

impl Names {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut sorted: Vec<(String, usize)> = names.into_iter().map(str::to_lowercase).zip(0..).collect();
        sorted.sort_by(|(left, _), (right, _)| compare(left, right));
        Self { beyond_ascii: sorted.iter().any(|(name, _)| !name.is_ascii()), sorted }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        match self.search(name) {
            None if self.beyond_ascii && !name.is_ascii() => self.search(&name.to_lowercase()),
            found => found,
        }
    }

    fn search(&self, name: &str) -> Option<usize> {
        let at = self.sorted.binary_search_by(|(known, _)| compare(known, name)).ok()?;
        Some(self.sorted[at].1)
    }
}

fn compare(lower: &str, any: &str) -> Ordering {
    lower.len().cmp(&any.len()).then_with(|| lower.bytes().cmp(any.bytes().map(|byte| byte.to_ascii_lowercase())))
}

/// Whether `any` spells the lower-case name.
pub fn spells(lower: &str, any: &str) -> bool {
    any.chars().flat_map(char::to_lowercase).eq(lower.chars())
}
