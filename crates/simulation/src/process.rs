//! A landfall process: one future, which a kill drops and a freeze leaves unpolled.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use landfall::{Clients, PipelineConfig};
use landfall_api::Limits;
use landfall_core::config::Layers;
use landfall_core::error::{Error, Kind};
use landfall_engine::Topology;
use landfall_engine::plan::Plan;
use landfall_engine::run::{Ending, Run, worker};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::network::Link;
use crate::random::pick;
use crate::time;
use crate::world::{Process, Shared, Verdict};

/// As in `landfall run`.
const STOP_LIMIT: Duration = Duration::from_secs(28);
/// A process that is woken this often while no time passes will never let any pass.
const MOST_POLLS_AT_ONCE: u32 = 100_000;

/// The topics are tiny, and must still take a pipeline beyond each of these.
const LIMITS: Limits = Limits {
    reader_distance: 10,
    streamed_files: 2,
    new_series: 4,
    changed_keys: 8,
    quiet_table: Duration::from_secs(100),
};

/// How far a machine's clock may be off, either way.
pub const MAX_SKEW_MILLIS: i64 = 30_000;

pub fn start(world: &Shared, ending: Ending) -> usize {
    let (id, stop) = (world.lock().processes.len(), CancellationToken::new());
    let skew = pick(&[0, 0, fastrand::i64(-MAX_SKEW_MILLIS..MAX_SKEW_MILLIS)]);
    world.lock().note(format_args!("p{id} starts, with a clock that is {skew} ms ahead"));
    let process = Process { alive: true, frozen_until: Instant::now(), stop: stop.clone(), exit: None, skew };
    world.lock().processes.push(process);
    let link = Link { world: world.clone(), process: id };
    let task = tokio::task::spawn_local(obey_signals(link.clone(), live(link.clone(), ending, stop)));
    tokio::task::spawn_local(async move {
        let verdict = task.await.unwrap_or_else(|panic| Err(panic.to_string()));
        let mut world = link.world.lock();
        world.processes[id].alive = false;
        world.check(verdict.map_err(|failure| format!("process {id}: {failure}")));
    });
    id
}

async fn obey_signals(link: Link, life: impl Future<Output = Verdict>) -> Verdict {
    let (mut life, mut thaw) = (pin!(life), pin!(sleep(Duration::ZERO)));
    let mut polls = (Instant::now(), 0);
    poll_fn(|context| {
        let Process { alive, frozen_until, skew, .. } = link.world.lock().processes[link.process];
        let now = Instant::now();
        if !alive {
            return Poll::Ready(Ok(()));
        }
        if frozen_until > now {
            thaw.as_mut().reset(frozen_until);
            ready!(thaw.as_mut().poll(context));
        }
        polls = (now, if polls.0 == now { polls.1 + 1 } else { 0 });
        if polls.1 > MOST_POLLS_AT_ONCE {
            return Poll::Ready(Err("it spins".to_owned()));
        }
        time::skewed(skew, || life.as_mut().poll(context))
    })
    .await
}

async fn live(link: Link, ending: Ending, stop: CancellationToken) -> Verdict {
    let preparing = Run::prepare(topology(&link).await, ending, Duration::from_secs(30));
    let run = match stop.run_until_cancelled(preparing).await {
        None => {
            link.world.lock().processes[link.process].exit = Some(Ok(()));
            return Ok(());
        }
        // Kafka has outlasted its patience. The schedule starts another.
        Some(Err(error)) if error.kind() == Kind::Outage => return Ok(()),
        Some(run) => run.map_err(|error| error.to_string())?,
    };
    let plan = &run.topology.plan;
    let stages = plan.stages.iter().flat_map(|stage| (0..plan.workers).map(move |seat| (stage, seat)));
    let mut workers =
        stages.map(|(stage, seat)| worker::work(&run, stage, seat)).collect::<FuturesUnordered<_>>().collect::<()>();
    let exit = if stop.run_until_cancelled(&mut workers).await.is_some() {
        run.outcome()
    } else {
        run.stop();
        timeout(STOP_LIMIT, workers).await.map_or_else(|_| Err(Error::outage("it did not stop")), |()| run.outcome())
    };
    let mut world = link.world.lock();
    world.note(format_args!("p{} ends with {exit:?}", link.process));
    world.processes[link.process].exit = Some(exit.clone());
    match exit {
        Err(error) if error.kind() != Kind::Outage || !stop.is_cancelled() => Err(format!("it gave up: {error}")),
        Ok(()) if matches!(ending, Ending::Never) && !stop.is_cancelled() => Err("it stopped unasked".to_owned()),
        _ => Ok(()),
    }
}

pub async fn topology(link: &Link) -> Topology {
    let config = PipelineConfig::read(&Layers::of(&link.world.lock().pipeline.toml).unwrap()).unwrap();
    let client = Arc::new(link.clone());
    let stores = landfall_lake::store::Stores::of_hdfs(Ok(client.clone()));
    let rest = Err(Error::setup("the simulation has no REST catalog"));
    let lakehouse = landfall_lake::iceberg::Lakehouse::new(Ok(client.clone()), rest, stores.clone());
    let clients = Clients {
        kafka: Ok(client.clone()),
        hdfs: Ok(client.clone()),
        stores,
        lakehouse: lakehouse.without_threads().into(),
        hbase: Ok(client.clone()),
        metastore: Ok(client),
        solr: Err(Error::setup("the simulation has no Solr")),
        smtp: Err(Error::setup("the simulation sends no mail")),
    };
    Topology::new(Plan::new(config.definition(&clients, LIMITS)).await.unwrap()).unwrap()
}
