//! An issue comment: the verdict, the matrix, the environment and the repro.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use warpdiff_repro::report::{Cell, Finding, FindingKind, Level, Status, Verdict, shape_label};
use warpdiff_repro::{Bytes, CellState, Grade, Report, Repro, Size};

use crate::markdown::{self, Entry, bullets, distinct, escaped, fenced, folded, paragraphs, row_of, text};
use crate::points::{failures, label, symptom};
use crate::words::first_line;

// A comment on GitHub may have 65,536 characters.
const MAX_FINDINGS: usize = 8;
const MAX_INLINE_FILES: usize = 32_000;
const MAX_TRACEBACK: usize = 3000;
const MAX_LINES: usize = 12;
const MAX_LINE_LETTERS: usize = 160;

pub(super) fn markdown(repro: &Repro, report: &Report, link: Option<&str>) -> String {
    let sections = Sections::of(repro, report);
    paragraphs([
        repro.title().map(|title| format!("### {}", text(title))),
        Some(sections.verdict),
        sections.explanation,
        Some(sections.matrix),
        sections.symptom,
        sections.traceback,
        Some(sections.findings),
        sections.lines,
        Some(format!("**Environment**\n\n{}", bullets(sections.environment))),
        Some(files(repro)),
        link.map(|link| format!("Full report: <{link}>")),
    ])
}

/// A report's parts, each as Markdown.
pub struct Sections {
    pub verdict: String,
    pub explanation: Option<String>,
    pub matrix: String,
    /// What is wrong with the first cell that fails.
    pub symptom: Option<String>,
    pub traceback: Option<String>,
    pub findings: String,
    /// The source's lines that the errors name.
    pub lines: Option<String>,
    pub environment: Vec<String>,
}

impl Sections {
    pub fn of(repro: &Repro, report: &Report) -> Self {
        let verdict = match report.verdict {
            Verdict::Reproduced => "Reproduced",
            Verdict::NotReproduced => "Not reproduced",
            Verdict::Inconclusive => "Inconclusive",
        };
        let cause = report.cause.map(|cause| format!("**Cause: `{cause}`.** "));
        let baseline = report.cells.first().map(|cell| cell.block);
        let is_added = |cell: &Cell| repro.axes().blocks_guessed && Some(cell.block) != baseline;
        let mut cells = report.cells.iter().zip(failures(report));
        let failing = cells.find(|(cell, fails)| *fails && cell.status != Status::Match && !is_added(cell));
        let findings = report.findings.iter().take(MAX_FINDINGS).map(|found| {
            let mut cells = found.cells.iter().filter_map(|&index| report.cells.get(index)).peekable();
            let is_ours = cells.peek().is_some() && cells.all(is_added) && found.kind != FindingKind::AssumesBlock;
            finding(found) + if is_ours { " (only at block shapes that warpdiff added)" } else { "" }
        });
        let traceback = failing.and_then(|(cell, _)| cell.program.as_ref()?.traceback.as_ref());
        Self {
            verdict: format!("**{verdict}.** {}", text(&report.headline)),
            explanation: (report.explanation.as_ref())
                .map(|why| format!("{}{}", cause.unwrap_or("**Why.** ".to_owned()), text(why))),
            matrix: matrix(report, &is_added),
            symptom: failing
                .map(|(cell, _)| format!("At {}: {}", escaped(&label(cell)), text(first_line(&symptom(cell))))),
            traceback: traceback
                .map(|text| fenced("text", &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_TRACEBACK))..])),
            findings: bullets(findings),
            lines: lines(repro, report),
            environment: environment(repro, report),
        }
    }
}

fn lines(repro: &Repro, report: &Report) -> Option<String> {
    let errors = report.findings.iter().take(MAX_FINDINGS).filter(|finding| finding.level == Level::Error);
    let sites = errors.flat_map(|it| it.sites.iter().map(|site| (&site.file, site.line)).chain([(&it.file, it.line)]));
    let places: BTreeSet<(&String, u32)> = sites.filter_map(|(file, line)| file.as_ref().zip(line)).collect();
    let line = |(file, line): (&String, u32)| {
        let text = repro.files().get(file)?.text();
        let code = text.lines().nth((line as usize).checked_sub(1)?)?.trim();
        Some(format!("{file}:{line} | {}\n", code.chars().take(MAX_LINE_LETTERS).collect::<String>()))
    };
    let lines: String = places.into_iter().take(MAX_LINES).filter_map(line).collect();
    (!lines.is_empty()).then(|| fenced("text", &lines))
}

