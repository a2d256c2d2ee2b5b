use std::collections::BTreeMap;

use landfall_core::error::Result;
use proptest::prelude::*;
use prost_reflect::DescriptorPool;
use prost_reflect::prost::{self, Message};
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    MessageOptions, Timestamp,
};

use crate::decode::testing::{Spout, damaged, seeded};

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "prost")]
struct Event {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, repeated, tag = "2")]
    tags: Vec<String>,
    #[prost(btree_map = "sint32, bool", tag = "3")]
    flags: BTreeMap<i32, bool>,
    #[prost(int32, tag = "4")]
    level: i32,
    #[prost(message, optional, tag = "5")]
    at: Option<Timestamp>,
    #[prost(message, optional, tag = "6")]
    count: Option<i32>,
}

/// `test.Event`, and a `test.Node` that holds itself.
fn descriptor_set() -> Vec<u8> {
    let field = |name: &str, number, kind: Type| FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(Label::Optional.into()),
        r#type: Some(kind.into()),
        ..Default::default()
    };
    let named = |field, type_name: &str| FieldDescriptorProto { type_name: Some(type_name.into()), ..field };
    let repeated = |field| FieldDescriptorProto { label: Some(Label::Repeated.into()), ..field };
    let message = |name: &str, field| DescriptorProto { name: Some(name.into()), field, ..Default::default() };

    let mut entry = message("FlagsEntry", vec![field("key", 1, Type::Sint32), field("value", 2, Type::Bool)]);
    entry.options = Some(MessageOptions { map_entry: Some(true), ..Default::default() });
    let mut event = message(
        "Event",
        vec![
            field("id", 1, Type::Uint64),
            repeated(field("tags", 2, Type::String)),
            repeated(named(field("flags", 3, Type::Message), "FlagsEntry")),
            named(field("level", 4, Type::Enum), "Level"),
            named(field("at", 5, Type::Message), ".google.protobuf.Timestamp"),
            named(field("count", 6, Type::Message), ".google.protobuf.Int32Value"),
        ],
    );
    event.nested_type.push(entry);
    let low = EnumValueDescriptorProto { name: Some("LOW".into()), number: Some(0), options: None };
    let node = message("Node", vec![named(field("next", 1, Type::Message), "Node"), field("n", 2, Type::Int32)]);
    let mut pool = DescriptorPool::global();
    let file = FileDescriptorProto {
        name: Some("test.proto".into()),
        package: Some("test".into()),
        syntax: Some("proto3".into()),
        dependency: vec!["google/protobuf/timestamp.proto".into(), "google/protobuf/wrappers.proto".into()],
        message_type: vec![event, node],
        enum_type: vec![EnumDescriptorProto { name: Some("Level".into()), value: vec![low], ..Default::default() }],
        ..Default::default()
    };
    pool.add_file_descriptor_proto(file).unwrap();
    pool.encode_to_vec()
}

fn plan(message: &str, settings: &str) -> Result<Spout> {
    plan_from(&descriptor_set(), message, settings)
}

pub fn plan_from(descriptor_set: &[u8], message: &str, settings: &str) -> Result<Spout> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, descriptor_set).unwrap();
    let path = file.path().display();
    Spout::plan(&format!(
        "format = {{ type = 'protobuf', descriptor_set = '{path}', message = '{message}' }}\n{settings}"
    ))
}

#[test]
fn only_a_field_with_presence_can_be_null() {
    let spout = plan("test.Event", "").unwrap();
    assert_eq!(
        spout.columns(),
        "id decimal(20,0), tags array<string>, flags map<int,boolean>, level string, at timestamp, count int"
    );
    let event = Event { level: 9, at: Some(Timestamp { seconds: -1, nanos: 5 }), count: Some(0), ..Event::default() };
    assert_eq!(
        spout.outcomes([vec![], event.encode_to_vec()]),
        ["0|[]|{}|LOW|∅|∅", "0|[]|{}|9|1969-12-31T23:59:59.000000005|0"]
    );
}

#[test]
fn a_schema_picks_and_types_fields() {
    let spout = plan("test.Event", "schema = 'LEVEL INT, tags ARRAY<INT>'").unwrap();
    let tagged = |tag: &str| Event { tags: vec!["1".into(), tag.into()], ..Event::default() }.encode_to_vec();
    assert_eq!(spout.outcome(tagged("2")), "0|[1, 2]");
    spout.assert_rejects(tagged("x"), "field `tags[1]`: `x` does not fit int");
    spout.assert_rejects([0x12, 0xff, 0xff, 0xff, 0xff, 0x07], "the value is not a `test.Event`");
    assert_eq!(spout.outcome([&[0, 0, 0, 0, 1, 0][..], &tagged("2")].concat()), "0|[1, 2]");
}

