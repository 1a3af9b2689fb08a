//! Bad input.

use serde::{Deserialize, Serialize};

/// What is wrong with a repro, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{field}: {message}")]
pub struct ReproError {
    /// A path such as `args[1].fill`, or a file's name.
    pub field: String,
    pub message: String,
}

impl ReproError {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

/// Ends a message about an unknown name: with the nearest known one, or else with all of them.
pub(crate) fn suggest(name: &str, known: &[&str]) -> String {
    let distance = |candidate: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &candidate.to_lowercase());
    let nearest = known.iter().filter(|_| name.len() < 100).min_by_key(|candidate| distance(candidate));
    match nearest {
        Some(candidate) if distance(candidate) <= name.len().div_ceil(4).min(name.len().saturating_sub(1)) => {
            format!("did you mean `{candidate}`?")
        }
        _ if known.is_empty() => "there are none".to_owned(),
        _ => format!("use one of {}", known.join(", ")),
    }
}

/// Shortens text that a message quotes.
pub(crate) fn clip(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
