//! Postgres refuses to run as root, so root runs it as someone else.

use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use anyhow::{Context as _, bail};

#[derive(Clone, Copy)]
pub(super) struct Account {
    pub(super) uid: u32,
    pub(super) gid: u32,
}

impl Account {
    /// None unless we are root. Data that exists stays with its owner.
    pub(super) fn for_data(data: &Path) -> anyhow::Result<Option<Self>> {
        if !rustix::process::geteuid().is_root() {
            return Ok(None);
        }
        if let Some(owner) = data.metadata().ok().filter(|metadata| metadata.uid() != 0) {
            return Ok(Some(Self { uid: owner.uid(), gid: owner.gid() }));
        }
        let users = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        let account = ["postgres", "nobody"].into_iter().find_map(|name| Self::named(name, &users));
        account.map(Some).context(
            "Postgres will not run as root, and there is no user `postgres` or `nobody` to run it as. \
             Add one, run as another user, or set DATABASE_URL.",
        )
    }

    fn named(name: &str, users: &str) -> Option<Self> {
        let entry = users.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        let mut numbers = entry.split(':').skip(1).map(|number| number.parse().ok());
        Some(Self { uid: numbers.next()??, gid: numbers.next()?? })
    }

    /// Hands over `path` and whatever under it is someone else's, as after a copy made by root.
    pub(super) fn take_over(self, path: &Path) -> std::io::Result<()> {
        let metadata = path.symlink_metadata()?;
        if metadata.uid() == self.uid {
            return Ok(());
        }
        if metadata.is_dir() {
            path.read_dir()?.try_for_each(|entry| self.take_over(&entry?.path()))?;
        }
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }

    pub(super) fn check_reaches(self, bin: &Path) -> anyhow::Result<()> {
        for folder in bin.ancestors() {
            let metadata = folder.metadata()?;
            let may_enter = match (metadata.uid() == self.uid, metadata.gid() == self.gid) {
                (true, _) => 0o100,
                (_, true) => 0o010,
                _ => 0o001,
            };
            if metadata.mode() & may_enter == 0 {
                bail!(
                    "Postgres will not run as root, and user {} cannot run the one in {}, because it may not enter {}. \
                     Move Postgres to a folder that all may enter, such as /opt.",
                    self.uid,
                    bin.display(),
                    folder.display(),
                );
            }
        }
        Ok(())
    }
}
