//! The page that says whether a fix worked, and the one that chooses what to compare a repro with.

use std::borrow::Cow;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use warpdiff_protocol::Listing;
use warpdiff_tools::fix::{CellPair, DiffLine, Fate, FileDiff, Outcome, PairedCell, Problem, Sighting};

use super::labels::Mark;
use super::owner::{COPY_COOKIE, REPRO_COOKIE};
use super::query::Query;
use super::subject::title_of;
use super::{private, render, text};
use crate::App;
use crate::changes::{Changes, Side};
use crate::error::{Result, blocking};
use crate::extract::{At, BaseUrl, cookie};
use crate::id::Id;
use crate::store::StoredRepro;

const SHOWN_PROBLEMS: usize = 40;
const SHOWN_CELLS: usize = 500;

#[derive(Template)]
#[template(path = "changes/page.html")]
struct ChangesPage {
    changes: Changes,
}

impl ChangesPage {
    fn mark(&self) -> Mark {
        let outcome = self.changes.comparison.outcome;
        let tone = match outcome {
            Outcome::Fixed => "good",
            Outcome::NotFixed | Outcome::NewFault => "bad",
            Outcome::PartlyFixed | Outcome::Undecided => "unsure",
            Outcome::NothingToFix => "none",
        };
        Mark::new(tone, outcome.words())
    }

    /// Those that fail on either side, the worst first, and then the others.
    fn cells(&self) -> [Vec<&CellPair>; 2] {
        let (mut failing, others): (Vec<_>, _) = self.changes.comparison.cells.iter().partition(|it| it.fate.is_some());
        failing.sort_by_key(|pair| pair.fate);
        [failing, others]
    }

    fn sightings<'a>(&'a self, problem: &'a Problem) -> Vec<(&'static str, String, String)> {
        let sides =
            [("original", &self.changes.original, &problem.before), ("copy", &self.changes.copy, &problem.after)];
        let told = |(role, side, seen): (_, &Side, &Option<Sighting>)| {
            let seen = seen.as_ref()?;
            let place = seen.file.as_ref().zip(seen.line).map(|(file, line)| format!(", {file}:{line}"));
            let anchor = seen.finding.map_or("cells".to_owned(), |index| format!("finding-{index}"));
            Some((role, place.unwrap_or_default(), format!("{}#{anchor}", path(side))))
        };
        sides.into_iter().filter_map(told).collect()
    }
}

fn path(side: &Side) -> String {
    format!("/r/{}/runs/{}", side.id, side.run)
}

fn name(side: &Side) -> Cow<'_, str> {
    text::shorten(side.repro.title().filter(|title| !title.trim().is_empty()).unwrap_or(side.repro.source_name()), 120)
}

fn fate_mark(fate: &Fate) -> Mark {
    let tone = match fate {
        Fate::Gone => "good",
        Fate::New | Fate::FirstSeen | Fate::Stayed => "bad",
        Fate::NotChecked => "unsure",
    };
    Mark::new(tone, fate.words())
}

fn cell_link(side: &Side, cell: &Option<PairedCell>) -> Option<(String, Mark)> {
    cell.map(|cell| (format!("{}/cells/{}", path(side), cell.index), Mark::of_cell(cell.state)))
}

fn file_title(file: &FileDiff) -> String {
    match (&file.before, &file.after) {
        (Some(before), Some(after)) if before != after => format!("{before}, renamed to {after}"),
        (Some(name), None) => format!("{name}, removed"),
        (None, Some(name)) => format!("{name}, added"),
        (name, _) => name.clone().unwrap_or_default(),
    }
}

fn line_class(line: &DiffLine) -> &'static str {
    match line.sign() {
        '-' => "removed",
        '+' => "added",
        _ => "",
    }
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At((copy, original)): At<(Id, Id)>,
) -> Result<Response> {
    let changes = app.changes(&base, original, copy).await?;
    blocking(move || render(StatusCode::OK, &ChangesPage { changes })).await
}

fn redirect(original: &Id, copy: &Id) -> Response {
    private(Redirect::to(&format!("/r/{copy}/changes/{original}")).into_response())
}

/// Leads to the comparison with its original, if this visitor may know that.
pub(super) async fn with_original(State(app): State<Arc<App>>, At(id): At<Id>, headers: HeaderMap) -> Result<Response> {
    Ok(match app.store.original_of(&id, cookie(&headers, REPRO_COOKIE).unwrap_or_default()).await? {
        Some(original) => redirect(&original, &id),
        None => private(Redirect::to(&format!("/r/{id}/copies?role=original")).into_response()),
    })
}

#[derive(Template)]
#[template(path = "changes/choose.html")]
struct ChoosePage {
    id: Id,
    repro: StoredRepro,
    query: Query,
    /// The last copy that this browser made.
    own: Option<Id>,
    listed: Vec<Listing>,
}

impl ChoosePage {
    fn wants_original(&self) -> bool {
        self.query.text("role") == "original"
    }
}

/// An unlisted copy is not the original's to give away, even to its submitter.
pub(super) async fn choose(
    State(app): State<Arc<App>>,
    At(id): At<Id>,
    query: Query,
    headers: HeaderMap,
) -> Result<Response> {
    let existing = async |link: Option<&str>| {
        let other = Id::in_link(link?)?;
        app.store.repro(&other, false).await.ok().map(|_| other)
    };
    let (repro, own) = (app.store.repro(&id, true).await?, existing(cookie(&headers, COPY_COOKIE)).await);
    let page = ChoosePage { listed: app.store.listed_copies(&id).await?, id, repro, query, own };
    match existing(page.query.get("link")).await {
        Some(other) if page.wants_original() => Ok(redirect(&other, &page.id)),
        Some(other) => Ok(redirect(&page.id, &other)),
        None if page.query.get("link").is_some() => render(StatusCode::UNPROCESSABLE_ENTITY, &page).map(private),
        None => render(StatusCode::OK, &page).map(private),
    }
}
