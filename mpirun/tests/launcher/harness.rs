//! Running commands with a clean environment, and so that a hang fails the test.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const FERRY: &str = env!("CARGO_BIN_EXE_ferry");
/// Also `$RANK` in the commands' environment.
pub const RANK: &str = env!("CARGO_BIN_EXE_scripted-rank");

/// Far more than any test needs, and far less than the `sleep 100` that simulates a hang.
const TEST_TIMEOUT: Duration = Duration::from_secs(40);

pub fn create_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("RANK", RANK).env("FERRY", FERRY);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    command
}

/// `line` is split as a shell would, and the word `RANK` is the scripted rank.
pub fn create_mpirun_command(line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = create_command(FERRY);
    command.arg0("mpirun").args(words.iter().map(|word| if word == "RANK" { RANK } else { word }));
    command
}

pub fn create_shell_command(script: &str) -> Command {
    let mut command = create_command("bash");
    command.args(["-c", script]);
    command
}

pub fn create_temp_directory() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Links the binary into `prefix` as the command `name`, and returns its path.
pub fn install_binary(prefix: &Path, name: &str) -> PathBuf {
    let path = prefix.join("bin").join(name);
    std::fs::create_dir_all(prefix.join("bin")).unwrap();
    std::fs::hard_link(FERRY, &path).unwrap();
    path
}

pub trait CommandExecution {
    fn start(&mut self) -> RunningCommand;

    fn run(&mut self) -> CommandResult {
        self.start().finish()
    }
}

impl CommandExecution for Command {
    fn start(&mut self) -> RunningCommand {
        let mut child = self.spawn().unwrap();
        let pid = Pid::from_child(&child);
        let (_watchdog_guard, done) = mpsc::channel();
        std::thread::spawn(move || {
            if done.recv_timeout(TEST_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process_group(pid, Signal::KILL);
            }
        });
        RunningCommand {
            stdout: child.stdout.take().map(BufReader::new),
            child,
            pid,
            _watchdog_guard,
        }
    }
}

pub struct RunningCommand {
    pub child: Child,
    pub pid: Pid,
    pub stdout: Option<BufReader<ChildStdout>>,
    _watchdog_guard: Sender<()>,
}

impl RunningCommand {
    pub fn read_lines(&mut self, count: usize) -> Vec<String> {
        let lines = self.stdout.as_mut().unwrap().lines().take(count);
        let lines: Vec<String> = lines.map(Result::unwrap).collect();
        assert_eq!(lines.len(), count, "the output ended early: {lines:?}");
        lines
    }

    /// Reads lines of process ids.
    pub fn read_pids(&mut self, lines: usize) -> Vec<Pid> {
        parse_pids(&self.read_lines(lines).join(" "))
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(self.pid, signal).unwrap();
    }

    pub fn finish(mut self) -> CommandResult {
        let stderr = self.child.stderr.take();
        let stderr = std::thread::spawn(|| read_all(stderr));
        let stdout = read_all(self.stdout.take());
        CommandResult { status: self.child.wait().unwrap(), stdout, stderr: stderr.join().unwrap() }
    }
}

fn read_all(stream: Option<impl Read>) -> String {
    stream.map(|stream| std::io::read_to_string(stream).unwrap()).unwrap_or_default()
}

#[derive(Debug)]
pub struct CommandResult {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl CommandResult {
    /// The output of a command that succeeded and wrote nothing to stderr.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert!(
            self.status.success() && self.stderr.is_empty(),
            "{}: {}",
            self.status,
            self.stderr
        );
        self.stdout
    }

    #[track_caller]
    pub fn expect_sorted_lines(self) -> Vec<String> {
        let mut lines: Vec<String> = self.expect_success().lines().map(Into::into).collect();
        lines.sort();
        lines
    }

    /// Checks the status, and that stderr is one line containing each of `words`.
    #[track_caller]
    pub fn assert_failure(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status.code(), Some(status), "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{self:?}");
    }
}

pub fn parse_pids(text: &str) -> Vec<Pid> {
    text.split_whitespace().map(|word| Pid::from_raw(word.parse().unwrap()).unwrap()).collect()
}

/// The state letter of a process; `Z` too for one that is gone.
pub fn read_process_state(pid: Pid) -> char {
    let stat = procfs::process::Process::new(pid.as_raw_nonzero().get())
        .and_then(|process| process.stat());
    stat.map_or('Z', |stat| stat.state)
}

#[track_caller]
pub fn wait_for_state(pids: &[Pid], expected: char) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while let Some(pid) = pids.iter().find(|&&pid| read_process_state(pid) != expected) {
        assert!(Instant::now() < deadline, "process {pid} never reached state {expected}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
