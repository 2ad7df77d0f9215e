//! The install prefix, derived from the executable's path so that it is relocatable.

use crate::failure::{Context, Failure};
use std::path::PathBuf;

pub struct InstallPrefix {
    pub root: PathBuf,
}

impl InstallPrefix {
    pub fn find() -> Result<Self, Failure> {
        let mut root = std::env::current_exe().cannot("find Ferry's own path in /proc")?;
        root.pop();
        root.pop();
        Ok(Self { root })
    }

    pub fn include_directory(&self) -> PathBuf {
        self.root.join("include")
    }

    pub fn library_directory(&self) -> PathBuf {
        self.root.join("lib")
    }

    /// The directory of the ABI-compatible replacements for other MPIs' libraries.
    pub fn compat_directory(&self) -> PathBuf {
        self.root.join("lib/ferry")
    }
}
