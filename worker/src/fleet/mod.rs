//! A worker's side of the fleet: it leases jobs from a server over HTTP, and sends back what they give. It holds a
//! token and nothing else, and outlasts a server that is away.

mod client;
mod job;
mod machine;
mod outbox;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::bail;
use serde_json::Value;
use warpdiff_protocol::Progress;
use warpdiff_protocol::fleet::{Hello, Lease, Outcome, Welcome};
use warpdiff_repro::{Blob, Repro};

pub use self::client::{Client, ClientError};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Takes a job's progress and its new blobs. `Break` asks the job to stop.
pub type Watcher<'a> = &'a mut dyn FnMut(Progress, &[Blob]) -> ControlFlow<()>;

/// What does the jobs.
pub trait Runner {
    /// The kinds of job that it takes.
    const KINDS: &'static [&'static str];

    /// Its cards and toolkits.
    fn description(&self) -> Value;

    /// Gives the outcome with every blob that it names. It must call `watcher` now and then, or it is taken for hung.
    fn run_job(&self, kind: &str, repro: &Repro, request: Value, watcher: Watcher) -> (Outcome, Vec<Blob>);
}

pub struct Worker {
    client: Client,
    /// What the server knows it by, while it is in the fleet.
    id: Mutex<Option<String>>,
    busy: AtomicBool,
    draining: AtomicBool,
    left: AtomicBool,
}

impl Worker {
    pub fn new(client: Client) -> Self {
        Self { client, id: Mutex::default(), busy: false.into(), draining: false.into(), left: false.into() }
    }

    /// Does jobs until it is told to stop, or its token is refused.
    pub fn work<R: Runner>(&self, runner: &R) -> anyhow::Result<()> {
        let mut connected = true;
        while !self.draining.load(Ordering::SeqCst) {
            let answer = self.next_lease(runner);
            let was_connected = std::mem::replace(&mut connected, answer.is_ok());
            match answer {
                Ok(None) => {}
                Ok(Some(lease)) => {
                    self.busy.store(true, Ordering::SeqCst);
                    if !self.draining.load(Ordering::SeqCst) {
                        job::run(&self.client, runner, lease, &self.left);
                    }
                    self.busy.store(false, Ordering::SeqCst);
                }
                Err(ClientError::Refused { status: 410, .. }) => *self.id() = None,
                Err(ClientError::Refused { status: 401, problem }) => {
                    bail!("the server refused this worker: {problem}")
                }
                Err(error) => {
                    if was_connected {
                        tracing::warn!("{error}; trying again until it answers");
                    }
                    std::thread::sleep(RETRY_PAUSE);
                }
            }
        }
        self.leave();
        Ok(())
    }

    /// Lets the job in hand finish, and takes no other.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::SeqCst);
        if self.busy.load(Ordering::SeqCst) {
            tracing::info!("finishing the job in hand; another signal hands it back instead");
        } else {
            self.leave();
        }
    }

    /// Stops the job in hand, and gives it back for another worker to do.
    pub fn leave(&self) {
        self.draining.store(true, Ordering::SeqCst);
        self.left.store(true, Ordering::SeqCst);
        let mut id = self.id();
        if let Some(id) = id.take()
            && let Err(error) = self.client.delete(&format!("fleet/workers/{id}"))
        {
            tracing::debug!(%error, "left without telling the server");
        }
    }

    fn id(&self) -> MutexGuard<'_, Option<String>> {
        self.id.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_lease<R: Runner>(&self, runner: &R) -> Result<Option<Lease>, ClientError> {
        let known = self.id().clone();
        if let Some(id) = known {
            return self.client.post(&format!("fleet/workers/{id}/lease"), &());
        }
        let hello = Hello {
            name: std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            kinds: R::KINDS.iter().map(|&kind| kind.to_owned()).collect(),
            machine: runner.description(),
        };
        let welcome: Welcome = self.client.post("fleet/workers", &hello)?;
        tracing::info!("connected, and waiting for jobs");
        *self.id() = Some(welcome.id);
        Ok(None)
    }
}
