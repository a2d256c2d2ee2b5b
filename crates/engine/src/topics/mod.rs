//! Kafka's topics apart from a worker's stream: reading a range of one, and those that a pipeline keeps for itself.

pub mod batches;
pub mod guessed_columns;
pub mod own;
