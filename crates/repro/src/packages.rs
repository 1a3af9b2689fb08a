//! Python environments and their packages, as repros and reports name them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The environment of a script whose repro names none.
pub const DEFAULT_ENVIRONMENT: &str = "default";

/// Versions, by the packages' normalised names.
pub type Packages = BTreeMap<String, String>;

/// Exactly what a script ran with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PinnedEnvironment {
    pub name: String,
    /// The interpreter's version.
    pub python: String,
    pub packages: Packages,
}

/// The packages that a summary names, by how their names start.
const FRAMEWORKS: [&str; 7] = ["torch", "triton", "cupy", "numba", "pycuda", "cuda-bindings", "numpy"];
const MOST_NAMED: usize = 8;

pub fn is_framework(package: &str) -> bool {
    let is_build = |rest: &str| rest.is_empty() || rest.starts_with("-cuda");
    FRAMEWORKS.iter().any(|name| package.strip_prefix(name).is_some_and(is_build))
}

impl PinnedEnvironment {
    /// `Python 3.11.7, torch 2.16.0, triton 3.9.0`. Where it has no framework, its first packages.
    pub fn outline(&self) -> String {
        let has_framework = self.packages.keys().any(|name| is_framework(name));
        let named = self.packages.iter().filter(|(name, _)| is_framework(name) || !has_framework).take(MOST_NAMED);
        named.fold(format!("Python {}", self.python), |text, (name, version)| format!("{text}, {name} {version}"))
    }

    /// As in a `requirements.txt`.
    pub fn requirements(&self) -> String {
        self.packages.iter().map(|(name, version)| format!("{name}=={version}\n")).collect()
    }
}

/// In lower case, with each run of `-`, `_` and `.` as one `-`. None if no package can have that name.
pub fn package_name(text: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    let parts: Vec<&str> = text.split(['-', '_', '.']).filter(|part| !part.is_empty()).collect();
    let is_name = text.starts_with(is_plain) && text.len() <= 100 && parts.iter().all(|it| it.chars().all(is_plain));
    is_name.then(|| parts.join("-").to_ascii_lowercase())
}

/// Such as `3.6`, `2.11.0+cu130` or `1.0rc1`.
pub fn is_package_version(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ".+".contains(letter);
    text.starts_with(|first: char| first.is_ascii_digit()) && text.len() <= 64 && text.chars().all(is_allowed)
}

/// `3.6` is any 3.6.x, and `2.11.0` is `2.11.0+cu130` too.
pub fn version_matches(wanted: &str, version: &str) -> bool {
    version.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
}

/// Sorts versions by their numbers, with a pre-release before its release.
pub fn version_order(version: &str) -> (Vec<u64>, bool, String) {
    let end = version.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(version.len());
    let (numbers, rest) = version.split_at(end);
    let is_released = rest.is_empty() || rest.starts_with("post") || rest.starts_with('+');
    (numbers.split('.').filter_map(|part| part.parse().ok()).collect(), is_released, rest.to_owned())
}

/// It is the name of a folder too.
pub fn is_environment_name(text: &str) -> bool {
    package_name(text).is_some() && text.len() <= 40
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_versions_are_read_as_pip_reads_them() {
        assert_eq!(package_name("Numba_._CUDA").as_deref(), Some("numba-cuda"));
        assert_eq!(["", "-r", "a b", "a/b", "..", "a==1"].map(package_name), [const { None }; 6]);
        let matches = |wanted| version_matches(wanted, "2.11.0+cu130");
        assert_eq!(["2", "2.11", "2.11.0", "2.1", "2.11.0+cu"].map(matches), [true, true, true, false, false]);
        let mut versions = ["3.10.0", "3.9.0.post1", "3.9.0", "3.9.0rc1"];
        versions.sort_by_key(|version| version_order(version));
        assert_eq!(versions, ["3.9.0rc1", "3.9.0", "3.9.0.post1", "3.10.0"]);
    }
}
