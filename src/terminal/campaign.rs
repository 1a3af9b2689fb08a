//! The outcome of a fault-injection campaign.

use anstyle::Style;
use warpdiff_repro::inject::{CampaignReport, InjectionRecord, Rate, Tally};
use warpdiff_repro::report::shape_label;

use super::{BOLD, harmless, print_sections, table};

pub fn print_campaign(report: &CampaignReport) {
    let heading = ["", "injected", "masked", "corrupted", "crashed", "hung"].map(|text| (text.to_owned(), BOLD));
    let blocks = report.by_block.iter().map(|each| row(format!("block {}", shape_label(each.block)), &each.tally));
    let lines = report.by_line.iter().map(|each| row(format!("{}:{}", each.file, each.line), &each.tally));
    let rows: Vec<_> = [heading.to_vec()]
        .into_iter()
        .chain(lines)
        .chain(blocks)
        .chain([row("all".to_owned(), &report.tally)])
        .collect();
    let details = match &report.injections[..] {
        [only] => harmless(&describe(only)),
        _ => table(&rows) + "In brackets: the 95% confidence interval.\n",
    };
    let build = format!("{} {} {}", report.toolkit, report.arch, report.flags);
    print_sections([details, harmless(&format!("{}, seed {}. {}\n", build.trim(), report.seed, report.summary))]);
}

fn row(label: String, tally: &Tally) -> Vec<(String, Style)> {
    let percent =
        |Rate { rate, low, high }: Rate| format!("{:.0}% ({:.0}-{:.0})", rate * 100.0, low * 100.0, high * 100.0);
    let rates = [tally.rates.masked, tally.rates.corrupted, tally.rates.crashed, tally.rates.hung].map(percent);
    [label, tally.injected.to_string()].into_iter().chain(rates).map(|text| (text, Style::new())).collect()
}

fn describe(record: &InjectionRecord) -> String {
    let target = record.target.as_ref().map(|hit| {
        let line = hit.file.as_ref().zip(hit.line).map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default();
        format!(
            "{}{line}, thread {:?} of block {:?}: {} became {}\n",
            hit.opcode, hit.thread, hit.block_index, hit.before, hit.after
        )
    });
    let detail = record.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    let (index, shape) = (record.index, shape_label(record.block));
    format!(
        "Injection {index} ({}, block {shape})\n{}{}{detail}\n",
        record.model,
        target.unwrap_or_default(),
        record.effect
    )
}
