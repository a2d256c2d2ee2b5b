//! Files in a folder, exactly once through a ledger.
//!
//! Every file is created in a hidden staging folder, and gets its final name only after the ledger
//! lists it. With `sync` that is while it is still empty; without, when it is whole. It stays listed
//! until Hive knows its partition, and `_SUCCESS` waits until a folder has no listed file.
//!
//! A row goes from `layout`, which picks its folder, through `writer` and `rotation` into the open files.

mod completion;
mod config;
mod dead_letters;
mod destination;
mod forsaken;
mod hive_partitions;
mod hive_table;
mod key_values;
mod layout;
mod ledger;
mod root;
mod rotation;
mod row_count;
mod settings;
mod sink;
mod success;
mod table_plan;
#[cfg(test)]
mod tests;
mod watermark;
mod writer;

pub use self::config::{Config, DeadLetterConfig, InBucket, OnDisk};
pub use self::sink::FolderClients;
