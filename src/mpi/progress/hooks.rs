//! The calls from the progress loop into higher layers, which start-up installs.

use crate::Mpi;
use crate::group::Group;
use ferry_protocol::{Envelope, TransferId};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// An event that would complete a wait.
#[derive(Clone)]
pub enum Awaited {
    Transfer(TransferId),
    /// The arrival of a message, as a probe waits for.
    Message(Envelope),
    /// A change, as in shared memory, that only these processes can make, with its description.
    Members(Rc<Group>, String),
    /// A step of a collective in shared memory. The function returns the envelope of the message
    /// that would take its place, or `None` once the step has occurred.
    Step(Rc<dyn Fn() -> Option<Envelope>>),
    /// A call that the application of this process has yet to make, with its description.
    OwnCall(String),
    /// One of the tasks that run in the background.
    Tasks,
    /// An event outside the jobs that this process knows, with its description.
    External(&'static str),
    /// An event that the detector cannot analyze.
    Unknown,
}

/// Observes one long wait, until it is dropped.
pub trait WaitMonitor {
    /// Runs in an idle waiter. `awaited` returns the events that it currently waits for. Returns the
    /// maximum sleep duration.
    fn run_detector(&mut self, awaited: &dyn Fn() -> Vec<Awaited>) -> Duration;
}

/// The thread that calls an [`IdleHook`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Poller {
    Application,
    ProgressThread,
}

/// Executes work that other ranks have queued outside the transports. Returns whether it found any.
pub type IdleHook = fn(&Mpi, Poller) -> bool;

#[derive(Clone, Copy)]
pub struct Hooks {
    /// Resumes the tasks whose tokens are ready. Returns whether it resumed any.
    pub resume_tasks: fn(&Mpi) -> bool,
    /// Creates the monitor of a wait that began at the given time.
    pub monitor_wait: fn(&Mpi, Instant, Vec<Awaited>) -> Box<dyn WaitMonitor + '_>,
    /// Observes the application's failed polls, given their count and what the latest awaits.
    /// Returns whether it needs every one of them, and not only a sample.
    pub monitor_polls: fn(&Mpi, u32, &dyn Fn() -> Vec<Awaited>) -> bool,
}
