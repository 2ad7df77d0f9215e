//! The global MPI state of this process, and its lock.

use ferry_sys::biased_lock::BiasedLock;
use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

pub type Engine = ferry_protocol::Engine<ferry_transport::Network>;

/// The state that all layers share. A reference to it shows that this thread holds the lock, and
/// gives access to each subsystem's own state, which is in a [`Locked`].
///
/// Parts are in cells, so that a callback of the application's can call MPI again. No borrow of a
/// cell may last across [`Mpi::with_lock_released`], which waiting also uses.
pub struct Mpi {
    pub allocations: ferry_memory::Allocations,
    pub job: OnceCell<ferry_bootstrap::job::Job>,
    own_process: Cell<u32>,
    /// The name of the call that holds the lock.
    call: Cell<&'static str>,
    pub(crate) engine: OnceCell<RefCell<Engine>>,
}

/// A static that is only accessed with the lock held.
pub(crate) struct Locked<T>(T);

// SAFETY: `get` needs an `&Mpi`, which exists only on the thread that holds the lock.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get<'a>(&'static self, _: &'a Mpi) -> &'a T {
        &self.0
    }
}

/// Defines `get_global`, which returns the process's instance of a subsystem's state. Without a
/// constant initializer, each access checks whether the default value has been created.
macro_rules! define_global {
    ($state:ty) => {
        $crate::process::define_global!(
            $state: std::cell::LazyCell<$state> = std::cell::LazyCell::new(<$state>::default)
        );
    };
    ($state:ty = $initial:expr) => {
        $crate::process::define_global!($state: $state = $initial);
    };
    ($state:ty: $storage:ty = $initial:expr) => {
        impl $state {
            #[inline(always)]
            pub fn get_global(mpi: &$crate::Mpi) -> &Self {
                use $crate::process::Locked;
                static STATE: Locked<$storage> = Locked::new($initial);
                STATE.get(mpi)
            }
        }
    };
}
pub(crate) use define_global;

struct Global {
    lock: BiasedLock,
    mpi: OnceCell<Mpi>,
}

// SAFETY: `mpi`, and every `Rc` that comes from it, is only touched with `lock` held.
unsafe impl Sync for Global {}

static GLOBAL: Global = Global { lock: BiasedLock::new(), mpi: OnceCell::new() };

static WAS_CALLED: AtomicBool = AtomicBool::new(false);

/// The process that created the state.
static OWNER_PID: AtomicU32 = AtomicU32::new(0);

struct LockGuard;

impl Drop for LockGuard {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: a `LockGuard` is only created right after locking.
        unsafe { GLOBAL.lock.unlock() }
    }
}

