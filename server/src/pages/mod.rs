//! The pages. They are made on the server, need no JavaScript, and escape all text. Their markup is in `templates/`,
//! and their styles and scripts are in `web/assets/`.

mod api_docs;
mod assets;
mod cache;
mod cell;
mod changes;
mod form;
mod gallery;
mod labels;
mod message;
mod overview;
mod owner;
mod query;
mod result;
mod source;
mod subject;
mod task;
mod text;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use tower_http::set_header::SetResponseHeaderLayer;

pub(crate) use self::cache::Cache;
pub(crate) use self::message::errors_as_pages;
use crate::App;
use crate::error::Result;

pub(crate) fn routes() -> Router<Arc<App>> {
    let unindexed = SetResponseHeaderLayer::overriding(
        HeaderName::from_static("x-robots-tag"),
        HeaderValue::from_static("noindex"),
    );
    Router::new()
        .route("/r/{id}/fork", get(form::fork))
        .route("/r/{id}/live", get(result::again::live))
        .route("/r/{id}/changes", get(changes::with_original))
        .route("/r/{id}/changes/{original}", get(changes::show))
        .route("/r/{id}/copies", get(changes::choose))
        .route("/r/{id}/share", get(owner::share))
        .route("/r/{id}/secret", post(owner::remember))
        .route("/r/{id}/confirm", post(owner::confirm))
        .route("/r/{id}/listing", post(owner::set_listed))
        .route("/r/{id}/delete", post(owner::delete))
        .route("/r/{id}/runs", post(task::start::post))
        .route("/r/{id}/runs/{run}", get(result::of_run))
        .route("/r/{id}/runs/{run}/live", get(result::live))
        .route("/r/{id}/runs/{run}/cancel", post(owner::cancel))
        .route("/r/{id}/runs/{run}/adopt", post(owner::adopt))
        .route("/r/{id}/runs/{run}/edit", get(task::edit))
        .route("/r/{id}/runs/{run}/tools", get(task::start::show))
        .route("/r/{id}/runs/{run}/compare", get(cell::compare::show))
        .route("/r/{id}/runs/{run}/cells/{cell}", get(cell::show))
        .route_layer(unindexed)
        .route("/r/{id}", get(result::latest))
        .route("/r/{id}/badge.svg", get(overview::badge))
        .route("/", get(form::blank))
        .route("/new", get(form::blank).post(form::post))
        .route("/new/import", post(form::import))
        .route("/examples", get(gallery::list))
        .route("/examples/{name}", get(gallery::open).post(gallery::run))
        .route("/repros", get(overview::search))
        .route("/fleet", get(overview::fleet))
        .route("/docs/api", get(api_docs::show))
        .route("/assets/{version}/{*name}", get(assets::show))
}

fn html(page: &impl Template) -> Result<String> {
    // HTML has no way to write a NUL.
    let html = page.render()?;
    Ok(if html.contains('\0') { html.replace('\0', "\u{2400}") } else { html })
}

fn render(status: StatusCode, page: &impl Template) -> Result<Response> {
    Ok((status, Html(html(page)?)).into_response())
}

/// For an answer that depends on the visitor's cookies.
fn private(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
