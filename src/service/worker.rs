//! `warpdiff worker`: does a server's jobs on this machine.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use warpdiff_worker::fleet::{Client, Worker};
use warpdiff_worker::{Machine, MachineOptions};

use super::{StopSignals, TOKEN_VARIABLE, bad_input, start_logging, variable};

/// How long a worker that is leaving waits for its job to stop.
pub(super) const LEAVING_PATIENCE: Duration = Duration::from_secs(5);
/// The exit status by which the worker of `up` asks to be replaced. Any other means that it cannot run at all.
pub(super) const CRASHED: u8 = 101;

#[derive(clap::Args)]
pub struct Args {
    /// The server to work for
    #[arg(long, value_name = "URL", env = "WARPDIFF_SERVER", value_parser = Client::new)]
    server: Client,
    #[command(flatten)]
    machine: MachineOptions,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(token) = variable(TOKEN_VARIABLE) else {
        return Ok(bad_input(format_args!("set {TOKEN_VARIABLE} to the secret that the server was started with")));
    };
    start_logging();
    let machine = Machine::start(&args.machine)?;
    let worker = Arc::new(Worker::new(args.server.with_token(token)));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { StopSignals::listen() })?;
    let stopping = worker.clone();
    std::thread::spawn(move || {
        runtime.block_on(signals.next());
        let draining = stopping.clone();
        // Aside, so that a server that hangs does not keep the second signal from being heard.
        std::thread::spawn(move || draining.drain());
        runtime.block_on(signals.next());
        leave(&stopping);
    });
    worker.work(&machine)?;
    Ok(ExitCode::SUCCESS)
}

/// The worker of `warpdiff up`. Its token is the first line of its input, and it stops at the end of that input, which
/// comes however its parent ends.
pub(super) fn run_for_parent(url: &str, options: &MachineOptions) -> anyhow::Result<ExitCode> {
    static STARTED: AtomicBool = AtomicBool::new(false);
    let mut token = String::new();
    std::io::stdin().read_line(&mut token)?;
    let worker = Arc::new(Worker::new(Client::new(url).map_err(anyhow::Error::msg)?.with_token(token.trim().into())));

    let stopping = worker.clone();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        if STARTED.load(Ordering::SeqCst) {
            leave(&stopping);
        }
        // It may be fetching a toolkit. The signal goes to the whole process group, which is ours alone.
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TERM);
    });
    let machine = Machine::start(options)?;
    STARTED.store(true, Ordering::SeqCst);
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| worker.work(&machine))) {
        Ok(worked) => worked.map(|()| ExitCode::SUCCESS),
        Err(_) => Ok(ExitCode::from(CRASHED)),
    }
}

/// The main thread ends the process sooner, unless its job does not stop.
fn leave(worker: &Worker) -> ! {
    worker.leave();
    std::thread::sleep(LEAVING_PATIENCE);
    std::process::exit(0)
}
