//! SQL expressions and templates.
//!
//! `syntax` parses an expression, `bind` plans it, and `node` runs it over the columns of a batch. A step fails row by
//! row, at no cost to the rest, and what becomes of a row never depends on its neighbours.

mod aggregate;
mod arithmetic;
mod bind;
mod call;
mod cast;
mod changes;
mod coerce;
mod compare;
mod constant;
#[cfg(test)]
mod edge_tests;
mod functions;
mod in_list;
mod literal;
mod logic;
mod node;
mod order;
mod pattern;
mod selection;
mod syntax;
mod template;
pub mod testing;
#[cfg(test)]
mod tests;
mod text;
mod three_valued;
mod time_format;
mod types;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, SchemaRef};
use landfall_core::error::Result;
use landfall_core::record::schema::children;
use landfall_core::record::text::shorten;
use landfall_core::record::{Account, FieldSource, Reads, Rows};

pub use self::aggregate::AggregateCall;
pub use self::order::{Comparison, comparator};
pub use self::pattern::{Replacement, compile as compile_pattern};
pub use self::selection::Selection;
pub use self::template::{Template, names_field};
use crate::node::Node;

pub struct Expression {
    /// On one line, for the reasons of rejects.
    sql: String,
    root: Arc<Node>,
    /// The member of the root that is its value. Those of one `struct.*` share their root.
    member: Option<usize>,
}

impl Expression {
    pub fn plan(sql: &str, input: &SchemaRef) -> Result<Self> {
        Ok(Self::new(sql, syntax::with_expression(sql, |tree| bind::bind(tree, input, coerce::settle))?))
    }

    fn new(sql: &str, root: Node) -> Self {
        Self {
            sql: shorten(&sql.lines().map(str::trim).collect::<Vec<_>>().join(" "), 200),
            root: Arc::new(root),
            member: None,
        }
    }

    pub fn data_type(&self) -> &DataType {
        self.member.map_or(&self.root.data_type, |member| children(&self.root.data_type)[member].data_type())
    }

    /// Those that it names.
    pub fn fields(&self) -> Vec<FieldSource> {
        Node::fields([&*self.root])
    }

    /// Its type in a stateful bolt's fingerprint. Stored state has a `concat` of bytes as a STRING, with the same keys.
    pub fn stored_type(&self) -> &DataType {
        if self.root.joins_bytes { &DataType::Utf8 } else { self.data_type() }
    }
}

/// A BOOLEAN expression that chooses rows.
pub struct Condition(Expression);

impl Condition {
    pub fn plan(sql: &str, input: &SchemaRef) -> Result<Self> {
        let root = syntax::with_expression(sql, |tree| bind::bind(tree, input, coerce::boolean))?;
        changes::check_condition(&root, input)?;
        Ok(Self(Expression::new(sql, root)))
    }

    pub fn reads(&self) -> Reads {
        Node::reads([&*self.0.root])
    }

    /// The rows for which it is true. Those for which it is false or NULL are filtered, or of changes, deleted.
    pub fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        match &rows.changes {
            Some(changes) => changes::filter(self, rows, changes, account),
            None => self.apply_plainly(rows, account),
        }
    }

    /// Takes changes for rows like any other.
    pub fn apply_plainly(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let mut screen = Screen::new(rows, account);
        let mut keep = crate::three_valued::rows_where(screen.evaluate(&self.0)?.as_boolean(), true);
        let mut filtered = !&keep;
        if let Some(passed) = screen.passed() {
            keep = &keep & passed.values();
            filtered = &filtered & passed.values();
        }
        account.filter(filtered.set_indices().map(|row| rows.origin(row)), format_args!("{} is not true", self.0.sql));
        rows.keep(&keep.into())
    }
}

/// Evaluates expressions over the same rows, and rejects a row once, for its first fault.
struct Screen<'a> {
    rows: &'a Rows,
    account: &'a mut Account,
    passed: Option<Vec<bool>>,
    /// The last root and its values, so that a shared one is evaluated once.
    last: Option<(Arc<Node>, ArrayRef)>,
    /// The rows in which a fault only makes the value null.
    spared: Option<BooleanBuffer>,
}

impl<'a> Screen<'a> {
    fn new(rows: &'a Rows, account: &'a mut Account) -> Self {
        Self { rows, account, passed: None, last: None, spared: None }
    }

    /// A value for every row, though that of a rejected row means nothing.
    fn evaluate(&mut self, expression: &Expression) -> Result<ArrayRef> {
        let last = self.last.take().filter(|(root, _)| Arc::ptr_eq(root, &expression.root));
        let values = last.map_or_else(|| self.evaluate_root(expression), |(_, values)| Ok(values))?;
        let Some(member) = expression.member else { return Ok(values) };
        self.last = Some((expression.root.clone(), values.clone()));
        Ok(nullif(values.as_struct().column(member), &is_null(&values)?)?)
    }

    fn evaluate_root(&mut self, expression: &Expression) -> Result<ArrayRef> {
        let sql = &expression.sql;
        let (values, faults) = expression.root.evaluate(self.rows).map_err(|error| error.at(sql))?;
        let mut voided: Option<Vec<bool>> = None;
        for fault in faults {
            if self.spared.as_ref().is_some_and(|spared| spared.value(fault.row)) {
                voided.get_or_insert_with(|| vec![false; values.len()])[fault.row] = true;
            } else {
                self.reject(fault.row, format!("{sql}: {}", fault.cause));
            }
        }
        Ok(match voided {
            Some(voided) => nullif(&values, &voided.into())?,
            None => values,
        })
    }

    fn reject(&mut self, row: usize, reason: String) {
        let passed = self.passed.get_or_insert_with(|| vec![true; self.rows.len()]);
        if std::mem::take(&mut passed[row]) {
            self.account.reject_row(self.rows, row, reason);
        }
    }

    /// `None` if every row passed.
    fn passed(self) -> Option<BooleanArray> {
        self.passed.map(BooleanArray::from)
    }
}
