//! The dashboard's files, built into the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;
use axum::routing::get;

use super::App;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/app.js", SCRIPT, include_str!("page/app.js")),
    ("/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/graph.js", SCRIPT, include_str!("page/graph.js")),
    ("/letters.js", SCRIPT, include_str!("page/letters.js")),
    ("/summary.js", SCRIPT, include_str!("page/summary.js")),
    ("/tables.js", SCRIPT, include_str!("page/tables.js")),
    ("/text.js", SCRIPT, include_str!("page/text.js")),
];

/// These need no password, since the page that asks for one uses them.
const LOOKS: &[(&str, &str, &str)] = &[
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
];

pub fn routes() -> Router<Arc<App>> {
    serve(FILES)
}

pub fn public_routes() -> Router<Arc<App>> {
    serve(LOOKS)
}

fn serve(files: &'static [(&'static str, &'static str, &'static str)]) -> Router<Arc<App>> {
    files.iter().fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}

/// On the way here, the browser has asked for an operator's password.
pub async fn return_to_page() -> Redirect {
    Redirect::to("./")
}
