//! Plans a pipeline, runs it, and does what an operator asks of it. It knows Kafka as its source, and no destination.
//!
//! Each module uses only those after it: [`operate`], [`run`], `letters`, `topology`, `backfilling`, [`flow`], `lettered`,
//! [`plan`], `group`, and then `topics`, [`excerpt`] and [`spout`].

mod backfilling;
pub mod excerpt;
pub mod flow;
mod group;
mod lettered;
mod letters;
pub mod operate;
pub mod plan;
pub mod run;
pub mod spout;
mod topics;
mod topology;

pub use self::topology::Topology;
