//! Several byte streams over the stdin and stdout of a remote shell.
//!
//! A stalled reader blocks only its own stream, and heartbeats distinguish an idle peer from a
//! broken link. Each stream has a thread, so its user never blocks on the network.

use crate::{link, sys};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// After this many seconds without a byte, the link is considered broken.
pub const HEARTBEAT_TIMEOUT_SECONDS: u32 = 20;
const CHUNK_BYTES: usize = 64 << 10;
/// Chunks of a stream that may be in flight.
const WINDOW_CHUNK_COUNT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    /// Commands one way and events the other. It has no window, so that sending never waits.
    Link,
    Stdin,
    Stdout,
    Stderr,
}

#[derive(Serialize, Deserialize)]
enum Frame {
    Data(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    End(Stream),
    /// One chunk has been written to the sink.
    Ack(Stream),
    /// The stream's reader has closed it.
    Reset(Stream),
    Heartbeat,
}

#[derive(Clone)]
struct Writer(Arc<Mutex<File>>);

impl Writer {
    /// False if the peer is gone, which the reading side also finds out.
    fn send(&self, frame: Frame) -> bool {
        link::send(&*self.0.lock().expect("sending does not panic"), &frame).is_ok()
    }
}

pub struct Tunnel {
    writer: Writer,
    inbound_chunks: HashMap<Stream, Sender<Vec<u8>>>,
    credits: HashMap<Stream, Sender<()>>,
    /// While it is set, the peer may be silent for any time.
    pub peer_is_suspended: Arc<AtomicBool>,
}

impl Tunnel {
    pub fn new(to_peer: File) -> Self {
        let writer = Writer(Arc::new(Mutex::new(to_peer)));
        let heartbeat_writer = writer.clone();
        thread::spawn(move || {
            while heartbeat_writer.send(Frame::Heartbeat) {
                thread::sleep(HEARTBEAT_INTERVAL);
            }
        });
        let (inbound_chunks, credits, peer_is_suspended) = Default::default();
        Self { writer, inbound_chunks, credits, peer_is_suspended }
    }

    /// The thread ends once all of `source` is sent.
    pub fn add_outgoing_stream(&mut self, stream: Stream, source: OwnedFd) -> JoinHandle<()> {
        let (credit, credits) = mpsc::channel();
        self.credits.insert(stream, credit);
        let writer = self.writer.clone();
        thread::spawn(move || send_stream(stream, source.into(), &credits, &writer))
    }

    pub fn add_incoming_stream(&mut self, stream: Stream, sink: OwnedFd) {
        let (chunk_sender, inbound_chunks) = mpsc::channel();
        self.inbound_chunks.insert(stream, chunk_sender);
        let writer = self.writer.clone();
        thread::spawn(move || receive_stream(stream, sink.into(), &inbound_chunks, &writer));
    }

    /// Returns when the peer disconnects: `TimedOut` if heartbeats stopped. Dropping the tunnel
    /// then closes each incoming stream, after its received data.
    pub fn run(&mut self, from_peer: &File) -> io::Error {
        let mut from_peer =
            io::BufReader::new(TimeoutReader(from_peer, self.peer_is_suspended.clone()));
        loop {
            match link::receive(&mut from_peer) {
                Ok(Frame::Data(stream, bytes)) => {
                    self.inbound_chunks.get(&stream).map(|chunk_sender| chunk_sender.send(bytes));
                }
                Ok(Frame::End(stream)) => drop(self.inbound_chunks.remove(&stream)),
                Ok(Frame::Ack(stream)) => {
                    self.credits.get(&stream).map(|credit| credit.send(()));
                }
                Ok(Frame::Reset(stream)) => drop(self.credits.remove(&stream)),
                Ok(Frame::Heartbeat) => {}
                Err(error) => return error,
            }
        }
    }
}

fn send_stream(stream: Stream, mut source: File, credits: &Receiver<()>, writer: &Writer) {
    let (mut chunk, mut unacknowledged_count) = (vec![0; CHUNK_BYTES], 0);
    while let Ok(length @ 1..) = source.read(&mut chunk) {
        if stream != Stream::Link {
            if unacknowledged_count < WINDOW_CHUNK_COUNT {
                unacknowledged_count += 1;
            } else if credits.recv().is_err() {
                return;
            }
        }
        if !writer.send(Frame::Data(stream, chunk[..length].into())) {
            return;
        }
    }
    writer.send(Frame::End(stream));
}

fn receive_stream(
    stream: Stream,
    mut sink: File,
    inbound_chunks: &Receiver<Vec<u8>>,
    writer: &Writer,
) {
    for bytes in inbound_chunks {
        if sink.write_all(&bytes).is_err() {
            writer.send(Frame::Reset(stream));
            return;
        }
        if stream != Stream::Link {
            writer.send(Frame::Ack(stream));
        }
    }
    // The link is a socket, whose other direction has a descriptor of its own.
    let _ = std::os::unix::net::UnixStream::from(OwnedFd::from(sink))
        .shutdown(std::net::Shutdown::Write);
}

struct TimeoutReader<'a>(&'a File, Arc<AtomicBool>);

impl Read for TimeoutReader<'_> {
    /// Counts short waits instead of reading a clock, so that time spent suspended is not counted.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut idle_seconds = 0;
        while !sys::poll_readable([self.0.as_fd()], Some(Instant::now() + HEARTBEAT_INTERVAL))[0] {
            idle_seconds = if self.1.load(Ordering::Relaxed) { 0 } else { idle_seconds + 1 };
            if idle_seconds == HEARTBEAT_TIMEOUT_SECONDS {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        self.0.read(buffer)
    }
}
