//! Holds the reading of messages against prost-reflect's, on fields in any order, repeated, unknown and damaged.

use std::collections::BTreeMap;

use fastrand::Rng;
use prost_reflect::prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};

use super::tests::plan_from;
use crate::decode::registered::language::RecordType;
use crate::registry::Registered;

const PROTO_2: &str = "message All {
    optional int32 a = 1; optional sint32 b = 2; optional uint64 c = 3; optional string d = 4; optional Level e = 5;
    repeated sfixed32 f = 6; optional Part g = 7; repeated Part h = 8; map<sint64, Level> i = 9;
    optional group J = 10 { optional bool x = 1; optional Part y = 2; } repeated group K = 300 { repeated string z = 1; }
    oneof choice { Part l = 20; fixed32 m = 21; } }
    message Part { optional fixed64 n = 1; repeated Level o = 3; } enum Level { HIGH = 2; LOW = 1; }";
const PROTO_3: &str = "syntax = 'proto3'; message All {
    int64 a = 1; uint32 b = 2; bool c = 3; string d = 4; optional sfixed64 e = 5; repeated int32 f = 6; Part g = 7;
    map<string, Part> h = 8; map<bool, string> i = 9; map<uint64, int32> j = 11; repeated string k = 12;
    oneof choice { Part l = 20; string m = 21; } }
    message Part { sint64 n = 1; repeated bool o = 3; Level p = 4; } enum Level { LOW = 0; HIGH = 1; }";

fn write_message(random: &mut Rng, message: &MessageDescriptor, out: &mut Vec<u8>) {
    let fields = Vec::from_iter(message.fields());
    for _ in 0..random.usize(..2 * fields.len()) {
        let field = &fields[random.usize(..fields.len())];
        let number = if random.u8(..12) == 0 { 99 } else { field.number() };
        let (mut wire_type, mut value) = (field.kind().wire_type(), Vec::new());
        write_value(random, &field.kind(), &mut value);
        if field.is_list() && wire_type != WireType::LengthDelimited && random.bool() {
            wire_type = WireType::LengthDelimited;
            (0..random.u8(..3)).for_each(|_| write_value(random, &field.kind(), &mut value));
        }
        encode_key(number, if field.is_group() { WireType::StartGroup } else { wire_type }, out);
        if wire_type == WireType::LengthDelimited && !field.is_group() {
            encode_varint(value.len() as u64, out);
        }
        out.extend(value);
        if field.is_group() {
            encode_key(number, WireType::EndGroup, out);
        }
    }
}

/// Without its length.
fn write_value(random: &mut Rng, kind: &Kind, out: &mut Vec<u8>) {
    let bits = [0, random.u64(..4), random.u64(..) >> random.u32(..64), 1 << 32][random.usize(..4)];
    match (kind, kind.wire_type()) {
        (Kind::Message(inner), _) => write_message(random, inner, out),
        (Kind::String, _) => out.extend(["", "a", "b", "Zürich"][random.usize(..4)].bytes()),
        (_, WireType::ThirtyTwoBit) => out.extend((bits as u32).to_le_bytes()),
        (_, WireType::SixtyFourBit) => out.extend(bits.to_le_bytes()),
        _ => encode_varint(bits, out),
    }
}

/// The name and the cell of each field.
fn cells(message: &DynamicMessage) -> Vec<(String, String)> {
    let cell = |field| match message.has_field(&field) || !field.supports_presence() {
        true => (field.name().to_owned(), spell(&field.kind(), &message.get_field(&field))),
        false => (field.name().to_owned(), "∅".to_owned()),
    };
    message.descriptor().fields().map(cell).collect()
}

fn spell(kind: &Kind, value: &Value) -> String {
    let braces = |pairs: Vec<(String, String)>| {
        format!("{{{}}}", Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}: {value}"))).join(", "))
    };
    match (value, kind) {
        (Value::List(items), _) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| spell(kind, item))).join(", "))
        }
        (Value::Map(entries), Kind::Message(entry)) => {
            let of_values = entry.map_entry_value_field().kind();
            let pair = |(key, value): (&MapKey, _)| (spell(kind, &key.clone().into()), spell(&of_values, value));
            braces(BTreeMap::from_iter(entries).into_iter().map(pair).collect())
        }
        (Value::Message(message), _) => braces(cells(message)),
        (&Value::EnumNumber(number), Kind::Enum(names)) if let Some(known) = names.get_value(number) => {
            known.name().to_owned()
        }
        (Value::String(text), _) => text.clone(),
        (Value::Bool(value), _) => value.to_string(),
        (Value::I32(number) | Value::EnumNumber(number), _) => number.to_string(),
        (Value::I64(number), _) => number.to_string(),
        (Value::U32(number), _) => number.to_string(),
        (Value::U64(number), _) => number.to_string(),
        _ => unreachable!("the schemas have no {value:?}"),
    }
}

fn check(text: &str, batches: u64) {
    let (references, ids) = Default::default();
    let registered = Registered { format: None, text: text.to_owned(), references, ids, subject: None };
    let all = MessageDescriptor::parse(&registered).unwrap().remove(0);
    let spout = plan_from(&all.parent_pool().encode_to_vec(), "All", "").unwrap();
    let (mut random, mut counts) = (Rng::with_seed(1), [0; 2]);
    for _ in 0..batches {
        let values = Vec::from_iter((0..100).map(|_| {
            let mut value = Vec::new();
            write_message(&mut random, &all, &mut value);
            // The first byte stays, or the value might pass for a framed one.
            match (random.u8(..4), random.usize(1..value.len().max(2))) {
                (0, at) if at < value.len() => value[at] ^= 1 << random.u8(..8),
                (1, at) => value.truncate(at),
                _ => {}
            }
            value
        }));
        for (value, outcome) in values.iter().zip(spout.outcomes(&values)) {
            let expected = match DynamicMessage::decode(all.clone(), &value[..]) {
                // prost-reflect takes a map in any wire type.
                _ if outcome.contains("a field has the wire type of another") => continue,
                Err(error) => format!("rejected: the value is not a `All`: {error}"),
                Ok(tree) if tree.fields().next().is_none() && tree.unknown_fields().next().is_some() => {
                    "rejected: the value is not a `All`: it has only other fields".to_owned()
                }
                Ok(tree) => Vec::from_iter(cells(&tree).into_iter().map(|(_, cell)| cell)).join("|"),
            };
            let is_rejected = expected.starts_with("rejected");
            assert!(
                outcome == expected || is_rejected && outcome.starts_with(&expected),
                "{value:x?}\n{outcome}\n{expected}"
            );
            counts[usize::from(is_rejected)] += 1;
        }
    }
    assert!(counts[0] > 50 * batches && counts[1] > 10 * batches && counts[0] + counts[1] > 99 * batches, "{counts:?}");
}

#[test]
fn messages_are_read_as_prost_reflect_reads_them() {
    [PROTO_2, PROTO_3].into_iter().for_each(|text| check(text, 20));
}

#[test]
#[ignore = "it takes long"]
fn many_more_are() {
    [PROTO_2, PROTO_3].into_iter().for_each(|text| check(text, 1000));
}
