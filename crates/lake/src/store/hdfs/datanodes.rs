//! The DataNodes that have stopped answering. The NameNode goes on dealing blocks to those for ten minutes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use landfall_core::sync::lock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

use super::rpc::DataNode;

/// How long a DataNode has to answer, and the pause between two looks at a dead one.
const PATIENCE: Duration = Duration::from_secs(5);
/// By then the NameNode knows too.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(15 * 60);

pub struct DeadDataNodes {
    by_address: Arc<Mutex<BTreeMap<String, DataNode>>>,
    uses_host_names: bool,
    runtime: Handle,
}

impl DeadDataNodes {
    pub fn new(uses_host_names: bool, runtime: Handle) -> Self {
        Self { by_address: Arc::default(), uses_host_names, runtime }
    }

    pub fn all(&self) -> Vec<DataNode> {
        lock(&self.by_address).values().cloned().collect()
    }

    /// Tries them all at once, and returns the address of the first that turns out to be dead.
    pub async fn find_among(&self, datanodes: Vec<DataNode>) -> Option<String> {
        let mut trials = FuturesUnordered::from_iter(datanodes.into_iter().map(async |datanode| {
            let host = if self.uses_host_names { &datanode.id.host } else { &datanode.id.ip };
            let address = format!("{host}:{}", datanode.id.data_port);
            let is_known = lock(&self.by_address).contains_key(&address);
            (is_known || !answers(&address).await).then_some((address, datanode))
        }));
        while let Some(trial) = trials.next().await {
            if let Some((address, datanode)) = trial {
                self.add(address.clone(), datanode);
                return Some(address);
            }
        }
        None
    }

    /// It is taken back as soon as it answers, or a rolling restart would leave no DataNode to write to.
    fn add(&self, address: String, datanode: DataNode) {
        if lock(&self.by_address).insert(address.clone(), datanode).is_some() {
            return;
        }
        tracing::info!("new blocks avoid the DataNode {address}");
        let (by_address, since) = (self.by_address.clone(), Instant::now());
        self.runtime.spawn(async move {
            while since.elapsed() < FORGOTTEN_AFTER {
                if answers(&address).await {
                    tracing::info!("the DataNode {address} answers again");
                    break;
                }
                sleep(PATIENCE).await;
            }
            lock(&by_address).remove(&address);
        });
    }
}

/// The kernel accepts connections for a frozen process too, but only one that runs hangs up when its client does.
async fn answers(address: &str) -> bool {
    let trial = async {
        let mut stream = TcpStream::connect(address).await.ok()?;
        stream.shutdown().await.ok()?;
        stream.read(&mut [0]).await.ok()
    };
    matches!(timeout(PATIENCE, trial).await, Ok(Some(_)))
}
