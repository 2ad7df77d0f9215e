//! Starting libfabric without its memory hooks, signal handlers and CPU binding.

use ferry_sys::helper_thread::with_signals_blocked;
use ferry_sys::libfabric::Adapter;
use ferry_sys::userfault::Userfault;
use std::env;
use std::mem::MaybeUninit;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

/// The real-time signals start here.
const STANDARD_SIGNAL_END: libc::c_int = 32;

/// The default monitor of libfabric's registration cache patches `munmap` and `brk` in libc.
fn select_memory_monitor(adapter: Option<Adapter>) -> &'static str {
    match adapter {
        // These providers register memory themselves, and ignore the caller's registrations.
        Some(Adapter::Slingshot) if Path::new("/dev/kdreg2").exists() => "kdreg2",
        Some(Adapter::Slingshot | Adapter::OmniPath) if Userfault::open().is_ok() => "userfaultfd",
        _ => "disabled",
    }
}

/// Runs `start` with defaults for libfabric's variables, then restores the environment and the
/// signal handlers. Threads that it creates block all signals. The user's own variables are kept.
pub fn run_guarded<T>(
    adapter: Option<Adapter>,
    job_id: [u8; 16],
    rank_count: u32,
    start: impl FnOnce() -> T,
) -> T {
    static LOCK: Mutex<()> = Mutex::new(());
    let _lock = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let digits = hex::encode(job_id);
    let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-");
    let rank_count = rank_count.to_string();
    let mut defaults = vec![
        ("FI_MR_CACHE_MONITOR", select_memory_monitor(adapter)),
        // Ferry has its own shared memory, and libfabric's installs signal handlers.
        ("FI_EFA_ENABLE_SHM_TRANSFER", "0"),
        // A send must not complete while its data is still in this process.
        ("FI_TCP_STAGING_SBUF_SIZE", "0"),
        // This sizes 1,024 buffers for unexpected tagged messages, of which Ferry sends none.
        ("FI_TCP_MAX_RX_SIZE", "256"),
        // rxm sizes its completion queue for this many peers. The default of 1,024 exceeds the
        // limit of some adapters, and can overflow in a larger job.
        ("FI_UNIVERSE_SIZE", &rank_count),
        ("FI_OPX_UUID", &digits),
        ("FI_PSM2_UUID", &uuid),
        ("FI_PSM3_UUID", &uuid),
        ("IPATH_NO_BACKTRACE", "1"),
        ("HFI_NO_BACKTRACE", "1"),
        ("HFI_NO_CPUAFFINITY", "1"),
    ];
    defaults.retain(|(name, _)| env::var_os(name).is_none());
    with_signals_blocked(|| {
        let handlers: Vec<_> = (1..STANDARD_SIGNAL_END).map(get_signal_action).collect();
        // SAFETY: libfabric has no other interface for these. As under other MPI libraries, the
        // application must not access the environment from another thread during `MPI_Init`.
        unsafe { defaults.iter().for_each(|(name, value)| env::set_var(name, value)) };
        let result = start();
        // SAFETY: as above.
        unsafe { defaults.iter().for_each(|(name, _)| env::remove_var(name)) };
        for (signal, action) in (1..).zip(&handlers) {
            if get_signal_action(signal).sa_sigaction != action.sa_sigaction {
                // SAFETY: this was the signal's action before.
                unsafe { libc::sigaction(signal, action, null_mut()) };
            }
        }
        result
    })
}

fn get_signal_action(signal: libc::c_int) -> libc::sigaction {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: the call changes nothing, and a zeroed action is valid.
    unsafe {
        libc::sigaction(signal, null(), action.as_mut_ptr());
        action.assume_init()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signal_handlers_are_restored() {
        let get_handler = || get_signal_action(libc::SIGURG).sa_sigaction;
        let handler = get_handler();
        run_guarded(None, [0; 16], 1, || {
            // SAFETY: no test uses this signal.
            unsafe { libc::signal(libc::SIGURG, libc::SIG_IGN) };
            assert_ne!(get_handler(), handler);
        });
        assert_eq!(get_handler(), handler);
    }
}
