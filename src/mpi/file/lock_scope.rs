//! Detecting byte-range locks that succeed but exclude no other node, as on NFS with `nolock`,
//! Lustre with `localflock`, and BeeGFS by default.

use super::agreement::{allgather_or_fail, run_on_root};
use super::storage::Storage;
use crate::Result;
use crate::collective::CollectiveContext;
use ferry_sys::file::Lock;
use std::hash::{BuildHasher, RandomState};

/// Probes lock one byte beyond any data.
const MIN_PROBE_OFFSET: usize = 1 << 62;
const NOT_LOCKED: usize = 0;

/// Returns on all ranks whether rank 0's lock on the writable `storage` excludes all other ranks.
pub async fn are_locks_global(context: &CollectiveContext<'_>, storage: &Storage) -> Result<bool> {
    let try_lock = |offset, lock| storage.try_lock(context.mpi, offset..offset + 1, lock).ok();
    let offset = run_on_root(context, || {
        // The offset is random so that concurrent probes through other handles do not conflict.
        let offset = MIN_PROBE_OFFSET + RandomState::new().hash_one(()) as u32 as usize;
        Ok(if try_lock(offset, Lock::Exclusive) == Some(true) { offset } else { NOT_LOCKED })
    })
    .await?;
    if offset == NOT_LOCKED {
        return Ok(false);
    }
    let is_acquired =
        if context.rank == 0 { Some(true) } else { try_lock(offset, Lock::Exclusive) };
    let is_expected = is_acquired == Some(context.rank == 0);
    let results = allgather_or_fail(context, Ok([is_expected.into()])).await;
    if is_acquired == Some(true) {
        try_lock(offset, Lock::None);
    }
    Ok(results?.iter().all(|&result| result == [1]))
}
