//! Communicators.

pub(crate) mod context;
mod derive;
mod hints;
mod lock_free;
mod queries;
mod segments;
mod topology;
pub(crate) mod wire;

pub(crate) use derive::{check_disjoint, derive_intercomm_context};
pub use hints::{get_info, set_info};
pub use lock_free::{find_rank, find_size};
pub use queries::*;
pub(crate) use segments::{Levels, Relay, Segment, SegmentSlot};
pub use topology::{Neighbors, VirtualTopology};

use crate::attribute::{self, Attributed, Attributes, Predefined, Value};
use crate::errhandler::Errhandler;
use crate::error::ScopeKind;
use crate::error_code::ErrorCodes;
use crate::group::{Group, ProcessId};
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::opaque::OpaqueSlot;
use crate::process::define_global;
use crate::{ANY_SOURCE, Class, Error, Handle, Mpi, PROC_NULL, Result};
use context::{Context, ContextKind, ContextRegistry};
use ferry_bootstrap::remote_jobs::GlobalId;
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

pub const WORLD: Handle<Comm> = Handle::new(1);
pub const SELF: Handle<Comm> = Handle::new(2);

type PartitionedKey = (i32, i32, i32);

pub struct Comm {
    handle: Cell<Handle<Self>>,
    context: Context,
    rank: usize,
    peer_count: usize,
    group: Rc<Group>,
    /// The remote group of an intercommunicator. Otherwise `group` again.
    peers: Rc<Group>,
    is_inter: bool,
    /// Set in `MPI_Comm_disconnect`, from which a peer may return, and exit, before this process.
    pub is_disconnecting: Cell<bool>,
    collective_counts: [Cell<u32>; 2],
    /// The number of collective calls of any form that `mpirun --check` has compared.
    pub(crate) checked_call_count: Cell<u32>,
    /// The number of context ids derived from this one.
    child_count: Cell<u64>,
    /// The number of partitioned requests created, by `is_send` and by sender, receiver and tag.
    partitioned_counts: RefCell<FxHashMap<(bool, PartitionedKey), u64>>,
    topology: OnceCell<Rc<dyn VirtualTopology>>,
    /// `None` until the application sets one, here or on an ancestor: the initial one then applies.
    errhandler: RefCell<Option<Rc<Errhandler>>>,
    name: RefCell<Box<str>>,
    hints: hints::Hints,
    attributes: Attributes<Self>,
    pub(crate) bsend_buffer: OpaqueSlot,
    pub(crate) segments: segments::Segments,
}

/// State shared by all communicators of this process.
#[derive(Default)]
pub struct Communicators {
    own_name: Cell<GlobalId>,
    contexts: ContextRegistry,
    /// The number of context ids that this process has generated locally.
    unique_context_count: Cell<u64>,
}

define_global!(Communicators);

impl Communicators {
    /// The communicator of a message with `context`. One without a handle is found too, while a
    /// file, a window or an operation uses it.
    pub fn find_by_context(&self, context: u64) -> Option<Rc<Comm>> {
        self.contexts.find(context::get_comm_contexts(context), |_| true)
    }

    /// The first communicator in use that satisfies `predicate`.
    pub fn find_matching(&self, predicate: impl Fn(&Comm) -> bool) -> Option<Rc<Comm>> {
        self.contexts.find(0..=u64::MAX, predicate)
    }

    /// Whether any communicator that is in use has a member that satisfies `predicate`.
    pub fn has_member(&self, predicate: impl Fn(ProcessId) -> bool) -> bool {
        self.find_matching(|comm| comm.get_members().any(&predicate)).is_some()
    }

    /// A context id that is unique across processes and calls.
    pub fn next_unique_context(&self) -> u64 {
        let serial = self.unique_context_count.replace(self.unique_context_count.get() + 1);
        context::derive(ContextKind::Unique, (self.own_name.get(), serial))
    }
}

impl Kind for Comm {
    const NOUN: &str = "communicator";
    const NULL_NAME: &str = "MPI_COMM_NULL";
    const CLASS: Class = Class::Comm;
}

define_table!(Comm);

impl Object for Comm {
    const PREDEFINED: usize = 2;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }

    fn on_handle_change(handle: Handle<Self>, comm: Option<&Self>) {
        lock_free::set_comm(handle, comm);
    }
}

impl Attributed for Comm {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    /// Defined on every communicator, since libraries query the one passed to them.
    fn predefined_attribute(&self, mpi: &Mpi, key: Predefined) -> Option<Value> {
        Some(match key {
            Predefined::TagUb => Value::Int(i32::MAX),
            Predefined::Io => Value::Rank(ANY_SOURCE),
            Predefined::Host => Value::Rank(PROC_NULL),
            Predefined::WtimeIsGlobal => Value::Int(0),
            Predefined::Appnum => Value::Int(mpi.job.get()?.app_number as i32),
            Predefined::UniverseSize => Value::Int(mpi.job.get()?.universe_size as i32),
            Predefined::LastUsedCode => Value::Code(ErrorCodes::get_global(mpi).last_used()),
            _ => return None,
        })
    }
}

