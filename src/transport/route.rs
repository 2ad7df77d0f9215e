//! Peers, and the labels of the transports that reach them.

/// A process: its rank in `MPI_COMM_WORLD`, or a number past those if it is of another job.
pub type Peer = u32;

/// The transport that connects this process to a peer. Higher layers use it only to label counters,
/// and branch on [`crate::Capabilities`] instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// To this process itself, which needs no transport.
    Loopback,
    Shm,
    Tcp,
    Verbs,
    Libfabric,
    /// To a process of another job, over TCP.
    InterJob,
}

impl Route {
    pub const ALL: [Self; 6] =
        [Self::Loopback, Self::Shm, Self::Tcp, Self::Verbs, Self::Libfabric, Self::InterJob];

    pub fn name(self) -> &'static str {
        ["self", "shm", "tcp", "verbs", "libfabric", "other jobs"][self as usize]
    }
}

/// A value for each route, indexed by `route as usize`.
pub type PerRoute<T> = [T; Route::ALL.len()];
