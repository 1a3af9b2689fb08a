//! The seccomp allowlist. Any other call fails with `ENOSYS`, which libraries take as a cue to fall back.
//!
//! It also closes what Landlock leaves open, or covers only on recent kernels: sockets, signals, truncation, and
//! changes to a file's mode, owner and times.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::Policy;

/// Stands for the child's process id, which is known only after the fork. No real id or call number is this large.
const OWN_PID: u32 = 0x7E57_AB1E;
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;

#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_ftruncate, SYS_close,
    SYS_dup, SYS_dup3, SYS_pipe2, SYS_eventfd2, SYS_ppoll, SYS_pselect6,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_umask, SYS_unlinkat, SYS_mkdirat,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_futex, SYS_set_robust_list, SYS_set_tid_address, SYS_rseq, SYS_sched_yield, SYS_sched_getaffinity, SYS_getcpu,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday, SYS_times,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_getrandom, SYS_getrusage, SYS_sysinfo, SYS_uname, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_execve, SYS_wait4, SYS_waitid, SYS_exit, SYS_exit_group,
];

/// Older forms of the calls above, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LEGACY: &[c_long] = &[
    SYS_arch_prctl, SYS_access, SYS_stat, SYS_lstat, SYS_readlink, SYS_unlink, SYS_mkdir, SYS_dup2, SYS_pipe, SYS_poll,
    SYS_select, SYS_time,
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[c_long] = &[];

/// What saving a result takes beyond writing it. Landlock decides where.
#[rustfmt::skip]
const FOR_SUBFOLDERS: &[c_long] = &[
    SYS_renameat, SYS_fchdir, SYS_fsync, SYS_fdatasync,
    #[cfg(target_arch = "x86_64")] SYS_rename,
    #[cfg(target_arch = "x86_64")] SYS_rmdir,
];

/// NVIDIA's driver listens on an abstract socket of its own as it starts. It gets neither `connect` nor `accept`.
#[rustfmt::skip]
const FOR_DRIVERS: &[c_long] = &[
    SYS_bind, SYS_listen, SYS_setsockopt, SYS_getsockopt, SYS_getsockname, SYS_memfd_create,
    SYS_get_mempolicy, SYS_set_mempolicy, SYS_mbind,
];

/// CMake waits for its children with these, and Python's packages lock their caches.
#[rustfmt::skip]
const FOR_BUILD_TOOLS: &[c_long] = &[
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_flock,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
];

/// For a build tool these return 0 without being made. make sets each child's ids to what they are already, and
/// ninja would give each a process group of its own.
#[rustfmt::skip]
const FEIGNED: &[c_long] = &[
    SYS_fchmod, SYS_fchmodat, SYS_utimensat, SYS_setresuid, SYS_setresgid, SYS_setpgid,
    #[cfg(target_arch = "x86_64")] SYS_chmod,
];

/// Compiled filters that still lack the child's process id. Of their answers to a call, the strictest counts.
pub(crate) struct Filter(Vec<BpfProgram>);

impl Filter {
    pub(crate) fn new(policy: &Policy) -> io::Result<Self> {
        let compile = |rules, otherwise, action| -> Result<BpfProgram, BackendError> {
            SeccompFilter::new(rules, otherwise, action, std::env::consts::ARCH.try_into()?)?.try_into()
        };
        let build = || {
            let (mut filters, mut allowed) = (Vec::new(), rules(policy)?);
            // The allowlist comes last, as it allows no further filter. It must pass what this one answers.
            if policy.build_tool {
                let feigned = || FEIGNED.iter().map(|&call| (call, Vec::new()));
                filters.push(compile(feigned().collect(), SeccompAction::Allow, SeccompAction::Errno(0))?);
                allowed.extend(feigned());
            }
            filters.push(compile(allowed, SeccompAction::Errno(ENOSYS as u32), SeccompAction::Allow)?);
            Ok(filters)
        };
        build().map(Self).map_err(|error: BackendError| io::Error::other(error))
    }

