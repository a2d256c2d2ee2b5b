//! Finds the active NameNode, and finds it anew after any failure.
//!
//! hdfs-native's own failover waits for ever on a NameNode that is frozen, so each NameNode has a client to itself. No
//! call is ever repeated on another: it fails, and its sink recovers as from any outage.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use hadoop_native::config::Configuration;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_net::kerberos;
use regex::Regex;
use tokio::runtime::Handle;

use super::config::HdfsConfig;
use super::properties;
use super::rpc::Rpc;
use super::runtime;

pub const ERASURE_CODED: &str = "it is erasure-coded, so it cannot be synced; leave `sync` out, or run `hdfs ec -setPolicy -replicate` on the folder";
/// The site files are in the properties already.
const NO_FOLDER: &str = "/dev/null";
/// How long a greeting waits for a client's connection before it tries a new one too.
const SECOND_TRY: Duration = Duration::from_secs(3);

pub struct NameNode {
    pub client: Client,
    pub rpc: Rpc,
    /// The name under which `client` holds its leases.
    pub lease_holder: String,
    /// The KMS no longer takes the client's token, as after a day or a restart, and the crate would never ask for another.
    is_spent: AtomicBool,
}

impl NameNode {
    fn new(address: &str, config: &Arc<Configuration>) -> Result<Arc<Self>> {
        let runtime = runtime::handle()?;
        let builder = ClientBuilder::new().with_url(format!("hdfs://{address}")).with_io_runtime(runtime.clone());
        let client = builder.with_config_dir(NO_FOLDER).with_config(config.iter()).build();
        let client = client.map_err(|error| match error {
            HdfsError::InvalidArgument(why) if why.contains("configuration") => Error::setup(why),
            HdfsError::OperationFailed(why) if why.contains("KMS") => Error::setup(why),
            _ => Error::setup(format_args!("`{address}` is not a NameNode's `host:port`")),
        })?;
        // The crate shows it nowhere else. Its version is pinned, and the tests would fail here if that changed.
        let shown = format!("{client:?}");
        let name = shown.split_once("client_name: \"").and_then(|(_, rest)| rest.split('"').next());
        let lease_holder = name.ok_or_else(|| Error::halt("internal error: the HDFS client has no name"))?.to_owned();
        Ok(Arc::new(Self {
            client,
            rpc: Rpc::new(address, config.clone(), runtime.clone()),
            lease_holder,
            is_spent: AtomicBool::new(false),
        }))
    }
}

pub struct NameNodes {
    /// Each with its address. They are kept as long as they answer, since a client that has written is never freed.
    known: Vec<(String, Mutex<Arc<NameNode>>)>,
    active: Mutex<Option<Arc<NameNode>>>,
    config: Arc<Configuration>,
    pub is_kerberized: bool,
    timeout: Duration,
}

impl NameNodes {
    pub fn new(addresses: &[String], section: &HdfsConfig) -> Result<Self> {
        let properties = properties::for_client(section).into_iter().collect();
        let config = Arc::new(Configuration::new(Some(NO_FOLDER.to_owned()), Some(properties)).map_err(Error::setup)?);
        let known = addresses.iter().map(|address| address.trim());
        let known = known.map(|address| Ok((address.to_owned(), Mutex::new(NameNode::new(address, &config)?))));
        Ok(Self {
            known: known.collect::<Result<_>>()?,
            active: Mutex::default(),
            config,
            is_kerberized: properties::is_kerberized(section),
            timeout: section.timeout.0,
        })
    }

