//! Finds the active NameNode, and finds it anew after any failure.
//!
//! hdfs-native's own failover waits for ever on a NameNode that is frozen, so each NameNode has a client to itself. No
//! call is ever repeated on another: it fails, and its sink recovers as from any outage.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::kerberos;
use tokio::runtime::Handle;

use super::config::HdfsConfig;
use super::{ERASURE_CODED, is_erasure_coded};

const AUTHENTICATION: &str = "hadoop.security.authentication";

pub struct NameNodes {
    /// Each with its address. They are made once, since one that has written is never freed.
    clients: Vec<(String, Client)>,
    active: Mutex<Option<Client>>,
    is_kerberized: bool,
    timeout: Duration,
    runtime: Handle,
}

impl NameNodes {
    pub fn new(config: &HdfsConfig) -> Result<Self> {
        let mut properties = config.properties.clone();
        if kerberos::is_configured() {
            properties.entry(AUTHENTICATION.to_owned()).or_insert("kerberos".to_owned());
        }
        let is_kerberized = properties.get(AUTHENTICATION).is_some_and(|way| !way.eq_ignore_ascii_case("simple"));
        if is_kerberized {
            // The crate only asks whether this is set, and then takes the best that a DataNode offers.
            properties.entry("dfs.data.transfer.protection".to_owned()).or_insert("authentication".to_owned());
        } else {
            properties.remove(AUTHENTICATION);
            // Without Kerberos it means nothing to Hadoop, but the crate would refuse to connect.
            properties.remove("hadoop.rpc.protection");
        }
        properties.insert("dfs.client.failover.max.attempts".to_owned(), "0".to_owned());
        let client = |address: &String| {
            let address = address.trim();
            let builder = ClientBuilder::new().with_url(format!("hdfs://{address}")).with_io_runtime(Handle::current());
            // The site files are in the properties already.
            match builder.with_config_dir("/dev/null").with_config(&properties).build() {
                Ok(client) => Ok((address.to_owned(), client)),
                Err(HdfsError::InvalidArgument(why)) if why.contains("configuration") => Err(Error::setup(why)),
                Err(_) => Err(Error::setup(format_args!("`{address}` is not a NameNode's `host:port`"))),
            }
        };
        let clients = config.namenodes.iter().map(client).collect::<Result<_>>()?;
        Ok(Self {
            clients,
            active: Mutex::default(),
            is_kerberized,
            timeout: config.timeout.0,
            runtime: Handle::current(),
        })
    }

    /// Asks all at once, if it is not known. A standby refuses to answer.
    pub async fn active(&self) -> Result<Client> {
        if let Some(client) = &*lock(&self.active) {
            return Ok(client.clone());
        }
        let greetings = self.clients.iter().map(async |(address, client)| (address, self.greet(client.clone()).await));
        let (mut answers, mut failures) = (FuturesUnordered::from_iter(greetings), BTreeMap::new());
        while let Some((address, answer)) = answers.next().await {
            match answer {
                Ok(client) => return Ok(lock(&self.active).insert(client).clone()),
                Err(failure) => drop(failures.insert(address, failure.to_string())),
            }
        }
        let mut causes = Vec::from_iter(failures.values().cloned());
        causes.dedup();
        if causes.len() > 1 {
            causes = failures.iter().map(|(address, cause)| format!("{address}: {cause}")).collect();
        }
        if !self.is_kerberized && causes.iter().any(|cause| cause.contains("SIMPLE authentication is not enabled")) {
            causes.push("HDFS asks for Kerberos, so add a [kerberos] section".to_owned());
        }
        Err(Error::outage(causes.join("; ")))
    }

    /// The crate asks the KDC on the thread that connects, so that is not a worker's.
    async fn greet(&self, client: Client) -> Result<Client> {
        let (is_kerberized, timeout) = (self.is_kerberized, self.timeout);
        let greeting = self.runtime.spawn_blocking(move || {
            if is_kerberized {
                kerberos::log_in()?;
            }
            Handle::current().block_on(within(timeout, client.get_file_info("/")))?;
            Ok(client)
        });
        greeting.await.map_err(Error::outage)?
    }

    /// Awaits a call to any of the clients.
    pub async fn watch<T>(&self, call: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
        within(self.timeout, call).await.inspect_err(|_| *lock(&self.active) = None)
    }
}

async fn within<T>(timeout: Duration, call: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
    let cause = match tokio::time::timeout(timeout, call).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) if is_erasure_coded(&error) => return Err(Error::setup(ERASURE_CODED)),
        Ok(Err(HdfsError::UnsupportedFeature(feature))) if feature.contains("encryption zone") => {
            return Err(Error::setup("it is in an encryption zone, which landfall cannot write to"));
        }
        Ok(Err(HdfsError::SASLError(why))) if why.starts_with("SIMPLE authentication is disabled") => {
            "it does not ask for Kerberos, so it cannot prove that it is the NameNode. If that is intended, set \
             \"hadoop.security.authentication\" = \"simple\" in hdfs.properties"
                .to_owned()
        }
        Ok(Err(HdfsError::GSSAPIError(_, _, cause))) => format!("Kerberos: {cause}"),
        Ok(Err(HdfsError::RPCError(class, _))) if class.ends_with("StandbyException") => {
            "not the active NameNode".to_owned()
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {}", humantime::format_duration(timeout)),
    };
    // The rest is a Java stack trace.
    Err(Error::outage(kerberos::explain(cause.lines().next().unwrap_or_default())))
}
