//! The distinct texts of a column in one stripe, for as long as they repeat enough.

use arrow::array::StringArray;
use landfall_core::record::Interner;
use orc_rust::proto::stream::Kind;

use super::codec::Compression;
use super::rle::Sign;
use super::stream::{Form, Stream};

/// Hive's own limit on the share of values that are distinct.
const MAX_DISTINCT: f64 = 0.8;

#[derive(Default)]
pub struct Dictionary {
    words: Interner,
    /// Each value's word, and the index at which each row group starts.
    ids: Vec<u32>,
    groups: Vec<usize>,
}

impl Dictionary {
    pub fn extend(&mut self, texts: &StringArray) {
        self.words.number(texts, &mut self.ids);
    }

    /// The least and the greatest of the last `count` texts, if there are so few words that it is quicker to compare those.
    pub fn bounds_of_last(&self, count: usize) -> Option<[&str; 2]> {
        let used = (self.len() <= count / 8).then(|| self.words.distinct(&self.ids[self.ids.len() - count..]))?;
        Some([str::from_utf8(used.clone().min()?).ok()?, str::from_utf8(used.max()?).ok()?])
    }

    pub fn start_group(&mut self) {
        self.groups.push(self.ids.len());
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn pays(&self) -> bool {
        self.len() as f64 <= MAX_DISTINCT * self.ids.len() as f64
    }

    pub fn held(&self) -> usize {
        self.words.memory_size() + 4 * self.ids.len()
    }

    /// Roughly its length in the file.
    pub fn estimate(&self) -> usize {
        self.words.bytes() / 2 + self.ids.len() * (self.len() | 1).ilog2() as usize / 8
    }

    /// Writes the values one by one after all.
    pub fn spell_out(self, data: &mut Stream, lengths: &mut Stream) {
        for group in self.groups() {
            data.start_group();
            lengths.start_group();
            for &id in group {
                write_word(self.words.get(id), data, lengths);
            }
        }
    }

    /// The ids, the words and their lengths. Sorted words compress better, and ORC asks for them.
    pub fn into_streams(self, compression: Compression) -> Vec<Stream> {
        let unsigned = |kind| Stream::new(kind, Form::Integers(Sign::Unsigned), compression);
        let (mut ids, mut lengths) = (unsigned(Kind::Data), unsigned(Kind::Length));
        let mut words = Stream::new(Kind::DictionaryData, Form::Plain, compression);
        let mut sorted = Vec::from_iter((0..self.len() as u32).map(|id| (leading(self.words.get(id)), id)));
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.words.get(a.1).cmp(self.words.get(b.1))));
        let mut ranks = vec![0; sorted.len()];
        for (rank, (_, id)) in (0..).zip(sorted) {
            ranks[id as usize] = rank;
            write_word(self.words.get(id), &mut words, &mut lengths);
        }
        for group in self.groups() {
            ids.start_group();
            ids.integers.extend(group.iter().map(|&id| ranks[id as usize]));
        }
        vec![ids, lengths, words]
    }

    fn groups(&self) -> impl Iterator<Item = &[u32]> {
        let ends = self.groups.iter().skip(1).copied().chain([self.ids.len()]);
        self.groups.iter().zip(ends).map(|(&start, end)| &self.ids[start..end])
    }
}

/// The first bytes, as a number that sorts as they do. It settles most comparisons.
fn leading(word: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| word.get(index).copied().unwrap_or(0)))
}

fn write_word(word: &[u8], data: &mut Stream, lengths: &mut Stream) {
    data.bytes.extend_from_slice(word);
    lengths.integers.push(word.len() as i64);
}
