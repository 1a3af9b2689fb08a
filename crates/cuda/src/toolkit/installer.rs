//! Runs pip and conda, which know the user's mirrors, proxy and cache.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{ToolkitError, Version};

const LOG_LINES: usize = 8;

/// Takes a line for each step.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(&str);

/// The way to run pip on this machine, if there is one.
pub fn pip_command() -> Option<Command> {
    first_that_runs(&[&["python3", "-m", "pip"], &["pip3"], &["pip"]])
}

/// The way to install conda packages on this machine, if there is one.
pub fn conda_command() -> Option<Command> {
    first_that_runs(&[&["micromamba"], &["mamba"], &["conda"]])
}

fn first_that_runs(ways: &[&[&str]]) -> Option<Command> {
    let command = |way: &&[&str]| {
        let mut command = Command::new(way[0]);
        // `python3 -m` imports from the working folder, which may be a stranger's repro.
        command.args(&way[1..]).stdin(Stdio::null()).current_dir("/");
        command
    };
    let runs = |way: &&&[&str]| command(way).arg("--version").output().is_ok_and(|output| output.status.success());
    ways.iter().find(runs).map(command)
}

/// Finding pip takes as long as a small install, so it is found once.
pub(crate) struct Pip(Command);

impl Pip {
    pub(crate) fn find() -> Result<Self, ToolkitError> {
        pip_command().map(Self).ok_or(ToolkitError::NoPip)
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let mut pip = Command::new(self.0.get_program());
        pip.args(self.0.get_args()).args(words).args(["--no-input", "--disable-pip-version-check"]);
        pip.stdin(Stdio::null()).current_dir("/").env("PYTHONUNBUFFERED", "1").env("PIP_REQUIRE_VIRTUALENV", "0");
        pip
    }

    pub(super) fn download(&self, into: &Path, requirement: &str, progress: Progress) -> Result<(), String> {
        self.obtain(&["download", "--dest"], into, &[requirement.into()], progress)
    }

    pub(crate) fn install(&self, into: &Path, requirements: &[String], progress: Progress) -> Result<(), String> {
        self.obtain(&["install", "--no-compile", "--no-user", "--target"], into, requirements, progress)
    }

    /// `into` is inside a scratch folder, which takes pip's temporary files too.
    fn obtain(&self, words: &[&str], into: &Path, requirements: &[String], progress: Progress) -> Result<(), String> {
        let folder = into.to_str().ok_or("the store's path is not UTF-8")?;
        let mut pip = self.command(&[words, &[folder]].concat());
        // Wheels only: a source package would run its own build script.
        pip.args(["--no-deps", "--only-binary=:all:"]).args(requirements).env("TMPDIR", into.parent().unwrap_or(into));
        run(pip, progress).map(drop)
    }

    /// The package's releases that have a wheel for this machine.
    pub(super) fn versions(&self, package: &str) -> Result<Vec<Version>, String> {
        Ok(self.releases(&[], package)?.iter().filter_map(|version| Version::parse(version)).collect())
    }

    /// The same as pip writes them. `options` go before pip's command.
    pub(crate) fn releases(&self, options: &[&str], package: &str) -> Result<Vec<String>, String> {
        let words = [options, &["index", "versions", "--only-binary=:all:", package]].concat();
        let log = run(self.command(&words), &mut |_| ())?;
        let list = log.iter().find_map(|line| line.strip_prefix("Available versions: "));
        Ok(list.ok_or("pip listed no versions")?.split(", ").map(str::to_owned).collect())
    }
}

pub(super) fn conda_install(into: &Path, packages: &[String], progress: Progress) -> Result<(), String> {
    let mut conda = conda_command().ok_or("it comes from conda-forge, so it needs micromamba, mamba or conda")?;
    conda.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    conda.arg(into).args(packages);
    run(conda, progress).map(drop)
}

/// Reports each download as it starts, and answers with the other lines; on failure, with the last few of them.
pub(crate) fn run(mut command: Command, progress: Progress) -> Result<Vec<String>, String> {
    let mut log = Vec::new();
    let follow = || {
        let (output, writer) = io::pipe()?;
        let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        // It holds the pipe open otherwise.
        drop(command);
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).trim().to_owned();
            match ["Downloading ", "Using cached "].iter().find_map(|verb| line.strip_prefix(verb)) {
                Some(file) if file.contains(".whl ") || file.ends_with("MiB)") => {
                    progress(file.rsplit('/').next().unwrap_or(file))
                }
                // The index's address may hold a password.
                _ if line.starts_with("Looking in") => {}
                _ => log.push(line),
            }
        }
        child.wait()
    };
    match follow() {
        Ok(status) if status.success() => Ok(log),
        Ok(_) => Err(log[log.len().saturating_sub(LOG_LINES)..].join("\n")),
        Err(error) => Err(error.to_string()),
    }
}
