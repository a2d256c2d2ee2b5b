//! The threads on which the HDFS clients send their packets, read the answers and renew their leases.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread::available_parallelism;

use landfall_core::error::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// Sending is a quarter of the work even for plain text. More threads would only wake each other for each packet.
const CORES_PER_THREAD: usize = 4;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let threads = available_parallelism().map_or(1, NonZero::get).div_ceil(CORES_PER_THREAD);
    Builder::new_multi_thread().worker_threads(threads).thread_name("hdfs").enable_all().build()
});

pub fn handle() -> Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(Error::halt)
}
