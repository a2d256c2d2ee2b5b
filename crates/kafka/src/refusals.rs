//! librdkafka's reports that TLS or a login has failed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use landfall_core::sync::lock;
use landfall_net::kerberos;
use rdkafka::ClientContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

/// librdkafka repeats a report only after 30 s.
const REPORT_LIFETIME: Duration = Duration::from_secs(40);

/// How long to poll after a call, to hear why it failed. With no time at all, a poll ends at the first line of log.
pub fn report_time<T>(outcome: &KafkaResult<T>) -> Duration {
    Duration::from_millis(if outcome.is_ok() { 0 } else { 100 })
}

/// The latest failure of TLS or of a login, among all clients. librdkafka only retries, and lets the calls time out.
#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<Option<(Instant, String)>>>);

impl Refusals {
    pub fn latest(&self) -> Option<String> {
        lock(&self.0).clone().filter(|(at, _)| at.elapsed() < REPORT_LIFETIME).map(|(_, reason)| reason)
    }
}

impl ClientContext for Refusals {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("Kafka: {reason}");
        let reason = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL) => kerberos::explain(reason),
            _ if reason.contains("SSL routines") => reason.to_owned(),
            _ => return,
        };
        if self.latest().is_none() {
            tracing::warn!("Kafka: {reason}");
        }
        *lock(&self.0) = Some((Instant::now(), reason));
    }
}

impl ConsumerContext for Refusals {}
