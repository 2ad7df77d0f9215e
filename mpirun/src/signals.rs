//! Signal masks, dispositions and `signalfd`, which rustix leaves to libc.

use rustix::process::Signal;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

/// The names of signals 1 to 31, which x86-64, AArch64, POWER and RISC-V number alike.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
                     CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// Formats "SIGKILL", or "signal 40" for a real-time signal.
pub fn format_name(number: i32) -> String {
    let name = (1..).zip(NAMES.split(' ')).find(|&(candidate, _)| candidate == number);
    name.map_or_else(|| format!("signal {number}"), |(_, name)| format!("SIG{name}"))
}

/// A descriptor that is readable while a caught signal is pending.
pub struct SignalFd(OwnedFd);

impl SignalFd {
    /// Blocks `signals` and catches them. Children find them at their default action.
    pub fn open(signals: &[Signal]) -> io::Result<Self> {
        block(signals)?;
        // SAFETY: no handler is installed, the set is initialized, and the descriptor is new.
        unsafe {
            for signal in signals {
                libc::signal(signal.as_raw(), libc::SIG_DFL);
            }
            match libc::signalfd(-1, &make_set(signals), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor))),
            }
        }
    }

    /// `None` if no signal is pending.
    pub fn read_signal(&self) -> Option<Signal> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        // The first field is `ssi_signo`.
        Signal::from_named_raw(i32::from_ne_bytes(*info.first_chunk()?))
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn block(signals: &[Signal]) -> io::Result<()> {
    change_mask(libc::SIG_BLOCK, signals)
}

pub fn unblock(signals: &[Signal]) -> io::Result<()> {
    change_mask(libc::SIG_UNBLOCK, signals)
}

/// Allocates nothing, so it may run between fork and exec.
pub fn unblock_all() -> io::Result<()> {
    change_mask(libc::SIG_SETMASK, &[])
}

/// Sends `signal` to the calling thread.
pub fn raise(signal: Signal) {
    // SAFETY: the launcher installs no handler for a signal that it raises.
    unsafe { libc::raise(signal.as_raw()) };
}

pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal.as_raw(), std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn change_mask(operation: i32, signals: &[Signal]) -> io::Result<()> {
    // SAFETY: the set is initialized, and the old mask is not requested.
    match unsafe { libc::pthread_sigmask(operation, &make_set(signals), std::ptr::null_mut()) } {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn make_set(signals: &[Signal]) -> libc::sigset_t {
    // SAFETY: zeroes are the empty set on Linux, and each number is a valid signal.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal.as_raw()));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_the_signal_numbers() {
        let numbers = [libc::SIGHUP, libc::SIGSEGV, libc::SIGCHLD, libc::SIGSYS, 40];
        let expected = ["SIGHUP", "SIGSEGV", "SIGCHLD", "SIGSYS", "signal 40"];
        assert_eq!(numbers.map(format_name), expected);
    }
}
