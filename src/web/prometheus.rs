//! `/metrics`. The registry is filled for each scrape, so the workers keep nothing but their meters.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use landfall_core::error::Error;
use landfall_core::metrics::Reading;
use landfall_engine::run::controls::Phase;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::config::Role;
use super::status::{Sink, Status, reading, still_since};
use super::{App, Refusal};

type Labels = Vec<(&'static str, String)>;
type Series = Vec<(Labels, f64)>;

pub async fn scrape(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Refusal> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], render(&app).map_err(Error::halt)?))
}

fn render(app: &App) -> Result<String, fmt::Error> {
    let (run, status) = (&app.run, Status::take(app, Role::Viewer));
    let pipeline = [("pipeline".into(), status.name.clone().into())];
    let mut registry = Registry::with_prefix_and_labels("landfall", pipeline.into_iter());
    let flag = |is_so: bool| f64::from(u8::from(is_so));
    let seconds = |millis: i64| millis as f64 / 1000.0;

    let readings = Vec::from_iter(status.blockable().map(|(name, _)| (name, reading(run, name))));
    let mut counter = |name: &str, help: &str, label: &'static str, value: fn(&Reading) -> f64| {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (name, reading) in &readings {
            if label == "component" || status.sinks.iter().any(|sink| sink.name == **name) {
                family.get_or_create(&vec![(label, name.to_string())]).inc_by(value(reading));
            }
        }
        registry.register(name, help, family);
    };
    counter("rows_in", "Rows that reached the component", "component", |it| it.totals.read as f64);
    counter("rows_out", "Rows passed on, or committed by a sink", "component", |it| it.totals.written as f64);
    counter("rows_filtered", "Rows dropped on purpose", "component", |it| it.totals.filtered as f64);
    counter("rows_rejected", "Rows that became dead letters", "component", |it| it.totals.rejected as f64);
    counter("busy_seconds", "Time that workers spent in the component", "component", |it| it.busy.as_secs_f64());
    counter("errors", "Attempts that failed and are retried", "component", |it| it.errors as f64);
    counter("sink_commits", "Commits that held rows", "sink", |it| it.commits as f64);
    counter("sink_commit_wait_seconds", "Time that their first rows waited", "sink", |it| it.commit_wait.as_secs_f64());

    let mut gauge = |name: &str, help: &str, series: Series| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        series.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).set(*value));
        registry.register(name, help, family);
    };
    let by_sink = |value: &dyn Fn(&Sink) -> Option<f64>| -> Series {
        status.sinks.iter().filter_map(|sink| Some((vec![("sink", sink.name.clone())], value(sink)?))).collect()
    };
    gauge(
        "blocked",
        "1 while the component waits for a server that has failed",
        status.blockable().map(|(name, fault)| (vec![("component", name.to_owned())], flag(fault.is_some()))).collect(),
    );
    gauge("sink_lag_offsets", "Offsets yet to commit, in all partitions", by_sink(&|sink| Some(sink.lag? as f64)));
    gauge(
        "sink_last_commit_timestamp_seconds",
        "The sink's oldest last commit among the partitions with lag, or else its latest",
        // From its start if it has never committed, so that an alert fires for that too.
        by_sink(&|sink| still_since(status.partitions.iter().filter(|lag| lag.sink == sink.name)).map(seconds)),
    );
    gauge("build_info", "Always 1", vec![(vec![("version", status.version.clone())], 1.0)]);

    let groups = run.topology.plan.stages.iter().map(|stage| &stage.group.id);
    let partitions: usize = groups.map(|group| run.controls.partitions(group).len()).sum();
    for (name, help, value) in [
        ("workers", "Threads for each stage", status.workers as f64),
        ("assigned_partitions", "Partitions that this process holds, over all stages", partitions as f64),
        ("paused", "1 while an operator has paused this process", flag(status.paused)),
        ("rebalancing", "1 while a worker waits for its partitions", flag(status.state == Phase::Rebalancing)),
        ("start_time_seconds", "When this process started", seconds(status.started_at)),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}
