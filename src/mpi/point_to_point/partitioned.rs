//! Partitioned communication: a persistent message whose partitions are sent as they become ready.
//!
//! Both sides number their `_init` calls for each peer and tag, so a matching pair derives the same
//! private context without communication. On it, each of the sender's partitions is a message
//! tagged with its number. The receiver learns how many there are from the tag of an empty first
//! message.

use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::handle::Object;
use crate::progress::Awaited;
use crate::request;
use crate::request::{Event, Request, RequestResult, finish_transfer, persistent};
use crate::status::Status;
use crate::{ANY_TAG, Class, Error, Handle, Mpi, PROC_NULL, Result, progress};
use ferry_memory::{Buffer, SendBuffer};
use ferry_protocol::{Envelope, TransferId};
use ferry_sys::progress_signal;
use ferry_transport::Peer;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Bits that let a deadlock report distinguish these contexts from those of freed communicators.
const CONTEXT_MARKER: u64 = 0x9a27 << 4;
const MARKER_AND_KIND_MASK: u64 = 0xf_ffff;
const KIND_MASK: u64 = 0b1100;

#[derive(Clone, Copy)]
enum MessageKind {
    Partition = 0,
    Count = 4,
}

#[derive(Clone, Copy, PartialEq)]
enum PartitionState {
    Unready,
    InFlight(TransferId),
    Done,
}

/// One side of a matching pair.
struct Channel {
    comm: Rc<Comm>,
    is_send: bool,
    /// The other side's rank, which may be `MPI_PROC_NULL`.
    rank: i32,
    tag: i32,
    context: u64,
    buffer: Buffer,
    partitions: usize,
    /// The sender's number of partitions, once it has been sent or received.
    sender_partition_count: Cell<Option<usize>>,
    /// The sender's partitions, in the current start.
    partition_states: RefCell<Vec<PartitionState>>,
    unready_count: Cell<usize>,
    /// Signaled when `unready_count` reaches zero.
    all_ready: Rc<Event>,
}

pub fn is_partitioned_context(context: u64) -> bool {
    context & MARKER_AND_KIND_MASK & !KIND_MASK == CONTEXT_MARKER
}

/// Describes a wait for this message, if it belongs to a partitioned operation.
pub fn describe_wait(mpi: &Mpi, envelope: Envelope, destination: Option<Peer>) -> Option<String> {
    let (tag, peer) = (envelope.tag, destination.unwrap_or(envelope.source as Peer));
    let context = envelope.context & !KIND_MASK;
    let channel = persistent::find_state(mpi, |channel: &Channel| channel.context == context)?;
    let description = match envelope.context & KIND_MASK {
        kind if kind == MessageKind::Count as u64 => {
            format!("rank {peer} to start a partitioned send")
        }
        _ if destination.is_some() => format!("rank {peer} to receive partition {tag}"),
        _ => format!("rank {peer} to mark partition {tag} ready"),
    };
    Some(format_wait(&description, channel.tag, &channel.comm))
}

fn format_wait(description: &str, tag: i32, comm: &Comm) -> String {
    format!("{description}, tag {tag}, on {comm}")
}

impl Channel {
    fn peer(&self) -> Option<Peer> {
        (self.rank != PROC_NULL).then(|| self.comm.peer(self.rank as usize))
    }

    fn envelope(&self, kind: MessageKind, sender: Peer, tag: i32) -> Envelope {
        Envelope { context: self.context | kind as u64, source: sender as i32, tag }
    }

    fn send(
        &self,
        mpi: &Mpi,
        to: Peer,
        kind: MessageKind,
        tag: usize,
        data: &SendBuffer,
    ) -> PartitionState {
        let envelope = self.envelope(kind, mpi.own_process(), tag as i32);
        mpi.engine()
            .send(to, envelope, data, false)
            .map_or(PartitionState::Done, PartitionState::InFlight)
    }

    fn send_empty(&self, mpi: &Mpi, to: Peer, kind: MessageKind, tag: usize) {
        if let PartitionState::InFlight(transfer) = self.send(mpi, to, kind, tag, &Buffer::EMPTY) {
            mpi.engine().transfers.abandon(transfer);
        }
    }

    fn receive(
        &self,
        mpi: &Mpi,
        from: Peer,
        kind: MessageKind,
        tag: i32,
        into: Buffer,
    ) -> TransferId {
        let from = mpi.job().world_rank_of(from);
        mpi.engine().receive(self.envelope(kind, from, tag), into.into())
    }

