//! A repro and its report in the forms that other people and tools want.

mod archive;
mod buffer;
mod command;
mod host;
mod junit;
mod markdown;
mod sarif;
mod standalone;
mod visibility;

use serde::{Deserialize, Serialize};
use warpdiff_repro::report::Cell;
use warpdiff_repro::{Bytes, Digest, Inputs, Prepared, Report, Repro, ReproError};

pub use self::markdown::Sections;
pub use self::sarif::{Locate, Sarif, SourceFile};
use crate::points::{check_selector, label, select};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// For an issue comment.
    #[default]
    Markdown,
    /// The repro, as a `.tar.gz`.
    Archive,
    Npy,
    Csv,
    Junit,
    /// One `.cu` that shows the failure with only nvcc.
    #[serde(alias = "cu")]
    Standalone,
}

impl Format {
    fn is_of_a_cell(self) -> bool {
        matches!(self, Self::Npy | Self::Csv | Self::Standalone)
    }

    pub fn needs_report(self) -> bool {
        self != Self::Archive
    }
}

/// Which of a buffer's contents an `.npy` holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Contents {
    #[default]
    Actual,
    Expected,
    /// Before the launch.
    Input,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Request {
    pub format: Format,
    /// Words that pick a cell, such as `13.0 sm_90 block=48 gpu`. Without them, the first that fails.
    pub cell: Option<String>,
    /// Without a name, the first that is wrong.
    pub buffer: Option<String>,
    pub contents: Contents,
    /// The repro's page, for the Markdown and the standalone file to point at.
    pub link: Option<String>,
    /// For a server, which cannot spare the memory that a launch may have.
    #[serde(skip)]
    pub most_input_bytes: Option<usize>,
}

impl Request {
    pub fn validate(&self) -> Result<(), ReproError> {
        let is_plain = |letter: char| letter.is_ascii_graphic() && !"<>\\\"`".contains(letter);
        match &self.link {
            Some(link) if !link.starts_with("http") || link.len() > 2000 || !link.chars().all(is_plain) => {
                Err(ReproError::new("link", "give an http or https address, without spaces"))
            }
            _ => self.cell.as_deref().map_or(Ok(()), check_selector),
        }
    }

    pub fn validate_for(&self, repro: &Repro) -> Result<(), ReproError> {
        match self.format {
            Format::Standalone => self.validate().and(repro.refuse_script("it makes no standalone .cu")),
            Format::Npy | Format::Csv => self.validate().and(repro.refuse_script("we know of no buffers in it")),
            _ => self.validate(),
        }
    }

    /// All that [`export`] may look up, for a caller that has to fetch them first.
    pub fn blobs(&self, report: &Report) -> Vec<Digest> {
        let cell = select(report, self.cell.as_deref()).ok().filter(|_| self.format.is_of_a_cell());
        cell.into_iter().chain(cell.and_then(|cell| standalone::model(report, cell))).flat_map(Cell::digests).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Export {
    /// Only letters, digits, `.`, `_` and `-`.
    pub file_name: String,
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

pub type Blobs<'a> = &'a dyn Fn(Digest) -> Option<Bytes>;

/// An archive needs no report; all else does.
pub fn export(repro: &Repro, report: Option<&Report>, request: &Request, blobs: Blobs) -> Result<Export, ReproError> {
    request.validate_for(repro)?;
    let report = || report.ok_or_else(|| ReproError::new("format", "the repro has no report yet"));
    // A cell ran the repro with its paste mended and its arguments filled in.
    let prepared = request.format.is_of_a_cell().then(|| warpdiff_paste::prepare(repro)).transpose()?;
    let subject = || {
        let (repro, report) = (prepared.as_ref().map_or(repro, |prepared| &prepared.repro), report()?);
        Ok::<_, ReproError>(ExportedCell {
            repro,
            report,
            cell: select(report, request.cell.as_deref())?,
            request,
            blobs,
        })
    };
    let file = |name: &str, media_type, bytes| Export { file_name: name.to_owned(), media_type, bytes };
    Ok(match request.format {
        Format::Archive => file("repro.tar.gz", "application/gzip", archive::archive(repro)?),
        Format::Markdown => {
            let text = markdown::markdown(repro, report()?, request.link.as_deref());
            file("report.md", "text/markdown; charset=utf-8", text.into())
        }
        Format::Junit => file("junit.xml", "application/xml", junit::junit(repro, report()?).into()),
        Format::Npy => buffer::npy(&subject()?)?,
        Format::Csv => buffer::csv(&subject()?)?,
        Format::Standalone => {
            file("repro.cu", "text/plain; charset=utf-8", standalone::standalone(&subject()?)?.into())
        }
    })
}

/// The cell that is exported.
struct ExportedCell<'a> {
    repro: &'a Repro,
    report: &'a Report,
    cell: &'a Cell,
    request: &'a Request,
    blobs: Blobs<'a>,
}

impl ExportedCell<'_> {
    fn blob(&self, digest: Digest) -> Result<Bytes, ReproError> {
        (self.blobs)(digest).ok_or_else(|| ReproError::new("cell", "its data is not stored; run the repro again"))
    }

    fn lacks(&self, what: &str) -> ReproError {
        ReproError::new("cell", format!("`{}` ended as {}, with no {what}", label(self.cell), self.cell.status))
    }

    fn launch(&self) -> Result<std::sync::Arc<Prepared>, ReproError> {
        let stored = self.blob(self.cell.signature.ok_or_else(|| self.lacks("record of a launch"))?)?;
        let signature = serde_json::from_slice(&stored).map_err(|_| self.lacks("readable record of a launch"))?;
        let most_bytes = self.request.most_input_bytes.map_or(u64::MAX, |bytes| bytes as u64);
        Inputs::new(self.repro, most_bytes).prepare(
            &signature,
            self.cell.block,
            &crate::points::params(self.repro, self.cell),
        )
    }
}
