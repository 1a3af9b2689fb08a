//! What a child is using, read from `/proc`. No resource limit counts resident memory, nor root's threads.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) threads: u64,
    pub(crate) memory: u64,
}

/// The sum over the process group that `leader` heads. Only a child that forks needs the search for other members.
pub(crate) fn of_group(leader: u32, forks: bool) -> Usage {
    // Asking for a process's group is far quicker than reading its state.
    let is_member = |entry: &fs::DirEntry| {
        entry.file_name().to_str().and_then(|name| crate::spawn::group_of(name.parse().ok()?)) == Some(leader)
    };
    let processes = match forks {
        true => fs::read_dir("/proc").into_iter().flatten().flatten().filter(is_member).map(|it| it.path()).collect(),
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

/// Even an empty file or folder takes an inode and an entry.
const LEAST_ROOM: u64 = 64 << 10;
/// Deeper than any program needs, and short of where paths grow too long to follow.
const MAX_DEPTH: usize = 32;

fn room(file: &fs::Metadata) -> u64 {
    (file.blocks() * 512).max(LEAST_ROOM)
}

/// The room that all under these folders takes. The count stops once it is past `limit`, and a folder that cannot be
/// looked into counts as past it.
fn under(folders: &[PathBuf], limit: u64) -> u64 {
    let (mut total, mut left): (u64, Vec<_>) = (0, folders.iter().map(|folder| (folder.clone(), 0)).collect());
    // What the child has just moved or removed is seen at the next look.
    let hides = |error: &io::Error| !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
    while let Some((folder, depth)) = left.pop().filter(|_| total <= limit) {
        let entries = match fs::read_dir(folder) {
            Ok(entries) if depth <= MAX_DEPTH => entries,
            Err(error) if !hides(&error) => continue,
            _ => return u64::MAX,
        };
        for entry in entries.flatten() {
            match entry.metadata() {
                Ok(file) => {
                    total += room(&file);
                    left.extend(file.is_dir().then(|| (entry.path(), depth + 1)));
                }
                Err(error) if hides(&error) => return u64::MAX,
                Err(_) => {}
            }
        }
    }
    total
}

/// The room that the files under these folders take, with those that the process holds open under no name. Past
/// `limit` it is not exact.
pub(crate) fn on_disk(process: u32, folders: &[PathBuf], limit: u64) -> u64 {
    let process = Path::new("/proc").join(process.to_string());
    let held = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let held = held.filter_map(|entry| fs::metadata(entry.path()).ok());
    let nameless: u64 = held.filter(|file| file.is_file() && file.nlink() == 0).map(|file| room(&file)).sum();
    // A removed file that is only mapped shows nowhere but in the kernel's own count, where it keeps one.
    let counts = fs::read_to_string(process.join("io")).unwrap_or_default();
    let count = |name| counts.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).unwrap_or(0);
    let written = count("write_bytes: ").saturating_sub(count("cancelled_write_bytes: "));
    written.max(under(folders, limit).saturating_add(nameless))
}
