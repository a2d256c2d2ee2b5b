//! What must hold, judged by what the servers have rather than by what the workers say.

pub mod days;
mod expected;
pub mod iceberg;
pub mod invariants;
pub mod mirrors;
pub mod outcome;
mod output;
mod stateful;
