//! Every address, and what holds for all of them.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::predicate::{DefaultPredicate, NotForContentType, Predicate as _};
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::set_header::SetResponseHeaderLayer;

use crate::api::{fleet, injections, repros};
use crate::error::{Error, Result};
use crate::{App, pages};

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; \
         frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // A repro's address is its secret.
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-cache"),
];

pub(crate) fn router(app: Arc<App>) -> Router {
    let compressible = DefaultPredicate::new().and(NotForContentType::const_new("application/octet-stream"));
    let router = Router::new()
        .route("/", get(pages::form::example))
        .route("/new", get(pages::form::blank).post(pages::form::submit))
        .route("/r/{id}", get(pages::result::show))
        .route("/r/{id}/fork", get(pages::form::fork))
        .route("/assets/style.css", get(pages::style))
        .route("/assets/icon.svg", get(pages::icon))
        .route("/healthz", get(health))
        .route("/api/v1/repros", post(repros::create))
        .route("/api/v1/repros/{id}", get(repros::status))
        .route("/api/v1/repros/{id}/blobs/{digest}", get(repros::blob))
        .route("/api/v1/repros/{id}/injections", post(injections::create))
        .route("/api/v1/repros/{id}/injections/{injection}", get(injections::status))
        .route("/api/v1/fleet/workers", post(fleet::hello))
        .route("/api/v1/fleet/workers/{id}", delete(fleet::leave))
        .route("/api/v1/fleet/workers/{id}/lease", post(fleet::lease))
        .route("/api/v1/fleet/leases/{id}/heartbeat", post(fleet::heartbeat))
        .route("/api/v1/fleet/leases/{id}/blobs", post(fleet::blobs))
        .route("/api/v1/fleet/leases/{id}/outcome", post(fleet::outcome))
        .fallback(async || Error::not_found())
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "This address does not take that method.")
        })
        .layer(middleware::from_fn(refuse_other_sites))
        .layer(CatchPanicLayer::custom(|_| Error::internal("its handler panicked").into_response()))
        .layer(middleware::from_fn(pages::errors_as_pages))
        .layer(CompressionLayer::new().quality(CompressionLevel::Precise(3)).compress_when(compressible));
    HEADERS
        .into_iter()
        .fold(router, |router, (name, value)| {
            let (name, value) = (HeaderName::from_static(name), HeaderValue::from_static(value));
            router.layer(SetResponseHeaderLayer::if_not_present(name, value))
        })
        .with_state(app)
}

/// Otherwise any page that the operator visits could run code on a server that only their own machine can reach.
async fn refuse_other_sites(request: Request, next: Next) -> Result<Response> {
    let site = request.headers().get("sec-fetch-site");
    if !request.method().is_safe() && site.is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(Error::new(StatusCode::FORBIDDEN, "Another site's page cannot submit to this server."));
    }
    Ok(next.run(request).await)
}

async fn health(State(app): State<Arc<App>>) -> Result<&'static str> {
    let asked = sqlx::query("SELECT 1").execute(app.store.pool());
    tokio::time::timeout(Duration::from_secs(3), asked).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))?;
    Ok("ok\n")
}
