//! Hive's transactional tables: for each commit a delta in every partition that got rows, all in the
//! transaction that stores the positions.

mod buckets;
mod compaction;
mod config;
mod deltas;
mod folders;
mod format;
mod hidden_file;
mod mirror;
mod partitions;
mod placing;
mod row_count;
mod sink;
mod stored_value;
mod table;
mod transactions;
mod txn;
mod value;
mod warehouse;
mod writer;

pub use self::config::Config;
