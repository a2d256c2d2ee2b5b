//! Dead letters: making them of rejects, and reading them back for a replay.

pub mod change;
pub mod copy;
pub mod lines;
pub mod pointers;
pub mod rejects;
pub mod repeats;
pub mod stored;
pub mod successors;
pub mod unwrap;
pub mod withdrawn;
