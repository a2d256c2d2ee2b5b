//! Functions that choose among their arguments.

use arrow::compute::kernels::zip::zip;
use arrow::compute::nullif;
use landfall_core::error::Result;

use super::{Function, function};
use crate::cast::cast;
use crate::coerce::{self, boolean, scalar, settle};
use crate::compare::{canonical, sought_among};
use crate::logic::{is_not_null, not_if};
use crate::node::{Node, Step};
use crate::order::Comparison;
use crate::types;

pub const FUNCTIONS: &[Function] = &[
    function(&["if"], &[boolean, Ok, Ok], |mut args| {
        let results = args.split_off(1);
        case(None, args, results)
    }),
    function(&["coalesce", "nvl", "ifnull"], &[Ok], |args| {
        let choices = coerce::unify(args)?;
        Ok(Node::new(choices[0].data_type.clone(), Step::Coalesce(choices)))
    })
    .variadic(),
    function(&["nullif"], &[scalar, scalar], null_if),
    function(&["isnull"], &[settle], |args| not_if(true, is_not_null(args)?)),
    function(&["isnotnull"], &[settle], is_not_null),
    function(&["greatest"], &[scalar, scalar], |args| extreme(args, Comparison::Greater)).variadic(),
    function(&["least"], &[scalar, scalar], |args| extreme(args, Comparison::Less)).variadic(),
    function(&["try"], &[Ok], |mut args| Ok(Node::new(args[0].data_type.clone(), Step::Try(args.remove(0).into())))),
];

/// `results` has one for each of `whens`, and then the one for ELSE.
pub fn case(subject: Option<Node>, whens: Vec<Node>, results: Vec<Node>) -> Result<Node> {
    let mut results = coerce::unify(results)?;
    let otherwise = Box::new(results.remove(whens.len()));
    let arms = whens.into_iter().zip(results).collect();
    Ok(Node::new(otherwise.data_type.clone(), Step::Case { subject: subject.map(Box::new), arms, otherwise }))
}

fn null_if(mut args: Vec<Node>) -> Result<Node> {
    let value = settle(args.remove(0))?;
    let returns = value.data_type.clone();
    Node::call_with_nulls(vec![value, sought_among(args.remove(0), &returns)?], returns, |call| {
        let values = call.args[0].spread(call.rows())?;
        Ok(nullif(&values, &Comparison::Equal.apply(&canonical(&values), &call.args[1])?)?)
    })
}

/// The argument that `beats` all others, or NULL if any is.
fn extreme(args: Vec<Node>, beats: Comparison) -> Result<Node> {
    let returns = types::compared_as(args.iter().map(|arg| &arg.data_type))?;
    let args = args.into_iter().map(|arg| cast(arg, &returns)).collect::<Result<_>>()?;
    Node::call(args, returns, move |call| {
        let mut best = call.args[0].spread(call.rows())?;
        for next in &call.args[1..] {
            best = zip(&beats.apply(next, &best)?, next, &best)?;
        }
        call.only_wanted(&best)
    })
}
