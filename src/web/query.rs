//! `GET /query/<bolt>`: an aggregate's committed values, as a JSON array of rows.

use std::sync::Arc;

use arrow::array::AsArray;
use axum::extract::{Path, Query as Parameters, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use landfall_formats::encode::OutputFormat;
use landfall_state::Query;

use super::{App, Refusal};

pub async fn answer(
    State(app): State<Arc<App>>,
    Path(bolt): Path<String>,
    Parameters(parameters): Parameters<Vec<(String, String)>>,
) -> Result<impl IntoResponse, Refusal> {
    let topics =
        app.run.topology.plan.aggregate(&bolt).map_err(|error| Refusal(StatusCode::NOT_FOUND, error.to_string()))?;
    let rows = app.queries.ask(topics, Query::parse(&topics.state, &parameters)?).await?;
    let objects = OutputFormat::Json.column(&rows)?;
    let objects = Vec::from_iter(objects.as_binary::<i32>().iter().flatten()).join(&b',');
    Ok(([(CONTENT_TYPE, "application/json")], [b"[", &objects[..], b"]\n"].concat()))
}
