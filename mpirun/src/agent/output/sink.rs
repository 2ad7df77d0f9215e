//! Forwards a set of sources to one of `mpirun`'s streams, or to files, or to both.

use super::lines::{Destination, LineMerger};
use crate::failure::Failure;
use crate::streams::create_output_file;
use crate::streams::pattern::{Pattern, Time};
use crate::sys;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};

/// What a source's lines start with, and where they go.
#[derive(Default)]
pub struct Routing<'a> {
    pub tag: Pattern,
    pub reads_stdin: bool,
    pub file: Option<&'a Path>,
    /// Whether the lines also go to the stream, if there is a `file`.
    pub is_copied: bool,
}

pub struct Sink {
    /// The stream, and then the files.
    outputs: Vec<Output>,
    output_indices: HashMap<PathBuf, usize>,
    sources: Vec<Source>,
}

struct Output {
    file: File,
    merger: LineMerger,
}

struct Source {
    /// `None` after end of file.
    file: Option<File>,
    tag: Pattern,
    /// The index of each of its outputs, with its own index in that output's merger.
    routes: Vec<(usize, usize)>,
}

impl Sink {
    pub fn new(stream: File, for_terminal: bool) -> Self {
        let outputs = vec![Output::new(stream, for_terminal)];
        Self { outputs, output_indices: HashMap::new(), sources: Vec::new() }
    }

    pub fn add_source(&mut self, source: OwnedFd, routing: Routing) -> Result<(), Failure> {
        let file_index = routing.file.map(|path| self.open_file(path)).transpose()?;
        let stream_index = (file_index.is_none() || routing.is_copied).then_some(0);
        let add_route = |index: usize| {
            (index, self.outputs[index].merger.add_source(String::new(), routing.reads_stdin))
        };
        let routes = stream_index.into_iter().chain(file_index).map(add_route).collect();
        self.sources.push(Source { file: Some(source.into()), tag: routing.tag, routes });
        Ok(())
    }

    fn open_file(&mut self, path: &Path) -> Result<usize, Failure> {
        if !self.output_indices.contains_key(path) {
            self.outputs.push(Output::new(create_output_file(path)?, false));
            self.output_indices.insert(path.into(), self.outputs.len() - 1);
        }
        Ok(self.output_indices[path])
    }

    pub fn is_mid_line(&self) -> bool {
        self.outputs[0].merger.is_mid_line()
    }

    /// Returns when every source has ended. `shutdown_reader` closes when no rank is left.
    pub fn forward_output(&mut self, shutdown_reader: &PipeReader) -> io::Result<()> {
        let (mut chunk, mut merged) = (vec![0; 64 << 10], Vec::new());
        let (mut deadline, mut tag_time) = (None, Time::default());
        let start_seconds = read_epoch_seconds();
        while self.sources.iter().any(|source| source.file.is_some()) {
            let pollable = self.sources.iter().enumerate().filter(|(_, source)| {
                let mut routes = source.routes.iter();
                routes.all(|&(output, index)| self.outputs[output].merger.has_capacity(index))
            });
            let (indices, descriptors): (Vec<_>, Vec<_>) = pollable
                .filter_map(|(index, source)| Some((index, source.file.as_ref()?.as_fd())))
                .unzip();
            let ready = sys::poll_readable(
                descriptors.into_iter().chain([shutdown_reader.as_fd()]),
                deadline,
            );
            let (now, have_ranks_exited) = (Instant::now(), ready[indices.len()]);
            for (&index, &ready) in indices.iter().zip(&ready) {
                let source = &mut self.sources[index];
                let file = source.file.as_mut().expect("it was polled");
                // A pty returns an error where a pipe returns end of file.
                let length = if ready { file.read(&mut chunk).unwrap_or(0) } else { 0 };
                if length > 0 {
                    for &(output, index) in &source.routes {
                        self.outputs[output].merger.push(index, &chunk[..length], now);
                    }
                } else if ready || have_ranks_exited && !has_input(file) {
                    source.file = None;
                    for &(output, index) in &source.routes {
                        self.outputs[output].merger.close(index);
                    }
                }
            }
            let current_seconds = read_epoch_seconds();
            if current_seconds != tag_time.current_seconds {
                tag_time = Time { start_seconds, current_seconds };
                self.update_tags(tag_time);
            }
            deadline = None;
            for output in &mut self.outputs {
                deadline = output.merger.drain(now, &mut merged).into_iter().chain(deadline).min();
                output.write(&merged)?;
                merged.clear();
            }
        }
        Ok(())
    }

    fn update_tags(&mut self, time: Time) {
        for Source { tag, routes, .. } in &self.sources {
            let text = tag.render(time).to_string_lossy().into_owned();
            for &(output, index) in routes {
                self.outputs[output].merger.set_tag(index, text.clone());
            }
        }
    }
}

/// Never 0, so that the first call differs from the default [`Time`].
fn read_epoch_seconds() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().max(1)
}

impl Output {
    fn new(file: File, for_terminal: bool) -> Self {
        let merger = LineMerger::new(match () {
            () if for_terminal || file.is_terminal() => Destination::Terminal,
            () if file.metadata().is_ok_and(|metadata| metadata.is_file()) => Destination::File,
            () => Destination::Pipe,
        });
        Self { file, merger }
    }

    /// Also works if another process has set `O_NONBLOCK` on the file.
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.file.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    sys::poll_writable(self.file.as_fd(), None);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Polls again, since one `poll` may check a source before the last write and `shutdown_reader`
/// after it.
fn has_input(source: &File) -> bool {
    sys::poll_readable([source.as_fd()], Some(Instant::now()))[0]
}
