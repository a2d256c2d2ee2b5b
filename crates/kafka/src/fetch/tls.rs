//! TLS to a broker, as librdkafka's settings describe it.

use std::error::Error;
use std::net::TcpStream;
use std::path::Path;
use std::sync::OnceLock;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::ssl::{HandshakeError, Ssl, SslContext, SslContextBuilder, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::{X509, X509VerifyResult};
use rdkafka::config::ClientConfig;

/// Those of `ssl.*` that are followed here.
pub const SETTINGS: &[&str] = &[
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.key.location",
    "ssl.key.pem",
    "ssl.key.password",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.cipher.suites",
    "ssl.endpoint.identification.algorithm",
];

type Outcome<T> = Result<T, Box<dyn Error>>;

pub struct Tls {
    config: ClientConfig,
    verifies: bool,
    checks_name: bool,
    /// Kept, since reading the system's CAs takes far longer than a handshake.
    context: OnceLock<SslContext>,
}

impl Tls {
    pub fn new(config: ClientConfig, verifies: bool, checks_name: bool) -> Self {
        Self { config, verifies, checks_name, context: OnceLock::new() }
    }

    pub fn connect(&self, host: &str, socket: TcpStream) -> Outcome<SslStream<TcpStream>> {
        let context = match self.context.get() {
            Some(context) => context,
            None => self.build().map(|context| self.context.get_or_init(|| context))?,
        };
        // To DNS, a dot at the end marks a full name. No certificate has it.
        let host = host.strip_suffix('.').unwrap_or(host);
        let (mut session, ip) = (Ssl::new(context)?, host.parse().ok());
        if ip.is_none() {
            session.set_hostname(host)?;
        }
        match ip {
            _ if !self.checks_name => {}
            Some(ip) => session.param_mut().set_ip(ip)?,
            None => session.param_mut().set_host(host)?,
        }
        session.connect(socket).map_err(|error| match error {
            HandshakeError::WouldBlock(_) => "no answer in time".into(),
            HandshakeError::Failure(stream)
                if self.verifies && stream.ssl().verify_result() != X509VerifyResult::OK =>
            {
                format!("its certificate is not trusted: {}", stream.ssl().verify_result()).into()
            }
            error => error.into(),
        })
    }

    fn build(&self) -> Outcome<SslContext> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_verify(if self.verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
        // One read from the socket for each record, and not two.
        context.set_read_ahead(true);
        if let Some(suites) = self.config.get("ssl.cipher.suites") {
            context.set_cipher_list(suites)?;
        }
        self.trust(&mut context)?;
        self.identify(&mut context)?;
        Ok(context.build())
    }

    fn trust(&self, context: &mut SslContextBuilder) -> Outcome<()> {
        let (location, pem) = (self.config.get("ssl.ca.location").map(Path::new), self.config.get("ssl.ca.pem"));
        for authority in pem.map(|pem| X509::stack_from_pem(pem.as_bytes())).transpose()?.unwrap_or_default() {
            context.cert_store_mut().add_cert(authority)?;
        }
        match location {
            Some(folder) if folder.is_dir() => context.load_verify_locations(None, Some(folder))?,
            Some(file) => context.set_ca_file(file)?,
            None if pem.is_none() => context.set_default_verify_paths()?,
            None => {}
        }
        Ok(())
    }

    fn identify(&self, context: &mut SslContextBuilder) -> Outcome<()> {
        if let Some(pem) = self.pem("ssl.certificate")? {
            let mut chain = X509::stack_from_pem(&pem)?.into_iter();
            let own = chain.next().ok_or("the client's certificate is not PEM")?;
            context.set_certificate(&own)?;
            chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer))?;
        }
        if let Some(pem) = self.pem("ssl.key")? {
            let password = self.config.get("ssl.key.password").unwrap_or_default();
            let key = PKey::private_key_from_pem_passphrase(&pem, password.as_bytes())?;
            context.set_private_key(&key)?;
        }
        if let Some(keystore) = self.file("ssl.keystore")? {
            let password = self.config.get("ssl.keystore.password").unwrap_or_default();
            let store = Pkcs12::from_der(&keystore)?.parse2(password)?;
            let (own, key) = store.cert.zip(store.pkey).ok_or("the keystore lacks a certificate or its key")?;
            context.set_certificate(&own)?;
            context.set_private_key(&key)?;
            store.ca.into_iter().flatten().try_for_each(|issuer| context.add_extra_chain_cert(issuer))?;
        }
        Ok(())
    }

    /// What `NAME.pem` holds, or else the file at `NAME.location`.
    fn pem(&self, name: &str) -> Outcome<Option<Vec<u8>>> {
        self.config.get(&format!("{name}.pem")).map_or_else(|| self.file(name), |pem| Ok(Some(pem.into())))
    }

    fn file(&self, name: &str) -> Outcome<Option<Vec<u8>>> {
        let read = |path: &str| std::fs::read(path).map_err(|error| format!("{path}: {error}"));
        Ok(self.config.get(&format!("{name}.location")).map(read).transpose()?)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use openssl::asn1::Asn1Time;
    use openssl::hash::MessageDigest;
    use openssl::pkey::Private;
    use openssl::ssl::SslAcceptor;
    use openssl::x509::X509Name;
    use openssl::x509::extension::SubjectAlternativeName;

    use super::*;

    /// Self-signed, for the host `broker`.
    fn identity(subject: &str) -> Outcome<(X509, PKey<Private>)> {
        let (key, mut name, mut certificate) = (PKey::ec_gen("prime256v1")?, X509Name::builder()?, X509::builder()?);
        name.append_entry_by_text("O", subject)?;
        let name = name.build();
        certificate.set_version(2)?;
        certificate.set_subject_name(&name)?;
        certificate.set_issuer_name(&name)?;
        certificate.set_pubkey(&key)?;
        certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
        certificate.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        let hosts = SubjectAlternativeName::new().dns("broker").build(&certificate.x509v3_context(None, None))?;
        certificate.append_extension(hosts)?;
        certificate.sign(&key, MessageDigest::sha256())?;
        Ok((certificate.build(), key))
    }

    #[test]
    fn a_broker_must_have_a_trusted_certificate_for_its_name() -> Outcome<()> {
        let ((own, key), (other, _)) = (identity("own")?, identity("other")?);
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        acceptor.set_certificate(&own)?;
        acceptor.set_private_key(&key)?;
        let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0")?);
        for (authority, host, verifies, checks_name, is_accepted) in [
            (&own, "broker", true, true, true),
            (&own, "broker.", true, true, true),
            (&own, "impostor", true, true, false),
            (&own, "127.0.0.1", true, true, false),
            (&own, "impostor", true, false, true),
            (&other, "broker", true, false, false),
            (&other, "impostor", false, false, true),
        ] {
            let mut config = ClientConfig::new();
            config.set("ssl.ca.pem", String::from_utf8(authority.to_pem()?)?);
            let (client, (server, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
            let outcome = std::thread::scope(|threads| {
                threads.spawn(|| drop(acceptor.accept(server)));
                Tls::new(config, verifies, checks_name).connect(host, client)
            });
            match outcome {
                Ok(_) => assert!(is_accepted, "{host}"),
                Err(error) => assert!(!is_accepted && error.to_string().contains("not trusted"), "{host}: {error}"),
            }
        }
        Ok(())
    }
}
