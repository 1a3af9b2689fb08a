//! Submitting a repro, reading what became of it, and sharing it.

use std::io::Read;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::value::RawValue;
use warpdiff_protocol::outlines::ReproOutline;
use warpdiff_protocol::{Created, Found, Kind, Problem, ReproStatus};
use warpdiff_repro::Digest;
use warpdiff_repro::report::{Cause, Verdict};

use super::{ReproPath, large_json};
use crate::App;
use crate::body::{parse_json, read_body};
use crate::error::{Error, Result};
use crate::extract::{At, BaseUrl, Query, Secret};
use crate::id::Id;
use crate::live::{self, Frame};
use crate::search::Search;
use crate::store::{Accepted, Submission};
use crate::submitter::Submitter;

const DOWNLOAD_CHUNK: u64 = 128 << 10;
/// Shorter than the patience of the usual proxies.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// A notice can be lost.
const RECHECK: Duration = Duration::from_secs(2);

pub(super) fn created(base: &str, Accepted { id, secret }: Accepted) -> (StatusCode, Json<Created>) {
    (StatusCode::CREATED, Json(Created { url: format!("{base}/r/{id}"), id: id.to_string(), secret: Some(secret) }))
}

#[utoipa::path(
    post, path = "/api/v1/repros", operation_id = "submit", summary = "Store a repro and queue its sweep",
    description = "What the repro leaves out, such as its arguments, is guessed and named in its `guessed` field.",
    params(
        ("listed" = Option<bool>, Query, description = "Shows it in the public list."),
        ("forked_from" = Option<String>, Query, description = "The repro that it was edited from."),
    ),
    request_body = ReproOutline,
    security((), ("token" = [])),
    responses((status = 201, body = Created, description = "Both are committed.")),
)]
pub(super) async fn create(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    submitter: Submitter,
    query: Query,
    body: Body,
) -> Result<(StatusCode, Json<Created>)> {
    let forked_from = query.text("forked_from").map(Id::try_from).transpose();
    let submission = Submission {
        manifest: None,
        forked_from: forked_from.map_err(|why| Error::invalid(Problem::in_field("forked_from", why)))?,
        listed: query.flag("listed")?.unwrap_or(false),
    };
    let bytes = read_body(body, app.settings.max_upload_bytes).await?;
    app.store.would_admit(&submitter).await?;
    let repro = app.validate(move || parse_json(&bytes)).await?;
    Ok(created(&base, app.store.submit(repro, &submission, &submitter).await?))
}

#[utoipa::path(
    get, path = "/api/v1/repros", operation_id = "search", summary = "Search the listed repros",
    params(
        ("q" = Option<String>, Query,
         description = "Each word must be part of a word in the title, notes, code or report."),
        ("verdict" = inline(Option<Verdict>), Query, description = "Only this verdict."),
        ("cause" = inline(Option<Cause>), Query, description = "Only this cause."),
        ("target" = Option<String>, Query, description = "Only those that fail there. Such as `sm_90`, `9.0` or `H100`."),
        ("toolkit" = Option<String>, Query, description = "Only those that fail there. Such as `12` or `CUDA 12.4`."),
        ("before" = Option<i64>, Query, description = "A page's `next`."),
    ),
    responses((status = 200, body = Found, description = "Up to 30, the last to be listed first.")),
)]
pub(super) async fn search(State(app): State<Arc<App>>, Query(query): Query) -> Result<Json<Found>> {
    app.store.search(&Search::from_query(&query)?).await.map(Json)
}

async fn read_status(app: &App, base: &str, id: &Id, with_repro: bool) -> Result<ReproStatus<Box<RawValue>>> {
    let repro = app.store.repro(id, with_repro).await?;
    let run = app.store.run(id, &Kind::Sweep, None).await?;
    let report = match run.result {
        Some(report) => Some(report),
        None => app.store.report_before(id.as_str(), Some(&run.id)).await?,
    };
    Ok(ReproStatus {
        id: id.to_string(),
        url: format!("{base}/r/{id}"),
        created_at: repro.created_at,
        forked_from: repro.forked_from,
        listed: repro.listed,
        run: Some(run.id),
        standing: run.standing,
        repro: with_repro.then_some(repro.document),
        report,
    })
}

/// Until the run, or else the repro's sweep, has ended, or for [`LONGEST_WAIT`].
pub(super) async fn wait_for_end(app: &App, repro: &Id, run: Option<&Id>) -> Result<()> {
    let mut changes = app.wake.watch_repro(repro.as_str());
    let mut over = pin!(tokio::time::timeout(LONGEST_WAIT, app.wake.stopping()));
    while app.store.is_open(repro, run).await? {
        tokio::select! {
            _ = &mut over => break,
            _ = tokio::time::timeout(RECHECK, changes.changed()) => {}
        }
    }
    Ok(())
}

