//! A report of a fatal signal, for applications that do not handle it themselves.
//!
//! The heap may be corrupt or locked, so nothing here allocates after [`install_handlers`]. The
//! process then dies of the same signal in the same state, so its core dump is unchanged.

pub(crate) mod backtrace;
mod fault;
mod registers;
pub(crate) mod symbolizer;
pub(crate) mod text_buffer;

use crate::file::{Lock, request_lock};
use fault::Fault;
use libc::{SIG_DFL, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, c_int, c_void};
use parking_lot::Mutex;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use std::mem::zeroed;
use std::os::fd::RawFd;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use text_buffer::TextBuffer;

const SIGNALS: [c_int; 5] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT];
/// Not resident until a signal uses it.
const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// Bounds the report, which may wait for a lock that a stopped thread holds.
const REPORT_TIMEOUT_SECONDS: libc::time_t = 20;

pub struct CrashContext {
    /// For example "rank 1 on host a".
    pub process_name: String,
    /// A file that the node's ranks share, and lock so that only one prints a backtrace.
    pub node_file: RawFd,
    /// The MPI call of the current thread, if known. It must be async-signal-safe.
    pub get_current_call: fn() -> Option<&'static str>,
}

static CONTEXT: OnceLock<(CrashContext, u32)> = OnceLock::new();
static FAULT: OnceLock<Fault> = OnceLock::new();
static REPORTING_THREAD: AtomicI32 = AtomicI32::new(0);
static PROGRESS_THREAD: AtomicI32 = AtomicI32::new(0);

/// Handles each fatal signal whose action is the default. Call it at most once.
pub fn install_handlers(context: CrashContext) {
    CONTEXT.get_or_init(|| (context, std::process::id()));
    if get_action(SIGSEGV).sa_sigaction == SIG_DFL {
        install_signal_stack();
    }
    for signal in SIGNALS.into_iter().filter(|&it| get_action(it).sa_sigaction == SIG_DFL) {
        // SAFETY: zeroes are a valid `sigaction`, and the handler has the type for `SA_SIGINFO`.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            action.sa_sigaction = get_handler_address();
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
            action.sa_mask = make_signal_set(true, &SIGNALS);
            libc::sigaction(signal, &action, null_mut());
        }
    }
}

/// Lets the calling helper thread report its own faults, which an invalid application buffer can
/// cause.
pub fn register_progress_thread() {
    PROGRESS_THREAD.store(get_thread_id(), SeqCst);
    for signal in [SIGSEGV, SIGBUS].into_iter().filter(|&signal| is_installed(signal)) {
        change_mask(libc::SIG_UNBLOCK, signal);
    }
}

/// So that a stack overflow of the calling thread is reported too.
fn install_signal_stack() {
    // SAFETY: the kernel chooses the address of the stack, which is never unmapped.
    unsafe {
        let mut stack: libc::stack_t = zeroed();
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        if libc::sigaltstack(null(), &mut stack) == 0
            && stack.ss_flags == libc::SS_DISABLE
            && let Ok(start) =
                mmap_anonymous(null_mut(), SIGNAL_STACK_BYTES, protection, MapFlags::PRIVATE)
        {
            stack = libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
            libc::sigaltstack(&stack, null_mut());
        }
    }
}

/// # Safety
/// While it is installed with `SA_SIGINFO`, the arguments are those that the kernel passes.
unsafe extern "C" fn handle_signal(
    signal: c_int,
    info: *mut libc::siginfo_t,
    state: *mut libc::ucontext_t,
) {
    if !is_installed(signal) {
        // The application's handler has chained to this one. A fault recurs when that returns.
        return set_default_action(signal);
    }
    let has_info = get_action(signal).sa_flags & libc::SA_SIGINFO != 0;
    // SAFETY: the caller's contract.
    let (info, registers) =
        unsafe { has_info.then(|| (&*info, &mut (*state).uc_mcontext)).unzip() };
    let (context, pid) = CONTEXT.get().expect("it is set before the handler");
    // An application's handler of `SIGSEGV` often ends its own report with `abort`.
    let is_reported = *pid == std::process::id() && (signal != SIGABRT || is_installed(SIGSEGV));
    let fault = Fault::new(signal, info, registers.as_deref());
    if is_reported {
        match REPORTING_THREAD.compare_exchange(0, get_thread_id(), SeqCst, SeqCst) {
            Ok(_) => {
                FAULT.get_or_init(|| fault);
                start_timeout(signal);
                backtrace::capture(registers, &fault);
                print_report(context, &fault);
            }
            Err(thread) if thread == get_thread_id() => abandon_report(context),
            // The reporting thread ends the process.
            Err(_) => loop {
                rustix::event::pause();
            },
        }
    }
    set_default_action(signal);
    if has_info {
        // No other signal may end the process first.
        // SAFETY: the caller's contract. The kernel's mask is only the first word of a `sigset_t`.
        unsafe { (&raw mut (*state).uc_sigmask).cast::<u64>().write(!(1 << (signal - 1))) };
    }
    if !fault.will_recur {
        // It is delivered when the handler returns.
        change_mask(libc::SIG_BLOCK, signal);
        raise(signal);
    }
}

