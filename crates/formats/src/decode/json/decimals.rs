//! Decimals as Kafka Connect and Debezium write them in JSON: the unscaled number's bytes, in Base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::record::text::Number;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decode::column::Column;
use crate::decode::fault::Fault;

// It must be stated, since `"9876"` is sound in both ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalFormat {
    /// The number, such as `"19.99"`.
    #[default]
    Digits,
    /// Its bytes, as Kafka Connect writes them. The column must have the scale of the source's.
    Base64,
}

impl DecimalFormat {
    /// `scale` is the column's.
    #[inline(never)]
    pub fn push(self, text: &str, scale: i8, column: &mut Column) -> Result<(), Fault> {
        if self == Self::Base64 {
            return push_base64(text, scale.into(), column);
        }
        column.push_text(text).map_err(|fault| {
            if text.is_empty() || Number::parse(text).is_some() || BASE64_STANDARD.decode(text).is_err() {
                return fault;
            }
            column
                .misfit(text, "it is not a number; if Kafka Connect wrote it, set `format.decimal_format = \"base64\"`")
        })
    }
}

pub fn push_base64(text: &str, scale: i64, column: &mut Column) -> Result<(), Fault> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| column.misfit(text, "it is not Base64"))?;
    column.push_unscaled(&bytes, scale)
}

/// An object that states its own scale, and so needs no setting.
pub fn push_scaled(object: &str, column: &mut Column) -> Result<(), Fault> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Scaled {
        scale: i32,
        value: String,
    }
    let Scaled { scale, value } = serde_json::from_str(object).map_err(|_| column.misfit(object, ""))?;
    push_base64(&value, scale.into(), column)
}
