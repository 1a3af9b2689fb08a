//! Submitting a repro, and what its submitter may do with it. Their browser keeps the secret in a cookie that goes
//! only to that repro's pages.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use warpdiff_protocol::Problem;
use warpdiff_repro::Repro;
use warpdiff_repro::report::shape_label;

use super::form::comments;
use super::message::MessagePage;
use super::query::Posted;
use super::subject::ShownRun;
use super::{private, render};
use crate::App;
use crate::error::{Error, Result, blocking};
use crate::extract::{At, BaseUrl, cookie};
use crate::id::Id;
use crate::store::{Accepted, Admitted, StoredRepro, Submission};
use crate::submitter::Submitter;

/// The most that browsers allow: 400 days.
const COOKIE_SECONDS: u32 = 400 * 24 * 3600;
pub(super) const REPRO_COOKIE: &str = "secret";
const RUN_COOKIE: &str = "run_secret";
/// Goes to the original's list of copies, with the id of the last that this browser made.
pub(super) const COPY_COOKIE: &str = "copy";
const COPY_COOKIE_SECONDS: u32 = 30 * 24 * 3600;
/// Longer than any run waits and takes.
const RUN_COOKIE_SECONDS: u32 = 7 * 24 * 3600;

fn secret_cookie(app: &App, name: &str, secret: &str, path: &str, seconds: u32) -> [(HeaderName, String); 1] {
    let is_secure = app.settings.public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{name}={secret}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}

/// Only for a secret that has been checked.
fn repro_cookie(app: &App, id: &Id, secret: &str) -> [(HeaderName, String); 1] {
    secret_cookie(app, REPRO_COOKIE, secret.trim(), &format!("/r/{id}"), COOKIE_SECONDS)
}

fn redirect_with_secret(app: &App, Accepted { id, secret }: Accepted) -> Response {
    (repro_cookie(app, &id, &secret), Redirect::to(&format!("/r/{id}"))).into_response()
}

/// Goes to the run's page, and lets this browser cancel the run if it started it.
pub(super) fn redirect_with_run(app: &App, repro: &Id, Admitted { id, secret }: Admitted) -> Response {
    let path = format!("/r/{repro}/runs/{id}");
    let cookie = secret.map(|secret| secret_cookie(app, RUN_COOKIE, &secret, &path, RUN_COOKIE_SECONDS));
    (cookie, Redirect::to(&path)).into_response()
}

pub(super) async fn submit(app: &App, repro: Repro, submission: &Submission, by: &Submitter) -> Result<Response> {
    let accepted = app.store.submit(repro, submission, by).await?;
    let note_copy = |original: &Id| {
        let path = format!("/r/{original}/copies");
        AppendHeaders(secret_cookie(app, COPY_COOKIE, accepted.id.as_str(), &path, COPY_COOKIE_SECONDS))
    };
    Ok((submission.forked_from.as_ref().map(note_copy), redirect_with_secret(app, accepted)).into_response())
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

#[derive(Template)]
#[template(path = "cancel.html")]
struct CancelPage {
    /// The run's.
    path: String,
    was_tried: bool,
}

/// A browser that has neither the run's secret nor the repro's is asked for one.
pub(super) async fn cancel(
    State(app): State<Arc<App>>,
    At((id, run)): At<(Id, Id)>,
    by: Result<Submitter>,
    headers: HeaderMap,
    Posted(form): Posted,
) -> Result<Response> {
    let (path, typed) = (format!("/r/{id}/runs/{run}"), form.get("secret"));
    let kept = [RUN_COOKIE, REPRO_COOKIE].into_iter().filter_map(|name| cookie(&headers, name));
    match app.store.cancel(&id, &run, by.ok().as_ref(), &kept.chain(typed).collect::<Vec<_>>()).await {
        Err(error) if error.status == StatusCode::FORBIDDEN => {
            return render(error.status, &CancelPage { path, was_tried: typed.is_some() });
        }
        cancelled => cancelled?,
    }
    let is_repros = typed.is_some() && app.store.check_secret(&id, form.text("secret")).await.is_ok();
    Ok((is_repros.then(|| repro_cookie(&app, &id, form.text("secret"))), Redirect::to(&path)).into_response())
}

#[derive(Template)]
#[template(path = "share.html")]
struct SharePage<'a> {
    link: String,
    subject: ShownRun,
    secret: Option<&'a str>,
    /// A wrong secret was entered.
    was_tried: bool,
}

impl SharePage<'_> {
    fn badge(&self) -> String {
        format!("[![warpdiff]({0}/badge.svg)]({0})", self.link)
    }
}

async fn share_page(app: &App, base: &str, id: Id, secret: Option<&str>, was_tried: bool) -> Result<Response> {
    let (link, status) = (format!("{base}/r/{id}"), if was_tried { StatusCode::FORBIDDEN } else { StatusCode::OK });
    let subject = ShownRun::load_outline(app, id, None).await?;
    render(status, &SharePage { link, subject, secret, was_tried }).map(private)
}

pub(super) async fn share(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(id): At<Id>,
    headers: HeaderMap,
) -> Result<Response> {
    share_page(&app, &base, id, cookie(&headers, REPRO_COOKIE), false).await
}

fn back_to_share(app: &App, id: &Id, secret: &str) -> Response {
    (repro_cookie(app, id, secret), Redirect::to(&format!("/r/{id}/share"))).into_response()
}

/// Has this browser keep a secret that was given to another, or to a command.
pub(super) async fn remember(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(id): At<Id>,
    Posted(form): Posted,
) -> Result<Response> {
    match app.store.check_secret(&id, form.text("secret")).await {
        Err(error) if error.status == StatusCode::FORBIDDEN => share_page(&app, &base, id, None, true).await,
        checked => checked.map(|()| back_to_share(&app, &id, form.text("secret"))),
    }
}

pub(super) async fn set_listed(State(app): State<Arc<App>>, At(id): At<Id>, Posted(form): Posted) -> Result<Response> {
    app.store.set_listed(&id, form.text("secret"), form.get("listed").is_some()).await?;
    Ok(back_to_share(&app, &id, form.text("secret")))
}

pub(super) async fn delete(State(app): State<Arc<App>>, At(id): At<Id>, Posted(form): Posted) -> Result<Response> {
    form.get("sure").ok_or_else(|| Error::invalid(Problem::new("Tick the box to say that you are sure.")))?;
    app.store.delete(&id, form.text("secret")).await?;
    let page =
        MessagePage { heading: "Deleted", message: "The repro, its runs and its outputs are gone.", ways: Vec::new() };
    let forgotten = [(header::SET_COOKIE, format!("{REPRO_COOKIE}=; Path=/r/{id}; Max-Age=0"))];
    Ok((forgotten, render(StatusCode::OK, &page)?).into_response())
}
