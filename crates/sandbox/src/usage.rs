//! What a child is using, read from `/proc`. No resource limit counts resident memory, nor root's threads.

use std::fs;
use std::path::Path;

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
