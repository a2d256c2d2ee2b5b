//! The parser against logs made here, and whole readers against librdkafka's mock brokers.

mod parsing;
mod reading;
