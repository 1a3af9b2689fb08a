//! Submitting a repro, and reading what became of it.

use std::io::{Cursor, Read as _};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use warpdiff_protocol::{Created, ReproStatus, kind};
use warpdiff_repro::Digest;

use super::large_json;
use crate::App;
use crate::error::{Error, Result};
use crate::extract::{At, BaseUrl, MAX_REPRO_BODY, parse_json, read_body};
use crate::id::Id;

const DOWNLOAD_CHUNK: u64 = 128 << 10;

pub(crate) async fn create(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    body: Body,
) -> Result<(StatusCode, Json<Created>)> {
    let bytes = read_body(body, MAX_REPRO_BODY).await?;
    let repro = app.validate(move || parse_json(&bytes)).await?;
    let id = app.store.submit(repro, None).await?;
    Ok((StatusCode::CREATED, Json(Created { url: format!("{base}/r/{id}"), id: id.to_string() })))
}

pub(crate) async fn status(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(id): At<Id>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let with_repro = !query.unwrap_or_default().split('&').any(|pair| pair == "repro=false");
    let repro = app.store.repro(&id, with_repro).await?;
    let run = app.store.run(&id, kind::SWEEP, None).await?;
    large_json(ReproStatus {
        id: id.to_string(),
        url: format!("{base}/r/{id}"),
        created_at: repro.created_at,
        standing: run.standing,
        repro: with_repro.then_some(repro.document),
        report: run.result,
    })
    .await
}

/// Decompressed as it is sent: a buffer of zeros is tiny in the database and may be huge outside it.
pub(crate) async fn blob(State(app): State<Arc<App>>, At((id, digest)): At<(Id, Digest)>) -> Result<Response> {
    let blob = app.store.blob(&id, digest).await?.ok_or_else(|| {
        Error::new(StatusCode::NOT_FOUND, "This repro has no such output or PTX, or it was too large to keep.")
    })?;
    let mut decoder = zstd::Decoder::with_buffer(Cursor::new(blob.compressed))?;
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        let read = decoder.by_ref().take(DOWNLOAD_CHUNK).read_to_end(&mut chunk);
        read.map(|length| (length > 0).then_some(chunk)).transpose()
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, blob.size.to_string()),
        (header::CONTENT_DISPOSITION, "attachment".to_owned()),
    ];
    Ok((headers, Body::from_stream(futures_util::stream::iter(chunks))).into_response())
}
