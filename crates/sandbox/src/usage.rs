//! What a child is using, read from `/proc`. No resource limit counts resident memory, nor root's threads.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) threads: u64,
    pub(crate) memory: u64,
}

/// The sum over the process group that `leader` heads. Only a child that forks needs the search for other members.
pub(crate) fn of_group(leader: u32, forks: bool) -> Usage {
    let processes = match forks {
        true => fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
        false => vec![Path::new("/proc").join(leader.to_string())],
    };
    processes.iter().filter_map(|process| of_member(process, leader)).fold(Usage::default(), |sum, member| Usage {
        threads: sum.threads + member.threads,
        memory: sum.memory + member.memory,
    })
}

fn of_member(process: &Path, leader: u32) -> Option<Usage> {
    let stat = fs::read(process.join("stat")).ok()?;
    // The process chooses its name, which ends at the last parenthesis. proc_pid_stat(5) numbers the next field 3.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let usage = Usage { threads: field(20)?, memory: field(24)? * rustix::param::page_size() as u64 };
    (field(5)? == u64::from(leader)).then_some(usage)
}

/// The room that the files in these folders take, with those that the process holds open under no name.
pub(crate) fn on_disk(process: u32, folders: &[PathBuf]) -> u64 {
    /// Even an empty file takes an inode and an entry.
    const LEAST: u64 = 64 << 10;
    let files = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| fs::metadata(entry.path()).ok()).filter(fs::Metadata::is_file)
    };
    let process = Path::new("/proc").join(process.to_string());
    let nameless = files(&process.join("fd")).filter(|file| file.nlink() == 0);
    let seen = folders.iter().flat_map(|folder| files(folder)).chain(nameless);
    // A removed file that is only mapped shows nowhere but in the kernel's own count, where it keeps one.
    let counts = fs::read_to_string(process.join("io")).unwrap_or_default();
    let count = |name| counts.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).unwrap_or(0);
    let written = count("write_bytes: ").saturating_sub(count("cancelled_write_bytes: "));
    written.max(seen.map(|file| (file.blocks() * 512).max(LEAST)).sum())
}
