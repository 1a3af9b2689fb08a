//! Reads the output of nvdisasm.

use serde::{Deserialize, Serialize};

use crate::nvrtc::tree::own_name;

/// One kernel's machine code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sass {
    pub lines: Vec<SassLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SassLine {
    /// Bytes from the start of the kernel. A label has none.
    pub offset: Option<u32>,
    /// An instruction such as `@P0 EXIT`, or a label such as `.L_x_0:`.
    pub text: String,
    /// The source file and line.
    pub source: Option<(String, u32)>,
}

impl Sass {
    /// What makes nvdisasm print the listing that [`Self::parse`] reads.
    pub const OPTIONS: [&str; 2] = ["--print-code", "--print-line-info"];

    /// The section of this entry, with the functions that were placed in it.
    pub fn parse(listing: &str, entry: &str) -> Option<Self> {
        let (_, section) = listing.split_once(&format!("\n.text.{entry}:\n"))?;
        let (mut lines, mut source) = (Vec::new(), None);
        for line in section.lines().map(str::trim).take_while(|line| !line.starts_with(".section")) {
            if let Some(place) = line.strip_prefix("//## File \"") {
                source = place
                    .split_once("\", line ")
                    .and_then(|(file, rest)| Some((own_name(file).to_owned(), rest.split(' ').next()?.parse().ok()?)));
            } else if let Some((offset, text)) = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
                let text = text.trim().trim_end_matches(';').split_whitespace().collect::<Vec<_>>().join(" ");
                lines.push(SassLine { offset: u32::from_str_radix(offset, 16).ok(), text, source: source.clone() });
            } else if line.ends_with(':') {
                lines.push(SassLine { offset: None, text: line.into(), source: None });
            }
        }
        Some(Self { lines })
    }
}
