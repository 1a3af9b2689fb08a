//! Starts a child process that is confined before its first instruction, and talks to it in bounded frames.
//!
//! Landlock decides which files the child sees, a seccomp allowlist which system calls it makes, and resource limits
//! how much it takes. None of it needs root. The crate never knows what the child does.

mod channel;
mod child;
mod files;
mod policy;
mod spawn;
mod syscalls;
mod usage;

pub use channel::Channel;
pub use child::{Child, Error, Exit};
pub use policy::Policy;

/// Starts children, either confined or, on explicit request, not.
#[derive(Clone, Copy, Debug)]
pub struct Sandbox {
    landlock_abi: Option<u32>,
}

/// This kernel cannot confine a child.
#[derive(Debug, thiserror::Error)]
#[error("this kernel cannot confine the code that warpdiff runs: {0}")]
pub struct Unavailable(String);

impl Sandbox {
    /// A sandbox that confines every child, or the reason why this kernel cannot.
    pub fn confined() -> Result<Self, Unavailable> {
        let abi = spawn::landlock_abi().map_err(|error| {
            Unavailable(format!(
                "Landlock is missing ({error}); it needs Linux 5.13 or later with `landlock` in the `lsm=` boot \
                 option, and a container runtime that lets its system calls through"
            ))
        })?;
        spawn::probe_seccomp().map_err(|error| Unavailable(format!("seccomp filters are missing ({error})")))?;
        Ok(Self { landlock_abi: Some(abi) })
    }

    /// Children keep their limits and their empty environment, but reach every file and socket that this process can.
    pub fn unconfined() -> Self {
        Self { landlock_abi: None }
    }

    /// The kernel's Landlock version, or `None` when children are not confined.
    pub fn landlock_abi(&self) -> Option<u32> {
        self.landlock_abi
    }

    /// Starts the policy's program. It finds its end of the conversation with [`Channel::inherited`].
    pub fn spawn(&self, policy: &Policy) -> Result<Child, Error> {
        spawn::spawn(policy, self.landlock_abi.is_some())
            .map_err(|source| Error::Spawn { program: policy.program.clone(), source })
    }
}
