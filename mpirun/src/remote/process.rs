//! The process of a remote shell or of `srun`, and the end of its stderr.

use crate::sys;
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How much of the end of stderr is kept for a message.
const MAX_STDERR_TAIL_BYTES: usize = 600;
const EXIT_TIMEOUT: Duration = Duration::from_millis(300);

pub struct LauncherProcess {
    /// The program's name, for messages.
    name: String,
    child: Child,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    stderr_reader: JoinHandle<()>,
}

impl LauncherProcess {
    /// Also returns the pipes to its stdin and from its stdout.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, File, File)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        sys::detach(command);
        let mut child = command.spawn()?;
        let file = |end: Option<OwnedFd>| File::from(end.expect("it is piped"));
        let stdin = file(child.stdin.take().map(Into::into));
        let stdout = file(child.stdout.take().map(Into::into));
        let stderr = file(child.stderr.take().map(Into::into));
        let stderr_tail = Arc::<Mutex<Vec<u8>>>::default();
        let shared_tail = stderr_tail.clone();
        let stderr_reader = thread::spawn(move || capture_stderr_tail(stderr, &shared_tail));
        let name = command.get_program().to_string_lossy().into_owned();
        Ok((Self { name, child, stderr_tail, stderr_reader }, stdin, stdout))
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Ends the process. A `reason` replaces its exit status in the text.
    pub fn describe_exit(&mut self, reason: Option<&str>) -> String {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let status = self.terminate(deadline);
        while !self.stderr_reader.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        let mut text = match (reason, status) {
            (Some(reason), _) => reason.into(),
            (None, Some(status)) => format!("{} ended ({status})", self.name),
            (None, None) => format!("{} closed its output", self.name),
        };
        let stderr_tail = self.stderr_tail.lock().expect("no holder panics");
        let stderr_tail = String::from_utf8_lossy(&stderr_tail);
        let lines: Vec<_> =
            stderr_tail.split(char::is_control).filter(|line| !line.is_empty()).collect();
        if !lines.is_empty() {
            text += &format!("; stderr: {}", lines.join(" / ").trim_end_matches('.'));
        }
        text
    }

    /// Gives the process until `deadline` to end by itself, and its status if it does.
    pub fn terminate(&mut self, deadline: Instant) -> Option<ExitStatus> {
        let mut wait_until = |deadline| loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
                result => return result.ok().flatten().ok_or(self.child.id()),
            }
        };
        let group = match wait_until(deadline) {
            Ok(status) => return Some(status),
            Err(pid) => Pid::from_raw(pid as i32)?,
        };
        // `srun` takes the first signal to cancel its step.
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = kill_process_group(group, signal);
            if wait_until(Instant::now() + EXIT_TIMEOUT).is_ok() {
                break;
            }
        }
        None
    }
}

fn capture_stderr_tail(mut stderr: File, tail: &Mutex<Vec<u8>>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut chunk) {
        let mut tail = tail.lock().expect("no holder panics");
        tail.extend(&chunk[..length]);
        let excess_bytes = tail.len().saturating_sub(MAX_STDERR_TAIL_BYTES);
        tail.drain(..excess_bytes);
    }
}
