//! The synchronization primitives that the locks and queues use.
//!
//! `tests/models` compiles those same files against loom's version of this one.

pub use parking_lot::RawMutex;
pub use rustix::thread::{futex, membarrier};
pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, compiler_fence, fence};
pub use std::thread::yield_now;

/// A nonzero id that is unique among live threads.
#[inline(always)]
pub fn thread_id() -> usize {
    cfg_select! {
        target_arch = "x86_64" => {
            let id: usize;
            // SAFETY: the x86-64 TLS ABI keeps the thread control block's own address at fs:0.
            unsafe {
                std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, nomem, preserves_flags));
            }
            id
        }
        // SAFETY: pthread_self has no preconditions.
        _ => unsafe { libc::pthread_self() as usize },
    }
}
