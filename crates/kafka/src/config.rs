//! The `[kafka]` section.

use std::collections::BTreeMap;

use landfall_core::config::Secret;
use landfall_net::properties;
use landfall_net::tls::TlsConfig;
use schemars::JsonSchema;
use serde::Deserialize;

/// No `Debug`: the properties may hold passwords.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    /// `host:port` of some brokers.
    pub brokers: Vec<String>,
    /// A name for this process that no other has, and that it keeps across restarts. It makes membership static.
    pub instance: Option<String>,
    /// Turns TLS on, even if it is empty.
    pub tls: Option<TlsConfig>,
    /// How landfall logs in.
    pub sasl: Option<SaslConfig>,
    /// Any of librdkafka's settings, except those that the guarantees rest on.
    #[serde(default, deserialize_with = "properties")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SaslConfig {
    /// How to log in to the brokers.
    pub mechanism: Mechanism,
    /// With `gssapi`: the first part of the brokers' principals; by default, `kafka`.
    pub service: Option<String>,
    /// The user's name or, with `oauthbearer`, the client's id.
    pub user: Option<String>,
    /// The user's password or, with `oauthbearer`, the client's secret.
    pub password: Option<Secret>,
    /// With `oauthbearer`: where the identity provider gives tokens for a client's credentials.
    pub token_url: Option<Secret>,
    /// With `oauthbearer`: the scope to ask for.
    pub scope: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mechanism {
    Gssapi,
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
    OauthBearer,
}
