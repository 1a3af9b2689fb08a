//! `warpdiff admin restore`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Context as _;
use warpdiff_server::postgres::PrivatePostgres;

use super::bad_input;
use super::up::{POSTGRES_FOLDER, lock};

pub(super) fn run(dump: &Path, data: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let Some(data) = data else { return Ok(bad_input("name the data folder with --data")) };
    let (_lock, folder) = (lock(&data)?, data.canonicalize()?.join(POSTGRES_FOLDER));
    if folder.exists() {
        return Ok(bad_input(format_args!("{} has a database already; name a new folder with --data", data.display())));
    }
    let mut pg_restore = Command::new("pg_restore");
    let runtime = tokio::runtime::Runtime::new()?;
    let postgres = runtime.block_on(PrivatePostgres::start(&folder))?;
    // The folder's own path may be too long for a socket's.
    pg_restore.current_dir(&folder).args([
        "--host=/proc/self/cwd",
        "--port=5432",
        "--username=warpdiff",
        "--dbname=postgres",
    ]);
    let restored = pg_restore.args(["--no-owner", "--single-transaction"]).arg(std::path::absolute(dump)?).status();
    runtime.block_on(postgres.stop());
    if restored.as_ref().is_ok_and(|status| status.success()) {
        return Ok(ExitCode::SUCCESS);
    }
    fs::remove_dir_all(&folder)?;
    restored.context("could not run pg_restore")?;
    Ok(bad_input(format_args!("pg_restore refused {}, and nothing was restored", dump.display())))
}
