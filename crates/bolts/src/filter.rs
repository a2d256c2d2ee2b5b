//! Keeps the rows for which a condition is true.

use arrow::datatypes::SchemaRef;
use landfall_api::bolt::Bolt;
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::Condition;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// A BOOLEAN in SQL. Rows for which it is false or NULL are dropped.
    #[serde(rename = "where")]
    condition: String,
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn Bolt>> {
        Ok(Box::new(Filter { condition: Condition::plan(&self.condition, input).at("where")?, schema: input.clone() }))
    }
}

struct Filter {
    condition: Condition,
    schema: SchemaRef,
}

impl Bolt for Filter {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn keeps_fields(&self) -> bool {
        true
    }

    fn prune(&mut self, read_after: &Reads) -> Reads {
        let mut reads = self.condition.reads();
        reads.add(read_after);
        reads
    }

    fn inspects(&self) -> Option<Reads> {
        Some(self.condition.reads())
    }

    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        self.condition.apply(rows, account)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run, texts};

    #[test]
    fn filters_false_and_null_but_rejects_a_fault() {
        let rows = texts(&[Some("7"), Some("1"), None, Some("x")]);
        let (rows, account) = run("type = 'filter'\nwhere = 'CAST(value AS INT) > 5'", &rows);
        assert_eq!(rows, ["0 7"]);
        assert_eq!(account.filtered, [1, 2]);
        assert_eq!(account.rejected[0].reason, r#"CAST(value AS INT) > 5: "x" is not a valid INT"#);
    }
}