    fn get_partition_buffer(&self, index: usize, partition_count: usize) -> Buffer {
        let len = self.buffer.len() / partition_count;
        self.buffer.slice(index * len..(index + 1) * len)
    }

    fn start(self: Rc<Self>, mpi: &'static Mpi) -> Result<Handle<Request>> {
        match self.peer() {
            _ if self.is_send => request::spawn(mpi, self.send_all(mpi)),
            Some(peer) => request::spawn(mpi, self.receive_all(mpi, peer)),
            None => Ok(request::FROM_PROC_NULL),
        }
    }

    async fn send_all(self: Rc<Self>, mpi: &Mpi) -> RequestResult {
        self.partition_states.borrow_mut().clear();
        self.partition_states.borrow_mut().resize(self.partitions, PartitionState::Unready);
        self.unready_count.set(self.partitions);
        if let (Some(peer), None) =
            (self.peer(), self.sender_partition_count.replace(Some(self.partitions)))
        {
            self.send_empty(mpi, peer, MessageKind::Count, self.partitions);
        }
        if self.partitions > 0 {
            self.all_ready.reset();
            request::wait_for_event(mpi, &self.all_ready).await;
        }
        self.finish_partitions(mpi).await;
        (Status::EMPTY, Ok(()))
    }

    async fn receive_all(self: Rc<Self>, mpi: &Mpi, peer: Peer) -> RequestResult {
        if self.sender_partition_count.get().is_none() {
            let count = self.receive(mpi, peer, MessageKind::Count, ANY_TAG, Buffer::EMPTY);
            self.sender_partition_count
                .set(Some(finish_transfer(mpi, count).await.envelope.tag as usize));
        }
        let partition_count = self.sender_partition_count.get().unwrap_or_default();
        self.partition_states.borrow_mut().clear();
        self.partition_states.borrow_mut().extend((0..partition_count).map(|index| {
            let into = self.get_partition_buffer(index, partition_count);
            PartitionState::InFlight(self.receive(
                mpi,
                peer,
                MessageKind::Partition,
                index as i32,
                into,
            ))
        }));
        let (sent, capacity) = (self.finish_partitions(mpi).await, self.buffer.len());
        let status = Status {
            source: self.rank,
            tag: self.tag,
            bytes: sent.min(capacity),
            cancelled: false,
        };
        if sent == capacity {
            return (status, Ok(()));
        }
        let message = format_args!(
            "rank {} sent {sent} bytes with tag {} to a partitioned receive of {capacity}: the two \
             must be equal",
            self.rank, self.tag
        );
        let class = if sent > capacity { Class::Truncate } else { Class::Count };
        (status, Err(Error::new(class, message).on_comm(&self.comm)))
    }

    /// Returns the total bytes of the partitions that were in flight.
    async fn finish_partitions(&self, mpi: &Mpi) -> usize {
        let (mut bytes, count) = (0, self.partition_states.borrow().len());
        for index in 0..count {
            let state = self.partition_states.borrow()[index];
            if let PartitionState::InFlight(transfer) = state {
                bytes += finish_transfer(mpi, transfer).await.len;
                self.partition_states.borrow_mut()[index] = PartitionState::Done;
            }
        }
        bytes
    }

    fn check_partition(&self, partition: i32, name: &str) -> Result<usize> {
        usize::try_from(partition).ok().filter(|&index| index < self.partitions).ok_or_else(|| {
            let rule = format_args!("the request has {} partitions, from 0 on", self.partitions);
            Error::argument(Class::Arg, name, partition, rule).on_comm(&self.comm)
        })
    }

    fn mark_ready(&self, mpi: &Mpi, partition: i32, name: &str) -> Result<()> {
        let index = self.check_partition(partition, name)?;
        if self.partition_states.borrow()[index] != PartitionState::Unready {
            let rule = "that partition is already marked ready";
            return Err(Error::argument(Class::Arg, name, partition, rule).on_comm(&self.comm));
        }
        self.partition_states.borrow_mut()[index] =
            self.peer().map_or(PartitionState::Done, |peer| {
                self.send(
                    mpi,
                    peer,
                    MessageKind::Partition,
                    index,
                    &self.get_partition_buffer(index, self.partitions),
                )
            });
        self.unready_count.update(|count| count - 1);
        if self.unready_count.get() == 0 {
            self.all_ready.signal(mpi);
        }
        Ok(())
    }

