//! Starts a key's totals from the counters of an earlier program, when the key first comes.
//!
//! Until the key is in the committed state, no result of it can have reached any sink. So the counters
//! are still those of the earlier program, even if this pipeline writes to the same table.

use landfall_api::counters::Counter;
use landfall_core::error::{Locate, Result};

use crate::definition::StartFrom;
use crate::shard::Shard;

/// Before the shard merges `message`.
pub async fn seed(start: &StartFrom, shard: &mut Shard, message: &[u8], now: i64) -> Result<()> {
    let (keys, rows) = shard.new_keys(message)?;
    for Counter { row, name, value } in
        start.counters.read(&start.table, rows.columns.column(0)).await.at("start_from")?
    {
        shard.seed(keys[rows.origin(row) as usize], start.measures[name], value, now);
    }
    Ok(())
}
