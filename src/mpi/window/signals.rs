//! The post and complete signals of general active-target synchronisation.
//!
//! With shared locks, a signal is a store of the pair's epoch count. Otherwise it is a message.

use super::Window;
use super::message::Tag;
use crate::Mpi;
use ferry_memory::Buffer;
use ferry_protocol::TransferId;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};

#[derive(Clone, Copy)]
pub enum Signal {
    Posted,
    Completed,
}

pub const SIGNAL_KIND_COUNT: usize = 2;

impl From<Signal> for Tag {
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::Posted => Self::Posted,
            Signal::Completed => Self::Completed,
        }
    }
}

/// The signals that this rank has expected from one rank, by [`Signal`]. The counts may wrap, since
/// a rank posts again only after the origin has completed.
#[derive(Default)]
pub struct SignalCounts([Cell<u8>; SIGNAL_KIND_COUNT]);

#[derive(Clone, Copy)]
pub struct ExpectedSignal {
    pub source: usize,
    signal: Signal,
    /// `None` with shared locks.
    receive: Option<TransferId>,
}

impl Window {
    fn get_expected_count(&self, rank: usize, signal: Signal) -> &Cell<u8> {
        &self.segments[rank].signal_counts.0[signal as usize]
    }

    pub(super) fn expect_signal(&self, mpi: &Mpi, source: usize, signal: Signal) -> ExpectedSignal {
        self.get_expected_count(source, signal).update(|count| count.wrapping_add(1));
        let post_receive = || self.receive(mpi, source, signal.into(), Buffer::EMPTY);
        ExpectedSignal { source, signal, receive: self.shared_locks.is_none().then(post_receive) }
    }

    /// Returns whether the signal has arrived. After that, `expected` must not be used again.
    pub(super) fn try_consume_signal(&self, mpi: &Mpi, expected: ExpectedSignal) -> bool {
        let ExpectedSignal { source, signal, receive } = expected;
        if let Some(locks) = &self.shared_locks {
            let count = locks.get_signal_count(source, self.comm.rank(), signal).load(Acquire);
            return count == self.get_expected_count(source, signal).get();
        }
        let transfers = &mut mpi.engine().transfers;
        receive.filter(|&it| transfers.is_done(it)).map(|it| transfers.finish(it)).is_some()
    }

    /// The caller has already called [`Self::expect_signal`] for the epoch's other signal.
    pub(super) fn send_signal(&self, mpi: &Mpi, destination: usize, signal: Signal) {
        let Some(locks) = &self.shared_locks else {
            return self.send_detached(mpi, destination, signal.into(), &Buffer::EMPTY);
        };
        let other_signal = match signal {
            Signal::Posted => Signal::Completed,
            Signal::Completed => Signal::Posted,
        };
        let count = self.get_expected_count(destination, other_signal).get();
        locks.get_signal_count(self.comm.rank(), destination, signal).store(count, Release);
        mpi.engine().transport.wake_peer(self.comm.peer(destination));
    }

    /// Signals the completion of `origin` to this rank, on behalf of that origin.
    pub(super) fn deliver_completion(&self, mpi: &Mpi, origin: usize) {
        let (own_process, mut engine) = (mpi.own_process(), mpi.engine());
        if let Some(locks) = &self.shared_locks {
            let count = self.get_expected_count(origin, Signal::Completed).get();
            locks
                .get_signal_count(origin, self.comm.rank(), Signal::Completed)
                .store(count, Release);
            return engine.transport.wake_peer(own_process);
        }
        let envelope = self.make_envelope(origin as i32, Tag::Completed);
        if let Some(transfer) = engine.send(own_process, envelope, &Buffer::EMPTY, false) {
            engine.transfers.abandon(transfer);
        }
    }
}