    /// Binds the calling process. Allocates nothing, so it may run between fork and exec.
    pub(crate) fn apply(&mut self) -> io::Result<()> {
        for instruction in self.0.iter_mut().flatten().filter(|instruction| instruction.k == OWN_PID) {
            instruction.k = std::process::id();
        }
        self.0.iter().try_for_each(|filter| seccompiler::apply_filter(filter)).map_err(|_| io::Error::last_os_error())
    }
}

/// Each call with its alternative conditions; none means that it is always allowed.
fn rules(policy: &Policy) -> Result<BTreeMap<c_long, Vec<SeccompRule>>, BackendError> {
    let mut rules: BTreeMap<_, _> = ALWAYS.iter().chain(LEGACY).map(|&call| (call, Vec::new())).collect();
    for call in [SYS_kill, SYS_tgkill] {
        rules.insert(call, one_of(0, Eq, &[OWN_PID as c_int])?);
    }
    rules.insert(SYS_prlimit64, one_of(0, Eq, &[0])?);
    rules.insert(SYS_prctl, one_of(0, Eq, &[PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ])?);
    // A descriptor's owner is sent signals.
    rules.insert(SYS_fcntl, none_of(1, &[F_SETOWN, F_SETOWN_EX, F_SETLEASE])?);
    rules.insert(SYS_openat, no_truncation_without_write(2)?);
    #[cfg(target_arch = "x86_64")]
    rules.insert(SYS_open, no_truncation_without_write(1)?);

    // `clone3` stays refused, as a filter cannot read its flags; libc then uses `clone`.
    if policy.fork {
        rules.insert(SYS_clone, vec![rule([(0, MaskedEq((CLONE_NEWUSER | CLONE_PARENT) as u64), 0)])?]);
        #[cfg(target_arch = "x86_64")]
        rules.insert(SYS_vfork, Vec::new());
    } else if policy.threads > 1 {
        rules.insert(SYS_clone, one_of(0, MaskedEq(CLONE_THREAD as u64), &[CLONE_THREAD])?);
    }

    if policy.subfolders {
        rules.extend(FOR_SUBFOLDERS.iter().map(|&call| (call, Vec::new())));
        // A whiteout would be a device node.
        rules.insert(SYS_renameat2, one_of(4, MaskedEq(RENAME_WHITEOUT.into()), &[0])?);
    }

    if policy.build_tool {
        rules.extend(FOR_BUILD_TOOLS.iter().map(|&call| (call, Vec::new())));
        rules.insert(SYS_ioctl, one_of(1, Eq, &[FIONBIO as c_int, FIOCLEX as c_int])?);
        // A pair of streams can reach nothing but each other.
        rules.insert(SYS_socketpair, vec![rule([(0, Eq, AF_UNIX), (1, MaskedEq(0xF), SOCK_STREAM)])?]);
    }

    if policy.drives_devices() {
        rules.extend(FOR_DRIVERS.iter().map(|&call| (call, Vec::new())));
        rules.insert(SYS_ioctl, none_of(1, &[FIOSETOWN, SIOCSPGRP])?);
        rules.insert(SYS_socket, one_of(0, Eq, &[AF_UNIX])?);
    }
    Ok(rules)
}

/// Before Landlock 3, `O_RDONLY | O_TRUNC` empties a file that may only be read.
fn no_truncation_without_write(flags: u8) -> Result<Vec<SeccompRule>, BackendError> {
    let mut rules = one_of(flags, MaskedEq(O_ACCMODE as u64), &[O_WRONLY, O_RDWR])?;
    rules.push(rule([(flags, MaskedEq(O_TRUNC as u64), 0)])?);
    Ok(rules)
}

fn one_of(argument: u8, test: SeccompCmpOp, values: &[c_int]) -> Result<Vec<SeccompRule>, BackendError> {
    values.iter().map(|&value| rule([(argument, test.clone(), value)])).collect()
}

fn none_of(argument: u8, values: &[c_int]) -> Result<Vec<SeccompRule>, BackendError> {
    Ok(vec![rule(values.iter().map(|&value| (argument, Ne, value)))?])
}

fn rule(conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, c_int)>) -> Result<SeccompRule, BackendError> {
    let conditions = conditions
        .into_iter()
        .map(|(argument, test, value)| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64));
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}
