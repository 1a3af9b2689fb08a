//! A sweep's trials on the card. The driver's JIT takes one module at a time in a context, and holds up its launches
//! meanwhile. So builds are dealt out over the contexts that are warm, and one is assembled while another runs.
//!
//! The contexts last for one turn on the card. When another sweep wants it, the turn ends between two cells, and they
//! are closed, so that the other finds the card's memory free.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use warpdiff_repro::ReproError;
use warpdiff_repro::judge::{Observation, Trial};
use warpdiff_repro::report::Engine;

use crate::budget::Budget;
use crate::child::Image;
use crate::reporter::{Reporter, Seen};
use crate::runner::{Gpu, Runner, lock};
use crate::turns::{Turn, Turns};

/// Larger launches all use the first context, so that the card holds their buffers once.
const SMALL_LAUNCH: u64 = 32 << 20;
/// Switching contexts costs about as much as a small cell, so a lane with more to run keeps the card this long.
const STINT: Duration = Duration::from_millis(10);
/// Making contexts anew costs far more, so a sweep keeps the card this long.
const SHORTEST_TURN: Duration = Duration::from_secs(2);
/// But most sweeps need less than this, and one that has had it makes way at once for one that has had nothing.
const FIRST_SHARE: Duration = Duration::from_secs(1);
/// How often a sweep with nothing to run looks whether another wants the card.
const POLL: Duration = Duration::from_millis(50);

/// A trial, after its place in the order in which they are to run.
type Numbered = (usize, Trial);

pub(crate) enum Built {
    Trial(Numbered),
    /// The trial's PTX, ahead of the rest of its build.
    Ptx(Trial, Image),
}

impl Built {
    fn into_trial(self) -> Option<Numbered> {
        if let Self::Trial(numbered) = self { Some(numbered) } else { None }
    }
}

pub(crate) struct CardWork<'a> {
    pub runner: &'a Runner<'a>,
    pub budget: &'a Budget<'a>,
    pub running: &'a (dyn Fn() -> bool + Sync),
    pub reporter: Reporter,
}

/// What the lanes share during one turn.
struct Lanes<'a> {
    work: &'a CardWork<'a>,
    turn: &'a Turn<'a>,
    /// A cell has the card to itself, so that its timing is what a lone context would give.
    stints: Turns,
    observed: AtomicUsize,
    is_ending: AtomicBool,
    put_off: Mutex<BTreeMap<usize, Trial>>,
}

impl CardWork<'_> {
    /// Returns when both channels have ended, and each trial has run or `running` has said no.
    pub fn run(&self, card: &Turns, trials: Receiver<Trial>, (send_built, built): (Sender<Built>, Receiver<Built>)) {
        let account = card.account();
        thread::scope(|scope| {
            let reporter = self.reporter.clone();
            // Waiting for a build is no time of the card's.
            scope.spawn(move || {
                let _tells_of_a_panic = reporter;
                for (number, trial) in trials.into_iter().take_while(|_| (self.running)()).enumerate() {
                    drop(self.budget.allows(Engine::Gpu).map(|()| self.runner.compile_ahead(&trial)));
                    drop(send_built.send(Built::Trial((number, trial))));
                }
            });
            // A card that is free is taken at once, so that a context warms up while the first builds compile.
            let (mut turn, mut due) = (account.take(&|| false), BTreeMap::new());
            loop {
                if let Some(turn) = turn.take() {
                    due = self.use_turn(&turn, due, &built);
                }
                if due.is_empty() {
                    due.extend(built.iter().find_map(Built::into_trial));
                }
                if due.is_empty() || !(self.running)() {
                    return;
                }
                turn = account.take(self.running);
            }
        });
    }

    /// Gives back the trials that are left for the next turn.
    fn use_turn(&self, turn: &Turn, due: BTreeMap<usize, Trial>, built: &Receiver<Built>) -> BTreeMap<usize, Trial> {
        let (stints, observed, is_ending, put_off) = Default::default();
        let lanes = Lanes { work: self, turn, stints, observed, is_ending, put_off };
        lanes.deal_out(due.into_iter(), built);
        std::mem::take(&mut lock(&lanes.put_off))
    }

    /// Telling takes the trial's build, which a spent budget forbids.
    fn is_small(&self, trial: &Trial) -> bool {
        [Engine::Gpu, Engine::Emulator].into_iter().all(|engine| self.budget.allows(engine).is_ok())
            && self.runner.launch_size(trial).is_some_and(|size| size <= SMALL_LAUNCH)
    }
}

