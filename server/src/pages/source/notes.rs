//! What a report says about lines of the source: findings, the compiler's complaints, and mends.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;
use warpdiff_repro::report::{Finding, Level};
use warpdiff_repro::{Diagnostic, Report};
use warpdiff_syntax::cpp::among;

use super::braces;
use crate::pages::text::{shorten, words};

const MAX_NOTES: usize = 200;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(in crate::pages) struct Note {
    pub(in crate::pages) file: String,
    pub(in crate::pages) line: u32,
    /// `error`, `warning` or `info`, as the editor names them.
    pub(in crate::pages) severity: &'static str,
    pub(in crate::pages) title: String,
    pub(in crate::pages) message: String,
    /// Its place among the report's findings.
    pub(in crate::pages) finding: Option<usize>,
}

impl Note {
    fn new(file: &str, line: u32, severity: &'static str, title: &str, message: &str) -> Self {
        let (file, title, message) = (file.to_owned(), words(title), shorten(message, 400).into_owned());
        Self { file, line, severity, title, message, finding: None }
    }

    pub(in crate::pages) fn all_in(report: &Report) -> Vec<Self> {
        let findings = report.findings.iter().enumerate().flat_map(|(index, finding)| {
            Self::of_finding(finding).into_iter().map(move |note| Self { finding: Some(index), ..note })
        });
        let mut logs = HashSet::new();
        let logs = report.cells.iter().map(|cell| &cell.log).filter(|log| logs.insert(*log));
        let mends = report.mends.iter();
        let mends = mends.filter_map(|mend| Some(Self::new(&mend.file, mend.line?, "info", "mended", &mend.message)));
        let mut seen = HashSet::new();
        let all = findings.chain(logs.flat_map(|log| log.lines().filter_map(Self::of_log_line))).chain(mends);
        all.filter(|note| seen.insert(note.clone())).take(MAX_NOTES).collect()
    }

    /// For C++ only.
    pub(in crate::pages) fn of_braces(file: &str, text: &str) -> Option<Self> {
        let is_cpp = |(_, extension)| among(extension, "cu cuh c cc cpp cxx h hh hpp inl");
        let (line, message) = file.rsplit_once('.').is_some_and(is_cpp).then(|| braces::unpaired(text))??;
        Some(Self::new(file, line, "error", "braces", message))
    }

    /// An error "at end of source" has no line of its own.
    pub(in crate::pages) fn at_end_of_source(report: &Report, document: &Value) -> Vec<Self> {
        let is_cut_short = report.cells.iter().any(|cell| cell.log.contains("At end of source"));
        let files = document["files"].as_object().filter(|_| is_cut_short).into_iter().flatten();
        files.filter_map(|(name, text)| Self::of_braces(name, text.as_str()?)).collect()
    }

    /// A race has a note on each of its sides.
    fn of_finding(finding: &Finding) -> Vec<Self> {
        let severity = if finding.level == Level::Error { "error" } else { "warning" };
        let note = |file: &Option<String>, line: Option<u32>, message: &str| {
            Some(Self::new(file.as_ref()?, line?, severity, finding.kind.name(), message))
        };
        if finding.sites.len() < 2 {
            return note(&finding.file, finding.line, &finding.message).into_iter().collect();
        }
        let variable = finding.variable.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default();
        finding.sites.iter().filter_map(|site| note(&site.file, site.line, &(site.describe() + &variable))).collect()
    }

    fn of_log_line(text: &str) -> Option<Self> {
        let Diagnostic { level, place, message } = Diagnostic::parse(text)?;
        let (file, line) = place?;
        let title = if level == Level::Error { "compile error" } else { "warning" };
        Some(Self::new(file, line, level.name(), title, message))
    }
}
