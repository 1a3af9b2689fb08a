//! Submitting a repro, and what its submitter may do with it. Their browser keeps the secret in a cookie that goes
//! only to that repro's pages.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use warpdiff_protocol::Problem;
use warpdiff_repro::Repro;
use warpdiff_repro::report::shape_label;

use super::form::comments;
use super::query::Posted;
use super::subject::ShownRun;
use super::{MessagePage, render};
use crate::App;
use crate::error::{Error, Result, blocking};
use crate::extract::{At, BaseUrl, cookie};
use crate::id::Id;
use crate::store::{Accepted, Admitted, StoredRepro, Submission};
use crate::submitter::Submitter;

/// The most that browsers allow: 400 days.
const COOKIE_SECONDS: u32 = 400 * 24 * 3600;
const REPRO_COOKIE: &str = "secret";
const RUN_COOKIE: &str = "run_secret";
/// Longer than any run waits and takes.
const RUN_COOKIE_SECONDS: u32 = 7 * 24 * 3600;

fn secret_cookie(app: &App, name: &str, secret: &str, path: &str, seconds: u32) -> [(HeaderName, String); 1] {
    let is_secure = app.settings.public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{name}={secret}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}

fn redirect_with_secret(app: &App, Accepted { id, secret }: Accepted) -> Response {
    let page = format!("/r/{id}");
    (secret_cookie(app, REPRO_COOKIE, &secret, &page, COOKIE_SECONDS), Redirect::to(&page)).into_response()
}

/// Goes to the run's page, and lets this browser cancel the run if it started it.
pub(super) fn redirect_with_run(app: &App, repro: &Id, Admitted { id, secret }: Admitted) -> Response {
    let path = format!("/r/{repro}/runs/{id}");
    let cookie = secret.map(|secret| secret_cookie(app, RUN_COOKIE, &secret, &path, RUN_COOKIE_SECONDS));
    (cookie, Redirect::to(&path)).into_response()
}

pub(super) async fn submit(app: &App, repro: Repro, submission: &Submission, by: &Submitter) -> Result<Response> {
    Ok(redirect_with_secret(app, app.store.submit(repro, submission, by).await?))
}

/// Runs a copy in which our guesses are the submitter's own word.
pub(super) async fn confirm(State(app): State<Arc<App>>, At(id): At<Id>, by: Submitter) -> Result<Response> {
    let StoredRepro { mut document, manifest, .. } = app.store.repro(&id, true).await?;
    let confirmed = app.validate(move || {
        let guessed = Repro::from_json(document.clone()).map_err(Error::invalid)?;
        if document["block"].is_null() && !guessed.is_program() {
            // Only the baseline is confirmed: the other shapes stay ours.
            document["block"] = guessed.axes().blocks.iter().map(|&block| shape_label(block)).collect();
            document["block_found"] = true.into();
        }
        document.as_object_mut().map(|fields| fields.shift_remove("guessed"));
        Ok(document)
    });
    let repro = confirmed.await?;
    let (manifest, repro) =
        blocking(move || Ok((Some(comments::rewrite(&manifest, "", repro.fields())), repro))).await?;
    submit(&app, repro, &Submission { forked_from: Some(id), listed: false, manifest }, &by).await
}

pub(super) async fn adopt(State(app): State<Arc<App>>, At((id, run)): At<(Id, Id)>, by: Submitter) -> Result<Response> {
    Ok(redirect_with_secret(&app, app.adopt(&id, &run, &by).await?))
}

pub(super) async fn cancel(
    State(app): State<Arc<App>>,
    At((id, run)): At<(Id, Id)>,
    by: Result<Submitter>,
    headers: HeaderMap,
) -> Result<Redirect> {
    let secrets: Vec<&str> = [RUN_COOKIE, REPRO_COOKIE].iter().filter_map(|name| cookie(&headers, name)).collect();
    app.store.cancel(&id, &run, by.ok().as_ref(), &secrets).await?;
    Ok(Redirect::to(&format!("/r/{id}/runs/{run}")))
}

#[derive(Template)]
#[template(path = "share.html")]
struct SharePage<'a> {
    link: String,
    subject: ShownRun,
    secret: Option<&'a str>,
}

impl SharePage<'_> {
    fn badge(&self) -> String {
        format!("[![warpdiff]({0}/badge.svg)]({0})", self.link)
    }
}

pub(super) async fn share(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(id): At<Id>,
    headers: HeaderMap,
) -> Result<Response> {
    let (link, secret) = (format!("{base}/r/{id}"), cookie(&headers, REPRO_COOKIE));
    let mut page =
        render(StatusCode::OK, &SharePage { link, subject: ShownRun::load_outline(&app, id, None).await?, secret })?;
    page.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(page)
}

pub(super) async fn set_listed(State(app): State<Arc<App>>, At(id): At<Id>, Posted(form): Posted) -> Result<Redirect> {
    app.store.set_listed(&id, form.text("secret"), form.get("listed").is_some()).await?;
    Ok(Redirect::to(&format!("/r/{id}/share")))
}

pub(super) async fn delete(State(app): State<Arc<App>>, At(id): At<Id>, Posted(form): Posted) -> Result<Response> {
    form.get("sure").ok_or_else(|| Error::invalid(Problem::new("Tick the box to say that you are sure.")))?;
    app.store.delete(&id, form.text("secret")).await?;
    let page = MessagePage { heading: "Deleted", message: "The repro, its runs and its outputs are gone." };
    let forgotten = [(header::SET_COOKIE, format!("secret=; Path=/r/{id}; Max-Age=0"))];
    Ok((forgotten, render(StatusCode::OK, &page)?).into_response())
}
