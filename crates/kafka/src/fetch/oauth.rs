//! The SASL mechanism OAUTHBEARER (RFC 7628), with a token from OAuth's client credentials.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::tls::TlsConfig;
use rdkafka::config::ClientConfig;
use serde_json::Value;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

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
        // Of a URL without a scheme, `ureq` would show all, and it may hold a secret.
        let url = self.token_url.parse::<Uri>().ok().filter(|url| url.scheme().is_some());
        let url = url.ok_or_else(|| failure(&"write `kafka.sasl.token_url` as `https://host/path`"))?;
        let request = agent
            .post(&self.token_url)
            .header("authorization", &self.client)
            .header("accept", "application/json")
            .config()
            .proxy(proxy(&url, |name| std::env::var(name).ok()))
            .build();
        let form = [("grant_type", "client_credentials")]
            .into_iter()
            .chain(self.scope.as_deref().map(|scope| ("scope", scope)));
        let mut reply = request.send_form(form).map_err(|error| failure(&error))?;
        let body = reply.body_mut().read_to_vec().map_err(|error| failure(&error))?;
        let granted: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = granted["access_token"].as_str().ok_or_else(|| failure(&reply.status()))?;
        // A broker ends a login with its token, so one that is half over is not worth using.
        let seconds = granted["expires_in"].as_u64().or_else(|| granted["expires_in"].as_str()?.parse().ok());
        let life = Duration::from_secs(seconds.unwrap_or(0).min(86_400));
        Ok((token.to_owned(), asked_at + life / 2))
    }
}

/// The proxy that the environment names, by the rules of curl, with which librdkafka's clients ask for their tokens.
/// `ureq` would take that of any scheme, and would not let a domain in `no_proxy` stand for its hosts.
fn proxy(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()));
    let host = format!(".{}", url.host()?.trim_matches(['[', ']', '.']).to_lowercase());
    let exempt = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().to_lowercase();
    if exempt == "*" || exempt.split([',', ' ']).any(|name| host.ends_with(&format!(".{}", name.trim_matches('.')))) {
        return None;
    }
    let own: &[&str] =
        if url.scheme_str() == Some("https") { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let address = first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"]))?;
    // `ureq` is built without SOCKS, and would panic.
    Proxy::new(&address).ok().filter(|proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_that_curl_takes() {
        for (url, variable, exempt, is_taken) in [
            ("https://id.example.org/token", "HTTPS_PROXY", "", true),
            ("https://id.example.org/token", "http_proxy", "", false),
            ("http://id.example.org/token", "HTTPS_PROXY", "", false),
            ("http://id.example.org/token", "ALL_PROXY", "ample.org,", true),
            ("https://id.example.org/token", "https_proxy", "localhost, example.org", false),
            ("https://id.example.org/token", "https_proxy", "*", false),
        ] {
            let environment = |name: &str| match name {
                "NO_PROXY" => Some(exempt.to_owned()),
                _ => (name == variable).then(|| "http://proxy:3128".to_owned()),
            };
            let found = proxy(&url.parse::<Uri>().unwrap(), environment);
            assert_eq!(found.is_some(), is_taken, "{url} {variable} {exempt}");
        }
    }
}
