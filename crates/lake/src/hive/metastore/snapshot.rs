//! Which writes of a transactional table a reader may see at one moment.

use std::ops::RangeInclusive;

use landfall_core::error::Result;
use landfall_net::fields;
use landfall_net::thrift::value::{Reply, Value};
use thrift::protocol::TType;

use super::client::Client;
use super::name::TableName;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub txns: Ids,
    /// Those of one table.
    pub writes: Ids,
}

/// All ids up to the last are committed, but for those listed. The lists ascend.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ids {
    pub last: i64,
    pub open: Vec<i64>,
    pub aborted: Vec<i64>,
}

impl Ids {
    pub fn is_committed(&self, id: i64) -> bool {
        id <= self.last && self.open.binary_search(&id).is_err() && self.aborted.binary_search(&id).is_err()
    }

    pub fn has_commit_in(&self, ids: RangeInclusive<i64>) -> bool {
        (*ids.start()..=self.last.min(*ids.end())).any(|id| self.is_committed(id))
    }

    /// Whether one of these ids is committed, and was not in `earlier`.
    pub fn has_commit_since(&self, earlier: &Self, ids: RangeInclusive<i64>) -> bool {
        let mut undecided = earlier.open.iter().chain(&earlier.aborted).filter(|id| ids.contains(id));
        self.has_commit_in((earlier.last + 1).max(*ids.start())..=*ids.end())
            || undecided.any(|&id| self.is_committed(id))
    }

    /// From the fields of an answer: the last id, those that are not committed, and a bit for each of those if it is aborted.
    fn read(answer: &Value, [last, uncommitted, bits]: [i16; 3]) -> Option<Self> {
        let bits: &[u8] = if let Some(Value::Bytes(bits)) = answer.get(bits) { bits } else { &[] };
        let mut ids = Self { last: answer.int(last)?, ..Self::default() };
        for (index, id) in answer.items(uncommitted).iter().enumerate() {
            let is_aborted = bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
            if is_aborted { &mut ids.aborted } else { &mut ids.open }.push(id.as_int()?);
        }
        ids.open.sort_unstable();
        ids.aborted.sort_unstable();
        Some(ids)
    }

    /// As Hive's `ValidReadTxnList` is spelled.
    fn spelled(&self) -> String {
        let list = |ids: &[i64]| Vec::from_iter(ids.iter().map(i64::to_string)).join(",");
        let first_open = self.open.first().unwrap_or(&i64::MAX);
        format!("{}:{first_open}:{}:{}", self.last, list(&self.open), list(&self.aborted))
    }
}

impl Client {
    pub(super) async fn take_snapshot(&self, table: &TableName) -> Result<Snapshot> {
        let read = |reply: Reply| reply.returned(|txns| Ids::read(txns, [1, 2, 4]));
        let txns = self.call("get_open_txns", fields! {}, read).await?;
        let request = fields! { 1: Value::list(TType::String, [table.to_string()]), 2: txns.spelled() };
        let read = |reply: Reply| reply.returned(|tables| Ids::read(tables.items(1).first()?, [2, 3, 5]));
        Ok(Snapshot { writes: self.call("get_valid_write_ids", fields! { 1: request }, read).await?, txns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_was_open_is_new_once_it_commits() {
        let answer = fields! { 1: 9_i64, 2: Value::list(TType::I64, [3_i64, 5, 7]), 4: Value::Bytes(vec![0b010]) };
        let earlier = Ids::read(&answer, [1, 2, 4]).unwrap();
        assert_eq!(earlier.spelled(), "9:3:3,7:5");
        let later = Ids { last: 11, open: vec![7, 10], aborted: vec![5] };
        assert_eq!(Vec::from_iter((1..14).filter(|&id| later.has_commit_since(&earlier, id..=id))), [3, 11]);
        assert!(!later.has_commit_since(&earlier, 4..=10));
    }
}
