//! Python environments as the queue matches them: what a script needs, and what a worker has, by the same names.

use warpdiff_protocol::Environments;
use warpdiff_repro::Repro;

use super::plain_text;

fn name(environment: &str, package: &str, version: &str) -> String {
    plain_text(&format!("{environment} {package} {version}"))
}

/// The environment itself comes first.
pub(super) fn needed_by(repro: &Repro) -> Vec<String> {
    let Some(environment) = repro.script().map(|script| &script.environment) else { return Vec::new() };
    let packages = repro.axes().packages.iter();
    let versions = packages.flat_map(|(package, all)| all.iter().map(|version| name(environment, package, version)));
    [environment.clone()].into_iter().chain(versions).collect()
}

/// `3`, `3.6` and `3.6.0` all name 3.6.0+cu130.
pub(super) fn offered_by(environments: &Environments) -> Vec<String> {
    let mut names: Vec<String> = environments.keys().map(|environment| plain_text(environment)).collect();
    for (environment, packages) in environments {
        for (package, version) in packages.iter().flat_map(|(package, all)| all.iter().map(move |it| (package, it))) {
            let ends = version.match_indices(['.', '+']).map(|(at, _)| at).chain([version.len()]);
            names.extend(ends.map(|end| name(environment, package, &version[..end])));
        }
    }
    names
}
