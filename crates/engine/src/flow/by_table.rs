//! Sorts the rows that a batch has for a sink by the table that they go to.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use indexmap::IndexMap;
use landfall_api::sink::{Part, SinkPlan};
use landfall_core::error::Result;
use landfall_core::record::Rows;

use super::Flow;

/// The rows of a batch that go to one table, and the plan that they were prepared by.
pub struct Share {
    pub target: Target,
    pub rows: Rows,
}

#[derive(Clone)]
pub struct Target {
    pub part: Part,
    pub plan: Arc<dyn SinkPlan>,
}

/// Those in `span` of the sink `node`'s `rows`, by table. They are given for each of the flow's variants.
pub fn shares(
    flow: &Flow,
    node: usize,
    rows: &[Rows],
    fixed: &Arc<dyn SinkPlan>,
    span: &Range<i64>,
) -> Result<Vec<Share>> {
    let mut shares = Vec::new();
    for (variant, rows) in flow.variants().iter().zip(rows) {
        let (plan, rows) =
            (variant.as_ref().and_then(|own| own.works[node].sink()).unwrap_or(fixed), rows.within(span));
        let routes = plan.route_column().and_then(|name| rows.routing.as_ref()?.column_by_name(name));
        let mut by_route = IndexMap::<&str, Vec<u32>>::new();
        match routes {
            Some(routes) => (0..).zip(routes.as_string::<i32>()).for_each(|(row, route)| {
                by_route.entry(route.unwrap_or_default()).or_default().push(row);
            }),
            None => by_route.extend((!rows.is_empty()).then(Default::default)),
        }
        let is_alone = by_route.len() == 1;
        for (route, own) in by_route {
            let source = || Part {
                topic: flow.source.partition.topic.clone(),
                record_type: Arc::default(),
                route: route.to_owned(),
            };
            let target =
                Target { part: variant.as_ref().map_or_else(source, |own| own.part(route)), plan: plan.clone() };
            shares.push(Share {
                target,
                rows: if is_alone { rows.clone() } else { rows.take(&UInt32Array::from(own))? },
            });
        }
    }
    Ok(shares)
}
