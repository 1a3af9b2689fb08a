//! One sweep: runs what the judge wants until it wants nothing more.
//!
//! ```text
//! judge ──► a thread a core: compile and emulate ──┐
//!   ▲   ├─► a thread a context: the card ──────────┤
//!   │   └─► a thread a core: the `reference` ──────┤
//!   └─────────────── observations ◄────────────────┘
//! ```

use std::collections::HashSet;
use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use warpdiff_repro::judge::{Conviction, Judge, Judgement, Observations, Trial, Wanted};
use warpdiff_repro::report::{Cell, Engine};
use warpdiff_repro::{Blob, Digest, Limits, Prepared, Report, Repro, ReproError};

use crate::Machine;
use crate::activity::{Activity, Step};
use crate::budget::Budget;
use crate::card_lanes::{Built, CardWork};
use crate::reporter::{Reporter, Seen};
use crate::runner::{BuildKey, Runner, lock};
use crate::setup::Setup;
use crate::turns::{CORES, Turns};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// While a sweep is young it tells of its progress more often, since all of it may take less than that interval.
const SOONEST_PROGRESS: Duration = Duration::from_millis(10);
/// Nobody has time to read what a younger sweep is doing.
const QUIET_START: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SweepOptions {
    /// Without one: the emulator, and the GPU if there is one.
    pub engine: Option<Engine>,
    pub checks: bool,
    /// Downloads toolkits that the repro names and this machine lacks. Not for a stranger's request.
    pub fetch_toolkits: bool,
    /// Lets a bisection download versions of the Python package that it is asked to walk. Only for the operator.
    pub fetch_packages: bool,
    /// Trials that have not begun by then are skipped.
    pub time_limit: Duration,
    /// So are those that have not begun once the card, or all the cores together, have worked this long.
    pub gpu_budget: Duration,
    pub cpu_budget: Duration,
}

impl Default for SweepOptions {
    fn default() -> Self {
        Self {
            engine: None,
            checks: true,
            fetch_toolkits: false,
            fetch_packages: false,
            time_limit: Duration::MAX,
            gpu_budget: Duration::from_secs(Limits::current().gpu_seconds),
            cpu_budget: Duration::from_secs(Limits::current().cpu_seconds),
        }
    }
}

#[derive(Debug)]
pub struct Progress {
    pub total: usize,
    /// All that have a status so far, in the report's order.
    pub cells: Vec<Cell>,
    /// Outputs, expected outputs and PTX that no earlier progress held.
    pub blobs: Vec<Blob>,
    /// Such as "compiling for sm_90, toolkit 13.0.88".
    pub doing: Option<String>,
    pub conviction: Option<Conviction>,
}

