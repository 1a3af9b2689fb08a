//! Fetches NVIDIA's wheels with pip, which knows the user's index, proxy and cache.
//!
//! A toolkit is assembled in a hidden folder and renamed into place, so an interrupted fetch leaves none behind.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Spec, Toolkit, ToolkitError, Toolkits, Version, layout, stored};

const OLDEST: [u32; 2] = [11, 7];
const UNFINISHED: &str = ".unfinished-";
const LOG_LINES: usize = 8;

pub(super) fn fetch(store: &Path, text: &str, progress: &mut dyn FnMut(&str)) -> Result<Toolkit, ToolkitError> {
    let spec = Spec::parse(text).ok_or_else(|| ToolkitError::BadVersion(text.into()))?;
    if spec.0.iter().zip(&OLDEST).find(|(asked, oldest)| asked != oldest).is_some_and(|(asked, oldest)| asked < oldest)
    {
        return Err(ToolkitError::TooOld(text.into()));
    }
    let unwritable = |error| ToolkitError::Store { path: store.into(), error };
    let in_store = |spec: &str| Toolkits::in_folders(stored(store)).find(spec).cloned().filter(Toolkit::has_headers);

    let _lock = lock(store, progress).map_err(unwritable)?;
    if let Some(toolkit) = in_store(text).filter(|_| !spec.0.is_empty()) {
        return Ok(toolkit);
    }
    for leftover in layout::entries(store, UNFINISHED) {
        let _ = fs::remove_dir_all(leftover);
    }
    let scratch = tempfile::Builder::new().prefix(UNFINISHED).tempdir_in(store).map_err(unwritable)?;
    let (wheels, tree) = (scratch.path().join("wheels"), scratch.path().join("tree"));
    let failed = |log: String| ToolkitError::Fetch { spec: text.into(), log };

    progress(&format!("Fetching NVRTC {text}"));
    let mut download = pip("download", scratch.path())?;
    run(download.arg("--dest").arg(&wheels).arg(nvrtc_requirement(&spec)), progress).map_err(failed)?;
    let wheel = layout::entries(&wheels, "nvidia").pop().ok_or_else(|| failed("it saved no wheel".into()))?;
    let version = layout::name(&wheel).split('-').nth(1).and_then(Version::parse);
    let version = version.ok_or_else(|| failed(format!("{} has no version", wheel.display())))?;
    if let Some(toolkit) = in_store(&version.to_string()) {
        return Ok(toolkit);
    }

    progress(&format!("Fetching the headers for {version}"));
    let mut install = pip("install", scratch.path())?;
    install.args(["--no-compile", "--no-user", "--target"]).arg(&tree).arg(&wheel).args(header_requirements(version));
    run(&mut install, progress).map_err(failed)?;
    if !layout::inspect(&tree).iter().any(Toolkit::has_headers) {
        return Err(failed("its wheels are laid out in a way that this version of warpdiff does not know".into()));
    }

    // Anything already under this name is damaged, or it would have been found above.
    let home = store.join(version.to_string());
    let _ = fs::rename(&home, scratch.path().join("damaged"));
    fs::rename(&tree, &home).map_err(unwritable)?;
    layout::inspect(&home).pop().ok_or(ToolkitError::NotAToolkit(home))
}

/// One fetch at a time, across processes. The kernel frees the lock when its holder dies.
fn lock(store: &Path, progress: &mut dyn FnMut(&str)) -> io::Result<File> {
    fs::create_dir_all(store)?;
    let file = File::create(store.join(".lock"))?;
    if file.try_lock().is_err() {
        progress("Waiting for another fetch to finish");
        file.lock()?;
    }
    Ok(file)
}

/// Until CUDA 13 a package's name ended in its major version.
fn package(part: &str, major: u32) -> String {
    if major < 13 { format!("nvidia-cuda-{part}-cu{major}") } else { format!("nvidia-cuda-{part}") }
}

fn nvrtc_requirement(spec: &Spec) -> String {
    let name = package("nvrtc", spec.0.first().copied().unwrap_or(u32::MAX));
    let numbers: Vec<_> = spec.0.iter().map(u32::to_string).collect();
    if numbers.is_empty() { name } else { format!("{name}=={}.*", numbers.join(".")) }
}

