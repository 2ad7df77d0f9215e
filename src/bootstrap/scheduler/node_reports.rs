//! What the leader of each node publishes, from which every leader derives the job's layout with
//! one look-up for each node.

use crate::error::BootstrapError;
use crate::layout::Layout;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct NodeReport {
    host: String,
    pub oversubscribed: bool,
    /// The distance of each further rank from the previous one, which is shorter to encode.
    rank_steps: Vec<u32>,
}

impl NodeReport {
    /// `ranks` is ascending, and starts with the leader.
    pub fn new(host: String, oversubscribed: bool, ranks: &[u32]) -> Self {
        let rank_steps = ranks.array_windows().map(|[previous, rank]| rank - previous).collect();
        Self { host, oversubscribed, rank_steps }
    }
}

/// Returns the reports in the order of the layout's nodes. `get_report` takes a leader's rank.
pub fn read_node_reports(
    size: u32,
    mut get_report: impl FnMut(u32) -> Result<NodeReport, BootstrapError>,
) -> Result<(Vec<NodeReport>, Layout), BootstrapError> {
    let (mut reports, mut node_of) = (Vec::<NodeReport>::new(), vec![None; size as usize]);
    for leader in 0..size {
        // A rank that no earlier node contains is the first of its own.
        if node_of[leader as usize].is_some() {
            continue;
        }
        let (report, mut rank) = (get_report(leader)?, leader as usize);
        for &step in [0].iter().chain(&report.rank_steps) {
            rank += step as usize;
            let node = node_of.get_mut(rank).filter(|node| node.is_none());
            *node.ok_or(BootstrapError::InconsistentLocalRanks { rank: leader })? =
                Some(reports.len() as u32);
        }
        reports.push(report);
    }
    let layout = Layout::new(node_of.into_iter().flatten(), |it| reports[it as usize].host.clone());
    Ok((reports, layout))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_job_takes_one_lookup_for_each_node() {
        for block_size in [1, 128] {
            let nodes = (0..131_072).map(|rank| rank / block_size % 1024);
            let expected = Layout::new(nodes, |node: u32| format!("n{node}"));
            let mut lookup_count = 0;
            let get_report = |leader| {
                lookup_count += 1;
                let ranks: Vec<_> = expected.ranks_on(expected.node_of(leader)).collect();
                assert_eq!(ranks[0], leader);
                Ok(NodeReport::new(expected.host_of(leader).into(), false, &ranks))
            };
            assert_eq!(read_node_reports(131_072, get_report).unwrap().1, expected);
            assert_eq!(lookup_count, 1024);
        }
    }

    #[test]
    fn overlapping_or_excess_ranks_are_rejected() {
        for last_rank in [2, 3] {
            let get_report = |leader| Ok(NodeReport::new("a".into(), false, &[leader, last_rank]));
            let result = read_node_reports(3, get_report);
            assert!(matches!(result, Err(BootstrapError::InconsistentLocalRanks { .. })));
        }
    }
}
