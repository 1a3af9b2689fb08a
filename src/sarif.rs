//! `--sarif`: finds the files that findings name in the user's repository.

use std::fs;
use std::path::{Path, PathBuf};

use warpdiff_repro::report::Finding;
use warpdiff_repro::{Report, Repro, ReproError};
use warpdiff_tools::export::{Sarif, SourceFile};

struct Repository(PathBuf);

impl Repository {
    /// The git checkout around a folder. Without one, the working folder if that holds it.
    fn around(folder: &Path) -> Self {
        let [folder, here] =
            [folder, Path::new("")].map(|it| Path::new(".").join(it).canonicalize().unwrap_or_default());
        let checkout = folder.ancestors().find(|it| it.join(".git").exists());
        Self(checkout.unwrap_or(if folder.starts_with(&here) { &here } else { &folder }).to_owned())
    }

    fn file(&self, path: &Path) -> Option<SourceFile> {
        let path = path.canonicalize().ok().filter(|path| path.is_file())?;
        let inside = path.strip_prefix(&self.0).ok()?.to_string_lossy().into_owned();
        Some(SourceFile { path: inside, contents: fs::read(&path).ok()?.into() })
    }
}

fn write(out: &Path, sarif: Sarif) -> Result<(), ReproError> {
    fs::write(out, format!("{:#}\n", sarif.finish()))
        .map_err(|why| ReproError::new("sarif", format!("{} cannot be written: {why}", out.display())))
}

/// `path` is what the repro was loaded from, in `folder`.
pub fn write_run(out: &Path, path: &Path, folder: &Path, repro: &Repro, report: &Report) -> Result<(), ReproError> {
    let repository = Repository::around(folder);
    let folder = Path::new(".").join(folder).canonicalize().unwrap_or_default();
    // A file may have come from a folder further up, or be a paste that is kept under another name.
    let locate = |name: &str| {
        let own = repro.files().get(name)?;
        let places = folder.ancestors().map(|it| it.join(name)).chain([path.to_owned()]);
        places.filter_map(|it| repository.file(&it)).find(|file| file.contents == *own)
    };
    let mut sarif = Sarif::new(&locate, repository.file(path));
    sarif.add_report(repro, report);
    write(out, sarif)
}

/// What a command that ran under `warpdiff exec` left to tell.
pub struct Execution<'a> {
    pub command: &'a [std::ffi::OsString],
    pub arch: &'a str,
    pub findings: &'a [Finding],
    pub faults: Vec<&'a String>,
    pub gaps: Vec<String>,
}

pub fn write_exec(out: &Path, execution: Execution) -> Result<(), ReproError> {
    let repository = Repository::around(Path::new(""));
    let locate = |name: &str| repository.file(Path::new(name));
    let named = execution.command.iter().rev().find_map(|word| repository.file(Path::new(word)));
    let mut sarif = Sarif::new(&locate, named);
    let seen = format!("Seen on the emulator, as {}.", execution.arch);
    execution.findings.iter().for_each(|finding| sarif.add_finding(finding, &seen));
    execution.faults.into_iter().for_each(|fault| sarif.add_fault(fault));
    execution.gaps.iter().for_each(|gap| sarif.add_gap(gap));
    write(out, sarif)
}
