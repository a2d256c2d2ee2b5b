//! Reads the files that a `tls` table names, and hands them to each library in its own terms.

use std::path::{Path, PathBuf};

use landfall_core::config::Secret;
use landfall_core::error::{Error, Locate, Result};
use lettre::transport::smtp::client as smtp;
use openssl::pkey::PKey;
use openssl::x509::X509;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// A PEM file of the authorities to trust, instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// For mutual TLS: a PEM file with landfall's certificate, and then any intermediate ones.
    pub certificate_file: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub key_file: Option<PathBuf>,
    /// What the key is encrypted with.
    pub key_password: Option<Secret>,
    /// With `false`, any certificate passes, for any name, and so does anyone who poses as the server.
    pub verify: Option<bool>,
}

impl TlsConfig {
    pub fn verifies(&self) -> bool {
        self.verify != Some(false)
    }
}

/// All in PEM, and the key decrypted.
pub struct Tls {
    /// Empty for the system's.
    authorities: Vec<Vec<u8>>,
    identity: Option<Identity>,
    verify: bool,
}

struct Identity {
    chain: Vec<Vec<u8>>,
    key: Vec<u8>,
}

impl Tls {
    /// An error starts with the key `tls`.
    pub fn load(config: &TlsConfig) -> Result<Self> {
        let authorities =
            config.ca_file.as_deref().map(certificates).transpose().at("tls.ca_file")?.unwrap_or_default();
        let identity = match (&config.certificate_file, &config.key_file) {
            (None, None) => None,
            (Some(certificate), Some(key)) => Some(Identity::load(certificate, key, config)?),
            _ => return Err(Error::setup("tls: `certificate_file` and `key_file` go together; set both, or neither")),
        };
        Ok(Self { authorities: pems(&authorities)?, identity, verify: config.verifies() })
    }

    pub fn for_sockets(&self) -> Result<native_tls::TlsConnector> {
        let mut builder = native_tls::TlsConnector::builder();
        builder.disable_built_in_roots(!self.authorities.is_empty()).danger_accept_invalid_certs(!self.verify);
        for pem in &self.authorities {
            builder.add_root_certificate(native_tls::Certificate::from_pem(pem).map_err(unusable)?);
        }
        if let Some(Identity { chain, key }) = &self.identity {
            builder.identity(native_tls::Identity::from_pkcs8(&chain.concat(), key).map_err(unusable)?);
        }
        builder.build().map_err(unusable)
    }

    pub fn for_http(&self) -> Result<ureq::tls::TlsConfig> {
        use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsProvider};
        let parse = |pems: &[Vec<u8>]| -> Result<Vec<_>> {
            pems.iter().map(|pem| Certificate::from_pem(pem).map_err(unusable)).collect()
        };
        let roots =
            if self.authorities.is_empty() { RootCerts::PlatformVerifier } else { parse(&self.authorities)?.into() };
        let mut builder = ureq::tls::TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots);
        if let Some(Identity { chain, key }) = &self.identity {
            let key = PrivateKey::from_pem(key).map_err(unusable)?;
            builder = builder.client_cert(Some(ClientCert::new_with_certs(&parse(chain)?, key)));
        }
        Ok(builder.disable_verification(!self.verify).build())
    }

    pub fn for_smtp(&self, host: &str) -> Result<smtp::TlsParameters> {
        let mut builder = smtp::TlsParameters::builder(host.to_owned()).dangerous_accept_invalid_certs(!self.verify);
        for pem in &self.authorities {
            let authority = smtp::Certificate::from_pem(pem).map_err(unusable)?;
            builder = builder.certificate_store(smtp::CertificateStore::None).add_root_certificate(authority);
        }
        if let Some(Identity { chain, key }) = &self.identity {
            builder = builder.identify_with(smtp::Identity::from_pem(&chain.concat(), key).map_err(unusable)?);
        }
        builder.build().map_err(unusable)
    }
}

impl Identity {
    fn load(certificate: &Path, key_path: &Path, config: &TlsConfig) -> Result<Self> {
        let chain = certificates(certificate).at("tls.certificate_file")?;
        let mistake = |problem| Error::setup(format_args!("tls.key_file: {} {problem}", key_path.display()));
        // With no password at all, OpenSSL would ask for one on the terminal.
        let password = config.key_password.as_ref().map_or("", |password| password.expose());
        let key = PKey::private_key_from_pem_callback(&read(key_path).at("tls.key_file")?, |mut buffer| {
            Ok(std::io::Write::write(&mut buffer, password.as_bytes()).unwrap_or_default())
        });
        let key = key.map_err(|_| mistake("holds no key in PEM, or `key_password` does not open it"))?;
        if !chain[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err(mistake("is not the key of the first certificate in `certificate_file`"));
        }
        Ok(Self { chain: pems(&chain)?, key: key.private_key_to_pem_pkcs8().map_err(unusable)? })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::setup(format_args!("cannot read {}: {error}", path.display())))
}

/// At least one.
fn certificates(path: &Path) -> Result<Vec<X509>> {
    X509::stack_from_pem(&read(path)?).ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        let path = path.display();
        Error::setup(format_args!(
            "{path} holds no certificate in PEM; `keytool -list -rfc` prints those of a Java store"
        ))
    })
}

fn pems(certificates: &[X509]) -> Result<Vec<Vec<u8>>> {
    certificates.iter().map(|certificate| certificate.to_pem().map_err(unusable)).collect()
}

fn unusable(error: impl std::fmt::Display) -> Error {
    Error::setup(error).at("tls")
}
