//! Did the fix work? A repro against its edited copy, each with the report that its link shows.
//!
//! Knowing an id is the right to read a repro, so a comparison takes both. A copy tells its original only to its own
//! submitter, who had it, or while that is listed.

use axum::http::StatusCode;
use warpdiff_protocol::{Kind, Run};
use warpdiff_repro::{Report, Repro};
use warpdiff_tools::fix::{self, Comparison};

use crate::App;
use crate::error::{Error, Result, blocking};
use crate::id::Id;

pub(crate) struct Side {
    pub(crate) id: Id,
    pub(crate) repro: Repro,
    pub(crate) listed: bool,
    /// The sweep's id.
    pub(crate) run: String,
    report: Report,
    doubt: Option<String>,
}

pub(crate) struct Changes {
    pub(crate) original: Side,
    pub(crate) copy: Side,
    /// Its page.
    pub(crate) url: String,
    pub(crate) comparison: Comparison,
    pub(crate) markdown: String,
}

impl Side {
    fn as_run(&self) -> fix::Run<'_> {
        fix::Run { repro: &self.repro, report: &self.report }
    }
}

impl App {
    async fn side(&self, id: Id, role: &str) -> Result<Side> {
        let shown = Id::try_from(self.store.sweep_in_outline(&id, None).await?.id).map_err(Error::internal)?;
        let Run { id: run, result, standing, .. } = self.store.run(&id, &Kind::Sweep, Some(&shown)).await?;
        let why = if standing.state.is_final() { "its run ended without one" } else { "its run has not ended" };
        let report =
            result.ok_or_else(|| Error::new(StatusCode::CONFLICT, format!("The {role} has no report: {why}.")))?;
        let (repro, listed) = (self.stored_repro(&id).await?, self.store.repro(&id, false).await?.listed);
        Ok(Side { id, repro, listed, run, report, doubt: standing.doubt })
    }

    pub(crate) async fn changes(&self, base: &str, original: Id, copy: Id) -> Result<Changes> {
        let url = format!("{base}/r/{copy}/changes/{original}");
        let (copy, original) = (self.side(copy, "copy").await?, self.side(original, "original").await?);
        let (has_link, turn) = (!base.is_empty(), self.validations.clone().acquire_owned().await?);
        blocking(move || {
            let _turn = turn;
            let mut comparison = fix::compare(original.as_run(), copy.as_run());
            let doubts = [("original", &original.doubt), ("copy", &copy.doubt)].into_iter();
            let doubts =
                doubts.filter_map(|(role, why)| Some(format!("The {role}'s run is in doubt. {}", why.as_ref()?)));
            comparison.caveats.splice(..0, doubts);
            let markdown = fix::markdown(&comparison, &original.report, &copy.report, has_link.then_some(&url));
            Ok(Changes { original, copy, url, comparison, markdown })
        })
        .await
    }
}
