//! Chooses, renames and computes fields.

use arrow::datatypes::SchemaRef;
use landfall_api::bolt::Bolt;
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::Selection;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The fields that go on, in order: each a name, `expression AS name`, or `*` for all that came in.
    fields: Vec<String>,
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn Bolt>> {
        Ok(Box::new(Select(Selection::plan(&self.fields, input).at("fields")?)))
    }
}

struct Select(Selection);

impl Bolt for Select {
    fn schema(&self) -> &SchemaRef {
        self.0.schema()
    }

    fn prune(&mut self, _: &Reads) -> Reads {
        self.0.reads()
    }

    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        self.0.apply(rows, account)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run, texts};

    #[test]
    fn rejects_a_row_once_however_many_fields_fail() {
        let toml = "type = 'select'\nfields = ['*', 'CAST(value AS TINYINT) AS small', 'value * 2 AS twice']";
        let (rows, account) = run(toml, &texts(&[Some("x"), Some("4"), Some("400")]));
        assert_eq!(rows, ["1 4 4 8.0"]);
        assert_eq!(account.rejected.iter().map(|reject| reject.record).collect::<Vec<_>>(), [0, 2]);
    }
}
