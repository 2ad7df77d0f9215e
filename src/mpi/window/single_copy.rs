//! Reads and writes of another process's segment that need no action by that process.

use super::Window;
use crate::Mpi;
use ferry_memory::copy::{ALIASING_PERIOD_BYTES, is_kernel_copy_slow};
use ferry_memory::{Buffer, Scratch, SendBuffer};
use ferry_transport::{Peer, RemoteAccess, RemoteKey, Transport};
use std::ops::Range;

const STAGING_BUFFER_BYTES: usize = 64 * 1024;

impl Window {
    /// Fills `destination` from `address` in the process of `rank`, if that is permitted.
    ///
    /// # Safety
    /// The addresses are inside the segment of `rank`, in an access epoch.
    pub(super) unsafe fn try_read_remote(
        &self,
        mpi: &Mpi,
        rank: usize,
        address: usize,
        destination: &Buffer,
    ) -> bool {
        let Some(local) = destination.as_contiguous() else { return false };
        let needs_staging = is_kernel_copy_slow(address as *const u8, local, destination.len());
        self.try_single_copy(mpi, rank, address, |access, peer, key| {
            // SAFETY: guaranteed by the caller.
            let mut read =
                |offset, buffer: &Buffer| unsafe { access.get(peer, key, offset, buffer) };
            if !needs_staging {
                return read(0, destination);
            }
            try_stage_fragments(address, destination.len(), |fragment, staging_buffer| {
                let is_read = read(fragment.start, staging_buffer);
                is_read.then(|| destination.slice(fragment).fill_from(staging_buffer)).is_some()
            })
        })
    }

    /// Copies `data` to `address` in the process of `rank`, if that is permitted.
    ///
    /// # Safety
    /// As for [`Self::try_read_remote`].
    pub(super) unsafe fn try_write_remote(
        &self,
        mpi: &Mpi,
        rank: usize,
        address: usize,
        data: &SendBuffer,
    ) -> bool {
        let Some(local) = data.as_contiguous() else { return false };
        let needs_staging = is_kernel_copy_slow(local, address as *mut u8, data.len());
        self.try_single_copy(mpi, rank, address, |access, peer, key| {
            // SAFETY: guaranteed by the caller.
            let mut write =
                |offset, data: &SendBuffer| unsafe { access.put(peer, key, offset, data) };
            if !needs_staging {
                return write(0, data);
            }
            try_stage_fragments(address, data.len(), |fragment, staging_buffer| {
                staging_buffer.fill_from(&data.slice(fragment.clone()));
                write(fragment.start, staging_buffer)
            })
        })
    }

    fn try_single_copy(
        &self,
        mpi: &Mpi,
        rank: usize,
        address: usize,
        copy: impl FnOnce(&mut dyn RemoteAccess, Peer, RemoteKey) -> bool,
    ) -> bool {
        if self.get_min_single_copy_bytes() == usize::MAX {
            return false;
        }
        self.get_queues().inspect(|queues| queues.wait_for_target_fence(mpi, rank));
        let (peer, transport) = (self.comm.peer(rank), &mut mpi.engine().transport);
        transport.remote_access(peer).is_some_and(|access| {
            access.get_key_for_address(address as u64).is_some_and(|key| copy(access, peer, key))
        })
    }
}

/// Passes each fragment of `len` bytes to `copy`, with a buffer that does not alias `remote_address`.
fn try_stage_fragments(
    remote_address: usize,
    len: usize,
    mut copy: impl FnMut(Range<usize>, &Buffer) -> bool,
) -> bool {
    let scratch = Scratch::new(len.min(STAGING_BUFFER_BYTES) + ALIASING_PERIOD_BYTES);
    let distance = remote_address.wrapping_sub(scratch.address() as usize);
    let start = distance.wrapping_add(ALIASING_PERIOD_BYTES / 2) % ALIASING_PERIOD_BYTES;
    (0..len).step_by(STAGING_BUFFER_BYTES).all(|offset| {
        let fragment = offset..len.min(offset + STAGING_BUFFER_BYTES);
        let staging_buffer = scratch.buffer().slice(start..start + fragment.len());
        copy(fragment, &staging_buffer)
    })
}
