//! The limit on memory that a process may pin.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use std::os::unix::fs::MetadataExt;

/// The inode of the initial user namespace. Capabilities in any other do not bypass the limit.
const INITIAL_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

/// Raises the soft limit to the hard one. Returns it in bytes, unless the kernel enforces none.
pub fn raise_limit() -> Option<usize> {
    let maximum = getrlimit(Resource::Memlock).maximum;
    // If this is not permitted, the soft limit applies.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    let limit = getrlimit(Resource::Memlock).current.filter(|_| !is_exempt())?;
    usize::try_from(limit).ok()
}

fn is_exempt() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK))
        && std::fs::metadata("/proc/self/ns/user")
            .is_ok_and(|namespace| namespace.ino() == INITIAL_USER_NAMESPACE)
}
