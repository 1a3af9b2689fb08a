//! What a listed repro is found by, and what a search asks for.

mod filters;
mod terms;

use std::collections::BTreeSet;

use serde_json::Value;
use warpdiff_protocol::{Problem, Summary};
use warpdiff_repro::Report;
use warpdiff_repro::report::{Cause, Verdict};

use crate::error::{Error, Result};
use crate::summary::version_names;

/// Raise it with any change to the terms or the tags. Listings of a lower one are then indexed anew.
pub(crate) const INDEX_VERSION: i32 = 1;
/// Together they must fit the megabyte of a `tsvector`.
const MAX_REPRO_TERMS: usize = 20_000;
const MAX_REPORT_TERMS: usize = 5_000;
/// Their numbers would only crowd out the code.
const DATA_FILES: [&str; 6] = ["csv", "tsv", "txt", "dat", "json", "npy"];

/// Every part that is given must hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    /// A `tsquery`.
    pub(crate) terms: Option<String>,
    verdict: Option<Verdict>,
    cause: Option<Cause>,
    target: Option<String>,
    toolkit: Option<String>,
    pub(crate) before: Option<i64>,
}

impl Search {
    /// An empty value is no filter, since that is what a form sends.
    pub(crate) fn from_query(query: &str) -> Result<Self> {
        let mut search = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let value = value.trim();
            let wrong = |message: String| Error::invalid(Problem::in_field(name.as_ref(), message));
            match name.as_ref() {
                _ if value.is_empty() => {}
                "q" => search.terms = terms::query(value),
                "verdict" => search.verdict = Some(value.parse().map_err(wrong)?),
                "cause" => search.cause = Some(value.parse().map_err(wrong)?),
                "target" => search.target = Some(filters::target(value).map_err(wrong)?),
                "toolkit" => search.toolkit = Some(filters::toolkit(value).map_err(wrong)?),
                "before" => search.before = Some(value.parse().map_err(|_| wrong("give a page's `next`".into()))?),
                _ => {}
            }
        }
        Ok(search)
    }

    /// A repro that is not reproduced is tagged with what it was tried on. So a target or a toolkit finds one only if
    /// its verdict is asked for too.
    pub(crate) fn tags(&self) -> Vec<String> {
        let has_place = self.target.is_some() || self.toolkit.is_some();
        let filters = [
            ("verdict", self.verdict.or(has_place.then_some(Verdict::Reproduced)).map(Verdict::name)),
            ("cause", self.cause.map(Cause::name)),
            ("target", self.target.as_deref()),
            ("toolkit", self.toolkit.as_deref()),
        ];
        filters.into_iter().filter_map(|(name, value)| Some(tag(name, value?))).collect()
    }
}

fn tag(name: &str, value: &str) -> String {
    format!("{name}={}", value.replace('\0', ""))
}

pub(crate) fn tags_of(summary: &Summary) -> Vec<String> {
    let mut tags = BTreeSet::from([tag("verdict", summary.verdict.name())]);
    tags.extend(summary.cause.map(|cause| tag("cause", cause.name())));
    // sm_90a is a target of sm_90's.
    let targets = summary.targets.iter().flat_map(|target| [target.as_str(), target.trim_end_matches(['a', 'f'])]);
    tags.extend(targets.map(|target| tag("target", target)));
    tags.extend(summary.toolkits.iter().flat_map(|version| version_names(version)).map(|name| tag("toolkit", name)));
    tags.into_iter().collect()
}

pub(crate) fn terms_of_repro(document: &Value) -> Vec<String> {
    let fields = ["title", "notes", "link", "reported_on", "kernel"].map(|field| &document[field]);
    let files = || document["files"].as_object().into_iter().flatten();
    let is_data = |name: &str| {
        name.rsplit_once('.').is_some_and(|(stem, end)| DATA_FILES.contains(&end) && !stem.ends_with("CMakeLists"))
    };
    let source = &document["files"][document["source"].as_str().unwrap_or_default()];
    let others = files().filter(|(name, _)| document["source"] != **name && !is_data(name)).map(|(_, text)| text);
    let texts = fields.into_iter().chain([source]).chain(others).filter_map(Value::as_str);
    terms::of_texts(files().map(|(name, _)| name.as_str()).chain(texts), MAX_REPRO_TERMS)
}

pub(crate) fn terms_of_report(report: &Report) -> Vec<String> {
    let findings = report.findings.iter().flat_map(|finding| [finding.kind.name(), &finding.message]);
    let errors = report.cells.iter().flat_map(|cell| [&cell.cuda_error, &cell.device]).filter_map(Option::as_deref);
    terms::of_texts([report.headline.as_str()].into_iter().chain(findings).chain(errors), MAX_REPORT_TERMS)
}
