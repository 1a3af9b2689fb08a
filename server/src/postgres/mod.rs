//! A private Postgres, for a machine that has it installed but has no database set up. It has no TCP port, only a
//! socket in a folder that no other user may enter, and it does not outlive this process.

mod account;
mod home;
mod install;

use std::fs::File;
use std::os::fd::AsRawFd as _;
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use rustix::process::{Pid, Signal};
use sqlx::postgres::PgSslMode;
use sqlx::{ConnectOptions as _, Connection as _};
use tokio::sync::{oneshot, watch};

use self::home::Home;
pub use self::install::Installation;
use crate::DatabaseAddress;

const USER: &str = "warpdiff";
/// Only a part of the socket's name.
const PORT: u16 = 5432;
/// Recovery after a crash can be slow.
const START_PATIENCE: Duration = Duration::from_secs(300);

pub struct PrivatePostgres {
    home: Arc<Home>,
    pid: Pid,
    /// Never sent to: its sender is dropped when Postgres has ended.
    alive: watch::Receiver<()>,
}

impl PrivatePostgres {
    /// Starts the database in `folder`, making it first if need be. The caller sees to it that nobody else is using
    /// the folder: a Postgres still running there is taken for an orphan, and stopped.
    pub async fn start(folder: &Path) -> anyhow::Result<Self> {
        let (report, started) = oneshot::channel();
        let (sign_of_life, alive) = watch::channel(());
        let folder = folder.to_owned();
        // A thread of its own, because Postgres stops when the thread that started it ends.
        std::thread::spawn(move || {
            match launch(&folder) {
                Ok((home, mut child)) => {
                    if report.send(Ok((Arc::new(home), Pid::from_child(&child)))).is_ok() {
                        let _ = child.wait();
                    }
                }
                Err(error) => drop(report.send(Err(error))),
            }
            drop(sign_of_life);
        });
        let (home, pid) = started.await??;
        let postgres = Self { home, pid, alive };
        tokio::select! {
            () = postgres.until_it_answers() => {}
            error = postgres.died() => return Err(error),
            () = tokio::time::sleep(START_PATIENCE) => {
                return Err(anyhow!("Postgres does not answer. {}", postgres.home.log_ending()));
            }
        }
        Ok(postgres)
    }

    /// Good only within this process.
    pub fn address(&self) -> DatabaseAddress {
        address_in(&self.home.alias())
    }

    /// The address of one that another process runs in `folder`. It is good while the file stays open.
    pub fn find(folder: &Path) -> Option<(DatabaseAddress, File)> {
        let handle = File::open(folder).ok().filter(|_| folder.join(format!(".s.PGSQL.{PORT}")).exists())?;
        Some((address_in(&format!("/proc/self/fd/{}", handle.as_raw_fd())), handle))
    }

    async fn until_it_answers(&self) {
        loop {
            match self.address().connect().await {
                Ok(connection) => return drop(connection.close().await),
                Err(_) => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    }

    /// Completes if Postgres ends, with what its log says of that.
    pub async fn died(&self) -> anyhow::Error {
        let _ = self.alive.clone().changed().await;
        anyhow!("Postgres stopped. {}", self.home.log_ending())
    }

    /// Waits until everything is on disk and Postgres has ended.
    pub async fn stop(self) {
        let mut alive = self.alive.clone();
        drop(self);
        let _ = alive.changed().await;
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        if self.alive.has_changed().is_ok() {
            // Its "fast" shutdown, which is clean but does not wait for clients.
            let _ = rustix::process::kill_process(self.pid, Signal::INT);
        }
    }
}

fn address_in(folder: &str) -> DatabaseAddress {
    let address = DatabaseAddress::new_without_pgpass().socket(folder).port(PORT);
    address.username(USER).database("postgres").ssl_mode(PgSslMode::Disable)
}

fn launch(folder: &Path) -> anyhow::Result<(Home, Child)> {
    let home = Home::prepare(folder)?;
    let alias = home.alias();
    let child = home
        .command("postgres")?
        .args(["-D", &format!("{alias}/data"), "-k", &alias, "-p", &PORT.to_string(), "-c", "listen_addresses="])
        .spawn()
        .context("cannot run postgres")?;
    Ok((home, child))
}
