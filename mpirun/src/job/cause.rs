//! The reasons for which a job fails, as a message and an exit status.

use crate::failure::Failure;
use crate::signals;
use ferry_bootstrap::job::to_exit_status;
use ferry_bootstrap::layout::Layout;
use rustix::process::Signal;
use std::time::Duration;

#[derive(Debug, PartialEq)]
pub enum Cause {
    Rank(u32, RankFailure),
    Launcher(Failure),
    TimedOut(Duration),
    Interrupted(Signal),
    /// A rank received SIGPIPE after the output's reader exited, which is how a pipeline ends.
    BrokenPipe,
}

#[derive(Debug, PartialEq)]
pub enum RankFailure {
    Killed(i32),
    Exited(u8),
    ExitedInsideMpi(u8),
    Aborted(i32),
    Disconnected,
    /// The rank has exited, and `waiting_rank` is in MPI process number `generation`, from 1.
    NeverJoined {
        waiting_rank: u32,
        generation: u32,
    },
}

pub fn get_signal_exit_status(signal: i32) -> u8 {
    128 + signal as u8
}

impl Cause {
    pub fn to_failure(&self, layout: &Layout) -> Failure {
        let (status, message) = match self {
            Self::Rank(rank, rank_failure) => {
                let (status, description) = rank_failure.describe();
                (status, format!("rank {rank} on host {}: {description}", layout.host_of(*rank)))
            }
            Self::Launcher(failure) => return failure.clone(),
            Self::TimedOut(timeout) => {
                (124, format!("the job timed out after {} s (--timeout)", timeout.as_secs_f64()))
            }
            Self::Interrupted(signal) => {
                let name = signals::format_name(signal.as_raw());
                (get_signal_exit_status(signal.as_raw()), format!("the job was ended by {name}"))
            }
            Self::BrokenPipe => return Failure::silent(get_signal_exit_status(libc::SIGPIPE)),
        };
        Failure::with_status(status, message)
    }
}

impl RankFailure {
    fn describe(&self) -> (u8, String) {
        match *self {
            Self::Killed(number) => {
                let name = signals::format_name(number);
                (get_signal_exit_status(number), format!("killed by {name}"))
            }
            Self::Exited(status) => (status, format!("exited with status {status}")),
            Self::ExitedInsideMpi(status) => {
                (status.max(1), format!("exited with status {status} without calling MPI_Finalize"))
            }
            Self::Aborted(code) => (
                to_exit_status(code),
                format!("aborted with code {code} (MPI_Abort or a fatal MPI error)"),
            ),
            Self::Disconnected => (1, "its MPI program ended without calling MPI_Finalize".into()),
            Self::NeverJoined { waiting_rank, generation: 1 } => (
                1,
                format!(
                    "exited without calling MPI_Init, and rank {waiting_rank} would wait for it"
                ),
            ),
            Self::NeverJoined { waiting_rank, generation } => (
                1,
                format!(
                    "exited without starting MPI program number {generation}, in which rank {waiting_rank} \
                     would wait for it"
                ),
            ),
        }
    }
}
