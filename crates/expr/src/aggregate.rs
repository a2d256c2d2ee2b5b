//! An item of `compute`, such as `sum(amount) AS total`. What the function does is not known here.

use arrow::datatypes::SchemaRef;
use landfall_core::error::{Error, Result};
use sqlparser::ast::{DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value};

use crate::syntax::{self, Mistake};
use crate::{Expression, bind, coerce};

pub struct AggregateCall {
    pub name: String,
    /// In lower case.
    pub function: String,
    pub argument: Expression,
}

impl AggregateCall {
    pub fn plan(item: &str, input: &SchemaRef) -> Result<Self> {
        syntax::with_item(item, |tree, alias| {
            let refusal = |message: &str| Mistake::new(Error::setup(message), tree);
            let not_a_call = || refusal("expected one function of one value, such as `sum(amount) AS total`");
            let Expr::Function(call) = tree else { return Err(not_a_call()) };
            let FunctionArguments::List(list) = &call.args else { return Err(not_a_call()) };
            if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
                return Err(refusal("DISTINCT would keep every value; use `approx_count_distinct`"));
            } else if call.filter.is_some() || call.over.is_some() || !list.clauses.is_empty() {
                return Err(not_a_call());
            }
            let (function, one) = (call.name.to_string().to_lowercase(), Expr::value(Value::Number("1".into(), false)));
            let argument = match &list.args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] => argument,
                [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if function == "count" => &one,
                _ => return Err(not_a_call()),
            };
            let argument = Expression::new(item, bind::bind(argument, input, coerce::settle)?);
            let name = alias.filter(|name| !name.is_empty());
            Ok(Self {
                name: name.ok_or_else(|| refusal("this field needs a name; add `AS name` after it"))?,
                function,
                argument,
            })
        })
    }
}
