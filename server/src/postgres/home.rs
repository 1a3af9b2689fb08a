//! The folder of a private Postgres, which holds its data, its socket and its log.
//!
//! Postgres inherits an open descriptor of the folder, and knows it only as `/proc/self/fd/N`. That does three things:
//! it needs no right to enter the folders above, which under `/root` it would lack; the socket's path is short however
//! deep the folder is; and the lock on the descriptor lasts exactly as long as any process of that Postgres does.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::{AsRawFd as _, BorrowedFd};
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use rustix::process::{Pid, Signal};

use super::account::Account;
use super::install::{Installation, major};
use super::{PORT, USER};

const ORPHAN_PATIENCE: Duration = Duration::from_secs(60);
const LOG: &str = "postgres.log";

pub(super) struct Home {
    path: PathBuf,
    handle: File,
    account: Option<Account>,
    installation: Installation,
}

impl Home {
    /// Makes the folder ready to start Postgres in, whatever state the last one left it in.
    pub(super) fn prepare(path: &Path) -> anyhow::Result<Self> {
        let handle = fs::create_dir_all(path)
            // Whoever reaches the socket is trusted.
            .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(0o700)))
            .and_then(|()| File::open(path))
            .with_context(|| format!("cannot use {} for the database", path.display()))?;
        let data = path.join("data");
        let home =
            Self { path: path.into(), handle, account: Account::for_data(&data)?, installation: installation(&data)? };
        home.outlast_orphans()?;
        if let Some(account) = home.account {
            account.check_reaches(&home.installation.bin)?;
            account
                .take_over(path)
                .with_context(|| format!("cannot give {} to user {}", path.display(), account.uid))?;
        }
        // Only the last start's log is kept, so that it stays small and its end is about this one.
        let _ = fs::rename(path.join(LOG), path.join(format!("{LOG}.old")));
        if !data.exists() {
            home.initialize()?;
        }
        Ok(home)
    }

    /// The folder as this process, and the Postgres that it starts, can name it.
    pub(super) fn alias(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }

    fn outlast_orphans(&self) -> anyhow::Result<()> {
        let deadline = Instant::now() + ORPHAN_PATIENCE;
        loop {
            match self.handle.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {}
                Err(TryLockError::WouldBlock) => bail!("an earlier Postgres in {} does not stop", self.path.display()),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the database's folder"),
            }
            if let Some(orphan) = self.live_postmaster() {
                let _ = rustix::process::kill_process(orphan, Signal::INT);
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        // Postgres believes these if their process id has gone to anything else, or to a zombie. A live Postgres
        // without our lock was started by hand: its files stay, and ours will refuse to start.
        if self.live_postmaster().is_none() {
            for stale in ["data/postmaster.pid".to_owned(), format!(".s.PGSQL.{PORT}.lock")] {
                let _ = fs::remove_file(self.path.join(stale));
            }
        }
        Ok(())
    }

    fn live_postmaster(&self) -> Option<Pid> {
        let recorded = fs::read_to_string(self.path.join("data/postmaster.pid")).ok()?;
        let pid: i32 = recorded.lines().next()?.parse().ok().filter(|pid| *pid > 0)?;
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (_, state) = stat.split_once("(postgres) ")?;
        Pid::from_raw(pid).filter(|_| !state.starts_with('Z'))
    }

    /// Under another name until it is whole, so that an interrupted start leaves nothing that passes for a database.
    fn initialize(&self) -> anyhow::Result<()> {
        let unfinished = self.path.join("data.new");
        match fs::remove_dir_all(&unfinished) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        let status = self
            .command("initdb")?
            .args(["--auth=trust", "--encoding=UTF8", "--locale=C", "--username", USER, "--pgdata"])
            .arg(format!("{}/data.new", self.alias()))
            .status()
            .context("cannot run initdb")?;
        ensure!(status.success(), "initdb failed ({status}). {}", self.log_ending());
        fs::rename(unfinished, self.path.join("data"))?;
        Ok(self.handle.sync_all()?)
    }

    /// The program is told to stop when the thread that started it ends.
    pub(super) fn command(&self, program: &str) -> anyhow::Result<Command> {
        let log = File::options().create(true).append(true).open(self.path.join(LOG))?;
        let mut command = Command::new(self.installation.bin.join(program));
        command.current_dir("/").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        // Ctrl+C must reach only us, because the database is the last thing to stop.
        command.process_group(0);
        if let Some(account) = self.account {
            command.uid(account.uid).gid(account.gid);
        }
        let folder = self.handle.as_raw_fd();
        #[allow(unsafe_code)]
        // SAFETY: the closure makes two system calls and allocates nothing, so it may run between fork and exec.
        // `folder` is open there, because every caller starts the command while it still borrows `self`.
        unsafe {
            command.pre_exec(move || {
                rustix::io::fcntl_setfd(BorrowedFd::borrow_raw(folder), rustix::io::FdFlags::empty())?;
                Ok(rustix::process::set_parent_process_death_signal(Some(Signal::INT))?)
            });
        }
        Ok(command)
    }

    pub(super) fn log_ending(&self) -> String {
        let path = self.path.join(LOG);
        let log = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let lines: Vec<&str> = log.lines().collect();
        let ending = lines[lines.len().saturating_sub(8)..].join("\n");
        format!("{} ends:\n{}", path.display(), ending.replace(&self.alias(), &self.path.to_string_lossy()))
    }
}

/// Data can be opened only by the major version that made it.
fn installation(data: &Path) -> anyhow::Result<Installation> {
    let Some(wanted) = fs::read_to_string(data.join("PG_VERSION")).ok().as_deref().and_then(major) else {
        return Installation::find();
    };
    Installation::all().find(|found| found.major_version == wanted).with_context(|| {
        format!(
            "{} was made by Postgres {wanted}, which is not installed. Install it (`apt-get install \
             postgresql-{wanted}`), or upgrade the data with pg_upgrade.",
            data.display()
        )
    })
}
