//! Reads what a table holds, and commits to it.

mod committer;
mod contents;
mod draft;
mod ledger;
mod snapshot;
mod tiers;

pub use self::committer::Committer;
pub use self::contents::{Contents, LiveFile};
pub use self::draft::Draft;
pub use self::ledger::{Ledger, LedgerKey, Mark};
pub use self::tiers::pick_tier;
