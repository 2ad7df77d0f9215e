//! Merges the output of ranks, or of whole nodes, into one stdout and one stderr.
//!
//! Each destination has a thread, so a stalled reader blocks only the ranks that write to it.

mod lines;
mod sink;

use crate::failure::{Context, Failure};
use crate::link::{Event, EventSender};
use crate::node_plan::NodePlan;
use crate::streams::pattern::{Field, Time};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, OutputModes, Winsize, tcgetattr, tcsetattr, tcsetwinsize};
use sink::{Routing, Sink};
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::thread::JoinHandle;

pub struct OutputMerger {
    /// For stdout, then for stderr unless that is the same file.
    sinks: Vec<Sink>,
}

/// Readable once all output is delivered.
pub struct OutputThreads {
    threads: Vec<JoinHandle<bool>>,
    /// Closed to tell the threads that no rank is left.
    shutdown_writer: Option<PipeWriter>,
    completion_reader: PipeReader,
}

impl OutputMerger {
    /// Writes to this process's stdout and stderr, except where `files` has a replacement.
    /// `for_terminal`: the final stdout is a terminal.
    pub fn for_stdio(files: [Option<File>; 2], for_terminal: bool) -> Result<Self, Failure> {
        let [stdout, stderr] = files.map(|file| file.map(|file| Ok(file.into())));
        let stdout = stdout.unwrap_or_else(|| io::stdout().as_fd().try_clone_to_owned());
        let stderr = stderr.unwrap_or_else(|| io::stderr().as_fd().try_clone_to_owned());
        Self::new([stdout.cannot("use stdout")?, stderr.cannot("use stderr")?], for_terminal)
    }

    pub fn new(streams: [OwnedFd; 2], for_terminal: bool) -> Result<Self, Failure> {
        let [stdout, stderr] = streams.map(File::from);
        let get_id = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        let is_shared =
            get_id(&stdout).cannot("use stdout")? == get_id(&stderr).cannot("use stderr")?;
        let mut sinks = vec![Sink::new(stdout, for_terminal)];
        sinks.extend((!is_shared).then(|| Sink::new(stderr, false)));
        Ok(Self { sinks })
    }

    /// Creates the stdout and stderr of `rank`.
    pub fn connect_rank(&mut self, plan: &NodePlan, rank: u32) -> Result<[OwnedFd; 2], Failure> {
        let (streams, action) = (&plan.streams, format!("start rank {rank}"));
        let mut tag = streams.tag.bind_rank(rank, &plan.layout);
        if streams.has_timestamps {
            tag.0.splice(..0, [Field::from_text("["), Field::Date, Field::from_text("] ")]);
        }
        let mut connect = |stream_index: usize, terminal: Option<(u16, u16)>| {
            // `mpirun` writes a file that all nodes share, since appends over NFS can be lost.
            let pattern = streams.files[stream_index].as_ref();
            let pattern = pattern.filter(|it| !(plan.has_remote_nodes && it.is_constant()));
            let path = pattern.map(|it| it.bind_rank(rank, &plan.layout).render(Time::default()));
            // The C library line-buffers only on a terminal. If no pty is available, use a pipe.
            let pty = terminal.and_then(|size| open_pty(size).ok());
            let (reader, writer) = pty.map_or_else(create_pipe, Ok).cannot(&action)?;
            let routing = Routing {
                tag: tag.clone(),
                reads_stdin: streams.reads_stdin(rank),
                file: path.as_ref().map(AsRef::as_ref),
                is_copied: streams.is_copied,
            };
            self.get_sink(stream_index).add_source(reader, routing).map(|()| writer)
        };
        let stdout = connect(0, plan.terminal.filter(|_| streams.files[0].is_none()))?;
        let stderr = match streams.is_stderr_merged {
            true => stdout.try_clone().cannot(&action)?,
            false => connect(1, None)?,
        };
        Ok([stdout, stderr])
    }

    /// Creates the stdout and stderr of a relay.
    pub fn connect_relay(&mut self, reads_stdin: bool) -> Result<[OwnedFd; 2], Failure> {
        let (stdout, stderr) =
            (create_pipe().cannot("create a pipe")?, create_pipe().cannot("create a pipe")?);
        self.add_sources([stdout.0, stderr.0], reads_stdin).map(|()| [stdout.1, stderr.1])
    }

    /// Adds the read ends of a daemon's stdout and stderr.
    pub fn add_sources(&mut self, sources: [OwnedFd; 2], reads_stdin: bool) -> Result<(), Failure> {
        sources.into_iter().enumerate().try_for_each(|(stream_index, source)| {
            self.get_sink(stream_index)
                .add_source(source, Routing { reads_stdin, ..<_>::default() })
        })
    }

    fn get_sink(&mut self, stream_index: usize) -> &mut Sink {
        let index = stream_index.min(self.sinks.len() - 1);
        &mut self.sinks[index]
    }

    pub fn start(self, reporter: &EventSender) -> Result<OutputThreads, Failure> {
        let start = || {
            let (shutdown_reader, shutdown_writer) = io::pipe()?;
            let (completion_reader, completion_writer) = io::pipe()?;
            let mut threads = Vec::new();
            for mut sink in self.sinks {
                let (shutdown_reader, completion_writer) =
                    (shutdown_reader.try_clone()?, completion_writer.try_clone()?);
                let reporter = reporter.clone();
                threads.push(std::thread::Builder::new().spawn(move || {
                    let _completion_guard = completion_writer;
                    // Reported before the sources close and the ranks receive SIGPIPE.
                    if let Err(error) = sink.forward_output(&shutdown_reader) {
                        reporter.report(make_write_failure_event(error));
                    }
                    sink.is_mid_line()
                })?);
            }
            io::Result::Ok(OutputThreads {
                threads,
                shutdown_writer: Some(shutdown_writer),
                completion_reader,
            })
        };
        start().cannot("start a thread for output")
    }
}

fn make_write_failure_event(error: io::Error) -> Event {
    match error.kind() {
        ErrorKind::BrokenPipe => Event::OutputClosed,
        _ => Event::Failed(Failure::new(format!("cannot write the job's output: {error}"))),
    }
}

fn create_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// Opens a pty without output processing. Returns the master, then the slave.
fn open_pty((ws_row, ws_col): (u16, u16)) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    // The ioctl needs Linux 4.13.
    let slave = pty::ioctl_tiocgptpeer(&master, flags).or_else(|_| {
        rustix::fs::open(pty::ptsname(&master, Vec::new())?, OFlags::from(flags), Mode::empty())
    })?;
    tcsetwinsize(&slave, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    let mut modes = tcgetattr(&slave)?;
    modes.output_modes.remove(OutputModes::OPOST);
    tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave))
}

impl OutputThreads {
    /// Delivers what is written so far, even if some process outside the job holds a source open.
    pub fn finish(&mut self) {
        self.shutdown_writer = None;
    }

    /// Waits for all output, and returns whether stderr ends in a partial line.
    pub fn wait(self) -> bool {
        self.threads.into_iter().fold(false, |_, thread| thread.join().unwrap_or(false))
    }
}

impl AsFd for OutputThreads {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.completion_reader.as_fd()
    }
}
