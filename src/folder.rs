//! The folder that `--out` names, into which a command writes a repro.

use std::fs;
use std::path::Path;

use anyhow::Context as _;
use warpdiff_repro::{Repro, ReproError};

/// Nothing is made until there is a repro to save.
pub struct Folder<'a> {
    path: &'a Path,
    written: Vec<String>,
}

impl<'a> Folder<'a> {
    /// It must be new or empty.
    pub fn claim(path: &'a Path) -> Result<Self, ReproError> {
        let refuse = |why: String| Err(ReproError::new("--out", format!("{} {why}", path.display())));
        match fs::read_dir(path).map(|mut entries| entries.next().is_some()) {
            Ok(true) => refuse("is in use; name a new or empty folder".to_owned()),
            Err(why) if why.kind() != std::io::ErrorKind::NotFound => refuse(format!("cannot be used: {why}")),
            _ => Ok(Self { path, written: Vec::new() }),
        }
    }

    /// All files are written before any takes its place, so an interruption leaves the repro that was saved before.
    pub fn save(&mut self, repro: &Repro) -> anyhow::Result<()> {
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
