//! A bisection in words.

use warpdiff_repro::Repro;
use warpdiff_repro::report::{Binary, Engine};

use super::{Bisection, Boundary, Change, Outcome, Step};
use crate::points::Coordinates;
use crate::words::{capitalised, first_line, list};

const MAX_NAMED: usize = 24;

pub(super) fn held(repro: &Repro, place: &Coordinates, axis: &str) -> String {
    let fixed = [
        ("toolkit", Some(format!("toolkit {}", place.toolkit))),
        ("arch", Some(place.arch.clone())),
        ("flags", Some(format!("`{}`", place.flags)).filter(|_| !place.flags.is_empty())),
        ("block", Some(format!("block {}", place.block)).filter(|_| !repro.is_program())),
        ("warp_size", place.warp_size.map(|size| format!("warp size {size}"))),
    ];
    let params = place.params.iter().map(|(name, value)| (name.as_str(), Some(format!("{name} = {value}"))));
    let libraries = place.libraries.iter().map(|(it, version)| (it.name(), Some(format!("{it} {version}"))));
    let packages = place.packages.iter().map(|(name, version)| (name.as_str(), Some(format!("{name} {version}"))));
    let others = fixed.into_iter().chain(libraries).chain(packages).chain(params).filter(|(name, _)| *name != axis);
    others.filter_map(|(_, text)| text).collect::<Vec<_>>().join(", ")
}

fn shown(found: &Bisection, value: &str) -> String {
    match (found.axis.as_str(), value) {
        ("flags", "") => "no flags".to_owned(),
        ("flags", _) => format!("`{value}`"),
        _ => value.to_owned(),
    }
}

fn some_of(mut names: Vec<String>) -> String {
    if names.len() > MAX_NAMED {
        names.splice(MAX_NAMED - 2.., [format!("{} more", names.len() - MAX_NAMED + 2)]);
    }
    list(&names)
}

fn with_outcome(found: &Bisection, outcome: Outcome) -> impl Iterator<Item = &Step> {
    found.steps.iter().filter(move |step| step.outcome == outcome)
}

fn names(found: &Bisection, outcome: Outcome) -> Option<String> {
    let values: Vec<String> = with_outcome(found, outcome).map(|step| shown(found, &step.value)).collect();
    (!values.is_empty()).then(|| some_of(values))
}

fn change(found: &Bisection, boundary: &Boundary) -> String {
    let Boundary { from, to, flags, untested_between, .. } = boundary;
    let broke = boundary.change == Change::Broke;
    if !flags.is_empty() {
        let flags = list(&flags.iter().map(|flag| format!("`{flag}`")).collect::<Vec<_>>());
        let together = if boundary.flags.len() > 1 { " together" } else { "" };
        return format!("it is {} by {flags}{together}", if broke { "broken" } else { "fixed" });
    }
    let gap =
        if *untested_between == 0 { String::new() } else { format!(" ({untested_between} between them untested)") };
    let verb = if broke { "it broke" } else { "it was fixed" };
    format!("{verb} from {} to {}{gap}", shown(found, from), shown(found, to))
}

fn stepped_over(found: &Bisection) -> Option<String> {
    let first = with_outcome(found, Outcome::Skipped).next()?;
    let why = first.detail.as_deref().unwrap_or_default().trim_end_matches('.');
    Some(format!("Could not be run: {} ({}: {why}).", names(found, Outcome::Skipped)?, shown(found, &first.value)))
}

fn inferred(found: &Bisection) -> Option<String> {
    let stretches = found.inferred.iter().map(|stretch| {
        let values =
            if stretch.count == 1 { stretch.from.clone() } else { format!("{} to {}", stretch.from, stretch.to) };
        format!("{values} ({})", stretch.outcome.name())
    });
    (!found.inferred.is_empty())
        .then(|| format!("Only inferred from their neighbours: {}.", some_of(stretches.collect())))
}

fn engines(found: &Bisection) -> String {
    let mut places: Vec<String> = Vec::new();
    for step in found.steps.iter().filter(|step| step.outcome != Outcome::Skipped) {
        let card = step.device.as_deref().unwrap_or("the GPU");
        let place = match (step.engine, step.binary) {
            (Engine::Emulator, _) => "the CPU emulator".to_owned(),
            (_, Binary::Jit) => format!("{card} through the driver's JIT"),
            _ => card.to_owned(),
        };
        if !places.contains(&place) {
            places.push(place);
        }
    }
    list(&places)
}

fn confidence(found: &Bisection) -> Option<String> {
    let percent = (found.confidence? * 1000.0).floor().min(999.0) / 10.0;
    let passes =
        with_outcome(found, Outcome::Good).filter(|step| step.engine == Engine::Gpu).map(|step| step.repeats).min()?;
    let flaky =
        with_outcome(found, Outcome::Bad).find(|step| step.engine == Engine::Gpu && step.failed_repeats < step.repeats);
    let rate = flaky.map(|step| {
        format!(
            "it is flaky ({} of {} launches failed at {}), so ",
            step.failed_repeats,
            step.repeats,
            shown(found, &step.value)
        )
    });
    Some(capitalised(&format!(
        "{}each pass is {passes} launches or more, for a confidence of {percent}%.",
        rate.unwrap_or_default()
    )))
}

fn cut_short(found: &Bisection) -> Option<String> {
    found.cut_short.then(|| "The search reached its limit, so there may be more to find.".to_owned())
}

fn installed_only(found: &Bisection) -> Option<String> {
    let why = first_line(found.installed_only.as_ref()?).trim_end_matches([':', '.']);
    let kind = if found.axis == "toolkit" { "toolkits" } else { "versions" };
    Some(format!("Only installed {kind} were tried ({why}), so other releases may differ."))
}

fn conclusion(found: &Bisection) -> String {
    let count = |outcome| with_outcome(found, outcome).count();
    match (count(Outcome::Bad), count(Outcome::Good)) {
        _ if !found.boundaries.is_empty() => some_of(found.boundaries.iter().map(|each| change(found, each)).collect()),
        (1, 0) | (0, 1) => "only one value was run, so there is nothing to compare".to_owned(),
        (_, 0) => "it fails at every value that was run".to_owned(),
        (0, _) => "it passes at every value that was run".to_owned(),
        _ => "some values fail and some pass, but no boundary was reached".to_owned(),
    }
}

pub(super) fn paragraph(found: &Bisection) -> String {
    let changes = conclusion(found);
    let symptom = with_outcome(found, Outcome::Bad).find_map(|step| Some((step, step.detail.as_deref()?)));
    let sentences = [
        Some(format!("Bisected along {} ({}) on {}: {changes}.", found.axis, found.held, engines(found))),
        symptom.map(|(step, detail)| format!("With {}: {}.", shown(found, &step.value), detail.trim_end_matches('.'))),
        names(found, Outcome::Bad).map(|names| format!("Tried and bad: {names}.")),
        names(found, Outcome::Good).map(|names| format!("Tried and good: {names}.")),
        inferred(found),
        stepped_over(found),
        installed_only(found),
        confidence(found),
        cut_short(found),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub(super) fn none_ran(found: &Bisection) -> String {
    let sentences = [Some(format!("no {} value could be run.", found.axis)), stepped_over(found), cut_short(found)];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
