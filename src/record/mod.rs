//! What flows through a pipeline, and how far it has come. No I/O.

mod fields;
mod headed;
mod interner;
mod position;
mod raw;
mod rows;
pub mod schema;
pub mod text;
pub mod time;
mod utf8;

pub use fields::{FieldSource, Reads};
pub use headed::Headed;
pub use interner::Interner;
pub use position::{Offsets, Partition, Position, Positions, Totals};
pub use raw::{Original, Parts, RawBatch, RawBatchBuilder, RawRecord, nulls_of};
pub use rows::{Account, Reject, Rows};
pub use utf8::{as_utf8, known_utf8};
