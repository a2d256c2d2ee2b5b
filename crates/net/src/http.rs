//! HTTP and HTTPS to one URL and the paths below it.
//!
//! Any part of a URL but its host and port may be a secret, so no error shows more.

use std::io::Read;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use chrono::DateTime;
use landfall_core::clock;
use landfall_core::config::{Interval, Secret};
use landfall_core::error::{Error, Result};
use percent_encoding::percent_decode_str;
use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use url::Url;

use crate::tls::{Tls, TlsConfig};

const MAX_REPLY_BYTES: u64 = 10 << 20;

/// No `Debug`, for the secrets' sake.
#[derive(Clone)]
pub struct Http {
    agent: Agent,
    /// Without its user and password, which are among the headers.
    url: String,
    headers: HeaderMap,
    timeout: Duration,
    /// The rest of a longer reply is cut off.
    pub reply_bytes: u64,
    /// `host:port`.
    pub address: String,
}

pub struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: String,
}

/// It follows no redirect, uses no proxy, and takes any status for an answer.
pub fn agent(tls: &TlsConfig, timeout: Duration) -> Result<Agent> {
    let config = Agent::config_builder()
        .tls_config(Tls::load(tls)?.for_http()?)
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent(concat!("landfall/", env!("CARGO_PKG_VERSION")));
    Ok(config.build().into())
}

impl Http {
    /// Does not connect. An error starts with the key `url` or `tls`.
    pub fn new(url: &Secret, tls: Option<&TlsConfig>, Interval(timeout): Interval) -> Result<Self> {
        let mistake = || {
            Error::setup("url: write it as `http://host:port` or `https://host:port`, and percent-encode a password")
        };
        let mut url =
            Url::parse(url.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(mistake)?;
        if tls.is_some() && url.scheme() == "http" {
            return Err(Error::setup("url: with `tls`, it must start with `https://`"));
        }
        let (agent, credentials) = (agent(tls.unwrap_or(&TlsConfig::default()), timeout)?, credentials(&url));
        url.set_username("").and(url.set_password(None)).map_err(|()| mistake())?;
        url.as_str().parse::<Uri>().map_err(|_| mistake())?;
        let address = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
        let http =
            Self { agent, url: url.into(), headers: HeaderMap::new(), timeout, reply_bytes: MAX_REPLY_BYTES, address };
        let Some((user, password)) = credentials else { return Ok(http) };
        http.with_header(AUTHORIZATION.as_str(), &format!("Basic {}", BASE64_STANDARD.encode(user + ":" + &password)))
    }

    /// The URL without its query. The path may be a secret, so it must not be shown.
    pub fn resource(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    /// Every request then has it.
    pub fn with_header(mut self, name: &str, value: &str) -> Result<Self> {
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::setup("this is not a header's name; write it with letters, digits and `-`"))?;
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
            Error::setup("a header holds one line of printable ASCII; encode other text, such as in Base64")
        })?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(self)
    }

    /// `path` is below the URL, and escaped already.
    pub async fn get(&self, path: &str) -> Result<Reply> {
        self.call(Method::GET, path, None).await
    }

    pub async fn post_json(&self, path: &str, json: Bytes) -> Result<Reply> {
        self.call(Method::POST, path, Some(json)).await
    }

    /// Connects, and sends nothing.
    pub async fn reach(&self) -> Result<()> {
        let connecting = tokio::time::timeout(self.timeout, tokio::net::TcpStream::connect(&self.address));
        let connected = connecting.await.map_err(std::io::Error::from).flatten();
        connected.map(drop).map_err(|error| Error::outage(format_args!("cannot connect: {error}")))
    }

    /// `ureq` blocks, so the call runs on a blocking thread, and goes on if this future is dropped.
    async fn call(&self, method: Method, path: &str, json: Option<Bytes>) -> Result<Reply> {
        let url = if path.is_empty() { self.url.clone() } else { format!("{}/{path}", self.url.trim_end_matches('/')) };
        let mut request = Request::builder().method(method).uri(url).body(()).map_err(Error::setup)?;
        request.headers_mut().clone_from(&self.headers);
        let (agent, reply_bytes) = (self.agent.clone(), self.reply_bytes);
        let exchange = move || -> Result<Reply, ureq::Error> {
            let response = match json {
                None => agent.run(request)?,
                Some(json) => {
                    request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
                    agent.run(request.map(|()| &json[..]))?
                }
            };
            let (head, body) = response.into_parts();
            let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?, clock::now()));
            let mut bytes = Vec::new();
            body.into_reader().take(reply_bytes).read_to_end(&mut bytes)?;
            Ok(Reply { status: head.status, retry_after, body: String::from_utf8_lossy(&bytes).into_owned() })
        };
        tokio::task::spawn_blocking(exchange).await.map_err(Error::outage)?.map_err(Error::outage)
    }
}

impl Reply {
    /// The status and the start of the body, on one line.
    pub fn summary(&self) -> String {
        format!("{}: {:.200}", self.status, self.body.replace(char::is_control, " "))
    }
}

/// A URL's user and password, if it has either.
pub fn credentials(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (decode(url.username()), decode(url.password().unwrap_or_default()));
    (!user.is_empty() || !password.is_empty()).then_some((user, password))
}

/// `Retry-After` is a number of seconds, or a date. `now` is in Unix milliseconds.
fn delay(text: &str, now: i64) -> Option<Duration> {
    text.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let millis = DateTime::parse_from_rfc2822(text.trim()).ok()?.timestamp_millis() - now;
        Some(Duration::from_millis(millis.max(0) as u64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let delay = |text| delay(text, 1_772_323_200_000).map(|delay| delay.as_secs());
        assert_eq!(delay(" 120"), Some(120));
        assert_eq!(delay("Sun, 01 Mar 2026 00:01:30 GMT"), Some(90));
        assert_eq!(delay("Sat, 28 Feb 2026 00:00:00 GMT"), Some(0));
        assert_eq!([delay("-1"), delay("soon")], [None, None]);
    }

    #[test]
    fn only_the_host_and_port_are_shown() {
        let new = |url: &str| Http::new(&url.into(), None, Interval::secs(1));
        let http = new(" HTTPS://ann:p%40ss@Example.org/hooks/secret?token=secret\n").unwrap();
        assert_eq!((&*http.address, &*http.url), ("example.org:443", "https://example.org/hooks/secret?token=secret"));
        assert_eq!(http.headers[AUTHORIZATION], "Basic YW5uOnBAc3M=");
        let refusals = [new("ftp://ann:secret@h"), new("http://ann:se/cret@h"), http.with_header("a", "secret\nb: c")];
        for refusal in refusals {
            assert!(!refusal.err().unwrap().to_string().contains("cret"));
        }
    }
}
