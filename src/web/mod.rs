//! What a running process serves at `[http] listen`, and the client by which commands reach it.
//!
//! Nothing here runs on a worker's thread, and no request makes a worker do more.

mod access;
mod api;
mod client;
mod config;
mod letters;
mod listener;
mod monitor;
mod page;
mod pipeline;
mod prometheus;
mod query;
mod report;
mod reports;
pub mod status;

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use axum_server::tls_openssl::OpenSSLConfig;
use landfall_core::error::{Error, Kind, Result};
use landfall_engine::run::Run;
use landfall_state::Queries;
use serde_json::json;

use self::access::Access;
pub use self::client::Client;
pub use self::config::HttpConfig;
use self::config::Role;
use self::letters::Letters;
use self::monitor::Monitor;
use self::report::{Introduction, Report, is_link};
use self::reports::Reports;

/// What every handler gets as its `State`.
struct App {
    run: Arc<Run>,
    monitor: Monitor,
    introduction: Introduction,
    reports: Reports,
    letters: Letters,
    queries: Queries,
}

fn router(app: Arc<App>, access: Arc<Access>) -> Router {
    let needs = |role| from_fn_with_state((access.clone(), role), access::guard);
    let for_viewers = page::routes()
        .route("/metrics", get(prometheus::scrape))
        .route("/api/status", get(api::status))
        .route("/api/pipeline", get(api::pipeline))
        .route("/api/history", get(api::history))
        .route("/api/members", get(api::members));
    // Whatever shows a record's contents, or changes the run.
    let for_operators = Router::new()
        .route("/login", get(page::return_to_page))
        .route("/api/dead-letters", get(api::dead_letters))
        .route("/api/letters", get(api::letters))
        .route("/api/tap/{component}", get(api::tap))
        .route("/query/{bolt}", get(query::answer))
        .route("/api/pause", post(api::pause))
        .route("/api/resume", post(api::resume))
        .route("/api/rebalance", post(api::rebalance));
    page::public_routes()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(api::readiness))
        .merge(for_viewers.route_layer(needs(Role::Viewer)))
        .merge(for_operators.route_layer(needs(Role::Operator)))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such route".to_owned()))
        .layer(map_response(access::confine))
        .with_state(app)
}

/// A checked `[http]` section.
pub struct Server {
    address: SocketAddr,
    access: Access,
    tls: Option<OpenSSLConfig>,
    url: Option<String>,
    reports: bool,
}

impl Server {
    pub fn plan(config: &HttpConfig) -> Result<Self> {
        let address = config.listen.trim().to_socket_addrs().map(|mut addresses| addresses.next());
        let address = address.ok().flatten().ok_or_else(|| {
            Error::setup(format_args!(
                "http.listen: `{}` is not a known host with a port, such as 127.0.0.1:8080",
                config.listen
            ))
        })?;
        let access = Access::new(config, address.ip())?;
        let tls = config.tls.as_ref().map(|tls| {
            OpenSSLConfig::from_pem_chain_file(&tls.certificate_file, &tls.key_file).map_err(|error| {
                let (certificate, key) = (tls.certificate_file.display(), tls.key_file.display());
                // OpenSSL buries this cause in codes.
                let unreadable =
                    [&tls.certificate_file, &tls.key_file].into_iter().find_map(|path| std::fs::File::open(path).err());
                let cause = unreadable.map_or_else(|| error.to_string(), |error| error.to_string());
                Error::setup(format_args!("http.tls: cannot use {certificate} with the key {key}: {cause}"))
            })
        });
        let url = config.url.as_deref().map(str::trim);
        if url.is_some_and(|url| !is_link(url)) {
            return Err(Error::setup(
                "http.url: write it as http://host:port or https://host/path, without a password",
            ));
        }
        Ok(Self { address, access, tls: tls.transpose()?, url: url.map(str::to_owned), reports: config.reports })
    }

    /// Returns only if it cannot serve. It listens before its first `await`.
    pub async fn serve(self, run: Arc<Run>) -> Result<Infallible> {
        let Self { address, access, tls, url, reports } = self;
        let unusable = |error| {
            Error::setup(format_args!(
                "http.listen: cannot listen on {address}: {error}. LANDFALL_HTTP__LISTEN gives a process an address of its own"
            ))
        };
        let listener = TcpListener::bind(address).map_err(unusable)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let bound = listener.local_addr().map_err(unusable)?;
        tracing::info!("the dashboard is at {scheme}://{bound}/");
        run.samples.enable();
        let queries = Queries::start(run.topology.plan.aggregates(), &run.topology.kafka)?;
        let app = Arc::new(App {
            monitor: Monitor::new(),
            introduction: Introduction::new(scheme, bound, url),
            reports: Reports::new(reports),
            letters: Letters::default(),
            queries,
            run,
        });
        tokio::select! {
            Err(error) = listener::serve(listener, tls, router(app.clone(), Arc::new(access))) => Err(unusable(error)),
            never = app.monitor.follow(&app.run, || app.reports.rates()) => Ok(never),
            never = app.reports.exchange(&app.run, || Report::take(&app, Role::Viewer)) => Ok(never),
            never = app.letters.follow(&app.run, &app.monitor) => Ok(never),
        }
    }
}

/// Sent as `{"error": ...}`, which [`Client`] turns back into an error.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            Kind::Setup => StatusCode::BAD_REQUEST,
            Kind::Outage | Kind::Fenced => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Halt | Kind::Outgrown => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(code, error.to_string())
    }
}
