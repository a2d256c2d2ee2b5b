//! Avro: with its schema in a file, in the record itself, or behind an id in a registry.

mod columns;
mod container;
mod datum;
#[cfg(test)]
mod datum_tests;
mod file;
mod fingerprint;
mod json;
mod matching;
mod registered;
mod route;
mod sample;
mod schema;
#[cfg(test)]
mod shape_tests;
#[cfg(test)]
pub(super) mod tests;

use std::path::PathBuf;

use landfall_core::error::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::container::container_columns;
use self::file::FileDecoder;
use self::registered::AvroType;
use super::Shape;
use super::registered::{Planned, plan};
use super::time::ValueFormats;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AvroFormat {
    /// The `.avsc` file that every record was written with. Without it, each record names its schema in `[registry]`,
    /// or is a container file.
    schema_file: Option<PathBuf>,
    /// The subject in `[registry]` that the records belong to, usually `{_topic}-value`. Without it, any schema is read.
    subject: Option<String>,
}

impl AvroFormat {
    pub(super) fn plan(&self, times: &ValueFormats, shape: &Shape<'_>) -> Result<Planned> {
        match (&self.schema_file, &self.subject) {
            (Some(_), Some(_)) => Err(Error::setup("format: give either `schema_file` or `subject`")),
            (Some(path), None) => Ok(Planned::Fixed(Box::new(FileDecoder::new(Some(path), times, shape)?))),
            (None, None) if shape.registry.is_none() && shape.schema.is_some() => {
                Ok(Planned::Fixed(Box::new(FileDecoder::new(None, times, shape)?)))
            }
            (None, subject) => plan::<AvroType>(subject.as_deref(), times, shape),
        }
    }
}
