//! Gives `object_store` the HTTP client and the hashes that the rest of landfall uses.

use async_trait::async_trait;
use landfall_core::error::{Error, Result};
use landfall_net::tls::Tls;
use object_store::ClientOptions;
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, HttpClient, HttpConnector, HttpError, HttpErrorKind,
    HttpRequest, HttpResponse, HttpService, Signer, SigningAlgorithm, SpawnService,
};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::Sha256;
use tokio::runtime::Handle;

use super::config::S3Config;

/// It follows no redirect and uses no proxy.
#[derive(Clone, Debug)]
pub struct Connections {
    pub client: HttpClient,
    pub runtime: Option<Handle>,
}

impl Connections {
    /// They run on `runtime`, since all workers share them, and one that is busy or gone would stall the others.
    pub fn new(config: &S3Config, runtime: Option<Handle>) -> Result<Self> {
        let tls = Tls::load(&config.tls.clone().unwrap_or_default())?.for_sockets()?;
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .connect_timeout(config.timeout.0)
            .read_timeout(config.timeout.0)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .user_agent(concat!("landfall/", env!("CARGO_PKG_VERSION")));
        let client = Resendable(builder.build().map_err(Error::setup)?);
        let client = match runtime.clone() {
            Some(runtime) => HttpClient::new(SpawnService::new(client, runtime)),
            None => HttpClient::new(client),
        };
        Ok(Self { client, runtime })
    }
}

/// `object_store` sends only some requests again after a broken connection, but all of landfall's may be. MinIO breaks
/// one each time that it refuses a write without reading it.
#[derive(Clone, Debug)]
struct Resendable(reqwest::Client);

#[async_trait]
impl HttpService for Resendable {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        HttpService::call(&self.0, request).await.map_err(|error| match error.kind() {
            HttpErrorKind::Interrupted | HttpErrorKind::Unknown => HttpError::new(HttpErrorKind::Request, error),
            _ => error,
        })
    }
}

impl HttpConnector for Connections {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.client.clone())
    }
}

#[derive(Debug)]
pub struct OpenSsl;

impl CryptoProvider for OpenSsl {
    fn digest(&self, algorithm: DigestAlgorithm) -> object_store::Result<Box<dyn DigestContext>> {
        need_sha256(&algorithm)?;
        Ok(Box::new(Digest { hasher: Sha256::new(), digest: [0; 32] }))
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> object_store::Result<Box<dyn HmacContext>> {
        need_sha256(&algorithm)?;
        Ok(Box::new(Hmac { secret: secret.to_vec(), text: Vec::new(), code: Vec::new() }))
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> object_store::Result<Box<dyn Signer>> {
        Err(object_store::Error::NotSupported { source: "S3 has no use for RSA".into() })
    }
}

fn need_sha256(algorithm: &DigestAlgorithm) -> object_store::Result<()> {
    match algorithm {
        DigestAlgorithm::Sha256 => Ok(()),
        other => Err(object_store::Error::NotSupported { source: format!("the digest {other:?}").into() }),
    }
}

struct Digest {
    hasher: Sha256,
    digest: [u8; 32],
}

impl DigestContext for Digest {
    fn update(&mut self, data: &[u8]) {
        self.hasher.update(data);
    }

    fn finish(&mut self) -> object_store::Result<&[u8]> {
        self.digest = self.hasher.clone().finish();
        Ok(&self.digest)
    }
}

struct Hmac {
    secret: Vec<u8>,
    text: Vec<u8>,
    code: Vec<u8>,
}

impl HmacContext for Hmac {
    fn update(&mut self, data: &[u8]) {
        self.text.extend_from_slice(data);
    }

    fn finish(&mut self) -> object_store::Result<&[u8]> {
        let sign = || -> Result<Vec<u8>, ErrorStack> {
            let key = PKey::hmac(&self.secret)?;
            openssl::sign::Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(&self.text)
        };
        self.code = sign().map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        Ok(&self.code)
    }
}
