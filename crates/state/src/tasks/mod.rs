//! The two tasks that write a stateful bolt's topics. To the engine they are sinks, since each has a position to
//! commit and the same way to recover. One sends rows to the input topic by key, and the other, in a stage that reads
//! that topic, keeps the state.

mod idleness;
mod keep_state;
mod repartition;
mod start_from;
mod transaction;
mod upstream;

pub use self::keep_state::KeepStatePlan;
pub use self::repartition::RepartitionPlan;
pub use self::upstream::Upstream;
