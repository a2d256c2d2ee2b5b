//! Dead letters: making them of rejects, and reading them back for a replay.

pub mod copy;
pub mod rejects;
pub mod unwrap;
