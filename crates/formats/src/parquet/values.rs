//! The values of a flat column's open page: ids into the chunk's dictionary for as long as that pays, and else plain.

use arrow::array::{ArrayData, BinaryArray};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use landfall_core::record::Interner;

use super::bounds::{Bound, Kind};
use super::hybrid::write_hybrid;

pub struct Values {
    kind: Kind,
    dictionary: Option<Interner>,
    ids: Vec<u32>,
    plain: Vec<u8>,
}

impl Values {
    pub fn new(kind: Kind, has_dictionary: bool) -> Self {
        Self { kind, dictionary: has_dictionary.then(Interner::default), ids: Vec::new(), plain: Vec::new() }
    }

    pub fn has_dictionary(&self) -> bool {
        self.dictionary.is_some()
    }

    /// None of them is null.
    pub fn extend(&mut self, values: &ArrayData) {
        let (start, count, buffers) = (values.offset(), values.len(), values.buffers());
        if let Some(width) = self.kind.width() {
            let bytes = &buffers[0][start * width..][..count * width];
            return match &mut self.dictionary {
                Some(dictionary) => dictionary.number_fixed(bytes, width, &mut self.ids),
                None => self.plain.extend_from_slice(bytes),
            };
        }
        let offsets = OffsetBuffer::new(ScalarBuffer::new(buffers[0].clone(), start, count + 1));
        let strings = BinaryArray::new(offsets, buffers[1].clone(), None);
        match &mut self.dictionary {
            Some(dictionary) => dictionary.number(&strings, &mut self.ids),
            None => strings.iter().flatten().for_each(|value| write_plain(self.kind, value, &mut self.plain)),
        }
    }

    /// What they will take in their page.
    pub fn page_bytes(&self) -> usize {
        self.plain.len() + self.ids.len() * self.id_bits() as usize / 8
    }

    /// What the dictionary will take in its page.
    pub fn dictionary_bytes(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |dictionary| dictionary.bytes() + dictionary.len() * self.length_bytes())
    }

    pub fn held(&self) -> usize {
        self.plain.capacity() + 4 * self.ids.capacity() + self.dictionary.as_ref().map_or(0, Interner::memory_size)
    }

    fn length_bytes(&self) -> usize {
        if self.kind.width().is_some() { 0 } else { 4 }
    }

    fn id_bits(&self) -> u32 {
        usize::BITS - self.dictionary.as_ref().map_or(0, Interner::len).saturating_sub(1).leading_zeros()
    }

    /// For a chunk's first page: gives the dictionary up unless it has made this page smaller. Java has the same rule.
    pub fn judge_dictionary(&mut self) {
        let Some(dictionary) = &self.dictionary else { return };
        let values = self.ids.iter().map(|&id| dictionary.get(id));
        let plain_bytes: usize = values.clone().map(|value| value.len() + self.length_bytes()).sum();
        // A page of nothing but nulls tells nothing.
        if self.dictionary_bytes() + self.page_bytes() >= plain_bytes && !self.ids.is_empty() {
            values.for_each(|value| write_plain(self.kind, value, &mut self.plain));
            (self.dictionary, self.ids) = (None, Vec::new());
        }
    }

    /// As [`Kind::bounds`].
    pub fn bounds(&self, length: usize) -> Option<[Bound; 2]> {
        match (&self.dictionary, self.kind.width()) {
            (Some(dictionary), _) => self.kind.bounds(dictionary.distinct(&self.ids), length),
            (None, Some(width)) => self.kind.bounds(self.plain.chunks_exact(width), length),
            (None, None) => {
                let mut rest = &self.plain[..];
                let next = || {
                    let (size, after) = rest.split_first_chunk()?;
                    let value;
                    (value, rest) = after.split_at(u32::from_le_bytes(*size) as usize);
                    Some(value)
                };
                self.kind.bounds(std::iter::from_fn(next), length)
            }
        }
    }

    /// Appends them to their page, and begins the next.
    pub fn move_to(&mut self, page: &mut Vec<u8>) {
        if self.has_dictionary() {
            page.push(self.id_bits() as u8);
            write_hybrid(&self.ids, self.id_bits(), page);
        }
        page.extend_from_slice(&self.plain);
        self.ids.clear();
        self.plain.clear();
    }

    /// Between two pages: the dictionary's page and its number of values. All later values are plain.
    pub fn end_dictionary(&mut self) -> Option<(Vec<u8>, usize)> {
        let (mut page, dictionary) = (Vec::with_capacity(self.dictionary_bytes()), self.dictionary.take()?);
        (0..dictionary.len() as u32).for_each(|id| write_plain(self.kind, dictionary.get(id), &mut page));
        self.ids = Vec::new();
        Some((page, dictionary.len()))
    }
}

#[inline]
fn write_plain(kind: Kind, value: &[u8], output: &mut Vec<u8>) {
    if kind.width().is_none() {
        output.extend_from_slice(&(value.len() as u32).to_le_bytes());
    }
    output.extend_from_slice(value);
}
