//! Resolves an app context's executable, working directory and environment on this node.

use super::libraries;
use crate::failure::{Context, Failure};
use crate::install_prefix::InstallPrefix;
use crate::node_plan::AppContext;
use crate::node_plan::Variables;
use crate::sys::is_executable;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Program<'a> {
    pub app: &'a AppContext,
    pub path: PathBuf,
    directory: Option<PathBuf>,
    variables: Variables,
}

impl<'a> Program<'a> {
    pub fn prepare(app: &'a AppContext, prefix: &InstallPrefix) -> Result<Self, Failure> {
        let directory = app.directory.as_ref().map(Path::new).map(|directory| {
            // Resolving `dir/.` also shows that it is a directory that we may enter.
            let found = std::fs::metadata(directory.join(".")).and(directory.canonicalize());
            found.cannot(&format!("use {directory:?} as the working directory"))
        });
        let directory = directory.transpose()?;
        let working_directory = directory.as_deref().unwrap_or(Path::new("."));
        let path = find_executable(app, working_directory)
            .map_err(|error| Failure::cannot_run(&app.argv[0], error))?;

        let arguments = app.argv[1..].iter().map(|argument| working_directory.join(argument));
        let loader_variables =
            libraries::build_program_variables(prefix, &path, arguments, |name: &str| {
                get_variable(app, name)
            })?;
        let mut variables = [app.variables.as_slice(), &loader_variables].concat();
        variables.extend(directory.iter().map(|directory| ("PWD".into(), directory.into())));
        // Python has its own buffer for a pipe, whose lines a rank that is killed would lose.
        if get_variable(app, "PYTHONUNBUFFERED").is_none() {
            variables.push(("PYTHONUNBUFFERED".into(), "1".into()));
        }
        Ok(Self { app, path, directory, variables })
    }

    pub fn build_command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.app.argv[0]).args(&self.app.argv[1..]);
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }
}

fn get_variable(app: &AppContext, name: &str) -> Option<OsString> {
    let entry = app.variables.iter().rfind(|(entry, _)| entry == name);
    entry.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
}

/// Searches `-path` and `PATH` for a name without a slash, then the rank's working directory, then
/// the agent's.
fn find_executable(app: &AppContext, working_directory: &Path) -> io::Result<PathBuf> {
    let name = &app.argv[0];
    let mut directories = Vec::new();
    if !name.as_bytes().contains(&b'/') {
        let path = get_variable(app, "PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
        directories.extend(app.search_path.iter().chain([&path]).flat_map(std::env::split_paths));
    }
    directories.extend([working_directory.into(), ".".into()]);
    let mut error = libc::ENOENT;
    for candidate in directories.iter().map(|directory| directory.join(name)) {
        if is_executable(&candidate) {
            return std::path::absolute(candidate);
        } else if candidate.exists() {
            error = libc::EACCES;
        }
    }
    Err(io::Error::from_raw_os_error(error))
}
