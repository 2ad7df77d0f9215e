//! Where the ranks' standard streams come from and go to, as the command line requests.

pub mod pattern;
pub mod stdin;

use crate::failure::{Context, Failure};
use ferry_bootstrap::layout::Layout;
use pattern::{Pattern, Time};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

#[derive(Clone, Serialize, Deserialize)]
pub struct StreamPlan {
    /// Starts each line, after the timestamp.
    pub tag: Pattern,
    pub has_timestamps: bool,
    /// The absolute paths that receive stdout and stderr.
    pub files: [Option<Pattern>; 2],
    /// Whether what goes to `files` also goes to `mpirun`'s own streams.
    pub is_copied: bool,
    pub is_stderr_merged: bool,
    /// Each of these ranks reads all of `mpirun`'s stdin.
    pub stdin_ranks: Vec<Range<u32>>,
}

impl Default for StreamPlan {
    fn default() -> Self {
        let (tag, has_timestamps, files, is_copied, is_stderr_merged) = Default::default();
        let stdin_ranks = std::iter::once(0..1).collect();
        Self { tag, has_timestamps, files, is_copied, is_stderr_merged, stdin_ranks }
    }
}

impl StreamPlan {
    pub fn validate(&self, rank_count: u32) -> Result<(), Failure> {
        match self.stdin_ranks.iter().find(|ranks| ranks.start >= rank_count) {
            Some(ranks) => Err(Failure::usage(format!(
                "--stdin names rank {}, but the job's last rank is {}",
                ranks.start,
                rank_count - 1
            ))),
            None => Ok(()),
        }
    }

    pub fn reads_stdin(&self, rank: u32) -> bool {
        self.stdin_ranks.iter().any(|ranks| ranks.contains(&rank))
    }

    /// Creates those of `files` that are the same for every rank.
    pub fn create_shared_files(&self) -> Result<[Option<File>; 2], Failure> {
        let [stdout, stderr] = self.files.each_ref().map(|pattern| {
            let path = pattern.as_ref().filter(|it| it.is_constant())?.render(Time::default());
            Some(create_output_file(path.as_ref()))
        });
        Ok([stdout.transpose()?, stderr.transpose()?])
    }

    /// By node: whether it has a rank that reads stdin.
    pub fn list_stdin_nodes(&self, layout: &Layout) -> Vec<bool> {
        let mut is_reader = vec![false; layout.node_count() as usize];
        for rank in (0..layout.size()).filter(|&rank| self.reads_stdin(rank)) {
            is_reader[layout.node_of(rank) as usize] = true;
        }
        is_reader
    }
}

/// Truncates the file, and creates its directory. Writes append, since stdout and stderr may share it.
pub fn create_output_file(path: &Path) -> Result<File, Failure> {
    let mut options = File::options();
    options.write(true).create(true).truncate(true).custom_flags(libc::O_APPEND);
    let directory_result = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let file = directory_result.and_then(|()| options.open(path));
    file.cannot(&format!("create the output file {path:?}"))
}
