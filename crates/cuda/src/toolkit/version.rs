//! Exact versions, and the looser way in which people name them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    /// Reads `12.4.127`, `12.4.127.post1` or `12.4`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map_while(|part| part.parse().ok());
        Some(Self { major: numbers.next()?, minor: numbers.next()?, patch: numbers.next().unwrap_or(0) })
    }

    /// As `CUDART_VERSION` has it.
    pub fn number(self) -> u32 {
        self.major * 1000 + self.minor * 10
    }

    pub(crate) fn release(self) -> (u32, u32) {
        (self.major, self.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}.{}", self.major, self.minor, self.patch))
    }
}

/// The leading numbers of a version. `latest` has none.
pub(crate) struct Spec(pub(crate) Vec<u32>);

impl Spec {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let numbers = match text.trim() {
            "latest" => Vec::new(),
            text => text.trim_end_matches(".x").split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?,
        };
        (numbers.len() <= 3 && numbers.iter().all(|&number| number < 10_000)).then_some(Self(numbers))
    }

    pub(crate) fn matches(&self, version: Version) -> bool {
        [version.major, version.minor, version.patch].starts_with(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_matches_whole_numbers() {
        let version = Version::parse("12.4.127.post1").unwrap();
        let matches = |spec| Spec::parse(spec).map(|spec| spec.matches(version));
        assert_eq!(["12", "12.4", "12.4.x", "12.4.127", "latest"].map(matches), [Some(true); 5]);
        assert_eq!(["1", "12.40", "12.4.12"].map(matches), [Some(false); 3]);
        assert_eq!(["", "12.", "new", "12.4.1.1", "12.4 --pre"].map(matches), [None; 5]);
    }
}