#[test]
fn a_message_of_nothing_but_other_fields_is_rejected() {
    let spout = plan("test.Event", "schema = 'id INT'").unwrap();
    spout.assert_rejects([0x48, 1], "the value is not a `test.Event`: it has only other fields, such as number 9");
    assert_eq!(spout.outcomes([&[0x08, 7, 0x48, 1], &[0x20, 1, 0x48, 1]]), ["7", "0"]);
}

/// From protoc 35.1, as is the message below.
const EDITION: &[u8] = include_bytes!("../../../../../tests/data/protobuf/edition.pb");

#[test]
fn the_features_of_an_edition_are_followed() {
    let spout = plan_from(EDITION, "test.Order", "").unwrap();
    let full = b"\x08\x01\x10\x02\x18\x00\x23\x08\x04\x24\x2a\x00\x32\x07\x0a\x01\x61\x12\x02\x08\x06\x3a\x02\x07\x08";
    assert_eq!(spout.outcome(full), "1|2|0|{count: 4}|{count: 0}|{a: {count: 6}}|[7, 8]|");
    assert_eq!(spout.outcome([0x08, 0]), "0|0|∅|∅|∅|{}|[]|");
    spout.assert_rejects([0x10, 2], "the value is not a `test.Order`: it lacks the required field `id`");
}

#[test]
fn an_unknown_edition_is_refused() {
    // The file ends with its edition, as a varint.
    let later = [EDITION.strip_suffix(&[0xe8, 0x07]).unwrap(), &[0xff, 0x07]].concat();
    let error = plan_from(&later, "test.Order", "").err().unwrap().to_string();
    assert!(error.contains("`edition.proto` is not in proto2, proto3, edition 2023 or edition 2024"), "{error}");
}

#[test]
fn bytes_are_not_taken_for_digits() {
    let spout = plan_from(EDITION, "test.Order", "schema = 'raw INT'").unwrap();
    spout.assert_rejects(b"\x08\x01\x42\x0212", "field `raw`: `12` does not fit int: its schema says only");
}

#[test]
fn deep_nesting_is_refused() {
    let wrap = |inner: Vec<u8>, _| {
        let mut outer = vec![0x0a];
        prost::encode_length_delimiter(inner.len(), &mut outer).unwrap();
        [outer, inner].concat()
    };
    let spout = plan("test.Node", "schema = 'next STRUCT<n: INT>'").unwrap();
    assert_eq!(spout.outcome((0..100).fold(Vec::new(), wrap)), "{n: 0}");
    assert!(spout.outcome((0..101).fold(Vec::new(), wrap)).contains("recursion limit"));
    assert_eq!(plan("test.Node", "").unwrap().outcome((0..2).fold(Vec::new(), wrap)), r#"{"next":{"n":0},"n":0}|0"#);
    // Groups of an unknown field, each opened inside the last.
    assert!(spout.outcome([0x7b; 100_000]).contains("recursion limit"));
}

#[test]
fn mistakes_name_their_key() {
    for (message, settings, part) in [
        ("test.Evnt", "", "format.message: the descriptor set has no `test.Evnt`; did you mean `test.Event`?"),
        ("test.Event", "schema = 'tag STRING'", "schema: `test.Event` has no field `tag`; did you mean `tags`?"),
        ("test.Event", "schema = 'tags INT'", "schema: `test.Event.tags` is repeated, which does not fit int"),
    ] {
        let error = plan(message, settings).err().unwrap().to_string();
        assert!(error.contains(part), "{error}");
    }
}

/// An encoded event, and its row.
fn record() -> impl Strategy<Value = (Vec<u8>, String)> {
    let flags = prop::collection::btree_map(any::<i32>(), any::<bool>(), 0..4);
    (any::<u64>(), prop::collection::vec(".*", 0..3), flags, any::<i32>()).prop_map(|(id, tags, flags, count)| {
        let row = format!("{id}|[{}]|{flags:?}|LOW|1970-01-01T00:00:01|{count}", tags.join(", "));
        let at = Some(Timestamp { seconds: 1, nanos: 0 });
        (Event { id, tags, flags, level: 0, at, count: Some(count) }.encode_to_vec(), row)
    })
}

#[test]
fn what_prost_writes_is_read() {
    let spout = plan("test.Event", "").unwrap();
    proptest!(seeded(), |(records in prop::collection::vec(record(), 0..5))| {
        let (messages, rows): (Vec<Vec<u8>>, Vec<String>) = records.into_iter().unzip();
        prop_assert_eq!(spout.outcomes(messages), rows);
    });
}

#[test]
fn records_stand_alone() {
    let spout = plan("test.Event", "").unwrap();
    proptest!(seeded(), |(messages in damaged(record().prop_map(|(message, _)| message)))| {
        spout.assert_independent(&messages);
    });
}
