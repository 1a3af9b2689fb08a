//! A page that only says something, such as an error, with the ways on from there.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;

use super::render;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::{App, peer};

#[derive(Template)]
#[template(path = "message.html")]
pub(super) struct MessagePage<'a> {
    pub(super) heading: &'a str,
    pub(super) message: &'a str,
    /// Each a label and an address. The likeliest comes first.
    pub(super) ways: Vec<(&'a str, String)>,
}

/// Pages link to the API for their downloads, so a browser that follows a link there gets a page too.
fn wants_page(request: &Request) -> bool {
    let path = request.uri().path();
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match path.starts_with("/api/") {
        // Some libraries ask for `text/html` by default, but only browsers for this.
        true => request.method().is_safe() && accepted.contains("application/xhtml+xml"),
        false => !["/healthz", "/readyz", "/metrics"].contains(&path),
    }
}

/// The page of ours that led here.
fn referrer(app: &App, headers: &HeaderMap) -> Option<String> {
    let from = Uri::try_from(headers.get(header::REFERER)?.as_bytes()).ok()?;
    let public = app.settings.public_url.as_ref().and_then(|url| url.parse::<Uri>().ok()?.authority().cloned());
    let is_ours = [peer::host(headers), public].iter().flatten().any(|own| from.authority() == Some(own));
    // A browser would read what follows a second slash as a host.
    let is_path = |path: &String| !path.starts_with("//") && !path.contains('\\');
    from.path_and_query().map(ToString::to_string).filter(|path| is_ours && is_path(path))
}

pub(crate) async fn errors_as_pages(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response> {
    if !wants_page(&request) {
        return Ok(next.run(request).await);
    }
    let (address, is_safe, from) =
        (request.uri().clone(), request.method().is_safe(), referrer(&app, request.headers()));
    let response = next.run(request).await;
    let Some(Error { status, problem }) = response.extensions().get::<Error>() else { return Ok(response) };
    let mut repro = Id::in_link(address.path());
    if *status == StatusCode::NOT_FOUND
        && let Some(id) = &repro
        && app.store.repro(id, false).await.is_err()
    {
        repro = None;
    }
    let repro = repro.map(|id| format!("/r/{id}")).filter(|page| page != address.path());
    let may_pass = is_safe && (status.is_server_error() || *status == StatusCode::CONFLICT);
    let ways = [
        // An empty address is that of this page.
        ("Try again", may_pass.then(String::new)),
        ("Go back", from.filter(|from| Some(from) != repro.as_ref())),
        ("Back to the repro", repro),
    ];
    let ways = ways.into_iter().filter_map(|(label, address)| Some((label, address?))).collect();
    let heading = match *status {
        StatusCode::UNPROCESSABLE_ENTITY => "That cannot be done",
        StatusCode::CONFLICT => "Not yet",
        status => status.canonical_reason().unwrap_or("Error"),
    };
    let mut page = render(*status, &MessagePage { heading, message: &problem.to_string(), ways })?;
    page.headers_mut().extend(problem.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
    Ok(page)
}
