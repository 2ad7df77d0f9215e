//! The errors of joining a job and exchanging addresses.

use crate::launcher_protocol::{JOB_VARIABLE, RANK_VARIABLE};
use ferry_config::{InvalidSetting, quoted};
use ferry_sys::libpmix::PmixError;
use std::ffi::OsString;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum BootstrapError {
    /// A system call failed. `action` completes "cannot ...".
    #[error("cannot {action}: {source}")]
    System { action: &'static str, source: io::Error },
    #[error("cannot get random bytes: {0}")]
    Random(getrandom::Error),
    #[error("no descriptor is free for shared memory: raise ulimit -n")]
    DescriptorLimit,

    #[error("{RANK_VARIABLE} no longer contains the rank from mpirun")]
    RankVariableInvalid,
    #[error(
        "this program was started under mpirun, but {JOB_VARIABLE} was taken out of its \
         environment. Keep the FERRY_ variables, or start it with setsid if it is meant to \
         be a job of its own"
    )]
    JobVariableRemoved,
    #[error(
        "this program was started by a launcher that Ferry cannot talk to \
         ({variable}={value}), so each process would be a job of one rank. Start it with Ferry's \
         mpirun, srun --mpi=pmi2, srun --mpi=pmix or PALS's mpiexec --pmi=pmix, or unset \
         {variable} if one rank is what you want"
    )]
    UnsupportedLauncher { variable: &'static str, value: u64 },

    #[error(
        "rank {rank} cannot reach its mpirun: {source}. A rank must stay in mpirun's \
         network namespace; outside a job, unset {JOB_VARIABLE}"
    )]
    AgentUnreachable { rank: u32, source: io::Error },
    #[error(
        "cannot reach rank {leader}: {source}. The ranks of a node must share a network namespace"
    )]
    LeaderUnreachable { leader: u32, source: io::Error },
    #[error("the job's socket belongs to another user (uid {uid})")]
    ForeignSocket { uid: u32 },
    #[error("lost the connection to the launcher: {0}")]
    ConnectionLost(io::Error),
    /// Contains the agent's explanation.
    #[error("{0}")]
    AgentRefused(String),
    #[error("rank {leader} refused")]
    LeaderRefused { leader: u32 },
    #[error("mpirun sent a reply that this version of Ferry cannot decode")]
    UnknownReply,
    #[error("the launcher's list of the ranks on the node of rank {rank} is inconsistent")]
    InconsistentLocalRanks { rank: u32 },
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    #[error("rank {rank} has another version of Ferry")]
    VersionMismatch { rank: u32 },
    #[error(
        "this process has told the scheduler that it is done with MPI: open the first \
         session before MPI_Finalize, or start the job with mpirun"
    )]
    AlreadyFinalized,

    #[error("cannot publish {key}: the limit is {limit} bytes per rank")]
    AddressesTooLarge { key: String, limit: usize },
    #[error("cannot look up {key} of rank {rank}: {source}")]
    Lookup { rank: u32, key: String, source: Box<Self> },
    #[error("there was no fence")]
    NotFenced,
    #[error(transparent)]
    AddressFile(io::Error),
    #[error("{0}")]
    MalformedAddresses(
        postcard::DeserializerError<postcard::UnexpectedEnd, std::convert::Infallible>,
    ),

    #[error(transparent)]
    Pmi(#[from] PmiError),
    #[error(transparent)]
    Pmix(#[from] PmixError),
    #[error(
        "this program was started through PMIx, but {0}. Set FERRY_PMIX_LIBRARY to the path of \
         the launcher's libpmix.so, or use srun --mpi=pmi2 or Ferry's mpirun"
    )]
    PmixUnavailable(PmixError),
    #[error("PMIx returned no number for {key}")]
    PmixNumberMissing { key: &'static str },
    #[error("PMIx returned a malformed value for {key}")]
    PmixValueMalformed { key: String },
}

impl BootstrapError {
    /// For `map_err` on a system call.
    pub(crate) fn cannot(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |source| Self::System { action, source }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PmiError {
    #[error("the launcher has set PMI_FD, but {0} is not a number")]
    InvalidVariable(&'static str),
    #[error("PMI_SIZE={size}, but a job can have at most {limit} ranks")]
    TooManyRanks { size: u32, limit: u32 },
    #[error("PMI_RANK={rank} is not below PMI_SIZE={size}")]
    RankOutOfRange { rank: u32, size: u32 },
    #[error(
        "cannot use the launcher's socket, PMI_FD={descriptor}: {source}. A wrapper must \
         leave it open; outside a job, unset the PMI_ variables"
    )]
    InvalidSocket { descriptor: u32, source: io::Error },
    #[error("the launcher closed its PMI socket during {command}")]
    Closed { command: String },
    #[error("lost the launcher's PMI socket during {command}: {source}")]
    ConnectionLost { command: String, source: io::Error },
    #[error("the launcher refused PMI's {command}: {}", quoted(.reply))]
    Refused { command: String, reply: String },
    #[error("the launcher's reply to PMI's {command} is longer than {} kB", .limit >> 10)]
    ReplyTooLong { command: String, limit: usize },
    #[error("the launcher's {key} is longer than {} kB", .limit >> 10)]
    ValueTooLong { key: String, limit: usize },
    #[error("the launcher returned a malformed value for {key}")]
    MalformedValue { key: String },
}

/// The launcher of a spawned job did not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {program:?}: {source}")]
pub struct LaunchError {
    pub(crate) program: OsString,
    pub(crate) source: io::Error,
}