impl<'a> Lanes<'a> {
    fn deal_out(&self, mut due: impl Iterator<Item = Numbered>, built: &Receiver<Built>) {
        let runner = self.work.runner;
        thread::scope(|scope| {
            let start = |gpu: Gpu<'a>| {
                let ((lane, trials), reporter) = (mpsc::channel(), self.work.reporter.clone());
                scope.spawn(move || self.work_in_lane(gpu, &trials, &reporter));
                lane
            };
            let (mut lanes, mut homes, mut dealt) = (vec![start(Gpu::open(runner))], HashMap::new(), 0);
            while (self.work.running)() && !self.is_ending.load(SeqCst) {
                let next = match due.next().map(Built::Trial).map_or_else(|| built.recv_timeout(POLL), Ok) {
                    Ok(next) => next,
                    Err(RecvTimeoutError::Disconnected) => break,
                    Err(RecvTimeoutError::Timeout) => {
                        let is_idle = self.observed.load(SeqCst) == dealt;
                        if is_idle && self.is_due(Turn::is_awaited) {
                            break;
                        }
                        continue;
                    }
                };
                let (builds, Built::Trial((_, trial)) | Built::Ptx(trial, _)) = (homes.len(), &next);
                let home = *homes.entry(runner.build_key(trial).ok()).or_insert_with(|| {
                    lanes.extend((builds == lanes.len()).then(|| Gpu::spare(runner)).flatten().map(start));
                    builds % lanes.len()
                });
                let is_trial = matches!(next, Built::Trial(_));
                let lane = if is_trial && home > 0 && !self.work.is_small(trial) { 0 } else { home };
                // A lane ends early only with the sweep.
                drop(lanes[lane].send(next));
                dealt += usize::from(is_trial);
            }
        });
        lock(&self.put_off).extend(due);
    }

    fn is_due(&self, is_wanted: fn(&Turn<'a>) -> bool) -> bool {
        self.turn.keeps_newcomer_waiting(FIRST_SHARE) || self.turn.age() >= SHORTEST_TURN && is_wanted(self.turn)
    }

    /// Each turn runs at least one cell, however long its context took to make.
    fn must_give_way(&self) -> bool {
        if self.observed.load(SeqCst) > 0 && self.is_due(Turn::is_outranked) {
            self.is_ending.store(true, SeqCst);
        }
        self.is_ending.load(SeqCst)
    }

    fn work_in_lane(&self, mut gpu: Gpu, trials: &Receiver<Built>, reporter: &Reporter) {
        let CardWork { runner, budget, running, .. } = self.work;
        let (mut builds, mut stint) = (HashSet::new(), None::<Turn>);
        while let Ok(next) = trials.try_recv().or_else(|_| {
            stint = None;
            trials.recv()
        }) && running()
        {
            let (number, trial) = match next {
                Built::Trial(numbered) => numbered,
                Built::Ptx(_, ptx) => {
                    stint = None;
                    if !self.must_give_way() {
                        drop(budget.spend(Engine::Gpu, || gpu.assemble_early(ptx)));
                    }
                    continue;
                }
            };
            let is_new = builds.insert((runner.build_key(&trial).ok(), trial.through_jit));
            stint.take_if(|stint| is_new || stint.age() > STINT);
            if is_new && !self.must_give_way() {
                drop(budget.spend(Engine::Gpu, || gpu.assemble_ahead(&trial)));
            }
            stint.get_or_insert_with(|| self.stints.take());
            match (!self.must_give_way()).then(|| self.observe(&mut gpu, &trial)).flatten() {
                Some(seen) => {
                    self.observed.fetch_add(1, SeqCst);
                    reporter.send(Seen::Trial(trial, Box::new(seen)));
                }
                None => drop(lock(&self.put_off).insert(number, trial)),
            }
        }
    }

    /// While others wait, a sweep that passes for short must be so. If a cell of it does not end soon, the sweep goes
    /// behind them, and runs that cell again later.
    fn observe(&self, gpu: &mut Gpu, trial: &Trial) -> Option<Result<Observation, ReproError>> {
        let budget = self.work.budget;
        if !self.turn.is_awaited() || self.turn.is_of_long_sweep() {
            return Some(budget.observe(trial, || gpu.observe(trial)));
        }
        let seen = budget.spend(Engine::Gpu, || gpu.observe_if_quick(trial));
        let seen = seen.unwrap_or_else(|why| Some(Ok(budget.skip(why))));
        if seen.is_none() {
            self.turn.mark_long();
            self.is_ending.store(true, SeqCst);
        }
        seen
    }
}
