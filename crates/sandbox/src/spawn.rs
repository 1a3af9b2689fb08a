//! The steps between fork and exec, where the child is confined while it has one thread and none of the job.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use landlock::AccessFs;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::channel::CHANNEL_FD;
use crate::syscalls::Filter;
use crate::{Child, Policy, files};

const F_SETSIG: libc::c_int = 10;
const OPEN_FILES: u64 = 1024;

pub(crate) fn spawn(policy: &Policy, confine: bool) -> io::Result<Child> {
    let (channel, child_channel) = UnixStream::pair()?;
    let (output, child_output) = io::pipe()?;
    let (lifeline_read, lifeline_write) = io::pipe()?;
    let lifeline: [OwnedFd; 2] = [lifeline_read.into(), lifeline_write.into()];
    let mut setup = Setup {
        channel: child_channel.into(),
        lifeline: lifeline.each_ref().map(AsRawFd::as_raw_fd),
        confinement: if confine { Some((files::ruleset(policy)?, Filter::new(policy)?)) } else { None },
        // A GPU driver reserves terabytes of address space, so such a child is held to its resident size alone.
        // A compiler that is refused address space may just crash, so its resident memory is to run out first.
        address_space: if policy.drives_devices() {
            u64::MAX
        } else {
            policy.memory.saturating_mul(1 + u64::from(policy.fork)).saturating_add(policy.spare_address_space)
        },
        file_size: policy.file_size,
        own_proc_entry: policy.drives_devices(),
    };

    let mut command = Command::new(&policy.program);
    command.args(&policy.args).env_clear().envs(policy.env.iter().cloned()).current_dir(&policy.directory);
    command.stdin(Stdio::null()).stdout(child_output.try_clone()?).stderr(child_output);
    if let Some(name) = &policy.name {
        command.arg0(name);
    }
    if let Some(path) = &policy.stdin {
        command.stdin(File::open(path)?);
    }
    if let Some(peer) = &policy.peer {
        command.stdin(peer.try_clone()?);
    }
    if let Some(path) = &policy.stderr {
        command.stderr(File::create(path)?);
    }
    // SAFETY: `enter` only makes system calls; it neither allocates nor takes a lock.
    unsafe { command.pre_exec(move || setup.enter()) };
    Child::new(command.spawn()?, channel, output, lifeline, policy.clone())
}

struct Setup {
    channel: OwnedFd,
    lifeline: [RawFd; 2],
    confinement: Option<(OwnedFd, Filter)>,
    address_space: u64,
    file_size: u64,
    own_proc_entry: bool,
}

impl Setup {
    fn enter(&mut self) -> io::Result<()> {
        // Its own process group, which the filter then keeps it and its descendants from leaving.
        rustix::process::setsid()?;
        self.arm_lifeline()?;
        lower(Resource::As, self.address_space)?;
        lower(Resource::Fsize, self.file_size)?;
        lower(Resource::Nofile, OPEN_FILES)?;
        lower(Resource::Core, 0)?;
        volunteer_for_oom_killer();

        // SAFETY: the call takes integers and only marks descriptors as close-on-exec.
        let marked = unsafe { libc::syscall(libc::SYS_close_range, CHANNEL_FD, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        if let Some((ruleset, _)) = &self.confinement {
            check(marked)?;
            rustix::thread::set_no_new_privs(true)?;
            drop_capabilities()?;
            if self.own_proc_entry {
                allow_own_proc_entry(ruleset)?;
            }
            // SAFETY: the call takes integers, and the descriptor is an open ruleset.
            check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
        }

        // SAFETY: the calls take integers. Whatever had this number in the parent is not used again before exec.
        unsafe {
            check(libc::dup2(self.channel.as_raw_fd(), CHANNEL_FD))?;
            check(libc::fcntl(CHANNEL_FD, libc::F_SETFD, 0))?;
        }
        self.confinement.as_mut().map_or(Ok(()), |(_, filter)| filter.apply())
    }

    /// Has the kernel kill this process group when either end of a pipe closes. After exec only the parent holds the
    /// pipe, so that happens however the parent ends. `PR_SET_PDEATHSIG` would miss grandchildren, and would fire when
    /// the spawning thread ends.
    fn arm_lifeline(&self) -> io::Result<()> {
        let group = -(std::process::id() as libc::c_int);
        for end in self.lifeline {
            for (command, value) in [(libc::F_SETOWN, group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)]
            {
                // SAFETY: these commands take an integer, and the parent keeps the pipe open while it spawns.
                check(unsafe { libc::fcntl(end, command, value) })?;
            }
        }
        Ok(())
    }
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(limit.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

/// If the machine runs out of memory, a child should go before the service does.
fn volunteer_for_oom_killer() {
    if let Ok(file) = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(file, b"1000");
    }
}

/// Root keeps only the right to read past file modes, so that a toolkit in another user's home still works. Landlock
/// decides what is read all the same.
fn drop_capabilities() -> io::Result<()> {
    let kept = rustix::thread::capabilities(None)?.permitted & CapabilitySet::DAC_READ_SEARCH;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

/// The driver reads its process's memory map and names its threads through `/proc/self`, which exists only now.
fn allow_own_proc_entry(ruleset: &OwnedFd) -> io::Result<()> {
    #[repr(C, packed)]
    struct PathBeneath {
        access: u64,
        parent: RawFd,
    }
    const RULE_PATH_BENEATH: libc::c_int = 1;

    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let truncate = if landlock_abi()? >= 3 { AccessFs::Truncate } else { AccessFs::WriteFile };
    for (path, access) in [(c"/proc/self", read), (c"/proc/self/task", AccessFs::WriteFile | truncate)] {
        // Left open for good: procfs may otherwise replace the inode, and the rule would go with it.
        let parent = rustix::fs::open(path, OFlags::PATH, Mode::empty())?.into_raw_fd();
        let rule = PathBeneath { access: access.bits(), parent };
        // SAFETY: `rule` has the layout of `landlock_path_beneath_attr` and outlives the call.
        check(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), RULE_PATH_BENEATH, &rule, 0) })?;
    }
    Ok(())
}

/// rustix has this too, but not for the kernel's own threads, whose group is 0.
pub(crate) fn group_of(process: libc::pid_t) -> Option<u32> {
    // SAFETY: the call takes an integer and changes nothing.
    unsafe { libc::getpgid(process) }.try_into().ok()
}

pub(crate) fn landlock_abi() -> io::Result<u32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory and creates nothing.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) })
        .map(|abi| abi as u32)
}

pub(crate) fn probe_seccomp() -> io::Result<()> {
    let action = libc::SECCOMP_RET_ERRNO;
    // SAFETY: the kernel reads one `u32` through the pointer, which outlives the call.
    check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) }).map(drop)
}

fn check(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
