//! The errors of reading host lists, host files and allocations.

use ferry_config::quoted;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum HostListError {
    #[error(transparent)]
    Entry(#[from] EntryError),
    #[error("cannot read the host file {}: {source}", quoted(.path))]
    UnreadableFile { path: PathBuf, source: io::Error },
    #[error("the host file {}{source}", quoted(.path))]
    InvalidFile { path: PathBuf, source: ContentError },
    /// Names the environment variable that the hosts come from.
    #[error("{0}: {1}")]
    Variable(&'static str, Box<Self>),
    #[error("cannot read Slurm's {variable}={}; name the hosts with --host", quoted(.value))]
    InvalidSlurmList { variable: String, value: String },
}

/// Each message continues the name of the host file.
#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    #[error(", line {line_number}: {source}; write HOST, HOST:N or HOST slots=N")]
    InvalidLine { line_number: usize, source: EntryError },
    #[error(" names hosts more than {limit} times; write HOST:N")]
    TooManyEntries { limit: usize },
    #[error(" names no host")]
    Empty,
}

#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    #[error("{} is not a valid host name", quoted(.0))]
    InvalidName(String),
    #[error("{} is not a slot count from 0 to {limit}", quoted(.value))]
    InvalidSlotCount { value: String, limit: u32 },
    #[error("{} is not a port from 1 to 65535", quoted(.0))]
    InvalidPort(String),
    #[error("it is longer than {limit} bytes")]
    TooLong { limit: usize },
    #[error("{} is not a valid field", quoted(.0))]
    InvalidField(String),
    #[error("binding= is not supported: use --bind-to or --rankfile")]
    HostBinding,
    #[error("{} gives a count for the second time", quoted(.0))]
    RepeatedCount(String),
}
