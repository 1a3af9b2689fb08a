//! `warpdiff env`: lists, fetches, registers and removes Python environments.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use warpdiff_cuda::{Environment, EnvironmentError};
use warpdiff_repro::{DEFAULT_ENVIRONMENT, ReproError};

use crate::changes::package_versions;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the environments on this machine, or the packages of one
    List { name: Option<String> },
    /// Fetch an environment with pip, register an interpreter, or add other versions of a package
    Add(Add),
    /// Delete an environment, or versions that were added to it. A registered interpreter is only forgotten
    Remove {
        name: String,
        /// Only these, such as triton==3.6
        #[arg(long = "package", value_name = "NAME==VERSIONS", value_parser = package_versions)]
        versions: Vec<(String, Vec<String>)>,
    },
}

#[derive(clap::Args)]
struct Add {
    #[arg(default_value = DEFAULT_ENVIRONMENT)]
    name: String,
    /// What to install, such as cupy-cuda12x or torch==2.11.0 [default, for `default`: PyTorch, Triton, CuPy and Numba]
    #[arg(value_name = "PACKAGE")]
    requirements: Vec<String>,
    /// A file with one of those on each line
    #[arg(short = 'r', long = "requirements", value_name = "FILE")]
    file: Option<PathBuf>,
    /// The interpreter to base it on [default: python3]
    #[arg(long)]
    python: Option<PathBuf>,
    /// Register this interpreter or venv, with the packages that it has
    #[arg(long, value_name = "PYTHON", conflicts_with_all = ["requirements", "file", "python"])]
    path: Option<PathBuf>,
    /// Write no bytecode into its folders. Without any, each run is seconds slower
    #[arg(long, requires = "path")]
    no_compile: bool,
    /// Other versions of a package, for repros to sweep, such as triton==3.6,3.7
    #[arg(long = "package", value_name = "NAME==VERSIONS", value_parser = package_versions)]
    versions: Vec<(String, Vec<String>)>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let progress = &mut |step: &str| eprintln!("{step}");
    match args.action {
        Action::List { name: Some(name) } => {
            write!(io::stdout(), "{}", Environment::find(&name)?.pinned().requirements())?
        }
        Action::List { name: None } => {
            let names = Environment::names();
            if names.is_empty() {
                eprintln!("No environment is installed. The first script fetches one, and so does `warpdiff env add`.");
            }
            for name in names {
                let described =
                    Environment::find(&name).map_or_else(|why| format!("broken: {why}"), |it| describe(&it));
                writeln!(io::stdout(), "{name:<9} {described}")?;
            }
        }
        Action::Add(add) => {
            let environment = add.environment(progress)?;
            for (package, version) in each_version(&add.versions) {
                environment.fetch_version(package, version, progress)?;
            }
            writeln!(io::stdout(), "{:<9} {}", add.name, describe(&environment))?;
        }
        Action::Remove { name, versions } if versions.is_empty() => Environment::remove(&name, progress)?,
        Action::Remove { name, versions } => {
            let environment = Environment::find(&name)?;
            each_version(&versions)
                .try_for_each(|(package, version)| environment.remove_version(package, version, progress))?;
        }
    }
    Ok(())
}

fn each_version(packages: &[(String, Vec<String>)]) -> impl Iterator<Item = (&String, &String)> {
    packages.iter().flat_map(|(package, versions)| versions.iter().map(move |version| (package, version)))
}

impl Add {
    fn environment(&self, progress: &mut dyn FnMut(&str)) -> anyhow::Result<Environment> {
        if let Some(path) = &self.path {
            let environment = Environment::register(&self.name, path)?;
            if !self.no_compile {
                environment.compile_packages(progress);
            }
            return Ok(environment);
        }
        let listed = self.file.as_deref().map(read_requirements).transpose()?.unwrap_or_default();
        let (requirements, python) = ([self.requirements.clone(), listed].concat(), self.python.as_deref());
        let found: Result<_, EnvironmentError> = match &requirements[..] {
            [] if self.name == DEFAULT_ENVIRONMENT && self.file.is_none() => {
                Environment::fetch_default(python, progress)
            }
            [] => Environment::find(&self.name),
            _ => Environment::fetch(&self.name, &requirements, python, progress),
        };
        Ok(found?)
    }
}

fn read_requirements(file: &Path) -> Result<Vec<String>, ReproError> {
    let unreadable = |why| ReproError::new(file.display().to_string(), format!("cannot be read: {why}"));
    let bytes = warpdiff_repro::Bytes::from(std::fs::read(file).map_err(unreadable)?);
    let text = bytes.text();
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    Ok(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

/// Its main packages, the versions that were added, and where it is.
pub(crate) fn describe(environment: &Environment) -> String {
    let added = environment.versions().into_iter().flat_map(|(package, versions)| {
        let own = environment.packages.get(&package).cloned();
        versions.into_iter().filter(move |it| Some(it) != own.as_ref()).map(move |it| format!("{package} {it}"))
    });
    let added = Some(added.collect::<Vec<_>>().join(", ")).filter(|added| !added.is_empty());
    let added = added.map(|added| format!("; also {added}")).unwrap_or_default();
    format!("{}{added} ({})", environment.pinned().outline(), environment.python.display())
}
