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
/// After these words librdkafka blames `ssl.ca.location`, whatever is wrong with the certificate. It does not say what is.
const UNVERIFIED: &str = ": broker certificate could not be verified";
const CERTIFICATE_ADVICE: &str = "check that the broker's certificate names the host in this address, has not expired, \
    and comes from an authority in `kafka.tls.ca_file` or, without that, one of the system's";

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
            _ if let Some((failure, _)) = reason.split_once(UNVERIFIED) => format!("{failure}; {CERTIFICATE_ADVICE}"),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_that_fails_may_be_for_another_host() {
        let failure =
            "ssl://10.0.0.1:9094/1: SSL handshake failed: error:0A000086:SSL routines::certificate verify failed";
        let report = format!("{failure}: broker certificate could not be verified, verify that ssl.ca.location is set");
        let refusals = Refusals::default();
        refusals.error(KafkaError::Global(RDKafkaErrorCode::SSL), &report);
        assert_eq!(refusals.latest(), Some(format!("{failure}; {CERTIFICATE_ADVICE}")));
    }
}
