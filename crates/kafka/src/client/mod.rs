//! The cluster, through librdkafka.

mod cluster;
mod describe;
mod groups;
mod member;
mod producer;

pub use self::cluster::connect;