impl Comm {
    /// `group` contains this process. An intercommunicator also has a `remote` group.
    pub(crate) fn new(
        mpi: &Mpi,
        context: u64,
        group: Rc<Group>,
        remote: Option<Rc<Group>>,
    ) -> Result<Rc<Self>> {
        let is_inter = remote.is_some();
        let peers = remote.unwrap_or_else(|| group.clone());
        let comm = Rc::new(Self {
            handle: Cell::default(),
            context: Communicators::get_global(mpi).contexts.reserve(context)?,
            rank: group.own_rank().expect("a communicator's group contains this process"),
            peer_count: peers.size(),
            group,
            peers,
            is_inter,
            is_disconnecting: Cell::new(false),
            collective_counts: Default::default(),
            checked_call_count: Cell::new(0),
            child_count: Cell::new(0),
            partitioned_counts: RefCell::default(),
            topology: OnceCell::new(),
            errhandler: RefCell::default(),
            name: RefCell::default(),
            hints: hints::Hints::default(),
            attributes: Attributes::default(),
            bsend_buffer: Default::default(),
            segments: Default::default(),
        });
        Communicators::get_global(mpi).contexts.register(&comm);
        Ok(comm)
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.is_inter
    }

    /// The number of valid destination ranks: the remote size of an intercommunicator.
    #[inline(always)]
    pub fn peer_count(&self) -> usize {
        self.peer_count
    }

    /// `rank` is below [`Self::peer_count`].
    #[inline(always)]
    pub fn peer(&self, rank: usize) -> ProcessId {
        self.peers.process(rank)
    }

    /// The local group.
    #[inline(always)]
    pub fn group(&self) -> &Rc<Group> {
        &self.group
    }

    /// The group that [`Self::peer`] reads.
    #[inline(always)]
    pub fn peers(&self) -> &Rc<Group> {
        &self.peers
    }

    /// The processes of both groups.
    pub fn get_members(&self) -> impl Iterator<Item = ProcessId> {
        let remote = self.is_inter.then(|| self.peers.processes());
        self.group.processes().chain(remote.into_iter().flatten())
    }

    /// The same in all members, on both sides of an intercommunicator. Its two low bits are clear.
    #[inline(always)]
    pub fn context(&self) -> u64 {
        self.context.value
    }

    /// The sequence counter of blocking or of nonblocking collectives, equal in all members.
    #[inline(always)]
    pub fn collective_counts(&self, is_nonblocking: bool) -> &Cell<u32> {
        &self.collective_counts[usize::from(is_nonblocking)]
    }

    /// The context of the next partitioned send, or receive, with this sender, receiver and tag.
    pub fn next_partitioned_context(&self, is_send: bool, key: PartitionedKey) -> u64 {
        let mut counts = self.partitioned_counts.borrow_mut();
        let serial = counts.entry((is_send, key)).or_default();
        *serial += 1;
        context::derive(ContextKind::Partitioned, (self.context(), key, *serial))
    }

    pub fn disconnect_context(&self) -> u64 {
        context::derive(ContextKind::Disconnect, self.context())
    }

    pub fn errhandler(&self) -> Option<Rc<Errhandler>> {
        self.errhandler.borrow().clone()
    }

    pub fn set_errhandler(&self, errhandler: &Rc<Errhandler>) {
        self.errhandler.replace(Some(errhandler.clone()));
    }

    /// The error for passing this communicator as `argument`.
    #[cold]
    pub fn make_argument_error(&self, class: Class, argument: &str, rule: &str) -> Error {
        Error::argument(class, argument, self, rule)
    }

    pub fn require_intra(&self, argument: &str) -> Result<()> {
        match self.is_inter {
            false => Ok(()),
            true => Err(self.make_argument_error(
                Class::Comm,
                argument,
                "an intracommunicator is needed",
            )),
        }
    }

    pub fn require_inter(&self, argument: &str) -> Result<()> {
        match self.is_inter {
            true => Ok(()),
            false => Err(self.make_argument_error(
                Class::Comm,
                argument,
                "an intercommunicator is needed",
            )),
        }
    }
}

/// The description in error messages: the communicator's name, if it has one.
impl std::fmt::Display for Comm {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&**self.name.borrow(), self.handle.get().index()) {
            ("", 0) => write!(f, "a new or freed communicator"),
            ("", index) => write!(f, "communicator number {index}"),
            (name, _) => write!(f, "{}", name.escape_debug()),
        }
    }
}

pub fn set_process_identity(mpi: &Mpi, rank: u32, size: u32) {
    mpi.set_own_process(rank);
    Communicators::get_global(mpi).own_name.set(mpi.job().global_id_of(rank));
    crate::info::describe_job(mpi, size);
}

/// Creates `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
pub fn create_predefined(mpi: &Mpi, rank: u32, size: u32) {
    let predefine = |handle, name: &str, context, group| {
        let comm = Comm::new(mpi, context, group, None).expect("the first two contexts differ");
        comm.name.replace(name.into());
        Comm::table(mpi).predefine(handle, Some(comm));
    };
    let (world, self_context) =
        (context::derive(ContextKind::World, ()), context::derive(ContextKind::CommSelf, rank));
    predefine(WORLD, "MPI_COMM_WORLD", world, Group::consecutive(mpi, 0, size));
    predefine(SELF, "MPI_COMM_SELF", self_context, Group::consecutive(mpi, rank, 1));
}

/// Deletes the attributes of the predefined communicators, while all of MPI still works.
pub fn delete_predefined_attributes(mpi: &Mpi) -> Result<()> {
    for comm in [SELF, WORLD].into_iter().filter_map(|handle| Comm::table(mpi).find(handle)) {
        attribute::delete_all(mpi, &comm).map_err(|error| error.on_comm(&comm))?;
    }
    Ok(())
}

pub fn remove_predefined(mpi: &Mpi) {
    Comm::table(mpi).predefine(WORLD, None);
    Comm::table(mpi).predefine(SELF, None);
}

impl Error {
    pub(crate) fn on_comm(self, comm: &Rc<Comm>) -> Self {
        self.with_scope(ScopeKind::Comm, Some(comm.clone()))
    }
}
