//! A thread that rings a doorbell when a descriptor becomes readable, so that one futex is all that
//! any waiter sleeps on.

use super::doorbell::Doorbell;
use super::helper_thread;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

pub struct EpollThread(Arc<OwnedFd>);

impl EpollThread {
    pub fn start(doorbell: &'static Doorbell) -> io::Result<Self> {
        let poller = Arc::new(epoll::create(CreateFlags::CLOEXEC)?);
        let epoll_thread = Self(poller.clone());
        helper_thread::spawn_with_signals_blocked("ferry-epoll", move || {
            let mut events = [MaybeUninit::uninit(); 4];
            while matches!(
                epoll::wait(&poller, &mut events, None),
                Ok(_) | Err(rustix::io::Errno::INTR)
            ) {
                doorbell.ring();
            }
        })?;
        Ok(epoll_thread)
    }

    pub fn register(&self, descriptor: BorrowedFd) -> io::Result<()> {
        match epoll::add(&self.0, descriptor, EventData::new_u64(0), EventFlags::ONESHOT) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Required after each ring, so that the thread stays asleep while the process is busy.
    pub fn rearm(&self, descriptor: BorrowedFd) {
        let flags = EventFlags::IN | EventFlags::ONESHOT;
        epoll::modify(&self.0, descriptor, EventData::new_u64(0), flags)
            .expect("the descriptor is registered");
    }
}
