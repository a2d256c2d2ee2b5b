//! In a replay, keeps a split record to the one part that its letter is about.

use arrow::array::BooleanArray;
use landfall_api::changes::Op;
use landfall_core::error::Result;
use landfall_core::record::{Account, Rows};

use crate::plan::{Plan, Work};

const OTHER_PART: &str = "the letter is about another part";

/// Of the rows that leave `node`, those that the letters are about: a split record's other rows have
/// landed, or have letters of their own. `path` is all the nodes that run, and ends at the sink.
pub fn keep(plan: &Plan, path: &[usize], node: usize, rows: Rows, account: &mut Account) -> Result<Rows> {
    let (node, source) = (&plan.nodes[node], rows.source.clone());
    let wanted = |record: u32| &source.originals[record as usize].parts;
    let is_other = |record: u32, part: u32| {
        part != Rows::WHOLE && wanted(record).get(&node.name).is_some_and(|&wanted| wanted != part)
    };
    let keep_wanted = |rows: Rows, account: &mut Account| {
        let Some(parts) = rows.parts.last() else { return Ok(rows) };
        // The delete of a row's old key has waited for the letter about its new one.
        let is_rekey = |row: usize| rows.changes.as_ref().is_some_and(|changes| changes.op(row) == Op::Rekey);
        let is_wanted = |row: usize| {
            let (record, part) = (rows.origin(row), parts.value(row));
            !is_other(record, part) || (is_rekey(row) && !is_other(record, part + 1))
        };
        account.filter((0..rows.len()).filter(|&row| !is_wanted(row)).map(|row| rows.origin(row)), OTHER_PART);
        rows.keep(&BooleanArray::from(Vec::from_iter((0..rows.len()).map(is_wanted))))
    };
    match (&node.work, path.last()) {
        (Work::Spout, Some(&sink)) => {
            let others = account
                .rejected
                .extract_if(.., |reject| reject.parts.first().is_some_and(|&part| is_other(reject.record, part)));
            let others = Vec::from_iter(others.map(|reject| reject.record));
            account.filter(others, OTHER_PART);
            let (rows, splitters) = (keep_wanted(rows, account)?, plan.splitters(sink));
            rows.screen(account, |row| {
                let is_part = rows.parts.first().is_some_and(|parts| parts.value(row) != Rows::WHOLE);
                let splits = |name: &String| splitters.contains(&name.as_str()) || (is_part && *name == node.name);
                let gone = wanted(rows.origin(row)).keys().find(|name| !splits(name))?;
                Some(format!("the letter is about one part that `{gone}` made, and no such bolt splits the record now"))
            })
        }
        _ if node.splits() => keep_wanted(rows, account),
        _ => Ok(rows),
    }
}
