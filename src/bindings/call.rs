//! One call from C: locking, the lifecycle check, and error and panic handling.

use crate::abi::Abi;
use ferry_mpi::comm::Comm;
use ferry_mpi::datatype::contents::{Caller, Width};
use ferry_mpi::error_dispatch::{self, ErrorDisposition, HandlerCall};
use ferry_mpi::hooks::{self, CallInfo, NamedArgument};
use ferry_mpi::lifecycle;
use ferry_mpi::lifecycle::Phase;
use ferry_mpi::{Class, Error, Mpi, Result, abi_conflict};
use std::any::Any;
use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

const SUCCESS: c_int = 0;
/// A result that means [`PENDING_HANDLER`] is set, so that a call's result fits in one register.
const HANDLER_IS_PENDING: c_int = c_int::MIN;

thread_local! {
    static PENDING_HANDLER: Cell<Option<HandlerCall>> = const { Cell::new(None) };
}

/// A call in progress under the ABI `A`. Its methods convert arguments.
#[derive(Clone, Copy)]
pub struct Call<A> {
    pub mpi: &'static Mpi,
    abi: PhantomData<A>,
}

/// When a function may be called.
#[derive(Clone, Copy, PartialEq)]
pub enum CallPhase {
    Anytime,
    WhileRunning,
}

/// Converts the argument with a given index for the hooks.
type ArgumentDecoder<'a, A> = &'a dyn Fn(Call<A>, usize) -> Option<NamedArgument>;

impl<A: Abi> Call<A> {
    pub fn make_caller(self, width: Width) -> Caller {
        Caller { width, bounds: A::BOUNDS }
    }

    /// Runs `body` as the function `name`. Its errors go to the handler of `comm`.
    ///
    /// # Safety
    /// Each closure that receives the `Call` must uphold the contract of [`Mpi::enter`] for its `mpi`.
    #[inline(always)]
    pub unsafe fn run_inline(
        name: &'static str,
        phase: CallPhase,
        comm: Option<A::Handle>,
        body: impl FnOnce(Self) -> Result<()>,
    ) -> c_int {
        let locked = AssertUnwindSafe(
            #[inline(always)]
            |mpi| Self::run_locked(mpi, name, phase, comm, body),
        );
        // SAFETY: the caller's contract.
        Self::finish(name, catch_unwind(|| unsafe { Mpi::enter(name, { locked }.0) }))
    }

    #[inline(always)]
    fn run_locked(
        mpi: &'static Mpi,
        name: &'static str,
        phase: CallPhase,
        comm: Option<A::Handle>,
        body: impl FnOnce(Self) -> Result<()>,
    ) -> c_int {
        if phase == CallPhase::WhileRunning && lifecycle::get_phase(mpi) != Phase::Running {
            return Self::raise_error(mpi, name, comm, make_phase_error(mpi));
        }
        match body(Self { mpi, abi: PhantomData }) {
            Ok(()) => SUCCESS,
            Err(error) => Self::raise_error(mpi, name, comm, error),
        }
    }

    /// The last step of a call, after the lock is released.
    #[inline(always)]
    fn finish(name: &'static str, result: std::thread::Result<c_int>) -> c_int {
        match result.unwrap_or_else(|panic| Self::handle_panic(name, panic)) {
            HANDLER_IS_PENDING => Self::call_handler(),
            code => code,
        }
    }

    #[cold]
    #[inline(never)]
    fn call_handler() -> c_int {
        let handler = PENDING_HANDLER.take();
        // The handler may throw or call `longjmp`, so the hooks of the innermost call run first.
        if let Some(depth) = hooks::get_call_depth().checked_sub(1) {
            Self::run_hooks("an error handler", &|mpi| hooks::run_post_call(mpi, depth, None));
        }
        let code = handler.map(HandlerCall::run);
        code.map_or(HANDLER_IS_PENDING, |code| A::VALUES.encode_code(code))
    }

