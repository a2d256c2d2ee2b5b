//! A table's NOT NULL, CHECK and DEFAULT, which only Hive's own `INSERT` enforces.
//!
//! Only what the plan knows can make a dead letter, since a replay must find the same ones. So the sink's `constraints`
//! repeat the table's, and a table with one that they lack is refused.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, SchemaRef};
use landfall_api::changes::check;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Rows};
use landfall_expr::{Expression, Selection};

use super::mapping::Mapping;
use crate::hive::metastore::Constraint;

/// The sink's `constraints`.
pub struct Conditions(Vec<(String, Selection)>);

impl Conditions {
    /// `fields` are those that the sink writes.
    pub fn plan(listed: &[String], fields: &SchemaRef) -> Result<Self> {
        let plan = |sql: &String| {
            let condition = Expression::plan(sql, fields)?;
            if condition.data_type() != &DataType::Boolean {
                return Err(Error::setup(format_args!("`{sql}` is not a condition, as `{sql} IS NOT NULL` would be")));
            }
            Ok((sql.clone(), Selection::of([(String::new(), condition)])?))
        };
        listed.iter().map(plan).collect::<Result<_>>().map(Self).at("constraints")
    }

    /// Rejects the rows for which one is false. NULL passes, as it does a CHECK.
    pub fn screen(&self, mut rows: Rows, account: &mut Account) -> Result<Rows> {
        for (sql, condition) in &self.0 {
            rows = check(rows, &condition.reads(), account, |rows, account| {
                let (verdicts, passed) = condition.apply_beside(&rows, account)?;
                let verdicts = verdicts.columns.column(0).as_boolean();
                let is_broken = |row| verdicts.is_valid(row) && !verdicts.value(row);
                passed.screen(account, |row| is_broken(row).then(|| format!("it breaks the constraint {sql}")))
            })?;
        }
        Ok(rows)
    }

    /// Whether rows that have passed keep the table's constraints.
    pub(super) fn check(&self, constraints: &[Constraint], mapping: &Mapping) -> Result<()> {
        let mut missing = Vec::new();
        for constraint in constraints {
            match constraint {
                Constraint::NotNull { column } => missing.push(format!("`{column}` IS NOT NULL")),
                Constraint::Check { condition } => missing.push(condition.clone()),
                Constraint::Default { column, value } if mapping.is_unfilled(column) && gist(value) != "null" => {
                    return Err(Error::setup(format_args!(
                        "its column `{column}` has a DEFAULT and no field, so it would be null; add {:?} to `fields`",
                        format!("{value} AS `{column}`")
                    )));
                }
                // As in an INSERT, a field that is null stays null.
                Constraint::Default { .. } => {}
            }
        }
        missing.retain(|wanted| !self.0.iter().any(|(sql, _)| gist(sql) == gist(wanted)));
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::setup(format_args!(
            "it has constraints that rows could break. Add {missing:?} to the sink's `constraints`, and such rows \
             become dead letters"
        )))
    }
}

/// SQL without the spaces, backticks and letter case that do not count.
fn gist(sql: &str) -> String {
    let (mut gist, mut quote, mut characters) = (String::new(), None, sql.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => gist.extend([character].into_iter().chain(characters.next())),
            (Some(open), _) => {
                quote = (open != character).then_some(open);
                gist.push(character);
            }
            (None, '\'' | '"') => {
                quote = Some(character);
                gist.push(character);
            }
            (None, _) if character == '`' || character.is_whitespace() => {}
            (None, _) => gist.extend(character.to_lowercase()),
        }
    }
    gist
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_quoted_must_be_spelled_the_same() {
        assert_eq!(gist("`Kind` IN ('A b', 'it\\'S', \"`\") OR X"), "kindin('A b','it\\'S',\"`\")orx");
    }
}
