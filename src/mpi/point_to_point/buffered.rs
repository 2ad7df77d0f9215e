//! Buffered sends.
//!
//! The attached buffer only sets how much may be in flight. The copies are the library's own, so
//! the buffer never fragments and its pages are never touched.

use super::{Mode, start_send};
use crate::comm::Comm;
use crate::opaque::OpaqueSlot;
use crate::process::Locked;
use crate::progress::Awaited;
use crate::request;
use crate::request::Request;
use crate::request::generalized;
use crate::request::generalized::Callbacks;
use crate::session::Session;
use crate::status::Status;
use crate::{Class, Error, Handle, Mpi, PROC_NULL, Result, progress};
use ferry_memory::{Scratch, SendBuffer};
use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

/// The memory that the application attaches.
#[derive(Clone, Copy)]
pub enum BufferSpace {
    At {
        address: *mut u8,
        size: usize,
    },
    /// `MPI_BUFFER_AUTOMATIC`.
    Automatic,
}

static PROCESS_BUFFER: Locked<OpaqueSlot> = Locked::new(OpaqueSlot::new());

/// The attached buffer of the process, or of one session or communicator.
struct BufferState {
    space: BufferSpace,
    usage: RefCell<Usage>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    sent_count: u64,
    /// The numbers of the messages in flight.
    in_flight: BTreeSet<u64>,
    /// Nonblocking flushes, each with the number of the first message that it does not cover.
    flushes: VecDeque<(u64, Handle<Request>)>,
}

impl Usage {
    fn is_flushed_to(&self, sequence_number: u64) -> bool {
        self.in_flight.first().is_none_or(|&oldest| oldest >= sequence_number)
    }

    fn take_finished_flush(&mut self) -> Option<Handle<Request>> {
        self.flushes.front().filter(|flush| self.is_flushed_to(flush.0))?;
        self.flushes.pop_front().map(|flush| flush.1)
    }
}

impl BufferState {
    fn has_capacity(&self, len: usize) -> bool {
        match self.space {
            BufferSpace::At { size, .. } => self.usage.borrow().bytes + len <= size,
            BufferSpace::Automatic => true,
        }
    }

    fn complete_flushes(&self, mpi: &Mpi) -> Result<()> {
        let next = || self.usage.borrow_mut().take_finished_flush();
        std::iter::from_fn(next).try_for_each(|request| generalized::complete(mpi, request))
    }
}

/// The object that a buffer is attached to.
pub trait BufferOwner: Copy {
    fn attached<'a>(&'a self, mpi: &'a Mpi) -> &'a OpaqueSlot;
}

/// No communicator means the process.
impl BufferOwner for Option<&Rc<Comm>> {
    fn attached<'a>(&'a self, mpi: &'a Mpi) -> &'a OpaqueSlot {
        self.map_or(PROCESS_BUFFER.get(mpi), |comm| &comm.bsend_buffer)
    }
}

impl BufferOwner for &Rc<Session> {
    fn attached<'a>(&'a self, _: &'a Mpi) -> &'a OpaqueSlot {
        &self.bsend_buffer
    }
}

pub(super) fn send(
    mpi: &'static Mpi,
    data: &SendBuffer,
    dest: i32,
    tag: i32,
    comm: &Comm,
) -> Result<()> {
    if dest == PROC_NULL {
        return Ok(());
    }
    let len = data.len();
    let get_session_state = || Session::from_group(comm.group())?.bsend_buffer.get::<BufferState>();
    let nearest = comm.bsend_buffer.get::<BufferState>().or_else(get_session_state);
    let Some(state) = nearest.or_else(|| PROCESS_BUFFER.get(mpi).get::<BufferState>()) else {
        return Err(Error::new(
            Class::Buffer,
            "no buffer is attached: call MPI_Buffer_attach first",
        ));
    };
    if !progress::test(mpi, || state.has_capacity(len)) {
        let used_bytes = state.usage.borrow().bytes;
        let cause =
            format!("the attached buffer has no capacity for {len} bytes with {used_bytes} in use");
        return Err(Error::new(
            Class::Buffer,
            cause + ": attach a larger one, or MPI_BUFFER_AUTOMATIC",
        ));
    }
    let copy = Scratch::copy_of(data);
    let Some(transfer) = start_send::<false>(mpi, Mode::Buffered, &copy.buffer(), dest, tag, comm)
    else {
        return Ok(());
    };
    let sequence_number = {
        let usage = &mut *state.usage.borrow_mut();
        usage.bytes += len;
        usage.in_flight.insert(usage.sent_count);
        usage.sent_count += 1;
        usage.sent_count - 1
    };
    let mut request = request::spawn(mpi, async move {
        request::wait_for_transfer(mpi, transfer).await;
        mpi.engine().transfers.finish(transfer);
        state.usage.borrow_mut().bytes -= len;
        state.usage.borrow_mut().in_flight.remove(&sequence_number);
        (Status::EMPTY, state.complete_flushes(mpi))
    })?;
    request::free(mpi, &mut request)
}

pub fn attach(mpi: &Mpi, owner: impl BufferOwner, space: BufferSpace) -> Result<()> {
    let attached = owner.attached(mpi);
    if attached.get::<BufferState>().is_some() {
        return Err(Error::new(Class::Buffer, "a buffer is already attached: detach it first"));
    }
    attached.set(Rc::new(BufferState { space, usage: RefCell::default() }));
    Ok(())
}

/// With nothing attached this returns a null buffer, as other MPIs do.
pub fn detach(mpi: &Mpi, owner: impl BufferOwner) -> Result<BufferSpace> {
    flush(mpi, owner)?;
    let null_buffer = BufferSpace::At { address: std::ptr::null_mut(), size: 0 };
    Ok(owner.attached(mpi).take::<BufferState>().map_or(null_buffer, |state| state.space))
}

pub fn flush(mpi: &Mpi, owner: impl BufferOwner) -> Result<()> {
    if let Some(state) = owner.attached(mpi).get::<BufferState>() {
        let sent = state.usage.borrow().sent_count;
        progress::wait_on(mpi, &|| vec![Awaited::Tasks], || {
            state.usage.borrow().is_flushed_to(sent)
        });
    }
    Ok(())
}

pub fn iflush(mpi: &Mpi, owner: impl BufferOwner) -> Result<Handle<Request>> {
    let Some(state) = owner.attached(mpi).get::<BufferState>() else {
        return Ok(request::COMPLETED);
    };
    let request = generalized::start(mpi, Callbacks::default())?;
    let sent = state.usage.borrow().sent_count;
    state.usage.borrow_mut().flushes.push_back((sent, request));
    state.complete_flushes(mpi)?;
    Ok(request)
}
