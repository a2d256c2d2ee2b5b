//! Restates the files of a descriptor set that have an `edition` in proto2, since prost-reflect panics on them.
//!
//! Two of an edition's features bear on reading: whether a field has presence, and whether a message is framed as a
//! group. Only a file or a field can set them. prost-types does not know them, so they are read here a second time.

use std::borrow::Cow;

use landfall_core::error::{Error, Result};
use prost_reflect::prost::{self, Message};
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorSet};
use prost_reflect::{FieldDescriptor, Syntax};

/// 2023 and 2024. A later one may have other defaults.
const EDITIONS: [i32; 2] = [1000, 1001];
const IMPLICIT: i32 = 2;
const LEGACY_REQUIRED: i32 = 3;
const DELIMITED: i32 = 2;

#[derive(Message)]
#[prost(prost_path = "prost")]
struct Set {
    #[prost(message, repeated, tag = "1")]
    files: Vec<File>,
}

#[derive(Message)]
#[prost(prost_path = "prost")]
struct File {
    #[prost(message, repeated, tag = "4")]
    messages: Vec<MessageType>,
    #[prost(message, optional, tag = "8")]
    options: Option<FileOptions>,
    #[prost(int32, tag = "14")]
    edition: i32,
}

#[derive(Message)]
#[prost(prost_path = "prost")]
struct FileOptions {
    #[prost(message, optional, tag = "50")]
    features: Option<Features>,
}

#[derive(Message)]
#[prost(prost_path = "prost")]
struct MessageType {
    #[prost(message, repeated, tag = "2")]
    fields: Vec<Field>,
    #[prost(message, repeated, tag = "3")]
    nested: Vec<MessageType>,
}

#[derive(Message)]
#[prost(prost_path = "prost")]
struct Field {
    #[prost(message, optional, tag = "8")]
    options: Option<FieldOptions>,
}

#[derive(Message)]
#[prost(prost_path = "prost")]
struct FieldOptions {
    #[prost(message, optional, tag = "21")]
    features: Option<Features>,
}

#[derive(Clone, Copy, Message)]
#[prost(prost_path = "prost")]
struct Features {
    #[prost(int32, optional, tag = "1")]
    presence: Option<i32>,
    #[prost(int32, optional, tag = "5")]
    encoding: Option<i32>,
}

/// A set that needs no change, or cannot be read, stays as it is.
pub fn restate(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let (Ok(mut set), Ok(featured)) = (FileDescriptorSet::decode(bytes), Set::decode(bytes)) else {
        return Ok(bytes.into());
    };
    let mut is_changed = false;
    for (file, featured) in set.file.iter_mut().zip(featured.files) {
        match file.syntax.as_deref() {
            None | Some("proto2" | "proto3") => continue,
            Some("") => {}
            Some("editions") if EDITIONS.contains(&featured.edition) => {
                let features = featured.options.and_then(|options| options.features).unwrap_or_default();
                restate_messages(&mut file.message_type, &featured.messages, features);
            }
            Some(_) => {
                return Err(Error::setup(format_args!(
                    "`{}` is not in proto2, proto3, edition 2023 or edition 2024; compile it as one of these",
                    file.name()
                )));
            }
        }
        (file.syntax, is_changed) = (None, true);
    }
    Ok(if is_changed { set.encode_to_vec().into() } else { bytes.into() })
}

fn restate_messages(messages: &mut [DescriptorProto], featured: &[MessageType], of_file: Features) {
    let is_entry = |message: &DescriptorProto| message.options.as_ref().is_some_and(|options| options.map_entry());
    // A map is framed in the same way whatever its file says.
    for (message, featured) in messages.iter_mut().zip(featured).filter(|(message, _)| !is_entry(message)) {
        let entries = message.nested_type.iter().filter(|nested| is_entry(nested));
        let entries = Vec::from_iter(entries.map(|entry| format!(".{}.{}", message.name(), entry.name())));
        for (field, featured) in message.field.iter_mut().zip(&featured.fields) {
            let own = featured.options.as_ref().and_then(|options| options.features).unwrap_or_default();
            let is_message = field.r#type() == Type::Message;
            let is_map = entries.iter().any(|entry| field.type_name().ends_with(entry));
            if is_message && !is_map && own.encoding.or(of_file.encoding) == Some(DELIMITED) {
                field.set_type(Type::Group);
            }
            match own.presence.or(of_file.presence) {
                Some(LEGACY_REQUIRED) => field.set_label(Label::Required),
                // proto2 has no word for it, and no use for this flag, which `has_presence` reads.
                Some(IMPLICIT) if !is_message && field.oneof_index.is_none() => field.proto3_optional = Some(false),
                _ => {}
            }
        }
        restate_messages(&mut message.nested_type, &featured.nested, of_file);
    }
}

/// Whether a field that is not set can be told from a zero or an empty one.
pub fn has_presence(field: &FieldDescriptor) -> bool {
    let is_marked = field.field_descriptor_proto().proto3_optional == Some(false);
    field.supports_presence() && !(is_marked && field.parent_file().syntax() == Syntax::Proto2)
}
