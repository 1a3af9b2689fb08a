//! Children that are started ahead of need. Each is handed out once, before it has seen any job, and never comes back.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use warpdiff_cuda::{Card, SourceTree, Toolkit};
use warpdiff_sandbox::Child;

use super::{Children, compile, gpu};

/// Refilling competes with the job that emptied the pool, for the cores and for the driver; so it waits for a lull.
const LULL: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(25);
/// Two for the next repro, and one for the repro after it or to replace one after a fault.
const CONTEXTS_PER_CARD: usize = 3;
/// Each context has a JIT of its own, so a card with this much memory keeps one for each default target, and a spare.
const LARGE_CARD: (u64, usize) = (64 << 30, 7);

#[derive(Clone, PartialEq)]
pub(super) enum Purpose {
    Compiler(Toolkit),
    /// With the card's ordinal.
    Gpu(u32),
    Emulator,
}

pub(super) struct Fresh {
    pub(super) child: Child,
    /// The folder that a compiler may read, so far without the job's files.
    pub(super) tree: Option<SourceTree>,
}

#[derive(Default)]
pub(super) struct Pool {
    wanted: Vec<(Purpose, usize)>,
    waiting: Vec<(Purpose, Fresh)>,
    /// The folders of compilers that have answered.
    spent: Vec<SourceTree>,
    last_taken: Option<Instant>,
    has_keeper: bool,
}

impl Children {
    /// From now on, keeps `compilers` children of each toolkit waiting with NVRTC loaded, and a few with a context on each
    /// card. [`Self::compile`] and [`Self::gpu`] use them when there are any. A later call replaces the earlier wish.
    pub fn keep_warm(&self, toolkits: &[Toolkit], compilers: usize, cards: &[Card]) {
        let mut pool = lock(&self.pool);
        let count = |card: &Card| if card.memory >= LARGE_CARD.0 { LARGE_CARD.1 } else { CONTEXTS_PER_CARD };
        let contexts = cards.iter().map(|card| (Purpose::Gpu(card.ordinal), count(card)));
        let wanted: Vec<_> =
            contexts.chain(toolkits.iter().map(|it| (Purpose::Compiler(it.clone()), compilers))).collect();
        pool.waiting.retain(|(purpose, _)| wanted.iter().any(|(wanted, _)| wanted == purpose));
        pool.wanted = wanted;
        if !pool.has_keeper {
            // The keeper must not keep the pool alive, nor stop with one sweep.
            let spawner = Self { pool: Arc::default(), stop: Arc::default(), ..self.clone() };
            let shared = Arc::downgrade(&self.pool);
            pool.has_keeper = thread::Builder::new().name("pool".into()).spawn(move || keep(&shared, &spawner)).is_ok();
        }
    }

    /// Adds to the wish of [`Self::keep_warm`]. Starting a child stalls every thread of this process for a moment.
    pub(crate) fn keep_emulators_warm(&self, count: usize) {
        lock(&self.pool).wanted.push((Purpose::Emulator, count));
    }

    /// How many children are waiting.
    pub fn warm(&self) -> usize {
        lock(&self.pool).waiting.len()
    }

    pub(crate) fn warm_compilers(&self, toolkit: &Toolkit) -> usize {
        lock(&self.pool).count(&Purpose::Compiler(toolkit.clone()))
    }

    /// Removing a compiler's folder takes milliseconds that a build would wait for, so the keeper does it, if there is one.
    pub(super) fn discard(&self, tree: Option<SourceTree>) {
        let mut pool = lock(&self.pool);
        if pool.has_keeper {
            pool.spent.extend(tree);
        }
    }

    /// A waiting child, or else a new one.
    pub(super) fn fresh(&self, purpose: &Purpose) -> Result<Fresh, String> {
        self.waiting(purpose, 0).map_or_else(|| self.start(purpose, false), Ok)
    }

    /// A waiting child, unless that would leave fewer than `reserve`.
    pub(super) fn waiting(&self, purpose: &Purpose, reserve: usize) -> Option<Fresh> {
        let mut pool = lock(&self.pool);
        pool.last_taken = Some(Instant::now());
        pool.waiting.retain_mut(|(_, fresh)| fresh.child.is_running());
        let position = (0..pool.waiting.len()).filter(|&index| pool.waiting[index].0 == *purpose).nth(reserve)?;
        let (_, mut fresh) = pool.waiting.remove(position);
        fresh.child.stop_when(self.stop.clone());
        Some(fresh)
    }

    fn start(&self, purpose: &Purpose, ahead: bool) -> Result<Fresh, String> {
        match purpose {
            Purpose::Compiler(toolkit) => compile::start(self, toolkit, ahead),
            Purpose::Gpu(ordinal) => gpu::start(self, *ordinal, ahead).map(|child| Fresh { child, tree: None }),
            Purpose::Emulator => {
                self.new_emulator(0).map(|child| Fresh { child, tree: None }).map_err(|error| error.to_string())
            }
        }
    }
}

fn keep(pool: &Weak<Mutex<Pool>>, spawner: &Children) {
    while let Some(pool) = pool.upgrade() {
        let spent = std::mem::take(&mut lock(&pool).spent);
        drop(spent);
        let lacking = lock(&pool).most_lacking();
        match lacking.map(|purpose| (spawner.start(&purpose, true), purpose)) {
            Some((Ok(fresh), purpose)) => lock(&pool).waiting.push((purpose, fresh)),
            // A job that needs such a child meets the same failure, and reports it.
            Some((Err(_), purpose)) => lock(&pool).wanted.retain(|(wanted, _)| *wanted != purpose),
            None => {
                drop(pool);
                thread::sleep(POLL);
            }
        }
    }
}

impl Pool {
    fn most_lacking(&self) -> Option<Purpose> {
        if self.last_taken.is_some_and(|taken| taken.elapsed() < LULL) {
            return None;
        }
        let lacking = self.wanted.iter().filter(|(purpose, wanted)| self.count(purpose) < *wanted);
        lacking.map(|(purpose, _)| purpose).min_by_key(|purpose| self.count(purpose)).cloned()
    }

    fn count(&self, purpose: &Purpose) -> usize {
        self.waiting.iter().filter(|(other, _)| other == purpose).count()
    }
}

fn lock(pool: &Mutex<Pool>) -> MutexGuard<'_, Pool> {
    pool.lock().unwrap_or_else(PoisonError::into_inner)
}
