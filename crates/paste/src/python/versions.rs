//! The versions of its frameworks that a report names, as `pip list`, `pip freeze`, `collect_env` or a sentence does.

use warpdiff_repro::{is_framework, is_package_version, package_name};

const MOST: usize = 8;

/// Such as `torch 2.3.0`, the first for each package.
pub fn reported_packages(prose: &str) -> Vec<String> {
    let mut found: Vec<(String, &str)> = Vec::new();
    for line in prose.lines() {
        let words = line.split(|letter: char| letter.is_whitespace() || "=:,()`*|".contains(letter));
        let words: Vec<&str> = words.filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("version")).collect();
        for pair in words.windows(2) {
            let name = package_name(pair[0]).map(|name| if name == "pytorch" { "torch".to_owned() } else { name });
            let version = pair[1].trim_start_matches('v').trim_end_matches('.');
            if let Some(name) = name.filter(|name| is_framework(name) && found.iter().all(|(known, _)| known != name))
                && is_package_version(version)
                && version.contains('.')
                && found.len() < MOST
            {
                found.push((name, version));
            }
        }
    }
    found.into_iter().map(|(name, version)| format!("{name} {version}")).collect()
}
