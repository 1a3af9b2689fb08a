//! The kinds of job that a worker does.

use std::ops::ControlFlow;

use anyhow::anyhow;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use warpdiff_protocol::fleet::SweepRequest;
use warpdiff_protocol::{Kind, Progress};
use warpdiff_repro::capture::CaptureRequest;
use warpdiff_repro::report::{Cell, Engine, Status, Verdict};
use warpdiff_repro::{Blob, Repro, ReproError};
use warpdiff_tools::{history, recheck};

use crate::{Machine, SweepError, SweepOptions};

pub(super) fn run(kind: &Kind, task: Task) -> Result<Done, SweepError> {
    match kind {
        Kind::Sweep => sweep(task),
        Kind::Injection => inject(task),
        Kind::Bisection => bisect(task),
        Kind::Reduction => reduce(task),
        Kind::Capture => capture(task),
        Kind::Code => compare_code(task),
        Kind::Unknown(name) => Err(anyhow!("this worker does no `{name}` jobs").into()),
    }
}

/// One job, as its kind sees it.
pub(crate) struct Task<'a> {
    pub machine: &'a Machine,
    pub repro: &'a Repro,
    pub options: SweepOptions,
    pub(super) request: Value,
    pub(super) watcher: &'a (dyn Fn(Progress, &[Blob]) -> ControlFlow<()> + Sync),
}

impl Task<'_> {
    pub fn request<T: DeserializeOwned>(&self) -> Result<T, ReproError> {
        T::deserialize(&self.request).map_err(|error| ReproError::new("", error.to_string()))
    }

    /// `Break` asks the job to stop. One that tells nothing for a quarter of an hour is taken for hung.
    pub fn tell(&self, progress: Progress) -> ControlFlow<()> {
        (self.watcher)(progress, &[])
    }

    /// A search names its best result once, and the server keeps only the latest progress.
    fn search_watcher(&self) -> impl FnMut(&warpdiff_tools::Progress) -> ControlFlow<()> {
        let mut best = None;
        move |news| {
            best = news.best.as_ref().and_then(|better| serde_json::to_value(better).ok()).or(best.take());
            let message = Some(news.note.clone()).filter(|note| !note.is_empty());
            self.tell(Progress {
                done: news.done,
                total: news.total,
                message,
                best: best.clone(),
                ..Progress::default()
            })
        }
    }
}

pub(crate) struct Done {
    pub result: Box<RawValue>,
    /// All that the result names.
    pub blobs: Vec<Blob>,
    /// Nothing went wrong on the card, so it needs no check.
    pub card_is_clear: bool,
}

impl Done {
    pub fn new(result: &impl Serialize) -> Result<Self, SweepError> {
        let result = to_raw_value(result).map_err(|error| anyhow!(error))?;
        Ok(Self { result, blobs: Vec::new(), card_is_clear: false })
    }
}

fn sweep(task: Task) -> Result<Done, SweepError> {
    let SweepRequest { newest_toolkit, toolkits } = task.request()?;
    let repro =
        recheck::with_toolkits(&history::with_newest_toolkit(task.repro, newest_toolkit.as_slice()), &toolkits)?;
    let finished = task.machine.sweep(&repro, &task.options, &mut |progress| {
        let (done, total, cells) = (progress.cells.len() as u64, progress.total as u64, progress.cells.clone());
        // If this job is lost, the next attempt has to come to the same verdict.
        let headline = progress.conviction.clone().filter(|it| it.is_emulated).map(|it| it.headline);
        let (verdict, message) = (headline.as_ref().map(|_| Verdict::Reproduced), progress.doing.clone());
        (task.watcher)(Progress { done, total, cells, message, verdict, headline, best: None }, &progress.blobs)
    })?;
    let report = &finished.report;
    let failed_on_card =
        |cell: &Cell| cell.engine == Engine::Gpu && cell.status.is_failure() && cell.status != Status::CompileError;
    let card_is_clear = !report.cells.iter().chain(report.evidence.iter().map(|run| &run.cell)).any(failed_on_card);
    Ok(Done { blobs: finished.blobs, card_is_clear, ..Done::new(report)? })
}

fn capture(task: Task) -> Result<Done, SweepError> {
    let mut watch = || task.tell(Progress::default());
    let request: CaptureRequest = task.request()?;
    Done::new(&task.machine.capture(&request.narrow(task.repro)?, &request, &task.options, &mut watch)?)
}

fn inject(task: Task) -> Result<Done, SweepError> {
    let mut watch = |done, total| task.tell(Progress { done, total, ..Progress::default() });
    let result = task.machine.inject(task.repro, &task.request()?, &mut watch)?;
    Ok(Done { card_is_clear: true, ..Done::new(&result)? })
}

fn bisect(task: Task) -> Result<Done, SweepError> {
    Done::new(&task.machine.bisect(task.repro, &task.request()?, &task.options, &mut task.search_watcher())?)
}

fn reduce(task: Task) -> Result<Done, SweepError> {
    Done::new(&task.machine.reduce(task.repro, &task.request()?, &task.options, &mut task.search_watcher())?)
}

fn compare_code(task: Task) -> Result<Done, SweepError> {
    let result = task.machine.compare_code(task.repro, &task.request()?, &task.options, &mut task.search_watcher())?;
    Ok(Done { card_is_clear: true, ..Done::new(&result)? })
}