    /// Whether all of the sender's partitions that overlap local partition `index` have arrived.
    fn has_arrived(&self, mpi: &Mpi, index: usize) -> bool {
        let states = self.partition_states.borrow();
        let (first, end) = (index * states.len(), (index + 1) * states.len());
        let is_received = |state: &PartitionState| match *state {
            PartitionState::InFlight(transfer) => mpi.engine().transfers.is_done(transfer),
            other => other == PartitionState::Done,
        };
        let overlapping = &states[first / self.partitions..end.div_ceil(self.partitions)];
        self.rank == PROC_NULL
            || self.sender_partition_count.get().is_some() && overlapping.iter().all(is_received)
    }
}

#[allow(clippy::too_many_arguments)]
pub fn init(
    mpi: &'static Mpi,
    is_send: bool,
    address: Address,
    partitions: usize,
    count: i64,
    datatype: &Rc<Datatype>,
    rank: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    const NAMES: ArgumentNames =
        ArgumentNames { buffer: "buf", count: "count", displacements: "", datatype: "datatype" };
    let count = if count < 0 { count } else { count.saturating_mul(partitions as i64) };
    let data = BufferArguments { address, count, datatype: datatype.handle().get(), names: &NAMES };
    let buffer = data.buffer(mpi)?;
    let own = comm.rank() as i32;
    let (sender, receiver) = if is_send { (own, rank) } else { (rank, own) };
    let context = comm.next_partitioned_context(is_send, (sender, receiver, tag));
    let channel = Rc::new(Channel {
        comm: comm.clone(),
        is_send,
        rank,
        tag,
        context: context & !MARKER_AND_KIND_MASK | CONTEXT_MARKER,
        buffer,
        partitions,
        sender_partition_count: Cell::new(None),
        partition_states: RefCell::default(),
        unready_count: Cell::new(0),
        all_ready: Event::new({
            let comm = comm.clone();
            move || Awaited::OwnCall(format_wait("MPI_Pready on every partition", tag, &comm))
        }),
    });
    persistent::create_with_state(mpi, Some(channel.clone()), move || channel.clone().start(mpi))
}

/// The request's channel, and whether it is active.
fn get_channel(mpi: &Mpi, request: Handle<Request>, is_send: bool) -> Result<(Rc<Channel>, bool)> {
    let found = persistent::state::<Channel>(mpi, request);
    found.filter(|(channel, _)| channel.is_send == is_send).ok_or_else(|| {
        let init_function = if is_send { "MPI_Psend_init" } else { "MPI_Precv_init" };
        let rule = format_args!("it must come from {init_function}");
        Error::argument(Class::Request, "request", "not of the right kind", rule)
    })
}

fn with_active_send(
    mpi: &Mpi,
    request: Handle<Request>,
    mark: impl FnOnce(&Channel) -> Result<()>,
) -> Result<()> {
    let (channel, is_active) = get_channel(mpi, request, true)?;
    if !is_active {
        let error = Error::argument(Class::Request, "request", "inactive", "call MPI_Start first");
        return Err(error.on_comm(&channel.comm));
    }
    let result = mark(&channel);
    // Another thread may be asleep in a wait for this request.
    mpi.wake_threads();
    progress_signal::wake();
    result
}

pub fn ready(mpi: &Mpi, partition: i32, request: Handle<Request>) -> Result<()> {
    with_active_send(mpi, request, |channel| channel.mark_ready(mpi, partition, "partition"))
}

pub fn ready_range(mpi: &Mpi, low: i32, high: i32, request: Handle<Request>) -> Result<()> {
    with_active_send(mpi, request, |channel| {
        channel.check_partition(low, "partition_low")?;
        channel.check_partition(high, "partition_high")?;
        (low..=high).try_for_each(|partition| channel.mark_ready(mpi, partition, "partition"))
    })
}

pub fn ready_list(mpi: &Mpi, partitions: &[i32], request: Handle<Request>) -> Result<()> {
    with_active_send(mpi, request, |channel| {
        partitions
            .iter()
            .try_for_each(|&partition| channel.mark_ready(mpi, partition, "array_of_partitions"))
    })
}

pub fn arrived(mpi: &Mpi, request: Handle<Request>, partition: i32) -> Result<bool> {
    if request.is_null() {
        return Ok(true);
    }
    let (channel, is_active) = get_channel(mpi, request, false)?;
    let index = channel.check_partition(partition, "partition")?;
    Ok(!is_active
        || progress::poll(mpi, || vec![Awaited::Tasks], || channel.has_arrived(mpi, index)))
}