/// The header wheels have patch numbers of their own, so they are matched by release.
fn header_requirements(Version { major, minor, .. }: Version) -> [String; 3] {
    let same_release = |part| format!("{}=={major}.{minor}.*", package(part, major));
    let cccl_below = match (major, minor) {
        // CUDA 11 has the one wheel, 11.8's.
        (11, _) => "12".to_owned(),
        // The wheels of 12.0 to 12.2 lack libcu++'s public headers; 12.3's is the nearest that is whole.
        (12, ..3) => "12.4".to_owned(),
        // From 13.3 on, the number is 13 followed by CCCL's own, which is 3.N for CUDA 13.N.
        (13, 3..) => format!("13.3.{}", minor + 1),
        _ => format!("{major}.{}", minor + 1),
    };
    let crt = if major < 13 { "nvcc" } else { "crt" };
    [same_release("runtime"), same_release(crt), format!("{}>={major},<{cccl_below}", package("cccl", major))]
}

/// The way to run pip on this machine, if there is one.
pub fn pip_command() -> Option<Command> {
    let ways: [&[&str]; 3] = [&["python3", "-m", "pip"], &["pip3"], &["pip"]];
    let command = |way: &[&str]| {
        let mut command = Command::new(way[0]);
        command.args(&way[1..]).stdin(Stdio::null());
        command
    };
    let works = |way: &&[&str]| command(way).arg("--version").output().is_ok_and(|output| output.status.success());
    ways.into_iter().find(works).map(command)
}

fn pip(verb: &str, scratch: &Path) -> Result<Command, ToolkitError> {
    let mut pip = pip_command().ok_or(ToolkitError::NoPip)?;
    // Wheels only: a source package would run its own build script.
    pip.args([verb, "--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]);
    pip.env("TMPDIR", scratch).env("PYTHONUNBUFFERED", "1").env("PIP_REQUIRE_VIRTUALENV", "0");
    Ok(pip)
}

/// Reports each download as it starts. On failure, answers with the end of pip's complaints.
fn run(pip: &mut Command, progress: &mut dyn FnMut(&str)) -> Result<(), String> {
    let mut log = Vec::new();
    let mut follow = || {
        let (output, writer) = io::pipe()?;
        let mut child = pip.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        // The command holds the pipe open otherwise.
        pip.stdout(Stdio::null()).stderr(Stdio::null());
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).trim().to_owned();
            match ["Downloading ", "Using cached "].iter().find_map(|verb| line.strip_prefix(verb)) {
                Some(file) if file.contains(".whl ") => progress(file.rsplit('/').next().unwrap_or(file)),
                // The index's address may hold a password.
                _ if line.starts_with("Looking in") => {}
                _ => log.push(line),
            }
        }
        child.wait()
    };
    match follow() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(log[log.len().saturating_sub(LOG_LINES)..].join("\n")),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wheels_are_matched_by_release() {
        let headers =
            |version| header_requirements(Version::parse(version).unwrap()).join(" ").replace("nvidia-cuda-", "");
        assert_eq!(headers("11.7.99"), "runtime-cu11==11.7.* nvcc-cu11==11.7.* cccl-cu11>=11,<12");
        assert_eq!(headers("12.0.140"), "runtime-cu12==12.0.* nvcc-cu12==12.0.* cccl-cu12>=12,<12.4");
        assert_eq!(headers("12.4.127"), "runtime-cu12==12.4.* nvcc-cu12==12.4.* cccl-cu12>=12,<12.5");
        assert_eq!(headers("13.2.86"), "runtime==13.2.* crt==13.2.* cccl>=13,<13.3");
        assert_eq!(headers("13.4.92"), "runtime==13.4.* crt==13.4.* cccl>=13,<13.3.5");
        assert_eq!(nvrtc_requirement(&Spec(vec![12, 4])), "nvidia-cuda-nvrtc-cu12==12.4.*");
        assert_eq!(nvrtc_requirement(&Spec(vec![])), "nvidia-cuda-nvrtc");
    }
}
