//! Bytes to and from batches.

pub mod decode;
pub mod encode;
pub mod file;
pub mod infer;
pub mod orc;
pub mod parquet;
pub mod registry;
#[cfg(test)]
mod testing;
