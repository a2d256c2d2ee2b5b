//! Tells an object of another shape from one whose listed fields are null.

use arrow::datatypes::DataType;
use landfall_core::record::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scan::{Scanner, Token};
use crate::decode::column::Column;
use crate::decode::fault::Fault;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OtherObjects {
    /// It is rejected.
    #[default]
    Reject,
    /// It is a row of nulls.
    Null,
}

impl OtherObjects {
    /// `object` has just been read into `row`. It is scanned again only if that gave nothing but nulls.
    #[inline]
    pub fn check(self, object: &str, row: &Column) -> Result<(), Fault> {
        if row.ends_with_nulls() && self == Self::Reject { require_listed(object, row) } else { Ok(()) }
    }
}

#[cold]
fn require_listed(object: &str, row: &Column) -> Result<(), Fault> {
    let mut others = Vec::new();
    if is_listed(&mut Scanner::new(object), row, "", &mut others)? {
        return Ok(());
    }
    Err(Fault::new(format_args!(
        "the object has no field that `schema` lists, but `{}`; list its fields, or set `format.other_objects = \"null\"`",
        excerpt(&others.join(", "))
    )))
}

/// Whether the next value is anything but an object of only others, at any depth. Adds the paths of the first few others.
fn is_listed(json: &mut Scanner<'_>, column: &Column, path: &str, others: &mut Vec<String>) -> Result<bool, Fault> {
    let mut scratch = String::new();
    match (json.token()?, column.data_type()) {
        (Token::Object, DataType::Struct(_)) if json.peek() != Some(b'}') => {}
        (Token::Text(quoted), DataType::Struct(_)) if quoted.text(&mut scratch).trim_start().starts_with('{') => {
            return is_listed(&mut Scanner::new(quoted.text(&mut scratch)), column, path, others);
        }
        _ => return Ok(true),
    }
    while let Some(key) = json.next_key()? {
        let key = key.text(&mut scratch);
        match column.find(key).map(|index| &column.children()[index]) {
            Some(member) if is_listed(json, member, &format!("{path}{key}."), others)? => return Ok(true),
            Some(_) => {}
            None => {
                others.extend((others.len() < 20).then(|| format!("{path}{key}")));
                json.skip_value()?;
            }
        }
    }
    Ok(false)
}
