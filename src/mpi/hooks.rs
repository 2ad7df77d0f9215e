//! Functions that run before and after each call of the application.
//!
//! While a hook is active, the fast paths are disabled and every entry point that takes the lock
//! runs it. Otherwise an entry point's only overhead is the test in [`is_any_active`].

use crate::arguments::{Address, Array, BufferArguments, VectorBufferArguments};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::group::Group;
use crate::op::Op;
use crate::request::{Message, Request};
use crate::window::{Assertions, LockType, Window};
use crate::{Handle, Mpi};
use parking_lot::RwLock;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A client of this module, identified by its address. It runs with the lock held.
pub(crate) struct Hook {
    /// Runs before a call's arguments are checked. It may wait.
    pub pre_call: fn(&'static Mpi, &CallInfo) -> PostCallHook,
}

/// Runs once when the call ends, and before the application's error handler. It receives the call
/// if that has succeeded.
pub(crate) type PostCallHook = Box<dyn FnOnce(&'static Mpi, Option<&CallInfo>)>;

/// An argument in the core's representation. It has not been validated, and what it points to is
/// valid only until the call's post-call hook returns.
#[derive(Clone, Copy)]
pub enum Argument {
    Address(Address),
    /// `None` if it is invalid, as for the lock type.
    Assertions(Option<Assertions>),
    Buffer(BufferArguments),
    Comm(Handle<Comm>),
    Counts(Array<i64>),
    Datatype(Handle<Datatype>),
    Group(Handle<Group>),
    /// A count, a size, a displacement or a flag.
    Integer(i64),
    LockType(Option<LockType>),
    Message(Handle<Message>),
    Op(Handle<Op>),
    Rank(i32),
    /// A request that is passed by value.
    Request(Handle<Request>),
    Requests(RequestArray),
    Tag(i32),
    /// The target of a one-sided call: its rank and displacement, and its count and datatype if the
    /// call has them.
    Target(i32, isize, Option<(i64, Handle<Datatype>)>),
    VectorBuffer(VectorBufferArguments),
    Window(Handle<Window>),
}

/// The application's array of requests, or its one request variable.
#[derive(Clone, Copy)]
pub struct RequestArray {
    start: *mut u8,
    count: usize,
    access: RequestAccessor,
}

/// Returns the element with an index, after writing the handle to it if there is one.
pub type RequestAccessor = unsafe fn(*mut u8, usize, Option<Handle<Request>>) -> Handle<Request>;

impl RequestArray {
    /// # Safety
    /// `access` is valid during the call for `start` and each index below `count`.
    pub unsafe fn new(start: *mut u8, count: usize, access: RequestAccessor) -> Self {
        Self { start, count, access }
    }

    pub(crate) fn get(self, index: usize) -> Option<Handle<Request>> {
        // SAFETY: the caller of `new` guarantees that these indices are valid.
        (index < self.count).then(|| unsafe { (self.access)(self.start, index, None) })
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Handle<Request>> {
        (0..).map_while(move |index| self.get(index))
    }

    /// Only for an output.
    pub(crate) fn set_first(self, request: Handle<Request>) {
        assert!(self.count > 0);
        // SAFETY: the caller of `new` guarantees that this index is valid.
        unsafe { (self.access)(self.start, 0, Some(request)) };
    }
}

/// The index of a call's first output. Its inputs start at 0.
pub const FIRST_OUTPUT_INDEX: usize = 32;

/// A parameter's name, and its argument unless that is a null pointer.
pub type NamedArgument = (&'static str, Option<Argument>);

type ArgumentDecoder<'a> = &'a dyn Fn(usize) -> Option<NamedArgument>;

/// A call, as a hook receives it.
pub struct CallInfo<'a> {
    pub name: &'static str,
    decoder: ArgumentDecoder<'a>,
}

impl<'a> CallInfo<'a> {
    /// `decoder` converts the argument with a given index, and returns `None` after the last input
    /// and after the last output.
    pub fn new(name: &'static str, decoder: ArgumentDecoder<'a>) -> Self {
        Self { name, decoder }
    }

    /// The inputs with their parameters' names, in order. Each is converted on demand, so one that
    /// the call modifies has its current value.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = (&'static str, Argument)> {
        self.iter_from(0)
    }

    /// Only for a post-call hook.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = (&'static str, Argument)> {
        self.iter_from(FIRST_OUTPUT_INDEX)
    }

    fn iter_from(&self, first_index: usize) -> impl Iterator<Item = (&'static str, Argument)> {
        (first_index..).map_while(self.decoder).filter_map(|(name, value)| Some((name, value?)))
    }
}

/// Outside the lock, so that an entry point can read it before it does anything else.
static IS_ANY_ACTIVE: AtomicBool = AtomicBool::new(false);
static ACTIVE_HOOKS: RwLock<Vec<&'static Hook>> = RwLock::new(Vec::new());

type CallStack = SmallVec<SmallVec<PostCallHook, 1>, 4>;

thread_local! {
    /// The post-call hooks of this thread's calls in progress, which nest under callbacks. It has
    /// no destructor, since an application may call MPI from `atexit`.
    static CALL_STACK: RefCell<ManuallyDrop<CallStack>> =
        const { RefCell::new(ManuallyDrop::new(SmallVec::new())) };
}

#[inline(always)]
pub fn is_any_active() -> bool {
    IS_ANY_ACTIVE.load(Relaxed)
}

/// Activate a hook before the phase becomes `Running`, which is when the fast paths are enabled.
pub(crate) fn set_active(hook: &'static Hook, is_active: bool) {
    let mut hooks = ACTIVE_HOOKS.write();
    hooks.retain(|&other| !std::ptr::eq(other, hook));
    hooks.extend(is_active.then_some(hook));
    IS_ANY_ACTIVE.store(!hooks.is_empty(), Relaxed);
}

/// The number of this thread's calls whose post-call hooks have not run.
pub fn get_call_depth() -> usize {
    CALL_STACK.with_borrow(|stack| stack.len())
}

pub fn run_pre_call(mpi: &'static Mpi, call: &CallInfo) {
    // A hook may wait, while another thread activates one.
    let hooks: SmallVec<_, 2> = ACTIVE_HOOKS.read().iter().copied().collect();
    let post_call_hooks = hooks.iter().map(|hook| (hook.pre_call)(mpi, call)).collect();
    CALL_STACK.with_borrow_mut(|stack| stack.push(post_call_hooks));
}

/// Runs post-call hooks, the innermost first, until the call depth is `depth`. `successful_call` is
/// the outermost of those calls.
pub fn run_post_call(mpi: &'static Mpi, depth: usize, successful_call: Option<&CallInfo>) {
    while get_call_depth() > depth {
        let hooks = CALL_STACK.with_borrow_mut(|stack| stack.pop());
        let call = successful_call.filter(|_| get_call_depth() == depth);
        hooks.into_iter().flatten().rev().for_each(|hook| hook(mpi, call));
    }
}
