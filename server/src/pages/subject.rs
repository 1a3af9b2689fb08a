//! A repro with one of its sweeps: what most pages are about.

use std::borrow::Cow;

use axum::http::StatusCode;
use warpdiff_protocol::{Kind, Run, Standing};
use warpdiff_repro::report::Cell;
use warpdiff_repro::{Digest, Report};

use super::labels::Mark;
use super::text::shorten;
use crate::App;
use crate::error::Result;
use crate::id::Id;
use crate::store::{StoredBlob, StoredRepro};

pub(super) struct ShownRun {
    pub(super) id: Id,
    pub(super) repro: StoredRepro,
    pub(super) run: Run<Report>,
}

fn field<'a>(repro: &'a StoredRepro, name: &str) -> Option<&'a str> {
    repro.document[name].as_str().filter(|text| !text.trim().is_empty())
}

pub(super) fn title_of(repro: &StoredRepro) -> Cow<'_, str> {
    shorten(["title", "kernel", "source"].iter().find_map(|name| field(repro, name)).unwrap_or("Repro"), 200)
}

impl ShownRun {
    pub(super) async fn load(app: &App, id: Id, run: &Id) -> Result<Self> {
        let run = app.store.run(&id, &Kind::Sweep, Some(run)).await?;
        Ok(Self { repro: app.store.repro(&id, true).await?, run, id })
    }

    /// For a page that shows no cell's values. Without a run's id, the one that the repro's link shows.
    pub(super) async fn load_outline(app: &App, id: Id, run: Option<&Id>) -> Result<Self> {
        let run = app.store.sweep_in_outline(&id, run).await?;
        Ok(Self { repro: app.store.repro(&id, true).await?, run, id })
    }

    /// Whether its page costs less to make than to hand to another thread.
    pub(super) fn is_small(&self) -> bool {
        let files = self.repro.document["files"].as_object().into_iter().flatten();
        let bytes: Option<usize> = files.map(|(_, contents)| contents.as_str().map(str::len)).sum();
        self.cells().len() <= 128 && bytes.is_some_and(|bytes| bytes + self.repro.manifest.len() <= 16 << 10)
    }

    /// None if it was too large to keep, or has expired.
    pub(super) async fn stored(&self, app: &App, digest: Option<Digest>) -> Result<Option<StoredBlob>> {
        let Some(digest) = digest else { return Ok(None) };
        match app.store.blob(&self.id, digest).await {
            Err(error) if [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&error.status) => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&str> {
        field(&self.repro, name)
    }

    /// Told without reading the repro again.
    pub(super) fn is_script(&self) -> bool {
        let has_args = self.repro.document["args"].as_array().is_some_and(|args| !args.is_empty());
        self.field("source").is_some_and(warpdiff_repro::is_python_file) && self.field("kernel").is_none() && !has_args
    }

    pub(super) fn is_ptx(&self) -> bool {
        let name = self.field("source").unwrap_or_default();
        warpdiff_syntax::ptx::is_ptx_file(name, self.repro.document["files"][name].as_str().unwrap_or_default())
    }

    pub(super) fn title(&self) -> Cow<'_, str> {
        title_of(&self.repro)
    }

    pub(super) fn report(&self) -> Option<&Report> {
        self.run.result.as_ref()
    }

    /// The report's, or those so far.
    pub(super) fn cells(&self) -> &[Cell] {
        let so_far = self.run.standing.progress.as_ref().map(|progress| &progress.cells);
        self.report().map(|report| &report.cells).or(so_far).map_or(&[], Vec::as_slice)
    }

    pub(super) fn mark(&self) -> Mark {
        let Standing { state, progress, .. } = &self.run.standing;
        let early = || progress.as_ref()?.verdict;
        Mark::of_run(*state, self.report().map(|report| report.verdict).or_else(early))
    }

    /// The address of this run, which a later run does not change.
    pub(super) fn path(&self) -> String {
        format!("/r/{}/runs/{}", self.id, self.run.id)
    }

    pub(super) fn export(&self, format: &str) -> String {
        format!("/api/v1/repros/{}/export/{format}?run={}", self.id, self.run.id)
    }

    pub(super) fn download_name(&self, cell: &Cell, file: &str) -> String {
        crate::download::name(self.field("source").unwrap_or_default(), &self.id, Some(cell), file)
    }

    pub(super) fn blob(&self, digest: &Digest) -> String {
        format!("/api/v1/repros/{}/blobs/{digest}", self.id)
    }
}
