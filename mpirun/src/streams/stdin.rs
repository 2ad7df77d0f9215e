//! Copies one stdin to several readers.

use crate::sys;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread::{self, Builder};
use std::time::Duration;

const CHUNK_BYTES: usize = 64 << 10;
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The write end of each reader's pipe.
#[derive(Default)]
pub struct StdinBroadcast(pub Vec<OwnedFd>);

impl StdinBroadcast {
    /// Returns the read end of a new reader's pipe.
    pub fn add_reader(&mut self) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.0.push(writer.into());
        Ok(reader.into())
    }

    /// Reads `source` at the pace of the fastest reader, and buffers for the others: they may be
    /// waiting for a message from it.
    pub fn start(self, source: OwnedFd) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (written_index_sender, written_indices) = mpsc::channel();
        let mut chunk_senders = Vec::new();
        for mut sink in self.0.into_iter().map(File::from) {
            let (chunk_sender, chunks) = mpsc::channel::<Arc<[u8]>>();
            chunk_senders.push(chunk_sender);
            let written_index_sender = written_index_sender.clone();
            Builder::new().spawn(move || {
                for (index, _) in
                    chunks.iter().take_while(|it| sink.write_all(it).is_ok()).enumerate()
                {
                    let _ = written_index_sender.send(index);
                }
            })?;
        }
        let (mut source, mut buffer) = (File::from(source), vec![0; CHUNK_BYTES]);
        let copy = move || {
            for index in 0.. {
                let Some(length) = read_chunk(&mut source, &mut buffer) else { break };
                let chunk = Arc::<[u8]>::from(&buffer[..length]);
                chunk_senders.retain(|sender| sender.send(chunk.clone()).is_ok());
                if !written_indices.iter().any(|written_index| written_index == index) {
                    break;
                }
            }
        };
        Builder::new().spawn(copy).map(drop)
    }
}

/// `None` at end of file.
fn read_chunk(source: &mut File, buffer: &mut [u8]) -> Option<usize> {
    loop {
        match source.read(buffer) {
            Ok(length @ 1..) => return Some(length),
            // Our stdin may be non-blocking, or a terminal that is now another job's.
            Err(error)
                if error.kind() == ErrorKind::WouldBlock || sys::is_in_background(source) =>
            {
                thread::sleep(RETRY_INTERVAL);
            }
            _ => return None,
        }
    }
}
