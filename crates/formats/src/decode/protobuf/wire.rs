//! Protobuf's binary encoding, read in place. It does not say what is wrong with bytes that it refuses.

use std::collections::HashMap;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::Type;
use prost_reflect::{Kind, MessageDescriptor};

use crate::decode::framing::{unzigzag, varint};

/// How many messages may lie within the outermost. Reading recurses.
const MAX_DEPTH: usize = 100;
const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const SIZED: u32 = 2;
const START_GROUP: u32 = 3;
const END_GROUP: u32 = 4;
const FIXED_32: u32 = 5;

/// A message's type, and then all that can occur within it.
pub struct Types(Vec<MessageType>);

pub struct MessageType {
    pub descriptor: MessageDescriptor,
    /// In the order of their numbers, and then its extensions.
    pub fields: Vec<FieldType>,
    /// The number and the index of each, sorted.
    numbers: Vec<(u32, usize)>,
}

pub struct FieldType {
    number: u32,
    kind: Type,
    pub wire_type: u32,
    /// The index of a message's type.
    inner: usize,
    is_list: bool,
    is_map: bool,
    /// The bits of a value that was left out.
    pub default: u64,
    /// The other fields of its `oneof`.
    pub rivals: Vec<usize>,
}

/// A value as it was written: its bits, or else its length and its bytes.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a> {
    pub bits: u64,
    pub bytes: &'a [u8],
}

pub enum Met<'a> {
    Value(usize, Raw<'a>),
    Packed(usize, Raw<'a>),
    Unknown,
    EndOfGroup(u32),
}

impl Types {
    pub fn new(root: &MessageDescriptor) -> Self {
        let (mut met, mut indexes) = (vec![root.clone()], HashMap::from([(root.full_name().to_owned(), 0)]));
        let mut types = Vec::new();
        while let Some(descriptor) = met.get(types.len()).cloned() {
            let mut describe = |proto: &FieldDescriptorProto, kind: Kind, is_list, is_map| {
                let inner = kind.as_message().map_or(0, |inner| {
                    *indexes.entry(inner.full_name().to_owned()).or_insert_with(|| {
                        met.push(inner.clone());
                        met.len() - 1
                    })
                });
                let default = kind.as_enum().map_or(0, |names| names.default_value().number() as u64);
                // A file's text does not say whether a name is that of a message or of an enum.
                let kind = match kind {
                    Kind::Enum(_) => Type::Enum,
                    Kind::Message(_) if proto.r#type() != Type::Group => Type::Message,
                    _ => proto.r#type(),
                };
                let (number, wire_type) = (proto.number() as u32, wire_type(kind));
                FieldType { number, kind, wire_type, inner, is_list, is_map, default, rivals: Vec::new() }
            };
            let numbers = Vec::from_iter(descriptor.fields().map(|field| field.number()));
            let mut fields = Vec::from_iter(descriptor.fields().map(|field| {
                let oneof = field.containing_oneof();
                let rivals = oneof.iter().flat_map(|oneof| oneof.fields()).filter(|other| *other != field);
                let rivals = rivals.filter_map(|other| numbers.binary_search(&other.number()).ok()).collect();
                FieldType {
                    rivals,
                    ..describe(field.field_descriptor_proto(), field.kind(), field.is_list(), field.is_map())
                }
            }));
            let extensions = descriptor.extensions();
            fields.extend(
                extensions.map(|own| describe(own.field_descriptor_proto(), own.kind(), own.is_list(), own.is_map())),
            );
            let mut numbers = Vec::from_iter(fields.iter().map(|field| field.number).zip(0..));
            numbers.sort_unstable();
            types.push(MessageType { descriptor, fields, numbers });
        }
        Self(types)
    }

    pub fn root(&self) -> &MessageType {
        &self.0[0]
    }

    pub fn of(&self, field: &FieldType) -> &MessageType {
        &self.0[field.inner]
    }

    /// Takes a field off the front. Without a message, all are unknown. `CHECKS` also looks into the value.
    #[inline(always)]
    pub fn next<'a, const CHECKS: bool>(
        &self,
        message: Option<&MessageType>,
        rest: &mut &'a [u8],
        depth: usize,
    ) -> Option<Met<'a>> {
        let key = u32::try_from(varint(rest)?).ok().filter(|key| key >> 3 > 0)?;
        let (number, wire_type) = (key >> 3, key & 7);
        if wire_type == END_GROUP {
            return Some(Met::EndOfGroup(number));
        }
        let Some((index, field)) = message.and_then(|message| message.find(number)) else {
            match wire_type {
                START_GROUP => self.pass(None, rest, Some(number), depth + 1).map(drop)?,
                _ => take(wire_type, rest).map(drop)?,
            }
            return Some(Met::Unknown);
        };
        if wire_type != field.wire_type {
            let packs = field.is_list && wire_type == SIZED && field.wire_type != START_GROUP;
            let raw = take(SIZED, rest).filter(|_| packs)?;
            let mut items = raw.bytes;
            while CHECKS && !items.is_empty() {
                take(field.wire_type, &mut items)?;
            }
            return Some(Met::Packed(index, raw));
        }
        if wire_type == START_GROUP {
            let bytes = self.pass(Some(self.of(field)), rest, Some(number), depth + 1)?;
            return Some(Met::Value(index, Raw { bits: bytes.len() as u64, bytes }));
        }
        let raw = take(wire_type, rest)?;
        match field.kind {
            Type::String if CHECKS && !raw.bytes.is_ascii() => simdutf8::basic::from_utf8(raw.bytes).ok().map(drop)?,
            Type::Message if CHECKS => {
                // A map's entry is no level of its own, unless its value is a map once more.
                let is_level = !field.is_map || message.is_some_and(|outer| outer.descriptor.is_map_entry());
                self.pass(Some(self.of(field)), &mut { raw.bytes }, None, depth + usize::from(is_level))?;
            }
            _ => {}
        }
        Some(Met::Value(index, raw))
    }

    /// Checks a message up to the end of its bytes or of its group, and returns its fields.
    #[inline(never)]
    fn pass<'a>(
        &self,
        message: Option<&MessageType>,
        rest: &mut &'a [u8],
        group: Option<u32>,
        depth: usize,
    ) -> Option<&'a [u8]> {
        let all = (depth <= MAX_DEPTH).then_some(*rest)?;
        while group.is_some() || !rest.is_empty() {
            let length = all.len() - rest.len();
            if let Met::EndOfGroup(number) = self.next::<true>(message, rest, depth)? {
                return (group == Some(number)).then(|| &all[..length]);
            }
        }
        Some(all)
    }
}

