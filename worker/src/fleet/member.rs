//! One card's place in the fleet, or that of a machine with none. It takes further jobs beside those that run long,
//! and they share the cores and the card [by turns](crate::turns).

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use warpdiff_cuda::{Environment, Toolkits};
use warpdiff_protocol::fleet::{CardFailure, Hello, Lease, Welcome, Wish};
use warpdiff_protocol::{Card, Kind, MachineFacts};

use super::{ClientError, RETRY_PAUSE, Worker, job};
use crate::runner::lock;
use crate::{Machine, capacity, environments};

/// The most jobs in hand.
const PLACES: u32 = 16;
/// A job has the worker to itself for this long, since small jobs all end soonest one after another.
const HEAD_START: Duration = Duration::from_millis(500);

pub(super) struct Member<'a> {
    worker: &'a Worker,
    machine: &'a Machine,
    id: Mutex<Option<String>>,
    /// When the card last passed its check.
    sound_at: Mutex<Instant>,
    failure: OnceLock<String>,
}

impl<'a> Member<'a> {
    pub fn new(worker: &'a Worker, machine: &'a Machine) -> Self {
        Self { worker, machine, id: Mutex::default(), sound_at: Instant::now().into(), failure: OnceLock::new() }
    }

    /// Until the worker drains, or the card fails; then it gives the reason.
    pub fn work(self) -> anyhow::Result<Option<String>> {
        if self.check_card() {
            self.take_jobs()?;
        }
        Ok(self.failure.into_inner())
    }

    fn take_jobs(&self) -> anyhow::Result<()> {
        let installed = || Toolkits::discover().all().iter().map(|toolkit| toolkit.version()).collect::<Vec<_>>();
        let mut announced = (Environment::inventory(), installed());
        let abandoned = &|| self.worker.has_left() || self.failure.get().is_some();
        // Each job holds a clone, which a panic drops too.
        let (places, taker) = (Arc::new(()), &thread::current());
        let (mut connected, mut last_taken) = (true, Instant::now());
        thread::scope(|scope| {
            while !self.worker.is_draining() && !abandoned() {
                let (in_hand, head_start) =
                    (Arc::strong_count(&places) - 1, HEAD_START.checked_sub(last_taken.elapsed()));
                if in_hand > 0 && head_start.is_some() || in_hand > 1 && capacity::is_crowded() {
                    thread::park_timeout(head_start.unwrap_or(HEAD_START));
                    continue;
                }
                let inventory = (Environment::inventory(), installed());
                let environments = (inventory.0 != announced.0).then(environments::describe);
                let toolkits = (inventory.1 != announced.1).then(|| self.machine.describe().targets);
                let answer = self.next_lease(&Wish { kinds: None, places: Some(PLACES), environments, toolkits });
                if answer.is_ok() {
                    announced = inventory;
                }
                let was_connected = std::mem::replace(&mut connected, answer.is_ok());
                match answer {
                    Ok(None) => {}
                    Ok(Some(lease)) => {
                        last_taken = Instant::now();
                        let place = places.clone();
                        scope.spawn(move || {
                            job::run(&self.worker.client, self.machine, lease, abandoned, &|| self.check_card());
                            drop(place);
                            taker.unpark();
                        });
                    }
                    Err(ClientError::Refused { status: 401, problem }) => {
                        bail!("the server refused this worker: {problem}")
                    }
                    Err(error) => {
                        if was_connected {
                            tracing::warn!("{error}; trying again until it answers");
                        }
                        thread::sleep(RETRY_PAUSE);
                    }
                }
            }
            Ok(())
        })
    }

    fn next_lease(&self, wish: &Wish) -> Result<Option<Lease>, ClientError> {
        let id = self.join()?;
        // A drain that began during the hello has not heard of this id.
        if self.worker.is_draining() {
            return Ok(None);
        }
        match self.worker.client.post(&format!("fleet/workers/{id}/lease"), wish) {
            Err(ClientError::Refused { status: 410, .. }) => {
                if self.failure.get().is_none() {
                    self.forget(&id);
                }
                Ok(None)
            }
            answer => answer,
        }
    }

    /// Says hello, unless the server already knows this member.
    fn join(&self) -> Result<String, ClientError> {
        let mut known = lock(&self.id);
        if let Some(id) = &*known {
            return Ok(id.clone());
        }
        let about = self.machine.describe();
        let card =
            about.cards.into_iter().next().map(|card| Card { name: card.name, sm: card.sm, driver: card.driver });
        let model = card.as_ref().map(|card| card.name.clone());
        let hello = Hello {
            name: std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            kinds: Kind::KNOWN.into(),
            machine: MachineFacts {
                card,
                toolkits: about.toolkits,
                targets: about.targets,
                default_targets: about.default_targets,
                environments: about.environments,
            },
        };
        let Welcome { id } = self.worker.client.post("fleet/workers", &hello)?;
        tracing::info!(card = model, "connected, and waiting for jobs");
        lock(&self.worker.ids).push(id.clone());
        Ok(known.insert(id).clone())
    }

    fn forget(&self, id: &str) {
        lock(&self.id).take_if(|known| known == id);
        lock(&self.worker.ids).retain(|known| known != id);
    }

    /// Sets the card aside if it fails twice running: once may be the wake of the kernel before.
    fn check_card(&self) -> bool {
        let began = Instant::now();
        // A result may be waiting for this, so the first try waits for no turn, and counts only if it passes.
        let check = |_| self.machine.check_card();
        match self.machine.check_card_out_of_turn().or_else(check).or_else(check) {
            Ok(()) => *lock(&self.sound_at) = began,
            Err(reason) => {
                if self.failure.set(reason.clone()).is_ok() {
                    self.set_aside(reason);
                }
            }
        }
        self.failure.get().is_none()
    }

    fn set_aside(&self, reason: String) {
        tracing::error!(reason, "a card failed its check, and is set aside until this worker is started again");
        while !self.worker.is_draining() {
            let seconds_in_doubt = lock(&self.sound_at).elapsed().as_secs() + 1;
            let failure = CardFailure { reason: reason.clone(), seconds_in_doubt };
            let tell = |id: String| {
                self.worker.client.post::<()>(&format!("fleet/workers/{id}/set-aside"), &failure)?;
                // So that it stays on the fleet's page when this process leaves.
                self.forget(&id);
                Ok(())
            };
            match self.join().and_then(tell) {
                Err(ClientError::Unavailable(_)) => thread::sleep(RETRY_PAUSE),
                _ => return,
            }
        }
    }
}
