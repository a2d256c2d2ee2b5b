//! Bytes to and from batches.

mod block;
pub mod decode;
pub mod encode;
pub mod file;
pub mod infer;
pub mod orc;
pub mod parquet;
pub mod registry;
mod runs;
#[cfg(test)]
mod testing;
