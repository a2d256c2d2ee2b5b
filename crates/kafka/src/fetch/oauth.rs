//! The SASL mechanism OAUTHBEARER (RFC 7628), with a token from OAuth's client credentials.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::tls::TlsConfig;
use rdkafka::config::ClientConfig;
use serde_json::Value;
use ureq::Proxy;

use crate::settings::TIMEOUT;

pub const SETTINGS: &[&str] = &[
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.extensions",
];

/// No `Debug`, for the secrets' sake.
pub struct OAuth {
    token_url: String,
    /// The header with the client's id and secret.
    client: String,
    scope: Option<String>,
    /// Such as `logicalCluster=a`, each with its separator.
    extensions: String,
    /// The last one, and until when it may be used again.
    token: Mutex<Option<(String, Instant)>>,
}

impl OAuth {
    /// `None` unless the tokens come from an identity provider.
    pub fn new(config: &ClientConfig) -> Option<Self> {
        let setting = |name: &str| config.get(&format!("sasl.oauthbearer.{name}"));
        setting("method").filter(|method| method.eq_ignore_ascii_case("oidc"))?;
        let extensions = setting("extensions").unwrap_or_default().split(',').map(str::trim);
        Some(Self {
            token_url: setting("token.endpoint.url")?.to_owned(),
            client: format!(
                "Basic {}",
                BASE64_STANDARD.encode([setting("client.id")?, setting("client.secret")?].join(":"))
            ),
            scope: setting("scope").filter(|scope| !scope.is_empty()).map(str::to_owned),
            extensions: extensions.filter(|pair| !pair.is_empty()).flat_map(|pair| [pair, "\x01"]).collect(),
            token: Mutex::default(),
        })
    }

    /// `exchange` sends a message to the broker, and returns its answer.
    pub fn log_in(&self, exchange: &mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>>) -> Result<()> {
        let known = lock(&self.token).clone().filter(|(_, end)| Instant::now() < *end);
        let (token, end) = known.map_or_else(|| self.ask_for_token(), Ok)?;
        let outcome = exchange(format!("n,,\x01auth=Bearer {token}\x01{}\x01", self.extensions).into());
        // Any answer but an empty one is a refusal.
        let outcome = outcome.and_then(|answer| match String::from_utf8_lossy(&answer).trim() {
            "" => Ok(()),
            reason => Err(Error::outage(format_args!("it refused the OAUTHBEARER token: {reason:.200}"))),
        });
        *lock(&self.token) = outcome.is_ok().then_some((token, end));
        outcome
    }

    fn ask_for_token(&self) -> Result<(String, Instant)> {
        let failure =
            |cause: &dyn std::fmt::Display| Error::outage(format_args!("no OAUTHBEARER token was given: {cause}"));
        let (agent, asked_at) = (landfall_net::http::agent(&TlsConfig::default(), TIMEOUT)?, Instant::now());
        // librdkafka's clients, which log in beside this one, go through the environment's proxy too.
        let request = agent
            .post(&self.token_url)
            .header("authorization", &self.client)
            .header("accept", "application/json")
            .config()
            .proxy(Proxy::try_from_env())
            .build();
        let form = [("grant_type", "client_credentials")]
            .into_iter()
            .chain(self.scope.as_deref().map(|scope| ("scope", scope)));
        let mut reply = request.send_form(form).map_err(|error| failure(&error))?;
        let body = reply.body_mut().read_to_vec().map_err(|error| failure(&error))?;
        let granted: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = granted["access_token"].as_str().ok_or_else(|| failure(&reply.status()))?;
        // A broker ends a login with its token, so one that is half over is not worth using.
        let life = Duration::from_secs(granted["expires_in"].as_u64().unwrap_or(0).min(86_400));
        Ok((token.to_owned(), asked_at + life / 2))
    }
}
