//! Distinguishing a failed link from a peer that is only busy or stopped.
//!
//! A peer's kernel acknowledges and sends keepalive probes whatever its process does, so on a
//! working link a segment arrives every few seconds. Keepalive alone misses a failure while data is
//! outstanding, and `TCP_USER_TIMEOUT` would also close a connection whose receive buffer is full.

use ferry_sys::tcp_socket::TcpSocket;
use std::io;
use std::time::Duration;

pub const CHECK_PERIOD: Duration = Duration::from_secs(2);

/// Checks are counted, not timed, so that time spent outside MPI causes no timeout.
const MAX_IDLE_CHECKS: u32 = 11;
pub const MAX_CONNECT_CHECKS: u32 = 8;

const KEEPALIVE_IDLE_TIME: Duration = Duration::from_secs(6);
const KEEPALIVE_PROBE_COUNT: u32 = 10;

pub fn enable_keepalive(socket: &TcpSocket) -> io::Result<()> {
    socket.enable_keepalive(KEEPALIVE_IDLE_TIME, CHECK_PERIOD, KEEPALIVE_PROBE_COUNT)
}

#[derive(Default)]
pub struct KeepaliveState {
    segment_count: u32,
    idle_check_count: u32,
}

impl KeepaliveState {
    /// Call this every [`CHECK_PERIOD`].
    pub fn check_timeout(&mut self, socket: &TcpSocket) -> io::Result<()> {
        let Some(segments) = socket.get_received_segment_count() else { return Ok(()) };
        let is_silent = std::mem::replace(&mut self.segment_count, segments) == segments;
        self.idle_check_count = if is_silent { self.idle_check_count + 1 } else { 0 };
        if self.idle_check_count < MAX_IDLE_CHECKS {
            return Ok(());
        }
        let seconds = (CHECK_PERIOD * MAX_IDLE_CHECKS).as_secs();
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer for {seconds} s")))
    }
}
