//! The `[iceberg]` section, and calls to the REST catalog that it names.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use landfall_api::{Client, missing_section};
use landfall_core::config::{Interval, Secret};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::text::shorten;
use landfall_core::sync::lock;
use landfall_net::default_timeout;
use landfall_net::http::{Http, Reply};
use landfall_net::tls::TlsConfig;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// A reply holds a table's whole metadata, with every snapshot.
const MOST_REPLY_BYTES: u64 = 256 << 20;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RestConfig {
    /// The catalog's address without `/v1`, such as `https://catalog.example.org/api/catalog`.
    url: Secret,
    /// Which of its warehouses, if it has several.
    warehouse: Option<String>,
    /// A bearer token.
    token: Option<Secret>,
    /// With `client_secret`: logs in by OAuth's client credentials, and again when the token expires.
    client_id: Option<String>,
    /// The secret of that client.
    client_secret: Option<Secret>,
    /// Where to log in; by default, `/v1/oauth/tokens` at the catalog.
    token_url: Option<Secret>,
    /// The scope to ask for.
    #[serde(default = "default_scope")]
    scope: String,
    /// For `https://`, at `url` and at `token_url` alike.
    tls: Option<TlsConfig>,
    /// How long one call may take.
    #[serde(default = "default_timeout")]
    timeout: Interval,
}

fn default_scope() -> String {
    "catalog".to_owned()
}

pub struct Rest {
    http: Http,
    warehouse: Option<String>,
    /// Where to log in, and the form to send.
    login: Option<(Http, String)>,
    /// The header that the last login gave, and when to log in again.
    session: Mutex<Option<(String, Option<Instant>)>>,
    /// What the paths of the warehouse start with.
    prefix: tokio::sync::OnceCell<String>,
}

/// Only checks the section.
pub fn connect(config: Option<&RestConfig>) -> Result<Client<Rest>> {
    let rest = config.map(Rest::new).transpose().map_err(|error| error.within("iceberg"))?;
    Ok(rest.map(Arc::new).ok_or_else(|| missing_section("iceberg.url")))
}

impl Rest {
    fn new(config: &RestConfig) -> Result<Self> {
        let base = config.url.expose().trim().trim_end_matches('/').trim_end_matches("/v1");
        let at = |url: &str| Http::new(&url.into(), config.tls.as_ref(), config.timeout);
        let mut http = at(&format!("{base}/v1"))?;
        http.reply_bytes = MOST_REPLY_BYTES;
        let login = match (&config.token, &config.client_id, &config.client_secret) {
            (None, None, None) => None,
            (Some(token), None, None) => {
                http = http.with_header("authorization", &format!("Bearer {}", token.expose().trim())).at("token")?;
                None
            }
            (None, Some(id), Some(secret)) => {
                let url =
                    config.token_url.as_ref().map_or(format!("{base}/v1/oauth/tokens"), |url| url.expose().to_owned());
                let server = at(&url).map_err(|error| Error::setup(format_args!("token_{error}")))?;
                let [id, secret, scope] = [id, secret.expose(), &config.scope].map(escape);
                let form = format!("grant_type=client_credentials&client_id={id}&client_secret={secret}&scope={scope}");
                Some((server.with_header("content-type", "application/x-www-form-urlencoded")?, form))
            }
            _ => return Err(Error::setup("client_id: set both it and `client_secret`, or else `token` alone")),
        };
        Ok(Self {
            http,
            warehouse: config.warehouse.clone(),
            login,
            session: Mutex::default(),
            prefix: Default::default(),
        })
    }

    pub fn label(&self) -> String {
        format!("Iceberg catalog {}", self.http.address)
    }

    /// A GET, or with a body a POST, of a path in the warehouse.
    pub async fn call(&self, path: &str, body: Option<&Value>) -> Result<Reply> {
        let prefix = self.prefix.get_or_try_init(async || self.ask_for_prefix().await).await?;
        self.send(&format!("{prefix}{path}"), body).await
    }

    async fn ask_for_prefix(&self) -> Result<String> {
        let query = self.warehouse.as_ref().map(|name| format!("?warehouse={}", escape(name))).unwrap_or_default();
        let reply = self.send(&format!("config{query}"), None).await?;
        let Ok(settings) = serde_json::from_str::<Value>(if reply.status == 200 { &reply.body } else { "" }) else {
            return Err(self.failure("give its settings; check iceberg.url and iceberg.warehouse", &reply));
        };
        let prefix = ["overrides", "defaults"].iter().find_map(|kind| settings[kind]["prefix"].as_str());
        // It comes escaped.
        Ok(prefix
            .filter(|prefix| !prefix.is_empty())
            .map(|prefix| format!("{}/", prefix.trim_matches('/')))
            .unwrap_or_default())
    }

    async fn send(&self, path: &str, body: Option<&Value>) -> Result<Reply> {
        let once = async || {
            let http = match self.authorization().await? {
                Some(header) => self.http.clone().with_header("authorization", &header)?,
                None => self.http.clone(),
            };
            let reply = match body {
                Some(body) => http.post_json(path, body.to_string().into()).await,
                None => http.get(path).await,
            };
            reply.at(self.label())
        };
        let reply = once().await?;
        // 419 is Iceberg's own status for a token that has expired.
        let is_stale = matches!(reply.status.as_u16(), 401 | 419) && lock(&self.session).take().is_some();
        if is_stale { once().await } else { Ok(reply) }
    }

    async fn authorization(&self) -> Result<Option<String>> {
        let Some((server, form)) = &self.login else { return Ok(None) };
        if let Some((header, _)) =
            lock(&self.session).clone().filter(|(_, end)| end.is_none_or(|end| Instant::now() < end))
        {
            return Ok(Some(header));
        }
        let (asked_at, place) = (Instant::now(), format!("iceberg.client_id: the login at {}", server.address));
        let reply = server.post_json("", form.clone().into()).await.at(&place)?;
        let granted: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        let Some(token) = granted["access_token"].as_str() else {
            // Only the code, since a server may repeat the form.
            let message =
                format!("{place} was refused ({} {:.60})", reply.status, granted["error"].as_str().unwrap_or_default());
            return Err(if reply.status.is_client_error() { Error::setup(message) } else { Error::outage(message) });
        };
        let end = granted["expires_in"]
            .as_u64()
            .and_then(|seconds| asked_at.checked_add(Duration::from_secs(seconds) / 10 * 9));
        Ok(Some(lock(&self.session).insert((format!("Bearer {token}"), end)).0.clone()))
    }

    /// `attempt` follows "did not".
    pub fn failure(&self, attempt: &str, reply: &Reply) -> Error {
        let body: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        let cause =
            body["error"]["message"].as_str().map(|message| format!("{}: {}", reply.status, shorten(message, 300)));
        let advice =
            if reply.status == 401 { "; check iceberg.token, or iceberg.client_id and client_secret" } else { "" };
        let message =
            format!("{} did not {attempt} ({}){advice}", self.label(), cause.unwrap_or_else(|| reply.summary()));
        let may_pass = reply.status.is_server_error() || matches!(reply.status.as_u16(), 408 | 429);
        if may_pass { Error::outage(message) } else { Error::setup(message) }
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}
