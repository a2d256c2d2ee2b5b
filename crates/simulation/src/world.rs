//! All that exists in one run, apart from the processes' own memory.

use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use landfall_core::sync::lock;
use tokio::time::Instant;

use crate::broker::Broker;
use crate::checks::{Verdict, Witness};
use crate::group::Coordinator;
use crate::hbase::Cells;
use crate::hdfs::NameSpace;
use crate::hive::Catalog;
use crate::kafka::Log;
use crate::network::Network;
use crate::pipeline::Pipeline;
use crate::process::Process;

pub struct World {
    pub pipeline: Pipeline,
    /// All that were ever started.
    pub processes: Vec<Process>,
    pub network: Network,
    pub log: Log,
    pub broker: Broker,
    pub coordinator: Coordinator,
    pub hdfs: NameSpace,
    pub hive: Catalog,
    pub hbase: Cells,
    pub witness: Witness,
    /// The first one.
    pub failure: Option<String>,
    pub trace: Option<Vec<String>>,
    began: Instant,
}

impl World {
    pub fn draw(traced: bool) -> Self {
        let mut world = Self {
            pipeline: Pipeline::draw(),
            processes: Vec::new(),
            network: Network::draw(),
            log: Log::draw(),
            broker: Broker::default(),
            coordinator: Coordinator::draw(),
            hdfs: NameSpace::default(),
            hive: Catalog::draw(),
            hbase: Cells::default(),
            witness: Witness::default(),
            failure: None,
            trace: traced.then(Vec::new),
            began: Instant::now(),
        };
        world.note(world.pipeline.toml.clone());
        world
    }

    pub fn note(&mut self, event: impl Display) {
        if let Some(trace) = &mut self.trace {
            let line = format!("{:8.3} {event}", self.began.elapsed().as_secs_f64());
            tracing::info!(target: "landfall", "{line}");
            trace.push(line);
        }
    }

    pub fn check(&mut self, verdict: Verdict) {
        if let (Err(failure), None) = (verdict, &self.failure) {
            self.note(format_args!("FAILED: {failure}"));
            self.failure = Some(format!("after {:?}, {failure}", self.began.elapsed()));
        }
    }
}

/// The clients' traits ask for `Send` and `Sync`, though there is only one thread.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        lock(&self.0)
    }
}

pub fn chance(probability: f64) -> bool {
    fastrand::f64() < probability
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

pub fn millis(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}
