//! `tls` and `sasl` in librdkafka's terms.

use landfall_core::config::Secret;
use landfall_core::error::{Error, Result};
use landfall_net::tls::{Tls, TlsConfig};
use rdkafka::config::ClientConfig;

use crate::config::{KafkaConfig, Mechanism, SaslConfig};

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
