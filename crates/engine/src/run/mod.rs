//! Runs a plan.
//!
//! The `process` holds what its workers share, and `threads` starts them. A `worker` serves one `assignment` of
//! partitions after another, and `tasks` runs all that follows for one of them. Rows go one way:
//!
//! ```text
//! readers ─ dispatcher ─┬───────────────► inbox ─ sink_task ─► the sink
//!                       └─ async_bolts ─► inbox ─ sink_task ─┬► the sink
//!                                                            └─ side_output ─► the sink task of its dead letters
//! ```

pub mod activities;
mod assignment;
mod async_bolts;
mod backoff;
pub mod controls;
mod counts;
mod dispatcher;
mod ends;
mod flows;
mod inbox;
mod key_partitions;
pub mod letter_feed;
mod opener;
mod outlet;
mod process;
mod readers;
mod recovery;
pub mod samples;
mod side_output;
mod sink_task;
mod tables;
mod tasks;
mod threads;
pub mod worker;
mod write_ahead;

pub use self::process::{Ending, Run};
pub use self::threads::WORKER_THREAD;
