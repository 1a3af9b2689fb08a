//! Findings, drawn on the source as rustc draws its errors.

use std::collections::BTreeMap;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use warpdiff_repro::Repro;
use warpdiff_repro::report::{self, Cell, Finding, Site};

use super::{cells, harmless};

pub(super) fn render(finding: &Finding, all_cells: &[Cell], repro: &Repro) -> String {
    let source = |site: &Site| Some((site.file.clone()?, harmless(&repro.files().get(site.file.as_ref()?)?.text())));
    let sources: BTreeMap<String, String> = finding.sites.iter().filter_map(source).collect();
    let level = if finding.level == report::Level::Error { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(harmless(&finding.message)).id(finding.kind.name()));
    for (file, text) in &sources {
        let marks = finding.sites.iter().enumerate().filter(|(_, site)| site.file.as_ref() == Some(file)).filter_map(
            |(at, site)| {
                let kind = if at == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                Some(kind.span(line_span(text, site.line?)?).label(who(site)))
            },
        );
        group = group.element(Snippet::source(text.as_str()).path(file.as_str()).annotations(marks));
    }
    let unplaced = finding.sites.iter().filter(|site| site.file.is_none()).map(who);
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

fn who(site: &Site) -> String {
    let index = |index: [u32; 3]| match index {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    };
    harmless(&format!("thread {} of block {} {}", index(site.thread), index(site.block), site.action))
}

/// Without its indentation. None for a line that the file lacks, which `#line` can name.
fn line_span(text: &str, line: u32) -> Option<Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take((line as usize).checked_sub(1)?).map(str::len).sum();
    let line = lines.next()?.trim_end();
    Some(start + line.len() - line.trim_start().len()..start + line.len())
}
