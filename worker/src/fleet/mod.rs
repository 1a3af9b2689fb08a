//! A worker's side of the fleet: it leases jobs from a server over HTTP, and sends back what they give. It holds a
//! token and nothing else, and outlasts a server that is away.

mod client;
mod job;
pub(crate) mod kinds;
mod member;
mod outbox;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ScopedJoinHandle;
use std::time::Duration;

pub use self::client::{Client, ClientError, http_config};
use self::member::Member;
use crate::Machine;
use crate::runner::lock;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Worker {
    client: Client,
    /// What the server knows its members by, while they are in the fleet.
    ids: Mutex<Vec<String>>,
    draining: AtomicBool,
    left: AtomicBool,
}

impl Worker {
    pub fn new(client: Client) -> Self {
        Self { client, ids: Mutex::default(), draining: false.into(), left: false.into() }
    }

    /// Does jobs on every card of the machine, until it is told to stop or its token is refused.
    pub fn work(&self, machine: &Machine) -> anyhow::Result<()> {
        machine.keep_warm();
        let worked = std::thread::scope(|scope| {
            let members = machine.on_each_card().into_iter().map(|machine| scope.spawn(move || self.work_at(&machine)));
            join_all(members.collect())
        });
        self.leave();
        worked
    }

    /// A card that has failed is not touched again; its member goes on with the emulator alone.
    fn work_at(&self, machine: &Machine) -> anyhow::Result<()> {
        let Some(reason) = Member::new(self, machine).work()? else { return Ok(()) };
        let machine = machine.without_card(&format!("its card was set aside: {reason}"));
        Member::new(self, &machine).work().map(drop)
    }

    /// Lets the jobs in hand finish, and takes no others.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::SeqCst);
        tracing::info!("finishing any job in hand; another signal hands it back instead");
        let ids = lock(&self.ids).clone();
        for id in ids {
            if let Err(error) = self.client.post::<()>(&format!("fleet/workers/{id}/drain"), &()) {
                tracing::debug!(%error, "draining without telling the server");
            }
        }
    }

    /// Stops the jobs in hand, and gives them back for another worker to do.
    pub fn leave(&self) {
        self.draining.store(true, Ordering::SeqCst);
        self.left.store(true, Ordering::SeqCst);
        // Held throughout, so that a second caller does not end the process before the first has told the server.
        for id in lock(&self.ids).drain(..) {
            if let Err(error) = self.client.delete(&format!("fleet/workers/{id}")) {
                tracing::debug!(%error, "left without telling the server");
            }
        }
    }

    fn is_draining(&self) -> bool {
        self.draining.load(Ordering::SeqCst)
    }

    fn has_left(&self) -> bool {
        self.left.load(Ordering::SeqCst)
    }
}

fn join_all(threads: Vec<ScopedJoinHandle<anyhow::Result<()>>>) -> anyhow::Result<()> {
    threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}
