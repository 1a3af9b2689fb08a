//! Campaigns of fault injection on a stored repro.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize as _;
use serde_json::{Map, Value, json};
use warpdiff_protocol::{Created, InjectionStatus, Problem, kind};
use warpdiff_repro::inject::Campaign;

use super::large_json;
use crate::App;
use crate::error::{Error, Result};
use crate::extract::{At, BaseUrl, MAX_SMALL_BODY, parse_json, read_body};
use crate::id::Id;

fn url(base: &str, repro: &Id, injection: &Id) -> String {
    format!("{base}/api/v1/repros/{repro}/injections/{injection}")
}

fn check(fields: Map<String, Value>) -> Result<Value> {
    // Every field has a default, so each can be tried alone, which tells the one at fault.
    for (name, value) in &fields {
        Campaign::deserialize(json!({ name: value }))
            .map_err(|error| Error::invalid(Problem::in_field(name, error.to_string())))?;
    }
    let request = Value::Object(fields);
    let campaign = Campaign::deserialize(&request).map_err(|error| Error::invalid(Problem::new(error.to_string())))?;
    campaign.validate().map_err(Error::invalid)?;
    Ok(request)
}

pub(crate) async fn create(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(repro): At<Id>,
    body: Body,
) -> Result<(StatusCode, Json<Created>)> {
    let bytes = read_body(body, MAX_SMALL_BODY).await?;
    let request = check(if bytes.is_empty() { Map::new() } else { parse_json(&bytes)? })?;
    let id = app.store.start_run(&repro, kind::INJECTION, &request).await?;
    Ok((StatusCode::CREATED, Json(Created { url: url(&base, &repro, &id), id: id.to_string() })))
}

pub(crate) async fn status(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At((repro, id)): At<(Id, Id)>,
) -> Result<Response> {
    let run = app.store.run(&repro, kind::INJECTION, Some(&id)).await?;
    large_json(InjectionStatus {
        id: id.to_string(),
        url: url(&base, &repro, &id),
        standing: run.standing,
        request: run.request,
        result: run.result,
    })
    .await
}