impl MessageType {
    #[inline(always)]
    pub fn find(&self, number: u32) -> Option<(usize, &FieldType)> {
        // Most messages number their fields from 1 without a gap.
        let index = match self.fields.get(number as usize - 1) {
            Some(field) if field.number == number => number as usize - 1,
            _ => self.numbers[self.numbers.binary_search_by_key(&number, |&(number, _)| number).ok()?].1,
        };
        Some((index, &self.fields[index]))
    }
}

fn wire_type(kind: Type) -> u32 {
    match kind {
        Type::Double | Type::Fixed64 | Type::Sfixed64 => FIXED_64,
        Type::Float | Type::Fixed32 | Type::Sfixed32 => FIXED_32,
        Type::String | Type::Bytes | Type::Message => SIZED,
        Type::Group => START_GROUP,
        _ => VARINT,
    }
}

#[inline(always)]
pub fn take<'a>(wire_type: u32, rest: &mut &'a [u8]) -> Option<Raw<'a>> {
    let bits = match wire_type {
        VARINT | SIZED => varint(rest)?,
        FIXED_64 => u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?),
        FIXED_32 => u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into(),
        _ => return None,
    };
    Some(Raw { bits, bytes: if wire_type == SIZED { rest.split_off(..usize::try_from(bits).ok()?)? } else { &[] } })
}

pub enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    /// Valid UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Message,
}

impl FieldType {
    #[inline(always)]
    pub fn scalar<'a>(&self, Raw { bits, bytes }: Raw<'a>) -> Scalar<'a> {
        match self.kind {
            Type::Bool => Scalar::Boolean(bits != 0),
            Type::Int32 | Type::Sfixed32 | Type::Enum => Scalar::Integer((bits as i32).into()),
            Type::Int64 | Type::Sfixed64 => Scalar::Integer(bits as i64),
            Type::Uint32 | Type::Fixed32 => Scalar::Integer((bits as u32).into()),
            Type::Uint64 | Type::Fixed64 => Scalar::Unsigned(bits),
            Type::Sint32 => Scalar::Integer(unzigzag((bits as u32).into())),
            Type::Sint64 => Scalar::Integer(unzigzag(bits)),
            Type::Float => Scalar::Float(f32::from_bits(bits as u32)),
            Type::Double => Scalar::Double(f64::from_bits(bits)),
            Type::String => Scalar::Text(bytes),
            Type::Bytes => Scalar::Bytes(bytes),
            Type::Message | Type::Group => Scalar::Message,
        }
    }
}
