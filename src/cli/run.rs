//! `landfall run`

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::config::Interval;
use landfall_core::error::{Error, Kind, Result};
use landfall_core::memory::BUDGET;
use landfall_core::record::Totals;
use landfall_engine::Topology;
use landfall_engine::run::{Ending, Run};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Pipeline, log, terminal};
use crate::memory::budget;
use crate::web::Server;

/// Workers keep shorter limits of their own. This one keeps the promise of 30 s whatever they do.
const STOP_LIMIT: Duration = Duration::from_secs(28);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) pipeline: Pipeline,
    /// Stop once all that the topics hold now has landed
    #[arg(long)]
    until_end: bool,
    /// Fail if Kafka has not answered for this long since the start; with --until-end, also a sink's server
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    patience: Interval,
}

pub async fn execute(Options { pipeline, until_end, patience }: Options) -> Result<()> {
    let ending = if until_end { Ending::AtEnd } else { Ending::Never };
    let prepare = async || {
        let config = pipeline.config()?;
        let server = config.http.as_ref().map(Server::plan).transpose()?;
        Ok((Topology::new(config.plan().await?)?, server))
    };
    complete(prepare, ending, patience.0).await
}

/// Runs until the ending or a signal, and prints the counts.
pub async fn complete(
    prepare: impl AsyncFn() -> Result<(Topology, Option<Server>)>,
    ending: Ending,
    patience: Duration,
) -> Result<()> {
    let (mut signals, mut outgrown) = (Signals::listen()?, None::<(SchemaRef, Error)>);
    let mut orders = None;
    loop {
        let preparing = async {
            let (topology, server) = prepare().await?;
            if let Some(limit) = budget(topology.plan.memory) {
                BUDGET.set_limit(limit);
            }
            match outgrown.take() {
                Some((columns, error)) if columns == *topology.plan.spout.schema() => Err(error),
                _ => Ok((Arc::new(Run::prepare(topology, ending, patience).await?), server)),
            }
        };
        let (run, server) = tokio::select! {
            prepared = preparing => prepared?,
            () = signals.next() => return Ok(()),
        };
        if let Some(orders) = orders {
            run.controls.follow(orders);
        }
        match attend(&run, server, &mut signals).await {
            Err(error) if error.kind() == Kind::Outgrown && signals.has_come => return Ok(()),
            Err(error) if error.kind() == Kind::Outgrown => {
                tracing::info!("{error}; planning anew");
                outgrown = Some((run.topology.plan.spout.schema().clone(), error));
                orders = Some(run.controls.orders());
            }
            outcome => return outcome,
        }
    }
}

async fn attend(run: &Arc<Run>, server: Option<Server>, signals: &mut Signals) -> Result<()> {
    let plan = &run.topology.plan;
    tracing::info!("{} is reading {}", plan.name, plan.spout.subscription);
    let stopping = async {
        signals.next().await;
        tracing::info!("committing and stopping; another signal stops at once");
        run.stop();
        let _ = tokio::time::timeout(STOP_LIMIT, signals.next()).await;
        Err(Error::outage("stopped before the last commits. Nothing is lost: the next run goes on from those before"))
    };
    let serving = async {
        let Some(server) = server else { return std::future::pending().await };
        server.serve(run.clone()).await
    };
    // First, so that no worker joins its group if the address is taken.
    let outcome = tokio::select! { biased;
        Err(error) = serving => return Err(error),
        outcome = run.complete() => outcome,
        outcome = stopping => outcome,
        never = show_progress(run) => match never {},
    };
    log::flush();
    // Standard output is often the log's pipe, which may be full.
    let _ = tokio::time::timeout(
        log::PATIENCE,
        tokio::task::spawn_blocking({
            let run = run.clone();
            move || print_counts(&run)
        }),
    )
    .await;
    outcome
}

struct Signals {
    kinds: [Signal; 2],
    has_come: bool,
}

impl Signals {
    fn listen() -> Result<Self> {
        let listen = |kind: SignalKind| signal(kind).map_err(Error::halt);
        Ok(Self { kinds: [listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?], has_come: false })
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.kinds;
        tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
        }
        self.has_come = true;
    }
}

async fn show_progress(run: &Run) -> Infallible {
    let template = if run.progress().is_some() {
        "{wide_bar} {percent:>3}%  {msg}, {eta} left"
    } else {
        "{spinner} {msg} in {elapsed}"
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = terminal::BARS.add(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear));
    while !bar.is_hidden() {
        if let Some((done, all)) = run.progress().filter(|(_, all)| *all > 0) {
            bar.set_length(all);
            bar.set_position(done);
        }
        bar.set_message(format!("{} records", HumanCount(run.meter("spout").totals().read)));
        bar.tick();
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    std::future::pending().await
}

fn print_counts(run: &Run) {
    let row = |name: &str, totals: Totals| {
        let counts = [totals.read, totals.written, totals.filtered, totals.rejected].map(|count| count.to_string());
        [name.to_owned()].into_iter().chain(counts).collect::<Vec<String>>()
    };
    let Topology { plan, sinks, .. } = &run.topology;
    let ran = (0..).zip(&plan.nodes).filter(|(index, _)| plan.stages.iter().any(|stage| stage.nodes.contains(index)));
    let nodes = ran.map(|(_, node)| row(&node.name, run.meter(&node.name).totals()));
    let letters = sinks
        .keys()
        .filter(|name| TaskName::of(name).is_letters())
        .map(|name| run.meter(name).totals().written)
        .reduce(|all, more| all + more);
    let letters = letters.map(|written| row(DEAD_LETTERS, Totals { read: written, written, ..Totals::default() }));
    if log::is_json() {
        // Containers and journals mix both outputs, and a table would break the lines of JSON.
        return nodes
            .chain(letters)
            .for_each(|row| tracing::info!("{} took {} rows and passed on {}", row[0], row[1], row[2]));
    }
    terminal::table(&["component", "in", "out", "filtered", "rejected"], nodes.chain(letters));
    for (cause, count) in run.left_alone.counts() {
        terminal::say(format_args!("left alone, {cause}: {count}"));
    }
}
