//! One Protobuf message to a record, described by a descriptor set or by a schema in a registry.

mod editions;
mod json;
mod message;
mod registered;
mod route;
mod source;
#[cfg(test)]
mod tests;
mod types;
mod wire;
#[cfg(test)]
mod wire_tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use landfall_core::error::{Error, Locate, Result, suggest};
use landfall_core::record::{Account, RawBatch, Rows};
use prost_reflect::{DescriptorPool, MessageDescriptor};
use schemars::JsonSchema;
use serde::Deserialize;

use self::registered::is_at;
use self::route::MessageReader;
use super::charset::Charset;
use super::fault::Fault;
use super::framing::{Framed, explained};
use super::merge::finished;
use super::registered::language::{RecordType, as_sample};
use super::registered::{Planned, plan};
use super::several::Content;
use super::table::{Table, needs_schema};
use super::time::ValueFormats;
use super::{Decoder, Shape};
use crate::registry::Dialect;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProtobufFormat {
    /// The file that `protoc --include_imports --descriptor_set_out` writes. Without it, each record names its schema in
    /// `[registry]`.
    descriptor_set: Option<PathBuf>,
    /// With `descriptor_set`: the message's name, with its package.
    message: Option<String>,
    /// The subject in `[registry]` that the records belong to, usually `{_topic}-value`. Without it, any schema is read.
    subject: Option<String>,
}

impl ProtobufFormat {
    pub(super) fn plan(&self, times: &ValueFormats, shape: &Shape<'_>) -> Result<Planned> {
        match (&self.descriptor_set, &self.message, &self.subject) {
            (Some(path), Some(name), None) => Ok(Planned::Fixed(Box::new(FileDecoder::new(path, name, times, shape)?))),
            (None, None, subject) => plan::<MessageDescriptor>(subject.as_deref(), times, shape),
            _ => Err(Error::setup("format: give both `descriptor_set` and `message`, or else only `subject`")),
        }
    }
}

fn read_pool(path: &Path) -> Result<DescriptorPool> {
    let bytes = std::fs::read(path).map_err(Error::setup)?;
    DescriptorPool::decode(&*editions::restate(&bytes)?).map_err(|error| {
        Error::setup(format_args!("{error}; make it with `protoc --include_imports --descriptor_set_out=FILE`"))
    })
}

struct FileDecoder {
    table: Table,
    message: MessageDescriptor,
    reader: MessageReader,
    is_trial: bool,
}

impl FileDecoder {
    fn new(path: &Path, name: &str, times: &ValueFormats, shape: &Shape<'_>) -> Result<Self> {
        let pool = read_pool(path).at(path.display()).at("format.descriptor_set")?;
        let message = pool.get_message_by_name(name.trim()).ok_or_else(|| {
            let known = Vec::from_iter(pool.all_messages().filter(|message| !message.is_map_entry()));
            let advice = suggest(name, known.iter().map(MessageDescriptor::full_name));
            Error::setup(format_args!("format.message: the descriptor set has no `{name}`; {advice}"))
        })?;
        let fields = match shape.columns()? {
            Some(listed) => listed.fields().clone(),
            None => finished(&types::columns(&message).map_err(needs_schema)?),
        };
        let table = Table::new(&fields, times, Charset::UTF_8, shape)?;
        let reader = MessageReader::new(&message, &table.values, true).at("schema")?;
        Ok(Self { table, message, reader, is_trial: shape.is_trial })
    }

    /// The message within Confluent's framing, whose id means nothing here.
    fn unframe<'a>(&self, framed: Framed<'a>) -> Result<&'a [u8], Fault> {
        let (indexes, payload) = framed.message_indexes()?;
        let is_own = |counts_entries| is_at(&self.message, &indexes, counts_entries);
        (is_own(true) || is_own(false)).then_some(payload).ok_or_else(|| {
            Fault::new(format_args!(
                "the value is in Confluent's framing, and is message {indexes:?} of its file, which is not `{}`",
                self.message.full_name()
            ))
        })
    }
}

#[async_trait(?Send)]
impl Decoder for FileDecoder {
    fn outside_rules(&self) -> Vec<u8> {
        self.message.parent_pool().encode_to_vec()
    }

    fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    async fn decode(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Rows> {
        self.table.numbered_rows(source, &records, account, |record, value, row| {
            // No bare message starts with 0 or 1, which would be the field number 0.
            match Framed::of(Dialect::Confluent, source, record, value) {
                Some(framed) => self.reader.read(self.unframe(framed)?, row)?,
                None if let Some(json) = self.is_trial.then(|| as_sample(value)).flatten() => {
                    self.message.push_sample(json, row)?;
                }
                None => self.reader.read(value, row).map_err(|fault| Fault::new(explained(fault, source, record)))?,
            }
            Ok(Content::Row)
        })
    }
}
