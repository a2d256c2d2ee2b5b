//! How a bolt or a sink is handed the clients of its servers.

use std::sync::Arc;

use landfall_core::error::{Error, Result};

/// A client that connects on demand. The error says that its section of the TOML is missing, which matters only to
/// those who go on to use it: a pipeline can be planned and tried with no server.
pub type Client<T> = Result<Arc<T>>;

pub fn missing_section(key: &str) -> Error {
    Error::setup(format_args!("{key} is not set; add it, or name a file that has it, such as config/local.toml"))
}