#[derive(Debug)]
pub struct Finished {
    pub report: Report,
    /// All that the report's digests name.
    pub blobs: Vec<Blob>,
}

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error(transparent)]
    Rejected(#[from] ReproError),
    #[error("the run was cancelled")]
    Cancelled,
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

enum Task {
    Compile(Trial),
    CompilePtx(Trial),
    Emulate(Trial),
}

/// Kills the children that are still at work, however the sweep ends.
pub(crate) struct StopOnDrop(pub Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

impl Machine {
    /// Calls `progress` at least ten times a second; `Break` cancels the sweep.
    pub fn sweep(
        &self,
        repro: &Repro,
        options: &SweepOptions,
        progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Finished, SweepError> {
        let may_fetch = options.fetch_toolkits && self.may_fetch;
        crate::intake::sweep(repro, may_fetch, |repro| self.sweep_as_is(repro, options, progress))
    }

    fn sweep_as_is(
        &self,
        repro: &Repro,
        options: &SweepOptions,
        progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Finished, SweepError> {
        let setup = &Setup::new(self, repro, options)?;
        tracing::debug!("the sweep is planned");
        let stop = Arc::new(AtomicBool::new(false));
        let runner = &Runner::new(repro, setup, self.children.interruptible(stop.clone()));
        let budget = &Budget::new(options);
        let running = &|| !stop.load(Ordering::Relaxed);
        let ((cpu, cpu_tasks), (gpu, gpu_trials), (results, seen)) =
            (mpsc::channel(), mpsc::channel::<Trial>(), mpsc::channel());
        let (cpu_tasks, account) = (&Mutex::new(cpu_tasks), &CORES.account());
        let ((host, launches), activity) = (mpsc::channel::<Arc<Prepared>>(), &Activity::default());
        let (launches, references_running) = (&Mutex::new(launches), &AtomicUsize::new(0));
        let built = mpsc::channel();
        thread::scope(|scope| {
            let _stop = StopOnDrop(stop.clone());
            for _ in 0..repro.reference_name().map_or(0, |_| cores()) {
                let reporter = Reporter(results.clone());
                scope.spawn(move || {
                    // No cell is judged without it, and the judge asks for it only once one has run.
                    drop(runner.build_function());
                    for launch in std::iter::from_fn(|| lock(launches).recv().ok()).take_while(|_| running()) {
                        // Cells wait for it, so one at a time runs even if they hold every core.
                        let is_alone = references_running.fetch_add(1, Ordering::SeqCst) == 0;
                        let _turn = (!is_alone).then(|| account.take(running));
                        let call = || budget.spend_on_reference(|| runner.run_function(&launch)).flatten();
                        let buffers = activity.during(Step::CallingReference, call);
                        references_running.fetch_sub(1, Ordering::SeqCst);
                        reporter.send(Seen::Function(launch.inputs_digest(), buffers));
                    }
                });
            }
            for _ in 0..cores() {
                let (reporter, to_card) = (Reporter(results.clone()), built.0.clone());
                scope.spawn(move || {
                    for task in std::iter::from_fn(|| lock(cpu_tasks).recv().ok()).take_while(|_| running()) {
                        let Some(_turn) = account.take(running) else { return };
                        match task {
                            Task::Compile(trial) => {
                                let compile = || budget.spend(Engine::Emulator, || runner.compile_ahead(&trial));
                                drop(activity.during(Step::compiling(&trial), compile));
                            }
                            Task::CompilePtx(trial) => {
                                if let Some(ptx) = runner.early_ptx(&trial) {
                                    drop(to_card.send(Built::Ptx(trial, ptx)));
                                }
                            }
                            Task::Emulate(trial) => {
                                let emulate = || budget.observe(&trial, || runner.on_emulator(&trial));
                                let seen = activity.during(Step::emulating(&trial), emulate);
                                reporter.send(Seen::Trial(trial, Box::new(seen)));
                            }
                        }
                    }
                });
            }
            let reporter = Reporter(results);
            scope.spawn(move || {
                // With no card these trials are only skipped, which need wait for nobody.
                let card = if setup.card.is_ok() { &self.turns } else { &Turns::default() };
                CardWork { runner, budget, running, reporter }.run(card, gpu_trials, built);
            });
            let queues = Queues {
                runner,
                cpu,
                gpu,
                host,
                trials: HashSet::new(),
                builds: HashSet::new(),
                functions: HashSet::new(),
            };
            let mut finished = drive(&Judge::new(repro, &setup.plan), queues, &seen, activity, progress)?;
            finished.report.partial = budget.ran_out() || runner.cut_any_short();
            finished.report.environments = setup.pinned_environments();
            finished.report.mends.extend(runner.amendments());
            runner.slip().map_or(Ok(finished), |slip| Err(slip.into()))
        })
    }
}

struct Queues<'a> {
    runner: &'a Runner<'a>,
    cpu: Sender<Task>,
    gpu: Sender<Trial>,
    host: Sender<Arc<Prepared>>,
    trials: HashSet<Trial>,
    builds: HashSet<BuildKey>,
    functions: HashSet<Digest>,
}

impl Queues<'_> {
    /// With a card, all compiles go first, so that it has work soon. Without one they keep just so far ahead that no core
    /// waits on another's build, and cells are settled from the start.
    fn submit(&mut self, wanted: Wanted) -> anyhow::Result<()> {
        let trials: Vec<Trial> = wanted.trials.into_iter().filter(|trial| self.trials.insert(trial.clone())).collect();
        let mut opened = HashSet::new();
        let opens =
            |trial| self.runner.build_key(trial).is_ok_and(|key| !self.builds.contains(&key) && opened.insert(key));
        let opens_a_build: Vec<bool> = trials.iter().map(opens).collect();
        self.builds.extend(opened.iter().cloned());
        let early = self.for_early_jit(&trials, opened);
        let mut compiles = trials
            .iter()
            .zip(&opens_a_build)
            .filter(|(_, opens)| **opens)
            .map(|(trial, _)| Task::Compile(trial.clone()));
        let lead = if trials.iter().any(|trial| trial.engine == Engine::Gpu) { usize::MAX } else { cores() };
        let mut sent = compiles.by_ref().take(lead).chain(early).all(|task| self.cpu.send(task).is_ok());
        for (trial, &opens) in trials.iter().zip(&opens_a_build) {
            sent &= compiles.by_ref().take(opens.into()).all(|task| self.cpu.send(task).is_ok());
            sent &= match trial.engine {
                Engine::Gpu => self.gpu.send(trial.clone()).is_ok(),
                Engine::Emulator => self.cpu.send(Task::Emulate(trial.clone())).is_ok(),
            };
        }
        for launch in wanted.functions.into_iter().filter(|launch| self.functions.insert(launch.inputs_digest())) {
            sent &= self.host.send(launch).is_ok();
        }
        anyhow::ensure!(sent, "a thread of the sweep has ended");
        Ok(())
    }

    /// One for each of these new builds that the JIT will assemble, while cores and warm compilers are left over.
    fn for_early_jit(&self, trials: &[Trial], mut builds: HashSet<BuildKey>) -> Vec<Task> {
        let (count, mut tasks) = (builds.len(), Vec::new());
        for trial in trials.iter().filter(|trial| trial.engine == Engine::Gpu) {
            let is_first = self.runner.build_key(trial).is_ok_and(|key| builds.remove(&key));
            if is_first && self.runner.plan_early_jit(trial, count + tasks.len()) {
                tasks.push(Task::CompilePtx(trial.clone()));
            }
        }
        tasks
    }
}

fn drive(
    judge: &Judge,
    mut queues: Queues,
    seen: &Receiver<Seen>,
    activity: &Activity,
    progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Finished, SweepError> {
    let (mut observations, mut sent) = (Observations::default(), HashSet::new());
    let (total, started, mut last_progress) = (judge.cell_count(), Instant::now(), Instant::now());
    loop {
        let began = Instant::now();
        match judge.judge(&observations) {
            Judgement::Final(report, blobs) => {
                tracing::debug!("the report is made");
                return Ok(Finished { report: *report, blobs });
            }
            Judgement::Wanting(wanted) => queues.submit(wanted)?,
        }
        // A pass looks at every cell. Pausing in proportion keeps a large sweep from being judged after each result.
        let pause = (began.elapsed() * 4).min(PROGRESS_INTERVAL * 5);
        let (judged, mut news) = (Instant::now(), false);
        let outstanding = queues.trials.len() + queues.functions.len();
        while !news
            || (judged.elapsed() < pause && observations.trials.len() + observations.functions.len() < outstanding)
        {
            let interval = (started.elapsed() / 20).clamp(SOONEST_PROGRESS, PROGRESS_INTERVAL);
            if last_progress.elapsed() >= interval {
                let (cells, mut blobs) = judge.settled();
                blobs.retain(|blob| sent.insert(blob.digest()));
                let is_on_card =
                    |trial: &Trial| trial.engine == Engine::Gpu && !observations.trials.contains_key(trial);
                let on_card = || queues.trials.iter().any(is_on_card).then(|| "running on the card".to_owned());
                let doing = (started.elapsed() >= QUIET_START).then(|| activity.describe().or_else(on_card)).flatten();
                // A slip in the repro ends the sweep with no report.
                let conviction = judge.conviction().filter(|_| !queues.runner.may_slip());
                if progress(&Progress { total, cells, blobs, doing, conviction }).is_break() {
                    return Err(SweepError::Cancelled);
                }
                last_progress = Instant::now();
            }
            let wait = if news { pause.saturating_sub(judged.elapsed()) } else { interval };
            for result in seen.recv_timeout(wait.min(interval)).into_iter().chain(seen.try_iter()) {
                news = true;
                match result {
                    Seen::Trial(trial, observation) => drop(observations.trials.insert(trial, (*observation)?)),
                    Seen::Function(inputs, buffers) => drop(observations.functions.insert(inputs, buffers)),
                    Seen::Panic => return Err(anyhow::anyhow!("a thread of the sweep panicked").into()),
                }
            }
        }
    }
}