    /// Asks all at once, if it is not known. A standby refuses to answer.
    pub async fn active(&self) -> Result<Arc<NameNode>> {
        if let Some(namenode) = &*lock(&self.active) {
            return Ok(namenode.clone());
        }
        let greetings = self.known.iter().map(async |(address, known)| (address, self.greet(address, known).await));
        let (mut answers, mut failures) = (FuturesUnordered::from_iter(greetings), BTreeMap::new());
        while let Some((address, answer)) = answers.next().await {
            match answer {
                Ok(namenode) => return Ok(lock(&self.active).insert(namenode).clone()),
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

    /// A connection that a firewall has forgotten stays silent for a quarter of an hour, and only a new client has another.
    async fn greet(&self, address: &str, known: &Mutex<Arc<NameNode>>) -> Result<Arc<NameNode>> {
        let old = lock(known).clone();
        let anew = async {
            let (address, config) = (address.to_owned(), self.config.clone());
            let new = self.try_out(move || NameNode::new(&address, &config)).await?;
            // Many calls may be doing this at once, and one new client will do for them all.
            let mut known = lock(known);
            if Arc::ptr_eq(&known, &old) {
                *known = new;
            }
            Ok(known.clone())
        };
        if old.is_spent.load(Ordering::Relaxed) {
            return anew.await;
        }
        let kept = old.clone();
        tokio::select! { biased;
            answer = self.try_out(move || Ok(kept)) => answer,
            answer = tokio::time::sleep(SECOND_TRY).then(|()| anew) => answer,
        }
    }

    /// Logging in asks the KDC on the calling thread, so that is not a worker's.
    async fn try_out(&self, make: impl FnOnce() -> Result<Arc<NameNode>> + Send + 'static) -> Result<Arc<NameNode>> {
        let (is_kerberized, timeout) = (self.is_kerberized, self.timeout);
        let greeting = runtime::handle()?.spawn_blocking(move || {
            if is_kerberized {
                kerberos::log_in()?;
            }
            let namenode = make()?;
            Handle::current().block_on(within(timeout, namenode.client.get_file_info("/")))?;
            Ok(namenode)
        });
        greeting.await.map_err(Error::outage)?
    }

    /// Awaits a call to any of the clients.
    pub async fn watch<T>(&self, call: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
        within(self.timeout, call).await.inspect_err(|error| {
            if let Some(namenode) = lock(&self.active).take() {
                namenode.rpc.hang_up();
                namenode.is_spent.fetch_or(error.to_string().contains("InvalidToken"), Ordering::Relaxed);
            }
        })
    }
}

/// Of a failure to sync.
pub fn is_erasure_coded(error: &HdfsError) -> bool {
    matches!(error, HdfsError::OperationFailed(why) if why.contains("erasure-coded"))
}

/// `None` if the NameNode has answered with an exception.
pub fn unless_refused<T>(answer: Result<T, HdfsError>) -> Result<Option<T>, HdfsError> {
    match answer {
        Err(HdfsError::RPCError(class, text)) if class.ends_with("StandbyException") => {
            Err(HdfsError::RPCError(class, text))
        }
        Err(HdfsError::RPCError(..) | HdfsError::FatalRPCError(..) | HdfsError::PermissionDenied(_)) => Ok(None),
        answer => answer.map(Some),
    }
}

async fn within<T>(timeout: Duration, call: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
    let cause = match tokio::time::timeout(timeout, call).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) if is_erasure_coded(&error) => return Err(Error::setup(ERASURE_CODED)),
        Ok(Err(HdfsError::OperationFailed(why))) if why.contains("no KMS provider") || why.contains("KMS URI") => {
            return Err(Error::setup(
                "it is in an encryption zone, but no KMS is known; set \"hadoop.security.key.provider.path\" = \
                 \"kms://https@host:port/kms\" in hdfs.properties",
            ));
        }
        Ok(Err(HdfsError::OperationFailed(why))) if why.contains("KMS") => without_token(&why),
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

/// The crate quotes a failed request's URL, whose query lets anyone decrypt as this user.
fn without_token(complaint: &str) -> String {
    let token = Regex::new(r"delegation=[^&)\s]*").expect("the pattern is valid");
    token.replace_all(complaint, "delegation=***").into_owned()
}
