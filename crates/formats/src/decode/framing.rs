//! What serializers put before a value, or in a header, to name its schema.
//!
//! | First bytes | Whose | Then |
//! | --- | --- | --- |
//! | 0 | Confluent's, and Cloudera's too | an id of 4 bytes |
//! | 1 | Confluent's | a GUID of 16 bytes |
//! | 1 | Cloudera's | a subject's id of 8 bytes, and a version of 4 |
//! | 2; 3, or 4 for JSON | Cloudera's | an id of 8 bytes; of 4 |
//! | C3 01 | Avro's single-object encoding | a fingerprint of 8 bytes |
//! | `Obj` 1 | Avro's container file | the schema itself |

use std::borrow::Cow;

use apache_avro::Uuid;
use landfall_core::record::RawBatch;

use super::fault::Fault;
use crate::registry::{Dialect, SchemaId};

pub const SINGLE_OBJECT: &[u8] = b"\xc3\x01";
pub const CONTAINER: &[u8] = b"Obj\x01";

/// The headers that hold the frame of a key and of a value.
pub const CONFLUENT_HEADERS: [&str; 2] = ["__key_schema_id", "__value_schema_id"];
pub const CLOUDERA_HEADERS: [&str; 2] = ["key.schema.version.id", "value.schema.version.id"];

#[derive(Clone, Copy)]
pub struct Framed<'a> {
    pub id: SchemaId,
    pub payload: &'a [u8],
    /// What follows the id, if that is in a header.
    pub rest_of_header: Option<&'a [u8]>,
    /// Cloudera's own protocols write a string that is the whole value without its length.
    pub has_raw_strings: bool,
}

impl<'a> Framed<'a> {
    /// A header outranks the value's first bytes, as in both makers' deserializers.
    #[inline]
    pub fn of(dialect: Dialect, source: &'a RawBatch, record: u32, value: &'a [u8]) -> Option<Self> {
        let [_, name] = if dialect == Dialect::Confluent { CONFLUENT_HEADERS } else { CLOUDERA_HEADERS };
        let Some(header) = header(source, record, name) else { return Self::prefixed(dialect, value) };
        Self::prefixed(dialect, header).map(|frame| Self {
            payload: value,
            rest_of_header: Some(frame.payload),
            ..frame
        })
    }

    #[inline]
    pub fn prefixed(dialect: Dialect, value: &'a [u8]) -> Option<Self> {
        let (&protocol, mut payload) = value.split_first()?;
        let id = match (dialect, protocol) {
            (_, 0) | (Dialect::Cloudera, 3 | 4) => SchemaId::Number(u32::from_be_bytes(take(&mut payload)?).into()),
            (Dialect::Confluent, 1) => SchemaId::Guid(Uuid::from_bytes(take(&mut payload)?)),
            (Dialect::Cloudera, 1) => {
                SchemaId::Version(u64::from_be_bytes(take(&mut payload)?), u32::from_be_bytes(take(&mut payload)?))
            }
            (Dialect::Cloudera, 2) => SchemaId::Number(u64::from_be_bytes(take(&mut payload)?)),
            _ => return None,
        };
        // Cloudera's oldest frame would otherwise pass for a GUID.
        if dialect == Dialect::Confluent && value.starts_with(&[1, 0, 0, 0, 0, 0]) {
            return None;
        }
        Some(Self { id, payload, rest_of_header: None, has_raw_strings: dialect == Dialect::Cloudera && protocol != 0 })
    }

    /// The way to a Protobuf message among those of its file, and the message.
    pub fn message_indexes(self) -> Result<(Cow<'static, [i32]>, &'a [u8]), Fault> {
        let mut rest = self.rest_of_header.unwrap_or(self.payload);
        let indexes = match zigzag(&mut rest) {
            Some(0) => Some(Cow::Borrowed(&[0][..])),
            Some(count @ 1..=100) => (0..count).map(|_| zigzag(&mut rest)?.try_into().ok()).collect(),
            _ => None,
        };
        let indexes = indexes.ok_or_else(|| {
            Fault::new("the value is in Confluent's framing, but no Protobuf message's indexes follow the schema's id")
        })?;
        Ok((indexes, if self.rest_of_header.is_some() { self.payload } else { rest }))
    }
}

fn header<'a>(source: &'a RawBatch, record: u32, name: &str) -> Option<&'a [u8]> {
    source.headers(record).rfind(|header| header.name == name)?.value
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Takes a signed number of variable length off the front.
#[inline(always)]
pub fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(unzigzag)
}

#[inline(always)]
pub fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// Takes a number of variable length off the front: seven bits in each byte, and the eighth set in all but the last.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let (mut number, mut rest) = (0, *bytes);
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            *bytes = rest;
            return (shift < 63 || byte < 2).then_some(number);
        }
    }
    None
}

/// The JSON behind a frame. No JSON starts with such a byte, so this needs no setting.
pub fn framed_json(value: &[u8]) -> Option<&[u8]> {
    let dialect = if value.first()? < &2 { Dialect::Confluent } else { Dialect::Cloudera };
    let payload = Framed::prefixed(dialect, value)?.payload;
    // In UTF-16, JSON may start with a zero.
    (matches!(payload.trim_ascii_start().first(), Some(b'{' | b'[')) && !payload.contains(&0)).then_some(payload)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Registry(Dialect),
    SingleObject,
    Container,
}

impl Framing {
    /// A guess, which takes ids to be small.
    pub fn of(value: &[u8]) -> Option<Self> {
        Some(match value {
            [0, 0, a, b, c, ..] if [a, b, c] != [&0; 3] => Self::Registry(Dialect::Confluent),
            [1 | 2, 0, 0, 0, 0, 0, _, _, _, ..] | [3 | 4, 0, _, _, _, ..] => Self::Registry(Dialect::Cloudera),
            _ if value.starts_with(SINGLE_OBJECT) && value.len() >= 10 => Self::SingleObject,
            _ if value.starts_with(CONTAINER) => Self::Container,
            _ => return None,
        })
    }

    pub fn of_record(source: &RawBatch, record: u32) -> Option<Self> {
        let headers = [(CONFLUENT_HEADERS, Dialect::Confluent), (CLOUDERA_HEADERS, Dialect::Cloudera)];
        let stated = headers.into_iter().find(|([_, name], _)| header(source, record, name).is_some());
        stated.map(|(_, dialect)| Self::Registry(dialect)).or_else(|| Self::of(source.value(record)?))
    }

    /// Its name, and how to read it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Registry(Dialect::Confluent) => {
                "Confluent's framing, which needs a `[registry]`, and the format `avro`, `protobuf` or `json_schema` \
                 without a file"
            }
            Self::Registry(Dialect::Cloudera) => {
                "Cloudera's and Hortonworks' framing, which needs a `[registry]` with `dialect = \"cloudera\"`, and the \
                 format `avro` without a file"
            }
            Self::SingleObject => {
                "Avro's single-object encoding, which needs the format `avro` with the `schema_file` that wrote it"
            }
            Self::Container => "an Avro container file, which needs the format `avro` with a `schema_file`",
        }
    }
}

/// Adds to the reason for rejecting a record that it seems to be framed, if so.
#[cold]
pub fn explained(reason: impl std::fmt::Display, source: &RawBatch, record: u32) -> String {
    match Framing::of_record(source, record) {
        Some(framing) => format!("{reason}; it looks like {}", framing.advice()),
        None => reason.to_string(),
    }
}
