//! Where the fields of one message lie. They may come in any order and more than once, so they are found before any is
//! read: the last value counts, messages are merged, and a field ends the others of its `oneof`.

use std::borrow::Cow;

use super::wire::{FieldType, MessageType, Met, Raw, Scalar, Types, take};

pub struct Message<'a> {
    pub types: &'a Types,
    pub own: &'a MessageType,
    bytes: &'a [u8],
    /// By field.
    places: Vec<Place<'a>>,
    has_unknown_fields: bool,
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    last: Raw<'a>,
    count: u32,
    /// From the start of the first that counts to the end of the last.
    start: u32,
    end: u32,
}

impl<'a> Message<'a> {
    /// Checks a whole message of the outermost type, also what no column takes.
    pub fn open(types: &'a Types, bytes: &'a [u8]) -> Option<Self> {
        Self::new::<true>(types, types.root(), bytes)
    }

    /// The value of one of its fields.
    pub fn within<'b>(&'b self, field: &FieldType, bytes: &'b [u8]) -> Option<Message<'b>> {
        Message::new::<false>(self.types, self.types.of(field), bytes)
    }

    fn new<const CHECKS: bool>(types: &'a Types, own: &'a MessageType, bytes: &'a [u8]) -> Option<Self> {
        let (mut places, mut rest) = (vec![Place::default(); own.fields.len()], bytes);
        let mut has_unknown_fields = false;
        while !rest.is_empty() {
            let start = (bytes.len() - rest.len()) as u32;
            match types.next::<CHECKS>(Some(own), &mut rest, 0)? {
                Met::Value(index, last) | Met::Packed(index, last) => {
                    own.fields[index].rivals.iter().for_each(|&rival| places[rival] = Place::default());
                    let place = &mut places[index];
                    let start = if place.count == 0 { start } else { place.start };
                    *place = Place { last, count: place.count + 1, start, end: (bytes.len() - rest.len()) as u32 };
                }
                Met::Unknown => has_unknown_fields = true,
                Met::EndOfGroup(_) => return None,
            }
        }
        Some(Self { types, own, bytes, places, has_unknown_fields })
    }

    #[inline]
    pub fn has(&self, index: usize) -> bool {
        self.places[index].count > 0
    }

    /// Whether it has unknown fields, and perhaps no others but zeros.
    pub fn may_be_foreign(&self) -> bool {
        // These bits are enough to make a value of any type differ from zero.
        let is_set = |place: &Place<'_>| place.last.bits & 0x7fff_ffff != 0;
        self.has_unknown_fields && !self.places[..self.own.descriptor.fields().len()].iter().any(is_set)
    }

    /// A message with all of the field's values, and perhaps with other fields.
    pub fn span(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.places[index].start as usize..self.places[index].end as usize]
    }

    /// Of a field that is not repeated.
    #[inline(always)]
    pub fn last(&self, index: usize) -> Raw<'a> {
        if self.has(index) { self.places[index].last } else { Raw { bits: self.own.fields[index].default, bytes: &[] } }
    }

    /// The value of the field with this number, if the type has one.
    pub fn scalar(&self, number: u32) -> Option<Scalar<'a>> {
        self.own.find(number).map(|(index, field)| field.scalar(self.last(index)))
    }

    /// Of a field that holds one message. To join two messages is to merge them.
    pub fn merged(&self, index: usize) -> Cow<'a, [u8]> {
        match self.places[index].count {
            0 | 1 => self.last(index).bytes.into(),
            _ => self.all(index).flat_map(|raw| raw.bytes).copied().collect(),
        }
    }

    /// Each of the field's values.
    pub fn all(&self, index: usize) -> impl Iterator<Item = Raw<'a>> {
        let (mut rest, mut packed) = (self.span(index), &[][..]);
        std::iter::from_fn(move || {
            while packed.is_empty() {
                match self.types.next::<false>(Some(self.own), &mut rest, 0)? {
                    Met::Value(found, raw) if found == index => return Some(raw),
                    Met::Packed(found, raw) if found == index => packed = raw.bytes,
                    _ => {}
                }
            }
            take(self.own.fields[index].wire_type, &mut packed)
        })
    }
}
