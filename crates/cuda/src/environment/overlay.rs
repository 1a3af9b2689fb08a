//! Other versions of an environment's packages. Each is a site folder that holds the package, and those of its
//! dependencies that the environment cannot satisfy.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use warpdiff_repro::{DEFAULT_ENVIRONMENT, Packages, is_package_version, package_name, version_matches, version_order};

use super::fetch::{compile, lock, unwritable};
use super::interpreter::packages_in;
use super::{Environment, EnvironmentError, folder_of, uv};
use crate::toolkit::installer::{Pip, Progress, run};
use crate::toolkit::{layout, stored};

/// In an environment's folder. It has a folder for each package, and that has one for each version.
const OVERLAYS: &str = "versions";

impl Environment {
    /// A cheap way to tell that something has been added to the store, or removed.
    pub fn inventory() -> Vec<PathBuf> {
        let folders = Self::names().into_iter().filter_map(|name| folder_of(&name).ok());
        let overlays = |folder: &PathBuf| stored(&folder.join(OVERLAYS)).iter().flat_map(|it| stored(it)).collect();
        folders.flat_map(|folder| [overlays(&folder), vec![folder]].concat()).collect()
    }

    fn overlay_store(&self) -> Result<PathBuf, EnvironmentError> {
        Ok(folder_of(&self.name)?.join(OVERLAYS))
    }

    /// Those that can be run of each package, oldest first: its own, and its overlays'.
    pub fn versions(&self) -> BTreeMap<String, Vec<String>> {
        let mut all: BTreeMap<_, _> =
            self.packages.iter().map(|(name, own)| (name.clone(), vec![own.clone()])).collect();
        for package in self.overlay_store().iter().flat_map(|store| stored(store)) {
            let versions = all.entry(layout::name(&package).to_owned()).or_default();
            versions.extend(stored(&package).iter().map(|overlay| layout::name(overlay).to_owned()));
            versions.sort_by_key(|version| version_order(version));
            versions.dedup();
        }
        all
    }

    /// Its own if that matches, or else the newest that does.
    pub fn exact_version(&self, package: &str, wanted: &str) -> Option<String> {
        let others = self.versions().remove(package).unwrap_or_default().into_iter().rev();
        self.packages.get(package).cloned().into_iter().chain(others).find(|version| version_matches(wanted, version))
    }

    pub fn command_to_add(environment: &str, package: &str, version: &str) -> String {
        let name = if environment == DEFAULT_ENVIRONMENT { String::new() } else { format!(" {environment}") };
        format!("`warpdiff env add{name} --package {package}=={version}`")
    }

    fn lacks(&self, package: &str, version: &str) -> EnvironmentError {
        EnvironmentError::MissingVersion {
            environment: self.name.clone(),
            package: package.to_owned(),
            version: version.to_owned(),
        }
    }

    /// The same environment with these versions.
    pub fn with_versions(&self, wanted: &Packages) -> Result<Self, EnvironmentError> {
        let (mut changed, mut exact) = (self.clone(), Packages::new());
        for (package, wanted) in wanted {
            let version = self.exact_version(package, wanted).ok_or_else(|| self.lacks(package, wanted))?;
            if self.packages.get(package) != Some(&version) {
                let overlay = self.overlay_store()?.join(package).join(&version);
                changed.overlays.push(overlay.canonicalize().map_err(|_| self.lacks(package, wanted))?);
            }
            exact.insert(package.clone(), version);
        }
        // PyTorch's overlay brings a Triton, which Triton's own must hide.
        changed.overlays.sort_by_cached_key(|overlay| {
            packages_in(std::slice::from_ref(overlay)).keys().filter(|name| wanted.contains_key(*name)).count()
        });
        changed.folders.extend(changed.overlays.iter().cloned());
        changed.packages.extend(packages_in(&changed.overlays));
        match exact.into_iter().find(|(package, version)| changed.packages.get(package) != Some(version)) {
            Some((package, version)) => Err(EnvironmentError::Conflict { package, version }),
            None => Ok(changed),
        }
    }

    /// The package's releases that have a wheel for its interpreter.
    pub fn releases(&self, package: &str) -> Result<Vec<String>, EnvironmentError> {
        let releases = Pip::find()?.releases(&["--python", &self.python.to_string_lossy()], package);
        Ok(releases.map_err(crate::ToolkitError::Listing)?.into_iter().filter(|it| is_package_version(it)).collect())
    }

    /// Adds the newest release that matches, unless one is there, and answers with its exact version.
    pub fn fetch_version(&self, package: &str, wanted: &str, progress: Progress) -> Result<String, EnvironmentError> {
        let name = package_name(package).filter(|_| is_package_version(wanted));
        let package = &name.ok_or_else(|| EnvironmentError::BadRequirement(format!("{package}=={wanted}")))?;
        let store = lock(progress)?;
        if let Some(version) = self.exact_version(package, wanted) {
            return Ok(version);
        }
        let failed = |log: String| EnvironmentError::Fetch { what: format!("{package} {wanted}"), log };
        progress(&format!("Fetching {package} {wanted}"));
        let (pip, python, scratch) = (Pip::find()?, self.python.to_string_lossy(), store.scratch.path());
        let any_patch = if wanted.chars().all(|letter| letter.is_ascii_digit() || letter == '.') { ".*" } else { "" };
        let (report, tree) = (scratch.join("report.json"), scratch.join("site-packages"));

        let mut resolve = pip.command(&["--python", &python, "install", "--dry-run", "--only-binary=:all:"]);
        resolve.arg("--report").arg(&report).arg(format!("{package}=={wanted}{any_patch}"));
        resolve.env("TMPDIR", scratch).env("PIP_BREAK_SYSTEM_PACKAGES", "1");
        run(resolve, progress).map_err(failed)?;
        let report: Value =
            fs::read(&report).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let pin =
            |it: &Value| Some(format!("{}=={}", it["metadata"]["name"].as_str()?, it["metadata"]["version"].as_str()?));
        let pins = report["install"].as_array().into_iter().flatten().filter_map(pin);

        let options = ["--no-deps", "--target", &tree.to_string_lossy()].map(str::to_owned);
        uv::install(&pip, scratch, &python, &options.into_iter().chain(pins).collect::<Vec<_>>(), progress)
            .map_err(failed)?;
        let tree = [tree];
        let version = packages_in(&tree).remove(package).filter(|version| is_package_version(version));
        let version = version.ok_or_else(|| failed("pip installed no such package".to_owned()))?;
        compile(&self.python, &tree);
        let folder = self.overlay_store()?.join(package);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::rename(&tree[0], folder.join(&version)))
            .map_err(unwritable(&folder))?;
        Ok(version)
    }

    pub fn remove_version(&self, package: &str, wanted: &str, progress: Progress) -> Result<(), EnvironmentError> {
        let (store, name) = (lock(progress)?, package_name(package).ok_or_else(|| self.lacks(package, wanted))?);
        let overlays = stored(&self.overlay_store()?.join(name));
        let overlay = overlays.iter().rfind(|overlay| version_matches(wanted, layout::name(overlay)));
        let overlay = overlay.ok_or_else(|| EnvironmentError::NotAdded(format!("{package} {wanted}")))?;
        // It goes with the scratch folder, so no run finds half of it.
        fs::rename(overlay, store.scratch.path().join("removed")).map_err(unwritable(overlay))
    }
}
