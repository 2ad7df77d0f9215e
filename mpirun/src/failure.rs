//! Why a command fails: its error message and exit status.

use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    /// `None` where the user needs no explanation.
    message: Option<String>,
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.message.as_deref().unwrap_or_default())
    }
}

impl Failure {
    pub fn new(error: impl Display) -> Self {
        Self::with_status(1, error)
    }

    pub fn usage(error: impl Display) -> Self {
        Self::with_status(2, error)
    }

    pub fn with_status(status: u8, error: impl Display) -> Self {
        Self { status, message: Some(error.to_string()) }
    }

    pub fn silent(status: u8) -> Self {
        Self { status, message: None }
    }

    pub fn is_silent(&self) -> bool {
        self.message.is_none()
    }

    pub fn append_clause(&mut self, clause: impl Display) {
        *self = Self::with_status(self.status, format!("{self}; {clause}"));
    }

    /// Uses the shell's exit statuses, 126 and 127.
    pub fn cannot_run(program: &OsStr, error: io::Error) -> Self {
        let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        Self::with_status(status, format!("cannot run {program:?}: {error}"))
    }

    pub fn report(&self, tool: &str) -> ExitCode {
        if let Some(message) = &self.message {
            let _ = io::stderr().write_all(format!("{tool}: {message}\n").as_bytes());
        }
        self.status.into()
    }
}

pub trait Context<T> {
    /// `action` completes "cannot ...".
    fn cannot(self, action: &str) -> Result<T, Failure>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: &str) -> Result<T, Failure> {
        self.map_err(|error| Failure::new(format!("cannot {action}: {}", error.into())))
    }
}
