//! Counts the words of a text field.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use landfall_api::bolt::Bolt;
use landfall_api::changes::inherit_absence;
use landfall_api::fields::{NewField, TextField};
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Account, FieldSource, Reads, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::words::Words;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The text to count.
    field: String,
    /// The name of the new INT field, which is added after the others.
    #[serde(default = "default_into")]
    into: String,
}

fn default_into() -> String {
    "count".to_owned()
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn Bolt>> {
        Ok(Box::new(WordCount {
            text: TextField::find(&self.field, input).at("field")?,
            count: NewField::plan(&self.into, DataType::Int32, input).at("into")?,
        }))
    }
}

struct WordCount {
    text: TextField,
    count: NewField,
}

impl Bolt for WordCount {
    fn schema(&self) -> &SchemaRef {
        &self.count.schema
    }

    fn keeps_fields(&self) -> bool {
        true
    }

    fn inspects(&self) -> Option<Reads> {
        Some(self.text.0.reads())
    }

    fn apply(&self, rows: &Rows, _: &mut Account) -> Result<Rows> {
        let counts = Words::of(&self.text.values(rows)?).counts();
        let counted = self.count.append(rows, Arc::new(counts))?;
        let FieldSource::Column(text) = self.text.0 else { return Ok(counted) };
        Ok(inherit_absence(counted, rows.columns.num_columns(), rows, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_runs_between_javas_spaces() {
        let cases = [
            ("This is my text", 4),
            ("", 0),
            (" \t\r\n", 0),
            ("  two   words ", 2),
            ("a\tb\nc\x0bd\x0ce\rf", 6),
            ("no\u{a0}break\u{2003}here\x1c!", 1),
            ("東京 Zürich", 2),
        ];
        for (text, words) in cases {
            assert_eq!(Words::of(&vec![text].into()).counts().value(0), words, "{text:?}");
        }
    }
}
