//! The released binary is killed in mid-write, and this checkout's carries on from what it left, each record once.
//!
//! `scripts/test --upgrade` runs these, and names the released binary in `RELEASED_LANDFALL`.

mod handover;
mod ledger;
mod letters;
mod sinks;
mod state;
#[path = "../support/mod.rs"]
mod support;