    /// Runs a fast path, which is disabled while a hook is active. On `None`, the caller falls back
    /// to the general entry point.
    ///
    /// # Safety
    /// The contract of [`Self::run_inline`].
    #[inline(always)]
    pub unsafe fn try_fast_path(
        name: &'static str,
        comm: Option<A::Handle>,
        fast_path: impl FnOnce(Self) -> Option<Result<()>>,
    ) -> Option<c_int> {
        lifecycle::is_fast_path_enabled().then_some(())?;
        let locked = AssertUnwindSafe(
            #[inline(always)]
            |mpi: &'static Mpi| match fast_path(Self { mpi, abi: PhantomData })? {
                Ok(()) => Some(SUCCESS),
                Err(error) => Some(Self::raise_error(mpi, name, comm, error)),
            },
        );
        // SAFETY: the caller's contract.
        let result = catch_unwind(
            #[inline(always)]
            || unsafe { Mpi::enter(name, { locked }.0) },
        );
        Some(Self::finish(name, result.transpose()?))
    }

    /// [`Self::run_inline`], with one copy of its code for all functions.
    ///
    /// # Safety
    /// The contract of [`Self::run_inline`].
    #[inline(always)]
    pub unsafe fn run(
        name: &'static str,
        phase: CallPhase,
        comm: Option<A::Handle>,
        body: impl Fn(Self) -> Result<()>,
    ) -> c_int {
        // SAFETY: the caller's contract.
        unsafe {
            match hooks::is_any_active() {
                true => {
                    Self::run_with_arguments(name, phase, comm, &Self::decode_no_argument, &body)
                }
                false => Self::run_shared(name, phase, comm, &body),
            }
        }
    }

    /// [`Self::run_shared`], while a hook is active.
    ///
    /// # Safety
    /// The contract of [`Self::run_inline`].
    #[cold]
    #[inline(never)]
    pub unsafe fn run_with_arguments(
        name: &'static str,
        phase: CallPhase,
        comm: Option<A::Handle>,
        decoder: ArgumentDecoder<A>,
        body: &dyn Fn(Self) -> Result<()>,
    ) -> c_int {
        // SAFETY: the caller's contract.
        unsafe {
            Self::run_with_hooks(name, decoder, &|| Self::run_shared(name, phase, comm, body))
        }
    }

    /// # Safety
    /// The contract of [`Self::run_inline`].
    #[inline(never)]
    pub unsafe fn run_shared(
        name: &'static str,
        phase: CallPhase,
        comm: Option<A::Handle>,
        body: &dyn Fn(Self) -> Result<()>,
    ) -> c_int {
        let locked = |mpi| Self::run_locked(mpi, name, phase, comm, body);
        // SAFETY: the caller's contract.
        let enter = || unsafe { Mpi::enter_reentrant(name, &locked) };
        Self::finish(name, catch_unwind(AssertUnwindSafe(enter)))
    }

    /// Runs `call` between the pre-call and the post-call hooks.
    ///
    /// # Safety
    /// The contract of [`Self::run_inline`].
    #[cold]
    #[inline(never)]
    pub unsafe fn run_with_hooks(
        name: &'static str,
        decoder: ArgumentDecoder<A>,
        call: &dyn Fn() -> c_int,
    ) -> c_int {
        let depth = hooks::get_call_depth();
        let decode_with = |mpi| move |index| decoder(Self { mpi, abi: PhantomData }, index);
        Self::run_hooks(name, &|mpi| {
            hooks::run_pre_call(mpi, &CallInfo::new(name, &decode_with(mpi)))
        });
        let code = call();
        Self::run_hooks(name, &|mpi| {
            let decode_argument = decode_with(mpi);
            let call = CallInfo::new(name, &decode_argument);
            hooks::run_post_call(mpi, depth, (code == SUCCESS).then_some(&call))
        });
        code
    }

    fn run_hooks(name: &'static str, run: &dyn Fn(&'static Mpi)) {
        // SAFETY: the hooks store objects only in the library's state, and in the post-call hooks,
        // which run and are dropped with the lock held.
        let enter = || unsafe { Mpi::enter_reentrant(name, run) };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(enter)) {
            Self::handle_panic(name, panic);
        }
    }

    pub fn decode_no_argument(self, _index: usize) -> Option<NamedArgument> {
        None
    }

    #[cold]
    #[inline(never)]
    fn raise_error(mpi: &Mpi, name: &'static str, comm: Option<A::Handle>, error: Error) -> c_int {
        let comm = comm.and_then(|raw| Comm::table(mpi).find(A::decode(raw)));
        match error_dispatch::raise(mpi, name, comm, error) {
            ErrorDisposition::Return(code) => A::VALUES.encode_code(code),
            ErrorDisposition::Call(call) => {
                PENDING_HANDLER.set(Some(call));
                HANDLER_IS_PENDING
            }
        }
    }

    /// The state may be inconsistent, so no handler may return to the application.
    #[cold]
    #[inline(never)]
    fn handle_panic(name: &'static str, panic: Box<dyn Any + Send>) -> c_int {
        let end_job = |mpi: &Mpi| lifecycle::abort_after_panic(mpi, name, &*panic);
        // SAFETY: `end_job` does not return.
        abort_on_panic(&|| unsafe { Mpi::enter_reentrant(name, &end_job) })
    }
}

/// Runs a path that takes no lock. On `None`, the caller falls back to the general entry point.
#[inline(always)]
pub fn try_lock_free(path: impl FnOnce() -> Option<()>) -> Option<c_int> {
    path().map(|()| SUCCESS)
}

/// Entry points allow unwinding, so a panic outside `catch_unwind` must abort here.
#[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "C" fn abort_on_panic<R>(body: &dyn Fn() -> R) -> R {
    body()
}

#[cold]
fn make_phase_error(mpi: &Mpi) -> Error {
    let phase = match lifecycle::get_phase(mpi) {
        Phase::Uninitialized => "before MPI_Init or MPI_Session_init",
        _ if lifecycle::has_finalized_world() => "after MPI_Finalize",
        _ => "after the last MPI_Session_finalize",
    };
    Error::new(Class::Other, format_args!("called {phase}{}", abi_conflict::format_hint()))
}
