//! The errors of parsing the command line.

use crate::hosts::{EntryError, HostListError};
use ferry_config::quoted;
use std::ffi::OsString;

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("no program to run, as in: mpirun -n 4 ./prog; see mpirun --help")]
    MissingProgram,
    #[error("unknown option {}; see mpirun --help", quoted(.0))]
    UnknownOption(String),
    #[error("unknown option {}; did you mean {suggestion}?", quoted(.option))]
    MisspelledOption { option: String, suggestion: &'static str },
    #[error("{option} needs a value; see mpirun --help")]
    MissingValue { option: String },
    #[error("{option} takes no value")]
    UnexpectedValue { option: String },
    #[error("{option} takes {expected}, not {}", quoted(.value))]
    InvalidValue { option: String, expected: String, value: OsString },
    #[error("{option} takes the name of a file that ends in {extension}, not {path:?}")]
    WrongExtension { option: &'static str, extension: &'static str, path: OsString },
    #[error("write {option}={}, with the \"=\"", .path.display())]
    MissingEquals { option: &'static str, path: OsString },
    #[error("{option}: {source}")]
    InvalidHost { option: String, source: EntryError },
    #[error("cannot read the program list {}: {reason}", quoted(.path))]
    AppFile { path: std::path::PathBuf, reason: String },
    #[error("--app and -configfile name the programs, so they take the place of all of them, once")]
    MisplacedAppFile,
    #[error("cannot find the working directory: {0}")]
    WorkingDirectory(std::io::Error),
    #[error(transparent)]
    HostFile(#[from] HostListError),
    #[error("{option} applies to the whole job, so a later program cannot give it another value")]
    ProgramPlacement { option: String },
    #[error("{option} would replace an earlier --rankfile, -npersocket or ppr: give one mapping")]
    SecondMapping { option: String },
}
