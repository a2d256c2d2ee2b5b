//! All that exists in one run, apart from the processes' own memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};

use landfall_core::error;
use landfall_core::sync::lock;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::faults::{Faults, Signal};
use crate::pipeline::Pipeline;
use crate::servers::hbase::Table;
use crate::servers::hdfs::Namespace;
use crate::servers::iceberg::{Cache, Contents};
use crate::servers::kafka::cluster::Cluster;
use crate::servers::metastore::Catalog;

/// The outcome of a check.
pub type Verdict = Result<(), String>;

pub struct World {
    pub pipeline: Pipeline,
    /// All that were ever started.
    pub processes: Vec<Process>,
    pub faults: Faults,
    pub kafka: Cluster,
    pub hdfs: Namespace,
    pub hive: Catalog,
    pub hbase: Table,
    pub observed: Observed,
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
            faults: Faults::draw(),
            kafka: Cluster::draw(),
            hdfs: Namespace::default(),
            hive: Catalog::draw(),
            hbase: Table::default(),
            observed: Observed::default(),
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

    pub fn signal(&mut self, id: usize, signal: Signal) {
        self.note(format_args!("p{id} gets a {signal:?}"));
        let process = &mut self.processes[id];
        match signal {
            Signal::Kill => process.alive = false,
            Signal::Freeze(duration) => process.frozen_until = process.frozen_until.max(Instant::now() + duration),
            Signal::Stop => process.stop.cancel(),
        }
    }

    pub fn living(&self) -> Vec<usize> {
        (0..self.processes.len()).filter(|&id| self.processes[id].alive).collect()
    }
}

pub struct Process {
    pub alive: bool,
    pub frozen_until: Instant,
    pub stop: CancellationToken,
    /// How it ended, unless it was killed.
    pub exit: Option<error::Result<()>>,
    /// How many milliseconds its clock is ahead.
    pub skew: i64,
}

impl Process {
    pub fn is_running(&self) -> bool {
        self.alive && self.frozen_until <= Instant::now()
    }
}

/// What readers have seen, and must therefore stay.
#[derive(Default)]
pub struct Observed {
    /// Published files that their writers have closed, by path.
    pub finished: BTreeMap<String, Vec<u8>>,
    /// The paths of the deltas that Hive has shown, and the ids in them.
    pub deltas: BTreeSet<String>,
    pub hive_ids: BTreeSet<i64>,
    pub iceberg: Contents,
    pub iceberg_files: Cache,
    /// The offsets of each group, by partition, when they were last checked.
    pub offsets: BTreeMap<String, Vec<i64>>,
    /// By a mirror's name and a partition: how many of its changes the mirror is known to have.
    pub mirrored: BTreeMap<(&'static str, usize), usize>,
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
