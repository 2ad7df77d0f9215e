//! Windows and one-sided communication.
//!
//! If every rank can map a window's memory, it is accessed by loads and stores. Otherwise the
//! origin (`client`) sends RMA requests (`message`) to a task at the target (`server`), except
//! that short operations within a node go through a `queue`, and that registered segments are
//! accessed by `rdma`. `update` executes the CPU's atomics. Start with `put_get.rs`.

mod accumulate;
mod active;
mod atomicity;
mod attached;
mod client;
mod control;
mod create;
mod epoch;
mod hints;
mod inspect;
mod layout_cache;
mod message;
mod method_counts;
mod passive;
mod put_get;
mod queries;
mod queue;
mod rdma;
mod registration;
mod remote_lock;
mod server;
mod signals;
mod single_copy;
mod spinlock;
mod storage;
mod target;
mod update;
mod waiting;

pub use crate::attribute::{Flavor, Model};
pub use accumulate::{
    accumulate, compare_and_swap, fetch_and_op, get_accumulate, try_accumulate_fast,
    try_compare_and_swap_fast, try_fetch_and_op_fast,
};
pub use accumulate::{raccumulate, rget_accumulate};
pub use active::{complete, fence, post, start, test, wait};
pub use attached::{attach, detach};
pub use create::{allocate, allocate_shared, create, create_dynamic, free};
pub use epoch::{Assertion, Assertions};
pub use ferry_protocol::LockType;
pub use hints::{get_info, set_info};
pub(crate) use method_counts::MethodCounts;
pub use passive::{
    Flush, flush, flush_all, lock, lock_all, sync, try_flush_fast, unlock, unlock_all,
};
pub use put_get::{get, put, rget, rput, try_get_fast, try_put_fast};
pub use queries::{get_errhandler, get_group, get_name, set_errhandler, set_name, shared_query};
pub use target::{Target, TargetLocation};
pub use waiting::{find_name_by_comm, remove_server_receives};

use crate::attribute::{Attributed, Attributes, Predefined, Value};
use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::error::ScopeKind;
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, Result};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

pub struct Window {
    handle: Cell<Handle<Self>>,
    /// Indexed by rank.
    segments: Box<[Segment]>,
    epochs: epoch::Epochs,
    copier: ferry_memory::SequentialCopier,
    /// `Some` if all ranks share a node's memory.
    shared_locks: Option<control::SharedLocks>,
    /// `None` if every segment is mapped in this process.
    client: Option<client::Client>,
    /// A copy of the application's communicator, for the window's own messages.
    comm: Rc<Comm>,
    flavor: Flavor,
    /// The application reads these through pointers.
    size: isize,
    disp_unit: i32,
    attached: attached::AttachedRegions,
    _storage: storage::Storage,
    hints: hints::Hints,
    /// `None` until the application sets one: errors are then fatal.
    pub(super) errhandler: RefCell<Option<Rc<Errhandler>>>,
    name: RefCell<Box<str>>,
    attributes: Attributes<Self>,
}

/// One rank's memory in a window.
struct Segment {
    /// An address in this process if `is_mapped`, or else in the owning rank's.
    base: *mut u8,
    size: usize,
    disp_unit: usize,
    is_mapped: bool,
    /// The base-2 logarithm of the size of its stripes: see [`atomicity`].
    stripe_shift: u8,
    lock_state: Cell<epoch::LockState>,
    signal_counts: signals::SignalCounts,
}

impl Kind for Window {
    const NOUN: &str = "window";
    const NULL_NAME: &str = "MPI_WIN_NULL";
    const CLASS: Class = Class::Win;
}

define_table!(Window);

impl Object for Window {
    const PREDEFINED: usize = 0;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Attributed for Window {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    fn predefined_attribute(&self, _: &Mpi, key: Predefined) -> Option<Value> {
        Some(match key {
            Predefined::WinBase => Value::Pointer(self.local_segment().base as usize),
            Predefined::WinSize => Value::Pointer(&raw const self.size as usize),
            Predefined::WinDispUnit => Value::Pointer(&raw const self.disp_unit as usize),
            Predefined::WinCreateFlavor => Value::Flavor(self.flavor),
            Predefined::WinModel => Value::Model(Model::Unified),
            _ => return None,
        })
    }
}

impl Window {
    fn local_segment(&self) -> &Segment {
        &self.segments[self.comm.rank()]
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn validate_rank(&self, rank: i32, argument: &str) -> Result<Option<usize>> {
        match rank {
            _ if (rank as usize) < self.segments.len() => Ok(Some(rank as usize)),
            crate::PROC_NULL => Ok(None),
            _ => Err(self.make_rank_error(rank, argument)),
        }
    }

    #[cold]
    fn make_rank_error(&self, rank: i32, argument: &str) -> Error {
        let rule = format_args!("{self} has the ranks 0 to {}", self.segments.len() - 1);
        Error::argument(Class::Rank, argument, rank, rule)
    }

    /// The error for a call that the window's epoch state does not allow.
    #[cold]
    fn make_sync_error(&self, rule: impl fmt::Display) -> Error {
        Error::argument(Class::RmaSync, "win", self, rule)
    }
}

/// Identifies the window in error messages, by its name if it has one.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &**self.name.borrow() {
            "" => write!(f, "window number {}", self.handle.get().index()),
            name => write!(f, "{}", name.escape_debug()),
        }
    }
}

impl Error {
    pub fn on_window(self, window: Option<Rc<Window>>) -> Self {
        let Some(window) = window else { return self };
        self.with_scope(ScopeKind::Window, Some(window))
    }
}
