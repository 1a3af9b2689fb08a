//! Every address, and what holds for all of them.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::predicate::{DefaultPredicate, NotForContentType, Predicate as _};
use tower_http::compression::{CompressionLayer, CompressionLevel};

use crate::error::{Error, Result};
use crate::peer::Listener;
use crate::{App, api, cross_site, metrics, pages};

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; connect-src 'self'; \
         font-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // A repro's address is its secret. Under `no-referrer` a browser would hide our own forms' `Origin` too.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-cache"),
];

pub(crate) fn router(app: Arc<App>, port: u16) -> Router {
    let compressible = DefaultPredicate::new().and(NotForContentType::const_new("application/octet-stream"));
    Router::new()
        .merge(pages::routes())
        .merge(api::routes())
        .route("/livez", get(async || "ok\n"))
        .route("/healthz", get(health))
        .route("/readyz", get(health))
        .route("/metrics", get(metrics::show))
        .fallback(async || Error::not_found())
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "This address does not take that method.")
        })
        // Outermost first, and as one: each call to `layer` boxes and clones all that is inside it for every request.
        .layer((
            middleware::map_response(add_headers),
            CompressionLayer::new().quality(CompressionLevel::Precise(3)).compress_when(compressible),
            middleware::from_fn_with_state(app.clone(), metrics::count),
            middleware::from_fn_with_state(app.clone(), pages::errors_as_pages),
            CatchPanicLayer::custom(|_| Error::internal("its handler panicked").into_response()),
            Extension(Listener::on(port)),
            middleware::from_fn_with_state(app.clone(), cross_site::guard),
        ))
        .with_state(app)
}

async fn add_headers<B>(mut response: Response<B>) -> Response<B> {
    for (name, value) in HEADERS {
        response.headers_mut().entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    // Makes a browser ask its user for the token.
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"warpdiff\""));
    }
    response
}

async fn health(State(app): State<Arc<App>>) -> Result<&'static str> {
    let asked = sqlx::query("SELECT 1").execute(app.store.pool());
    tokio::time::timeout(Duration::from_secs(3), asked).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))?;
    Ok("ok\n")
}
