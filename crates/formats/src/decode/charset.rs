//! Bytes to text, in the encoding that the format names.

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;

use super::fault::Fault;

/// An encoding, by any label that browsers know. `None` is UTF-8, which needs no converting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", title = "encoding")]
pub struct Charset(Option<&'static Encoding>);

impl TryFrom<String> for Charset {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(encoding.into()),
            None => Err(format!("`{label}` is not an encoding such as `utf-8`, `windows-1252` or `utf-16le`")),
        }
    }
}

impl From<&'static Encoding> for Charset {
    fn from(encoding: &'static Encoding) -> Self {
        Self(Some(encoding).filter(|&encoding| encoding != UTF_8))
    }
}

impl Charset {
    pub const UTF_8: Self = Self(None);

    /// UTF-8 is borrowed as it is, and the others are converted into `scratch`. `part` says which
    /// part of the record the bytes are.
    pub fn decode<'a>(self, part: &str, bytes: &'a [u8], scratch: &'a mut String) -> Result<&'a str, Fault> {
        let invalid = |name: &str, at: usize| Fault::new(format_args!("the {part} is not valid {name} at byte {at}"));
        let Some(encoding) = self.0 else {
            return simdutf8::compat::from_utf8(bytes).map_err(|error| invalid("UTF-8", error.valid_up_to()));
        };
        let mut decoder = encoding.new_decoder();
        scratch.clear();
        scratch.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or_default());
        match decoder.decode_to_string_without_replacement(bytes, scratch, true) {
            (DecoderResult::InputEmpty, _) => Ok(scratch),
            (DecoderResult::Malformed(bad, after), read) => {
                Err(invalid(encoding.name(), read.saturating_sub(usize::from(bad + after))))
            }
            (DecoderResult::OutputFull, _) => Err(Fault::new(format_args!("the {part} is too long to convert"))),
        }
    }
}
