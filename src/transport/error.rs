//! The failures that a transport reports to its caller.

use crate::Peer;
use ferry_bootstrap::BootstrapError;
use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An established connection failed.
    PeerLost(Peer),
    /// No connection could be established.
    Unreachable(Peer),
    /// The peer sent a frame that violates the transport's protocol.
    MalformedFrame(Peer),
    /// Memory, descriptors, ports or adapter queues ran out.
    ResourceExhausted,
    /// Setup reached `ulimit -n`, and the message says to raise it.
    DescriptorLimit,
    /// The local adapter or a system call failed.
    Device,
    /// The settings are inconsistent, or select no usable network.
    Configuration,
    /// The launcher could not exchange addresses.
    Bootstrap,
    /// A port name is invalid, or no process listens on it.
    InvalidPort,
}

/// Its `Display` states the cause and, if there is one, the fix. It is boxed so that a `Result`
/// with it fits in a register.
#[derive(Debug)]
pub struct TransportError(Box<(ErrorKind, String)>);

impl TransportError {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub(crate) fn from_bootstrap(error: BootstrapError) -> Self {
        match error {
            BootstrapError::DescriptorLimit => Self::new(ErrorKind::DescriptorLimit, error),
            _ => Self::new(ErrorKind::Bootstrap, error),
        }
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl Display for TransportError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.1)
    }
}

impl std::error::Error for TransportError {}

/// The first error that a link has detected and not yet returned to its caller.
#[derive(Default)]
pub struct PendingError(Option<TransportError>);

impl PendingError {
    #[cold]
    pub fn record(&mut self, error: TransportError) {
        self.0.get_or_insert(error);
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn take_result(&mut self) -> Result<(), TransportError> {
        self.0.take().map_or(Ok(()), Err)
    }
}
