//! S3 and the stores that speak its protocol, through `object_store`.

mod bucket;
mod cell;
mod config;
mod credentials;
mod errors;
mod marker;
mod store;
mod transport;
mod upload;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use landfall_api::Client;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::tls::Tls;
use object_store::RetryConfig;
use object_store::aws::AmazonS3Builder;
use tokio::runtime::Handle;

use self::bucket::Bucket;
use self::config::Address;
pub use self::config::S3Config;
use self::credentials::Keys;
use self::store::S3Store;
pub use self::store::{SCHEMES, split_location};
use self::transport::Connections;
use super::contract::Store;

/// Beyond these, the sink starts again from its last commit.
const RETRIES: usize = 4;

/// All buckets behind the `[s3]` section.
pub struct S3 {
    config: S3Config,
    address: Address,
    runtime: Option<Handle>,
    /// Made for the first bucket, so that a pipeline without one reads neither keys nor certificates.
    access: OnceLock<Result<(Connections, Arc<Keys>)>>,
    buckets: Mutex<BTreeMap<String, S3Store>>,
}

/// Connects on demand. Without the section, the usual variables may stand in for it, and what is wrong with those
/// matters only to a pipeline that needs S3.
///
/// The connections run on the calling runtime, which must outlive them.
pub fn connect(section: Option<&S3Config>) -> Result<Client<S3>> {
    let client = |config: S3Config| {
        credentials::validate(&config)?;
        config.tls.as_ref().map(Tls::load).transpose()?;
        let (address, runtime) = (Address::of(&config)?, Handle::try_current().ok());
        Ok(Arc::new(S3 { config, address, runtime, access: OnceLock::new(), buckets: Mutex::default() }))
    };
    let client = client(section.cloned().unwrap_or_default()).map_err(|error: Error| error.within("s3"));
    if section.is_some() { client.map(Ok) } else { Ok(client) }
}

/// It goes into URLs as it is. Old buckets, and those of other stores, may have capitals and underscores.
pub fn check_bucket(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 255 {
        return Ok(());
    }
    Err(Error::setup(format_args!("{name:?} is not a bucket's name, which has only letters, digits, `-` and `.`")))
}

impl S3 {
    /// The bucket of a location such as `s3a://bucket/events`.
    pub(super) fn store_of(&self, location: &str) -> Result<Arc<dyn Store>> {
        let (scheme, name, _) = split_location(location)
            .ok_or_else(|| Error::setup(format_args!("`{location}` names no bucket; write s3://bucket/folder")))?;
        check_bucket(name)?;
        let mut buckets = lock(&self.buckets);
        if !buckets.contains_key(name) {
            let bucket = Arc::new(self.bucket(name)?);
            buckets.insert(name.to_owned(), S3Store { bucket, scheme, has_passed_trial: Arc::default() });
        }
        Ok(Arc::new(S3Store { scheme, ..buckets[name].clone() }))
    }

    fn bucket(&self, name: &str) -> Result<Bucket> {
        let builder = |connections: &Connections| {
            let retry =
                RetryConfig { max_retries: RETRIES, retry_timeout: self.config.timeout.0, ..Default::default() };
            AmazonS3Builder::new().with_http_connector(connections.clone()).with_retry(retry)
        };
        let access = self.access.get_or_init(|| {
            let connections = Connections::new(&self.config, self.runtime.clone())?;
            let keys = Keys::find(&self.config, &self.address, builder(&connections))?;
            Ok((connections, Arc::new(keys)))
        });
        let (connections, keys) = access.clone()?;
        let builder = builder(&connections);
        Bucket::new(name, &self.address, keys, connections, builder)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use landfall_core::config::parse;

    use super::bucket::Condition;
    use super::*;

    #[tokio::test]
    async fn each_kind_of_request_is_sent_again_after_a_reset() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for (number, mut client) in listener.incoming().flatten().enumerate() {
                // To close a socket with bytes unread resets it.
                client.peek(&mut [0]).unwrap();
                if number % 2 == 1 {
                    BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
                    let answer = "HTTP/1.1 200 OK\r\netag: new\r\nconnection: close\r\ncontent-length: 4\r\n\r\n<a/>";
                    client.write_all(answer.as_bytes()).unwrap();
                }
            }
        });
        let section = format!("endpoint = 'http://{endpoint}'\nregion = 'r'\naccess_key = 'a'\nsecret_key = 's'");
        let bucket = connect(Some(&parse(&section).unwrap())).unwrap().unwrap().bucket("b").unwrap();
        assert_eq!(bucket.put_if("/a", Condition::ETag("old"), "".into()).await.unwrap().unwrap(), "new");
        bucket.delete("/a").await.unwrap();
        bucket.abort_uploads("/a").await.unwrap();
    }
}
