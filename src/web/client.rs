//! Asks a running process, for the commands that take `--at`. Its calls block.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_core::error::{Error, Locate, Result};
use landfall_net::http::agent;
use landfall_net::tls::TlsConfig;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::{Method, Request, Uri, header};

/// Holds `name:password`. On the command line, every user of the machine could read it.
const CREDENTIALS: &str = "LANDFALL_AUTH";
const TIMEOUT: Duration = Duration::from_secs(30);

/// Parsed from `host:port` or `https://host:port`.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl FromStr for Client {
    type Err = String;

    fn from_str(at: &str) -> Result<Self, String> {
        let at = at.trim().trim_end_matches('/');
        let url = if at.contains("://") { at.to_owned() } else { format!("http://{at}") };
        let is_whole = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && (uri.port().is_some() || at.contains("://"))
        };
        if at.contains('@') {
            return Err(format!("put name:password in {CREDENTIALS} instead"));
        } else if !url.parse().is_ok_and(is_whole) {
            return Err("write it as host:port, or https://host:port".to_owned());
        }
        Ok(Self { agent: agent(&TlsConfig::default(), TIMEOUT).map_err(|error| error.to_string())?, url })
    }
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.url.trim_start_matches("http://"))
    }
}

impl Client {
    /// `path` is a list of segments. They and the query are escaped here.
    pub fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T> {
        self.call(Method::GET, path, query).at(self)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T> {
        self.call(Method::POST, path, query).at(self)
    }

    fn call<T: DeserializeOwned>(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> Result<T> {
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string().replace("%2D", "-");
        let path = Vec::from_iter(path.iter().map(|segment| escape(segment))).join("/");
        let query = Vec::from_iter(query.iter().map(|(name, value)| format!("{}={}", escape(name), escape(value))));
        let mut request = Request::builder().method(method).uri(format!("{}/{path}?{}", self.url, query.join("&")));
        if let Ok(credentials) = std::env::var(CREDENTIALS) {
            request = request.header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        }
        let unanswered = |error| {
            Error::outage(format_args!(
                "{error}. Is this a running pipeline's http.listen, with https:// if it has http.tls?"
            ))
        };
        let mut answer = self.agent.run(request.body(()).map_err(Error::setup)?).map_err(unanswered)?;
        let (code, body) = (answer.status(), answer.body_mut().read_to_vec().map_err(Error::outage)?);
        let foreign = |_| Error::setup(format_args!("its answer ({code}) is not landfall's"));
        if code.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        let Refusal { error } = serde_json::from_slice(&body).map_err(foreign)?;
        Err(match code.as_u16() {
            401 => Error::setup(format_args!("{error}; set {CREDENTIALS}=name:password")),
            _ => Error::setup(error),
        })
    }
}
