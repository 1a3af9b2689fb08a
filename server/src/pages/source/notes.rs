//! What a report says about lines of the source: findings, the compiler's complaints, and mends.

use std::collections::HashSet;

use serde::Serialize;
use warpdiff_repro::Report;
use warpdiff_repro::report::{Finding, Level, Site};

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
        finding.sites.iter().filter_map(|site| note(&site.file, site.line, &(deed(site) + &variable))).collect()
    }

    /// `k.cu(3): error: ...` from NVRTC and nvcc, `k.cu:3:9: error: ...` from a host compiler, and
    /// `ptxas k.ptx, line 3; error : ...`.
    fn of_log_line(text: &str) -> Option<Self> {
        let complaints = [("error", "compile error"), ("fatal", "compile error"), ("warning", "warning")];
        let found = complaints.into_iter().filter_map(|(word, title)| Some((text.find(&format!(" {word}"))?, title)));
        let (at, title) = found.min()?;
        let place =
            text[..at].trim_end_matches(" catastrophic").trim_start_matches("ptxas ").strip_suffix([':', ';'])?;
        let bracketed = place.strip_suffix(')').and_then(|place| place.rsplit_once('('));
        let (file, line) = bracketed.or(place.split_once(", line ")).or(place.split_once(':'))?;
        let (line, message) = (line.split(':').next()?.parse().ok()?, text[at..].split_once(':')?.1.trim());
        Some(Self::new(file, line, if title == "warning" { title } else { "error" }, title, message))
    }
}

/// Of a thread or a block, without the dimensions that are not used.
pub(in crate::pages) fn coordinates(index: [u32; 3]) -> String {
    match index {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    }
}

/// `thread 5 of block 0 writes`.
pub(in crate::pages) fn deed(site: &Site) -> String {
    format!("thread {} of block {} {}", coordinates(site.thread), coordinates(site.block), site.action)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_complaints_find_their_line() {
        for (text, file, severity) in [
            ("k.cu(3): error: no error: here", "k.cu", "error"),
            ("lib/a (1).h(3): warning #177-D: no error: here", "lib/a (1).h", "warning"),
            ("k.cu(3): catastrophic error: no error: here", "k.cu", "error"),
            ("ref.cpp:3:9: error: no error: here", "ref.cpp", "error"),
            ("ptxas k.ptx, line 3; fatal   : no error: here", "k.ptx", "error"),
        ] {
            let note = Note::of_log_line(text).unwrap();
            assert_eq!((&*note.file, note.line, note.severity, &*note.message), (file, 3, severity, "no error: here"));
        }
        assert!(Note::of_log_line("1 error detected in the compilation of \"k.cu\".").is_none());
    }
}