/// Unwinding a corrupt stack has faulted, or the report has timed out.
fn abandon_report(context: &CrashContext) {
    let Some(fault) = FAULT.get() else { return };
    start_timeout(fault.signal);
    print_report(context, fault);
    set_default_action(fault.signal);
    change_mask(libc::SIG_UNBLOCK, fault.signal);
    raise(fault.signal);
}

/// Does nothing if an earlier call was interrupted.
fn print_report(context: &CrashContext, fault: &Fault) {
    const LOCK_RANGE: std::ops::Range<usize> = 1 << 62..(1 << 62) + 1;
    static TEXT: Mutex<TextBuffer<{ 64 << 10 }>> = Mutex::new(TextBuffer::new());
    let Some(mut text) = TEXT.try_lock() else { return };
    write!(text, "ferry: {}: {fault}", context.process_name);
    if PROGRESS_THREAD.load(SeqCst) == get_thread_id() {
        write!(text, ", in the background progress of a nonblocking call");
    } else if let Some(call) = (context.get_current_call)().or_else(backtrace::find_mpi_function) {
        write!(text, ", in {call}");
    }
    text.flush_to_stderr();
    // These locks belong to a process, unlike those of the open file description that ranks share.
    let lock = |command, lock| request_lock(&context.node_file, command, &LOCK_RANGE, lock);
    if lock(libc::F_SETLK, Lock::Exclusive).is_err_and(|it| it.raw_os_error() == Some(libc::EAGAIN))
    {
        // The launcher would kill the rank that has the lock as soon as this one died.
        let _ = lock(libc::F_SETLKW, Lock::Exclusive);
    } else {
        write!(text, "ferry: backtrace of {}:", context.process_name);
        backtrace::format_frames(&mut text);
        text.flush_to_stderr();
    }
    let _ = lock(libc::F_SETLK, Lock::None);
}

/// Sends `signal` to this thread after the timeout. glibc's `timer_create` may allocate.
fn start_timeout(signal: c_int) {
    // SAFETY: zeroes are valid for both structures, and the kernel writes one timer id.
    unsafe {
        let (mut event, mut timeout): (libc::sigevent, libc::itimerspec) = zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = signal;
        event.sigev_notify_thread_id = get_thread_id();
        timeout.it_value.tv_sec = REPORT_TIMEOUT_SECONDS;
        let mut timer: c_int = 0;
        if libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0 {
            libc::syscall(libc::SYS_timer_settime, timer, 0, &timeout, null::<c_void>());
        }
    }
}

fn get_handler_address() -> libc::sighandler_t {
    (handle_signal as *const ()).addr()
}

fn get_thread_id() -> i32 {
    rustix::thread::gettid().as_raw_pid()
}

fn is_installed(signal: c_int) -> bool {
    get_action(signal).sa_sigaction == get_handler_address()
}

fn get_action(signal: c_int) -> libc::sigaction {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action
    }
}

fn set_default_action(signal: c_int) {
    // SAFETY: the default action runs no code.
    unsafe { libc::signal(signal, SIG_DFL) };
}

fn raise(signal: c_int) {
    // SAFETY: the signal's action is the default.
    unsafe { libc::raise(signal) };
}

fn change_mask(operation: c_int, signal: c_int) {
    // SAFETY: the set is initialized, and the old mask is not requested.
    unsafe { libc::pthread_sigmask(operation, &make_signal_set(false, &[signal]), null_mut()) };
}

/// With `is_inverted`, all signals but `signals`.
fn make_signal_set(is_inverted: bool, signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: zeroes are the empty set, and each call modifies only `set`.
    unsafe {
        let mut set = zeroed();
        if is_inverted {
            libc::sigfillset(&mut set);
        }
        let change = if is_inverted { libc::sigdelset } else { libc::sigaddset };
        signals.iter().for_each(|&signal| _ = change(&mut set, signal));
        set
    }
}
