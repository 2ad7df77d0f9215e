//! Remote access within a node, by cross-memory attach (CMA). A key is a virtual address.

use super::Shm;
use super::arena::Mailbox;
use crate::{Peer, RemoteAccess, RemoteKey};
use ferry_memory::{Buffer, SendBuffer};
use ferry_sys::cross_memory_attach;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

/// Whether one peer's memory can be read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CmaAccess {
    #[default]
    Unknown,
    Allowed,
    Denied,
}

/// Publishes this process's PID and cookie. Peers see them by this rank's first packet.
pub fn publish_identity(mailbox: &Mailbox) {
    static COOKIE: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    let cookie: &u64 = &COOKIE;
    mailbox.pid.store(std::process::id(), Relaxed);
    mailbox.cookie.store(*cookie, Relaxed);
    mailbox.cookie_address.store(std::ptr::from_ref(cookie) as u64, Relaxed);
}

impl Shm {
    /// The PID of `peer`, if cross-memory attach to it is permitted.
    fn get_accessible_pid(&mut self, peer: Peer) -> Option<u32> {
        let (access, mailbox) =
            (&mut self.peer_states[peer as usize].access, self.arena.mailbox(peer));
        if *access == CmaAccess::Unknown {
            *access = if is_accessible(mailbox) { CmaAccess::Allowed } else { CmaAccess::Denied };
        }
        (*access == CmaAccess::Allowed).then(|| mailbox.pid.load(Relaxed))
    }
}

impl RemoteAccess for Shm {
    #[inline]
    fn create_key(&mut self, memory: &SendBuffer) -> Option<RemoteKey> {
        self.get_key_for_address(memory.as_contiguous()? as u64)
    }

    #[inline]
    fn get_key_for_address(&self, address: u64) -> Option<RemoteKey> {
        RemoteKey::from_bits(address)
    }

    unsafe fn get(
        &mut self,
        from: Peer,
        key: RemoteKey,
        offset: usize,
        destination: &Buffer,
    ) -> bool {
        let Some(local) = destination.as_contiguous() else { return false };
        let remote = key.to_bits() + offset as u64;
        self.get_accessible_pid(from).is_some_and(|pid| {
            // SAFETY: the local range is the buffer's own.
            unsafe { cross_memory_attach::read(pid, remote, local, destination.len()) }.is_ok()
        })
    }

    unsafe fn put(&mut self, to: Peer, key: RemoteKey, offset: usize, data: &SendBuffer) -> bool {
        let Some(local) = data.as_contiguous() else { return false };
        let remote = key.to_bits() + offset as u64;
        self.get_accessible_pid(to).is_some_and(|pid| {
            // SAFETY: the local range is the buffer's own, and the caller guarantees the remote one.
            unsafe { cross_memory_attach::write(pid, remote, local, data.len()) }.is_ok()
        })
    }
}

/// In another PID namespace the peer's PID may name an unrelated process, so verify its cookie.
fn is_accessible(peer: &Mailbox) -> bool {
    let mut cookie_bytes = [0; 8];
    let (pid, address) = (peer.pid.load(Relaxed), peer.cookie_address.load(Relaxed));
    // SAFETY: the range is `cookie_bytes`.
    let read = unsafe {
        cross_memory_attach::read(pid, address, cookie_bytes.as_mut_ptr(), cookie_bytes.len())
    };
    read.is_ok() && u64::from_ne_bytes(cookie_bytes) == peer.cookie.load(Relaxed)
}
