//! What a sink is planned against.

use arrow::datatypes::{Field, SchemaRef};
use indexmap::IndexMap;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::FieldSource;
use landfall_core::record::changes::{holds_changes, key_name, may_be_mirrored, primary_key};
use landfall_expr::{Expression, Selection, Template};

use crate::changes::Mirror;
use crate::kafka::Subscription;
use crate::limits::Limits;

/// The rows that reach a sink, and its `fields`.
pub struct Input<'a> {
    pub schema: &'a SchemaRef,
    pub fields: Option<&'a [String]>,
    /// What the spout reads, which no sink may write.
    pub subscription: &'a Subscription,
    pub limits: Limits,
}

impl Input<'_> {
    /// Of changes, this is their log, which by default ends with `_op`.
    pub fn selection(&self) -> Result<Selection> {
        let lacks_op = !self.schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case("_op"));
        self.select(if holds_changes(self.schema) && lacks_op { &["*", "_op"] } else { &["*"] })
    }

    /// Instead of the `selection`, for a sink that can update and delete. `None` if the rows are not changes.
    pub fn mirror(&self) -> Result<Option<Mirror>> {
        if !self.is_mirrored() {
            return Ok(None);
        }
        primary_key(self.schema, self.schema).at("input")?;
        let selection = self.values()?;
        Ok(Some(Mirror { key: primary_key(self.schema, selection.schema()).at("fields")?, selection }))
    }

    /// Whether a sink that can update and delete is to do so.
    pub fn is_mirrored(&self) -> bool {
        may_be_mirrored(self.schema)
    }

    /// The fields of a sink that can update and delete, and names its rows apart from those.
    pub fn values(&self) -> Result<Selection> {
        if self.is_mirrored() { self.select(&["*"]) } else { self.selection() }
    }

    /// Plans the SQL that names a sink's row. In a mirror, that must be the same for all changes to one row of the source.
    pub fn row_name(&self, sql: &str) -> Result<Expression> {
        let name = Expression::plan(sql, self.schema)?;
        if !self.is_mirrored() {
            return Ok(name);
        }
        let (key, read) = (primary_key(self.schema, self.schema)?, name.fields());
        for (source, field) in FieldSource::all(self.schema) {
            let is_needed = matches!(source, FieldSource::Column(column) if key.contains(&column));
            let fault = match read.contains(&source) {
                true if !is_stable(source, &field) => {
                    "is not in the primary key, so a change could not find the row that it replaces"
                }
                false if is_needed && !read.contains(&FieldSource::PrimaryKey) => {
                    "is in the primary key, and without it several rows would have one name"
                }
                _ => continue,
            };
            return Err(Error::setup(format_args!("`{}` {fault}", field.name())));
        }
        Ok(name)
    }

    /// In a mirror: a field of `template` that two changes to one row need not agree in.
    pub fn unstable_field<'t>(&self, template: &'t Template) -> Option<&'t str> {
        let can_change =
            |name: &&str| !FieldSource::find(name, self.schema).is_ok_and(|(source, field)| is_stable(source, &field));
        template.fields().find(can_change).filter(|_| self.is_mirrored())
    }

    fn select(&self, default: &[&str]) -> Result<Selection> {
        let default = Vec::from_iter(default.iter().map(|&item| item.to_owned()));
        Selection::plan(self.fields.unwrap_or(&default), self.schema).at("fields")
    }

    /// Plans the table of names and SQL under `key`.
    pub fn expressions(&self, key: &str, table: &IndexMap<String, String>) -> Result<Vec<(String, Expression)>> {
        let plan = |(name, sql): (&String, &String)| {
            Ok((name.clone(), Expression::plan(sql, self.schema).at(format_args!("{key}.{name}"))?))
        };
        table.iter().map(plan).collect()
    }
}

/// Whether all changes to one row of the source agree in the field.
fn is_stable(source: FieldSource, field: &Field) -> bool {
    key_name(field).is_some() || matches!(source, FieldSource::Topic | FieldSource::Type | FieldSource::PrimaryKey)
}
