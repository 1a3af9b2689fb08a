//! Findings and the compiler's warnings, drawn on the source as rustc draws its errors.

use std::collections::BTreeMap;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use warpdiff_repro::report::{self, Cell, Finding, Site};
use warpdiff_repro::{Bytes, Diagnostic, Repro};

use super::{cells, harmless};

const MAX_WARNINGS: usize = 10;

/// `read` gives one of the user's files.
pub fn render(finding: &Finding, all_cells: &[Cell], read: &dyn Fn(&str) -> Option<Bytes>) -> String {
    let source = |site: &Site| Some((site.file.clone()?, harmless(&read(site.file.as_ref()?)?.text())));
    let sources: BTreeMap<String, String> = finding.sites.iter().filter_map(source).collect();
    let level = if finding.level == report::Level::Error { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(harmless(&finding.message)).id(finding.kind.name()));
    for (file, text) in &sources {
        let marks = finding.sites.iter().enumerate().filter(|(_, site)| site.file.as_ref() == Some(file)).filter_map(
            |(at, site)| {
                let kind = if at == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                Some(kind.span(line_span(text, site.line?)?).label(site.describe()))
            },
        );
        group = group.element(Snippet::source(text.as_str()).path(file.as_str()).annotations(marks));
    }
    let own_text = finding.file.as_ref().filter(|_| finding.sites.is_empty()).and_then(|file| read(file));
    let own_text = own_text.map(|bytes| harmless(&bytes.text())).unwrap_or_default();
    if let Some((file, span)) = finding.file.as_ref().zip(finding.line.and_then(|line| line_span(&own_text, line))) {
        group = group.element(Snippet::source(&own_text).path(file).annotation(AnnotationKind::Primary.span(span)));
    }
    let unplaced = finding.sites.iter().filter(|site| site.file.is_none()).map(Site::describe);
    let members: Vec<&Cell> = finding.cells.iter().filter_map(|&index| all_cells.get(index)).collect();
    let times = if finding.sites.is_empty() || finding.count == 1 {
        String::new()
    } else {
        format!("{} times, ", finding.count)
    };
    let seen = (!members.is_empty()).then(|| harmless(&format!("{times}in {}", cells::places(&members))));
    let notes = unplaced.chain(seen).map(|note| Level::NOTE.message(note));
    Renderer::styled().render(&[group.elements(notes).element(Level::HELP.message(harmless(&finding.mend)))]) + "\n"
}

pub(super) fn compiler_warnings(cells: &[Cell], repro: &Repro) -> Vec<String> {
    let render = |warning: &Diagnostic| {
        let group = Group::with_title(Level::WARNING.primary_title(harmless(warning.message)).id("compiler"));
        let Some((file, line)) = warning.place else { return Renderer::styled().render(&[group]) + "\n" };
        let text = repro.files().get(file).map(|bytes| harmless(&bytes.text())).unwrap_or_default();
        let group = match line_span(&text, line) {
            Some(span) => {
                group.element(Snippet::source(&text).path(file).annotation(AnnotationKind::Primary.span(span)))
            }
            None => group.element(Level::NOTE.message(harmless(&format!("at {file}:{line}")))),
        };
        Renderer::styled().render(&[group]) + "\n"
    };
    let warnings = Diagnostic::warnings(cells);
    let more = warnings.len().saturating_sub(MAX_WARNINGS);
    let more = (more > 0).then(|| format!("and {more} more of the compiler's warnings; --json has its logs\n"));
    warnings.iter().take(MAX_WARNINGS).map(render).chain(more).collect()
}

/// Without its indentation. None for a line that the file lacks, which `#line` can name.
fn line_span(text: &str, line: u32) -> Option<Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take((line as usize).checked_sub(1)?).map(str::len).sum();
    let line = lines.next()?.trim_end();
    Some(start + line.len() - line.trim_start().len()..start + line.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_compilers_warning_is_drawn_once_on_its_line() {
        let repro = Repro::from_json(json!({ "source": "k.cu", "files": { "k.cu": "\nint unused;" } })).unwrap();
        let cell =
            Cell { log: "k.cu(2): warning #177-D: never used\nother.h(9): warning: odd".to_owned(), ..Cell::default() };
        let shown = compiler_warnings(&[cell.clone(), cell], &repro);
        assert!(
            matches!(&shown[..], [own, other] if own.contains("int unused;") && other.contains("other.h:9")),
            "{shown:?}"
        );
    }
}
