//! A sweep's trials on the card. The driver's JIT takes one module at a time in a context, and holds up its launches
//! meanwhile. So builds are dealt out over the contexts that are warm, and one is assembled while another runs.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use warpdiff_repro::judge::Trial;
use warpdiff_repro::report::Engine;

use crate::budget::Budget;
use crate::lab::{Gpu, Lab};
use crate::reporter::{Reporter, Seen};
use crate::turns::{Turn, Turns};

/// Larger launches all use the first context, so that the card holds their buffers once.
const SMALL_LAUNCH: u64 = 32 << 20;
/// Switching contexts costs about as much as a small cell, so a lane with more to run keeps the card this long.
const STINT: Duration = Duration::from_millis(10);

/// Returns when `trials` has ended, and each has run or `running` has said no.
pub(crate) fn run<'a>(
    lab: &'a Lab<'a>,
    budget: &Budget,
    trials: impl Iterator<Item = Trial>,
    running: &(dyn Fn() -> bool + Sync),
    reporter: &Reporter,
) {
    let card = &Turns::default();
    thread::scope(|scope| {
        let start = |gpu: Gpu<'a>| {
            let ((lane, trials), reporter) = (mpsc::channel(), reporter.clone());
            scope.spawn(move || Lane { lab, budget, card, reporter }.work(gpu, &trials, running));
            lane
        };
        let (mut lanes, mut homes): (Vec<Sender<Trial>>, _) = (vec![start(Gpu::open(lab))], HashMap::new());
        for trial in trials.take_while(|_| running()) {
            let builds = homes.len();
            let home = *homes.entry(lab.build_key(&trial).ok()).or_insert_with(|| {
                lanes.extend((builds == lanes.len()).then(|| Gpu::spare(lab)).flatten().map(start));
                builds % lanes.len()
            });
            let lane = if home > 0 && is_small(lab, budget, &trial) { home } else { 0 };
            // A lane ends early only with the sweep.
            drop(lanes[lane].send(trial));
        }
    });
}

/// Telling takes the trial's build, which a spent budget forbids.
fn is_small(lab: &Lab, budget: &Budget, trial: &Trial) -> bool {
    [Engine::Gpu, Engine::Emulator].into_iter().all(|engine| budget.allows(engine).is_ok())
        && lab.launch_size(trial).is_some_and(|size| size <= SMALL_LAUNCH)
}

struct Lane<'a> {
    lab: &'a Lab<'a>,
    budget: &'a Budget<'a>,
    /// A cell has the card to itself, so that its timing is what a lone context would give.
    card: &'a Turns,
    reporter: Reporter,
}

impl Lane<'_> {
    fn work(self, mut gpu: Gpu, trials: &Receiver<Trial>, running: &dyn Fn() -> bool) {
        let Self { lab, budget, card, reporter } = self;
        let (mut builds, mut stint) = (HashSet::new(), None::<(Turn, Instant)>);
        while let Ok(trial) = trials.try_recv().or_else(|_| {
            stint = None;
            trials.recv()
        }) && running()
        {
            let is_new = builds.insert((lab.build_key(&trial).ok(), trial.through_jit));
            stint.take_if(|(_, began)| is_new || began.elapsed() > STINT);
            // Waiting for a build is no time of the card's.
            drop(budget.allows(Engine::Gpu).map(|()| lab.compile_ahead(&trial)));
            if is_new {
                drop(budget.spend(Engine::Gpu, || gpu.assemble_ahead(&trial)));
            }
            stint.get_or_insert_with(|| (card.take(), Instant::now()));
            let seen = budget.observe(&trial, lab, || gpu.observe(&trial));
            reporter.send(Seen::Trial(trial, Box::new(seen)));
        }
    }
}
