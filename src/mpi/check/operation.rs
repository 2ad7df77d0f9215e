//! The operation that a call starts, in any of its forms, and its checks from start to completion.

use super::call::{Call, CallOrigin, find_argument};
use super::collective::{CollectiveCall, Comparison};
use super::collective_data::{self, Pattern};
use super::memory::{PendingAccess, Region};
use super::messages::{self, PendingReceive, Receive};
use super::receive_watch;
use crate::buffers::TypedBuffer;
use crate::hooks::Argument;
use crate::point_to_point::{Mode, probe};
use crate::{ANY_SOURCE, ANY_TAG, Mpi, PROC_NULL};
use ferry_protocol::Envelope;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub enum OperationClass {
    /// With the mode of its send, if it has one.
    PointToPoint(Mode),
    MatchedReceive,
    Collective(Pattern),
    FileAccess {
        is_read: bool,
    },
}

impl OperationClass {
    /// `stem` is a function's name in lower case, without `MPI_` and the affixes of its form.
    pub fn from_stem(stem: &str) -> Option<Self> {
        Some(match stem {
            "send" | "recv" | "sendrecv" | "sendrecv_replace" => Self::PointToPoint(Mode::Standard),
            "ssend" => Self::PointToPoint(Mode::Synchronous),
            "bsend" => Self::PointToPoint(Mode::Buffered),
            "rsend" => Self::PointToPoint(Mode::Ready),
            "mrecv" => Self::MatchedReceive,
            _ if stem.starts_with("file_read") => Self::FileAccess { is_read: true },
            _ if stem.starts_with("file_write") => Self::FileAccess { is_read: false },
            _ => Self::Collective(Pattern::from_stem(stem)?),
        })
    }
}

/// What a call's arguments describe. A persistent request starts it any number of times.
#[derive(Default)]
pub struct Operation {
    regions: Vec<Rc<Region>>,
    send: Option<(CallOrigin, Mode, TypedBuffer)>,
    receive: Option<Rc<Receive>>,
}

impl Operation {
    /// Also returns what a collective call must have in common with those of the other ranks.
    /// `None` if an argument is invalid.
    pub fn from_call(call: &Call, class: OperationClass) -> Option<(Self, Option<CollectiveCall>)> {
        let mut operation = Self::default();
        match class {
            OperationClass::PointToPoint(mode) => operation.add_transfers(call, mode)?,
            OperationClass::MatchedReceive => {
                let id = probe::get_message_id(find_argument!(call.info.arguments(), Message)?)?;
                let buffer = operation.add_buffer(call, "buf", true)?;
                messages::check_claimed(call.mpi, id, call.get_origin(), &buffer);
            }
            OperationClass::FileAccess { is_read } => {
                _ = operation.add_buffer(call, "buf", is_read)
            }
            OperationClass::Collective(pattern) => {
                let (collective, regions) = collective_data::describe_call(call, pattern)?;
                return Some((Self { regions, ..operation }, Some(collective)));
            }
        }
        Some((operation, None))
    }

    /// Adds the buffer `name`, or `buf` if the call has only that one.
    fn add_buffer(&mut self, call: &Call, name: &str, is_written: bool) -> Option<TypedBuffer> {
        let Argument::Buffer(arguments) =
            call.get_argument("buf").or_else(|| call.get_argument(name))?
        else {
            return None;
        };
        let buffer = arguments.to_typed_buffer(call.mpi).ok()?;
        let parameter = arguments.names.buffer;
        self.regions.extend(Region::new(call.get_origin(), parameter, buffer.clone(), is_written));
        Some(buffer)
    }

    fn add_transfers(&mut self, call: &Call, mode: Mode) -> Option<()> {
        let (comm, origin) = (call.get_comm()?, call.get_origin());
        let (mut dest, mut source, mut tag) = (PROC_NULL, PROC_NULL, ANY_TAG);
        for argument in call.info.arguments() {
            match argument {
                ("dest", Argument::Rank(rank)) => dest = rank,
                ("source", Argument::Rank(rank)) => source = rank,
                // That of the receive is the last.
                (_, Argument::Tag(value)) => tag = value,
                _ => {}
            }
        }
        let is_valid = |rank| rank == PROC_NULL || (rank as usize) < comm.peer_count();
        (is_valid(dest) && (is_valid(source) || source == ANY_SOURCE)).then_some(())?;
        if dest != PROC_NULL {
            self.send = Some((origin.clone(), mode, self.add_buffer(call, "sendbuf", false)?));
        }
        if source != PROC_NULL {
            if call.name.ends_with("_replace") {
                self.regions.clear();
            }
            let buffer = self.add_buffer(call, "recvbuf", true)?;
            let pattern = Envelope { context: comm.context(), source, tag };
            self.receive = Some(Rc::new(Receive { origin: origin.clone(), buffer, comm, pattern }));
        }
        Some(())
    }

    /// Just before the call that starts it.
    pub fn start(self: &Rc<Self>, mpi: &Mpi, comparison: Option<Comparison>) -> ActiveOperation {
        if let Some((origin, mode, buffer)) = &self.send {
            messages::annotate_send(mpi, origin, *mode, buffer);
        }
        ActiveOperation {
            access: PendingAccess::begin(mpi, &self.regions),
            receive: self.receive.as_ref().map(|receive| PendingReceive::begin(mpi, receive)),
            comparison,
            operation: self.clone(),
        }
    }
}

/// An operation that has started. It must end with [`Self::end`] or [`Self::detach`].
#[derive(Default)]
pub struct ActiveOperation {
    operation: Rc<Operation>,
    access: PendingAccess,
    receive: Option<Rc<PendingReceive>>,
    pub comparison: Option<Comparison>,
}

impl ActiveOperation {
    /// When the call that has started it returns a request.
    pub fn watch_buffers(&mut self, mpi: &Mpi) {
        self.access.record_checksums(mpi);
        receive_watch::add(mpi, &self.operation.regions, self.receive.as_ref());
    }

    /// After `MPI_Cancel`, whose request is then complete if `is_cancelled`.
    pub fn record_cancel(&self, mpi: &Mpi, is_cancelled: bool) {
        receive_watch::remove(mpi, &self.operation.regions);
        self.receive.iter().filter(|_| is_cancelled).for_each(|receive| receive.end(mpi));
    }

    /// From inside the call `function`, in which it has completed or failed.
    pub fn end(self, mpi: &Mpi, function: &str) {
        self.access.verify_checksums(mpi, function);
        self.receive.iter().for_each(|receive| receive.end(mpi));
        self.detach(mpi);
    }

    /// The application may learn of its completion by other means, so its buffers are not checked.
    pub fn detach(self, mpi: &Mpi) {
        receive_watch::remove(mpi, &self.operation.regions);
        self.access.release(mpi);
    }
}
