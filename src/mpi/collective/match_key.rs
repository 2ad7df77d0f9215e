//! Match keys, which separate the messages of each collective operation from all others.
//!
//! The operation's signature is encoded in the context id of its messages, so ranks that make
//! inconsistent calls never match, and a diagnostic can name both calls.

use crate::Handle;
use crate::comm::Comm;
use crate::group::ProcessId;
use crate::handle::Object;
use crate::op::{Op, Predefined};
use crate::process::define_global;
use ferry_protocol::{Envelope, INTERNAL_BITS};
use std::cell::Cell;

/// The low bits of a context id, which separate internal messages from the application's.
#[derive(Clone, Copy)]
pub enum ContextClass {
    Blocking = 1,
    /// Nonblocking and persistent calls. They have a separate sequence counter, since other MPIs
    /// let applications order them inconsistently relative to blocking calls.
    Nonblocking = 2,
    /// Communicator creation with an application-supplied tag, as in `MPI_Comm_create_group`.
    Setup = 3,
}

macro_rules! kinds {
    ($($kind:ident $name:literal,)*) => {
        /// The blocking, nonblocking and vector forms of a collective share one kind.
        #[derive(Clone, Copy)]
        pub enum Kind { $($kind,)* }

        const KIND_NAMES: &[&str] = &[$($name,)*];
    };
}

kinds! {
    Other "a call on a file, or one that creates a communicator or a window",
    Finalize "MPI_Finalize",
    Barrier "MPI_Barrier",
    Allgather "MPI_Allgather",
    Alltoall "MPI_Alltoall",
    Neighbor "a neighbourhood collective",
    Allreduce "MPI_Allreduce",
    ReduceScatter "MPI_Reduce_scatter",
    Scan "MPI_Scan",
    Exscan "MPI_Exscan",
    Bcast "MPI_Bcast",
    Gather "MPI_Gather",
    Scatter "MPI_Scatter",
    Reduce "MPI_Reduce",
    InPlaceAlltoallv "MPI_Alltoallv with MPI_IN_PLACE",
}

/// The arguments that must be equal on all ranks. From the least significant bit: 4 bits of kind, 4
/// of reduction operation (0 for none), and 22 of `root + 1` (0 for none).
#[derive(Clone, Copy)]
pub struct Signature(u32);

const USER_OP: u32 = 15;

impl From<Kind> for Signature {
    #[inline(always)]
    fn from(kind: Kind) -> Self {
        Self(kind as u32)
    }
}

impl Signature {
    /// `root` is omitted for an intercommunicator, whose two groups pass different values.
    #[inline(always)]
    pub fn from_root(kind: Kind, root: i32, comm: &Comm) -> Self {
        let root = if comm.is_inter() { 0 } else { (root as u32 + 1) & ((1 << 22) - 1) };
        Self(kind as u32 | root << 8)
    }

    #[inline(always)]
    pub fn with_op(self, op: Handle<Op>) -> Self {
        let op = if op.index() <= Op::PREDEFINED { op.index() as u32 } else { USER_OP };
        Self(self.0 | op << 4)
    }

    pub(super) fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline(always)]
    pub(super) fn to_bits(self) -> u32 {
        self.0
    }

    fn op(self) -> u32 {
        self.0 >> 4 & 15
    }

    #[inline(always)]
    pub fn is_exchange(self) -> bool {
        (Kind::Allgather as u32..=Kind::ReduceScatter as u32).contains(&(self.0 & 15))
    }

    /// Whether it is a broadcast, a gather or a scatter.
    pub fn is_rooted_transfer(self) -> bool {
        (Kind::Bcast as u32..=Kind::Scatter as u32).contains(&(self.0 & 15))
    }

    pub fn has_user_op(self) -> bool {
        self.op() == USER_OP
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let op = match self.op() {
            0 => None,
            USER_OP => Some("a user-defined operation".to_owned()),
            index => Some(Predefined::ALL[index as usize - 1].name().to_owned()),
        };
        let root = (self.0 >> 8).checked_sub(1).map(|root| format!("root {root}"));
        let details: Vec<_> = op.into_iter().chain(root).collect();
        f.write_str(KIND_NAMES.get(self.0 as usize & 15).unwrap_or(&"a collective"))?;
        if details.is_empty() { Ok(()) } else { write!(f, " with {}", details.join(" and ")) }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct CollectiveMatchKey {
    context: u64,
    tag: i32,
}

impl CollectiveMatchKey {
    #[inline(always)]
    pub fn new(context: u64, class: ContextClass, tag: i32) -> Self {
        Self { context: context | class as u64, tag: tag & i32::MAX }
    }

    #[inline(always)]
    pub fn next(comm: &Comm, class: ContextClass) -> Self {
        let count = comm.collective_counts(matches!(class, ContextClass::Nonblocking));
        Self::new(comm.context(), class, count.replace(count.get().wrapping_add(1)) as i32)
    }

    #[inline(always)]
    pub fn with_signature(self, signature: Signature) -> Self {
        Self { context: self.context ^ u64::from(signature.0) << 2, ..self }
    }

    /// For the messages in which `mpirun --check` compares the next collective call on `comm`.
    pub fn next_for_check(comm: &Comm) -> Self {
        let count = comm.checked_call_count.replace(comm.checked_call_count.get().wrapping_add(1));
        // No call has this kind, so a report says "a collective".
        Self::new(comm.context(), ContextClass::Setup, count as i32).with_signature(Signature(15))
    }

    /// `source` is a process id, not a rank, since both groups of an intercommunicator use one key.
    #[inline(always)]
    pub fn envelope(self, source: ProcessId) -> Envelope {
        Envelope { context: self.context, source: source as i32, tag: self.tag }
    }

    /// `None` for the application's point-to-point messages.
    pub fn from_envelope(Envelope { context, tag, .. }: Envelope) -> Option<Self> {
        (context & INTERNAL_BITS != 0).then_some(Self { context, tag })
    }

    pub fn is_setup(self) -> bool {
        self.context & INTERNAL_BITS == ContextClass::Setup as u64
    }

    /// Equal for calls that should match, regardless of their signatures.
    pub fn sequence_id(self) -> (u64, i32) {
        (self.context >> 32 << 2 | self.context & INTERNAL_BITS, self.tag)
    }

    #[inline(always)]
    pub fn signature(self, comm: &Comm) -> Signature {
        Signature(((self.context ^ comm.context()) >> 2) as u32)
    }

    pub fn name(self, comm: Option<&Comm>) -> String {
        comm.map_or("a collective".to_owned(), |comm| self.signature(comm).to_string())
    }
}

/// The match keys of this process's most recent collectives, indexed by sequence id.
pub struct RecentMatchKeys([[Cell<CollectiveMatchKey>; 32]; 4]);

define_global!(
    RecentMatchKeys = RecentMatchKeys(
        [const { [const { Cell::new(CollectiveMatchKey { context: 0, tag: 0 }) }; _] }; _]
    )
);

impl RecentMatchKeys {
    #[inline(always)]
    fn get_entry(&self, (context_id, tag): (u64, i32)) -> &Cell<CollectiveMatchKey> {
        &self.0[(context_id ^ context_id >> 2) as usize % 4][tag as usize % 32]
    }

    #[inline(always)]
    pub fn record(&self, match_key: CollectiveMatchKey) {
        self.get_entry(match_key.sequence_id()).set(match_key);
    }

    pub fn find_by_sequence_id(&self, sequence_id: (u64, i32)) -> Option<CollectiveMatchKey> {
        Some(self.get_entry(sequence_id).get())
            .filter(|match_key| match_key.sequence_id() == sequence_id)
    }
}
