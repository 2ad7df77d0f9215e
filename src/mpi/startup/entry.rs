//! Entering the library. The first call creates the predefined objects and connects the layers.

use crate::progress::{self, Hooks};
use crate::{Mpi, attribute, datatype, errhandler, group, info, op, request, stall};

impl Mpi {
    /// Runs one MPI call.
    ///
    /// # Safety
    /// The reference is `'static` only so that the state can store tasks that use the state. It,
    /// and every reference and `Rc` that comes from it, must not outlive `call` anywhere else: not
    /// in the result, a captured variable or a thread-local variable.
    #[inline(always)]
    pub unsafe fn enter<R>(name: &'static str, call: impl FnOnce(&'static Mpi) -> R) -> R {
        // SAFETY: the caller's contract.
        unsafe { Self::enter_with(set_up_process, name, call) }
    }

    /// [`Self::enter`], which does not wait for a lock that would never be released: in a signal
    /// handler that has interrupted a call, and in a child that was forked during one.
    ///
    /// # Safety
    /// The contract of [`Self::enter`]. In those two cases the state may be in the middle of an
    /// update, so `call` must use no object that the interrupted call uses.
    pub unsafe fn enter_reentrant<R>(name: &'static str, call: &dyn Fn(&'static Mpi) -> R) -> R {
        // SAFETY: the caller's contract.
        unsafe { Self::enter_reentrant_with(set_up_process, name, call) }
    }

    /// Runs `test` with the lock held. A simulated process never releases it.
    #[cfg(test)]
    pub(crate) fn run_test<R>(test: impl FnOnce(&'static Mpi) -> R) -> R {
        // SAFETY: a test keeps nothing of the state after it has returned.
        unsafe { Self::enter("test", test) }
    }
}

#[cold]
fn set_up_process(mpi: &Mpi) {
    datatype::register_predefined(mpi);
    attribute::predefine(mpi);
    errhandler::predefine(mpi);
    group::predefine(mpi);
    info::predefine(mpi);
    op::predefine(mpi);
    let hooks = Hooks {
        resume_tasks: request::resume,
        monitor_wait: stall::monitor_wait,
        monitor_polls: stall::monitor_polls,
    };
    progress::install_hooks(mpi, hooks);
}
