//! The keys of the `json` format.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;

use super::decimals::DecimalFormat;
use super::unlisted::OtherObjects;
use crate::decode::charset::Charset;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JsonFormat {
    /// Of the key and the value: UTF-8, or another label of the WHATWG Encoding Standard, such as `windows-1252`,
    /// `utf-16le` or `shift_jis`. Bytes that are invalid in it make a dead letter.
    pub(in crate::decode) encoding: Charset,
    /// What a string holds in a DECIMAL column, unless the record has a schema that says so.
    pub(in crate::decode) decimal_format: DecimalFormat,
    /// What becomes of an object that has fields, but none that `schema` lists.
    pub(in crate::decode) other_objects: OtherObjects,
    /// Without `schema`, the most fields that one topic gets columns for, nested members included.
    pub(in crate::decode) max_fields: NonZeroU16,
}

impl Default for JsonFormat {
    fn default() -> Self {
        let (encoding, decimal_format, other_objects) = Default::default();
        Self { encoding, decimal_format, other_objects, max_fields: NonZeroU16::new(500).unwrap_or(NonZeroU16::MIN) }
    }
}
