//! HBase: its client, the sink, the `lookup` bolt, and the counters that an aggregate can start from.

mod cell;
pub mod client;
mod counters;
pub mod lookup;
mod rights;
pub mod sink;

pub use self::counters::HBaseCounters;
