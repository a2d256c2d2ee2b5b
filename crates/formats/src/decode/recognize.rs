//! The settings for a sample of binary records, as far as their framing tells them.

use landfall_core::error::{Error, Result};

use super::avro::container_columns;
use super::column_list::spell_column;
use super::framing::{Framed, Framing, framed_json};
use crate::registry::Dialect;

/// To paste under `[spout]`. `None` for what is not framed, and for JSON.
pub fn settings_for(values: &[&[u8]]) -> Option<Result<String>> {
    let first = values.first().filter(|first| framed_json(first).is_none())?;
    let with_registry = |format: &str, subject: &str, registry: &str| {
        Ok(format!(
            "format = {{ type = \"{format}\", subject = \"{subject}\" }}\n\
             # The columns come from the registry. Add a [registry] section with its `url`{registry}.\n"
        ))
    };
    Some(match Framing::of(first)? {
        Framing::Container => container_columns(first)?.map_err(Error::setup).map(|fields| {
            let columns = fields.iter().map(|field| format!("    {}", spell_column(field)));
            format!("format = \"avro\"\nschema = '''\n{}\n'''\n", Vec::from_iter(columns).join(",\n"))
        }),
        Framing::Registry(Dialect::Confluent) => {
            let mut framed = values.iter().filter_map(|value| Framed::prefixed(Dialect::Confluent, value));
            with_registry(if framed.all(is_protobuf) { "protobuf" } else { "avro" }, "{_topic}-value", "")
        }
        Framing::Registry(Dialect::Cloudera) => with_registry("avro", "{_topic}", ", and `dialect = \"cloudera\"`"),
        single @ Framing::SingleObject => Err(Error::setup(format_args!("the sample is in {}", single.advice()))),
    })
}

/// Avro seldom passes for indexes and a message with fields.
fn is_protobuf(framed: Framed<'_>) -> bool {
    let is_message = |message: &[u8]| !message.is_empty() && <() as prost::Message>::decode(message).is_ok();
    framed.message_indexes().is_ok_and(|(_, message)| is_message(message))
}
