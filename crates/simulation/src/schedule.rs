//! The course of one run: a storm of faults, a calm in which all must heal by itself, and a clean end.

use std::time::Duration;

use landfall_engine::operate::audit;
use landfall_engine::run::Ending;
use tokio::time::{Instant, sleep, sleep_until};

use crate::checks::{days, iceberg, outcome};
use crate::faults::{Outage, Signal};
use crate::network::Link;
use crate::pipeline::Sink;
use crate::random::{chance, millis, pick};
use crate::request::Server;
use crate::servers::kafka::coordinator::{Connection, HEARTBEAT_INTERVAL};
use crate::servers::kafka::source::SourcePartition;
use crate::world::{Shared, Verdict, World};
use crate::{process, rival};

/// Enough for a session to time out, the longest back-off, a file to age, and two sweeps.
const HEALING_LIMIT: Duration = Duration::from_secs(200);
const ENDING_LIMIT: Duration = Duration::from_secs(90);

pub async fn play(world: Shared) -> Verdict {
    weather(&world).await?;
    outcome::exactly_once(&mut world.lock())?;
    let topology = process::topology(&Link { world: world.clone(), process: 0 }).await;
    let audited = audit::examine(&topology).await.map_err(|error| format!("the audit failed: {error}"))?;
    outcome::audited(&world.lock(), &audited)
}

/// The storm, the calm and the end, after which nothing may be left to do.
pub async fn weather(world: &Shared) -> Verdict {
    tokio::task::spawn_local(tick_servers(world.clone()));
    storm(world).await;
    calm(world).await?;
    end(world).await?;
    outcome::settled(&mut world.lock())
}

/// What the servers do by themselves.
pub async fn tick_servers(world: Shared) {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let world = &mut *world.lock();
        let events = world.kafka.tick(|process| {
            if !world.processes[process].is_running() {
                Connection::Silent
            } else if world.faults.outage(Server::Kafka, process).is_some() {
                Connection::Down
            } else {
                Connection::Up
            }
        });
        events.into_iter().for_each(|event| world.note(event));
        if chance(0.1) {
            world.hive.forget_empty_aborts();
        }
        if chance(0.02) {
            world.hive.clean(&mut world.hdfs);
        }
    }
}

async fn storm(world: &Shared) {
    let (processes, signal_rate, outage_rate) =
        (fastrand::usize(1..4), pick(&[0.0, 0.05, 0.15]), pick(&[0.0, 0.03, 0.1]));
    let ends_at = Instant::now() + millis(15_000..60_000);
    // The topic may go quiet first, and then no commit comes along to put things right.
    let quiet_from = ends_at - pick(&[Duration::ZERO, millis(0..10_000)]);
    while Instant::now() < ends_at {
        if world.lock().living().len() < processes && chance(0.7) {
            process::start(world, Ending::Never);
        }
        if Instant::now() < quiet_from {
            (0..fastrand::u8(..6)).for_each(|_| world.lock().kafka.source.produce());
        }
        sleep(millis(0..2000)).await;
        disturb(&mut world.lock(), signal_rate, outage_rate);
    }
}

fn disturb(world: &mut World, signal_rate: f64, outage_rate: f64) {
    let victim = fastrand::choice(world.living());
    if let Some(victim) = victim.filter(|_| chance(signal_rate)) {
        world.signal(victim, Signal::draw());
    }
    if chance(outage_rate) {
        let (server, lasting) = (pick(&Server::ALL), millis(0..pick(&[5000, 40_000])));
        let (only, frozen) = (victim.filter(|_| chance(0.4)), chance(0.5));
        world.note(format_args!("{server:?} is out for {lasting:?}; frozen: {frozen}; only for: {only:?}"));
        world.faults.outages.push(Outage { server, only, frozen, until: Instant::now() + lasting });
    }
    // It knows nothing of deletes.
    if world.kafka.source.database.is_none() && chance(0.3) {
        rival::act(world);
    }
    if chance(0.02) {
        world.note("a partition is added");
        world.kafka.source.partitions.push(SourcePartition::default());
    }
}

/// No one helps, except to start a process if none is left.
async fn calm(world: &Shared) -> Verdict {
    world.lock().note("the calm begins");
    world.lock().faults.stop();
    let thawed_at = world.lock().processes.iter().map(|process| process.frozen_until).max();
    let last_fault = thawed_at.unwrap_or_else(Instant::now).max(world.lock().faults.drained_at).max(Instant::now());
    sleep_until(last_fault).await;
    // A zombie takes a moment to learn what it is, and a process that was told to stop, to do so.
    sleep(Duration::from_secs(30)).await;
    if world.lock().living().is_empty() {
        process::start(world, Ending::Never);
        // Even if all has landed it must get its partitions, or the last to hold them will have been killed.
        sleep(Duration::from_secs(10)).await;
    }
    if world.lock().pipeline.is_routed {
        // What a zombie left in a table is cleared with the table's next row.
        world.lock().kafka.source.produce_everywhere();
    }
    let healed = |world: &mut World| outcome::settled(world).and_then(|()| days::all_declared(world));
    until(world, HEALING_LIMIT, healed).await.map_err(|failure| format!("it did not heal: {failure}"))
}

/// Stops all processes. Sometimes one more then lands a last few records, as `--until-end` does.
async fn end(world: &Shared) -> Verdict {
    let living = world.lock().living();
    living.iter().for_each(|&id| world.lock().signal(id, Signal::Stop));
    end_well(world, &living).await?;
    let has_iceberg = world.lock().pipeline.sinks.iter().any(|(sink, _)| *sink == Sink::Iceberg);
    if chance(0.3) || has_iceberg {
        if chance(0.3) {
            // That takes days, after which even the slowest clock is past what the fastest one wrote.
            sleep(Duration::from_millis(2 * process::MAX_SKEW_MILLIS.unsigned_abs())).await;
            world.lock().note("Kafka forgets the groups");
            world.lock().kafka.coordinator.groups.values_mut().for_each(|group| group.commits.clear());
        }
        (0..10).for_each(|_| world.lock().kafka.source.produce());
        end_well(world, &[process::start(world, Ending::AtEnd)]).await?;
    }
    let world = world.lock();
    let is_judged = !world.pipeline.is_routed && world.kafka.source.database.is_none();
    if is_judged { iceberg::has_no_orphans(&world) } else { Ok(()) }
}

pub async fn end_well(world: &Shared, processes: &[usize]) -> Verdict {
    until(world, ENDING_LIMIT, |world| {
        processes.iter().try_for_each(|&id| match &world.processes[id].exit {
            Some(Ok(())) => Ok(()),
            exit => Err(format!("process {id} did not end well in the calm: {exit:?}")),
        })
    })
    .await
}

async fn until(world: &Shared, limit: Duration, holds: impl Fn(&mut World) -> Verdict) -> Verdict {
    let deadline = Instant::now() + limit;
    loop {
        let verdict = holds(&mut world.lock());
        if verdict.is_ok() || Instant::now() > deadline {
            return verdict;
        }
        sleep(Duration::from_secs(3)).await;
    }
}
