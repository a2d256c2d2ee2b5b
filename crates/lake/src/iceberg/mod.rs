//! The sink for Iceberg tables.
//!
//! `spec` is the table format, and `data` its Parquet files. A `catalog` points to a table's current version, and moves
//! that pointer by compare-and-set. `table` builds commits on that: the positions are a property that changes with the
//! snapshot. `upkeep` keeps a table small and quick, and `mirror` finds the rows that changes replace.

mod blueprint;
mod catalog;
mod config;
mod data;
mod files;
mod group_commit;
mod lakehouse;
mod mirror;
mod row_count;
mod sink;
mod spec;
mod table;
mod target;
mod upkeep;
mod writer;

pub use self::catalog::{RestConfig, connect};
pub use self::config::Config;
pub use self::lakehouse::Lakehouse;
