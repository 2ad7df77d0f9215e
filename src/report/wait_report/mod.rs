//! The wait state of a blocked rank, and the deadlock report built from those of several ranks.

mod causes;
pub(crate) mod fold;

pub use fold::select_representatives;

use serde::{Deserialize, Serialize};
use std::fmt::Write;

/// What one rank is blocked on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WaitInfo {
    pub host: String,
    pub call: String,
    /// Whether the application repeats the call, which does not block.
    pub is_polling: bool,
    /// The first few of the operations that it waits for, and how many more there are.
    pub operations: Vec<Operation>,
    pub more: usize,
    /// Likely causes that this rank can detect locally.
    pub hints: Vec<String>,
    /// The application's call site.
    pub site: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub is_send: bool,
    /// The rank in the communicator, and in `MPI_COMM_WORLD`. Neither for `MPI_ANY_SOURCE`.
    pub peer: Option<(u32, u32)>,
    pub comm: String,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// The tag is absent for `MPI_ANY_TAG`.
    Message { tag: Option<i32> },
    /// `slot` is equal on ranks whose calls should match: the communicator and the sequence number.
    Collective { name: String, slot: (u64, i32) },
    /// A resource other than a message, such as "the lock of window 1".
    Other(String),
}

impl WaitInfo {
    pub fn is_finalizing(&self) -> bool {
        self.call == "MPI_Finalize"
    }

    /// What the call waits for, and the likely causes.
    pub fn format_detail(&self) -> String {
        let description = self.describe(format_peer);
        let operations = description.get(self.call.len() + ": ".len()..);
        Vec::from_iter(operations.into_iter().chain(self.hints.iter().map(String::as_str)))
            .join("; ")
    }

    /// Formats "MPI_Recv: waits for rank 1, tag 5, on MPI_COMM_WORLD". `peer` formats a rank.
    fn describe(&self, peer: impl Fn(u32, u32) -> String) -> String {
        if self.is_finalizing() {
            return self.call.clone();
        }
        let operations = self.operations.iter().map(|operation| {
            let peer_text = operation
                .peer
                .map_or("any source".to_owned(), |(rank, process)| peer(rank, process));
            let (preposition, comm) =
                (if operation.is_send { "to" } else { "from" }, &operation.comm);
            match &operation.purpose {
                Purpose::Message { tag } => {
                    let verb = if operation.is_send { "sending" } else { "receiving" };
                    let tag = tag.map_or("any tag".to_owned(), |tag| format!("tag {tag}"));
                    format!("{verb} {preposition} {peer_text}, {tag}, on {comm}")
                }
                Purpose::Collective { name, .. } => {
                    format!("in {name} on {comm}, waiting for {peer_text}")
                }
                Purpose::Other(resource) => format!("waiting for {resource}"),
            }
        });
        let mut text = format!("{}: {}", self.call, operations.collect::<Vec<_>>().join("; "));
        if self.more > 0 {
            let _ = write!(text, "; and {} more", self.more);
        }
        text.trim_end_matches(": ").to_owned()
    }

    pub fn format_summary(&self) -> String {
        self.describe(format_peer)
    }

    /// Formats "rank 3 on a, at ring.c:12, in MPI_Recv: ...".
    pub fn format_line(&self, rank: u32) -> String {
        let site = self.site.as_ref().map(|site| format!(", at {site}")).unwrap_or_default();
        format!("rank {rank} on {}{site}, in {}", self.host, self.format_summary())
    }
}

fn format_peer(rank: u32, process: u32) -> String {
    if rank == process {
        format!("rank {rank}")
    } else {
        format!("rank {rank} (world rank {process})")
    }
}

/// The report of a deadlock among `waits`, which are in rank order, in a job of `rank_count`.
pub fn format_deadlock(waits: &[(u32, WaitInfo)], rank_count: u32) -> String {
    format_report("deadlock", "for something that can never happen", waits, rank_count)
}

/// As [`format_deadlock`], where a thread outside MPI or a rank that polls could still end a wait.
pub fn format_suspected_deadlock(waits: &[(u32, WaitInfo)], rank_count: u32) -> String {
    let explanation = match waits.iter().any(|(_, wait)| wait.is_polling) {
        true => "for something that cannot happen unless a rank stops polling; the job continues",
        false => "for something that only an idle thread could still do; the job continues",
    };
    format_report("suspected deadlock", explanation, waits, rank_count)
}

fn format_report(
    title: &str,
    explanation: &str,
    waits: &[(u32, WaitInfo)],
    rank_count: u32,
) -> String {
    let subject = match waits.len() {
        1 => format!("rank {} waits", waits[0].0),
        count if count == rank_count as usize => format!("all {count} ranks wait"),
        count => format!("{count} of {rank_count} ranks wait"),
    };
    let mut report = format!("ferry: {title}: {subject} {explanation}\n");
    for line in fold::format_lines(waits, rank_count) {
        let _ = writeln!(report, "  {line}");
    }
    for cause in causes::find_likely_causes(waits) {
        let _ = writeln!(report, "  likely cause: {cause}");
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_receive_wait(source: u32) -> WaitInfo {
        let purpose = Purpose::Message { tag: Some(7) };
        let operation = Operation {
            is_send: false,
            peer: Some((source, source)),
            comm: "MPI_COMM_WORLD".into(),
            purpose,
        };
        WaitInfo {
            host: "a".into(),
            call: "MPI_Recv".into(),
            operations: vec![operation],
            ..WaitInfo::default()
        }
    }

    #[test]
    fn small_cycle_prints_one_line_per_rank() {
        let waits = [
            (0, WaitInfo { site: Some("ring.c:9".into()), ..make_receive_wait(1) }),
            (1, make_receive_wait(0)),
        ];
        assert_eq!(
            format_deadlock(&waits, 3),
            "ferry: deadlock: 2 of 3 ranks wait for something that can never happen\n  \
             rank 0 on a, at ring.c:9, in MPI_Recv: receiving from rank 1, tag 7, on MPI_COMM_WORLD\n  \
             rank 1 on a, in MPI_Recv: receiving from rank 0, tag 7, on MPI_COMM_WORLD\n  \
             likely cause: a cycle, in which each rank waits for the next: 0 -> 1 -> 0\n"
        );
    }

    #[test]
    fn report_for_1000_ranks_fits_in_20_lines() {
        let mut random = fastrand::Rng::with_seed(1);
        let ring: Vec<_> =
            (0..1000).map(|rank| (rank, make_receive_wait((rank + 999) % 1000))).collect();
        let report = format_deadlock(&ring, 1000);
        assert!(
            report.contains("ranks 0-999 on a, in MPI_Recv: receiving from own rank -1, tag 7"),
            "{report}"
        );
        let random_graph: Vec<_> =
            (0..1000).map(|rank| (rank, make_receive_wait(random.u32(..1000)))).collect();
        for report in [report, format_deadlock(&random_graph, 1000)] {
            assert!(
                report.lines().count() <= 20 && report.lines().all(|line| line.len() < 200),
                "{report}"
            );
        }
    }
}