fn matrix(report: &Report, is_added: &dyn Fn(&Cell) -> bool) -> String {
    let column_of = |cell: &Cell| shape_label(cell.block) + if is_added(cell) { " †" } else { "" };
    let entry = |cell: &Cell, state: CellState| match (state.grade, state.name()) {
        (Grade::Fails, _) if cell.status == Status::Flaky => {
            format!("**flaky {}/{}**", cell.failed_repeats, cell.repeats)
        }
        (Grade::Fails, name) => format!("**{name}**"),
        (Grade::Excused, name) => format!("({name})"),
        (Grade::Passes | Grade::NotRun, name) => name.to_owned(),
    };
    let entries: Vec<Entry> = (report.cells.iter().zip(CellState::all(report)))
        .map(|(cell, state)| Entry { row: row_of(cell), column: column_of(cell), text: entry(cell, state) })
        .collect();
    let added = if report.cells.iter().any(is_added) { "\n\n† A shape that warpdiff added." } else { "" };
    let is_excused = report.cells.iter().any(|cell| cell.excused);
    let legend = if is_excused { "\n\nIn brackets: a failure under a guess, which is not counted." } else { "" };
    markdown::matrix(&entries) + added + legend
}

fn finding(finding: &Finding) -> String {
    let place = finding.file.as_ref().zip(finding.line).map(|(file, line)| format!(" at {}:{line}", text(file)));
    format!("**{}** `{}`{}: {}", finding.level, finding.kind, place.unwrap_or_default(), text(&finding.message))
}

fn environment(repro: &Repro, report: &Report) -> Vec<String> {
    let ran = || report.cells.iter().filter(|cell| cell.status.counts());
    let card = |cell: &Cell| {
        Some(format!("{}, driver {}", cell.device.as_ref()?, cell.driver.as_deref().unwrap_or("unknown")))
    };
    let cards = distinct(ran().filter_map(card));
    let libraries = ran().flat_map(|cell| &cell.libraries);
    let lines = [
        ("Toolkits", distinct(ran().map(|cell| cell.toolkit.clone())).join(", ")),
        ("Libraries", distinct(libraries.map(|(name, version)| format!("{name} {version}"))).join(", ")),
        ("Python", report.environment_outlines().join("; ")),
        ("Notes", report.notes().join(" ")),
        ("GPU", if cards.is_empty() { "none was used".to_owned() } else { cards.join("; ") }),
        ("Reported on", repro.reported_on().unwrap_or_default().to_owned()),
        ("Reference", report.references.join(" ")),
        ("Not tested", report.not_tested.join("; ")),
    ];
    lines
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}: {}", text(&value)))
        .collect()
}

fn listing(name: &str, bytes: &[u8]) -> String {
    let heading = text(&format!("`{name}`"));
    let language = match name.rsplit('.').next() {
        Some("cu" | "cuh") => "cuda",
        Some("py") => "python",
        Some("toml") => "toml",
        _ => "",
    };
    match str::from_utf8(bytes).ok().filter(|code| !code.contains('\0') && !name.ends_with(".bin")) {
        Some(code) => format!("{heading}\n\n{}", fenced(language, code)),
        None => {
            let lines: Vec<String> = bytes.chunks(75).map(|line| BASE64_STANDARD.encode(line)).collect();
            format!("{heading}, for `base64 -d`\n\n{}", fenced("base64", &lines.join("\n")))
        }
    }
}

/// As much of the repro as fits: the manifest, the source, and then the smallest files.
fn files(repro: &Repro) -> String {
    let manifest = Bytes::from(repro.to_toml());
    let mut files: Vec<(&str, &Bytes)> = repro.files().iter().map(|(name, bytes)| (name.as_str(), bytes)).collect();
    files.sort_by_key(|(name, bytes)| (*name != repro.source_name(), bytes.len()));
    let (mut room, mut blocks, mut left_out) = (MAX_INLINE_FILES, Vec::new(), Vec::new());
    for (name, bytes) in [("repro.toml", &manifest)].into_iter().chain(files) {
        match (bytes.len() <= room).then(|| listing(name, bytes)).filter(|block| block.len() <= room) {
            Some(block) => {
                room -= block.len();
                blocks.push(block);
            }
            None => left_out.push(format!("`{name}` ({})", Size(bytes.len() as u64))),
        }
    }
    if !left_out.is_empty() {
        blocks.push(format!("Too large for a comment, and in the repro's archive: {}.", text(&left_out.join(", "))));
    }
    folded("The repro", &blocks.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_captured_launch_keeps_its_repro_and_is_cited_at_its_own_shape() {
        let binary = |len: usize| json!({ "base64": Bytes::from(vec![0xFF; len]) });
        let files = json!({ "k.cu": "__global__ void k();", "a.bin": binary(3), "b.bin": binary(1 << 20) });
        let fields = json!({ "source": "k.cu", "block": [96, 32], "block_found": true, "files": files });
        let written = |own: Status| {
            let cell = |block: u32, status| Cell { block: [block, 1, 1], status, ..Cell::default() };
            let report = Report { cells: vec![cell(96, own), cell(32, Status::Fault)], ..Report::default() };
            markdown(&Repro::from_json(fields.clone()).unwrap(), &report, None)
        };
        let text = written(Status::Fault);
        let parts =
            ["void k();", "block_found", "base64\n////\n", "archive: `b.bin`", "block 96 | block 32 †", "At block=96"];
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
        assert!(!written(Status::Match).contains("block=32"));
    }
}
