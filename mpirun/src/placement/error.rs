//! Why ranks cannot be placed as requested.

use crate::failure::Failure;
use ferry_config::quoted;
use ferry_sys::cpu_topology::CpuList;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum PlacementError {
    #[error("{name}={} is not valid: expected {expected}", quoted(.value))]
    InvalidVariable { name: &'static str, value: String, expected: &'static str },
    #[error("{0} cannot be combined with {1}")]
    Conflict(&'static str, &'static str),
    #[error("cannot place the ranks of host {host}: {source}")]
    OnHost { host: String, source: HostError },
    #[error("--nolocal leaves no host: name others with --host")]
    OnlyLocalHost,
    #[error("the rank file {}{source}", quoted(.path))]
    RankFile { path: PathBuf, source: RankFileError },
    #[error("{0}")]
    Other(Failure),
}

impl From<PlacementError> for Failure {
    fn from(error: PlacementError) -> Self {
        match error {
            PlacementError::Other(failure) => failure,
            error => Self::usage(error),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("its CPUs cannot be read, as with more than 1024: give -n and --bind-to none")]
    UnreadableCpus,
    #[error("Linux reports no {0} there: choose another level")]
    MissingLevel(&'static str),
    #[error("there is no {level} {index}: the job has {count}, numbered from 0")]
    MissingInstance { level: &'static str, index: usize, count: usize },
    #[error("CPU {cpu} is not among the job's CPUs, which are {allowed}")]
    MissingCpu { cpu: usize, allowed: CpuList },
    #[error("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST excludes every CPU")]
    AllCpusExcluded,
    #[error("a rank needs {required} {unit}s, but each {level} has at most {available}")]
    RankTooLarge { required: usize, unit: &'static str, level: &'static str, available: usize },
    #[error(
        "{rank_count} ranks of {cpus_per_rank} {unit}s each exceed its capacity of {capacity}: \
         start fewer, or add --use-hwthread-cpus or --bind-to core:overload-allowed"
    )]
    Overloaded { rank_count: usize, cpus_per_rank: usize, unit: &'static str, capacity: usize },
    #[error("its programs have different binding variables: set them with -genv")]
    MixedBindings,
}

/// Each message continues the name of the rank file.
#[derive(Debug, thiserror::Error)]
pub enum RankFileError {
    #[error(" cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[error(", line {0}: write rank N=HOST slot=CORES or slot=PACKAGE:CORES, as in slot=1:0-3")]
    InvalidLine(usize),
    #[error(", line {line_number}: rank {rank} already has a line")]
    RepeatedRank { line_number: usize, rank: u32 },
    #[error(" has no line for rank {0}")]
    MissingRank(u32),
    #[error(" names host +n{index}, but the job has {count}, numbered from 0")]
    MissingHost { index: usize, count: usize },
}
