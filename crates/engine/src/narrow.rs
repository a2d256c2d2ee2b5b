//! In a replay, keeps a split record to the one part that its letter is about.

use arrow::array::BooleanArray;
use landfall_core::error::Result;
use landfall_core::record::{Account, Rows};

use crate::plan::{Plan, Work};

/// Of the rows that leave `node`, those that the letters are about: a split record's other rows have
/// landed, or have letters of their own. `path` is all the nodes that run, and ends at the sink.
pub fn to_parts(plan: &Plan, path: &[usize], node: usize, rows: Rows, account: &mut Account) -> Result<Rows> {
    let wanted = |row: usize| &rows.source.originals[rows.origin(row) as usize].parts;
    match (&plan.nodes[node], path.last(), rows.parts.last()) {
        (spout, Some(&sink), _) if matches!(spout.work, Work::Spout) => {
            let splitters = plan.splitters(sink);
            rows.screen(account, |row| {
                let gone = wanted(row).keys().find(|bolt| !splitters.contains(&bolt.as_str()))?;
                Some(format!("the letter is about one part that `{gone}` made, and no such bolt splits the record now"))
            })
        }
        (bolt, _, Some(parts)) if bolt.splits() => {
            let is_wanted = |row: usize| wanted(row).get(&bolt.name).is_none_or(|&part| part == parts.value(row));
            let others = (0..rows.len()).filter(|&row| !is_wanted(row));
            account.filter(others.map(|row| rows.origin(row)), "the letter is about another part");
            rows.keep(&BooleanArray::from(Vec::from_iter((0..rows.len()).map(is_wanted))))
        }
        _ => Ok(rows),
    }
}
