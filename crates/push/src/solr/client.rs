//! Adds documents to Solr, through its JSON interface.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use landfall_api::{Client, missing_section};
use landfall_core::config::{Interval, Secret};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::text::shorten;
use landfall_net::default_timeout;
use landfall_net::http::{Http, Reply};
use landfall_net::tls::TlsConfig;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SolrConfig {
    /// A node or a load balancer, as `http://host:8983/solr` or `https://user:password@host/solr`.
    pub url: Secret,
    /// For `https://`.
    pub tls: Option<TlsConfig>,
    /// How long one call may take.
    #[serde(default = "default_timeout")]
    pub timeout: Interval,
}

/// A collection's name goes into a path as it is.
#[derive(Clone)]
pub struct Solr(Http);

/// Only checks the section.
pub fn connect(config: Option<&SolrConfig>) -> Result<Client<Solr>> {
    Ok(config.map(Solr::new).transpose()?.map(Arc::new).ok_or_else(|| missing_section("solr.url")))
}

impl Solr {
    /// Does not connect.
    fn new(config: &SolrConfig) -> Result<Self> {
        Http::new(&config.url, config.tls.as_ref(), config.timeout).map(Self).map_err(|error| error.within("solr"))
    }

    /// The field that identifies the collection's documents. `None` if we may not read its schema.
    pub async fn unique_key(&self, collection: &str) -> Result<Option<String>> {
        let reply = self.0.get(&format!("{collection}/schema/uniquekey?wt=json")).await.at(self.label())?;
        match (reply.status.as_u16(), text_at(&reply, "/uniqueKey")) {
            (200, Some(field)) => Ok(Some(field)),
            (403, _) => Ok(None),
            _ => Err(self.failure(collection, &reply)),
        }
    }

    /// Adds a JSON array of documents, in order. If Solr refuses one, this says why, and others may be missing too.
    pub async fn add(&self, collection: &str, documents: Bytes, visible_within: Duration) -> Result<Option<String>> {
        self.update(collection, documents, None, visible_within).await
    }

    /// The same for any commands, which need not be JSON.
    pub async fn update(
        &self,
        collection: &str,
        body: Bytes,
        content_type: Option<&str>,
        visible_within: Duration,
    ) -> Result<Option<String>> {
        let millis = visible_within.as_millis().min(i32::MAX as u128);
        let mut path = format!("{collection}/update?wt=json&commitWithin={millis}");
        path.extend(content_type.map(|name| format!("&update.contentType={name}")));
        let reply = self.0.post_json(&path, body).await.at(self.label())?;
        // Without Solr's own words, the answer is a proxy's, and says nothing of the documents.
        match (reply.status.as_u16(), text_at(&reply, "/error/msg")) {
            // A tolerant update chain takes the other documents, and lists those that it refuses.
            (200, _) if reply.body.contains("responseHeader") => Ok(tolerated(&reply).map(|why| refusal(&why))),
            (400 | 409, Some(why)) => Ok(Some(refusal(&why))),
            (413, _) => Ok(Some(format!("Solr refuses it: {}", reply.status))),
            _ => Err(self.failure(collection, &reply)),
        }
    }

    fn label(&self) -> String {
        format!("Solr at {}", self.0.address)
    }

    fn failure(&self, collection: &str, reply: &Reply) -> Error {
        let (label, status) = (self.label(), reply.status);
        match (status.as_u16(), text_at(reply, "/error/msg")) {
            (404, _) => Error::setup(format_args!(
                "{label} has no collection `{collection}`; make it, and see that `solr.url` ends in /solr"
            )),
            (401 | 403, _) => {
                Error::setup(format_args!("{label} answers {status}; check the user and password in `solr.url`"))
            }
            (_, Some(why)) => Error::outage(format_args!("{label} answers {status}: {}", shorten(&why, 400))),
            (_, None) => Error::outage(format_args!("{label} answers {}", reply.summary())),
        }
    }
}

fn refusal(why: &str) -> String {
    format!("Solr refuses it: {}", shorten(why, 400))
}

/// The first of a tolerant chain's errors. A long list may have been cut off, so that it is no JSON.
fn tolerated(reply: &Reply) -> Option<String> {
    let (_, list) = reply.body.split_once(r#""errors":"#)?;
    let has_errors = list.trim_start().strip_prefix('[').is_some_and(|items| !items.trim_start().starts_with(']'));
    has_errors.then(|| text_at(reply, "/responseHeader/errors/0/message").unwrap_or_else(|| reply.summary()))
}

fn text_at(reply: &Reply, pointer: &str) -> Option<String> {
    let body: Value = serde_json::from_str(&reply.body).ok()?;
    Some(body.pointer(pointer)?.as_str()?.replace(char::is_control, " "))
}
