//! Plans a pipeline, runs it, and does what an operator asks of it. It knows Kafka as its source, and no destination.
//!
//! Each module uses only those after it: [`operate`], [`run`], `latest`, `letters`, `shares`, [`flow`], `outdated`, `changes`, `narrow`,
//! `topology`, `backfilling`, `replaced`, `lettered`, [`excerpt`], `routed`, [`plan`], and then `group`, `guessed` and [`spout`].

mod backfilling;
mod changes;
pub mod excerpt;
pub mod flow;
mod group;
mod guessed;
mod latest;
mod lettered;
mod letters;
mod narrow;
pub mod operate;
mod outdated;
pub mod plan;
mod replaced;
mod routed;
pub mod run;
mod shares;
pub mod spout;
mod topology;

pub use self::topology::Topology;
