//! What flows through a pipeline, and how far it has come. No I/O.

pub mod changes;
mod fields;
mod headed;
mod interner;
mod position;
mod raw;
mod rows;
pub mod schema;
pub mod text;
pub mod time;
pub mod timestamp;
mod utf8;

pub use self::fields::{FieldSource, Reads};
pub use self::headed::Headed;
pub use self::interner::Interner;
pub use self::position::{Offsets, Partition, Position, Positions, Totals};
pub use self::raw::{Original, Parts, RawBatch, RawBatchBuilder, RawRecord, Verdict};
pub use self::rows::{Account, Reject, Rows};
pub use self::timestamp::Timestamp;
pub use self::utf8::{as_utf8, known_utf8};
