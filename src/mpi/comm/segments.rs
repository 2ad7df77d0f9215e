//! A communicator's segments of shared memory, which it attaches once it has shown use.

use crate::group::{Group, ProcessId};
use crate::process::define_global;
use crate::{Mpi, node_memory};
use ferry_memory::Scratch;
use ferry_sys::fatal;
use ferry_transport::TransportError;
use ferry_transport::segment::{Directory, Lease};
use std::cell::{Cell, OnceCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A refused group asks again after this many collectives, since others may have been freed.
const RETRY_USE_COUNT: u64 = 1024;
/// A step has a cell for each member, which must not become too small.
const MAX_MEMBER_COUNT: usize = 768;

/// Set if the members of a segment that has been freed had made different calls.
static HAS_FREED_MISMATCH: AtomicBool = AtomicBool::new(false);

pub struct Segment {
    pub channel: Lease,
    pub processes: Box<[ProcessId]>,
    /// Operations take tickets, and use the channel in that order.
    pub next_ticket: Cell<u64>,
    pub current_ticket: Cell<u64>,
    /// The slowest member's last step, when this one last gave up waiting for it.
    pub stalled_step: Cell<Option<u64>>,
    /// Whether the last publisher that this member waited for had given up in that way.
    pub expects_messages: Cell<bool>,
    /// The partial results of reductions.
    pub temporaries: OnceCell<Scratch>,
    /// All ranks, in the order in which a short reduction combines their operands.
    pub operand_order: OnceCell<Box<[u16]>>,
    pub levels: OnceCell<Levels>,
}

/// One member's view of the subtrees of the canonical reduction tree that form the lower level of a
/// short collective. The first rank of each is its leader.
pub struct Levels {
    pub subtrees: Box<[Range<usize>]>,
    pub own_index: usize,
    /// The ranks of this member's subtree, and the indices of all subtrees, in operand order.
    pub member_order: Box<[u16]>,
    pub subtree_order: Box<[u16]>,
    /// In each subtree, the member that forwards its blocks for this one.
    pub relays: Box<[Relay]>,
    /// The ranks for which this member forwards its subtree's blocks.
    pub own_destinations: Range<usize>,
}

#[derive(Clone)]
pub struct Relay {
    pub rank: usize,
    pub destinations: Range<usize>,
}

impl Segment {
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.next_ticket.get() == self.current_ticket.get()
    }

    pub fn has_freed_mismatch() -> bool {
        HAS_FREED_MISMATCH.load(Relaxed)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        HAS_FREED_MISMATCH.fetch_or(self.channel.find_mismatch().is_some(), Relaxed);
    }
}

/// The segment for one ordered sequence of collectives in one group.
#[derive(Default)]
pub struct SegmentSlot {
    use_count: Cell<u64>,
    segment: OnceCell<Rc<Segment>>,
    /// For a group on several nodes: the slots of its members on this node, and of the part of
    /// those that a reduction combines first.
    pub subgroups: OnceCell<Box<[SegmentSlot; 2]>>,
}

#[derive(Default)]
pub struct Segments {
    pub blocking: SegmentSlot,
    pub nonblocking: SegmentSlot,
}

#[derive(Default)]
struct NodeDirectory(OnceCell<Option<&'static Directory>>);

define_global!(NodeDirectory);

impl SegmentSlot {
    #[inline(always)]
    pub fn get(&self) -> Option<&Rc<Segment>> {
        self.segment.get()
    }

    /// Counts a collective, and attaches in number `min_use_count`. All members of `group` are on
    /// this node, and pass the same arguments. `name` is unique among that group's slots.
    pub fn record_use(&self, mpi: &Mpi, group: &Group, name: impl Hash, min_use_count: u64) {
        let use_count = self.use_count.get() + 1;
        self.use_count.set(use_count);
        if use_count % RETRY_USE_COUNT != min_use_count || group.size() > MAX_MEMBER_COUNT {
            return;
        }
        let identity = (name, group.process(0), group.size(), use_count);
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity);
        if let Some(segment) = attach_segment(mpi, group, key).unwrap_or_else(|it| fatal(it)) {
            self.segment.get_or_init(|| Rc::new(segment));
        }
    }
}

#[cold]
fn attach_segment(mpi: &Mpi, group: &Group, key: u64) -> Result<Option<Segment>, TransportError> {
    let file = node_memory::file(mpi).unwrap_or_else(|error| {
        fatal(format_args!("cannot open shared memory ({error}): raise `ulimit -n`"))
    });
    let (network, directory) = (&mpi.engine().transport, &NodeDirectory::get_global(mpi).0);
    let directory = match directory.get() {
        Some(&directory) => directory,
        None => Directory::open(network, file).map(|it| *directory.get_or_init(|| it))?,
    };
    let Some(directory) = directory else { return Ok(None) };
    let (job, processes) = (mpi.job(), group.processes().collect::<Box<[_]>>());
    let rank_count = job.layout().ranks_on(job.layout().node_of(job.rank)).count();
    let own_member = group.own_rank().expect("the group contains this process");
    let lease = directory.attach((network, file), key, &processes, own_member, rank_count)?;
    Ok(lease.map(|channel| Segment {
        channel,
        processes,
        next_ticket: Cell::new(0),
        current_ticket: Cell::new(0),
        stalled_step: Cell::new(None),
        expects_messages: Cell::new(false),
        temporaries: OnceCell::new(),
        operand_order: OnceCell::new(),
        levels: OnceCell::new(),
    }))
}
