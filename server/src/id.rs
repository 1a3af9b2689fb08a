//! Unguessable names for repros, runs, workers and leases.

use serde::Deserialize;

/// Lower case, and without the letters that pass for digits.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
/// At five bits each: 120 random bits.
const LENGTH: usize = 24;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Id(String);

impl Id {
    pub(crate) fn random() -> anyhow::Result<Self> {
        let mut bytes = [0; LENGTH];
        getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random bytes: {error}"))?;
        Ok(Self(bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()))
    }

    /// From the address of any of a repro's pages, or from the id itself.
    pub(crate) fn in_link(link: &str) -> Option<Self> {
        let rest = link.rsplit_once("/r/").or(link.rsplit_once("/api/v1/repros/")).map_or(link, |(_, rest)| rest);
        rest.trim().split(['/', '?', '#']).next()?.to_owned().try_into().ok()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let well_formed = text.len() == LENGTH && text.bytes().all(|byte| ALPHABET.contains(&byte));
        well_formed.then_some(Self(text)).ok_or("not an id")
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
