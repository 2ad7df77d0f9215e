//! The state of each rank, and whether it fails the job. No I/O and no clock.

use super::cause::{Cause, RankFailure, get_signal_exit_status};
use crate::failure::Failure;
use crate::link::RankEvent;
use ferry_bootstrap::layout::Layout;

#[derive(Clone, Copy, Default)]
struct Rank {
    /// How many MPI processes it has started: a wrapper script may run several in sequence.
    generation: u32,
    is_inside_mpi: bool,
    is_paused: bool,
}

#[derive(Default)]
pub struct RankTable {
    ranks: Vec<Rank>,
    /// The highest generation of any rank, and that rank.
    max_generation: (u32, u32),
    /// The lowest generation at which any rank exited, and that rank.
    earliest_exit: Option<(u32, u32)>,
    /// A nonzero status after `MPI_Finalize`. It fails the job, but the other ranks may finish.
    late_failure: Option<Cause>,
    termination_cause: Option<Cause>,
    /// How many ranks have exited with status 0 without calling `MPI_Finalize`.
    unfinalized_count: usize,
    output_closed: bool,
    is_closed: bool,
}

impl RankTable {
    pub fn new(size: u32) -> Self {
        Self { ranks: vec![Rank::default(); size as usize], ..Self::default() }
    }

    pub fn record(&mut self, rank_index: u32, change: RankEvent) {
        let Some(rank) = self.ranks.get_mut(rank_index as usize).filter(|_| !self.is_closed) else {
            return;
        };
        let rank_failure = match change {
            RankEvent::Joined => {
                *rank =
                    Rank { generation: rank.generation + 1, is_inside_mpi: true, is_paused: false };
                if rank.generation > self.max_generation.0 {
                    self.max_generation = (rank.generation, rank_index);
                }
                return self.check_for_missing_rank();
            }
            RankEvent::Finalized | RankEvent::Paused | RankEvent::Resumed => {
                rank.is_paused = change == RankEvent::Paused;
                return rank.is_inside_mpi = change == RankEvent::Resumed;
            }
            RankEvent::Aborted(code) => RankFailure::Aborted(code),
            RankEvent::Disconnected => RankFailure::Disconnected,
            RankEvent::Killed(signal) => RankFailure::Killed(signal),
            RankEvent::Exited(status) if rank.is_inside_mpi => RankFailure::ExitedInsideMpi(status),
            RankEvent::Exited(status)
                if status != 0 && (rank.generation == 0 || rank.is_paused) =>
            {
                RankFailure::Exited(status)
            }
            RankEvent::Exited(status) => {
                let exit = (rank.generation, rank_index);
                self.earliest_exit = Some(self.earliest_exit.map_or(exit, |other| other.min(exit)));
                if status != 0 && self.first_cause().is_none() {
                    self.late_failure = Some(Cause::Rank(rank_index, RankFailure::Exited(status)));
                }
                return self.check_for_missing_rank();
            }
        };
        self.unfinalized_count += usize::from(rank_failure == RankFailure::ExitedInsideMpi(0));
        // A dying process closes its socket a moment before its status is known.
        self.termination_cause
            .take_if(|cause| *cause == Cause::Rank(rank_index, RankFailure::Disconnected));
        let broken_pipe = [
            RankEvent::Killed(libc::SIGPIPE),
            RankEvent::Exited(get_signal_exit_status(libc::SIGPIPE)),
        ];
        if self.output_closed && broken_pipe.contains(&change) {
            self.begin_termination(Cause::BrokenPipe);
        } else {
            self.begin_termination(Cause::Rank(rank_index, rank_failure));
        }
    }

    fn check_for_missing_rank(&mut self) {
        let (generation, waiting_rank) = self.max_generation;
        if let Some((_, missing)) =
            self.earliest_exit.filter(|&(exit_generation, _)| exit_generation < generation)
        {
            self.begin_termination(Cause::Rank(
                missing,
                RankFailure::NeverJoined { waiting_rank, generation },
            ));
        }
    }

    pub fn begin_termination(&mut self, cause: Cause) {
        self.termination_cause.get_or_insert(cause);
    }

    pub fn output_closed(&mut self) {
        self.output_closed = true;
    }

    /// Ignores later state changes, which the launcher itself causes.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn is_terminating(&self) -> bool {
        self.termination_cause.is_some()
    }

    /// Whether the job is ending only because a rank has exited with 0 inside MPI.
    pub fn lacks_only_finalize(&self) -> bool {
        matches!(self.termination_cause, Some(Cause::Rank(_, RankFailure::ExitedInsideMpi(0))))
    }

    /// Whether a rank's program failed, or loaded another MPI, before any reached Ferry's `MPI_Init`.
    pub fn has_failed_before_init(&self) -> bool {
        self.max_generation.0 == 0
            && matches!(
                self.first_cause(),
                Some(Cause::Rank(..) | Cause::Launcher(Failure { status: 126, .. }))
            )
    }

    pub fn aborting_rank(&self) -> Option<u32> {
        match self.termination_cause {
            Some(Cause::Rank(rank, RankFailure::Aborted(_))) => Some(rank),
            _ => None,
        }
    }

    pub fn first_cause(&self) -> Option<&Cause> {
        self.late_failure.as_ref().or(self.termination_cause.as_ref())
    }

    pub fn get_failure(&self, layout: &Layout) -> Option<Failure> {
        // Some correct applications, such as `osu_latency_mt`, omit `MPI_Finalize`.
        if self.lacks_only_finalize() && self.unfinalized_count == self.ranks.len() {
            let message = "warning: every rank exited without calling MPI_Finalize";
            return Some(Failure::with_status(0, message));
        }
        let mut failure = self.first_cause()?.to_failure(layout);
        if let (Some(_), Some(termination_cause)) = (&self.late_failure, &self.termination_cause)
            && *termination_cause != Cause::BrokenPipe
        {
            failure.append_clause(format!("then {}", termination_cause.to_failure(layout)));
        }
        Some(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use RankEvent::*;

    fn build_table(changes: &[(u32, RankEvent)]) -> RankTable {
        let mut table = RankTable::new(2);
        changes.iter().for_each(|&(rank, change)| table.record(rank, change));
        table
    }

    #[test]
    fn missing_rank_is_detected_in_either_order() {
        let missing = Cause::Rank(1, RankFailure::NeverJoined { waiting_rank: 0, generation: 1 });
        assert_eq!(build_table(&[(0, Joined), (1, Exited(0))]).first_cause(), Some(&missing));
        assert_eq!(build_table(&[(1, Exited(0)), (0, Joined)]).first_cause(), Some(&missing));
        assert_eq!(build_table(&[(1, Exited(0)), (0, Exited(0))]).first_cause(), None);
    }

    #[test]
    fn disconnected_rank_remains_the_cause_with_its_exit_status() {
        let table =
            build_table(&[(1, Joined), (1, Disconnected), (0, Aborted(5)), (1, Killed(11))]);
        assert_eq!(table.first_cause(), Some(&Cause::Rank(1, RankFailure::Killed(11))));
    }

    #[test]
    fn nonzero_status_after_finalize_lets_other_ranks_finish() {
        let mut table = build_table(&[(0, Joined), (1, Joined), (1, Finalized), (1, Exited(3))]);
        assert!(!table.is_terminating());
        table.record(0, Killed(9));
        let message =
            "rank 1 on host a: exited with status 3; then rank 0 on host a: killed by SIGKILL";
        assert_eq!(
            table.get_failure(&Layout::one_node(2, "a".into())),
            Some(Failure::with_status(3, message))
        );
    }
}
