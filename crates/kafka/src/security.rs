//! `tls` and `sasl` in librdkafka's terms, and its reports of their failures.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use landfall_core::config::Secret;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::kerberos;
use landfall_net::tls::{Tls, TlsConfig};
use rdkafka::ClientContext;
use rdkafka::config::ClientConfig;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

use crate::config::{KafkaConfig, Mechanism, SaslConfig};

/// librdkafka repeats a report only after 30 s.
const REPORT_LIFETIME: Duration = Duration::from_secs(40);

/// An error starts with the key `tls` or `sasl`.
pub fn configure(client: &mut ClientConfig, KafkaConfig { tls, sasl, .. }: &KafkaConfig) -> Result<()> {
    let protocol = match (sasl, tls) {
        (None, None) => return Ok(()),
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    client.set("security.protocol", protocol);
    tls.iter().try_for_each(|tls| configure_tls(client, tls))?;
    sasl.iter().try_for_each(|sasl| configure_sasl(client, sasl))
}

fn configure_tls(client: &mut ClientConfig, tls: &TlsConfig) -> Result<()> {
    // librdkafka reads the files itself, but later, and its errors name no key of ours.
    Tls::load(tls)?;
    for (name, path) in [("ca", &tls.ca_file), ("certificate", &tls.certificate_file), ("key", &tls.key_file)] {
        if let Some(path) = path {
            client.set(format!("ssl.{name}.location"), path.to_string_lossy());
        }
    }
    if let Some(password) = &tls.key_password {
        client.set("ssl.key.password", password.expose());
    }
    client.set("enable.ssl.certificate.verification", tls.verifies().to_string());
    client.set("ssl.endpoint.identification.algorithm", if tls.verifies() { "https" } else { "none" });
    Ok(())
}

fn configure_sasl(client: &mut ClientConfig, sasl: &SaslConfig) -> Result<()> {
    let login = [("user", "sasl.username"), ("password", "sasl.password")];
    let (mechanism, properties): (_, &[_]) = match sasl.mechanism {
        Mechanism::Plain => ("PLAIN", &login),
        Mechanism::ScramSha256 => ("SCRAM-SHA-256", &login),
        Mechanism::ScramSha512 => ("SCRAM-SHA-512", &login),
        Mechanism::Gssapi => {
            // It would run `kinit`.
            client.set("sasl.kerberos.min.time.before.relogin", "0");
            ("GSSAPI", &[("service", "sasl.kerberos.service.name")])
        }
        Mechanism::OauthBearer => {
            client.set("sasl.oauthbearer.method", "oidc");
            let properties = &[
                ("user", "sasl.oauthbearer.client.id"),
                ("password", "sasl.oauthbearer.client.secret"),
                ("token_url", "sasl.oauthbearer.token.endpoint.url"),
                ("scope", "sasl.oauthbearer.scope"),
            ];
            ("OAUTHBEARER", properties)
        }
    };
    client.set("sasl.mechanism", mechanism);
    for (key, value, is_optional) in [
        ("service", sasl.service.as_deref(), true),
        ("user", sasl.user.as_deref(), false),
        ("password", sasl.password.as_ref().map(Secret::expose), false),
        ("token_url", sasl.token_url.as_ref().map(Secret::expose), false),
        ("scope", sasl.scope.as_deref(), true),
    ] {
        match (properties.iter().find(|(known, _)| *known == key), value) {
            (Some((_, property)), Some(value)) => drop(client.set(*property, value)),
            (Some(_), None) if !is_optional => {
                return Err(Error::setup(format_args!("sasl.{key}: {mechanism} needs it")));
            }
            (None, Some(_)) => return Err(Error::setup(format_args!("sasl.{key}: {mechanism} has no use for it"))),
            _ => {}
        }
    }
    Ok(())
}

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
