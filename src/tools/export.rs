//! `warpdiff export`.

use std::fs;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::de::DeserializeOwned;
use warpdiff_repro::ReproError;
use warpdiff_tools::export::{Contents, Format, Request, export};

use super::ReproArgs;
use crate::run::sweep;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// markdown, archive, npy, csv, junit or standalone [default: by the name of --out, else markdown]
    #[arg(long, value_parser = by_name::<Format>)]
    format: Option<Format>,
    /// The file to write [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Words that pick a cell, such as "13.0 sm_90 block=48 gpu" [default: the first that fails]
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    cell: Option<String>,
    /// For npy and csv [default: the first that is wrong]
    #[arg(long, value_name = "NAME")]
    buffer: Option<String>,
    /// Which of its values: actual, expected or input
    #[arg(long, value_parser = by_name::<Contents>, default_value = "actual")]
    contents: Contents,
    /// The repro's page, for the export to point at
    #[arg(long, value_name = "URL")]
    link: Option<String>,
    #[command(flatten)]
    subject: ReproArgs,
}

fn by_name<T: DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.into())
}

impl Args {
    fn format(&self) -> Result<Format, ReproError> {
        let Some(out) = self.out.as_ref().filter(|_| self.format.is_none()) else {
            return Ok(self.format.unwrap_or_default());
        };
        Ok(match out.extension().and_then(|extension| extension.to_str()) {
            Some("md") => Format::Markdown,
            Some("gz" | "tgz") => Format::Archive,
            Some("npy") => Format::Npy,
            Some("csv") => Format::Csv,
            Some("xml") => Format::Junit,
            Some("cu") => Format::Standalone,
            _ => {
                return Err(ReproError::new(
                    "format",
                    format!("the name {} does not tell it; give --format", out.display()),
                ));
            }
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut request = Request::default();
    (request.format, request.contents) = (args.format()?, args.contents);
    (request.cell, request.buffer, request.link) = (args.cell, args.buffer, args.link);
    request.validate()?;
    if args.subject.local.json {
        return Err(ReproError::new("json", "the report as JSON comes from `warpdiff run --json`").into());
    }
    let is_binary = matches!(request.format, Format::Archive | Format::Npy);
    if is_binary && args.out.is_none() && std::io::stdout().is_terminal() {
        return Err(ReproError::new("out", "this format is not text; name a file with --out").into());
    }
    let (repro, machine, options) = args.subject.open()?;
    request.validate_for(&repro)?;
    // `repro.cu` is a likely name for both.
    let own_file = |name: &String| args.subject.local.folder().join(name).canonicalize().ok();
    if let Some(out) = args.out.as_ref().and_then(|out| out.canonicalize().ok())
        && repro.files().keys().filter_map(own_file).any(|own| own == out)
    {
        return Err(ReproError::new("out", format!("{} is one of the repro's own files", out.display())).into());
    }
    let finished = request.format.needs_report().then(|| sweep(&machine, &repro, &options)).transpose()?;
    let blobs =
        |digest| finished.as_ref()?.blobs.iter().find(|blob| blob.digest() == digest).map(|blob| blob.bytes().clone());
    let exported = export(&repro, finished.as_ref().map(|finished| &finished.report), &request, &blobs)?;
    match &args.out {
        Some(out) => fs::write(out, exported.bytes)
            .map_err(|why| ReproError::new("out", format!("{} cannot be written: {why}", out.display())))?,
        None => terminal::print_bytes(&exported.bytes)?,
    }
    Ok(ExitCode::SUCCESS)
}
