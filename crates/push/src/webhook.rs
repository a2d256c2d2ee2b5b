//! Posts rows to a URL, as JSON arrays, at least once.

use std::num::NonZeroU16;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use indexmap::IndexMap;
use landfall_api::claims::Claim;
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Input, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_core::config::{Interval, Secret};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Positions, Reads, Rows};
use landfall_core::sync::lock;
use landfall_expr::Selection;
use landfall_net::default_timeout;
use landfall_net::http::Http;
use landfall_net::tls::TlsConfig;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};

use crate::posting::{Endpoint, PostWriter};
use crate::row_ids::{message_id, row_ids};

const ID: &str = "_id";
/// A request is repeated as it is this often. After that the sink counts as blocked, and reads its rows again.
const RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// `http://` or `https://`, with `user:password@` for basic authentication. Only its host and port are ever shown.
    url: Secret,
    /// For `https://`.
    tls: Option<TlsConfig>,
    /// Text for further headers, such as `Authorization`. It is never shown.
    #[serde(default)]
    http_headers: IndexMap<String, Secret>,
    /// The most rows in one request, which also ends at 1 MiB. Rows are sent as soon as they arrive.
    #[serde(default = "default_batch_size")]
    batch_size: NonZeroU16,
    /// How long one request may take.
    #[serde(default = "default_timeout")]
    timeout: Interval,
}

fn default_batch_size() -> NonZeroU16 {
    const { NonZeroU16::new(500).unwrap() }
}

impl Config {
    pub fn plan(self, input: &Input<'_>) -> Result<Box<dyn SinkPlan>> {
        let mut http = Http::new(&self.url, self.tls.as_ref(), self.timeout)?;
        for (name, value) in &self.http_headers {
            http = http.with_header(name, value.expose()).at(format_args!("http_headers.{name}"))?;
        }
        let selection = input.selection()?;
        if selection.schema().index_of(ID).is_ok() {
            return Err(Error::setup(format_args!("fields: each row gets an `{ID}`; rename this one with AS")));
        }
        let fields = [&[Arc::new(Field::new(ID, DataType::Utf8, true))], &selection.schema().fields()[..]].concat();
        Ok(Box::new(WebhookPlan {
            http,
            batch_size: self.batch_size,
            selection,
            schema: Arc::new(Schema::new(fields)),
        }))
    }
}

struct WebhookPlan {
    http: Http,
    batch_size: NonZeroU16,
    selection: Selection,
    /// The id, then the selection.
    schema: SchemaRef,
}

impl SinkPlan for WebhookPlan {
    fn describe(&self) -> String {
        format!("webhook at {}", self.http.address)
    }

    fn output(&self) -> Option<String> {
        Some(format!("webhook {}", self.http.resource()))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn reads(&self) -> Reads {
        self.selection.reads()
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let rows = self.selection.apply(rows, account)?;
        let ids: ArrayRef = Arc::new(row_ids(&rows));
        rows.with_columns(self.schema.clone(), [&[ids], rows.columns.columns()].concat())
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        let (http, label, not_before) =
            (self.http.clone(), format!("the {}", self.describe()), Mutex::new(Instant::now()));
        Ok(Box::new(Webhook { http, label, identity, batch_size: self.batch_size, not_before: Arc::new(not_before) }))
    }
}

#[derive(Clone)]
struct Webhook {
    http: Http,
    label: String,
    identity: Identity,
    batch_size: NonZeroU16,
    /// The end of the last `Retry-After`. It binds every worker, and outlasts their writers.
    not_before: Arc<Mutex<Instant>>,
}

#[async_trait(?Send)]
impl Sink for Webhook {
    /// Any request might set something off.
    async fn probe(&self) -> Result<String> {
        self.http.reach().await.at(&self.label).map(|()| "it takes connections; no request was sent".to_owned())
    }

    async fn open(&self, claim: &Claim, _: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        self.await_turn().await;
        self.probe().await?;
        Ok((Box::new(PostWriter::new(self.clone(), self.batch_size.get().into())), claim.copy.clone()))
    }
}

impl Webhook {
    async fn await_turn(&self) {
        let turn = *lock(&self.not_before);
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
    }
}

#[async_trait(?Send)]
impl Endpoint for Webhook {
    /// A reply's body is never shown, since it may repeat the URL or a header.
    async fn post(&self, array: Bytes) -> Result<Option<String>> {
        let http = self.http.clone().with_header("idempotency-key", &message_id(&self.identity, &array))?;
        let (label, mut retries) = (&self.label, 0);
        loop {
            self.await_turn().await;
            let failure = match http.post_json("", array.clone()).await {
                Err(error) => error.at(label),
                Ok(reply) if reply.status.is_success() => return Ok(None),
                Ok(reply) if matches!(reply.status.as_u16(), 400 | 413 | 422) => {
                    return Ok(Some(format!("{label} refuses it: {}", reply.status)));
                }
                Ok(reply) => {
                    let failure = Error::outage(format_args!("{label} answers {}", reply.status));
                    let delay = reply.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
                    let mut not_before = lock(&self.not_before);
                    *not_before = (*not_before).max(Instant::now() + delay);
                    // A long wait is shown as an outage, and does not hold up a stop.
                    if delay > Duration::from_secs(10) {
                        return Err(Error::outage(format_args!("{failure}, and asks to wait {}s", delay.as_secs())));
                    }
                    failure
                }
            };
            if retries == RETRIES {
                return Err(failure);
            }
            sleep(FIRST_PAUSE * (1 << retries)).await;
            retries += 1;
        }
    }
}
