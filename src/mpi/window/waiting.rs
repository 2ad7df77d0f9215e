//! Blocking waits on a window, with descriptions for deadlock reports.

use super::message::Tag;
use super::{LockType, Window};
use crate::comm::Comm;
use crate::group::Group;
use crate::progress::Awaited;
use crate::{ANY_SOURCE, Mpi, progress};
use ferry_protocol::{TransferId, Unmatched};
use ferry_transport::Router;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// After this many polls without a reply (tens of microseconds), a target is probably computing.
const POLLS_BEFORE_WAKEUP: u64 = 1200;
const YIELDS_BEFORE_WAKEUP: u64 = 16;

/// The name of the window whose private communicator is `comm`.
pub fn find_name_by_comm(mpi: &Mpi, comm: &Rc<Comm>) -> Option<String> {
    Some(Window::table(mpi).find_by(|window| Rc::ptr_eq(&window.comm, comm))?.to_string())
}

/// Removes the pre-posted receives of windows' servers, which no call waits for.
pub fn remove_server_receives(mpi: &Mpi, transfers: &mut Vec<TransferId>) {
    let patterns: FxHashMap<_, _> = Window::table(mpi)
        .map(|window| (window.comm.context(), window.make_envelope(ANY_SOURCE, Tag::Request)));
    transfers.retain(|&transfer| match mpi.engine().get_unmatched(transfer) {
        Some(Unmatched::Receive(pattern)) => patterns.get(&pattern.context) != Some(&pattern),
        _ => true,
    });
}

impl Window {
    /// Describes a wait that ends when `rank` performs `action`.
    pub(super) fn describe_rank_wait(&self, mpi: &Mpi, rank: usize, action: &str) -> Awaited {
        let text = format!("rank {rank} to {action} on {self}");
        Awaited::Members(Group::from_processes(mpi, [self.comm.peer(rank)]), text)
    }

    /// Describes a wait for the lock of `rank`, which any rank may hold or be queued for.
    pub(super) fn describe_lock_wait(
        &self,
        rank: usize,
        lock_type: LockType,
        holder: Option<u32>,
    ) -> Awaited {
        let kind = if lock_type == LockType::Shared { "a shared" } else { "an exclusive" };
        let holder =
            holder.map(|rank| format!(", which rank {rank} acquired last")).unwrap_or_default();
        let text = format!("{kind} lock on rank {rank} of {self}{holder}");
        Awaited::Members(self.comm.group().clone(), text)
    }

    /// Waits for the server of `rank` until `is_done`. Wakes its progress thread if it responds
    /// slowly.
    pub(super) fn wait_for_server(
        &self,
        mpi: &Mpi,
        rank: usize,
        describe_wait: impl Fn() -> Awaited,
        mut is_done: impl FnMut() -> bool,
    ) {
        let is_oversubscribed = progress::is_oversubscribed(mpi);
        let (mut poll_count, wakeup_threshold) =
            (0, if is_oversubscribed { YIELDS_BEFORE_WAKEUP } else { POLLS_BEFORE_WAKEUP });
        progress::wait_on(mpi, &|| vec![describe_wait()], || {
            poll_count += 1;
            if poll_count == wakeup_threshold {
                mpi.engine().transport.wake_remote_progress_thread(self.comm.peer(rank));
            }
            is_done()
        });
    }
}
