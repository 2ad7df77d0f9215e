//! The thread that runs the connection manager, and the link's other services in a real process.

use super::connection_manager::ConnectionManager;
use super::{RuntimeServices, reachability};
use crate::{Peer, TransportError};
use ferry_bootstrap::address_table::AddressTable;
use ferry_bootstrap::job::Job;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_sys::{helper_thread, progress_signal};
use ferry_verbs_interface::{Address, Device, DeviceVtable};
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{EventfdFlags, PollFd, PollFlags, epoll, eventfd, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Bounds the spinning on the descriptors of a device that has been removed, which stay readable.
const HANGUP_DELAY: Duration = Duration::from_millis(100);

struct SharedState {
    manager: Mutex<ConnectionManager>,
    start: Instant,
    wakeup_signal: OwnedFd,
    event_signal: OwnedFd,
    is_stopped: AtomicBool,
}

/// Its drop closes the device, so it must outlive every other use of that.
pub struct ProcessServices {
    address_table: AddressTable,
    rail_index: usize,
    notify_user: Box<dyn Fn(Notice)>,
    state: Arc<SharedState>,
    poller: OwnedFd,
    thread: Option<JoinHandle<()>>,
}

impl ProcessServices {
    pub fn start(
        job: &Job,
        rail_index: usize,
        device: DeviceVtable,
        manager: ConnectionManager,
    ) -> io::Result<Self> {
        let create_signal = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let state = Arc::new(SharedState {
            manager: Mutex::new(manager),
            start: Instant::now(),
            wakeup_signal: create_signal()?,
            event_signal: create_signal()?,
            is_stopped: AtomicBool::new(false),
        });
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        // SAFETY: the descriptor is open until the device is closed.
        let completions = unsafe { BorrowedFd::borrow_raw(device.descriptor()) };
        for source in [completions, state.event_signal.as_fd()] {
            epoll::add(&poller, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let thread_state = state.clone();
        let thread = helper_thread::spawn_with_signals_blocked("ferry-rdma-cm", move || {
            run_connection_manager(&thread_state, device)
        })?;
        Ok(Self {
            address_table: job.address_table(),
            rail_index,
            notify_user: Box::new(job.make_notice_printer()),
            state,
            poller,
            thread: Some(thread),
        })
    }

    /// Makes this descriptor readable whenever that of `secondary_rail` is.
    pub fn watch_rail(&self, secondary_rail: &Self) -> io::Result<()> {
        let (data, flags) = (epoll::EventData::new_u64(0), epoll::EventFlags::IN);
        Ok(epoll::add(&self.poller, &secondary_rail.poller, data, flags)?)
    }
}

/// An eventfd fails only on counter overflow, or on a read at zero.
fn signal_eventfd(signal: &OwnedFd) {
    let _ = rustix::io::write(signal, &1u64.to_ne_bytes());
}

fn clear_eventfd(signal: &OwnedFd) {
    let _ = rustix::io::read(signal, &mut [0; 8]);
}

fn run_connection_manager(state: &SharedState, device: DeviceVtable) {
    let [datagrams, device_events] = [device.datagram_descriptor(), device.event_descriptor()]
        // SAFETY: the descriptors are open until the device is closed.
        .map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) });
    loop {
        clear_eventfd(&state.wakeup_signal);
        if state.is_stopped.load(Ordering::Acquire) {
            // SAFETY: the services have been dropped, after the link's last device call.
            return unsafe { device.close() };
        }
        let mut manager = state.manager.lock();
        let has_events = manager.make_progress(&device, state.start.elapsed())
            | manager.read_device_events(&device);
        let deadline = manager.next_deadline();
        drop(manager);
        if has_events {
            signal_eventfd(&state.event_signal);
            // A peer's queue pair waits for the reply, and the application may be computing.
            progress_signal::request_poll();
        }
        let timeout = deadline.map(|deadline| deadline.saturating_sub(state.start.elapsed()));
        let sources = [datagrams, device_events, state.wakeup_signal.as_fd()];
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        // Readiness, a timeout and an error all lead to another iteration.
        let _ = poll(&mut sources, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref());
        if sources.iter().any(|source| source.revents().intersects(PollFlags::ERR | PollFlags::HUP))
        {
            std::thread::sleep(HANGUP_DELAY);
        }
    }
}

impl RuntimeServices for ProcessServices {
    fn lookup_address(&self, peer: Peer) -> Result<Address, TransportError> {
        reachability::lookup_address(&self.address_table, peer, self.rail_index)
    }

    fn get_host_name(&self, rank: Peer) -> String {
        self.address_table.host_of(rank)
    }

    fn warn(&self, notice: Notice) {
        (self.notify_user)(notice);
    }

    fn get_time(&self) -> Duration {
        self.state.start.elapsed()
    }

    fn lock_connection_manager(&self) -> MutexGuard<'_, ConnectionManager> {
        self.state.manager.lock()
    }

    fn wake_connection_manager(&self) {
        signal_eventfd(&self.state.wakeup_signal);
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn clear_event_signal(&self) {
        clear_eventfd(&self.state.event_signal);
    }
}

impl Drop for ProcessServices {
    /// Waits until the device's memory is unpinned, since the next port needs the memlock limit.
    fn drop(&mut self) {
        self.state.is_stopped.store(true, Ordering::Release);
        self.wake_connection_manager();
        // A panic of the thread has been printed already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
