//! What the operator's commands do.

pub mod audit;
pub mod backfill;
pub mod filed;
pub mod journal;
pub mod offsets;
mod recount;
pub mod replay;
pub mod sample;
pub mod survey;
pub mod trace;
pub mod trial;
