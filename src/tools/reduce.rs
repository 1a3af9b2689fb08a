//! `warpdiff reduce`.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use warpdiff_repro::{Repro, ReproError};
use warpdiff_tools::reduce::{Reduction, Request};

use super::{Subject, progress_bar};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder. It holds the smallest repro so far, so the search may be interrupted
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Stop after this long
    #[arg(long, default_value_t = Request::default().seconds)]
    seconds: u64,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (repro, machine, options) = args.subject.open()?;
    let mut request = Request::default();
    request.seconds = args.seconds;
    let mut folder = Folder::claim(&args.out)?;
    let (mut show, mut saved) = (progress_bar(), Ok(()));
    let reduction = machine.reduce(&repro, &request, &options, &mut |progress| {
        saved = progress.best.iter().try_for_each(|best| folder.save(best));
        if saved.is_ok() { show(progress) } else { ControlFlow::Break(()) }
    });
    drop(show);
    let reduction = saved.and_then(|()| Ok(reduction?))?;
    folder.save(&reduction)?;
    if args.subject.local.json {
        terminal::print_json(&reduction)?;
    } else {
        terminal::print_text(&format!("{}\nIt is in {}.\n", reduction.summary, args.out.display()));
    }
    Ok(ExitCode::SUCCESS)
}

/// Nothing is made until there is a repro to save.
struct Folder<'a> {
    path: &'a Path,
    written: Vec<String>,
}

impl<'a> Folder<'a> {
    fn claim(path: &'a Path) -> Result<Self, ReproError> {
        let refuse = |why: String| Err(ReproError::new("out", format!("{} {why}", path.display())));
        match fs::read_dir(path).map(|mut entries| entries.next().is_some()) {
            Ok(true) => refuse("is not empty; name a new folder".to_owned()),
            Err(why) if why.kind() != std::io::ErrorKind::NotFound => refuse(format!("cannot be used: {why}")),
            _ => Ok(Self { path, written: Vec::new() }),
        }
    }

    /// All files are written before any takes its place, so an interruption leaves a repro that fails.
    fn save(&mut self, reduction: &Reduction) -> anyhow::Result<()> {
        let repro = Repro::from_json(reduction.repro.clone())?;
        let mut files = (**repro.files()).clone();
        files.insert("repro.toml".to_owned(), repro.to_toml().into());
        let staged = |name: &String| self.path.join(format!("{name}.part"));
        let replace = || -> std::io::Result<()> {
            for (name, bytes) in &files {
                fs::create_dir_all(staged(name).with_file_name(""))?;
                fs::write(staged(name), bytes)?;
            }
            files.keys().try_for_each(|name| fs::rename(staged(name), self.path.join(name)))?;
            for gone in self.written.iter().filter(|name| !files.contains_key(*name)) {
                fs::remove_file(self.path.join(gone))?;
            }
            Ok(())
        };
        replace().with_context(|| format!("could not write to {}", self.path.display()))?;
        self.written = files.into_keys().collect();
        Ok(())
    }
}
