//! What every other crate speaks of: records, positions, errors, time, metrics, and how the TOML is read. No network.

pub mod clock;
pub mod config;
pub mod cpu;
pub mod error;
pub mod memory;
pub mod metrics;
pub mod record;
pub mod sync;
pub mod token;
pub mod varint;
