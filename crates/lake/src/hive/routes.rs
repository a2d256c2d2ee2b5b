//! Which table each row goes to. A row's *route* is `table` with its fields filled in.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use landfall_api::sink::Input;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::{Selection, Template};

use super::metastore::TableName;

pub const ROUTE: &str = "table";

pub struct Routes(Template);

impl Routes {
    pub fn plan(table: &str, input: &SchemaRef) -> Result<Self> {
        let template = Template::plan(table, input)?;
        template.outline().replace(Template::HOLE, "x").parse::<TableName>().map_err(Error::setup)?;
        Ok(Self(template))
    }

    pub fn is_constant(&self) -> bool {
        self.0.constant().is_some()
    }

    /// Whether each topic is to have tables of its own.
    pub fn names_topic(&self) -> bool {
        self.0.fields().any(|field| field == "_topic")
    }

    /// Fails if two changes to one row could go to different tables.
    pub fn check_stable(&self, input: &Input<'_>) -> Result<()> {
        input.unstable_field(&self.0).map_or(Ok(()), |name| {
            Err(Error::setup(format_args!(
                "`{name}` is not in the primary key, so a change could not find the table that has its row; use \
                 `partitioned_by`, or a sink with `where` for each table"
            )))
        })
    }

    pub fn reads(&self) -> Reads {
        self.0.reads()
    }

    /// As `database.table`, with `*` for each field.
    pub fn wildcard(&self) -> String {
        let name = self.0.wildcard().replace(['`', ' '], "").to_lowercase();
        if name.contains('.') { name } else { format!("default.{name}") }
    }

    /// A constant `table` needs no route.
    pub fn table(&self, route: &str) -> Result<TableName> {
        self.0.constant().unwrap_or(route).parse().map_err(Error::setup)
    }

    /// The rows as they are to be written, with their routes.
    pub fn select(&self, selection: &Selection, rows: &Rows, account: &mut Account) -> Result<Rows> {
        if self.is_constant() {
            return selection.apply(rows, account);
        }
        let (selected, input) = selection.apply_beside(rows, account)?;
        let routes = self.0.render(&input, fill)?;
        let routing = RecordBatch::try_from_iter([(ROUTE, Arc::new(routes.clone()) as ArrayRef)])?;
        Rows { routing: Some(routing), ..selected }.screen(account, |row| {
            let route = Some(routes.value(row)).filter(|route| route.len() > TableName::MAX_CHARS)?;
            route
                .parse::<TableName>()
                .err()
                .map(|_| format!("table: its name may have {} characters", TableName::MAX_CHARS))
        })
    }
}

fn fill(value: Option<&str>, out: &mut String) {
    let characters = value.filter(|value| !value.is_empty()).unwrap_or("null").chars();
    out.extend(
        characters
            .map(|character| if character.is_ascii_alphanumeric() { character.to_ascii_lowercase() } else { '_' }),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_names_no_other_database() {
        let route = |value: &str| {
            let mut route = "db.t_".to_owned();
            fill(Some(value), &mut route);
            route
        };
        for value in ["a.b", "a-b", "a_b", "A\\b", "a`b", "aéb"] {
            assert_eq!(route(value), "db.t_a_b");
        }
    }
}
