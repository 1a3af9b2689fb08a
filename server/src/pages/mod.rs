//! The pages. They are made on the server, need no JavaScript, and escape all text; their markup is in `templates/`.

mod draft;
mod files;
pub(crate) mod form;
mod lists;
mod matrix;
mod outcome;
pub(crate) mod result;

use std::borrow::Cow;

use askama::Template;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};

use crate::error::{Error, Result};

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    heading: &'a str,
    message: &'a str,
}

fn render(status: StatusCode, page: &impl Template) -> Result<Response> {
    // HTML has no way to write a NUL.
    Ok((status, Html(page.render()?.replace('\0', "\u{2400}"))).into_response())
}

pub(crate) fn routes() -> axum::Router<std::sync::Arc<crate::App>> {
    use axum::routing::get;
    axum::Router::new()
        .route("/", get(form::example))
        .route("/new", get(form::blank).post(form::submit))
        .route("/r/{id}", get(result::show))
        .route("/r/{id}/fork", get(form::fork))
        .route("/assets/style.css", get(style))
        .route("/assets/icon.svg", get(icon))
}

pub(crate) async fn errors_as_pages(request: Request, next: Next) -> Result<Response> {
    let path = request.uri().path();
    let for_a_program = path.starts_with("/api/") || path == "/healthz";
    let response = next.run(request).await;
    match response.extensions().get::<Error>() {
        Some(Error { status, problem }) if !for_a_program => {
            let heading = status.canonical_reason().unwrap_or("Error");
            render(*status, &ErrorPage { heading, message: &problem.to_string() })
        }
        _ => Ok(response),
    }
}

fn asset(content_type: &'static str, contents: &'static str) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=600")], contents)
}

pub(crate) async fn style() -> impl IntoResponse {
    asset("text/css; charset=utf-8", include_str!("../../assets/style.css"))
}

pub(crate) async fn icon() -> impl IntoResponse {
    asset("image/svg+xml", include_str!("../../assets/icon.svg"))
}

/// Keeps a page small however much a kernel or a compiler prints.
fn clip(text: &str) -> Cow<'_, str> {
    const SHOWN_BYTES: usize = 16 << 10;
    if text.len() <= SHOWN_BYTES {
        return text.into();
    }
    let (shown, rest) = text.split_at(text.floor_char_boundary(SHOWN_BYTES));
    format!("{shown}\n[{} more bytes are in the JSON]", rest.len()).into()
}

/// Cuts a message at its backticks, and says of each span whether it was between two.
fn spans(message: impl std::fmt::Display) -> Vec<(bool, String)> {
    let message = clip(&message.to_string()).into_owned();
    if message.matches('`').count() % 2 == 1 {
        return vec![(false, message)];
    }
    [false, true].into_iter().cycle().zip(message.split('`').map(str::to_owned)).collect()
}

/// `1 cell`, `2 cells`.
fn count(number: impl std::fmt::Display, noun: &str) -> String {
    format!("{number} {noun}{}", if number.to_string() == "1" { "" } else { "s" })
}

/// `compile error` for `compile_error`.
fn words(name: &str) -> String {
    name.replace('_', " ")
}
