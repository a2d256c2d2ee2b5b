//! Takes a broker's answer apart.
//!
//! Requests come from the kafka-protocol crate, but its decoders reserve memory for whatever count an
//! answer claims, and a wrong one would end the process. This reserves none.

use bytes::{Buf, Bytes};

/// Each method gives `None` if the answer is malformed.
pub struct Wire {
    rest: Bytes,
    pub version: i16,
    /// Newer versions write lengths as varints, and end each struct with tagged fields.
    is_flexible: bool,
}

impl Wire {
    pub fn new(answer: Bytes, version: i16, is_flexible: bool) -> Self {
        Self { rest: answer, version, is_flexible }
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.rest.try_get_i16().ok()
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.rest.try_get_i32().ok()
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.rest.try_get_i64().ok()
    }

    pub fn uuid(&mut self) -> Option<u128> {
        self.rest.try_get_u128().ok()
    }

    pub fn take(&mut self, length: usize) -> Option<Bytes> {
        (length <= self.rest.len()).then(|| self.rest.split_to(length))
    }

    /// Here and below, null reads as empty.
    pub fn bytes(&mut self) -> Option<Bytes> {
        let length = self.length(Self::i32)?;
        self.take(length)
    }

    pub fn string(&mut self) -> Option<String> {
        let length = self.length(|wire| wire.i16().map(i32::from))?;
        Some(String::from_utf8_lossy(&self.take(length)?).into_owned())
    }

    pub fn skip_numbers(&mut self) -> Option<()> {
        let count = self.length(Self::i32)?;
        self.take(count * size_of::<i32>()).map(drop)
    }

    /// An array of structs, whose fields `read` takes.
    pub fn structs<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.length(Self::i32)? {
            items.push(read(self)?);
            self.skip_tags()?;
        }
        Some(items)
    }

    pub fn skip_tags(&mut self) -> Option<()> {
        for _ in 0..if self.is_flexible { self.varint()? } else { 0 } {
            let (_tag, length) = (self.varint()?, self.varint()?);
            self.take(length)?;
        }
        Some(())
    }

    fn length(&mut self, fixed: fn(&mut Self) -> Option<i32>) -> Option<usize> {
        Some(if self.is_flexible { self.varint()?.saturating_sub(1) } else { fixed(self)?.max(0) as usize })
    }

    fn varint(&mut self) -> Option<usize> {
        let mut number = 0;
        for shift in (0..32).step_by(7) {
            let byte = self.rest.try_get_u8().ok()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}
