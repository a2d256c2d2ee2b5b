//! Keeps a table small and quick to read. Manifests are merged as part of each commit, and the rest is done here.

mod expiry;
mod job;
mod orphans;
mod plan;
mod reach;
mod rewrite;
mod runner;

pub use self::job::{Job, Progress};
pub use self::runner::Runner;
