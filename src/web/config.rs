//! Where a process serves its dashboard and routes, and to whom.

use std::collections::BTreeMap;
use std::path::PathBuf;

use landfall_core::config::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    /// `host:port`. With port 0 a free one is taken, and the log names it.
    pub listen: String,
    /// Names and passwords of those who may see counts, lag and what is blocked.
    #[serde(default)]
    pub viewers: BTreeMap<String, Secret>,
    /// Names and passwords of those who may also see records, pause and rebalance.
    #[serde(default)]
    pub operators: BTreeMap<String, Secret>,
    /// The role of whoever gives no password. By default there is none, except `"operator"` on loopback with no users.
    pub anonymous: Option<Role>,
    /// Serves HTTPS instead of HTTP.
    pub tls: Option<ServerCertificate>,
    /// Where browsers reach this process, for the links on the other processes' pages. By default it is `listen`, with
    /// the host's name in place of `0.0.0.0`.
    pub url: Option<String>,
    /// Whether it tells the pipeline's other processes its state and counts, and hears theirs, through the topic
    /// `__landfall-<name>-processes`.
    #[serde(default = "yes")]
    pub reports: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerCertificate {
    /// A PEM file with the server's certificate, and then any intermediate ones.
    pub certificate_file: PathBuf,
    /// A PEM file with its private key.
    pub key_file: PathBuf,
}
