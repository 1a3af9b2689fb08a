//! One run of a program, in a folder of its own.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};
use std::{env, ffi::OsString};

use warpdiff_cuda::DriverFiles;
use warpdiff_device::Observed;
use warpdiff_runtime::{End, Experiment, Journal, Setup, variable};
use warpdiff_sandbox::{Error, Exit, Policy};

use super::device;
use super::{Builder, Executable, Folder, write_under};
use crate::child::{Card, grant_driver};
use crate::script::{self, Script};

const MEMORY: u64 = 8 << 30;
const THREADS: u32 = 256;
pub(super) const DISK: u64 = 256 << 20;
const STDERR_BYTES: u64 = 16 << 10;
/// The same on every machine, so that a sum over threads rounds alike.
const OPENMP_THREADS: &str = "4";

pub(crate) enum Backend<'a> {
    Card { card: &'a Card, through_jit: bool },
    Emulator { setup: Box<Setup>, time_limit: Duration },
}

#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    Executable(&'a Executable),
    Script(&'a Script<'a>),
}

pub(crate) struct Run<'a> {
    pub start: Start<'a>,
    pub argv: Vec<String>,
    pub backend: Backend<'a>,
    /// Of the process, less the time that it waits for the emulator.
    pub time_limit: Duration,
    pub experiment: Experiment,
    /// For a capture on a card.
    pub capture_plan: Option<String>,
}

pub(crate) struct Ran {
    /// How the process ended, or why it was ended.
    pub exit: Result<Exit, Error>,
    pub journal: Journal,
    pub stdout: String,
    /// What kernels printed after the program's last wait.
    pub unflushed: String,
    pub stderr: String,
    pub took: Duration,
    pub ended_at: SystemTime,
    pub time_limit: Duration,
    /// Empty for a run on a card.
    pub observed: Observed,
    pub allocated_by: Vec<Vec<u64>>,
    pub found_in: Vec<Vec<u64>>,
    pub snapshot: Vec<u8>,
    pub captured_ptx: String,
}

