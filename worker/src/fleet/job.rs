//! One leased job. The calling thread runs it; a second thread keeps the lease alive, and a third sends progress and
//! blobs, so that neither a slow network nor a large upload holds up the others.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use warpdiff_protocol::Progress;
use warpdiff_protocol::fleet::{Heartbeat, Lease, Outcome};
use warpdiff_repro::{Blob, Repro};

use super::outbox::Outbox;
use super::{Client, ClientError, RETRY_PAUSE, Runner};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Heartbeats also bring the news that a job is no longer wanted, so they are frequent even under a long lease.
const LONGEST_BEAT: Duration = Duration::from_secs(2);
/// A job that shows no sign of life for this long is left to lose its lease.
const HUNG_AFTER: Duration = Duration::from_secs(15 * 60);
/// How long a finished job waits for a server that is away.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(5 * 60);

struct Job<'a> {
    client: &'a Client,
    lease: String,
    worker_left: &'a AtomicBool,
    lost: AtomicBool,
    news: Mutex<News>,
}

/// What the job has reported that is not yet sent.
struct News {
    at: Instant,
    progress: Option<Progress>,
    blobs: Vec<Blob>,
}

pub(super) fn run(client: &Client, runner: &impl Runner, lease: Lease, worker_left: &AtomicBool) {
    let Lease { id, job: number, seconds, kind, request, repro } = lease;
    let started = Instant::now();
    let news = Mutex::new(News { at: started, progress: None, blobs: Vec::new() });
    let job = &Job { client, lease: id, worker_left, lost: false.into(), news };
    let beat = (Duration::from_secs(seconds.max(1)) / 4).min(LONGEST_BEAT);
    tracing::info!(job = number, kind, "started");

    let delivered = std::thread::scope(|scope| {
        // Each thread ends when its channel is dropped, which a panic does too.
        let (_holding, until_delivered) = mpsc::channel();
        let (running, until_finished) = mpsc::channel();
        scope.spawn(move || job.keep_alive(beat, &until_delivered));
        let courier = scope.spawn(move || job.send_news(&until_finished));
        let (outcome, blobs) = match Repro::from_json(repro) {
            Ok(repro) => runner.run_job(&kind, &repro, request, &mut |progress, blobs| job.watch(progress, blobs)),
            Err(error) => (Outcome::Rejected(error.into()), Vec::new()),
        };
        drop(running);
        let mut outbox = courier.join().unwrap_or_default();
        outbox.add(blobs);
        job.deliver(outbox, &outcome)
    });
    match delivered {
        Ok(()) => tracing::info!(job = number, milliseconds = started.elapsed().as_millis(), "ended"),
        Err(error) => tracing::warn!(job = number, "dropped: {error}"),
    }
}

fn tick(interval: Duration, until: &Receiver<()>) -> bool {
    until.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
}

impl Job<'_> {
    fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_ours(&self) -> bool {
        !self.lost.load(Ordering::SeqCst) && !self.worker_left.load(Ordering::SeqCst)
    }

    fn path(&self, action: &str) -> String {
        format!("fleet/leases/{}/{action}", self.lease)
    }

    fn watch(&self, progress: Progress, blobs: &[Blob]) -> ControlFlow<()> {
        let mut news = self.news();
        (news.at, news.progress) = (Instant::now(), Some(progress));
        news.blobs.extend_from_slice(blobs);
        if self.is_ours() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn heartbeat(&self, progress: Option<Progress>) {
        match self.client.post(&self.path("heartbeat"), &Heartbeat { progress }) {
            Ok(()) => {}
            Err(ClientError::Refused { status: 401 | 409, .. }) => self.lost.store(true, Ordering::SeqCst),
            Err(error) => tracing::debug!(%error, "a heartbeat was missed"),
        }
    }

    fn keep_alive(&self, beat: Duration, until: &Receiver<()>) {
        while tick(beat, until) {
            if self.is_ours() && self.news().at.elapsed() < HUNG_AFTER {
                self.heartbeat(None);
            }
        }
    }

    fn send_blobs(&self, outbox: &mut Outbox) -> Result<(), ClientError> {
        outbox.flush(|frames| self.client.post_frames(&self.path("blobs"), frames))
    }

    /// Gives back what knows which blobs the server has.
    fn send_news(&self, until: &Receiver<()>) -> Outbox {
        let mut outbox = Outbox::default();
        while tick(PROGRESS_INTERVAL, until) && self.is_ours() {
            let mut news = self.news();
            let (progress, blobs) = (news.progress.take(), std::mem::take(&mut news.blobs));
            drop(news);
            outbox.add(blobs);
            // Blobs first, so that every cell on the page can be downloaded.
            if progress.is_some() && self.send_blobs(&mut outbox).is_ok() {
                self.heartbeat(progress);
            }
        }
        outbox
    }

    fn deliver(&self, mut outbox: Outbox, outcome: &Outcome) -> anyhow::Result<()> {
        let deadline = Instant::now() + DELIVERY_PATIENCE;
        let error = loop {
            anyhow::ensure!(self.is_ours(), "it is no longer this worker's");
            match self.send_blobs(&mut outbox).and_then(|()| self.client.post(&self.path("outcome"), outcome)) {
                Ok(()) => return Ok(()),
                Err(ClientError::Unavailable(_)) if Instant::now() < deadline => std::thread::sleep(RETRY_PAUSE),
                Err(error) => break error,
            }
        };
        // If even this does not arrive, the lease runs out to the same effect.
        let failure = Outcome::Failed(format!("its result could not be stored: {error}"));
        let _ = self.client.post::<()>(&self.path("outcome"), &failure);
        Err(error.into())
    }
}
