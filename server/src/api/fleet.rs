//! What workers call. [`warpdiff_protocol::fleet`] describes the exchange.

use std::pin::pin;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use warpdiff_protocol::Problem;
use warpdiff_protocol::fleet::{Heartbeat, Hello, LONG_POLL, MAX_BODY_BYTES, Welcome};

use super::large_json;
use crate::App;
use crate::error::{Error, Result, blocking};
use crate::extract::{At, MAX_SMALL_BODY, read_body, read_json};
use crate::id::Id;
use crate::store::{Holder, StoredBlob, TokenId};

impl FromRequestParts<Arc<App>> for TokenId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let refused = || Error::new(StatusCode::UNAUTHORIZED, "The worker token is missing, unknown or revoked.");
        let header = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = header.and_then(|value| value.strip_prefix("Bearer ")).ok_or_else(refused)?;
        app.store.find_token(token).await?.ok_or_else(refused)
    }
}

impl FromRequestParts<Arc<App>> for Holder {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let token = TokenId::from_request_parts(parts, app).await?;
        let At(lease) = At::from_request_parts(parts, app).await?;
        Ok(Self { token, lease, renewal: app.settings.lease })
    }
}

pub(crate) async fn hello(State(app): State<Arc<App>>, token: TokenId, body: Body) -> Result<Json<Welcome>> {
    let hello: Hello = read_json(body, MAX_SMALL_BODY).await?;
    let id = app.store.add_worker(token, &hello).await?;
    tracing::info!(name = hello.name, machine = %hello.machine, "a worker joined");
    Ok(Json(Welcome { id: id.to_string() }))
}

pub(crate) async fn leave(State(app): State<Arc<App>>, token: TokenId, At(worker): At<Id>) -> Result<StatusCode> {
    app.store.remove_worker(token, &worker).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn lease(State(app): State<Arc<App>>, token: TokenId, At(worker): At<Id>) -> Result<Response> {
    // Subscribed before the first look, so that a job queued in between is not missed.
    let mut queue = app.wake.subscribe();
    let mut over = pin!(tokio::time::timeout(LONG_POLL, app.wake.stopping()));
    loop {
        if let Some(lease) = app.store.claim(token, &worker, app.settings.lease).await? {
            return large_json(lease).await;
        }
        tokio::select! {
            biased;
            _ = &mut over => return Ok(StatusCode::NO_CONTENT.into_response()),
            _ = queue.changed() => {}
        }
    }
}

pub(crate) async fn heartbeat(State(app): State<Arc<App>>, holder: Holder, body: Body) -> Result<StatusCode> {
    let heartbeat: Heartbeat = read_json(body, MAX_BODY_BYTES).await?;
    app.store.heartbeat(&holder, heartbeat.progress).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn blobs(State(app): State<Arc<App>>, holder: Holder, body: Body) -> Result<StatusCode> {
    let frames = read_body(body, MAX_BODY_BYTES).await?;
    let malformed = |error: anyhow::Error| Error::invalid(Problem::new(error.to_string()));
    let blobs = blocking(move || StoredBlob::from_frames(&frames).map_err(malformed)).await?;
    app.store.add_blobs(&holder, blobs).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn outcome(State(app): State<Arc<App>>, holder: Holder, body: Body) -> Result<StatusCode> {
    app.store.finish(&holder, read_json(body, MAX_BODY_BYTES).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}
