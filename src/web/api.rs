//! The JSON routes. `docs/reference/dashboard.md` lists them.

use std::num::NonZeroU16;
use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use landfall_api::kafka::GroupMemberInfo;
use landfall_core::error::{Error, suggest};
use landfall_engine::plan::MAX_WORKERS;
use landfall_engine::run::controls::Phase;
use landfall_engine::run::samples::Sample;
use serde::{Deserialize, Serialize};

use super::config::Role;
use super::letters::{Filter, Page};
use super::pipeline::Pipeline;
use super::status::{Status, Trend};
use super::{App, Refusal};

type Answer<T> = Result<Json<T>, Refusal>;

/// Leaves out what the caller already has.
#[derive(Deserialize)]
pub struct Since {
    #[serde(default)]
    after: u64,
}

#[derive(Deserialize)]
pub struct Workers {
    workers: NonZeroU16,
}

#[derive(Serialize)]
pub struct Member {
    group: String,
    #[serde(flatten)]
    info: GroupMemberInfo,
    /// Whether this process holds its partitions.
    is_here: bool,
}

pub async fn status(State(app): State<Arc<App>>, Extension(role): Extension<Role>) -> Json<Status> {
    Json(Status::take(&app, role))
}

pub async fn pipeline(State(app): State<Arc<App>>, Extension(role): Extension<Role>) -> Json<Pipeline> {
    Json(Pipeline::take(&app, role))
}

pub async fn history(State(app): State<Arc<App>>, Query(Since { after }): Query<Since>) -> Json<Vec<Trend>> {
    Json(app.monitor.trends(&app.run, after))
}

/// Asked of Kafka each time, since every broker has to list all its groups for it.
pub async fn members(State(app): State<Arc<App>>) -> Answer<Vec<Member>> {
    let (admin, mut members) = (app.run.topology.kafka.admin()?, Vec::new());
    for group in app.run.topology.plan.stages.iter().map(|stage| &stage.group.id) {
        let (listed, held) = (admin.members(group).await?, app.run.controls.partitions(group));
        members.extend(listed.into_iter().map(|info| Member {
            group: group.clone(),
            is_here: info.partitions.iter().any(|partition| held.contains(partition)),
            info,
        }));
    }
    Ok(Json(members))
}

pub async fn dead_letters(State(app): State<Arc<App>>, Query(Since { after }): Query<Since>) -> Json<Vec<Sample>> {
    Json(app.run.samples.rejects(after))
}

pub async fn letters(State(app): State<Arc<App>>, filter: Result<Query<Filter>, QueryRejection>) -> Answer<Page> {
    let Query(filter) = filter.map_err(|refusal| Error::setup(refusal.body_text()))?;
    Ok(Json(app.letters.page(&app.run, &filter)?))
}

pub async fn tap(
    State(app): State<Arc<App>>,
    Path(component): Path<String>,
    Query(Since { after }): Query<Since>,
) -> Answer<Vec<Sample>> {
    let plan = &app.run.topology.plan;
    let node = plan.find(&component).ok_or_else(|| {
        let advice = suggest(&component, plan.nodes.iter().map(|node| node.name.as_str()));
        Refusal(StatusCode::NOT_FOUND, format!("no component is named `{component}`; {advice}"))
    })?;
    Ok(Json(app.run.samples.rows(node, after)))
}

pub async fn pause(app: State<Arc<App>>, role: Extension<Role>) -> Json<Status> {
    app.run.controls.set_paused(true);
    status(app, role).await
}

pub async fn resume(app: State<Arc<App>>, role: Extension<Role>) -> Json<Status> {
    app.run.controls.set_paused(false);
    status(app, role).await
}

pub async fn rebalance(
    app: State<Arc<App>>,
    role: Extension<Role>,
    query: Result<Query<Workers>, QueryRejection>,
) -> Answer<Status> {
    let workers = query.ok().map(|query| query.workers.get()).filter(|&workers| workers <= MAX_WORKERS);
    let workers =
        workers.ok_or_else(|| Error::setup(format_args!("workers: give a number from 1 to {MAX_WORKERS}")))?;
    app.run.controls.set_workers(workers.into());
    Ok(status(app, role).await)
}

/// A blocked sink leaves a process ready: it is blocked in every other too, and must stay in sight.
pub async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match app.run.phase() {
        _ if app.run.kafka_meter.reading().blocked.is_some() => (StatusCode::SERVICE_UNAVAILABLE, "Kafka is blocked\n"),
        Phase::Stopping => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        Phase::Rebalancing => (StatusCode::SERVICE_UNAVAILABLE, "rebalancing\n"),
        Phase::Active | Phase::Paused => (StatusCode::OK, "ok\n"),
    }
}
