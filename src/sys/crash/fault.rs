//! The description of a fatal signal.

use super::registers;
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, c_int};
use std::fmt;

/// A faulting address this close to the stack pointer indicates a stack overflow.
const MAX_STACK_DISTANCE: usize = 4096;

#[derive(Clone, Copy)]
pub struct Fault {
    pub signal: c_int,
    code: c_int,
    pub address: Option<usize>,
    /// Another process that sent the signal.
    sender_pid: Option<i32>,
    is_stack_overflow: bool,
    /// The interrupted instruction raises the signal again when the handler returns.
    pub will_recur: bool,
}

impl Fault {
    pub fn new(
        signal: c_int,
        info: Option<&libc::siginfo_t>,
        registers: Option<&libc::mcontext_t>,
    ) -> Self {
        let code = info.map_or(0, |info| info.si_code);
        let has_address = code > 0 && code != libc::SI_KERNEL;
        // SAFETY: the kernel sets the address of a fault, and the sender of `kill`.
        let (address, sender_pid) = unsafe {
            (
                info.filter(|_| has_address).map(|info| info.si_addr().addr()),
                info.filter(|_| code == libc::SI_USER).map(|info| info.si_pid()),
            )
        };
        let is_near_stack_pointer = |(address, registers): (usize, _)| {
            address.abs_diff(registers::get_stack_pointer(registers)) <= MAX_STACK_DISTANCE
        };
        Self {
            signal,
            code,
            address,
            sender_pid: sender_pid.filter(|&pid| pid as u32 != std::process::id()),
            is_stack_overflow: signal == SIGSEGV
                && address.zip(registers).is_some_and(is_near_stack_pointer),
            will_recur: code > 0 && (signal, code) != (SIGBUS, libc::BUS_MCEERR_AO),
        }
    }

    /// The codes are those of `sigaction(2)`.
    fn describe_cause(&self) -> Option<&'static str> {
        Some(match (self.signal, self.code) {
            _ if self.is_stack_overflow => "probably a stack overflow: see ulimit -s",
            (SIGSEGV, 1) => "address not mapped",
            (SIGSEGV, 2) => "access not permitted",
            (SIGSEGV, libc::SI_KERNEL) => "invalid or misaligned address",
            (SIGBUS, 1) => "misaligned address",
            (SIGBUS, 2) => "mapped file too short, or its file system full",
            (SIGFPE, 1) => "integer division by zero",
            (SIGFPE, 3) => "floating-point division by zero",
            (SIGFPE, 4) => "floating-point overflow",
            (SIGFPE, 5) => "floating-point underflow",
            (SIGFPE, 7) => "invalid floating-point operation",
            (SIGILL, 1..) => "illegal instruction",
            _ => return None,
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self.signal {
            SIGSEGV => "SIGSEGV",
            SIGBUS => "SIGBUS",
            SIGFPE => "SIGFPE",
            SIGILL => "SIGILL",
            _ => "SIGABRT",
        })?;
        self.address.iter().try_for_each(|it| write!(formatter, " at address {it:#x}"))?;
        self.sender_pid.iter().try_for_each(|pid| write!(formatter, " from process {pid}"))?;
        self.describe_cause().iter().try_for_each(|cause| write!(formatter, " ({cause})"))
    }
}
