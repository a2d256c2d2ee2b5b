//! The thread on which a process does its upkeep, one table at a time, so that no worker waits for a compaction.

use std::sync::OnceLock;

use futures::future::LocalBoxFuture;
use landfall_core::error::{Error, Result};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

type Work = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

pub enum Runner {
    /// It starts with its first work.
    Thread(OnceLock<Result<UnboundedSender<Work>>>),
    /// The caller does the work itself, as a simulation must.
    InPlace,
}

impl Runner {
    pub async fn start(&self, work: impl FnOnce() -> LocalBoxFuture<'static, ()> + Send + 'static) -> Result<()> {
        let Self::Thread(queue) = self else {
            work().await;
            return Ok(());
        };
        let queue = queue
            .get_or_init(|| spawn().map_err(|error| Error::outage(format_args!("cannot start its upkeep: {error}"))));
        queue
            .clone()?
            .send(Box::new(work))
            .map_err(|_| Error::halt("internal error: the upkeep of Iceberg tables has panicked"))
    }
}

fn spawn() -> std::io::Result<UnboundedSender<Work>> {
    let (sender, mut receiver) = unbounded_channel::<Work>();
    let thread = move || {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return };
        runtime.block_on(async {
            while let Some(work) = receiver.recv().await {
                work().await;
            }
        });
    };
    std::thread::Builder::new().name("upkeep".to_owned()).spawn(thread).map(|_| sender)
}
