//! The bytes of every record in a stateful bolt's topics.
//!
//! A record is its format's version, its content, and a checksum that is seeded with the bolt's
//! fingerprint. So no bolt ever merges what another one, or another program, has written.

use landfall_core::error::{Error, Result};
use landfall_core::varint::write_varint;
use twox_hash::XxHash64;

/// Format 2 adds the [wide keys](crate::keys) of far times. Only a bolt that may store those writes it, and only in
/// values: a changelog's keys stay as they were, so that each still replaces its earlier record.
const FORMAT: u8 = 2;
const FIRST_FORMAT: u8 = 1;
/// The largest record of these topics. A snapshot is one.
pub const MAX_RECORD: usize = 64 << 20;

/// It is stored, and decides which partition a key belongs to, so it must never change.
pub fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

#[derive(Clone, Copy)]
pub struct Seal {
    fingerprint: u64,
    format: u8,
}

impl Seal {
    /// Spaces do not count, so that a file can be reformatted.
    pub fn of(meaning: impl Iterator<Item = String>, stores_times: bool) -> Self {
        let parts = Vec::from_iter(meaning.map(|part| part.split_whitespace().collect::<String>()));
        Self {
            fingerprint: hash(parts.join("\n").as_bytes()),
            format: if stores_times { FORMAT } else { FIRST_FORMAT },
        }
    }

    fn checksum(self, bytes: &[u8]) -> [u8; 4] {
        (XxHash64::oneshot(self.fingerprint, bytes) as u32).to_be_bytes()
    }

    fn write(self, out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        out.push(self.format);
        content(out);
        out.extend(self.checksum(&out[start..]));
    }

    pub fn open(self, sealed: &[u8]) -> Result<Reader<'_>> {
        match sealed.split_last_chunk() {
            Some((body @ [FIRST_FORMAT..=FORMAT, content @ ..], checksum)) if *checksum == self.checksum(body) => {
                Ok(Reader(content))
            }
            Some(([version @ 3..32, ..], _)) => {
                Err(Error::halt(format_args!("a newer landfall wrote its state (format {version}); upgrade this one")))
            }
            _ => Err(Error::halt(
                "its topics hold a record that it did not write, so its keys, what it computes, their types, its \
                 window or its `partitions` have changed. Change it back, or give it a new `name` to start afresh",
            )),
        }
    }
}

/// Records that wait for one partition, in one buffer.
pub struct Outbox {
    seal: Seal,
    bytes: Vec<u8>,
    /// Where each key and each value ends. An empty one is null.
    ends: Vec<[usize; 2]>,
}

impl Outbox {
    pub(super) fn new(seal: Seal) -> Self {
        Self { seal, bytes: Vec::new(), ends: Vec::new() }
    }

    pub(super) fn push(&mut self, value: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.seal.write(&mut self.bytes, value);
        self.ends.push([start, self.bytes.len()]);
    }

    /// Without a value, it is a tombstone.
    pub(super) fn push_keyed(&mut self, key: impl FnOnce(&mut Vec<u8>), value: Option<impl FnOnce(&mut Vec<u8>)>) {
        Seal { format: FIRST_FORMAT, ..self.seal }.write(&mut self.bytes, key);
        let key_end = self.bytes.len();
        if let Some(value) = value {
            self.seal.write(&mut self.bytes, value);
        }
        self.ends.push([key_end, self.bytes.len()]);
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.seal))
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Each key and value.
    pub fn records(&self) -> impl Iterator<Item = [Option<&[u8]>; 2]> {
        let mut start = 0;
        self.ends.iter().map(move |ends| {
            ends.map(|end| Some(&self.bytes[std::mem::replace(&mut start, end)..end]).filter(|bytes| !bytes.is_empty()))
        })
    }
}

pub trait Write {
    /// Seven bits at a time, with the sign in the lowest.
    fn number(&mut self, number: impl Into<i128>);

    fn bytes(&mut self, bytes: &[u8]) {
        self.optional(Some(bytes));
    }

    fn optional(&mut self, bytes: Option<&[u8]>);
}

impl Write for Vec<u8> {
    fn number(&mut self, number: impl Into<i128>) {
        let number = number.into();
        write_varint(((number << 1) ^ (number >> 127)) as u128, self);
    }

    fn optional(&mut self, bytes: Option<&[u8]>) {
        self.number(bytes.map_or(-1, |bytes| bytes.len() as i64));
        self.extend_from_slice(bytes.unwrap_or_default());
    }
}

pub struct Reader<'a>(pub &'a [u8]);

pub fn damaged() -> Error {
    Error::halt("a record of its state is damaged")
}

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(damaged)
    }

    pub fn number<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let mut bits = 0_u128;
        for shift in (0..128).step_by(7) {
            let byte = self.byte()?;
            bits |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return T::try_from((bits >> 1) as i128 ^ -((bits & 1) as i128)).map_err(|_| damaged());
            }
        }
        Err(damaged())
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.optional()?.ok_or_else(damaged)
    }

    pub fn optional(&mut self) -> Result<Option<&'a [u8]>> {
        let length = usize::try_from(self.number::<i64>()?).ok();
        length.map(|length| self.0.split_off(..length).ok_or_else(damaged)).transpose()
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| damaged())
    }
}
