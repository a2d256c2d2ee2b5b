//! Keeps a thread running for each worker that is wanted.

use std::sync::Arc;

use landfall_core::error::{Error, Result};

use super::process::Run;
use super::worker;
use crate::plan::MAX_WORKERS;

pub const WORKER_THREAD: &str = "worker";

impl Run {
    /// Runs each worker on a thread of its own, until all have stopped.
    pub async fn complete(self: &Arc<Self>) -> Result<()> {
        let stages = 0..self.topology.plan.stages.len();
        let workers = stages.flat_map(|stage| (0..MAX_WORKERS.into()).map(move |index| self.keep_worker(stage, index)));
        let nothing_to_read = self.has_nothing_to_read();
        futures::future::join_all(workers.filter(|_| !nothing_to_read)).await;
        self.outcome()
    }

    /// Has a worker of this index whenever one is wanted, and never two.
    async fn keep_worker(self: &Arc<Self>, stage: usize, index: usize) {
        let stopping = self.stopping(&self.topology.plan.stages[stage]);
        while stopping.run_until_cancelled(self.controls.until_worker_is_wanted(index, true)).await.is_some() {
            if let Err(error) = self.clone().work_on_thread(stage, index).await {
                self.fail(Error::halt(format_args!("a worker failed: {error}")), ());
            }
        }
    }

    async fn work_on_thread(self: Arc<Self>, stage: usize, index: usize) -> std::io::Result<()> {
        let (done, finished) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().name(WORKER_THREAD.to_owned()).spawn(move || {
            done.send(tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
                runtime.block_on(worker::work(&self, &self.topology.plan.stages[stage], index));
                // A call to a frozen server may still be blocking a thread.
                runtime.shutdown_background();
            }))
        })?;
        finished.await.map_err(|_| std::io::Error::other("it panicked"))?
    }
}
