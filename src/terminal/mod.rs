//! What commands print.

mod campaign;
mod cells;
mod diagnostics;
mod fix;
mod mends;
mod program;
mod progress;
mod tools;

use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use warpdiff_repro::report::Verdict;
use warpdiff_repro::{Report, Repro};

pub use campaign::print_campaign;
pub use diagnostics::render as render_finding;
pub use fix::print_fix;
pub use program::print_capture;
pub use progress::{Bar, print_first_verdict};
pub use tools::{print_bisection, print_bytes, print_comparison, print_text};

const BOLD: Style = Style::new().bold();
const RED: Style = AnsiColor::Red.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

/// A repro's text is a stranger's, and must not drive the terminal.
pub fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "\u{fffd}")
}

fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", harmless(text))
}

fn indented(text: &str) -> String {
    harmless(text).lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
}

/// Lines up columns. Each entry is its plain text and its style.
fn table(rows: &[Vec<(String, Style)>]) -> String {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|(text, _)| text.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<(String, Style)>| {
        let entry = |((text, style), width): (&(String, Style), &usize)| {
            paint(*style, text) + &" ".repeat(width - text.chars().count())
        };
        row.iter().zip(&widths).map(entry).collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A reader that has gone, as `head` does, is no error.
fn print(text: &str) -> std::io::Result<()> {
    match anstream::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// For text that only repeats what the exit status says.
fn print_sections(sections: impl IntoIterator<Item = String>) {
    let sections: Vec<String> = sections.into_iter().filter(|section| !section.is_empty()).collect();
    if let Err(error) = print(&sections.join("\n")) {
        print_error(&error.into());
    }
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(print(&(serde_json::to_string_pretty(value)?.replace('\u{7f}', "\\u007f") + "\n"))?)
}

pub fn print_manifest(repro: &Repro) {
    print_sections([harmless(&repro.to_toml())]);
}

pub fn print_error(error: &anyhow::Error) {
    // With stderr gone there is nowhere left to complain.
    drop(writeln!(anstream::stderr(), "{}: {}", paint(RED, "error"), harmless(&format!("{error:#}"))));
}

/// The verdict comes last, where the eye is when the command ends.
pub fn print_report(report: &Report, repro: &Repro) {
    let title = repro.title().map(|title| paint(BOLD, title) + "\n");
    let read = |file: &str| repro.files().get(file).cloned();
    let findings = report.findings.iter().map(|finding| diagnostics::render(finding, &report.cells, &read));
    let of_evidence =
        report.evidence.iter().flat_map(|evidence| &evidence.findings).find(|finding| {
            !finding.sites.is_empty() && report.findings.iter().all(|known| known.kind != finding.kind)
        });
    let listed = |heading: &str, items: &[String]| {
        if items.is_empty() { String::new() } else { format!("{heading}\n{}", indented(&items.join("\n"))) }
    };
    print_sections(
        title
            .into_iter()
            .chain([mends::mends(&report.mends), mends::guesses(repro)])
            .chain([cells::matrix(report), cells::details(&report.cells), cells::printed(&report.cells)])
            .chain([program::output(&report.cells), listed("Python:", &report.environment_outlines())])
            .chain([listed("Notes:", &report.notes())])
            .chain(diagnostics::compiler_warnings(&report.cells, repro))
            .chain(findings)
            .chain(of_evidence.map(|finding| diagnostics::render(finding, &[], &read)))
            .chain([cells::evidence(&report.evidence), listed("References:", &report.references)])
            .chain([listed("Not tested:", &report.not_tested), verdict(report)]),
    );
}

fn verdict(report: &Report) -> String {
    let word = match report.verdict {
        Verdict::Reproduced => paint(RED, "Reproduced."),
        Verdict::NotReproduced => paint(GREEN.bold(), "Not reproduced."),
        Verdict::Inconclusive => paint(YELLOW.bold(), "Inconclusive."),
    };
    let cause = report.cause.map(|cause| format!("Cause: {cause}. ")).unwrap_or_default();
    let explanation = report.explanation.as_ref().map(|text| format!("{cause}{}\n", harmless(text)));
    format!("{word} {}\n{}", harmless(&report.headline), explanation.unwrap_or_default())
}
