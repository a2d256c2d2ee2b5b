//! A list of named expressions: the columns of new rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use landfall_core::error::{Error, Result};
use landfall_core::record::changes::{as_key, key_name};
use landfall_core::record::schema::children;
use landfall_core::record::{Account, FieldSource, Reads, Rows};
use sqlparser::ast::{AccessExpr, Expr};

use crate::node::{Node, Step};
use crate::syntax::{self, Mistake};
use crate::{Expression, Screen, bind, changes, coerce};

pub struct Selection {
    expressions: Vec<Expression>,
    schema: SchemaRef,
}

impl Selection {
    /// Each item is `expression AS name`, a field, a member of one, `*` for all columns, or `struct.*` for all members.
    pub fn plan(items: &[String], input: &SchemaRef) -> Result<Self> {
        let mut columns = Vec::new();
        for item in items {
            if item.trim() == "*" {
                columns.extend(all_columns(input));
            } else if let Some(parent) =
                item.trim_end().strip_suffix('*').and_then(|it| it.trim_end().strip_suffix('.'))
            {
                columns.extend(all_members(parent, input)?);
            } else {
                columns.push(column(item, input)?);
            }
        }
        Self::new(columns, str::to_lowercase)
    }

    /// With names that are kept exactly.
    pub fn of(columns: impl IntoIterator<Item = (String, Expression)>) -> Result<Self> {
        Self::new(columns.into_iter().map(|(name, expression)| named(&name, expression)).collect(), str::to_owned)
    }

    pub fn into_columns(self) -> Vec<(String, Expression)> {
        self.schema.fields().iter().map(|field| field.name().clone()).zip(self.expressions).collect()
    }

    /// Two names are the same if their `identity` is.
    fn new(columns: Vec<(FieldRef, Expression)>, identity: fn(&str) -> String) -> Result<Self> {
        let (fields, expressions): (Vec<FieldRef>, Vec<Expression>) = columns.into_iter().unzip();
        let mut seen = HashSet::new();
        if fields.is_empty() {
            return Err(Error::setup("name at least one field"));
        } else if let Some(again) = fields.iter().find(|field| !seen.insert(identity(field.name()))) {
            return Err(Error::setup(format_args!("two fields are named `{}`; rename or remove one", again.name())));
        }
        Ok(Self { expressions, schema: Arc::new(Schema::new(fields)) })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn reads(&self) -> Reads {
        Node::reads(self.expressions.iter().map(|expression| &*expression.root))
    }

    /// Rejects the rows for which any expression fails.
    pub fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        Ok(self.evaluate(rows, account)?.0)
    }

    /// As `apply`, and also gives the rows that passed as they came in.
    pub fn apply_beside(&self, rows: &Rows, account: &mut Account) -> Result<(Rows, Rows)> {
        let (selected, passed) = self.evaluate(rows, account)?;
        Ok((selected, passed.map_or_else(|| Ok(rows.clone()), |passed| rows.keep(&passed))?))
    }

    /// Also says which rows passed, unless all did.
    fn evaluate(&self, rows: &Rows, account: &mut Account) -> Result<(Rows, Option<BooleanArray>)> {
        let mut screen = Screen::new(rows, account);
        let selected = if let Some(changes) = &rows.changes {
            changes::select(&self.expressions, &self.schema, changes, &mut screen)?
        } else {
            let columns = self.expressions.iter().map(|expression| screen.evaluate(expression));
            rows.with_columns(self.schema.clone(), columns.collect::<Result<_>>()?)?
        };
        Ok(match screen.passed() {
            Some(passed) => (selected.keep(&passed)?, Some(passed)),
            None => (selected, None),
        })
    }
}

fn all_columns(input: &Schema) -> impl Iterator<Item = (FieldRef, Expression)> {
    input.fields().iter().enumerate().map(|(index, field)| {
        let root = Node::new(field.data_type().clone(), Step::Field(FieldSource::Column(index)));
        (field.clone(), Expression::new(field.name(), root))
    })
}

fn all_members(parent: &str, input: &Schema) -> Result<Vec<(FieldRef, Expression)>> {
    let of_struct = |node: Node| match node.data_type {
        DataType::Struct(_) => Ok(node),
        _ => Err(coerce::mismatch("a STRUCT before `.*`", &node)),
    };
    let Expression { sql, root, .. } =
        Expression::new(parent, syntax::with_expression(parent, |tree| bind::bind(tree, input, of_struct))?);
    let members = children(&root.data_type).iter().enumerate().map(|(index, field)| {
        (field.clone(), Expression { sql: sql.clone(), root: root.clone(), member: Some(index) })
    });
    Ok(members.collect())
}

fn column(item: &str, input: &Schema) -> Result<(FieldRef, Expression)> {
    syntax::with_item(item, |tree, alias| {
        let expression = Expression::new(item, bind::bind(tree, input, coerce::settle)?);
        let at_item = |error| Mistake::new(error, tree);
        if let (Expr::Identifier(name), None) = (tree, &alias) {
            return Ok((FieldSource::find(&syntax::name(name), input).map_err(at_item)?.1, expression));
        }
        let name = alias.or_else(|| member_name(tree)).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| at_item(Error::setup("this field needs a name; add `AS name` after it")))?;
        let key = match expression.root.step() {
            Step::Field(FieldSource::Column(column)) => key_name(input.field(*column)),
            _ => None,
        };
        let (field, expression) = named(&name, expression);
        Ok((key.map_or_else(|| field.clone(), |key| as_key((*field).clone(), key).into()), expression))
    })
}

/// `a.b` is named `b`, as in Hive.
fn member_name(tree: &Expr) -> Option<String> {
    match tree {
        Expr::CompoundIdentifier(path) => path.last().map(syntax::name),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(Expr::Identifier(member)) => Some(syntax::name(member)),
            _ => None,
        },
        _ => None,
    }
}

fn named(name: &str, expression: Expression) -> (FieldRef, Expression) {
    (Arc::new(Field::new(name, expression.data_type().clone(), true)), expression)
}
