//! Runs a command of the user's own on the emulated device. It is theirs, so it is not confined.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, ffi::OsString, net::Shutdown, thread};

use anyhow::{Context, anyhow};
use serde_json::json;
use warpdiff_cuda::{Environment, Toolkit};
use warpdiff_device::{Settings, Workload};
use warpdiff_repro::report::Finding;
use warpdiff_repro::{Limits, Repro, arch_number};
use warpdiff_runtime::{End, Experiment, Journal, Process, Setup, Summary, serve, variable};

use super::shim::for_extensions;
use super::{Places, Shim};
use crate::cache::cache_folder;

/// Some of the emulator's work recurses, and it has a main thread's stack elsewhere.
const STACK_BYTES: usize = 64 << 20;

pub struct ExecOptions<'a> {
    pub toolkit: &'a Toolkit,
    pub arch: &'a str,
    pub checks: bool,
}

pub struct Executed {
    pub status: ExitStatus,
    pub launches: u64,
    pub findings: Vec<Finding>,
    /// Each fault or hang of a kernel.
    pub failures: BTreeSet<String>,
    /// What the emulator could not do, or could not check.
    pub gaps: BTreeSet<String>,
    /// How the run differed from one on a card.
    pub notes: BTreeSet<String>,
}

/// Each of the command's processes that uses CUDA gets a device of its own.
pub fn exec(program: &OsString, arguments: &[OsString], options: &ExecOptions) -> anyhow::Result<Executed> {
    let (shim, own, root) = (
        Shim::of(options.toolkit, &sites(program)).map_err(|why| anyhow!(why))?,
        tempfile::tempdir()?,
        env::current_dir()?,
    );
    let (socket, journal) = (own.path().join("device"), own.path().join("journal"));
    fs::write(&journal, Journal::EMPTY)?;
    let listener = UnixListener::bind(&socket)?;
    let cache = cache_folder().unwrap_or_else(|| own.path().to_owned()).join(format!("exec-{}", options.arch));
    let mut command = Command::new(program);
    command.args(arguments).envs(shim.for_emulator(&cache)).envs(for_extensions(options.arch, &cache));
    command.env("WARPDIFF_DEVICE", &socket).env("WARPDIFF_ROOT", &root).env(variable::JOURNAL, &journal);
    command.env("PYTHONPATH", joined(shim.python(), "PYTHONPATH")?);
    command.env("LD_PRELOAD", joined(shim.folder.join("lib/libcuda.so.1"), "LD_PRELOAD")?);
    command.env("LIBRARY_PATH", joined(shim.folder.join("lib"), "LIBRARY_PATH")?);
    let has_nvcc =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("nvcc").is_file());
    if !has_nvcc && env::var_os("CUDA_HOME").is_none() {
        command.envs(shim.for_nvcc()).env("PATH", joined(shim.folder.join("cuda/bin"), "PATH")?);
    }
    let mut child = command.spawn().with_context(|| format!("`{}` cannot be run", program.display()))?;

    let (setup, has_ended) = (setup(options, &root), AtomicBool::new(false));
    let (status, summaries) = thread::scope(|scope| {
        let devices = scope.spawn(|| {
            let accepted = listener.incoming().flatten().take_while(|_| !has_ended.load(Ordering::SeqCst));
            let start = |channel: UnixStream| {
                let (twin, setup) = (channel.try_clone()?, setup.clone());
                let device = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                    let summary = serve(File::from(OwnedFd::from(channel.try_clone().ok()?)), setup);
                    drop(channel.shutdown(Shutdown::Both));
                    Some(summary)
                });
                device.map(|device| (twin, device))
            };
            let devices: Vec<_> = accepted.map(start).collect();
            // A process that the command left behind would keep its device for ever.
            let finish = |(channel, device): (UnixStream, thread::ScopedJoinHandle<_>)| {
                drop(channel.shutdown(Shutdown::Both));
                device.join().ok().flatten()
            };
            devices.into_iter().map(|device| finish(device.ok()?)).collect::<Option<Vec<Summary>>>()
        });
        let status = child.wait();
        has_ended.store(true, Ordering::SeqCst);
        drop(UnixStream::connect(&socket));
        (status, devices.join().ok().flatten())
    });
    gather(status?, summaries.context("the emulated device failed")?, &Journal::read(&fs::read(&journal)?), options)
}

/// The packages of the Python that the command most likely runs. NVIDIA's libraries have their headers among those.
fn sites(program: &OsString) -> Vec<PathBuf> {
    let beside = Some(Path::new(program).with_file_name("python3")).filter(|it| it.is_file());
    Environment::of("", &beside.unwrap_or_else(|| "python3".into())).map(|it| it.path).unwrap_or_default()
}

/// A path that goes before the user's own, in a list such as `PATH`.
fn joined(first: PathBuf, variable: &str) -> anyhow::Result<OsString> {
    let others = env::var_os(variable).filter(|list| !list.is_empty());
    Ok(env::join_paths([first].into_iter().chain(others.iter().flat_map(env::split_paths)))?)
}

fn setup(options: &ExecOptions, root: &Path) -> Setup {
    let usual = Settings::new(Workload::Process { has_threads: true }, arch_number(options.arch).unwrap_or_default());
    let (version, checked_bytes) = (options.toolkit.version(), Limits::current().checked_buffers);
    Setup {
        process: Process::Command(root.to_string_lossy().into_owned()),
        sources: Vec::new(),
        settings: Settings {
            checks: options.checks,
            checked_bytes,
            fuel: u64::MAX / 2,
            ample_stack: true,
            threads: crate::sweep::cores(),
            ..usual
        },
        experiment: Experiment::None,
        runtime_version: version.number(),
        host_time: Duration::MAX,
    }
}

fn gather(
    status: ExitStatus,
    summaries: Vec<Summary>,
    journal: &Journal,
    options: &ExecOptions,
) -> anyhow::Result<Executed> {
    let claims = &journal.script;
    let (gaps, notes) = (claims.gaps.clone(), claims.notes.clone());
    let mut executed = Executed { status, launches: 0, findings: Vec::new(), failures: BTreeSet::new(), gaps, notes };
    // Findings are worded for a repro. All that matters of it here is that it is no PTX.
    let repro = Repro::from_json(json!({ "source": "command.py", "files": { "command.py": "pass" } }))?;
    let read = |file: &str| fs::read(file).ok().filter(|_| Path::new(file).is_relative());
    let read = |file: &str| read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for summary in summaries {
        let places = Places { files: &claims.files, read: &read, allocated_by: &summary.allocated_by };
        executed.launches += summary.calls.progress.launches;
        for finding in places.findings(&summary.observed, &summary.found_in, &repro) {
            let key = |it: &Finding| (it.kind, it.file.clone(), it.line);
            match executed.findings.iter_mut().find(|known| key(known) == key(&finding)) {
                Some(known) => known.count += finding.count,
                None => executed.findings.push(finding),
            }
        }
        for mut text in summary.faults.iter().cloned() {
            places.rename(&mut text);
            executed.failures.insert(text);
        }
        executed.gaps.extend(summary.gaps);
        if options.checks && !summary.observed.checked {
            executed.gaps.insert("the checkers did not see all of the work".to_owned());
        }
        match summary.end {
            Some(End::TimedOut(why)) => drop(executed.failures.insert(why)),
            end => executed.gaps.extend(end.map(|end| end.reason().to_owned())),
        }
    }
    Ok(executed)
}