impl Builder<'_> {
    pub fn run(&self, run: &Run) -> Result<Ran, End> {
        let unprepared = |why: String| End::NotRun(format!("the program could not be started: {why}"));
        let (work, notes) =
            self.folder().and_then(|work| Ok((work, self.folder()?))).map_err(|why| unprepared(why.to_string()))?;
        let policy = self.policy(run, &work, &notes).map_err(|why| unprepared(why.to_string()))?;
        let began = Instant::now();
        let mut program = self.children.spawn_program(policy).map_err(|why| unprepared(why.to_string()))?;
        let (exit, summary) = match &run.backend {
            Backend::Emulator { setup, time_limit } => {
                device::attend(&self.children, &mut program, setup, *time_limit).map(|(exit, it)| (exit, Some(it)))?
            }
            Backend::Card { .. } => (program.wait(run.time_limit), None),
        };
        let (took, ended_at, stdout) = (began.elapsed(), SystemTime::now(), program.take_output());
        drop(program);
        let text = |name: &str, most: u64| String::from_utf8_lossy(&start_of(&notes.join(name), most)).into_owned();
        let mut ran = Ran {
            exit,
            journal: Journal::read(&start_of(&notes.join("journal"), Journal::MAX_BYTES)),
            stdout,
            unflushed: text("unflushed", most_printed() as u64),
            stderr: text("stderr", STDERR_BYTES),
            took,
            ended_at,
            time_limit: run.time_limit,
            observed: Observed::default(),
            allocated_by: Vec::new(),
            found_in: Vec::new(),
            captured_ptx: String::new(),
            snapshot: start_of(&notes.join("snapshot"), DISK),
        };
        if let Some(summary) = summary {
            ran.journal.correct(summary.calls, summary.end, &summary.device_memory);
            (ran.unflushed, ran.snapshot) = (summary.observed.undelivered.clone(), summary.snapshot);
            (ran.observed, ran.allocated_by) = (summary.observed, summary.allocated_by);
            (ran.found_in, ran.captured_ptx) = (summary.found_in, summary.captured_ptx);
        }
        Ok(ran)
    }

    /// Lays out the two folders: the program's own, and one for what we and the observer exchange.
    fn policy(&self, run: &Run, work: &Folder, notes: &Folder) -> io::Result<Policy> {
        let spec = self.repro.program().ok_or_else(|| io::Error::other("the repro is no program"))?;
        let (mut policy, libraries) = match run.start {
            Start::Executable(it) => (Policy::new(&it.path), &it.libraries[..]),
            Start::Script(it) => (Policy::new(&it.environment.python), &[][..]),
        };
        match &run.backend {
            Backend::Card { card, through_jit } => {
                let driver = DriverFiles::find().map_err(io::Error::other)?;
                let search = env::join_paths(libraries.iter().chain([&driver.libraries]));
                grant_driver(&mut policy, driver);
                policy.read.extend(libraries.iter().cloned());
                set(&mut policy, "LD_LIBRARY_PATH", search.map_err(io::Error::other)?);
                set(&mut policy, "CUDA_VISIBLE_DEVICES", visible_device(card));
                set(&mut policy, variable::UNFLUSHED, notes.join("unflushed"));
                policy.env.extend(through_jit.then(|| ("CUDA_FORCE_PTX_JIT".into(), "1".into())));
            }
            Backend::Emulator { .. } if libraries.is_empty() => {}
            Backend::Emulator { .. } => {
                policy.read.extend(libraries.iter().cloned());
                set(&mut policy, "LD_LIBRARY_PATH", env::join_paths(libraries).map_err(io::Error::other)?);
            }
        }
        match run.experiment {
            Experiment::SlowHost => set(&mut policy, variable::SLOW, "host"),
            Experiment::SlowDevice => set(&mut policy, variable::SLOW, "device"),
            Experiment::HideError(index) => set(&mut policy, variable::HIDE, index.to_string()),
            Experiment::MoreDevices => set(&mut policy, variable::MORE_DEVICES, "1"),
            Experiment::Capture(_) => set(&mut policy, variable::CAPTURING, "1"),
            Experiment::None | Experiment::Rounding(_) => {}
        }
        let mut disk = DISK + spec.stdin.len() as u64;
        for (name, bytes) in &spec.files {
            write_under(work.join(name), bytes)?;
            // Each folder on its path counts as a small file.
            disk += (bytes.len() as u64).next_multiple_of(64 << 10) + (64 << 10) * name.split('/').count() as u64;
        }
        fs::write(notes.join("journal"), Journal::EMPTY)?;
        fs::write(notes.join("stdin"), &spec.stdin)?;
        set(&mut policy, variable::JOURNAL, notes.join("journal"));
        set(&mut policy, "OMP_NUM_THREADS", OPENMP_THREADS);
        set(&mut policy, "TMPDIR", ".");
        if let Some(plan) = &run.capture_plan {
            fs::write(notes.join("plan"), plan)?;
            set(&mut policy, variable::CAPTURE_PLAN, notes.join("plan"));
            set(&mut policy, variable::SNAPSHOT, notes.join("snapshot"));
        }
        policy.name = Some("./program".into());
        policy.args = run.argv.iter().map(Into::into).collect();
        (policy.directory, policy.write, policy.disk) =
            (work.0.clone(), vec![work.0.clone(), notes.0.clone()], Some(disk));
        policy.subfolders = true;
        (policy.stdin, policy.stderr) = (Some(notes.join("stdin")), Some(notes.join("stderr")));
        (policy.memory, policy.threads, policy.file_size) = (MEMORY, THREADS, DISK);
        (policy.output, policy.output_is_limit) = (most_printed(), true);
        if let Start::Script(it) = run.start {
            script::grant(&mut policy, it, matches!(run.backend, Backend::Emulator { .. }))?;
        }
        Ok(policy)
    }
}

pub(crate) fn set(policy: &mut Policy, name: &str, value: impl Into<OsString>) {
    policy.env.retain(|(other, _)| other != name);
    policy.env.push((name.into(), value.into()));
}

/// The program sees the cell's card alone, as its device 0. A card's ordinal counts within the operator's choice.
fn visible_device(card: &Card) -> String {
    let chosen = env::var("CUDA_VISIBLE_DEVICES").ok();
    let entry = chosen.as_deref().and_then(|list| list.split(',').nth(card.ordinal as usize));
    entry.map_or_else(|| card.ordinal.to_string(), str::to_owned)
}

/// Nothing, if the program removed the file.
fn start_of(path: &Path, most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    drop(File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)));
    bytes
}

pub(super) fn most_printed() -> usize {
    warpdiff_repro::Limits::current().printed as usize
}
