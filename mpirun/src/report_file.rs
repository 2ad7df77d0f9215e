//! Where the reports of `--profile` and `--check` go.

use crate::failure::{Context, Failure};
use crate::sys;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Instant;

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Stderr,
    File(PathBuf),
}

pub struct ReportFile {
    pub path: PathBuf,
    file: File,
    /// What cannot be done, after an error.
    action: String,
}

impl ReportFile {
    /// Creates the file now, so that an unwritable path fails before the job runs.
    pub fn create(to: Option<&Destination>, contents: &str) -> Result<Option<Self>, Failure> {
        let Some(Destination::File(path)) = to else { return Ok(None) };
        let action = format!("write {contents} to {path:?}");
        Ok(Some(Self { path: path.clone(), file: File::create(path).cannot(&action)?, action }))
    }

    pub fn write_text(&mut self, text: &str) -> Result<(), Failure> {
        self.file.write_all(text.as_bytes()).cannot(&self.action)
    }
}

/// Drops `text` if stderr is still full at `deadline`.
pub fn print_report(text: &str, stderr_mid_line: bool, deadline: Option<Instant>) {
    if sys::poll_writable(io::stderr().as_fd(), deadline) {
        let separator = if stderr_mid_line { "\n" } else { "" };
        // There is nowhere to report that stderr is closed.
        let _ = io::stderr().write_all(format!("{separator}{text}").as_bytes());
    }
}