impl Mpi {
    /// [`Self::enter`], which runs `set_up` first if this is the first call.
    ///
    /// # Safety
    /// The contract of [`Self::enter`].
    #[inline(always)]
    pub(crate) unsafe fn enter_with<R>(
        set_up: impl FnOnce(&Mpi),
        name: &'static str,
        call: impl FnOnce(&'static Mpi) -> R,
    ) -> R {
        WAS_CALLED.store(true, Relaxed);
        Self::lock_and_run(
            set_up,
            #[inline(always)]
            |mpi| {
                mpi.call.set(name);
                call(mpi)
            },
        )
    }

    /// [`Self::enter_reentrant`], with `set_up` as for [`Self::enter_with`].
    ///
    /// # Safety
    /// The contract of [`Self::enter_reentrant`].
    pub(crate) unsafe fn enter_reentrant_with<R>(
        set_up: impl FnOnce(&Mpi),
        name: &'static str,
        call: &dyn Fn(&'static Mpi) -> R,
    ) -> R {
        let is_forked = || ![0, std::process::id()].contains(&OWNER_PID.load(Relaxed));
        if GLOBAL.lock.is_held()
            && (GLOBAL.lock.is_held_by_current_thread() || is_forked())
            && let Some(mpi) = GLOBAL.mpi.get()
        {
            return call(mpi);
        }
        // SAFETY: the caller's contract.
        unsafe { Self::enter_with(set_up, name, call) }
    }

    /// [`Self::enter`] for the library's own threads, whose work is not an application call.
    ///
    /// The bounds keep references and `Rc`s out of the result and the captured variables. They do
    /// not cover thread-local variables, so this is private to a crate that stores no object in one.
    pub(crate) fn with_lock<R: Send>(operation: impl FnOnce(&Mpi) -> R + Send) -> R {
        fn reject_set_up(_: &Mpi) {
            unreachable!("a call precedes each use of with_lock")
        }
        Self::lock_and_run(reject_set_up, operation)
    }

    #[inline(always)]
    fn lock_and_run<R>(set_up: impl FnOnce(&Mpi), operation: impl FnOnce(&'static Mpi) -> R) -> R {
        GLOBAL.lock.lock();
        let _guard = LockGuard;
        operation(GLOBAL.mpi.get().unwrap_or_else(|| Self::create_global(set_up)))
    }

    /// Not in [`Self::lock_and_run`], whose closures are compiled again for each entry point.
    #[cold]
    #[inline(never)]
    fn create_global(set_up: impl FnOnce(&Mpi)) -> &'static Self {
        GLOBAL.mpi.get_or_init(|| {
            OWNER_PID.store(std::process::id(), Relaxed);
            let mpi = Self::new();
            set_up(&mpi);
            mpi
        })
    }

    /// Whether the application has made a call since the last call of this function.
    pub fn take_was_called() -> bool {
        WAS_CALLED.swap(false, Relaxed)
    }

    /// The call in which this thread holds the lock. A signal handler may use it.
    pub(crate) fn get_current_call() -> Option<&'static str> {
        GLOBAL.lock.is_held_by_current_thread().then(|| GLOBAL.mpi.get().map(Self::call))?
    }

    /// Whether some thread is inside a call, read without synchronization.
    pub fn is_locked() -> bool {
        GLOBAL.lock.is_held()
    }

    /// Only for calls that need MPI to have started.
    pub fn job(&self) -> &ferry_bootstrap::job::Job {
        self.job.get().expect("MPI has started")
    }

    /// This process's rank in its job, or 0 before MPI has started.
    #[inline(always)]
    pub(crate) fn own_process(&self) -> u32 {
        self.own_process.get()
    }

    pub(crate) fn set_own_process(&self, rank: u32) {
        self.own_process.set(rank);
    }

    /// Only for calls that hold a communicator, a request or a message, which shows that MPI runs.
    #[inline(always)]
    pub fn engine(&self) -> RefMut<'_, Engine> {
        self.engine.get().expect("MPI_Init has created the engine").borrow_mut()
    }

    /// Wakes sleeping threads after a state change that no packet caused.
    #[inline(always)]
    pub fn wake_threads(&self) {
        self.engine().transport.doorbell().ring();
    }

    pub fn call(&self) -> &'static str {
        self.call.get()
    }

    /// Whether another thread is waiting to make a call.
    pub fn has_lock_waiters(&self) -> bool {
        GLOBAL.lock.has_waiters()
    }

    /// Runs the application's code, a system call or a sleep with the lock released. `Send` keeps
    /// `operation` from capturing the state, or any cell or `Rc` of it.
    pub fn with_lock_released<R>(&self, operation: impl FnOnce() -> R + Send) -> R {
        struct Relock<'a>(&'a Mpi, &'static str);
        impl Drop for Relock<'_> {
            fn drop(&mut self) {
                GLOBAL.lock.lock();
                self.0.call.set(self.1);
            }
        }
        if !self.is_global() {
            return operation();
        }
        let _relock = Relock(self, self.call());
        drop(LockGuard);
        operation()
    }

    /// False for a simulated process, which has no lock.
    fn is_global(&self) -> bool {
        let offset = std::ptr::from_ref(self).addr().wrapping_sub((&raw const GLOBAL).addr());
        offset < size_of::<Global>()
    }

    /// Yields the lock to other threads, if any is waiting.
    #[inline(always)]
    pub fn yield_lock(&self) {
        if GLOBAL.lock.has_waiters() && self.is_global() {
            let call = self.call();
            // SAFETY: a reference to the global state shows that the lock is held.
            unsafe { GLOBAL.lock.yield_lock() };
            self.call.set(call);
        }
    }

    fn new() -> Self {
        Self {
            allocations: Default::default(),
            job: OnceCell::new(),
            own_process: Cell::new(0),
            call: Cell::new(""),
            engine: OnceCell::new(),
        }
    }

    /// A simulated rank, with a job and an engine of its own. It shares every [`Locked`] with
    /// `self`, so it must be used only inside [`Self::run_test`].
    #[cfg(test)]
    pub(crate) fn create_simulated(&self) -> Self {
        Self::new()
    }
}