#[utoipa::path(
    get, path = "/api/v1/repros/{id}", operation_id = "status", summary = "Read a repro, its state and its report",
    params(
        ReproPath,
        ("repro" = Option<bool>, Query, description = "False leaves the repro out."),
        ("wait" = Option<bool>, Query, description = "Answers when the run has ended, or after 20 seconds."),
    ),
    responses((status = 200, body = ReproStatus, description = "Where it stands.")),
)]
pub(super) async fn status(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(ReproPath { id }): At<ReproPath>,
    query: Query,
) -> Result<Response> {
    if query.flag("wait")? == Some(true) {
        wait_for_end(&app, &id, None).await?;
    }
    large_json(read_status(&app, &base, &id, query.flag("repro")?.unwrap_or(true)).await?).await
}

#[utoipa::path(
    get, path = "/api/v1/repros/{id}/events", operation_id = "follow", summary = "Follow its sweep live",
    params(ReproPath),
    responses((
        status = 200, body = String, content_type = "text/event-stream",
        description = "Server-sent events. Each message is a whole ReproStatus without the repro; an `end` event \
                       follows the last.",
    )),
)]
pub(super) async fn events(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(ReproPath { id }): At<ReproPath>,
) -> Result<Response> {
    app.store.is_open(&id, None).await?;
    Ok(live::stream(&app, &id.clone(), &format!("api {base}"), move |app| {
        let (base, id) = (base.clone(), id.clone());
        async move {
            let status = read_status(&app, &base, &id, false).await?;
            Ok(Frame { data: serde_json::to_string(&status)?, last: status.standing.state.is_final() })
        }
    }))
}

#[utoipa::path(
    delete, path = "/api/v1/repros/{id}", operation_id = "delete", summary = "Delete a repro",
    params(ReproPath),
    security(("secret" = [])),
    responses((status = 204, description = "It is gone, with the outputs that no other repro has.")),
)]
pub(super) async fn delete(
    State(app): State<Arc<App>>,
    At(ReproPath { id }): At<ReproPath>,
    Secret(secret): Secret,
) -> Result<StatusCode> {
    app.store.delete(&id, &secret).await.map(|()| StatusCode::NO_CONTENT)
}

#[utoipa::path(
    put, path = "/api/v1/repros/{id}/listing", operation_id = "list", summary = "List it publicly",
    params(ReproPath),
    security(("secret" = [])),
    responses((status = 204, description = "It is listed.")),
)]
pub(super) async fn list(
    State(app): State<Arc<App>>,
    At(ReproPath { id }): At<ReproPath>,
    Secret(secret): Secret,
) -> Result<StatusCode> {
    app.store.set_listed(&id, &secret, true).await.map(|()| StatusCode::NO_CONTENT)
}

#[utoipa::path(
    delete, path = "/api/v1/repros/{id}/listing", operation_id = "unlist", summary = "Take it off the list",
    params(ReproPath),
    security(("secret" = [])),
    responses((status = 204, description = "It is unlisted.")),
)]
pub(super) async fn unlist(
    State(app): State<Arc<App>>,
    At(ReproPath { id }): At<ReproPath>,
    Secret(secret): Secret,
) -> Result<StatusCode> {
    app.store.set_listed(&id, &secret, false).await.map(|()| StatusCode::NO_CONTENT)
}

/// Decompressed as it is sent: a buffer of zeros is tiny in the database and may be huge outside it.
#[utoipa::path(
    get, path = "/api/v1/repros/{id}/blobs/{digest}", operation_id = "blob",
    summary = "Download an output, an expected output or PTX",
    params(ReproPath, ("digest" = String, Path, description = "The BLAKE3 hash that a cell names.")),
    responses((
        status = 200, content_type = "application/octet-stream",
        description = "The raw bytes. Buffers are little-endian. They are kept for ever, unless the operator has set \
                       a retention time: then a large one that has expired answers 410.",
    )),
)]
pub(super) async fn blob(State(app): State<Arc<App>>, At((id, digest)): At<(Id, Digest)>) -> Result<Response> {
    let blob = app.store.blob(&id, digest).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, blob.size.to_string()),
        (header::CONTENT_DISPOSITION, "attachment".to_owned()),
    ];
    Ok((headers, streamed(blob.reader()?)).into_response())
}

fn streamed(mut reader: impl Read + Send + 'static) -> Body {
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        let read = reader.by_ref().take(DOWNLOAD_CHUNK).read_to_end(&mut chunk);
        read.map(|length| (length > 0).then_some(chunk)).transpose()
    });
    Body::from_stream(futures_util::stream::iter(chunks))
}
