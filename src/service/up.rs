//! `warpdiff up`: database, server and one worker on this machine.
//!
//! ```text
//! up (the server) ─┬─ postgres          unless DATABASE_URL is set
//!                  └─ up --worker-for   started again if it is killed
//! ```
//!
//! The worker is a process of its own, so that a repro that takes all its memory does not take the server with it.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context as _, bail};
use tokio::io::AsyncWriteExt as _;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::oneshot;
use warpdiff_server::postgres::PrivatePostgres;
use warpdiff_server::{Role, Server};
use warpdiff_worker::MachineOptions;

use super::serve::{self, Secrets};
use super::{StopSignals, TOKEN_VARIABLE, bad_input, start_logging, variable, worker};

pub(super) const POSTGRES_FOLDER: &str = "postgres";
/// The name of the token that `up` gives its own worker.
const OWN_TOKEN: &str = "up";
const WORKER_RESTART_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    server: serve::Args,
    /// Where the database is kept [default: $WARPDIFF_HOME, or ~/.local/share/warpdiff]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineOptions,
    /// Makes this the worker of the `up` at that URL.
    #[arg(long, hide = true)]
    worker_for: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    start_logging();
    if let Some(url) = &args.worker_for {
        return worker::run_for_parent(url, &args.machine);
    }
    let secrets = match Secrets::from_environment() {
        Ok(secrets) => secrets,
        Err(message) => return Ok(bad_input(message)),
    };
    let Some(data) = data_folder(args.data.clone()) else {
        return Ok(bad_input("there is no home folder to keep the data in: name a folder with --data"));
    };
    let _lock = match lock(&data) {
        Ok(lock) => lock,
        Err(error) => return Ok(bad_input(format_args!("{error:#}"))),
    };
    tokio::runtime::Runtime::new()?.block_on(up(&args.server, &data.canonicalize()?, secrets))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn is_own_token(name: &str) -> bool {
    name.strip_prefix(OWN_TOKEN)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(" on ") && rest.contains(" in /"))
}

pub(super) fn data_folder(named: Option<PathBuf>) -> Option<PathBuf> {
    named.or_else(|| variable("WARPDIFF_HOME").map(PathBuf::from)).or_else(default_data)
}

fn default_data() -> Option<PathBuf> {
    let share = variable("XDG_DATA_HOME").map(PathBuf::from);
    Some(share.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("warpdiff"))
}

/// The kernel lets go of the lock however this process ends.
pub(super) fn lock(data: &Path) -> anyhow::Result<File> {
    let unusable = || format!("cannot keep data in {} (--data names another folder)", data.display());
    DirBuilder::new().recursive(true).mode(0o700).create(data).with_context(unusable)?;
    let file = File::create(data.join("up.lock")).with_context(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("another `warpdiff up` is using {}: stop it, or name another folder with --data", data.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
    }
}

async fn up(args: &serve::Args, data: &Path, secrets: Secrets) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    let (listener, url) = args.bind().await?;
    let token = secrets.worker_token.as_deref();
    if let Some(database) = secrets.database {
        // Several of these may share the database, and each replaces only its own worker's token.
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname")?;
        let name = format!("{OWN_TOKEN} on {} in {}", host.trim(), data.display());
        return serve_with_worker(args.open(database, token).await?, listener, &url, &name, signals.next()).await;
    }

    let folder = data.join(POSTGRES_FOLDER);
    let postgres = tokio::select! {
        started = PrivatePostgres::start(&folder) => started?,
        () = signals.next() => return Ok(()),
    };
    let serving = async {
        let server = args.open(postgres.address(), token).await?;
        serve_with_worker(server, listener, &url, OWN_TOKEN, signals.next()).await
    };
    let served = tokio::select! {
        served = serving => served,
        error = postgres.died() => Err(error),
    };
    postgres.stop().await;
    served
}

/// The worker stops first, so that it can still hand back its job.
async fn serve_with_worker(
    server: Server,
    listener: TcpListener,
    url: &str,
    token_name: &str,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (worker_running, worker_ended) = oneshot::channel::<()>();
    serve::announce(url);
    let working = async {
        let _running = worker_running;
        keep_worker(&server, url, token_name, stop).await
    };
    let (worked, served) = tokio::join!(working, server.clone().serve(listener, async { drop(worker_ended.await) }));
    worked.and(served)
}

async fn keep_worker(server: &Server, url: &str, name: &str, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let program = std::env::current_exe()?;
    let mut stop = std::pin::pin!(stop);
    loop {
        // This also frees, at once, any job that the last worker died with.
        let token = server.issue_token(Role::Worker, name).await?;
        let mut child = Command::new(&program)
            .args(std::env::args_os().skip(1))
            .args(["--worker-for", url])
            .env_remove("DATABASE_URL")
            .env_remove(TOKEN_VARIABLE)
            .stdin(Stdio::piped())
            // Ctrl+C must reach only us, or it would kill the cells that are running and pass for their fault.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .context("cannot start the worker")?;
        let mut lifeline = child.stdin.take().context("the worker has no input")?;
        // If this fails the worker has ended, and its status says more.
        let _ = lifeline.write_all(format!("{token}\n").as_bytes()).await;
        let status = tokio::select! {
            status = child.wait() => status?,
            () = &mut stop => {
                drop(lifeline);
                let _ = tokio::time::timeout(2 * worker::LEAVING_PATIENCE, child.wait()).await;
                return Ok(());
            }
        };
        if let Ok(false) = server.is_live_token(Role::Worker, &token).await {
            tracing::warn!("the worker's token was revoked; starting another worker with a new one");
            continue;
        }
        if status.code().is_some_and(|code| code != i32::from(worker::CRASHED)) {
            bail!("the worker cannot run, for the reason above");
        }
        tracing::warn!("the worker died ({status}); starting another");
        tokio::time::sleep(WORKER_RESTART_PAUSE).await;
    }
}
